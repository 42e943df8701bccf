// One stack goes from release 0.1.0 with an external relay to two shards on Fargate, so the tests depend on their order.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { CloudFormationClient, DescribeStacksCommand } from "@aws-sdk/client-cloudformation";
import { EventBridgeClient, PutEventsCommand, PutRuleCommand, PutTargetsCommand } from "@aws-sdk/client-eventbridge";
import { CreateSecretCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import {
  ChangeMessageVisibilityCommand,
  CreateQueueCommand,
  ListQueuesCommand,
  SendMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import getPort from "get-port";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sqsOptions } from "../../infra/aws/client-options.ts";
import { receiveMessages } from "../../infra/aws/queues.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { etcdPlacements } from "../../shared/api/etcd-placement.ts";
import * as support from "../support/index.ts";
import { startMockServer } from "../support/mock-server.ts";
import { buildArn, startIamProxy } from "./support/iam-proxy.ts";
import { buildQueueUrl, resolveValue } from "./support/intrinsics.ts";
import { buildAwsEnvironment, startLambdas } from "./support/lambdas.ts";
import { createStack, startMoto } from "./support/moto.ts";
import { copyPackagedStack, listResources, type PackagedStack } from "./support/packaged-stack.ts";
import { runCommand } from "./support/tools.ts";

const { buildDeployment, buildPolicy, createObject, deployments, executeFlotilla, spawnFlotilla } = support;
const POLLING_OPTIONS = { timeoutMs: 170_000, intervalMs: 100 };
const waitForAssertion = (assertion: () => unknown) => support.waitForAssertion(assertion, POLLING_OPTIONS);

/** The output of `npm run package` at release 0.1.0. Never edit it. */
const RELEASE_TEMPLATE = "test/aws/fixtures/release-0.1.0-template.json.gz";
const OLD_QUEUE = "flotilla-prod-check-etcd-nodes";
/** Of two shards, it is in the second. */
const PLANE_NAME = "east";

const directory = createTemporaryDirectory("flotilla-deploy-");
const commands: support.RunningCommand[] = [];
let moto: Awaited<ReturnType<typeof startMoto>>;
let iamProxy: Awaited<ReturnType<typeof startIamProxy>>;
let lambdas: ReturnType<typeof startLambdas>;
let fleet: support.SandboxFleet;
let sqs: SQSClient;
let eventBridge: EventBridgeClient;
let stack: PackagedStack;

function startCommand(...args: Parameters<typeof spawnFlotilla>): support.RunningCommand {
  const command = spawnFlotilla(...args);
  commands.push(command);
  return command;
}

const startDeploy = (...args: string[]) =>
  startCommand(args, {
    command: "infra/deploy/aws/deploy.ts",
    env: {
      ...buildAwsEnvironment(moto.endpoint, "operator"),
      FLOTILLA_DRAIN_CONFIRMATION_SECONDS: "0.2",
      SLS_AWS_MONITORING_FREQUENCY: "50",
    },
  });

async function killProcessGroup({ child, ended }: support.RunningCommand): Promise<void> {
  if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
  await ended;
}

beforeAll(async () => {
  [moto, fleet] = await Promise.all([startMoto(), support.startFleet({ members: 0 })]);
  const { endpoint } = moto;
  [sqs, eventBridge] = [new SQSClient({ ...sqsOptions, endpoint }), new EventBridgeClient({ endpoint })];
  await createStack(endpoint, { template: JSON.parse(gunzipSync(readFileSync(RELEASE_TEMPLATE)).toString()) });
  const SecretString = JSON.stringify({ kubeconfig: readFileSync(fleet.plane.kubeconfig, "utf8") });
  await new SecretsManagerClient({ endpoint }).send(
    new CreateSecretCommand({ Name: `flotilla/prod/planes/${PLANE_NAME}`, SecretString }),
  );
  await sqs.send(new CreateQueueCommand({ QueueName: "outcomes" }));
  const EventBusName = "flotilla-prod";
  await eventBridge.send(
    new PutRuleCommand({ Name: "own", EventBusName, EventPattern: '{"source":["flotilla.outcomes"]}' }),
  );
  const Targets = [{ Id: "queue", Arn: buildArn("sqs", "outcomes") }];
  await eventBridge.send(new PutTargetsCommand({ Rule: "own", EventBusName, Targets }));
});

afterAll(async () => {
  await Promise.all([...commands.map(killProcessGroup), lambdas?.stop()]);
  iamProxy?.stop();
  await Promise.all([moto?.stop(), fleet?.stop()]);
  directory.remove();
});

describe("the upgrade from release 0.1.0", () => {
  // Each old message names its own EtcdPlacement. No relay runs, so only that message can give it a status.
  const QUEUED_NAMES = ["delayed", "event", "in-flight"];
  const DEAD_LETTER_NAMES = ["failed", "undelivered"];
  const { apiVersion, kind } = etcdPlacements;
  const buildMessageFields = (name: string) => ({
    version: 1,
    controlPlane: PLANE_NAME,
    ref: { apiVersion, kind, namespace: "karmada-system", name },
    observedAt: Date.now(),
  });
  const buildOldTask = (name: string) => JSON.stringify({ ...buildMessageFields(name), step: "check" });
  const buildOldChange = (name: string) => ({
    ...buildMessageFields(name),
    watch: "etcd-placement",
    type: "added",
    parts: ["spec"],
    marks: {},
  });
  const sendMessage = (queueName: string, MessageBody: string, fields = {}) =>
    sqs.send(new SendMessageCommand({ QueueUrl: buildQueueUrl(queueName), MessageBody, ...fields }));
  const listOldQueues = async () =>
    (await sqs.send(new ListQueuesCommand({ QueueNamePrefix: OLD_QUEUE }))).QueueUrls ?? [];
  const waitForDrain = async (deploy: support.RunningCommand) => {
    const hasOnlyInFlightMessage = () => deploy.output.includes("Messages in the queues of release 0.1.0: 1\n");
    await support.waitUntil(() => hasOnlyInFlightMessage() || deploy.child.exitCode !== null, POLLING_OPTIONS);
    expect(hasOnlyInFlightMessage(), deploy.output).toBe(true);
  };
  let inFlightReceipt: string;

  test("waits for a message in flight, and keeps the old queues and the external relay if it is killed", async () => {
    await sendMessage(OLD_QUEUE, buildOldTask("in-flight"));
    [{ ReceiptHandle: inFlightReceipt }] = await receiveMessages(sqs, buildQueueUrl(OLD_QUEUE), 1, 3600);
    const Detail = JSON.stringify(buildOldChange("event"));
    const Entries = [{ EventBusName: "flotilla-prod", Source: "flotilla.relay", DetailType: "Object Changed", Detail }];
    await eventBridge.send(new PutEventsCommand({ Entries }));
    await sendMessage(`${OLD_QUEUE}-failed`, buildOldTask("failed"));
    await sendMessage(`${OLD_QUEUE}-failed`, "not JSON");
    await sendMessage(`${OLD_QUEUE}-undelivered`, JSON.stringify({ detail: buildOldChange("undelivered") }), {
      MessageAttributes: { ERROR_CODE: { DataType: "String", StringValue: "NO_PERMISSIONS" } },
    });

    const deploy = startDeploy();
    await waitForDrain(deploy);
    await killProcessGroup(deploy);
    expect(await listOldQueues()).toHaveLength(3);
    const { Stacks } = await new CloudFormationClient({ endpoint: moto.endpoint }).send(new DescribeStacksCommand());
    expect(Stacks[0].Outputs).toContainEqual(expect.objectContaining({ OutputKey: "Relay", OutputValue: "external" }));
  }, 180_000);

  test("continues when it is run again, and removes the old queues once they are empty", async () => {
    const deploy = startDeploy("--param=relay=fargate", "--param=planeCapacity=600");
    await waitForDrain(deploy);
    // The last invocation of an old Lambda sends a timer, and then fails.
    await sendMessage(OLD_QUEUE, buildOldTask("delayed"), { DelaySeconds: 2 });
    const QueueUrl = buildQueueUrl(OLD_QUEUE);
    await sqs.send(
      new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle: inFlightReceipt, VisibilityTimeout: 0 }),
    );
    expect(await deploy.ended, deploy.output).toBe(0);
    expect(await listOldQueues()).toEqual([]);
    stack = await copyPackagedStack(directory.path);
    expect(listResources(stack, "AWS::SQS::Queue")).toHaveLength(10);
  }, 180_000);

  test("the new Lambdas process the queued messages, and the dead letters after a redrive", async () => {
    const { kube } = fleet.plane;
    for (const name of [...QUEUED_NAMES, ...DEAD_LETTER_NAMES]) {
      const spec = { replicas: 1, nodeSelectors: ["etcd=true"] };
      await createObject(kube, { apiVersion, kind, metadata: { namespace: "karmada-system", name }, spec });
    }
    const listCheckedNames = async () =>
      (await kube.list(etcdPlacements))
        .filter((placement) => getCondition(placement, "Available"))
        .map(({ metadata }) => metadata.name);
    iamProxy = await startIamProxy(moto.endpoint, stack);
    lambdas = startLambdas(iamProxy.endpoint, stack, { maxInstances: 1 });
    await waitForAssertion(async () => expect(await listCheckedNames()).toEqual(QUEUED_NAMES));

    const runDeadLetters = async (...args: string[]) => {
      const env = buildAwsEnvironment(moto.endpoint, "operator");
      const { stdout } = await executeFlotilla(["dead-letters", ...args, "-o", "json"], {
        env,
        command: stack.relayFile,
      });
      return JSON.parse(stdout);
    };
    const expected = { function: "check-etcd-nodes", controlPlane: PLANE_NAME };
    expect(await runDeadLetters("redrive", "--only=check-etcd-nodes")).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ ...expected, kind: "failed", object: "EtcdPlacement karmada-system/failed" }),
        expect.objectContaining({ ...expected, kind: "undelivered", error: "NO_PERMISSIONS" }),
      ]),
    );
    expect(await runDeadLetters("list")).toMatchObject([{ group: "background", function: "" }]);
    await waitForAssertion(async () => expect(await listCheckedNames()).toHaveLength(5));
  });
});

