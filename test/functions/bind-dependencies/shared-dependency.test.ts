import { noop, range } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { bindDependencies } from "../../../functions/bind-dependencies/index.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { BINDING_ID_LABEL } from "../../../shared/api/keys.ts";
import { CONTRACT_VERSION } from "../../../shared/api/messages/change.ts";
import { getRef } from "../../../shared/api/meta.ts";
import { buildBindingRef } from "../../../shared/api/names.ts";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { runTask } from "../../../shared/runtime/run-task.ts";
import { buildBinding, buildConfigMap, buildDeployment, buildNamespacedName } from "../../support/objects.ts";
import { Harness } from "../support/harness.ts";

const SHARED_BINDING = buildNamespacedName("settings-configmap");
/** Precedes every list. A list from the millisecond of `observedAt` is repeated, which would vary the request counts. */
const OBSERVED_AT = Date.now() - 1;
const log = { debug: noop, info: noop, warn: noop, error: noop };

const getParentRef = (index: number) => buildBindingRef(buildNamespacedName(`app-${index}-deployment`));

/** `parentCount` bindings on the cluster `a`, whose Deployments mount the ConfigMap `getConfigMapName(index)`. */
function createHarness(parentCount: number, getConfigMapName = (_index: number) => "settings", functions = []) {
  const harness = new Harness({ functions });
  for (const name of new Set(range(parentCount).map(getConfigMapName))) harness.plane.create(buildConfigMap(name));
  for (const index of range(parentCount)) {
    const volumes = [{ name: "settings", configMap: { name: getConfigMapName(index) } }];
    harness.plane.create(buildDeployment(`app-${index}`, { spec: { template: { spec: { volumes } } } }));
    const metadata = { labels: { [BINDING_ID_LABEL]: `id-${index}` } };
    const spec = { propagateDeps: true, clusters: [{ name: "a" }] };
    harness.plane.create(buildBinding(`app-${index}`, { metadata, spec }));
  }
  return harness;
}

/** Runs `distribute` concurrently for the parents at `indexes`, on an instance that shares no batch with another call. */
function runBatch({ plane: server }: Harness, indexes: number[]) {
  const kube = new KubeClient(server.kube.connection);
  const plane = { name: "default", settings: defaultSettings, interpreter: builtInInterpreter, kube };
  const task = { version: CONTRACT_VERSION, controlPlane: "default", step: "distribute", observedAt: OBSERVED_AT };
  const environment = { plane, log, hasOtherTasks: () => false };
  return Promise.all(
    indexes.map((index) => runTask(bindDependencies, { ...task, ref: getParentRef(index) }, environment)),
  );
}

function moveParent({ plane }: Harness, index: number, name: string): void {
  plane.patch(resourceBindings, getParentRef(index), { spec: { clusters: [{ name }] } });
}

/** The cluster names of each entry in the shared binding. */
function listRequiredClusters({ plane }: Harness): string[] {
  const { requiredBy = [] } = plane.get(resourceBindings, SHARED_BINDING).spec;
  return requiredBy.map(({ clusters }) => clusters.map(({ name }) => name).join());
}

/** Runs `callback` once, after the next PUT of the shared binding was sent and before it arrives. */
function delayNextWrite({ plane }: Harness, callback: () => Promise<unknown>): void {
  plane.beforeRequest = ({ method, path }) => {
    if (method !== "PUT" || !path.endsWith(SHARED_BINDING.name)) return;
    plane.beforeRequest = noop;
    return callback();
  };
}

/** For each phase, the count of all requests, and of the reads and the writes of the shared binding. */
async function measurePhases(parentCount: number) {
  const harness = createHarness(parentCount);
  const phases = [
    { change: noop, expectedClusters: Array(parentCount).fill("a") },
    { change: (index) => moveParent(harness, index, "b"), expectedClusters: Array(parentCount).fill("b") },
    { change: noop, expectedClusters: Array(parentCount).fill("b") },
    { change: (index) => harness.plane.delete(resourceBindings, getParentRef(index)), expectedClusters: [] },
  ];
  const counts = [];
  for (const { change, expectedClusters } of phases) {
    range(parentCount).forEach(change);
    await runBatch(harness, range(parentCount));
    expect(listRequiredClusters(harness)).toEqual(expectedClusters);
    const requests = harness.requests.splice(0);
    const shared = requests.filter(({ method, path }) => method === "POST" || path.endsWith(SHARED_BINDING.name));
    const readCount = shared.filter(({ method }) => method === "GET").length;
    counts.push({ requestCount: requests.length, readCount, writeCount: shared.length - readCount });
  }
  expect(harness.plane.list(resourceBindings)).toMatchObject([{ metadata: SHARED_BINDING }]);
  return counts;
}

