import { describe, expect, it } from "vitest";
import { renderWork } from "../../../functions/render-work/index.ts";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { secrets } from "../../../shared/api/builtin.ts";
import { getRef } from "../../../shared/api/meta.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRevisions } from "../../../shared/api/workload-revision.ts";
import { STAGED, workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { deleteRevisions, listRevisions, readRevision, saveRevision } from "../../../shared/repositories/revisions.ts";
import { buildPolicy } from "../../support/objects.ts";
import { findWork, injectConcurrentWrite, listEventReasons, WEB, WEB_BINDING } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";
import { HOSTS } from "../support/pool-harness.ts";
import {
  applyPatch,
  buildImagePatch,
  buildRolloutPolicy,
  CAREFUL,
  describeState,
  gated,
  getMemberObject,
  getRolloutStatus,
  listImages,
  sendCommand,
  setImage,
  startAwaitingApproval,
  startHealthy,
  startStaged,
} from "./staged-deployment.ts";

const earlierOwner = {
  apiVersion: resourceBindings.apiVersion,
  kind: resourceBindings.kind,
  name: WEB_BINDING.name,
  uid: "earlier",
};

async function deleteObject(harness, type, name) {
  harness.plane.delete(type, name);
  await harness.runFor(5000);
}

describe.each(HOSTS)("under $host", ({ cachesObjects }) => {
  describe("a deleted WorkloadRollout", () => {
    it("pauses its revision, which a retry can still roll back", async () => {
      const harness = await startAwaitingApproval(cachesObjects);
      await deleteObject(harness, workloadRollouts, WEB_BINDING);
      await applyPatch(harness, deployments, WEB, { spec: { replicas: 7 } });
      expect([describeState(harness), getMemberObject(harness, "b").spec.replicas]).toEqual(["Paused: v2 v1", 7]);
      await sendCommand(harness, { retriedRevision: 1 });
      await sendCommand(harness, { abortedRevision: 2 });
      expect(describeState(harness)).toBe("RolledBack: v1 v1");
    });

    it("does not start a failed revision again", async () => {
      const harness = await startAwaitingApproval(cachesObjects);
      await sendCommand(harness, { abortedRevision: 2 });
      await deleteObject(harness, workloadRollouts, WEB_BINDING);
      expect(describeState(harness)).toBe("Paused: v1 v1");
    });

    it("is Complete again if it was", async () => {
      const harness = await startStaged(cachesObjects, gated);
      await deleteObject(harness, workloadRollouts, WEB_BINDING);
      expect(describeState(harness)).toBe("Complete: v1 v1");
    });
  });

  it("a deleted policy, a lost annotation and a deleted rollout together deliver nothing", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    await deleteObject(harness, rolloutPolicies, CAREFUL);
    await applyPatch(harness, resourceBindings, WEB_BINDING, { metadata: { annotations: { [STAGED]: null } } });
    expect(describeState(harness)).toBe("AwaitingApproval: v2 v1");
    await deleteObject(harness, workloadRollouts, WEB_BINDING);
    expect(describeState(harness)).toBe("Paused: v2 v1");
  });

  it("an earlier binding's rollout is replaced, with its commands", async () => {
    const harness = await startHealthy(cachesObjects);
    const { apiVersion, kind } = workloadRollouts;
    const metadata = { ...WEB_BINDING, ownerReferences: [earlierOwner] };
    harness.plane.create({ apiVersion, kind, metadata, spec: { promotedRevision: 2 } });
    harness.plane.create(buildRolloutPolicy(gated));
    await setImage(harness, "v2");
    expect(describeState(harness)).toBe("Progressing: v2 v1");
  });

  it("a restored rollout, whose revisions the Works hold, continues", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    const patch = { metadata: { ownerReferences: [earlierOwner] }, spec: { approvedRevisions: { rest: 2 } } };
    await applyPatch(harness, workloadRollouts, WEB_BINDING, patch);
    expect(describeState(harness)).toBe("Progressing: v2 v2");
    const [owner] = harness.plane.get(workloadRollouts, WEB_BINDING).metadata.ownerReferences;
    expect(owner.uid).toBe(harness.plane.get(resourceBindings, WEB_BINDING).metadata.uid);
  });

  it("a missing revision is reported, and its cluster follows scaling and suspension", async () => {
    const harness = (await startAwaitingApproval(cachesObjects)).clone();
    for (const { metadata } of harness.plane.list(workloadRevisions)) harness.plane.delete(workloadRevisions, metadata);
    await applyPatch(harness, deployments, WEB, { spec: { replicas: 7 } });
    expect([listImages(harness), getMemberObject(harness, "b").spec.replicas]).toEqual(["v2 v1", 7]);
    expect(listEventReasons(harness)).toContain("RevisionMissing");
    await applyPatch(harness, propagationPolicies, WEB, { spec: { suspension: { dispatching: true } } });
    expect(findWork(harness, "b").spec.suspendDispatching).toBe(true);
  });

  it("a revision is not read again for each render", async () => {
    const harness = await startAwaitingApproval(cachesObjects);
    harness.requests.length = 0;
    await applyPatch(harness, deployments, WEB, { spec: { replicas: 7 } });
    expect(getMemberObject(harness, "b").spec.replicas).toBe(7);
    expect(harness.requests.filter(({ path }) => path.includes(workloadRevisions.plural))).toEqual([]);
  });

  it("a revision that is too large to store is held until it is promoted", async () => {
    const harness = await startStaged(cachesObjects, gated);
    harness.plane.patch(deployments, WEB, {
      spec: { template: { metadata: { annotations: { quotes: '"'.repeat(380_000) } } } },
    });
    await setImage(harness, "v2");
    expect(describeState(harness)).toBe("Paused: v1 v1");
    expect(getRolloutStatus(harness).policyError).toMatch(/a revision may take 1500000/);
    await sendCommand(harness, { promotedRevision: 2 });
    expect(listImages(harness)).toBe("v2 v2");
  });

  it("a Secret's failed revision stays failed when a replace drops its digest key", async () => {
    const type = { apiVersion: "v1", kind: "Secret" };
    const harness = new Harness({ cachesObjects });
    const apiEnablements = [{ groupVersion: "v1", resources: [{ name: "secrets", kind: "Secret" }] }];
    for (const name of ["a", "b"]) harness.addMember(name, { status: { apiEnablements } });
    harness.plane.create(buildPolicy("web", { spec: { resourceSelectors: [type] } }));
    harness.plane.create({ ...type, metadata: WEB, data: { key: "b2xk" } });
    await harness.runFor(5000);
    harness.plane.create(buildRolloutPolicy({ ...gated, resourceSelectors: [type] }));
    await applyPatch(harness, secrets, WEB, { data: { key: "bmV3" } });
    await applyPatch(harness, workloadRollouts, { ...WEB, name: "web-secret" }, { spec: { abortedRevision: 2 } });
    await applyPatch(harness, secrets, WEB, { metadata: { annotations: null, labels: null } });
    expect(getRolloutStatus(harness)).toMatchObject({ phase: "RolledBack", revision: { number: 2 } });
    expect(harness.getMember("a").get(secrets, WEB).data).toEqual({ key: "b2xk" });
  });

  describe("a slow invocation", () => {
    /** Runs another invocation to its end just before the next request that `isDelayed` matches. */
    function injectInvocation(harness: Harness, isDelayed, write: () => unknown): void {
      const { plane } = harness;
      plane.beforeRequest = async (request) => {
        if (!isDelayed(request)) return;
        plane.beforeRequest = () => {};
        await write();
        await harness.runStep(renderWork, "binding", getRef(plane.get(resourceBindings, WEB_BINDING)));
      };
    }

    it("that sends a revision after an abort is corrected", async () => {
      const harness = await startAwaitingApproval(cachesObjects);
      injectInvocation(
        harness,
        ({ method, path }) => method === "PUT" && path.includes("karmada-es-b/works"),
        () => harness.plane.patch(workloadRollouts, WEB_BINDING, { spec: { abortedRevision: 2 } }),
      );
      await sendCommand(harness, { approvedRevisions: { rest: 2 } });
      expect(describeState(harness)).toBe("RolledBack: v1 v1");
    });

    it("does not store a decision that an abort has overtaken", async () => {
      const harness = await startAwaitingApproval(cachesObjects);
      const { resourceVersion } = getMemberObject(harness, "b").metadata;
      injectConcurrentWrite(harness.plane, workloadRollouts.plural, () =>
        harness.plane.patch(workloadRollouts, WEB_BINDING, { spec: { abortedRevision: 2 } }),
      );
      await sendCommand(harness, { approvedRevisions: { rest: 2 } });
      expect([describeState(harness), getMemberObject(harness, "b").metadata.resourceVersion]).toEqual([
        "RolledBack: v1 v1",
        resourceVersion,
      ]);
    });
  });
});

