import { range } from "es-toolkit";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { kubeEvents } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { overridePolicies } from "../../../shared/api/policies.ts";
import { mapConcurrently } from "../../../shared/kube/concurrency.ts";
import {
  buildConfigMap,
  buildDefinition,
  buildNamespacedObject,
  buildPolicy,
  buildWork,
  createObject,
  deleteObject,
  pollUntil,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../../support/index.ts";
import { sendRepeated } from "../../support/mock-server.ts";
import { buildCustomization } from "../../support/pools.ts";
import { buildKindPolicy, startHarness } from "./harness.ts";
import type { Interceptor } from "./mock-member.ts";

const MAX_LATENCY_MS = 2000;
const MAX_RSS_MIB = 512;
const MIB = 2 ** 20;
const MIB_BUFFER = Buffer.alloc(MIB, "x");

let harness: Awaited<ReturnType<typeof startHarness>>;
/** The hostile plane's well-behaved member, joined as the cluster `sink`. */
let sinkMember: Awaited<ReturnType<typeof harness.startMember>>;

beforeAll(async () => {
  harness = await startHarness();
  sinkMember = await harness.startMember();
  await harness.deliverProbe();
  await harness.joinMembers(["sink"], sinkMember);
});
afterAll(() => harness?.stop());

const createOnHostilePlane = (object) => createObject(harness.hostile.kube, object);
const getSinkObject = (plural: string, name: string) =>
  sinkMember.objects.get(`/api/v1/namespaces/default/${plural}/${name}`);

function defineIsolationTest(name: string, runScenario: () => Promise<unknown>, testTimeoutMs = 500_000): void {
  test(name, { timeout: testTimeoutMs }, async ({ annotate, onTestFailed }) => {
    onTestFailed(() => console.error(harness.run.stderr.slice(-4000), harness.relay.stderr.slice(-2000)));
    const measurements = await harness.measureDuring(runScenario);
    await annotate(JSON.stringify(measurements));
    expect(Math.max(measurements.runMs, measurements.relayMs), JSON.stringify(measurements)).toBeLessThan(
      MAX_LATENCY_MS,
    );
    expect(Math.max(measurements.runMib, measurements.relayMib), JSON.stringify(measurements)).toBeLessThan(
      MAX_RSS_MIB,
    );
    for (const { stderr } of [harness.run, harness.relay]) expect(stderr).not.toContain("unhandled rejection");
  });
}

function waitForEvent(message: RegExp): Promise<unknown> {
  return waitUntil(async () =>
    (await harness.hostile.kube.list(kubeEvents)).some((event) => message.test(event.message)),
  );
}

/** Waits until both processes have logged `message` about one of the clusters. */
function waitForLogs(clusterPrefix: string, message: RegExp): Promise<unknown> {
  const hasLogged = ({ stderr }) =>
    stderr.split("\n").some((line) => line.includes(`"cluster":"${clusterPrefix}`) && message.test(line));
  return waitUntil(() => [harness.run, harness.relay].every(hasLogged));
}

/** Joins clusters that share one hostile server, and gives each a Work, so that their ConfigMaps are watched. */
async function joinHostileMembers(prefix: string, count: number, intercept: Interceptor) {
  const member = Object.assign(await harness.startMember(), { intercept });
  onTestFinished(member.close);
  const names = range(count).map((index) => `${prefix}${index}`);
  await harness.joinMembers(names, member);
  await Promise.all(names.map((name) => createOnHostilePlane(buildWork(name, buildConfigMap("watched")))));
  return member;
}

async function createOverriddenConfigMap(name: string, fileContent: string, fieldOverrider: object[]): Promise<void> {
  const { apiVersion, kind } = overridePolicies;
  const spec = {
    resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name }],
    overrideRules: [{ overriders: { fieldOverrider } }],
  };
  await createOnHostilePlane({ apiVersion, kind, metadata: { namespace: "default", name }, spec });
  await createOnHostilePlane(buildConfigMap(name, { file: fileContent }));
  await createOnHostilePlane(buildKindPolicy("ConfigMap", name, ["sink"]));
}

