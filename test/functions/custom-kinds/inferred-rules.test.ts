import { describe, expect, it } from "vitest";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { customResourceDefinitions } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import { DIVIDE_REPLICAS, RULES_REVISION, UNINTERPRETED } from "../../../shared/api/keys.ts";
import { replicaRuleRecord } from "../../../shared/domain/bindings/replica-rule.ts";
import { buildDeployment, buildNamespacedName, buildPolicy } from "../../support/objects.ts";
import { buildClusterAffinity, buildPlacementSpec, buildWeightedPlacement } from "../../support/placements.ts";
import {
  buildCustomization,
  buildPoolDefinition,
  POOL,
  POOL_BINDING,
  pools,
  SCALE,
  SIZE_SCRIPTS,
} from "../../support/pools.ts";
import { PREFER_A } from "../support/fixtures.ts";
import { HOSTS, PoolHarness, RUN_HOST } from "../support/pool-harness.ts";

const WEIGHTED = { placement: buildWeightedPlacement({ a: 2, b: 1 }) };
const buildReadyStatus = (status: string) => ({ status: { size: 6, conditions: [{ type: "Ready", status }] } });

function setScale(harness: PoolHarness, scale: object | undefined): Promise<void> {
  const { metadata, spec } = buildPoolDefinition(scale);
  return harness.applyChange(() => harness.plane.patch(customResourceDefinitions, metadata, { spec }));
}

/** Removes what neither Karmada nor release 0.1.0 records. */
function removeRuleRecords({ plane }: PoolHarness, bindingName = POOL_BINDING): void {
  const annotations = { [replicaRuleRecord.key]: null, [RULES_REVISION]: null };
  plane.patch(resourceBindings, bindingName, { metadata: { annotations } });
}

async function createHarness({ cachesObjects }, scale: object | undefined, policySpec: object, poolSpec?: object) {
  const harness = new PoolHarness({ cachesObjects, scale });
  await harness.propagatePool(policySpec, poolSpec);
  return harness;
}

describe.for(HOSTS)("under $host, with no configuration", (host) => {
  it("a kind with a scale subresource is divided and summed, from one read of its CRD", async () => {
    const harness = await createHarness(host, SCALE, WEIGHTED);
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    await harness.patchMemberPool("a", { status: { size: 4 } });
    await harness.patchMemberPool("b", { status: { size: 1 } });
    expect(harness.plane.get(pools, POOL).status.size).toBe(5);
    const paths = harness.requests.filter(({ server }) => server === "plane").map(({ path }) => path);
    expect(paths.filter((path) => /customresourcedefinitions|resourceinterpreter/.test(path))).toEqual([
      "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pools.example.com",
    ]);
  });

  it("a Ready condition blocks a migration, and starts no failover", async () => {
    const failover = { application: { decisionConditions: { tolerationSeconds: 1 } } };
    const harness = await createHarness(host, SCALE, { ...PREFER_A.spec, propagateDeps: true, failover });
    await harness.patchMemberPool("a", buildReadyStatus("False"));
    await harness.runFor(10_000);
    expect(harness.sizes).toEqual({ a: 6 });
    await harness.patchPolicy({ spec: { placement: { clusterAffinities: null, ...buildClusterAffinity("b") } } });
    await harness.patchMemberPool("b", buildReadyStatus("False"));
    await harness.runFor(20 * 60_000);
    expect(harness.sizes).toEqual({ a: 6, b: 6 });
    await harness.patchMemberPool("b", buildReadyStatus("True"));
    expect(harness.sizes).toEqual({ b: 6 });
  });

  it("a binding that predates the rule stays whole until its policy opts in", async () => {
    const harness = await createHarness(host, undefined, WEIGHTED);
    await setScale(harness, SCALE);
    await harness.patchPool({ size: 9 });
    expect(harness.sizes).toEqual({ a: 9, b: 9 });
    expect(harness.listWarnings("Pool", "ReplicasNotDivided")).toEqual([expect.stringContaining(DIVIDE_REPLICAS)]);
    await harness.patchPolicy({ metadata: { annotations: { [DIVIDE_REPLICAS]: "true" } } });
    expect(harness.sizes).toEqual({ a: 6, b: 3 });
  });

  it.for([
    ["the scale subresource", (harness) => setScale(harness, undefined)],
    ["the template's count", (harness) => harness.patchPool({ size: null })],
  ])("a divided binding keeps its Works once %s is removed", async ([, removeCount]) => {
    const harness = await createHarness(host, SCALE, WEIGHTED);
    await removeCount(harness);
    expect(harness.binding.metadata.annotations[UNINTERPRETED]).toContain("the binding");
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
  });
});

