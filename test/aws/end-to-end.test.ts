import { readFileSync } from "node:fs";
import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import {
  GetQueueAttributesCommand,
  SendMessageBatchCommand,
  SetQueueAttributesCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { kebabCase } from "es-toolkit";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { scheduleBinding } from "../../functions/schedule-binding/index.ts";
import { sqsOptions } from "../../infra/aws/client-options.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { etcdPlacements } from "../../shared/api/etcd-placement.ts";
import { formatTimestamp, getRef } from "../../shared/api/meta.ts";
import { propagationPolicies } from "../../shared/api/policies.ts";
import { works } from "../../shared/api/work.ts";
import * as support from "../support/index.ts";
import { type Emulator, startEmulator } from "./support/emulator.ts";
import { buildQueueUrl } from "./support/intrinsics.ts";
import { packageStack } from "./support/packaged-stack.ts";

const { buildBinding, buildCluster, createObject, buildDeployment, deployments, updateObject, buildPolicy, buildWork } =
  support;
const POLLING_OPTIONS = { timeoutMs: 110_000, intervalMs: 300 };
const waitUntil = <T>(condition: () => T | Promise<T>) => support.waitUntil(condition, POLLING_OPTIONS);
const waitForAssertion = (assertion: () => unknown) => support.waitForAssertion(assertion, POLLING_OPTIONS);

const PLANE_NAMES = ["east", "west"];
/** The Pull clusters of these tests have no agent that would renew their Leases. */
const GRACE_PERIODS = { clusterMonitorGracePeriod: "1h", clusterStartupGracePeriod: "1h" };

const directory = createTemporaryDirectory("flotilla-aws-");
let moto: Emulator["moto"];
let iamProxy: Emulator["iamProxy"];
let lambdas: Emulator["lambdas"];
let emulator: Emulator;
let fleet: support.SandboxFleet;
let planes: Record<string, support.SandboxFleet["plane"]>;
let relay: support.RunningCommand;
let secrets: SecretsManagerClient;

const getSecretName = (name: string) => `flotilla/prod/planes/${name}`;
const readKubeconfig = (name: string) => readFileSync(planes[name].kubeconfig, "utf8");
const parseJsonLines = (lines: string[]) =>
  lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
const getRelayLog = () => parseJsonLines(relay.stderr.split("\n").slice(0, -1));

beforeAll(async () => {
  [emulator, fleet] = await Promise.all([
    packageStack(directory.path).then(startEmulator),
    support.startFleet({ members: 1, join: false }),
  ]);
  ({ moto, iamProxy, lambdas } = emulator);
  // Only `planes add` installs Flotilla on east.
  planes = { east: await fleet.servers.start("east"), west: fleet.plane };
  secrets = new SecretsManagerClient({ endpoint: moto.endpoint });
});

afterAll(async () => {
  await relay?.stop();
  await emulator?.stop();
  await fleet?.stop();
  directory.remove();
});

test("the relay exits with code 1 if its event bus does not exist", async () => {
  await expect(emulator.runOperatorCommand(["relay", "--stage=absent"])).rejects.toThrow(
    /code 1: .*cannot use the event bus flotilla-absent: it does not exist/s,
  );
});

test("the stack's relay serves a plane that planes add has stored", async () => {
  relay = emulator.startRelay(["--reload-period=250ms"]);
  const flags = Object.entries(GRACE_PERIODS).map(([key, value]) => `--${kebabCase(key)}=${value}`);
  expect(await emulator.addPlane("east", planes.east.kubeconfig, flags)).toContain("east added, and served");
});

test("it serves a secret that was written manually, and rejects a kubeconfig with exec", async () => {
  const secretValues = {
    west: JSON.stringify({ kubeconfig: readKubeconfig("west"), settings: { ...GRACE_PERIODS, schedulerName: "west" } }),
    unsafe: readKubeconfig("west").replace(/token: .*/, "exec: { command: some-plugin }"),
  };
  for (const [name, SecretString] of Object.entries(secretValues)) {
    await secrets.send(new CreateSecretCommand({ Name: getSecretName(name), SecretString }));
  }
  await waitForAssertion(() => {
    expect(getRelayLog()).toContainEqual(
      expect.objectContaining({ msg: "serving a control plane", controlPlane: "west" }),
    );
    expect(relay.stderr).toContain("users[0].user.exec: is refused");
  });
  await waitForAssertion(async () =>
    expect(JSON.parse(await emulator.runOperatorCommand(["planes", "list", "-o", "json"]))).toMatchObject([
      { name: "east", status: "Served" },
      { name: "unsafe", status: expect.not.stringMatching(/^Served$/) },
      { name: "west", status: "Served" },
    ]),
  );
});

test("a workload is propagated to a member, and its status is aggregated", async () => {
  const { kube, kubeconfig } = planes.east;
  const [member] = fleet.members;
  const flags = [`--kubeconfig=${kubeconfig}`, `--cluster-kubeconfig=${member.kubeconfig}`];
  await emulator.runOperatorCommand(["join", member.name, ...flags]);
  await support.waitForUsableClusters(kube);
  await createObject(kube, buildPolicy("web"));
  const { metadata } = await createObject(kube, buildDeployment("web"));
  await waitForAssertion(async () =>
    expect(await member.kube.get(deployments, metadata)).toMatchObject({ spec: { replicas: 2 } }),
  );
  await waitForAssertion(async () =>
    expect(await kube.get(deployments, metadata)).toMatchObject({ status: { readyReplicas: 2 } }),
  );
}, 240_000);

describe("on two control planes", () => {
  const bindingRef = { namespace: "default", name: "api-deployment" };
  const readTargetClusters = async (plane: string) =>
    (await planes[plane].kube.get(resourceBindings, bindingRef)).spec.clusters?.map((target) => target.name);
  const runOnEachPlane = (check: (kube, plane: string) => Promise<unknown>) =>
    Promise.all(PLANE_NAMES.map((plane) => check(planes[plane].kube, plane)));

  test("an EtcdPlacement becomes Available when a matching node is created", () =>
    runOnEachPlane(async (kube) => {
      const { apiVersion, kind } = etcdPlacements;
      const spec = { replicas: 1, nodeSelectors: ["etcd=true"] };
      const { metadata } = await createObject(kube, {
        apiVersion,
        kind,
        metadata: { namespace: "karmada-system", name: "etcd" },
        spec,
      });
      const readReason = async () => getCondition(await kube.get(etcdPlacements, metadata), "Available")?.reason;
      await waitForAssertion(async () => expect(await readReason()).toBe("NoMatchingNodes"));
      const status = { conditions: [{ type: "Ready", status: "True" }] };
      await createObject(kube, {
        apiVersion: "v1",
        kind: "Node",
        metadata: { name: "a", labels: { etcd: "true" } },
        status,
      });
      await waitForAssertion(async () => expect(await readReason()).toBe("QuorumAvailable"));
    }));

  test("a binding is scheduled with its own plane's clusters and settings", () =>
    runOnEachPlane(async (kube, plane) => {
      const names = [`${plane}1`, `${plane}2`];
      // Pull clusters need no server.
      for (const target of names) await createObject(kube, buildCluster(target, { spec: { syncMode: "Pull" } }));
      const placement = {
        clusterAffinity: { clusterNames: names },
        clusterTolerations: [{ key: "drain", operator: "Exists", effect: "NoExecute", tolerationSeconds: 8 }],
      };
      const spec = { placement, ...(plane === "west" && { schedulerName: "west" }) };
      await createObject(kube, buildPolicy("api", { spec }));
      await createObject(kube, buildDeployment("api"));
      await waitForAssertion(async () => expect(await readTargetClusters(plane)).toEqual(names));
    }));

  test("a policy's suspension is applied to its Work", () =>
    runOnEachPlane(async (kube, plane) => {
      const { metadata } = buildWork(`${plane}2`, buildDeployment("api"));
      await waitUntil(() => kube.get(works, metadata));
      await updateObject(kube, propagationPolicies, { namespace: "default", name: "api" }, ({ spec }) => {
        spec.suspension = { dispatchingOnClusters: { clusterNames: [`${plane}2`] } };
      });
      await waitForAssertion(async () => expect((await kube.get(works, metadata)).spec.suspendDispatching).toBe(true));
    }));

  test("a timer evicts once a toleration has expired", async () => {
    await runOnEachPlane(async (kube, plane) => {
      const taintedAt = Math.ceil(Date.now() / 1000) * 1000;
      await updateObject(kube, clusters, { name: `${plane}1` }, ({ spec }) => {
        spec.taints = [{ key: "drain", effect: "NoExecute", timeAdded: formatTimestamp(taintedAt) }];
      });
      await waitForAssertion(async () => expect(await readTargetClusters(plane)).toEqual([`${plane}2`]));
      expect(Date.now()).toBeGreaterThanOrEqual(taintedAt + 8000);
    });
    expect(
      iamProxy.calls.filter(({ body }) => /enqueue-eviction/.test(body) && /"DelaySeconds":[1-9]/.test(body)),
    ).not.toEqual([]);
  });

  test("only the poison message of a batch is dead-lettered, and it can be listed and redriven", async () => {
    const sqs = new SQSClient({ ...sqsOptions, endpoint: moto.endpoint });
    const QueueUrl = buildQueueUrl("flotilla-prod-delivery");
    // Ten attempts with backoff would take 15 minutes.
    const { Attributes } = await sqs.send(
      new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ["RedrivePolicy"] }),
    );
    const RedrivePolicy = JSON.stringify({ ...JSON.parse(Attributes.RedrivePolicy), maxReceiveCount: 1 });
    await sqs.send(new SetQueueAttributesCommand({ QueueUrl, Attributes: { RedrivePolicy } }));

    const task = {
      version: 1,
      function: scheduleBinding.name,
      controlPlane: "east",
      ref: getRef(buildBinding("absent")),
      observedAt: Date.now(),
    };
    const [{ step }] = scheduleBinding.triggers;
    const Entries = [
      { Id: "poison", MessageBody: JSON.stringify({ ...task, step: "no-such-step" }) },
      { Id: "valid", MessageBody: JSON.stringify({ ...task, step }) },
    ];
    const { Successful } = await sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
    const runDeadLettersCommand = async (action: string, ...flags: string[]) =>
      JSON.parse(await emulator.runOperatorCommand(["dead-letters", action, "-o", "json", ...flags]));
    const poison = {
      function: "schedule-binding",
      kind: "failed",
      controlPlane: "east",
      object: "ResourceBinding default/absent-deployment",
    };
    const id = Successful.find(({ Id }) => Id === "poison").MessageId;
    await waitForAssertion(async () => expect(await runDeadLettersCommand("list")).toMatchObject([{ ...poison, id }]));

    expect(await runDeadLettersCommand("redrive", "--control-plane=west")).toEqual([]);
    expect(await runDeadLettersCommand("redrive")).toMatchObject([{ id }]);
    const getFailureLogs = () => parseJsonLines(lambdas.logs).filter(({ step }) => step === "no-such-step");
    await waitForAssertion(() => expect(getFailureLogs()).toHaveLength(2));
    expect(getFailureLogs()[0]).toMatchObject({ level: "WARN", controlPlane: "east", object: poison.object });
  });

  test("a changed secret is reloaded and a removed plane is released, with no restart", async () => {
    await secrets.send(
      new PutSecretValueCommand({ SecretId: getSecretName("west"), SecretString: readKubeconfig("west") }),
    );
    expect(await emulator.runOperatorCommand(["planes", "remove", "east"])).toContain("east removed");
    await waitForAssertion(() => {
      expect(getRelayLog()).toContainEqual(
        expect.objectContaining({ msg: "reloaded a control plane", controlPlane: "west" }),
      );
      expect(getRelayLog()).toContainEqual(
        expect.objectContaining({ msg: "removed a control plane", controlPlane: "east" }),
      );
    });
  });
});

