import { expect, it, vi } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { parseExplainTarget } from "../../../shared/views/explain/target.ts";
import { findRollout } from "../../../shared/views/rollout/find-rollout.ts";
import { followRollout } from "../../../shared/views/rollout/follow-rollout.ts";
import { WEB, WEB_BINDING } from "../../functions/support/fixtures.ts";
import { buildImagePatch, buildRolloutPolicy, createAwaitingHarness, createStagedHarness } from "./fixtures.ts";

/** `result` is the last report's phase or the error's message, once following has ended. */
async function startFollowing({ plane: { kube } }) {
  vi.useFakeTimers({ toFake: ["setTimeout", "Date"] });
  const state = { notes: [], result: undefined };
  const readRollout = () => findRollout(kube, parseExplainTarget(["deployment/web"]), "default");
  void Array.fromAsync(
    followRollout(kube, readRollout, { note: (text) => state.notes.push(text), progress() {} }),
  ).then(
    (reports) => Object.assign(state, { result: reports.at(-1).phase }),
    ({ message }) => Object.assign(state, { result: message }),
  );
  await vi.advanceTimersByTimeAsync(2000);
  return state;
}

async function runFunctions(harness) {
  await harness.runFor(2000);
  await vi.advanceTimersByTimeAsync(2000);
}

const sendCommand = ({ plane }, spec) => plane.patch(workloadRollouts, WEB_BINDING, { spec });

it("ends neither on the previous revision's Complete, nor on a failure that has been retried", async () => {
  const harness = await createStagedHarness();
  harness.plane.patch(deployments, WEB, buildImagePatch("v2"));
  const state = await startFollowing(harness);
  await runFunctions(harness);
  expect(state.result).toBeUndefined();
  sendCommand(harness, { abortedRevision: 2 });
  await runFunctions(harness);
  expect(state.result).toBe("RolledBack");

  sendCommand(harness, { retriedRevision: 2 });
  expect((await startFollowing(harness)).result).toBeUndefined();
});

it("makes about two requests a second, and continues after an outage", async () => {
  const harness = await createAwaitingHarness();
  const state = await startFollowing(harness);
  using onRequest = vi.spyOn(harness.plane, "onRequest");
  await vi.advanceTimersByTimeAsync(10_000);
  expect(onRequest.mock.calls.length).toBeLessThanOrEqual(20);

  harness.plane.isReachable = false;
  await vi.advanceTimersByTimeAsync(60_000);
  harness.plane.isReachable = true;
  expect(state).toEqual({ result: undefined, notes: [expect.stringContaining("unreachable")] });
  sendCommand(harness, { promotedRevision: 2 });
  await runFunctions(harness);
  expect(state.result).toBe("Complete");
});

it("waits 30 s for a rollout that does not exist", async () => {
  const harness = await createStagedHarness(null);
  const expired = await startFollowing(harness);
  await vi.advanceTimersByTimeAsync(30_000);
  expect(expired.result).toContain("has no rollout");

  const state = await startFollowing(harness);
  harness.plane.create(buildRolloutPolicy());
  await runFunctions(harness);
  expect(state.result).toBe("Complete");
});

it("completes when a deleted policy's last rollout is deleted", async () => {
  const harness = await createAwaitingHarness();
  const state = await startFollowing(harness);
  harness.plane.delete(rolloutPolicies, { namespace: "default", name: "careful" });
  sendCommand(harness, { promotedRevision: 2 });
  await runFunctions(harness);
  expect(state.result).toBe("Complete");
});
