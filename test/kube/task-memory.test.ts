import { range } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { collectClusterStatus } from "../../functions/probe-cluster/collect-status.ts";
import { renderTargets } from "../../functions/render-work/desired-works.ts";
import { getBindingIdLabel } from "../../shared/api/names.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { buildWorkload } from "../../shared/domain/eviction/replacement.ts";
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { createDiscoveryCache } from "../../shared/kube/discovery-cache.ts";
import { Interner } from "../../shared/kube/limits/interner.ts";
import { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { getRequestScope, runWithAccount } from "../../shared/kube/limits/request-scope.ts";
import { ResponseBuffer } from "../../shared/kube/limits/response-buffer.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { getCollectionCache } from "../../shared/repositories/collection-cache.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import { runTask } from "../../shared/runtime/run-task.ts";
import { buildBinding, buildCluster, buildWork } from "../support/objects.ts";

const MIB = 2 ** 20;
const configMaps = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true };
const buildConfigMap = (name: string, file: string) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace: "default", name },
  data: { file },
});

/** Runs a task of one plane among two, which has `freeMib` of its 96 MiB left. */
function runWithFreeMemory<T>(freeMib: number, run: () => Promise<T>): Promise<T> {
  const budgets = [new PlaneBudget(), new PlaneBudget()];
  for (const budget of budgets) onTestFinished(() => budget.close());
  budgets[0].taskMemory.reserve((96 - freeMib) * MIB);
  return runWithAccount({ budget: budgets[0] }, run);
}

function buildWideBinding(clusterCount: number) {
  const resource = { apiVersion: "v1", kind: "ConfigMap", namespace: "default", name: "large" };
  const labels = { [getBindingIdLabel(buildBinding("large"))]: "id" };
  const clusters = range(clusterCount).map((index) => ({ name: `member${index}` }));
  return buildBinding("large", { metadata: { labels }, spec: { resource, clusters, replicas: undefined } });
}

