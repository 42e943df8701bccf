import { describe, expect, it } from "vitest";
import { renderWork } from "../../../functions/render-work/index.ts";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { FAILBACK_AFTER, RECLAIM_POLICY } from "../../../shared/api/keys.ts";
import { getRef } from "../../../shared/api/meta.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { buildNamespacedObject } from "../../support/objects.ts";
import { buildWeightedPlacement } from "../../support/placements.ts";
import { WEB, WEB_BINDING } from "../support/fixtures.ts";
import { HOSTS } from "../support/pool-harness.ts";
import { ApplicationHarness, CANARY, DEPLOYMENT_SELECTOR, GATED } from "./application-harness.ts";

const APPROVAL = { approvedRevisions: { rest: 2 } };
const ABORT = { abortedRevision: 2 };
const SOAKED = { stages: [{ ...CANARY, soakDuration: "10m" }] };

/** A placement on the first of `groups` that is available. */
const buildOrderedPlacement = (...groups: string[][]) => ({
  clusterAffinity: undefined,
  clusterAffinities: groups.map((clusterNames) => ({ affinityName: clusterNames.join("-"), clusterNames })),
});
const buildDividedPlacement = (weights) => ({
  clusterAffinity: { clusterNames: Object.keys(weights) },
  replicaScheduling: {
    replicaSchedulingType: "Divided",
    replicaDivisionPreference: "Weighted",
    ...buildWeightedPlacement(weights).replicaScheduling,
  },
});
const suspendClusters = (harness, ...clusterNames) =>
  harness.patchPolicy({ suspension: { dispatchingOnClusters: { clusterNames } } });

