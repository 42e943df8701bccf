import { range } from "es-toolkit";
import { expect, it } from "vitest";
import { listReferencedDigests } from "../../../shared/domain/rollouts/revisions.ts";
import { buildStage, RolloutSimulation } from "./fixtures.ts";

const DEADLINE_MS = 600_000;
const canary = buildStage("canary", ["a"]);
const gatedStages = [canary, buildStage("rest", undefined, { requireApproval: true })];
const startRollout = (stages, fields = {}, names = undefined) =>
  new RolloutSimulation({ stages, ...fields }, names).update({ digest: "v2" });
const describeState = ({ status, digests }) => `${status.phase}: ${digests}`;

it("adopts what runs as the stable revision", () => {
  expect(new RolloutSimulation({ stages: gatedStages }).status).toMatchObject({
    phase: "Complete",
    stableDigest: "v1",
  });
});

it("soaks from the revision's own health, and again after a flap", () => {
  const rollout = startRollout([{ ...canary, soakDuration: "10s" }]);
  expect(describeState(rollout.advanceTime(20_000))).toBe("Progressing: v2 v1 v1");
  expect(rollout.reportHealth("Healthy", "a").decision.requeueAt).toBe(rollout.now + 10_000);
  rollout.advanceTime(9000).reportHealth("Unhealthy", "a").reportHealth("Healthy", "a");
  expect(describeState(rollout.advanceTime(9999))).toBe("Soaking: v2 v1 v1");
  expect(describeState(rollout.advanceTime(1))).toBe("Progressing: v2 v2 v2");
  expect(describeState(rollout.reportHealth("Healthy", "b", "c"))).toBe("Complete: v2 v2 v2");
});

it("restarts the soak for a flap that only the Work has recorded", () => {
  const rollout = startRollout([{ ...canary, soakDuration: "10s" }]).reportHealth("Healthy", "a");
  rollout.works.get("a").healthChangedAt = rollout.now + 8000;
  expect(rollout.advanceTime(10_000).status.wait).toMatchObject({
    until: new Date(rollout.now + 10_000).toISOString(),
  });
});

it.each([
  ["Rollback", false, "RolledBack: v1 v1 v1"],
  ["Pause", false, "Paused: v2 v1 v1"],
  ["Rollback", true, "Paused: v2 none none"],
])("with onFailure=%s and isNew=%s, the deadline leads to %s", (onFailure, isNew, expected) => {
  const rollout = new RolloutSimulation({ stages: [canary], onFailure }, undefined, { isNew }).update({ digest: "v2" });
  expect(rollout.decision.requeueAt).toBe(rollout.now + DEADLINE_MS);
  expect(rollout.advanceTime(DEADLINE_MS - 1).status.phase).toBe("Progressing");
  expect(describeState(rollout.advanceTime(1))).toBe(expected);
  expect(describeState(rollout.reportHealth("Healthy", "a"))).toBe(expected);
});

it("starts no cluster while an earlier stage is Unhealthy, and fails at its deadline", () => {
  const rollout = startRollout(gatedStages).reportHealth("Healthy", "a").reportHealth("Unhealthy", "a");
  rollout.sendCommand("approvedRevisions", "rest");
  expect(rollout.status.wait).toEqual({ reason: "EarlierStageUnhealthy", clusters: ["a"] });
  expect(rollout.advanceTime(DEADLINE_MS).status.revision.failure).toMatchObject({ stage: "canary", clusters: ["a"] });
});

it("applies an approval to neither the next revision nor a retry", () => {
  const rollout = startRollout(gatedStages).reportHealth("Healthy", "a").sendCommand("approvedRevisions", "rest");
  expect(describeState(rollout.sendCommand("abortedRevision"))).toBe("RolledBack: v1 v1 v1");
  rollout.sendCommand("retriedRevision").reportHealth("Healthy", "a");
  expect(describeState(rollout)).toBe("AwaitingApproval: v2 v1 v1");
  rollout.sendCommand("approvedRevisions", "rest").update({ digest: "v3" }).reportHealth("Healthy", "a");
  expect(describeState(rollout)).toBe("AwaitingApproval: v3 v2 v2");
  expect(describeState(rollout.update({ digest: "v1" }))).toBe("Complete: v1 v1 v1");
});

