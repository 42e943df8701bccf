import { mapValues } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { catalog } from "../../../functions/catalog.ts";
import { buildGroups, groups } from "../../../functions/groups.ts";
import { describeStack } from "../../../infra/deploy/aws/stack/index.ts";
import { NEW_ACCOUNT, resolveOptions } from "../../../infra/deploy/aws/stack/options.ts";
import { computeRelaySize } from "../../../infra/deploy/aws/stack/relay-size.ts";

const PARAMETERS = {
  stage: "dev",
  maxConcurrency: "",
  timeoutSeconds: 300,
  logLevel: "info",
  alarmEmail: "",
  alarmQueueAgeSeconds: 1800,
  alarmMessagesPerMinute: 10_000,
  allowedMemberCidrs: "",
  allowedInterpreterCidrs: "",
  subnetIds: "",
  securityGroupIds: "",
  relayPrincipalArn: "",
  relay: "",
  relayImage: "node:26-slim",
  planeCapacity: "",
};
const RELEASE_OUTPUTS = { RelayRoleArn: "arn" };
const FARGATE_OUTPUTS = { RelayRoleArn: "arn", Relay: "fargate", PlaneCapacity: "200" };

const buildOptions = (parameters = {}, account = {}) =>
  resolveOptions({ ...PARAMETERS, ...parameters }, { ...NEW_ACCOUNT, ...account });
const buildStack = (parameters = {}, stackGroups = groups) =>
  describeStack(buildOptions(parameters), { bootstrap: "", sha256: "abc" }, stackGroups);
const buildResources = (parameters = {}) => buildStack(parameters).resources.Resources;
const listProperties = (resources, type: string) =>
  Object.values(resources).flatMap(({ Type, Properties }) => (Type === type ? [Properties] : []));

test("a catalog of twice the functions and watches needs fewer than 120 resources", () => {
  const copies = catalog.map((fn) => ({
    ...fn,
    name: `second-${fn.name}`,
    triggers: fn.triggers.map((trigger) => ({
      ...trigger,
      watch: { ...trigger.watch, name: `second-${trigger.watch.name}` },
    })),
  }));
  const { functions, resources } = buildStack({}, buildGroups([...catalog, ...copies]));
  // osls adds a bucket and its policy, and a Lambda, a log group and a mapping for each function.
  expect(Object.keys(resources.Resources).length + 2 + 3 * Object.keys(functions).length).toBeLessThan(120);
  expect(JSON.stringify(listProperties(resources.Resources, "AWS::Events::Rule"))).toContain("second-");
});

test.each([
  [{ maxConcurrency: "1" }, "maxConcurrency"],
  [{ stage: "a/b" }, "stage"],
  [{ subnetIds: "subnet-1" }, "set subnetIds and securityGroupIds together"],
  [{ allowedMemberCidrs: "10.0.0.1" }, "expected a CIDR"],
  [{ relay: "ecs" }, "expected fargate or external"],
  [{ relayImage: "" }, "expected an image reference"],
  [{ planeCapacity: "20000" }, "planeCapacity"],
])("%o is rejected", (parameters, message) => {
  expect(() => buildOptions(parameters)).toThrow(message);
});

test.each([
  ["a new stack", {}, {}, { relay: "fargate", planeCapacity: 1, maxConcurrency: 2 }],
  ["an account with the usual concurrency", {}, { concurrencyLimit: 1000 }, { maxConcurrency: 40 }],
  [
    "a stack of release 0.1.0",
    {},
    { outputs: RELEASE_OUTPUTS, planeCount: 800 },
    { relay: "external", planeCapacity: 1 },
  ],
  ["a stack that stayed external", {}, { outputs: { ...FARGATE_OUTPUTS, Relay: "external" } }, { relay: "external" }],
  [
    "a switch to Fargate",
    { relay: "fargate" },
    { outputs: RELEASE_OUTPUTS, planeCount: 800 },
    { relay: "fargate", planeCapacity: 800 },
  ],
  [
    "fewer planes than deployed for",
    {},
    { outputs: FARGATE_OUTPUTS, planeCount: 3 },
    { relay: "fargate", planeCapacity: 200 },
  ],
  [
    "explicit values",
    { planeCapacity: "5", maxConcurrency: "7" },
    { outputs: FARGATE_OUTPUTS },
    { planeCapacity: 5, maxConcurrency: 7 },
  ],
])("the defaults for %s", (_name, parameters, account, expected) => {
  expect(buildOptions(parameters, account)).toMatchObject(expected);
});

describe("the parameters that control access and notification", () => {
  const NETWORK = { subnetIds: "subnet-a,subnet-b", securityGroupIds: "sg-c" };
  const ACCESS = {
    ...NETWORK,
    allowedMemberCidrs: "10.0.0.0/16,fd00::/8",
    alarmEmail: "ops@example.com",
    relayPrincipalArn: "arn:aws:iam::123456789012:role/relay",
  };
  const buildOutputs = (parameters: object) =>
    mapValues(buildStack(parameters).resources.Outputs, ({ Value }) => Value);

  test("keep their deployed values in a deployment that omits them", () => {
    const options = buildOptions({ planeCapacity: "2000" }, { outputs: buildOutputs(ACCESS) });
    expect(options).toEqual(buildOptions({ ...ACCESS, planeCapacity: "2000" }));
  });

  test("are replaced by a new value, and cleared by none", () => {
    const parameters = { ...mapValues(ACCESS, () => "none"), alarmEmail: "new@example.com" };
    const options = buildOptions(parameters, { outputs: buildOutputs(ACCESS) });
    expect(options).toEqual(buildOptions({ alarmEmail: "new@example.com" }));
    expect(Object.values(buildOutputs({}))).not.toContain("");
  });

  test("must include allowedMemberCidrs to upgrade a stack of release 0.1.0 in private subnets", () => {
    const account = { outputs: RELEASE_OUTPUTS };
    expect(() => buildOptions(NETWORK, account)).toThrow("allowedMemberCidrs");
    expect(buildOptions({ ...NETWORK, allowedMemberCidrs: "none" }, account).allowedMemberCidrs).toEqual([]);
    expect(buildOptions(ACCESS, account).allowedMemberCidrs).toEqual(["10.0.0.0/16", "fd00::/8"]);
  });
});