defineIsolationTest("a member's open watch is reset, and the next connection is refused", async () => {
  const watchSockets = new Set<object>();
  const member = await joinHostileMembers("reset", 1, ({ isWatch, incoming }, response) => {
    if (isWatch) response.write("\n", () => watchSockets.add(incoming.socket));
    return isWatch;
  });
  // Each process starts its watch again when the cluster becomes Ready, so there may be more than two.
  await waitUntil(() => watchSockets.size >= 2);
  member.resetConnections();
  await waitForLogs("reset", /ECONNREFUSED/);
});

defineIsolationTest("a statePreservation path hides a backtracking match() behind an escaped quote", async () => {
  const jsonPath = `{.list[?(@.type=="\\"" || match(@.type, "(a*)*b") || @.type=="\\"")].id}`;
  const statePreservation = { rules: [{ aliasLabelName: "state", jsonPath }] };
  const status = { list: [{ type: "a".repeat(40), id: "1" }] };
  await harness.joinMembers(["tainted"], Object.assign(await harness.startMember(), { status }));
  const { kube } = harness.hostile;
  const name = { namespace: "default", name: "stateful-configmap" };
  await createOnHostilePlane(buildConfigMap("stateful"));
  const failover = { cluster: { purgeMode: "Directly", statePreservation } };
  await createOnHostilePlane(buildKindPolicy("ConfigMap", "stateful", ["tainted", "sink"], { failover }));
  await waitForAssertion(async () =>
    expect((await kube.get(resourceBindings, name)).status.aggregatedStatus).toContainEqual(
      expect.objectContaining({ status }),
    ),
  );
  const taints = [{ key: "outage", effect: "NoExecute" }];
  await updateObject(kube, clusters, { name: "tainted" }, ({ spec }) => Object.assign(spec, { taints }));
  await waitForEvent(/no functions/);
});

defineIsolationTest("a 600 KB value has a 16-digit number and an unterminated JSON string", async () => {
  const patch = { fieldPath: "/data/file", json: [{ subPath: "/a", operator: "add", value: 1 }] };
  await createOverriddenConfigMap("unterminated", `[1234567890123456,"${'\\"'.repeat(300_000)}`, [patch]);
  await waitForEvent(/valid JSON/);
});

defineIsolationTest("2,000 fieldOverriders patch one 100 KB YAML value", async () => {
  const fileContent = range(5000).map((index) => `key${index}: value-${index}\n`);
  const patches = range(2000).map((index) => ({
    fieldPath: "/data/file",
    yaml: [{ subPath: `/added${index}`, operator: "add", value: index }],
  }));
  await createOverriddenConfigMap("patched", fileContent.join(""), patches);
  await waitForAssertion(() => expect(getSinkObject("configmaps", "patched").data.file).toContain("added1999: 1999"));
});

defineIsolationTest("a Lua script loops and another hoards memory, each for 20 workloads", async () => {
  const scriptBodies = { Loop: "while true do end", Hoard: "local text = 'x' while true do text = text .. text end" };
  for (const [kind, body] of Object.entries(scriptBodies)) {
    const target = { apiVersion: "example.com/v1", kind };
    const name = kind.toLowerCase();
    const customization = buildCustomization({ replicaResource: `function GetReplicas() ${body} end` }, target, name);
    await createOnHostilePlane(buildDefinition(kind));
    await createOnHostilePlane(customization);
    for (const index of range(20)) {
      const template = buildNamespacedObject(target.apiVersion, kind, `${name}-${index}`);
      // The first creation fails until the server has established the kind.
      await pollUntil(async () => Boolean(await createOnHostilePlane(template)));
    }
    await createOnHostilePlane(buildPolicy(name, { spec: { resourceSelectors: [target] } }));
    onTestFinished(() => deleteObject(harness.hostile.kube, customization));
    await waitForEvent(new RegExp(`ResourceInterpreterCustomization ${name} failed: the script exceeded its`));
  }
});

