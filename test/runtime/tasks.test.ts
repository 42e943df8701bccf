import { afterEach, describe, expect, it, vi } from "vitest";
import { mergeTasks } from "../../shared/api/messages/task.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { createFunctionHandler } from "../support/sqs.ts";

function buildTask(observedAt: number, resourceVersion?: string, fields = {}) {
  const object = resourceVersion && { metadata: { name: "a", resourceVersion } };
  const ref = { apiVersion: "v1", kind: "Thing", name: "a" };
  return { version: 1, controlPlane: "p", step: "step", ref, observedAt, object, marks: {}, ...fields };
}

describe("merging two tasks, in either order,", () => {
  const mergeBothWays = (first, second) => [mergeTasks(first, second), mergeTasks(second, first)];

  it.each([
    ["suspend and resume in one millisecond", buildTask(5, "9"), buildTask(5, "10"), "10"],
    ["successive edits", buildTask(5, "9"), buildTask(6, "10"), "10"],
    ["a clock that stepped back, or a restore", buildTask(6, "9"), buildTask(5, "10"), undefined],
    ["an edit and a deletion in one millisecond", buildTask(5, "9"), buildTask(5), undefined],
    ["an edit, then a reference", buildTask(5, "9"), buildTask(6), undefined],
    ["a timer, then an edit", buildTask(5), buildTask(6, "9"), "9"],
    [
      "a deletion whose timestamp is too early",
      buildTask(5, undefined, { marks: { Thing: "10" } }),
      buildTask(6, "9", { marks: { Thing: "9" } }),
      undefined,
    ],
  ])("keeps no stale object: %s", (_, first, second, expected) => {
    for (const { object } of mergeBothWays(first, second)) expect(object?.metadata.resourceVersion).toBe(expected);
  });

  it.each([
    [5, { A: "9", B: "4" }, { A: "10", B: "3" }, { A: "10", B: "4" }],
    [5, { A: "9" }, {}, {}],
    [6, { A: "9" }, undefined, undefined],
    [6, { A: "90" }, { A: "9", relistedAt: "6" }, { A: "9", relistedAt: "6" }],
  ])("keeps the higher minimum resourceVersions: at %i, %j and %j", (observedAt, firstMarks, secondMarks, expected) => {
    const tasks = [buildTask(5, "1", { marks: firstMarks }), buildTask(observedAt, "1", { marks: secondMarks })];
    for (const { marks } of mergeBothWays(...tasks)) expect(marks).toEqual(expected);
  });
});

describe("a failing task on SQS", () => {
  afterEach(() => void vi.useRealTimers());

  /** Delivers one message and its successors, as SQS does with `maxReceiveCount` 10. */
  async function deliverUntilDone(task, step) {
    let [message, receiveCount, nextTask] = [task, 0, undefined];
    const handler = createFunctionHandler(
      { name: "f", triggers: [], steps: { step } },
      {
        loadPlane: async () => ({ kube: { connection: {}, delete: async () => {} }, settings: defaultSettings }),
        log: { warn() {} },
        send: async ([sent]) => {
          nextTask = sent.task;
        },
      },
    );
    while (receiveCount < 10) {
      const failedIndexes = await handler([message], { receiveCount: ++receiveCount });
      if (!failedIndexes.length && !nextTask) return "succeeded";
      vi.setSystemTime(nextTask?.notBefore ?? Date.now() + 1000 * Math.min(300, 2 ** receiveCount));
      if (nextTask) [message, receiveCount, nextTask] = [nextTask, 0, undefined];
    }
    return "dead letter";
  }

  it.each([3, 30, 110])("is retried at most 5 minutes apart while it is denied for %i minutes", async (minutes) => {
    vi.useFakeTimers({ now: 0 });
    const attemptTimes: number[] = [];
    const step = vi.fn(async () => {
      if (attemptTimes.push(Date.now()) && Date.now() < minutes * 60_000) throw new Error("denied");
    });
    expect(await deliverUntilDone(buildTask(0, "1"), step)).toBe("succeeded");
    expect(Math.max(...attemptTimes.slice(1).map((time, index) => time - attemptTimes[index]))).toBeLessThan(300_001);
    expect(step.mock.lastCall[0]).not.toHaveProperty("object");
  });

  it("becomes a dead letter only after two resyncs have started tasks of their own", async () => {
    vi.useFakeTimers({ now: 0 });
    expect(await deliverUntilDone(buildTask(0), () => Promise.reject(new Error("denied")))).toBe("dead letter");
    expect(Date.now()).toBeGreaterThan(2 * defaultSettings.resyncPeriod);
  });

  it("becomes a dead letter soon if no step can run it", async () => {
    vi.useFakeTimers({ now: 0 });
    expect(await deliverUntilDone(buildTask(0, "1", { step: "unknown" }), vi.fn())).toBe("dead letter");
    expect(Date.now()).toBeLessThan(defaultSettings.resyncPeriod);
  });
});