describe("parents that share a dependency", () => {
  it("share the reads and one write of its binding to propagate, fail over, resync and be deleted", async () => {
    const [smallCounts, largeCounts] = [await measurePhases(3), await measurePhases(12)];
    expect(largeCounts.map(({ writeCount }) => writeCount)).toEqual([1, 1, 0, 1]);
    for (const [index, { requestCount, readCount }] of largeCounts.entries()) {
      expect(requestCount).toBeLessThanOrEqual(4 * smallCounts[index].requestCount);
      expect(readCount).toBeLessThanOrEqual(2);
    }
  });

  it("lose no entry to a batch of another instance, and retry only the write", async () => {
    const harness = createHarness(7);
    await runBatch(harness, [6]);
    delayNextWrite(harness, () => runBatch(harness, [3, 4, 5]));
    harness.requests.length = 0;
    await runBatch(harness, [0, 1, 2]);
    expect(listRequiredClusters(harness)).toEqual(Array(7).fill("a"));
    expect(harness.writes.filter(({ path }) => path.endsWith(SHARED_BINDING.name))).toHaveLength(3);
    expect(harness.requests.filter(({ path }) => path.includes("/deployments/"))).toHaveLength(6);
  });

  it.each([
    ["a newer entry", ["c"]],
    ["a newer entry that equals the one that it read", ["c", "a"]],
  ])("never write stale clusters over %s when a batch is retried", async (_, newerClusters) => {
    const harness = createHarness(2);
    await runBatch(harness, [0, 1]);
    for (const index of [0, 1]) moveParent(harness, index, "b");
    const storedClusters = new Set<string>();
    delayNextWrite(harness, async () => {
      for (const name of newerClusters) {
        moveParent(harness, 0, name);
        await runBatch(harness, [0]);
      }
      harness.plane.onWrite = () => storedClusters.add(listRequiredClusters(harness)[0]);
    });
    await runBatch(harness, [0, 1]);
    expect([...storedClusters]).toEqual([newerClusters.at(-1)]);
    expect(listRequiredClusters(harness)).toEqual([newerClusters.at(-1), "b"]);
  });

  it("do not each search for the last one, whose setting the binding inherits", async () => {
    async function countResyncRequests(parentCount: number): Promise<number> {
      const harness = createHarness(parentCount);
      harness.plane.patch(resourceBindings, getParentRef(parentCount - 1), {
        spec: { conflictResolution: "Overwrite" },
      });
      await runBatch(harness, range(parentCount));
      harness.requests.length = 0;
      await runBatch(harness, range(parentCount));
      expect(harness.plane.get(resourceBindings, SHARED_BINDING).spec.conflictResolution).toBe("Overwrite");
      return harness.requests.length;
    }
    const counts = [await countResyncRequests(3), await countResyncRequests(6), await countResyncRequests(9)];
    expect(counts[2] - counts[1]).toBeLessThanOrEqual(counts[1] - counts[0]);
  });

  it("are all attached again after its binding is deleted, although one has already re-created it", async () => {
    const harness = createHarness(3, undefined, [bindDependencies]);
    await harness.runUntilIdle();
    harness.plane.patch(resourceBindings, SHARED_BINDING, { metadata: { finalizers: null } });
    harness.plane.delete(resourceBindings, SHARED_BINDING);
    await runBatch(harness, [0]);
    await harness.runUntilIdle();
    expect(listRequiredClusters(harness)).toEqual(["a", "a", "a"]);
  });
});

it.each(["enqueue-recorded-parents", "wake-awaiting"])("%s lists only the parents of its dependency", async (step) => {
  const harness = createHarness(4, (index) => `settings-${index}`);
  for (const configMap of harness.plane.list({ kind: "ConfigMap" }))
    harness.plane.delete(configMap, configMap.metadata);
  await runBatch(harness, range(4));
  const list = vi.spyOn(harness.plane.kube, "list");
  const { tasks } = await harness.runStep(bindDependencies, step, getRef(buildConfigMap("settings-2")));
  expect(tasks).toMatchObject([{ step: "distribute", ref: getParentRef(2) }]);
  expect(list.mock.settledResults.map(({ value }) => value.length)).toEqual([1]);
});

it("enqueues the awaiting parents once for each resync, and again for a retry", async () => {
  const harness = createHarness(1);
  harness.plane.delete({ kind: "ConfigMap" }, buildNamespacedName("settings"));
  await runBatch(harness, [0]);
  const taskCounts = [];
  for (const fields of [{}, {}, { isRetry: true }, { observedAt: harness.now + 1 }]) {
    const { tasks } = await harness.runStep(bindDependencies, "wake-awaiting", getRef(buildConfigMap("*")), fields);
    taskCounts.push(tasks.length);
  }
  expect(taskCounts).toEqual([1, 0, 1, 1]);
});
