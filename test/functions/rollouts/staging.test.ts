import { describe, expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { overridePolicies, propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRevisions } from "../../../shared/api/workload-revision.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { buildNamespacedObject } from "../../support/objects.ts";
import { setReadyCondition, WEB, WEB_BINDING } from "../support/fixtures.ts";

import { HOSTS } from "../support/pool-harness.ts";
import {
  applyPatch,
  buildImagePatch,
  buildRolloutPolicy,
  CAREFUL,
  canary,
  describeState,
  gated,
  getMemberObject,
  getReason,
  listImages,
  reportHealthy,
  resourceSelectors,
  sendCommand,
  setImage,
  startAwaitingApproval,
  startHealthy,
  startStaged,
} from "./staged-deployment.ts";

describe.each(HOSTS)("a staged workload under $host", ({ cachesObjects }) => {
  it("writes to no member when its policy is added, and to none whose turn has not come", async () => {
    const harness = await startHealthy(cachesObjects);
    const getVersions = () => ["a", "b"].map((name) => getMemberObject(harness, name).metadata.resourceVersion);
    const versions = getVersions();
    harness.plane.create(buildRolloutPolicy(gated));
    await harness.runFor(5000);
    expect([getReason(harness), ...getVersions()]).toEqual(["Complete", ...versions]);
    await setImage(harness, "v2");
    expect([describeState(harness), getVersions()[1]]).toEqual(["Progressing: v2 v1", versions[1]]);
  });

  it("soaks, and moves observedGeneration only at the end", async () => {
    const harness = await startStaged(cachesObjects, { stages: [canary, { name: "rest", soakDuration: "1m" }] });
    await setImage(harness, "v2");
    await reportHealthy(harness, "a");
    await reportHealthy(harness, "b");
    const getObservedGeneration = () => harness.plane.get(deployments, WEB).status.observedGeneration;
    expect([describeState(harness), getObservedGeneration()]).toEqual(["Soaking: v2 v2", 1]);
    await harness.runFor(65_000);
    expect([describeState(harness), getObservedGeneration()]).toEqual(["Complete: v2 v2", 2]);
  });

  it("rolls back at the deadline, and leaves the template alone", async () => {
    const harness = await startStaged(cachesObjects, { stages: [canary], progressDeadline: "30s" });
    await setImage(harness, "broken");
    await harness.runFor(35_000);
    expect(describeState(harness)).toBe("RolledBack: v1 v1");
    expect(harness.plane.get(deployments, WEB)).toMatchObject(buildImagePatch("broken"));
  });

  it("follows an abort, a retry and an approval", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    expect(describeState(harness)).toBe("AwaitingApproval: v2 v1");
    await sendCommand(harness, { abortedRevision: 2 });
    expect(describeState(harness)).toBe("RolledBack: v1 v1");
    await sendCommand(harness, { retriedRevision: 2 });
    await reportHealthy(harness, "a");
    await sendCommand(harness, { approvedRevisions: { rest: 3 } });
    await reportHealthy(harness, "b");
    expect(describeState(harness)).toBe("Complete: v2 v2");
  });

  it("scales and repairs each cluster at its own revision, and sends a gained one the stable revision", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    await applyPatch(harness, deployments, WEB, { spec: { replicas: 7 } });
    expect(["a", "b"].map((name) => getMemberObject(harness, name).spec.replicas)).toEqual([7, 7]);
    harness.getMember("b").delete(deployments, WEB);
    harness.addMember("c");
    await applyPatch(harness, propagationPolicies, WEB, {
      spec: { placement: { clusterAffinity: { clusterNames: ["a", "b", "c"] } } },
    });
    await reportHealthy(harness, "a");
    expect(describeState(harness)).toBe("AwaitingApproval: v2 v1 v1");
    expect(harness.plane.get(workloadRollouts, WEB_BINDING).status.revision.number).toBe(2);
  });

  it("stages an override", async () => {
    const harness = await startStaged(cachesObjects, gated);
    const overriders = { imageOverrider: [{ component: "Tag", operator: "replace", value: "patched" }] };
    const spec = { resourceSelectors, overrideRules: [{ overriders }] };
    harness.plane.create(buildNamespacedObject(overridePolicies.apiVersion, "OverridePolicy", "patch", { spec }));
    await harness.runFor(5000);
    expect(listImages(harness)).toBe("v1:patched v1");
    await sendCommand(harness, { abortedRevision: 2 });
    expect(listImages(harness)).toBe("v1 v1");
  });

  it("stages an edit that arrives with its policy", async () => {
    const harness = await startHealthy(cachesObjects);
    harness.plane.create(buildRolloutPolicy(gated));
    await setImage(harness, "v2");
    expect(listImages(harness)).toBe("v2 v1");
    await sendCommand(harness, { abortedRevision: 2 });
    expect(describeState(harness)).toBe("RolledBack: v1 v1");
  });

  it("passes a stage's unavailable cluster", async () => {
    const harness = await startStaged(cachesObjects, { stages: [{ name: "all", maxConcurrency: 1 }] });
    await setImage(harness, "v2");
    setReadyCondition(harness, "a", "False");
    await harness.runFor(5000);
    expect(listImages(harness)).toBe("v2 v2");
  });

  it("holds for an invalid policy", async () => {
    const harness = await startStaged(cachesObjects, { stages: [{ ...canary, soakDuration: "10 minutes" }] });
    await setImage(harness, "v2");
    expect(describeState(harness)).toBe("Paused: v1 v1");
    await applyPatch(harness, rolloutPolicies, CAREFUL, { spec: gated });
    expect(describeState(harness)).toBe("Progressing: v2 v1");
  });

  it("keeps a deleted policy's stages until the rollout ends, and then stores nothing", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    harness.plane.delete(rolloutPolicies, CAREFUL);
    await harness.runFor(5000);
    expect(describeState(harness)).toBe("AwaitingApproval: v2 v1");
    await sendCommand(harness, { promotedRevision: 2 });
    await reportHealthy(harness, "b");
    expect(describeState(harness)).toBe("undefined: v2 v2");
    expect([workloadRollouts, workloadRevisions].flatMap((type) => harness.plane.list(type))).toEqual([]);
  });

  it("deletes its rollout and revisions with the template", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    harness.plane.delete(deployments, WEB);
    await harness.runFor(60_000);
    expect([workloadRollouts, workloadRevisions].flatMap((type) => harness.plane.list(type))).toEqual([]);
  });
});