it("interning changes no object's JSON", async () => {
  const key = fc.constantFrom("a", "b", "0", "__proto__", "length");
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("x", "y", 0, null),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(key, tie("value"), { maxKeys: 2 }),
    ),
  }));
  const property = fc.property(fc.array(value), (specs) => {
    const interner = new Interner();
    const texts = specs.map((spec) => JSON.stringify({ metadata: { name: "a" }, spec }));
    expect(texts.map((text) => JSON.stringify(interner.intern(JSON.parse(text))))).toEqual(texts);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

it("a binding's Works count their common manifest once", async () => {
  const owner = buildWideBinding(40);
  const manifest = buildConfigMap("large", "x".repeat(MIB / 2));
  const stored = owner.spec.clusters.map(({ name }) =>
    buildWork(name, manifest, { metadata: { labels: owner.metadata.labels } }),
  );
  const readText = async ({ path }) => {
    const { pathname, searchParams } = new URL(path, "http://127.0.0.1");
    const index = Number(searchParams.get("continue"));
    const page = { items: stored.slice(index, index + 4), metadata: { continue: index < 36 ? `${index + 4}` : "" } };
    return JSON.stringify(stored.find(({ metadata }) => pathname.includes(`/${metadata.namespace}/`)) ?? page);
  };
  const kube = new KubeClient({ readText });
  const bindingWorks = await runWithFreeMemory(10, () =>
    listBindingWorks({ kube }, {}, owner, { consistentRead: true }),
  );
  expect(bindingWorks.map(({ metadata }) => metadata.namespace)).toEqual(
    stored.map(({ metadata }) => metadata.namespace),
  );
});

it.each([
  ["no overrides", 0, 100, []],
  ["another result on each cluster", 100, 64, [expect.stringMatching(/^member64 and .* more than 32 MiB$/)]],
])("rendering a large object for 100 clusters with %s", async (_, ruleCount, workCount, expectedErrors) => {
  const owner = buildWideBinding(100);
  const overrideRules = range(ruleCount).map((index) => ({
    targetCluster: { clusterNames: [`member${index}`] },
    overriders: {
      fieldOverrider: [{ fieldPath: "/data/file", json: [{ subPath: "/b", operator: "add", value: index }] }],
    },
  }));
  const clusterWide = ruleCount
    ? [
        {
          apiVersion: "policy.karmada.io/v1alpha1",
          kind: "ClusterOverridePolicy",
          metadata: { name: "a" },
          spec: { overrideRules },
        },
      ]
    : [];
  const template = buildConfigMap("large", JSON.stringify({ a: "x".repeat(520_000) }));
  const workload = buildWorkload(builtInInterpreter, owner, [], (name) => buildCluster(name));
  const results = await runWithFreeMemory(96, async () => [
    ...renderTargets(workload, () => ({ template, overrides: { clusterWide, namespaced: [] } })),
  ]);
  expect(results.flatMap((result) => result.errorMessages)).toEqual(expectedErrors);
  expect(results.flatMap(({ changed }) => changed)).toHaveLength(workCount);
});

it("an attempt that ends in a conflict releases its memory", async () => {
  let attemptCount = 0;
  const step = async () => {
    getRequestScope().account.reserve(6 * MIB);
    if (++attemptCount === 1) throw new ApiError("PUT /", 409);
  };
  const task = { controlPlane: "p", step: "step", ref: { apiVersion: "v1", kind: "Thing", name: "a" }, observedAt: 0 };
  const environment = { plane: { kube: {}, settings: defaultSettings }, log: { debug() {} } };
  await runWithFreeMemory(10, () => runTask({ name: "f", triggers: [], steps: { step } }, task, environment));
  expect(attemptCount).toBe(2);
});

it("a cached collection is refreshed although only one snapshot fits in memory", async () => {
  let version = 0;
  const readText = async ({ path }) => {
    const index = Number(new URL(path, "http://127.0.0.1").searchParams.get("continue"));
    const metadata = { resourceVersion: `${version}`, continue: index < 6 ? `${index + 1}` : "" };
    return JSON.stringify({
      items: [{ metadata: { name: `${index}`, resourceVersion: `${version}` }, data: "x".repeat(MIB) }],
      metadata,
    });
  };
  const cache = getCollectionCache(new KubeClient({ readText }), configMaps, undefined);
  await runWithFreeMemory(10, async () => {
    await cache.read({}, true);
    version++;
    expect((await cache.read({}, true)).find("0").metadata.resourceVersion).toBe("1");
  });
});

it("clients that share a discovery cache have separate entries", async () => {
  const discovery = createDiscoveryCache(MIB);
  const plurals = ["things", "widgets"];
  const clients = plurals.map(
    (name) =>
      new KubeClient({ readText: async () => JSON.stringify({ resources: [{ name, kind: "Thing" }] }) }, discovery),
  );
  for (const [index, kube] of clients.entries())
    expect((await kube.resolve({ apiVersion: "v1", kind: "Thing" })).plural).toBe(plurals[index]);
  expect(discovery.size).toBe(2);
});

it("a slow response does not pause all others once the buffer is full", () => {
  const buffer = new ResponseBuffer();
  const isPaused = range(5).map(() => buffer.update({}, 17 * MIB) !== undefined);
  expect(isPaused).toEqual([false, false, false, true, true]);
});

it("a member's endless list of nodes is rejected at its own memory limit", async () => {
  let pageCount = 0;
  const readText = async ({ path }) => {
    if (!path.includes("/nodes")) return "{}";
    const items = [{ metadata: { name: `${++pageCount}${"x".repeat(MIB)}` } }];
    return JSON.stringify({ items, metadata: { continue: `${pageCount}` } });
  };
  const messages: string[] = [];
  const context = {
    connectMember: () => new KubeClient({ readText }),
    recordWarning: (_cluster, _reason, message) => messages.push(message),
  };
  await runWithFreeMemory(96, () => collectClusterStatus(buildCluster("a"), context, 60_000));
  expect(messages).toContainEqual(expect.stringMatching(/nodes need more than 32 MiB/));
});