test("the caller's IAM role allows every AWS call", () => {
  expect(iamProxy.denied).toEqual([]);
  const allowedActions = new Set(iamProxy.allowed.map(({ role, action }) => `${role} ${action}`));
  expect([...allowedActions]).toEqual(
    expect.arrayContaining([
      "RelayRole events:PutEvents",
      "RelayRole ssm:GetParameter",
      "RelayRole cloudwatch:PutMetricData",
      "BackgroundRole events:PutEvents",
      "DeliveryRole sqs:SendMessage",
      "DeliveryRole sqs:ChangeMessageVisibility",
      "DeliveryRole secretsmanager:GetSecretValue",
    ]),
  );
});

test("tasks are counted in embedded metrics, and no token appears in a message or a log", () => {
  expect(parseJsonLines(lambdas.logs)).toContainEqual(
    expect.objectContaining({
      _aws: expect.anything(),
      controlPlane: "west",
      FailedTasks: 0,
    }),
  );
  const allOutput = [...iamProxy.calls.map(({ body }) => body), ...lambdas.logs, relay.output].join("\n");
  for (const { token } of [planes.east, planes.west, ...fleet.members]) expect(allOutput).not.toContain(token);
  // `planes add` and `join` issue JSON Web Tokens.
  expect(allOutput).not.toMatch(/eyJhbGci/);
});