describe.each(HOSTS)("a rollout on $host", ({ cachesObjects }) => {
  async function startRollout(rolloutSpec, policySpec?, image = "v2") {
    const harness = await new ApplicationHarness({ cachesObjects }).deploy(rolloutSpec, policySpec);
    await harness.setImage(image);
    return harness;
  }

  describe("with suspension", () => {
    it("completes without a suspended cluster, which catches up when it is resumed", async () => {
      const harness = await startRollout(GATED);
      await harness.setTargets("a", "b", "c");
      await suspendClusters(harness, "b");
      await harness.sendCommand(APPROVAL);
      expect(harness.state).toBe("Complete: v2 v1 v2");
      await harness.patchPolicy({ suspension: null });
      expect(harness.state).toBe("Complete: v2 v2 v2");
    });

    it("neither fails nor passes while every cluster is suspended, and resumes in stage order", async () => {
      const harness = await startRollout(GATED, {}, "v1");
      await harness.patchPolicy({ suspension: { dispatching: true } });
      await harness.setImage("v2");
      await harness.advanceTime(900_000);
      expect(harness.state).toBe("Progressing: v1 v1 -");
      await harness.patchPolicy({ suspension: null });
      expect(harness.state).toBe("AwaitingApproval: v2 v1 -");
    });

    it("rolls a suspended cluster back when it is resumed", async () => {
      const harness = await startRollout(GATED);
      await suspendClusters(harness, "a");
      await harness.sendCommand(ABORT);
      expect(harness.state).toBe("RolledBack: v2 v1 -");
      await harness.patchPolicy({ suspension: null });
      expect(harness.state).toBe("RolledBack: v1 v1 -");
    });
  });

  describe("with eviction", () => {
    it.each([
      ["the canary", "a", {}, "AwaitingApproval: - v1 v1"],
      ["a waiting cluster", "b", {}, "AwaitingApproval: v2 - v1"],
      [
        "a waiting cluster, with purgeMode Directly",
        "b",
        { failover: { cluster: { purgeMode: "Directly" } } },
        "AwaitingApproval: v2 - v1",
      ],
    ])("finishes the eviction of %s while it awaits approval", async (_label, evicted, policySpec, expected) => {
      const placement = {
        clusterAffinity: { clusterNames: ["a", "b", "c"] },
        spreadConstraints: [{ spreadByField: "cluster", minGroups: 2, maxGroups: 2 }],
      };
      const harness = await startRollout(GATED, { placement, ...policySpec });
      expect(harness.state).toBe("AwaitingApproval: v2 v1 -");
      await harness.setTaint(evicted);
      expect(harness.state).toBe(expected);
      expect(harness.plane.get(resourceBindings, WEB_BINDING).spec.gracefulEvictionTasks).toBeUndefined();
    });

    it("does not skip the stage of an evicted cluster that the scheduler has yet to replace", async () => {
      const harness = await startRollout(GATED);
      const { spec } = harness.plane.get(resourceBindings, WEB_BINDING);
      const gracefulEvictionTasks = [{ fromCluster: "b", reason: "TaintUntolerated", producer: "TaintManager" }];
      const patch = { spec: { clusters: spec.clusters.filter(({ name }) => name !== "b"), gracefulEvictionTasks } };
      await harness.runStep(renderWork, "binding", getRef(harness.plane.patch(resourceBindings, WEB_BINDING, patch)));
      expect(harness.plane.get(workloadRollouts, WEB_BINDING).status.phase).toBe("AwaitingApproval");
    });

    it("fails back during a wait, and gives the canary its revision again", async () => {
      const placement = buildOrderedPlacement(["a"], ["b"]);
      const harness = await startRollout(
        { stages: [{ ...CANARY, soakDuration: "1h" }, GATED.stages[1]] },
        { placement, annotations: { [FAILBACK_AFTER]: "1m" } },
      );
      await harness.setTaint("a");
      expect(harness.state).toBe("AwaitingApproval: - v1 -");
      await harness.setTaint("a", false);
      await harness.advanceTime(65_000);
      expect(harness.state).toMatch(/^Soaking: v2 /);
      await harness.advanceTime(3_600_000);
      expect(harness.state).toBe("Complete: v2 - -");
    });

    it("holds application failover, whose timer starts when the rollout ends", async () => {
      const failover = { application: { decisionConditions: { tolerationSeconds: 60 } } };
      const harness = await startRollout(
        { stages: [CANARY], progressDeadline: "5m" },
        { failover, placement: buildOrderedPlacement(["a"], ["b"]) },
        "broken",
      );
      harness.failingMembers.add("a");
      await harness.advanceTime(240_000);
      expect(harness.state).toBe("Progressing: broken - -");
      await harness.advanceTime(70_000);
      expect(harness.state).toBe("RolledBack: v1 - -");
      await harness.advanceTime(60_000);
      expect(harness.state).toBe("RolledBack: - v1 -");
    });
  });

  describe("with the safety rules", () => {
    it.each([
      ["is rolled back", ABORT, "RolledBack: v1 - -"],
      ["completes", { promotedRevision: 2 }, "Complete: v2 - -"],
    ])("keeps the last stable member object until the revision %s", async (_label, command, expected) => {
      const harness = await startRollout(SOAKED);
      await harness.setTargets("a");
      expect(harness.state).toBe("Soaking: v2 v1 -");
      expect(harness.getCondition("Moving").message).toContain("no target has the stable revision");
      await harness.sendCommand(command);
      expect(harness.state).toBe(expected);
    });

    it("keeps an old member object while a first delivery has not reached its replacement", async () => {
      const harness = await startRollout(GATED, {}, "v1");
      await harness.applyChange(() => harness.plane.delete(resourceBindings, WEB_BINDING));
      await harness.setImage("v2");
      expect(harness.state).toBe("AwaitingApproval: v2 - -");
      await harness.setTargets("b");
      await harness.advanceTime(900_000);
      expect(harness.state).toBe("AwaitingApproval: v2 - -");
    });

    it("deletes a leaving member object with a failed revision once the stable one replaces it", async () => {
      const harness = await startRollout({ ...GATED, onFailure: "Pause", progressDeadline: "1m" }, {}, "broken");
      await harness.advanceTime(60_000);
      await harness.setTargets("b", "c");
      expect(harness.state).toBe("Paused: - v1 v1");
    });

    it("leaves a retained member object at a failed revision until its cluster is chosen again", async () => {
      const harness = await startRollout(GATED, {}, "v1");
      await harness.patchObject(deployments, WEB, { metadata: { annotations: { [RECLAIM_POLICY]: "Retain" } } });
      await harness.setImage("v2");
      await harness.setTargets("b");
      await harness.sendCommand(ABORT);
      expect([harness.state, harness.getCondition("Retained")?.status]).toEqual(["RolledBack: v2 v1 -", "True"]);
      await harness.setTargets("a", "b");
      expect(harness.state).toBe("RolledBack: v1 v1 -");
    });
  });

  describe("with scaling", () => {
    it("moves Divided replicas between revisions", async () => {
      const harness = await startRollout(GATED, { replicas: 4, placement: buildDividedPlacement({ a: 1, b: 3 }) });
      await harness.patchPolicy({ placement: buildDividedPlacement({ a: 3, b: 1 }) });
      expect([harness.state, harness.replicas]).toEqual(["AwaitingApproval: v2 v1 -", "3 1 -"]);
      await harness.setReplicas(8);
      await harness.sendCommand(ABORT);
      expect([harness.state, harness.replicas]).toEqual(["RolledBack: v1 v1 -", "6 2 -"]);
    });

    it("does not complete while it is scaled to zero, and keeps its stages for the scale-up", async () => {
      const harness = await startRollout(GATED, { placement: buildDividedPlacement({ a: 1, b: 1 }) }, "v1");
      await harness.setReplicas(0);
      await harness.setImage("v2");
      expect([harness.state, harness.replicas]).toEqual(["Progressing: v2 v1 -", "0 0 -"]);
      await harness.setReplicas(2);
      expect(harness.state).toBe("AwaitingApproval: v2 v1 -");
    });

    it("leaves an autoscaler's replicas alone, in a rollback too", async () => {
      const apiVersion = "autoscaling/v1";
      const kind = "HorizontalPodAutoscaler";
      const harness = await startRollout(
        GATED,
        { resourceSelectors: [DEPLOYMENT_SELECTOR, { apiVersion, kind }] },
        "v1",
      );
      const spec = { scaleTargetRef: { ...DEPLOYMENT_SELECTOR, name: WEB.name }, maxReplicas: 9 };
      const autoscalers = { apiVersion, kind, plural: "horizontalpodautoscalers", namespaced: true };
      for (const server of [harness.plane, ...harness.members.values()]) server.types.unshift(autoscalers);
      const apiEnablements = [
        { groupVersion: "apps/v1", resources: [{ name: "deployments", kind: "Deployment" }] },
        { groupVersion: apiVersion, resources: [{ name: autoscalers.plural, kind }] },
      ];
      for (const name of ["a", "b"]) harness.plane.patch(clusters, { name }, { status: { apiEnablements } });
      await harness.applyChange(() =>
        harness.plane.create(buildNamespacedObject(apiVersion, kind, WEB.name, { spec })),
      );
      await harness.applyChange(() => harness.getMember("a").patch(deployments, WEB, { spec: { replicas: 5 } }));
      await harness.setImage("v2");
      expect([harness.state, harness.replicas]).toEqual(["AwaitingApproval: v2 v1 -", "5 2 -"]);
      await harness.sendCommand(ABORT);
      expect([harness.state, harness.replicas]).toEqual(["RolledBack: v1 v1 -", "5 2 -"]);
    });
  });

  it("follows commands while a Lazy policy's edit waits, and stages the edit that activates it", async () => {
    const harness = await startRollout(GATED, { activationPreference: "Lazy" });
    await harness.setTargets("a", "b", "c");
    await harness.sendCommand(APPROVAL);
    expect(harness.state).toBe("Complete: v2 v2 -");
    await harness.setImage("v3");
    expect(harness.state).toBe("AwaitingApproval: v3 v2 v2");
  });
});