test.each([
  [1, { shardCount: 1, cpuUnits: 256, memoryMiB: 512 }],
  [100, { shardCount: 1, cpuUnits: 256, memoryMiB: 1024 }],
  [500, { shardCount: 1, cpuUnits: 1024, memoryMiB: 4096 }],
  [501, { shardCount: 2, cpuUnits: 512, memoryMiB: 2048 }],
  [10_000, { shardCount: 20, cpuUnits: 1024, memoryMiB: 4096 }],
])("the relay's size for %i planes", (planeCount, expected) => {
  expect(computeRelaySize(planeCount)).toEqual(expected);
});

test("packaging fails for a rule that EventBridge would reject", () => {
  expect(() => buildStack({}, [{ ...groups[0], patterns: [{ source: ["a".repeat(2048)] }] }])).toThrow(
    "2048 characters",
  );
});

test("allowedMemberCidrs reaches every Lambda and the relay", () => {
  const allowedMemberCidrs = "10.0.0.0/8,fd00::/8";
  const { functions, resources } = buildStack({ allowedMemberCidrs });
  for (const { environment } of Object.values(functions))
    expect(environment.FLOTILLA_ALLOWED_MEMBER_CIDRS).toBe(allowedMemberCidrs);
  const [container] = resources.Resources.Relay0Task.Properties.ContainerDefinitions;
  expect(container.Command).toContain(`--allowed-member-cidrs=${allowedMemberCidrs}`);
});

test("allowedInterpreterCidrs reaches every Lambda", () => {
  const allowedInterpreterCidrs = "10.0.0.0/8,203.0.113.7/32";
  for (const { environment } of Object.values(buildStack({ allowedInterpreterCidrs }).functions))
    expect(environment.FLOTILLA_ALLOWED_INTERPRETER_CIDRS).toBe(allowedInterpreterCidrs);
});

describe("the relay", () => {
  const getNetwork = (resources) => resources.Relay0Service.Properties.NetworkConfiguration.AwsvpcConfiguration;

  test("has its own VPC, a public address and no ingress rule, unless subnets are given", () => {
    const resources = buildResources();
    expect(getNetwork(resources)).toMatchObject({
      AssignPublicIp: "ENABLED",
      Subnets: [{ Ref: "RelaySubnet0" }, { Ref: "RelaySubnet1" }],
    });
    expect(JSON.stringify(resources)).not.toMatch(/Ingress|NatGateway/);

    const privateResources = buildResources({ subnetIds: "subnet-1,subnet-2", securityGroupIds: "sg-1" });
    expect(getNetwork(privateResources)).toEqual({
      AssignPublicIp: "DISABLED",
      Subnets: ["subnet-1", "subnet-2"],
      SecurityGroups: ["sg-1"],
    });
    expect(JSON.stringify(privateResources)).not.toContain("AWS::EC2::");
  });

  test("that is external gets its role, and nothing that runs", () => {
    const resources = buildResources({ relay: "external" });
    expect(resources).toHaveProperty("RelayRole");
    expect(JSON.stringify(resources)).not.toMatch(/AWS::ECS::|AWS::EC2::|s3:GetObject/);
  });

  test("may pull an image from only the given private repository", () => {
    const formatRole = (parameters) => JSON.stringify(buildResources(parameters).RelayExecutionRole);
    expect(formatRole({})).not.toContain("ecr:");
    expect(formatRole({ relayImage: "123456789012.dkr.ecr.eu-west-1.amazonaws.com/mirror/node:26" })).toContain(
      ':ecr:eu-west-1:123456789012:repository/mirror/node"',
    );
  });

  test("has a service, and an alarm on missing heartbeats, for each shard", () => {
    const resources = buildResources({ planeCapacity: "1200" });
    expect(listProperties(resources, "AWS::ECS::Service")).toHaveLength(3);
    for (const shardIndex of [0, 1, 2]) {
      expect(resources[`Relay${shardIndex}Task`].Properties.ContainerDefinitions[0].Command).toEqual(
        expect.arrayContaining([`--shard-index=${shardIndex}`, "--shard-count=3"]),
      );
      expect(resources[`Relay${shardIndex}SilentAlarm`].Properties).toMatchObject({
        Dimensions: expect.arrayContaining([{ Name: "shard", Value: String(shardIndex) }]),
        ComparisonOperator: "LessThanThreshold",
        TreatMissingData: "breaching",
      });
    }
  });

  test("of release 0.1.0, which sends no heartbeat, is silent only without probe events", () => {
    const { Metrics, TreatMissingData } = buildResources({ relay: "external" }).Relay0SilentAlarm.Properties;
    expect(Metrics.map(({ MetricStat, Expression }) => MetricStat?.Metric.MetricName ?? Expression)).toEqual([
      "RelayHeartbeat",
      "MatchedEvents",
      "SUM(METRICS())",
    ]);
    expect(TreatMissingData).toBe("breaching");
  });
});