defineIsolationTest("members respond to /version with 200 MB", async () => {
  await joinHostileMembers(
    "version",
    5,
    ({ path }, response) => path === "/version" && sendRepeated(response, MIB_BUFFER, 200),
  );
  await waitForEvent(/version.*larger than 64 KiB/);
});

defineIsolationTest("20 members send an unterminated watch line", async () => {
  await joinHostileMembers("line", 20, ({ isWatch }, response) => isWatch && sendRepeated(response, MIB_BUFFER));
  await waitForLogs("line", /line longer than 8 MiB/);
});

defineIsolationTest("members send endless pages, each just under the limit on JSON values", async () => {
  const item = `{"metadata":{"name":"a","resourceVersion":"1"},"data":[${"{},".repeat(250_000)}{}]}`;
  let pageCount = 0;
  await joinHostileMembers("pages", 5, ({ path }, response) => {
    if (!/^\/api\/v1\/(configmaps|pods)$/.test(path)) return false;
    return response.end(`{"items":[${item}],"metadata":{"resourceVersion":"1","continue":"${++pageCount}"}}`);
  });
  await waitUntil(() => pageCount > 30);
});

defineIsolationTest("a member floods its watch with new objects", async () => {
  const buildLine = (index: number) => {
    const name = `flood-${index}`;
    const annotations = { "work.karmada.io/namespace": "karmada-es-flood0", "work.karmada.io/name": name };
    return `${JSON.stringify({ type: "ADDED", object: { metadata: { name, annotations, resourceVersion: "2" } } })}\n`;
  };
  await joinHostileMembers("flood", 1, ({ isWatch }, response) => {
    if (isWatch) response.write(range(20_000).map(buildLine).join(""));
    return isWatch;
  });
  await waitUntil(() => harness.bus.countEvents("hostile member flood-1000") > 0);
});

describe("200 Secrets of 1 MiB", () => {
  const names = range(200).map((index) => `large-${index}`);
  const buildSecret = (name: string, value: Buffer) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: "default", name, labels: { name } },
    data: { value: value.toString("base64") },
  });
  beforeAll(() =>
    mapConcurrently(names, 4, async (name) => void (await createOnHostilePlane(buildSecret(name, MIB_BUFFER)))),
  );

  defineIsolationTest("that no policy selects", async () => {
    await createOnHostilePlane(buildKindPolicy("Secret", "small", ["sink"]));
    const isPublished = (name: string) => harness.bus.countEvents(`hostile template ${name}`) > 0;
    await waitUntil(() => names.every(isPublished), { timeoutMs: 240_000 });
    // `run` observes this Secret through the watch, which starts only once the list is complete.
    await createOnHostilePlane(buildSecret("small", Buffer.from("a")));
    await waitUntil(() => Boolean(getSinkObject("secrets", "small")), { timeoutMs: 240_000 });
  });

  // Selecting all 200 costs minutes of API server time. The default of 10 exceeds the permits for large tasks.
  const selectedNames = names.slice(0, Number(process.env.FLOTILLA_SELECTED_SECRETS ?? 10));
  const timeoutMs = 240_000 + 3000 * selectedNames.length;
  defineIsolationTest(
    `of which a policy selects ${selectedNames.length}`,
    async () => {
      const labelSelector = { matchExpressions: [{ key: "name", operator: "In", values: selectedNames }] };
      const resourceSelectors = [{ apiVersion: "v1", kind: "Secret", labelSelector }];
      const placement = { clusterAffinity: { clusterNames: ["sink"] } };
      await createOnHostilePlane(buildPolicy("large", { spec: { resourceSelectors, placement } }));
      await waitUntil(() => selectedNames.every((name) => getSinkObject("secrets", name)), { timeoutMs });
    },
    timeoutMs,
  );
});
