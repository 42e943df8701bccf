import { mkdirSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { groups } from "../../functions/groups.ts";
import { buildLogicalId } from "../../infra/deploy/aws/stack/cloudformation.ts";
import { assembleWatches } from "../../infra/relay/assemble-watches.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { CHANGE_DETAIL_TYPE, changeTypeSchema, RELAY_SOURCE } from "../../shared/api/messages/change.ts";
import { OUTCOME_SOURCE } from "../../shared/outcomes/contract.ts";
import { matchesPattern } from "../support/event-pattern.ts";
import { buildArn, isAllowed } from "./support/iam-proxy.ts";
import { resolveName } from "./support/intrinsics.ts";
import { simulateMappings } from "./support/mapping-model.ts";
import { listResources, type PackagedStack, packageStack } from "./support/packaged-stack.ts";
import { findPython, runCommand } from "./support/tools.ts";

const ALL_OPTIONS = [
  "subnetIds=subnet-0123456789abcdef0,subnet-0123456789abcdef1",
  "securityGroupIds=sg-0123456789abcdef0",
  "alarmEmail=ops@example.com",
  "relayPrincipalArn=arn:aws:iam::123456789012:user/relay",
  "maxConcurrency=7",
  "planeCapacity=600",
  "relayImage=123456789012.dkr.ecr.us-east-1.amazonaws.com/node:26-slim",
];

const directory = createTemporaryDirectory("flotilla-template-");
let stack: PackagedStack;
let defaultStack: PackagedStack;
let python: string;

beforeAll(async () => {
  const args = ALL_OPTIONS.map((option) => `--param=${option}`);
  [stack, python] = await Promise.all([packageStack(directory.path, args), findPython()]);
  const defaultDirectory = path.join(directory.path, "default");
  mkdirSync(defaultDirectory);
  defaultStack = await packageStack(defaultDirectory);
});
afterAll(() => directory.remove());

test("cfn-lint finds no error and no warning, except that it does not list the runtime", async () => {
  const lintScript = "import sys; from cfnlint.runner import main; sys.exit(main())";
  const args = [
    "--format",
    "json",
    "--non-zero-exit-code",
    "none",
    "--template",
    stack.templateFile,
    defaultStack.templateFile,
  ];
  const { stdout } = await runCommand(python, ["-c", lintScript, ...args], { maxBuffer: 2 ** 26 });
  // cfn-lint's list of runtimes does not include nodejs26.x.
  const isUnknownRuntime = ({ Rule, Message }) =>
    Rule.Id === "E3030" && Message.startsWith("'nodejs26.x' is not one of");
  expect(JSON.parse(stdout).filter((finding) => !isUnknownRuntime(finding))).toEqual([]);
});

test("the template and the bundle are within their limits", () => {
  expect(Object.keys(defaultStack.template.Resources).length).toBeLessThan(120);
  // At the highest planeCapacity there are 30 shards.
  const shardBytes = JSON.stringify([
    stack.template.Resources.Relay0Task,
    stack.template.Resources.Relay0Service,
  ]).length;
  expect(statSync(defaultStack.templateFile).size + 29 * shardBytes).toBeLessThan(0.95e6);
  expect(statSync(stack.bundleFile).size).toBeLessThan(2e6);
});

test("every group is an arm64 Lambda whose mapping limits concurrency and reports failures by record", () => {
  expect(listResources(stack, "AWS::Lambda::Function")).toMatchObject(
    groups.map(({ name }) => ({
      FunctionName: `flotilla-prod-${name}`,
      Runtime: "nodejs26.x",
      Architectures: ["arm64"],
      RecursiveLoop: "Allow",
      VpcConfig: { SecurityGroupIds: ["sg-0123456789abcdef0"] },
    })),
  );
  expect(listResources(stack, "AWS::Lambda::EventSourceMapping")).toMatchObject(
    groups.map(() => ({
      FunctionResponseTypes: ["ReportBatchItemFailures"],
      ScalingConfig: { MaximumConcurrency: 7 },
    })),
  );
  expect(listResources(stack, "AWS::Logs::LogGroup")).toMatchObject(
    Array(groups.length + 1).fill({ RetentionInDays: 30 }),
  );
});

describe("in an account with a concurrency of 10", () => {
  const scenario = { accountConcurrency: 10, exhaustionSeconds: 0, batchCount: 20, invocationSeconds: 5 };
  const getMappings = () =>
    listResources(defaultStack, "AWS::Lambda::EventSourceMapping").map(({ EventSourceArn, ScalingConfig }) => {
      const { VisibilityTimeout, RedrivePolicy } = listResources(defaultStack, "AWS::SQS::Queue").find(
        ({ QueueName }) => QueueName === resolveName(defaultStack, EventSourceArn),
      );
      return {
        maxConcurrency: ScalingConfig.MaximumConcurrency,
        visibilityTimeoutSeconds: VisibilityTimeout,
        maxReceiveCount: RedrivePolicy.maxReceiveCount,
      };
    });

  test("no concurrency is reserved, and each visibility timeout covers its Lambda's timeout", () => {
    expect(JSON.stringify(defaultStack.template)).not.toMatch(/ReservedConcurrent|ProvisionedConcurrency/);
    const lambdas = listResources(defaultStack, "AWS::Lambda::Function");
    for (const [index, { visibilityTimeoutSeconds }] of getMappings().entries())
      expect(visibilityTimeoutSeconds).toBeGreaterThan(lambdas[index].Timeout);
  });

  test("a backlog on every queue throttles nothing", () => {
    expect(simulateMappings(getMappings(), scenario)).toMatchObject({ processedCount: 100, throttledCount: 0 });
  });

  test("batches that other Lambdas throttle for eight hours are retried within six minutes, and all processed", () => {
    const result = simulateMappings(getMappings(), { ...scenario, exhaustionSeconds: 8 * 3600 });
    expect(result).toMatchObject({ processedCount: 100, deadLetterCount: 0 });
    expect(result.throttledCount).toBeGreaterThan(0);
    expect(result.maxHiddenSeconds).toBeLessThan(360);
  });

  test("the model shows both faults with the settings of release 0.1.0", () => {
    const mappings = Array(19).fill({ maxConcurrency: 10, visibilityTimeoutSeconds: 600, maxReceiveCount: 10 });
    const result = simulateMappings(mappings, scenario);
    expect(result.maxHiddenSeconds).toBe(600);
    expect(result.deadLetterCount).toBeGreaterThan(0);
  });
});

test("matchesPattern agrees with moto on every rule, for every watch, change type and watched field", async () => {
  const patterns = listResources(stack, "AWS::Events::Rule").map(({ EventPattern }) => EventPattern);
  const changes = assembleWatches(catalog).flatMap(({ name: watch, fields }) => {
    const names = fields.map(({ name }) => name);
    const fieldLists = [[], names, ...names.map((name) => [name])];
    return changeTypeSchema.options.flatMap((type) =>
      fieldLists.map((changedFields) => ({ watch, type, parts: changedFields })),
    );
  });
  const events = [
    { source: RELAY_SOURCE, "detail-type": "Objects Changed", detail: {} },
    ...changes.map((detail) => ({ source: RELAY_SOURCE, "detail-type": CHANGE_DETAIL_TYPE, detail })),
    ...changes.slice(0, 20).map((detail) => ({ source: OUTCOME_SOURCE, "detail-type": CHANGE_DETAIL_TYPE, detail })),
  ];
  const inputFile = path.join(directory.path, "cases.json");
  writeFileSync(inputFile, JSON.stringify({ patterns, events }));
  const script = [
    "import json, sys",
    "from moto.events.models import EventPattern",
    "cases = json.load(open(sys.argv[1]))",
    "rules = [EventPattern.load(json.dumps(p)) for p in cases['patterns']]",
    "print(json.dumps([[i for i, e in enumerate(cases['events']) if r.matches_event(e)] for r in rules]))",
  ];
  const { stdout } = await runCommand(python, ["-c", script.join("\n"), inputFile]);
  const expectedIndexes = patterns.map((pattern) =>
    events.flatMap((event, index) => (matchesPattern(pattern, event) ? [index] : [])),
  );
  expect(JSON.parse(stdout)).toEqual(expectedIndexes);
  expect(expectedIndexes.map((matches) => matches.length > 0)).toEqual(patterns.map(() => true));
});

test("only the relay may publish as the relay, and only publishers may publish at all", () => {
  const roles = ["RelayRole", ...groups.map(({ name }) => buildLogicalId(name, "Role"))];
  const listPublisherRoles = (source: string) =>
    roles.filter((role) =>
      isAllowed(stack, {
        role,
        source,
        action: "events:PutEvents",
        resource: buildArn("events", "event-bus/flotilla-prod"),
      }),
    );
  expect(listPublisherRoles(RELAY_SOURCE)).toEqual(["RelayRole"]);
  expect(listPublisherRoles(OUTCOME_SOURCE)).toEqual([
    "RelayRole",
    ...groups.filter(({ canPublish }) => canPublish).map(({ name }) => buildLogicalId(name, "Role")),
  ]);
});

const SECRET_ARNS = ["flotilla/prod/planes/a", "flotilla/dev/planes/a", "database"].map((name) =>
  buildArn("secretsmanager", `secret:${name}`),
);

test.each(groups.map(({ name }) => name))(
  "%s may consume only its own queue, and read only its stage's secrets",
  (name) => {
    const canPerform = (action: string, resource: string) =>
      isAllowed(stack, { role: buildLogicalId(name, "Role"), action, resource });
    const listQueues = (action: string) =>
      listResources(stack, "AWS::SQS::Queue")
        .map(({ QueueName }) => QueueName)
        .filter((queueName) => canPerform(`sqs:${action}`, buildArn("sqs", queueName)))
        .sort();
    for (const action of ["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility"])
      expect(listQueues(action)).toEqual([`flotilla-prod-${name}`]);
    expect(listQueues("SendMessage")).toEqual(
      [...groups.map((group) => `flotilla-prod-${group.name}`), `flotilla-prod-${name}-failed`].sort(),
    );
    expect(SECRET_ARNS.map((arn) => canPerform("secretsmanager:GetSecretValue", arn))).toEqual([true, false, false]);
  },
);

const ROLE_ARN = "arn:aws:iam::210987654321:role/member";
const buildSession = (name: string, externalId?: string) => ({
  "sts:RoleSessionName": name,
  "sts:ExternalId": externalId,
});
const buildObjectArn = (key: string) => `arn:aws:s3:::ServerlessDeploymentBucket/serverless/flotilla/prod/${key}`;

test.each([
  ["secretsmanager:GetSecretValue", SECRET_ARNS[0], {}, true],
  ["secretsmanager:GetSecretValue", SECRET_ARNS[1], {}, false],
  ["secretsmanager:GetSecretValue", SECRET_ARNS[0], { "secretsmanager:VersionStage": "AWSPREVIOUS" }, false],
  ["secretsmanager:GetSecretValue", SECRET_ARNS[0], { "secretsmanager:VersionId": "1" }, false],
  ["sts:AssumeRole", ROLE_ARN, buildSession("flotilla-relay", SECRET_ARNS[0]), true],
  ["sts:AssumeRole", ROLE_ARN, buildSession("flotilla", SECRET_ARNS[0]), false],
  ["sts:AssumeRole", ROLE_ARN, buildSession("flotilla-relay"), false],
  ["s3:GetObject", buildObjectArn("relay/abc.mjs"), {}, true],
  ["s3:GetObject", buildObjectArn("1/serverless-state.json"), {}, false],
  ["s3:PutObject", buildObjectArn("relay/abc.mjs"), {}, false],
  ["cloudwatch:PutMetricData", "*", { "cloudwatch:namespace": "Flotilla" }, true],
  ["cloudwatch:PutMetricData", "*", { "cloudwatch:namespace": "Other" }, false],
  ["sqs:SendMessage", buildArn("sqs", "flotilla-prod-delivery"), {}, false],
])("the relay's role: %s on %s with %o is allowed: %s", (action, resource, context, expected) => {
  expect(isAllowed(stack, { role: "RelayRole", action, resource, context })).toBe(expected);
});