it("does not take a template that was read before a concurrent edit for a return to the stable revision", async () => {
  const harness = await startStaged(false, gated);
  const [edited, { plane }] = [await startAwaitingApproval(false), harness];
  plane.beforeRequest = ({ path }) => {
    if (!path.includes(workloadRollouts.plural)) return;
    plane.beforeRequest = () => {};
    plane.patch(deployments, WEB, buildImagePatch("v2"));
    plane.patch(workloadRollouts, WEB_BINDING, { status: null });
    plane.patch(workloadRollouts, WEB_BINDING, { status: getRolloutStatus(edited) });
  };
  await harness.runStep(renderWork, "binding", getRef(plane.get(resourceBindings, WEB_BINDING)));
  expect(getRolloutStatus(harness).revision).toEqual(getRolloutStatus(edited).revision);
});

it("does not prune a revision that another invocation has started again", async () => {
  const { plane } = await startStaged(false, gated);
  const [binding, { stableDigest }] = [plane.get(resourceBindings, WEB_BINDING), getRolloutStatus({ plane })];
  const listStable = () => listRevisions(plane.kube, binding, new Set([stableDigest]));
  const unused = await listStable();
  await saveRevision(plane.kube, binding, stableDigest, await readRevision(plane.kube, binding, stableDigest));
  await deleteRevisions(plane.kube, unused);
  expect(await listStable()).toHaveLength(1);
  await deleteRevisions(plane.kube, await listStable());
  expect(await listStable()).toEqual([]);
});