it("promotes a revision, unless it is aborted", () => {
  expect(describeState(startRollout(gatedStages).sendCommand("promotedRevision"))).toBe("Complete: v2 v2 v2");
  const commands = { abortedRevision: 2, promotedRevision: 2 };
  expect(describeState(startRollout(gatedStages).update({ commands }).update())).toBe("RolledBack: v1 v1 v1");
});

it("passes over an empty stage and its soak, and requires its approval for the next", () => {
  const rollout = startRollout([buildStage("empty", ["z"], { soakDuration: "1h", requireApproval: true }), canary]);
  expect(rollout.status).toMatchObject({ phase: "AwaitingApproval", stage: "canary" });
  expect(rollout.sendCommand("approvedRevisions", "canary").reportHealth("Healthy", "a").digests).toBe("v2 v2 v2");
});

it.each([
  [1, "v2 v1 v1"],
  ["1%", "v2 v1 v1"],
  ["67%", "v2 v2 v1"],
  [5, "v2 v2 v2"],
])("maxConcurrency=%s first leads to %s", (maxConcurrency, expected) => {
  expect(startRollout([buildStage("all", undefined, { maxConcurrency })]).digests).toBe(expected);
});

it("does not wait for an unavailable cluster, unless its stage has no other", () => {
  const rollout = startRollout([canary]).update({ unavailableNames: new Set(["a", "b"]) });
  expect(rollout.advanceTime(2 * DEADLINE_MS).status.wait).toEqual({ reason: "Unavailable", clusters: ["a"] });
  rollout.update({ unavailableNames: new Set(["b"]) }).reportHealth("Healthy", "a");
  expect(describeState(rollout)).toBe("Progressing: v2 v1 v2");
  expect(describeState(rollout.reportHealth("Healthy", "c"))).toBe("Complete: v2 v2 v2");
});

it("sends a gained cluster the stable revision until that is Healthy, or until the deadline", () => {
  const rollout = startRollout([buildStage("all", undefined, { soakDuration: "1h" })], {}, ["a"]);
  expect(rollout.reportHealth("Healthy", "a").update({ names: ["a", "b", "c"] }).digests).toBe("v2 v1 v1");
  expect(rollout.reportHealth("Healthy", "b").reportHealth("Healthy", "b").digests).toBe("v2 v2 v1");
  expect(rollout.advanceTime(DEADLINE_MS).digests).toBe("v2 v2 v2");
});

it("updates one cluster first if the canary has left the placement without passing", () => {
  const rollout = startRollout([canary], {}, ["a", "b", "c", "d"]).update({ names: ["b", "c", "d"] });
  expect(rollout.update().digests).toBe("v2 v1 v1");
  expect(rollout.reportHealth("Healthy", "b").digests).toBe("v2 v2 v2");
});

it("does not complete a revision on no cluster", () => {
  const rollout = startRollout([canary], {}, []);
  expect(rollout.status.wait).toEqual({ reason: "NoClusters" });
  expect(rollout.status.stableDigest).toBe("v1");
});

it("keeps the stages of a deleted policy, and holds for an invalid one", () => {
  const rollout = startRollout(gatedStages).update({ strategy: undefined }).reportHealth("Healthy", "a");
  expect(describeState(rollout)).toBe("AwaitingApproval: v2 v1 v1");
  rollout.update({ policyError: "invalid" }).sendCommand("approvedRevisions", "rest");
  expect(describeState(rollout)).toBe("Paused: v2 v1 v1");
  expect(rollout.update({ policyError: undefined }).digests).toBe("v2 v2 v2");
});

it("keeps ten revisions, and any older content that a cluster has", () => {
  const rollout = startRollout([canary]).reportHealth("Healthy", "a");
  for (const number of range(3, 20)) rollout.update({ digest: `v${number}` });
  const expected = [1, 2, ...range(10, 20)].map((number) => `v${number}`);
  expect(listReferencedDigests(rollout.status)).toEqual(new Set(expected));
});
