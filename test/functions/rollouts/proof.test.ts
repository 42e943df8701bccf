import { describe, expect, it } from "vitest";
import { catalog } from "../../../functions/catalog.ts";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { overridePolicies } from "../../../shared/api/policies.ts";
import { works } from "../../../shared/api/work.ts";
import { getTemplateGeneration } from "../../../shared/domain/interpreters/parts/generation.ts";
import { buildNamespacedObject, buildPolicy } from "../../support/objects.ts";
import { completeRollout, findWork, WEB } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";
import { HOSTS } from "../support/pool-harness.ts";
import {
  applyPatch,
  buildImagePatch,
  buildRolloutPolicy,
  canary,
  describeState,
  getRolloutStatus,
  listImages,
  reportHealthy,
  resourceSelectors,
  setImage,
  startStaged,
} from "./staged-deployment.ts";

const soaked = { stages: [{ ...canary, soakDuration: "1m" }], progressDeadline: "2m" };

function reportUnhealthy(harness, name) {
  harness.getMember(name).patch(deployments, WEB, { status: { availableReplicas: 0 } });
}

describe.each(HOSTS)("under $host", ({ cachesObjects }) => {
  const restartWithoutFunctions = (harness, ...names) => {
    const restarted = harness.clone({ cachesObjects, functions: catalog.filter(({ name }) => !names.includes(name)) });
    restarted.dropQueuedTasks();
    restarted.relay.resync();
    return restarted;
  };

  async function startSoaking() {
    const harness = await startStaged(cachesObjects, soaked);
    await setImage(harness, "v2");
    await reportHealthy(harness, "a");
    return harness;
  }

  describe("a soak", () => {
    it("starts again after a flap between two decisions", async () => {
      const stopped = restartWithoutFunctions(await startSoaking(), "render-work");
      await stopped.runFor(20_000);
      reportUnhealthy(stopped, "a");
      await stopped.runFor(5000);
      await reportHealthy(stopped, "a");
      const harness = restartWithoutFunctions(stopped);
      await harness.runFor(50_000);
      expect(describeState(harness)).toBe("Soaking: v2 v1");
      await harness.runFor(15_000);
      expect(listImages(harness)).toBe("v2 v2");
    });

    it("does not pass on a stale Healthy status", async () => {
      const harness = restartWithoutFunctions(await startSoaking(), "reflect-status");
      reportUnhealthy(harness, "a");
      await harness.runFor(70_000);
      expect(listImages(harness)).toBe("v2 v1");
    });

    it("ends after a resync if its timer is lost", async () => {
      const harness = await startSoaking();
      harness.dropQueuedTasks();
      await harness.runFor(70_000);
      expect(listImages(harness)).toBe("v2 v1");
      harness.relay.resync();
      await harness.runFor(5000);
      expect(listImages(harness)).toBe("v2 v2");
    });
  });

  describe("a deadline", () => {
    const timed = { stages: [canary], progressDeadline: "30s" };

    it("does not fail a member object that is Healthy while its Work's status is stale", async () => {
      const started = await startStaged(cachesObjects, timed);
      await setImage(started, "v2");
      const harness = restartWithoutFunctions(started, "reflect-status");
      completeRollout(harness, "a");
      await harness.runFor(30_000);
      expect(describeState(harness)).toBe("Progressing: v2 v2");
    });

    it("starts again if Flotilla was down before it applied the revision", async () => {
      const stopped = restartWithoutFunctions(await startStaged(cachesObjects, timed), "dispatch-work");
      await setImage(stopped, "v2");
      stopped.now += 3_600_000;
      const harness = restartWithoutFunctions(stopped);
      await harness.runFor(20_000);
      expect(describeState(harness)).toBe("Progressing: v2 v1");
      await harness.runFor(20_000);
      expect(describeState(harness)).toBe("RolledBack: v1 v1");
    });
  });

  it.each([
    ["zero replicas", { replicas: 0 }],
    ["a paused Deployment", { paused: true }],
  ])("a canary with %s neither passes nor fails", async (_label, spec) => {
    const harness = await startStaged(cachesObjects, { stages: [canary], progressDeadline: "30s" });
    harness.plane.patch(deployments, WEB, { spec });
    await setImage(harness, "v2");
    await reportHealthy(harness, "a");
    await harness.runFor(60_000);
    expect([describeState(harness), getRolloutStatus(harness).wait.reason]).toEqual(["Progressing: v2 v1", "NoPods"]);
    await applyPatch(harness, deployments, WEB, { spec: { replicas: 2, paused: null } });
    await reportHealthy(harness, "a");
    expect(listImages(harness)).toBe("v2 v2");
  });

  it.each([
    ["an active pod", { active: 1 }, true],
    ["a succeeded pod", { succeeded: 1, failed: 1 }, true],
    ["no pod", {}, false],
    ["a pod that is retried", { active: 1, failed: 1 }, false],
  ])("a canary Job with %s passes: %j", async (_label, status, expected) => {
    const type = { apiVersion: "batch/v1", kind: "Job" };
    const harness = new Harness({ cachesObjects });
    const apiEnablements = [{ groupVersion: type.apiVersion, resources: [{ name: "jobs", kind: type.kind }] }];
    for (const name of ["a", "b"]) harness.addMember(name, { status: { apiEnablements } });
    harness.plane.create(buildRolloutPolicy({ resourceSelectors: [type], stages: [canary] }));
    harness.plane.create(buildPolicy("web", { spec: { resourceSelectors: [type] } }));
    harness.plane.create({ ...type, metadata: WEB, spec: { parallelism: 1, ...buildImagePatch("v1").spec } });
    await harness.runFor(5000);
    harness.getMember("a").patch(type, WEB, { status });
    await harness.runFor(5000);
    expect(harness.getMember("b").get(type, WEB) !== undefined).toBe(expected);
  });

  describe("a Pull canary, after an edit of only an override,", () => {
    /** Writes the status that karmada-agent writes for a Healthy Deployment. */
    async function reportFromAgent(harness, generation) {
      const work = findWork(harness, "a");
      const [manifest] = work.spec.workload.manifests;
      const { replicas } = manifest.spec;
      const status = {
        replicas,
        availableReplicas: replicas,
        generation,
        resourceTemplateGeneration: getTemplateGeneration(manifest),
      };
      const { observedGeneration, ...applied } = getCondition(work, "Applied");
      const manifestStatuses = [{ ...work.status.manifestStatuses[0], health: "Healthy", status }];
      await applyPatch(harness, works, work.metadata, { status: { conditions: [applied], manifestStatuses } });
    }

    async function startOverrideEdit() {
      const harness = await startStaged(cachesObjects, { stages: [canary], progressDeadline: "20s" });
      await applyPatch(harness, clusters, { name: "a" }, { spec: { syncMode: "Pull" } });
      await reportFromAgent(harness, 1);
      const overriders = { imageOverrider: [{ component: "Tag", operator: "replace", value: "patched" }] };
      const spec = { resourceSelectors, overrideRules: [{ overriders }] };
      harness.plane.create(buildNamespacedObject(overridePolicies.apiVersion, "OverridePolicy", "patch", { spec }));
      await harness.runFor(15_000);
      expect(describeState(harness)).toBe("Progressing: v1 v1");
      return harness;
    }

    it("passes once its agent reports a new generation", async () => {
      const harness = await startOverrideEdit();
      await reportFromAgent(harness, 2);
      expect(listImages(harness)).toBe("v1 v1:patched");
    });

    it("passes on an unchanged report only after the agent's grace period", async () => {
      const harness = await startOverrideEdit();
      await harness.runFor(30_000);
      expect(describeState(harness)).toBe("Progressing: v1 v1");
      await harness.runFor(10_000);
      expect(listImages(harness)).toBe("v1 v1:patched");
    });
  });
});
