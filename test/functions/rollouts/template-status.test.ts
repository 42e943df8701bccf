import { describe, expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { overridePolicies } from "../../../shared/api/policies.ts";
import { getReadyGeneration } from "../../../shared/domain/status/health-conditions.ts";
import { isReadyForKubectl } from "../../domain/interpreters/readiness-oracles.ts";
import { buildNamespacedObject } from "../../support/objects.ts";
import { HEALTH_SCRIPTS, POOL, pools } from "../../support/pools.ts";
import { WEB } from "../support/fixtures.ts";
import { HOSTS, PoolHarness } from "../support/pool-harness.ts";
import { ApplicationHarness, buildRolloutPolicy, CANARY, DEPLOYMENT_SELECTOR } from "./application-harness.ts";

const SOAKED = { stages: [CANARY, { name: "rest", soakDuration: "1m" }], progressDeadline: "1h" };
const AGGREGATION_SCRIPTS = {
  statusAggregation: `function AggregateStatus(pool)
    pool.status = { observedGeneration = pool.metadata.generation }
    return pool
  end`,
};

/** Whether `kubectl rollout status` succeeds, and the generation of the latest `Workload Ready` event. */
const getReadiness = (harness) => [
  isReadyForKubectl(harness.plane.get(deployments, WEB)),
  getReadyGeneration(harness.getCondition("BecameReady")),
];

function overrideTag(harness, value) {
  const overriders = { imageOverrider: [{ component: "Tag", operator: "replace", value }] };
  const spec = { resourceSelectors: [DEPLOYMENT_SELECTOR], overrideRules: [{ overriders }] };
  const policy = buildNamespacedObject(overridePolicies.apiVersion, overridePolicies.kind, "tag", { spec });
  return harness.applyChange(() => harness.plane.create(policy));
}

describe.each(HOSTS)("a staged template's status on $host", ({ cachesObjects }) => {
  const deploy = () => new ApplicationHarness({ cachesObjects }).deploy(SOAKED);

  it("is ready only after the last soak", async () => {
    const harness = await deploy();
    await harness.setImage("v2");
    expect([harness.state, ...getReadiness(harness)]).toEqual(["Soaking: v2 v2 -", false, 1]);
    await harness.advanceTime(60_000);
    expect(getReadiness(harness)).toEqual([true, 2]);
  });

  it("is Unhealthy until the rollback, and ready only once the template is reverted", async () => {
    const harness = await deploy();
    await harness.setImage("broken");
    await harness.advanceTime(900_000);
    expect(harness.getCondition("Healthy")).toMatchObject({ status: "False", message: "Unhealthy on a" });
    await harness.sendCommand({ abortedRevision: 2 });
    expect([harness.getCondition("Healthy"), ...getReadiness(harness)]).toEqual([undefined, false, 1]);
    await harness.setImage("v1");
    expect([harness.state, ...getReadiness(harness)]).toEqual(["Complete: v1 v1 -", true, 3]);
  });

  it.each([
    ["completes", { promotedRevision: 2 }],
    ["is rolled back", { abortedRevision: 2 }],
  ])("is not ready until the rollout of an override %s, and then follows scaling", async (_label, command) => {
    const harness = await deploy();
    await overrideTag(harness, "patched");
    const template = harness.plane.get(deployments, WEB);
    expect([harness.state, isReadyForKubectl(template)]).toEqual(["Soaking: v1:patched v1:patched -", false]);
    // kstatus skips an absent `observedGeneration`, which this is at generation 1.
    expect(template.status.conditions).toContainEqual(expect.objectContaining({ type: "Reconciling", status: "True" }));
    await harness.sendCommand(command);
    expect(getReadiness(harness)).toEqual([true, 1]);
    await harness.setReplicas(3);
    expect(getReadiness(harness)).toEqual([true, 2]);
  });

  it.each([
    ["the members' status", {}, ({ conditions }) => conditions[0].observedGeneration],
    ["a script", AGGREGATION_SCRIPTS, ({ observedGeneration }) => observedGeneration],
  ])(
    "retains a custom kind's observedGeneration that comes from %s",
    async (_label, scripts, getObservedGeneration) => {
      const harness = new PoolHarness({ cachesObjects });
      async function reportRunning() {
        for (const name of ["a", "b"]) {
          const observedGeneration = harness.getMember(name).get(pools, POOL).metadata.generation;
          const conditions = [{ type: "Ready", status: "True", observedGeneration }];
          await harness.patchMemberPool(name, { status: { phase: "Running", observedGeneration, conditions } });
        }
      }
      await harness.setScripts({ ...HEALTH_SCRIPTS, ...scripts });
      await harness.propagatePool({});
      await reportRunning();
      const resourceSelectors = [{ apiVersion: pools.apiVersion, kind: pools.kind }];
      await harness.applyChange(() => harness.plane.create(buildRolloutPolicy({ ...SOAKED, resourceSelectors })));
      await harness.patchPool({ size: 7 });
      await reportRunning();
      expect([harness.sizes, getObservedGeneration(harness.plane.get(pools, POOL).status)]).toEqual([
        { a: 7, b: 7 },
        1,
      ]);
      await harness.runFor(65_000);
      expect(getObservedGeneration(harness.plane.get(pools, POOL).status)).toBe(2);
    },
  );
});
