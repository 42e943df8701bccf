import { describe, expect, it } from "vitest";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import { CUSTOM_HEALTH, DIVIDE_REPLICAS, UNINTERPRETED } from "../../../shared/api/keys.ts";
import { buildPlacementSpec, buildWeightedPlacement } from "../../support/placements.ts";
import { HEALTH_SCRIPTS, POOL_BINDING, SIZE_SCRIPTS } from "../../support/pools.ts";
import { HOSTS, PoolHarness, RUN_HOST } from "../support/pool-harness.ts";

const WEIGHTED = { placement: buildWeightedPlacement({ a: 2, b: 1 }) };
const buildFailingScript = (functionName: string) => `function ${functionName}() error("out of order") end`;

async function createHarness({ cachesObjects }, scripts = {}) {
  const harness = new PoolHarness({ cachesObjects });
  await harness.setScripts({ ...SIZE_SCRIPTS, ...scripts });
  await harness.propagatePool({ ...WEIGHTED, propagateDeps: true });
  return harness;
}

describe.for(HOSTS)("under $host", (host) => {
  it.for([
    ["replicaResource", buildFailingScript("GetReplicas"), "RenderFailed"],
    ["replicaResource", null, "RenderFailed"],
    [
      "replicaRevision",
      `function ReviseReplica(pool, size) assert(size > 1) pool.spec.size = size return pool end`,
      "RenderFailed",
    ],
    ["replicaRevision", null, "RenderFailed"],
    ["dependencyInterpretation", buildFailingScript("GetDependencies"), "RenderFailed"],
    ["retention", buildFailingScript("Retain"), "ApplyFailed"],
  ])("%s as `%s` changes nothing, is announced, and its repair takes effect", async ([field, script, reason]) => {
    const harness = await createHarness(host);
    await harness.setScripts({ [field]: script });
    await harness.patchPool({ size: 3 });
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    const failures = harness.events.filter((event) => event["detail-type"] === "Dispatch Failed");
    expect(failures.at(0)?.detail).toMatchObject({ reason });
    await harness.setScripts({ [field]: SIZE_SCRIPTS[field] ?? null });
    expect(harness.sizes).toEqual({ a: 2, b: 1 });
    expect(harness.binding.status.conditions.filter(({ status }) => status === "False")).toEqual([]);
    expect(harness.failures).toEqual([]);
  });

  it.for([
    ["healthInterpretation", "InterpretHealth", "Unknown"],
    ["statusReflection", "ReflectStatus", "Unknown"],
    ["statusAggregation", "AggregateStatus", "Healthy"],
  ])("a failing %s is reported on the binding and the template", async ([field, functionName, health]) => {
    const harness = await createHarness(host, { [field]: buildFailingScript(functionName) });
    expect(getCondition(harness.binding, "RuleFailed")?.message).toContain("out of order");
    expect(harness.binding.status.aggregatedStatus[0].health).toBe(health);
    expect(harness.listWarnings("Pool", "RuleFailed")).toEqual([expect.stringContaining("Customization pool")]);
    await harness.setScripts({ [field]: null });
    expect(getCondition(harness.binding, "RuleFailed")).toBeUndefined();
  });

  it("a script that does not compile is reported on its customization, and a new workload waits for its repair", async () => {
    const harness = new PoolHarness(host);
    await harness.setScripts({ ...SIZE_SCRIPTS, replicaResource: "function GetReplicas(" });
    expect(harness.listWarnings(interpreterCustomizations.kind, "RuleFailed")).toHaveLength(1);
    await harness.propagatePool(WEIGHTED);
    expect(harness.sizes).toEqual({});
    await harness.setScripts(SIZE_SCRIPTS);
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
  });
});

it("a policy's opt-out ends the wait for a deleted rule", async () => {
  const harness = await createHarness(RUN_HOST);
  await harness.applyChange(() => harness.plane.delete(interpreterCustomizations, { name: "pool" }));
  expect(harness.binding.metadata.annotations[UNINTERPRETED]).toContain(DIVIDE_REPLICAS);
  await harness.patchPolicy({ metadata: { annotations: { [DIVIDE_REPLICAS]: "false" } } });
  expect(harness.sizes).toEqual({ a: 6, b: 6 });
});

it("a health script that is removed during a migration deletes no old object", async () => {
  const harness = new PoolHarness(RUN_HOST);
  await harness.setScripts(HEALTH_SCRIPTS);
  await harness.propagatePool(buildPlacementSpec("a"));
  await harness.patchPolicy({ spec: buildPlacementSpec("b") });
  await harness.setScripts({ healthInterpretation: null });
  expect(harness.sizes).toEqual({ a: 6, b: 6 });
  expect(getCondition(harness.binding, "Moving")?.message).toContain(CUSTOM_HEALTH);
  const patch = { metadata: { annotations: { [CUSTOM_HEALTH]: null } } };
  await harness.applyChange(() => harness.plane.patch(resourceBindings, POOL_BINDING, patch));
  expect(harness.sizes).toEqual({ b: 6 });
});