describe("the start command of the relay's tasks", () => {
  const isLineLogged = ({ stderr }: support.RunningCommand, message: string) => stderr.includes(`"msg":"${message}"`);
  let credentialsServer: Awaited<ReturnType<typeof startMockServer>>;
  let bucketName: string;

  beforeAll(async () => {
    const credentials = {
      AccessKeyId: "RelayRole",
      SecretAccessKey: "testing",
      Token: "testing",
      Expiration: "2100-01-01T00:00:00Z",
    };
    credentialsServer = await startMockServer((_request, response) => void response.end(JSON.stringify(credentials)));
    const { Stacks } = await new CloudFormationClient({ endpoint: moto.endpoint }).send(new DescribeStacksCommand());
    bucketName = Stacks[0].Outputs.find(({ OutputKey }) => OutputKey === "ServerlessDeploymentBucketName").OutputValue;
  });
  afterAll(() => credentialsServer.close());

  /** Runs a container's command on the local Node.js. Only its hosts and its probe's port are replaced. */
  async function startTask(shardIndex: number, extraEnv = {}) {
    const [container] = stack.template.Resources[`Relay${shardIndex}Task`].Properties.ContainerDefinitions;
    const port = await getPort({ host: "127.0.0.1" });
    const resolveArgument = (value): string =>
      resolveValue(stack, value)
        .replace("https://ServerlessDeploymentBucket", `${moto.endpoint}/${bucketName}`)
        .replace("127.0.0.1:8081", `127.0.0.1:${port}`);
    const [program, firstArgument, ...args] = [...container.EntryPoint, ...container.Command].map(resolveArgument);
    expect(program).toBe("node");
    const env = {
      ...Object.fromEntries(container.Environment.map(({ Name, Value }) => [Name, resolveValue(stack, Value)])),
      HOME: directory.path,
      AWS_PROFILE: undefined,
      AWS_ACCESS_KEY_ID: undefined,
      AWS_SECRET_ACCESS_KEY: undefined,
      AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: undefined,
      AWS_CONTAINER_CREDENTIALS_FULL_URI: credentialsServer.url,
      AWS_ENDPOINT_URL: iamProxy.endpoint,
      ...extraEnv,
    };
    const task = startCommand([...args, "--allow-loopback-members"], {
      command: firstArgument,
      env,
      cwd: directory.path,
    });
    const runHealthCheck = () =>
      runCommand(process.execPath, container.HealthCheck.Command.slice(2).map(resolveArgument));
    return { task, runHealthCheck };
  }

  test("rejects a bundle with another digest", async () => {
    const { task, runHealthCheck } = await startTask(0, { FLOTILLA_BUNDLE_SHA256: "0123" });
    expect(await task.ended).toBe(1);
    expect(task.output).toMatch(/^flotilla: cannot start the relay: the bundle's SHA-256 is \w{64}, expected 0123\s*$/);
    await expect(runHealthCheck()).rejects.toThrow();
  });

  test("serves a plane that has moved to its shard, with the changes made while no shard served it", async () => {
    const { kube } = fleet.plane;
    const readReplicas = async () =>
      Object.fromEntries((await kube.list(resourceBindings)).map(({ spec }) => [spec.resource.name, spec.replicas]));
    const singleRelay = startCommand(["relay", "--allow-loopback-members"], {
      command: stack.relayFile,
      env: buildAwsEnvironment(iamProxy.endpoint, "RelayRole"),
    });
    await createObject(
      kube,
      buildPolicy("all", { spec: { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }] } }),
    );
    const edited = await createObject(kube, buildDeployment("edited"));
    const deleted = await createObject(kube, buildDeployment("deleted"));
    await waitForAssertion(async () => expect(await readReplicas()).toEqual({ edited: 2, deleted: 2 }));

    const firstShard = await startTask(0);
    await waitForAssertion(() => expect(isLineLogged(firstShard.task, "started"), firstShard.task.output).toBe(true));
    await firstShard.runHealthCheck();
    expect(await singleRelay.stop()).toBe(0);
    await createObject(kube, buildDeployment("created"));
    await support.updateObject(kube, deployments, edited.metadata, ({ spec }) => {
      spec.replicas = 5;
    });
    await kube.delete(deployments, await kube.get(deployments, deleted.metadata));

    const secondShard = await startTask(1);
    await waitForAssertion(async () => expect(await readReplicas()).toEqual({ created: 2, edited: 5 }));
    expect([firstShard, secondShard].map(({ task }) => isLineLogged(task, "serving a control plane"))).toEqual([
      false,
      true,
    ]);
    expect(await Promise.all([firstShard.task.stop(), secondShard.task.stop()])).toEqual([0, 0]);
  });

  test("sends the metrics that the relay's alarms evaluate, and makes no call that its role denies", () => {
    const formatMetric = (Namespace, { MetricName, Dimensions }) => JSON.stringify([Namespace, MetricName, Dimensions]);
    const sentMetrics = iamProxy.calls
      .filter(({ operation }) => operation === "PutMetricData")
      .map(({ body }) => JSON.parse(body))
      .flatMap(({ Namespace, MetricData }) => MetricData.map((datum) => formatMetric(Namespace, datum)));
    const alarms = listResources(stack, "AWS::CloudWatch::Alarm").filter(
      ({ Namespace, MetricName }) => Namespace === "Flotilla" && MetricName !== "PlaneFailures",
    );
    expect(alarms).toHaveLength(4);
    expect(new Set(sentMetrics)).toEqual(new Set(alarms.map((alarm) => formatMetric(alarm.Namespace, alarm))));
    expect(iamProxy.denied).toEqual([]);
  });
});

test("a user's rule from before the upgrade receives outcomes, and none says that the moved plane was removed", async () => {
  const eventTypes: string[] = [];
  await waitForAssertion(async () => {
    const messages = await receiveMessages(sqs, buildQueueUrl("outcomes"), 100, 3600);
    eventTypes.push(...messages.map(({ Body }) => JSON.parse(Body)["detail-type"]));
    expect(eventTypes).toContain("Etcd Unavailable");
  });
  expect(eventTypes.filter((eventType) => eventType.startsWith("Control Plane"))).toEqual([]);
});
