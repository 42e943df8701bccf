import { describe, expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { stagedDependenciesRecord } from "../../../shared/domain/rollouts/dependencies.ts";
import { buildConfigMap, buildDeployment, buildNamespacedName, buildPolicy } from "../../support/objects.ts";
import { buildPlacementSpec } from "../../support/placements.ts";
import { configMaps } from "../../support/resource-types.ts";
import { findWork, WEB } from "../support/fixtures.ts";
import { HOSTS } from "../support/pool-harness.ts";
import {
  ApplicationHarness,
  buildPodPatch,
  CANARY,
  CONFIG,
  CONFIG_BINDING,
  CONFIG_MAP_SELECTOR,
  DEPLOYMENT_SELECTOR,
  GATED,
} from "./application-harness.ts";

const BOTH_SELECTORS = [DEPLOYMENT_SELECTOR, CONFIG_MAP_SELECTOR];
const SOAKED_CONFIG = {
  resourceSelectors: [CONFIG_MAP_SELECTOR],
  stages: [{ ...CANARY, soakDuration: "2m" }],
  progressDeadline: "5m",
};

const setConfigValue = (harness, value) => harness.patchObject(configMaps, CONFIG, { data: { value } });

describe.each(HOSTS)("on $host", ({ cachesObjects }) => {
  const deploy = (rolloutSpec, policySpec?) =>
    new ApplicationHarness({ cachesObjects }).deploy(rolloutSpec, policySpec);

  it("a gained or rolled-back cluster has the stable revision's dependencies until another revision completes", async () => {
    const harness = await deploy({
      stages: [CANARY, { name: "rest", clusterAffinity: { clusterNames: ["b"] }, soakDuration: "1h" }],
    });
    harness.plane.create(buildConfigMap("next", { value: "v2" }));
    await harness.setImage("v2", "next");
    expect([harness.state, harness.configState]).toEqual(["Soaking: v2 v2 -", "undefined: v1 v1 -"]);
    await harness.setTargets("a", "b", "c");
    expect([harness.state, harness.configState]).toEqual(["Soaking: v2 v2 v1", "undefined: v1 v1 v1"]);
    await harness.sendCommand({ abortedRevision: 2 });
    expect([harness.state, harness.configState]).toEqual(["RolledBack: v1 v1 v1", "undefined: v1 v1 v1"]);
    expect(harness.writes.filter(({ method, path }) => method === "DELETE" && path.includes("configmaps"))).toEqual([]);
    await harness.sendCommand({ retriedRevision: 2, promotedRevision: 3 });
    expect([harness.state, harness.configState]).toEqual(["Complete: v2 v2 v2", "undefined: - - -"]);
  });

  it("a rollback waits for the stable revision's dependency, and not for the template's", async () => {
    const harness = await deploy(GATED);
    harness.plane.create(buildConfigMap("next", { value: "v2" }));
    await harness.setImage("v2", "next");
    const suspension = { dispatching: true };
    const spec = { resourceSelectors: [{ ...CONFIG_MAP_SELECTOR, name: CONFIG.name }], suspension };
    await harness.applyChange(() => harness.plane.create(buildPolicy("config", { spec })));
    await setConfigValue(harness, "edited");
    await harness.sendCommand({ abortedRevision: 2 });
    expect(harness.getCondition("AwaitingDependency")?.message).toContain("config on a");
    await harness.applyChange(() => harness.plane.patch(propagationPolicies, CONFIG, { spec: { suspension: null } }));
    expect(harness.state).toBe("RolledBack: v1 v1 -");
  });

  it.each(["AwaitingApproval", "RolledBack"])("a workload does not wait for a ConfigMap that is %s", async (phase) => {
    const harness = await deploy({ ...GATED, resourceSelectors: [CONFIG_MAP_SELECTOR] });
    await setConfigValue(harness, "v2");
    if (phase === "RolledBack") await harness.sendCommand({ abortedRevision: 2 }, CONFIG_BINDING);
    await harness.setImage("v2");
    expect([harness.state, harness.getCondition("RolledOut", CONFIG_BINDING).reason]).toEqual([
      "undefined: v2 v2 -",
      phase,
    ]);
  });

  it("a pod template waits for a ConfigMap whose rollout is about to reach its cluster", async () => {
    const harness = await deploy({ ...SOAKED_CONFIG, stages: [{ ...CANARY, soakDuration: "30s" }] });
    harness.plane.patch(configMaps, CONFIG, { data: { value: "v2" } });
    await harness.setImage("v2");
    expect([harness.state, harness.configState]).toEqual(["undefined: v2 v1 -", "Soaking: v2 v1 -"]);
    await harness.advanceTime(30_000);
    expect([harness.state, harness.configState]).toEqual(["undefined: v2 v2 -", "Complete: v2 v2 -"]);
  });

  it("a workload and its ConfigMap pass the same stages together", async () => {
    const harness = await deploy({ resourceSelectors: BOTH_SELECTORS, stages: [{ ...CANARY, soakDuration: "2m" }] });
    harness.plane.patch(configMaps, CONFIG, { data: { value: "v2" } });
    await harness.setImage("v2");
    expect([harness.state, harness.configState]).toEqual(["Soaking: v2 v1 -", "Soaking: v2 v1 -"]);
    await harness.advanceTime(120_000);
    expect([harness.state, harness.configState]).toEqual(["Complete: v2 v2 -", "Complete: v2 v2 -"]);
  });

  it.each([
    ["propagateDeps", {}],
    ["its own policy", { propagateDeps: false, resourceSelectors: BOTH_SELECTORS }],
  ])("a ConfigMap that is sent by %s passes only while its dependent is Healthy", async (_label, policySpec) => {
    const harness = await deploy(SOAKED_CONFIG, policySpec);
    await setConfigValue(harness, "v2");
    expect(harness.configState).toBe("Soaking: v2 v1 -");
    await harness.applyChange(() => harness.failingMembers.add("a"));
    expect(harness.configState).toBe("Progressing: v2 v1 -");
    await harness.applyChange(() => harness.failingMembers.clear());
    expect(harness.configState).toBe("Soaking: v2 v1 -");
    await harness.applyChange(() => harness.failingMembers.add("a"));
    await harness.advanceTime(300_000);
    expect(harness.configState).toBe("RolledBack: v1 v1 -");
  });

  it("a ConfigMap ignores other workloads, and one that stops naming it", async () => {
    const harness = await deploy(SOAKED_CONFIG, { resourceSelectors: BOTH_SELECTORS });
    harness.plane.create(buildDeployment("unrelated"));
    await setConfigValue(harness, "v2");
    expect(harness.configState).toBe("Soaking: v2 v1 -");
    await harness.setImage("broken");
    expect(harness.configState).toBe("Progressing: v2 v1 -");
    await harness.patchObject(deployments, WEB, buildPodPatch("broken", "other"));
    expect(harness.configState).toBe("Soaking: v2 v1 -");
  });

  it("a dependent's health causes no task once its ConfigMap is not staged", async () => {
    const harness = await deploy({ ...SOAKED_CONFIG, stages: [CANARY] }, buildPlacementSpec("a"));
    await setConfigValue(harness, "v2");
    expect(stagedDependenciesRecord.read(findWork(harness, "a"))).toEqual([CONFIG_BINDING.name]);
    await harness.applyChange(() => harness.plane.delete(rolloutPolicies, buildNamespacedName("careful")));
    await harness.setImage("v2");
    harness.completedTasks.length = 0;
    await harness.setImage("broken");
    expect(harness.completedTasks.filter(({ task }) => task.step === "dependent")).toEqual([]);
  });
});
