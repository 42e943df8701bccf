import { afterEach, expect, test, vi } from "vitest";
import { TaskQueue } from "../../../infra/entrypoints/lambda/task-queue.ts";
import { settingsSchema } from "../../../shared/api/settings.ts";
import { createFunctionHandler } from "../../support/sqs.ts";

const HOUR_MS = 3_600_000;
const log = { debug() {}, info() {}, warn() {}, error() {} };

afterEach(() => vi.useRealTimers());

/**
 * Delivers a task at each of `eventTimes`, and each sent message after its delay. The task requeues until `dueAt`, for
 * at most `pollMs` at a time.
 */
async function simulateTimers({ dueAt, resyncPeriod, eventTimes, pollMs = Number.POSITIVE_INFINITY }) {
  vi.useFakeTimers({ toFake: ["Date"], now: 0 });
  const task = {
    function: "waiter",
    version: 1,
    controlPlane: "a",
    step: "wait",
    ref: { apiVersion: "v1", kind: "Node", name: "n" },
  };
  const pendingMessages = eventTimes.map((at) => ({ at, body: JSON.stringify({ ...task, observedAt: at }) }));
  const sqs = {
    send: async ({ input }) => {
      for (const entry of input.Entries)
        pendingMessages.push({ at: Date.now() + entry.DelaySeconds * 1000, body: entry.MessageBody });
      return {};
    },
  };
  const queue = new TaskQueue({ client: sqs as never, group: "delivery", getQueueUrl: (group) => group, log });
  const firedAt: number[] = [];
  const wait = async () =>
    Date.now() < dueAt ? { at: Math.min(dueAt, Date.now() + pollMs) } : void firedAt.push(Date.now());
  const handler = createFunctionHandler(
    { name: "waiter", summary: "", triggers: [], steps: { wait } },
    {
      loadPlane: async () => ({ name: "a", settings: settingsSchema.parse({ resyncPeriod }) }) as never,
      send: (tasks) => queue.send(tasks),
      publish: async () => {},
      log,
    },
  );
  let deliveryCount = 0;
  let maxPendingCount = 0;
  for (; pendingMessages.length; deliveryCount++) {
    maxPendingCount = Math.max(maxPendingCount, pendingMessages.length);
    const { at, body } = pendingMessages.sort((a, b) => a.at - b.at).shift();
    vi.setSystemTime(at);
    await handler([body]);
  }
  return { firedAt, deliveryCount, maxPendingCount, endedAt: Date.now() };
}

test("a five-hour timer is a chain of twenty messages, and fires on time", async () => {
  const result = await simulateTimers({ dueAt: 5 * HOUR_MS, resyncPeriod: "12h", eventTimes: [0] });
  expect(result).toMatchObject({ firedAt: [5 * HOUR_MS], deliveryCount: 21 });
});

test("duplicates do not multiply, and their chains end once later resyncs supersede them", async () => {
  const eventTimes = [0, 0, 0, 0, 0];
  const result = await simulateTimers({ dueAt: 1000 * HOUR_MS, resyncPeriod: "1h", eventTimes, pollMs: HOUR_MS / 2 });
  expect(result).toMatchObject({ firedAt: [], maxPendingCount: 5 });
  expect(result.endedAt).toBeGreaterThanOrEqual(2 * HOUR_MS);
  expect(result.endedAt).toBeLessThanOrEqual(2.25 * HOUR_MS);
});

test("a timer of a week sends no message until the last resync before it, and fires once and on time", async () => {
  const eventTimes = Array.from({ length: 14 }, (_, index) => index * 12 * HOUR_MS);
  const result = await simulateTimers({ dueAt: 161 * HOUR_MS, resyncPeriod: "12h", eventTimes });
  expect(result).toMatchObject({ firedAt: [161 * HOUR_MS], deliveryCount: eventTimes.length + 20 });
});
