import { range } from "es-toolkit";
import { afterEach, describe, expect, it, vi } from "vitest";
import { PlaneRun } from "../../infra/entrypoints/lambda/plane-run.ts";
import { SlowPartitions } from "../../infra/entrypoints/lambda/slow-partitions.ts";
import { MemoryBus } from "../../infra/entrypoints/process/bus/memory-bus.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { recordWriteAttempt } from "../../shared/kube/client.ts";
import { getRequestScope } from "../../shared/kube/limits/request-scope.ts";
import { MAX_RERUN_COUNT, PendingCallError } from "../../shared/kube/session/call-session.ts";
import { mapWithCalls } from "../../shared/repositories/webhook-calls.ts";
import { runTask } from "../../shared/runtime/run-task.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };
const plane = { name: "p", kube: { delete: async () => {}, connection: {} }, settings: defaultSettings };
const buildRef = (name: string) => ({ apiVersion: "v1", kind: "Thing", name });
const buildTask = (name: string) => ({
  version: 1,
  controlPlane: "p",
  step: "s",
  ref: buildRef(name),
  observedAt: Date.now(),
  marks: {},
});
const buildFunction = (step) => ({
  name: "f",
  triggers: [{ watch: { name: "thing" }, fields: [{ name: "spec" }], step: "s" }],
  steps: { s: step },
});

/** As a webhook's rule does. */
function getCallResult(key: string, send = async () => ({ key }), webhookName = "hook") {
  const result = getRequestScope().calls.findResult(key);
  if (!result) throw new PendingCallError([{ key, webhookName, send }]);
  return result;
}

afterEach(() => void vi.useRealTimers());

describe("a step that needs a call", () => {
  it("runs again with the result, and only its last run's tasks and every run's timers are sent", async () => {
    let runCount = 0;
    const step = async (_task, context) => {
      context.enqueue("s", buildRef(`task${++runCount}`));
      if (runCount === 1) context.enqueue("s", buildRef("timer"), { notBefore: Date.now() + 1000 });
      context.enqueue("s", buildRef(getCallResult("result").key));
    };
    const { tasks } = await runTask(buildFunction(step), buildTask("a"), { plane, log });
    expect(tasks.map(({ ref }) => ref.name)).toEqual(["task2", "result", "timer"]);
  });

  it.each([undefined, 0])("continues as a retry after a write, with maxCallWaitMs=%s", async (maxCallWaitMs) => {
    const step = vi.fn(async () => {
      recordWriteAttempt();
      getCallResult("a");
    });
    const task = { ...buildTask("a"), object: { metadata: {} } };
    const { deferral } = await runTask(buildFunction(step), task, { plane, log, maxCallWaitMs });
    const continuation = maxCallWaitMs === 0 ? deferral.task : step.mock.calls[1][0];
    expect(continuation).toMatchObject({ isRetry: true, object: undefined, marks: undefined });
  });

  it("computes each of 1,000 items twice, in one run of the step", async () => {
    const compute = vi.fn((index: number) => getCallResult(String(index)));
    const step = vi.fn(async () => void (await mapWithCalls(range(1000), compute)));
    await runTask(buildFunction(step), buildTask("a"), { plane, log });
    expect([step.mock.calls.length, compute.mock.calls.length]).toEqual([1, 2000]);
  });

  it("fails if its arguments differ in every run", async () => {
    const step = vi.fn(async () => void getCallResult(String(step.mock.calls.length)));
    await expect(runTask(buildFunction(step), buildTask("a"), { plane, log })).rejects.toThrow("still pending");
    expect(step).toHaveBeenCalledTimes(MAX_RERUN_COUNT + 1);
  });
});

it("under `run`, tasks that wait for one webhook delay neither other tasks nor another webhook's", async () => {
  vi.useFakeTimers();
  const response = Promise.withResolvers<object>();
  const completedNames: string[] = [];
  const step = async ({ ref: { name } }) => {
    if (name.startsWith("slow")) getCallResult(name, () => response.promise, "slow");
    if (name === "fast") getCallResult(name);
    completedNames.push(name);
  };
  const bus = new MemoryBus({ functions: [buildFunction(step)], loadPlane: async () => plane, log });
  const names = [...range(300).map((index) => `slow${index}`), "plain", "fast"];
  const fields = { watch: "thing", type: "modified", parts: ["spec"] };
  await bus.publish(names.map((name) => ({ source: "flotilla.relay", detail: { ...buildTask(name), ...fields } })));
  await vi.advanceTimersByTimeAsync(100);
  expect(completedNames).toEqual(["plain", "fast"]);
  response.resolve({});
  await vi.advanceTimersByTimeAsync(100);
  expect(completedNames.toSorted()).toEqual(names.toSorted());
});

it("on Lambda, tasks that wait for a webhook move to `slow`, and their control plane does not", async () => {
  const waitLimit = new AbortController();
  using _timeout = vi.spyOn(AbortSignal, "timeout").mockReturnValue(waitLimit.signal);
  const send = vi.fn(async () => {
    if (send.mock.calls.length === 32) setImmediate(() => waitLimit.abort());
    const { signal } = getRequestScope();
    return new Promise((_resolve, reject) => signal.addEventListener("abort", reject));
  });
  const fn = buildFunction(async ({ ref }) => void (ref.name !== "plain" && getCallResult(ref.name, send)));
  const entries = [...range(50).map(String), "plain"].map((name) => ({ fn, task: buildTask(name), recordIndexes: [] }));
  const slowPartitions = new SlowPartitions();
  const host = { loadPlane: async () => plane, log };
  const options = { group: "delivery", functions: [fn], chainedWatches: [], host, slowPartitions, timeoutMs: 600_000 };
  const { queuedTasks } = await new PlaneRun(options).run(entries);
  expect(queuedTasks.map(({ group }) => group)).toEqual(Array(50).fill("slow"));
  // Only the tasks that had started before the first deferral have waited.
  expect(send).toHaveBeenCalledTimes(32);
  expect(slowPartitions.has(entries[0])).toBe(false);
});
