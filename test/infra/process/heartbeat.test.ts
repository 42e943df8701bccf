import { expect, it, onTestFinished, vi } from "vitest";
import { Heartbeat } from "../../../infra/entrypoints/process/heartbeat.ts";
import { getHeartbeatIssue, SERVING_ERROR } from "../../../shared/api/heartbeat.ts";
import { ApiError } from "../../../shared/kube/transport/errors.ts";

const RENEW_TIME = "2030-01-01T00:00:00.000000Z";
const buildLease = (spec = {}, servingError = "") => ({
  metadata: { annotations: { [SERVING_ERROR]: servingError } },
  spec: { holderIdentity: "a", renewTime: RENEW_TIME, leaseDurationSeconds: 30, ...spec },
});

it.each([
  [buildLease(), 29, undefined],
  [buildLease(), 30, "has expired"],
  [buildLease({ renewTime: "invalid" }), 0, "has expired"],
  [buildLease({ holderIdentity: "" }), 0, "has stopped"],
  [buildLease({}, "works is forbidden"), 0, "cannot serve this control plane: works is forbidden"],
  [undefined, 0, "or has no permission to write"],
])("reads a heartbeat Lease (%#)", (lease, ageSeconds, message) => {
  const issue = getHeartbeatIssue(lease, Date.parse(RENEW_TIME) + ageSeconds * 1000);
  expect(issue?.message).toEqual(message && expect.stringContaining(message));
});

function startHeartbeat(request, getRelayError = (): string | undefined => undefined) {
  const log = { warn: vi.fn() };
  const kube = { readPage: async () => ({}), write: (_type, options) => request(options) };
  const heartbeat = new Heartbeat({ name: "a", kube }, { log, getRelayError, periodMs: 5 });
  onTestFinished(() => heartbeat.stop());
  return { heartbeat, log };
}

it("keeps serving, and warns once, under RBAC that lacks the Lease", async () => {
  const request = vi.fn(() => Promise.reject(new ApiError("PATCH", 403)));
  const { heartbeat, log } = startHeartbeat(request);
  await vi.waitUntil(() => request.mock.calls.length > 3, 30_000);
  expect(heartbeat.isServing).toBe(true);
  expect(log.warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("heartbeat Lease"), expect.anything());
});

it("records the relay's error on the Lease while it lasts", async () => {
  let relayError: string | undefined = "works is forbidden";
  let recordedError: string;
  const request = async ({ body }) => {
    recordedError = body.metadata.annotations[SERVING_ERROR];
  };
  const { heartbeat } = startHeartbeat(request, () => relayError);
  await vi.waitUntil(() => recordedError === relayError, 30_000);
  expect(heartbeat.isServing).toBe(false);
  relayError = undefined;
  await vi.waitUntil(() => recordedError === "", 30_000);
  expect(heartbeat.isServing).toBe(true);
});

it.for([
  [undefined, 30],
  ["1", 90],
])("with secretVersion=%s, the Lease lasts %i s", async ([secretVersion, expectedSeconds]) => {
  const kube = { readPage: async () => {}, write: vi.fn(async () => {}) };
  const heartbeat = new Heartbeat({ name: "a", secretVersion, kube }, { log: { warn: vi.fn() }, getRelayError() {} });
  onTestFinished(() => heartbeat.stop());
  await vi.waitUntil(() => kube.write.mock.lastCall, 30_000);
  expect(kube.write.mock.lastCall[1].body.spec.leaseDurationSeconds).toBe(expectedSeconds);
});
