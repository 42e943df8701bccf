import { range } from "es-toolkit";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { ChangeBatcher } from "../../../infra/aws/change-batcher.ts";

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

const buildEvent = (watch: string, fields = {}) => ({
  source: "flotilla.relay",
  "detail-type": "Object Changed",
  detail: { controlPlane: "a", watch, type: "modified", ...fields },
});

/** `published` has the time, the control plane and the watches of each event. */
function createBatcher(onPublish: (detail) => unknown = () => {}) {
  const published: string[] = [];
  const batcher = new ChangeBatcher(async (events) => {
    for (const { detail } of events as never[]) {
      await onPublish(detail);
      published.push(`${Date.now()} ${detail.controlPlane} ${(detail.changes ?? [detail]).map(({ watch }) => watch)}`);
    }
  });
  return { batcher, published };
}

it("publishes templates and resyncs at once, and a plane's other changes at their earliest deadline", async () => {
  const { batcher, published } = createBatcher();
  await batcher.publish([buildEvent("template"), buildEvent("binding"), buildEvent("work", { type: "resync" })]);
  await batcher.publish([buildEvent("work", { controlPlane: "b" })]);
  await vi.advanceTimersByTimeAsync(100);
  await batcher.publish([buildEvent("member"), buildEvent("work")]);
  await vi.runAllTimersAsync();
  expect(published).toEqual(["0 a template", "0 a work", "600 a binding,member,work", "2000 b work"]);
});

it.each([
  [0, [100, 100, 50]],
  [25_000, range(125).map(() => 2)],
])("keeps every batch within one billed event, with objects of %i bytes", async (byteCount, expectedCounts) => {
  const details = [];
  const { batcher } = createBatcher((detail) => details.push(detail));
  await batcher.publish(range(250).map(() => buildEvent("binding", { object: "x".repeat(byteCount) })));
  await batcher.close();
  expect(details.map(({ changes }) => changes.length)).toEqual(expectedCounts);
  expect(Math.max(...details.map((detail) => JSON.stringify(detail).length))).toBeLessThan(60_000);
});

it("retries a rejected batch, and meanwhile rejects the changes of that plane alone", async () => {
  let isFailing = true;
  const { batcher, published } = createBatcher(({ controlPlane }) =>
    isFailing && controlPlane === "a" ? Promise.reject(new Error("denied")) : undefined,
  );
  await batcher.publish([buildEvent("member")]);
  await vi.advanceTimersByTimeAsync(500);
  await expect(batcher.publish([buildEvent("work")])).rejects.toThrow("denied");
  await batcher.publish([buildEvent("work", { controlPlane: "b" })]);
  isFailing = false;
  await batcher.close();
  expect(published).toEqual(["500 b work", "500 a member"]);
});