it("a binding that stays whole does not count as scaled to zero in a migration", async () => {
  const harness = await createHarness(RUN_HOST, undefined, buildPlacementSpec("a"));
  await setScale(harness, SCALE);
  await harness.patchPolicy({ spec: buildPlacementSpec("b") });
  expect(harness.sizes).toEqual({ a: 6, b: 6 });
});

it("targets that have no assigned replicas yet are not scaled to zero", async () => {
  const harness = await createHarness(RUN_HOST, undefined, WEIGHTED);
  await setScale(harness, SCALE);
  harness.plane.patch(resourceBindings, POOL_BINDING, { spec: { suspension: { scheduling: true } } });
  await harness.patchPolicy({ metadata: { annotations: { [DIVIDE_REPLICAS]: "true" } } });
  expect([harness.binding.spec.replicas, harness.sizes]).toEqual([6, { a: 6, b: 6 }]);
});

it("an upgrade leaves a running object of a bundled kind whole, and a new one is divided", async () => {
  const rollouts = { apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", plural: "rollouts", namespaced: true };
  const { apiVersion, kind, plural } = rollouts;
  const harness = new PoolHarness(RUN_HOST);
  const apiEnablements = [{ groupVersion: apiVersion, resources: [{ name: plural, kind }] }];
  for (const server of [harness.plane, ...harness.members.values()]) server.types.push(rollouts);
  for (const name of harness.members.keys()) harness.plane.patch(clusters, { name }, { status: { apiEnablements } });
  const createRollout = (name: string) =>
    harness.applyChange(() =>
      harness.plane.create({ ...buildDeployment(name, { spec: { replicas: 6 } }), apiVersion, kind }),
    );
  // With the opt-out and without its record, the binding is as release 0.1.0 wrote it.
  const metadata = { annotations: { [DIVIDE_REPLICAS]: "false" } };
  harness.plane.create(
    buildPolicy(POOL.name, { metadata, spec: { ...WEIGHTED, resourceSelectors: [{ apiVersion, kind }] } }),
  );
  await createRollout("earlier");
  removeRuleRecords(harness, buildNamespacedName("earlier-rollout"));
  await harness.patchPolicy({ metadata: { annotations: { [DIVIDE_REPLICAS]: null } } });
  await createRollout("later");
  expect(
    harness
      .getMember("b")
      .list(rollouts)
      .map(({ spec }) => spec.replicas),
  ).toEqual([6, 2]);
  expect(harness.listWarnings(kind, "ReplicasNotDivided")).toHaveLength(1);
});

it.for([
  ["whole", undefined, {}, { a: 6, b: 6 }],
  ["whole under scripts", undefined, SIZE_SCRIPTS, { a: 6, b: 6 }],
  ["divided", SCALE, {}, { a: 4, b: 2 }],
])("a takeover leaves a binding that is %s as it is", async ([, scale, scripts, sizes]) => {
  const harness = await createHarness(RUN_HOST, scale, WEIGHTED);
  removeRuleRecords(harness);
  const { metadata, spec } = buildPoolDefinition(SCALE);
  harness.plane.patch(customResourceDefinitions, metadata, { spec });
  harness.plane.create(buildCustomization(scripts));
  const { generation } = harness.binding.metadata;
  await harness.applyChange(() => harness.relay.resync());
  expect([harness.binding.metadata.generation, harness.sizes]).toEqual([generation, sizes]);
});

it("the deletion of a script does not resize a binding to the inferred count", async () => {
  const harness = await createHarness(RUN_HOST, SCALE, WEIGHTED);
  await harness.setScripts({ replicaResource: "function GetReplicas(pool) return pool.spec.size / 2 end" });
  await harness.applyChange(() => harness.plane.delete(interpreterCustomizations, { name: "pool" }));
  expect(harness.sizes).toEqual({ a: 2, b: 1 });
  await harness.patchPolicy({ metadata: { annotations: { [DIVIDE_REPLICAS]: "true" } } });
  expect(harness.sizes).toEqual({ a: 4, b: 2 });
});

it("a template without a count is divided once it has one", async () => {
  const harness = await createHarness(RUN_HOST, SCALE, WEIGHTED, { tier: "small" });
  expect(harness.getMember("b").get(pools, POOL).spec).toEqual({ tier: "small" });
  await harness.patchPool({ size: 3 });
  expect(harness.sizes).toEqual({ a: 2, b: 1 });
});
