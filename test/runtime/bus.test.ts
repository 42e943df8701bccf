import { setImmediate as nextImmediate } from "node:timers/promises";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { retryFailedRecords } from "../../infra/entrypoints/lambda/task-queue.ts";
import { BacklogMonitor } from "../../infra/entrypoints/process/bus/backlog-monitor.ts";
import { MemoryBus } from "../../infra/entrypoints/process/bus/memory-bus.ts";
import { WorkQueue } from "../../infra/entrypoints/process/bus/work-queue.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { createFunctionHandler } from "../support/sqs.ts";

const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
const kube = { delete: async () => {}, connection: { lacksAccess: false } };
const loadPlane = async (name: string) => ({ name, kube, settings: defaultSettings });
const watch = { name: "thing" };
const sleep = (durationMs: number) => new Promise((resolve) => setTimeout(resolve, durationMs));

function buildEvent(name: string, fields = {}) {
  const ref = { apiVersion: "v1", kind: "Thing", name };
  const detail = {
    version: 1,
    controlPlane: "p",
    watch: "thing",
    type: "modified",
    parts: ["spec"],
    ref,
    observedAt: Date.now(),
    marks: {},
    ...fields,
  };
  return { source: "flotilla.relay", "detail-type": "Object Changed", detail };
}

const buildEvents = (length: number) => Array.from({ length }, (_, index) => buildEvent(`e${index}`));

const buildFunction = (step, fields = {}, trigger = {}) => ({
  name: "f",
  triggers: [{ watch, fields: [{ name: "spec" }], step: "s", ...trigger }],
  steps: { s: step },
  ...fields,
});

async function runBus(functions, events, durationMs = 1000) {
  const bus = new MemoryBus({ functions, loadPlane, log });
  await bus.publish(events);
  await vi.advanceTimersByTimeAsync(durationMs);
  return bus;
}

const listTaskNames = (step) => step.mock.calls.map(([task]) => task.ref.name);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe("the in-memory bus", () => {
  it("routes by pattern, and merges pending duplicates", async () => {
    const step = vi.fn();
    await runBus(
      [buildFunction(step)],
      [
        buildEvent("a"),
        buildEvent("a"),
        buildEvent("b", { parts: ["status"] }),
        buildEvent("a", { controlPlane: "q" }),
      ],
    );
    expect(step.mock.calls.map(([task]) => `${task.controlPlane}/${task.ref.name}`)).toEqual(["p/a", "q/a"]);
  });

  it("sets `isRetry` on the task that follows a failure", async () => {
    const step = vi.fn().mockRejectedValueOnce(new Error("refused"));
    await runBus([buildFunction(step)], [buildEvent("a")]);
    expect(step.mock.calls.map(([task]) => task.isRetry)).toEqual([undefined, true]);
  });

  it("shares an event's object between functions, and lets no step mutate it", async () => {
    const object = { metadata: { name: "a" }, spec: { ports: [80] } };
    const mutatingStep = vi.fn(async (task) => void task.object.spec.ports.push(443));
    const readingStep = vi.fn();
    await runBus([buildFunction(mutatingStep), buildFunction(readingStep)], [buildEvent("a", { object })], 10);
    expect(mutatingStep.mock.settledResults[0].value).toBeInstanceOf(TypeError);
    expect(readingStep.mock.lastCall[0].object).toBe(object);
    expect(object.spec.ports).toEqual([80]);
  });

  it("drops a task whose ref is invalid, and strips unknown keys from a valid one", async () => {
    const step = vi.fn();
    const ref = { apiVersion: "v1", kind: "Owner", name: "a" };
    const events = [
      { ...ref, name: 1 },
      { ...ref, uid: "1" },
    ].map((owner) => buildEvent("a", { owner }));
    await runBus([buildFunction(step, {}, { getObjectRef: ({ owner }) => owner })], events);
    expect(step.mock.calls.map(([task]) => task.ref)).toEqual([ref]);
    expect(log.error).toHaveBeenLastCalledWith("dropped a task with an invalid ref", expect.anything());
  });

  it("runs different objects concurrently, and one object's tasks sequentially", async () => {
    const step = vi.fn(() => sleep(100).then(() => undefined));
    const bus = await runBus([buildFunction(step)], [buildEvent("a"), buildEvent("b")], 10);
    await bus.publish([buildEvent("a")]);
    await vi.advanceTimersByTimeAsync(50);
    expect(listTaskNames(step)).toEqual(["a", "b"]);
    await vi.advanceTimersByTimeAsync(100);
    expect(listTaskNames(step)).toEqual(["a", "b", "a"]);
  });

  it("fires a timer on time, beyond the queue's maximum delay", async () => {
    const step = vi.fn().mockReturnValueOnce({ at: Date.now() + 2_000_000 });
    await runBus([buildFunction(step)], [buildEvent("a")], 1_999_000);
    expect(step).toHaveBeenCalledTimes(1);
    await vi.advanceTimersByTimeAsync(2000);
    expect(step).toHaveBeenCalledTimes(2);
  });

  it("ends a chain of timers after two resync periods", async () => {
    const step = vi.fn(() => ({ at: Date.now() + 600_000 }));
    await runBus([buildFunction(step)], [buildEvent("a")], 24 * 3_600_000);
    expect(step.mock.calls.length).toBeLessThanOrEqual(14);
    expect(step.mock.calls.length).toBeGreaterThanOrEqual(12);
  });

  it("retries a failure with a capped backoff until it succeeds, and blocks no other task", async () => {
    const recoversAt = Date.now() + 1_800_000;
    const attemptTimes: number[] = [];
    const step = vi.fn(async ({ ref }) => {
      if (ref.name === "bad" && attemptTimes.push(Date.now()) && Date.now() < recoversAt) throw new Error("denied");
    });
    await runBus(
      [buildFunction(step)],
      [buildEvent("bad", { object: { metadata: { name: "bad" } } }), buildEvent("good")],
      1000,
    );
    expect(listTaskNames(step).filter((name) => name === "good")).toHaveLength(1);
    // The delays are 100, 200, 400 and 800 ms, less up to half for jitter.
    expect(attemptTimes.length).toBeOneOf([4, 5]);
    await vi.advanceTimersByTimeAsync(3_600_000);
    expect(attemptTimes.filter((time) => time >= recoversAt)).toHaveLength(1);
    const intervals = attemptTimes.slice(1).map((time, index) => time - attemptTimes[index]);
    expect(Math.max(...intervals)).toBeLessThan(31_000);
    expect(Math.min(...intervals.slice(10))).toBeGreaterThanOrEqual(14_900);
    expect(step.mock.lastCall[0].object).toBeUndefined();
  });

  it("bounds the number of tasks that it retries", async () => {
    log.error.mockClear();
    const handler = async (deliveries) => deliveries.map(() => false);
    // Only the queue's own immediates are run, so no retry fires before every task has failed.
    vi.useRealTimers().useFakeTimers({ toFake: ["setTimeout"] });
    const queue = new WorkQueue({ fn: buildFunction(vi.fn()), handler, backlogMonitor: new BacklogMonitor(), log });
    for (const { detail } of buildEvents(20_003)) queue.add({ ...detail, step: "s" });
    while (queue.pendingCount + queue.runningCount > 0) await nextImmediate();
    expect(log.error).toHaveBeenCalledTimes(3);
  });

  it("drops large inline objects once there is a backlog", async () => {
    const step = vi.fn();
    const buildSizedEvents = (prefix, length) =>
      buildEvents(300).map((_, index) =>
        buildEvent(prefix + index, { object: { metadata: { name: "a" }, data: "x".repeat(length) } }),
      );
    await runBus([buildFunction(step)], [...buildSizedEvents("large", 10_000), ...buildSizedEvents("small", 10)]);
    const referenceNames = step.mock.calls.filter(([{ object }]) => !object).map(([{ ref }]) => ref.name);
    expect(referenceNames).toEqual(Array.from({ length: 99 }, (_, index) => `large${201 + index}`));
  });

  it("gives a task behind a backlog the newest of its merged objects, whole", async () => {
    const step = vi.fn();
    const buildObject = (resourceVersion) => ({ metadata: { name: "a", resourceVersion }, data: { resourceVersion } });
    const duplicates = ["1", "3", "2"].map((version) =>
      buildEvent("merged", { object: buildObject(version), observedAt: 1 }),
    );
    await runBus([buildFunction(step)], [...buildEvents(100), ...duplicates]);
    const tasks = step.mock.calls.map(([task]) => task).filter(({ ref }) => ref.name === "merged");
    expect(tasks.map(({ object }) => object)).toEqual([buildObject("3")]);
  });

  it("does not let a blocked partition delay another", async () => {
    const step = vi.fn(({ ref }) => (ref.name.startsWith("slow") ? sleep(60_000).then(() => undefined) : undefined));
    const slowEvents = Array.from({ length: 300 }, (_, index) => buildEvent(`slow${index}`));
    await runBus(
      [buildFunction(step, { getPartition: ({ ref }) => ref.name.slice(0, 4) })],
      [...slowEvents, buildEvent("fast")],
    );
    expect(listTaskNames(step)).toContain("fast");
  });

  it("runs a foreground backlog before background tasks", async () => {
    const order: string[] = [];
    const createRecordingStep = (name) => () => sleep(10).then(() => void order.push(name));
    await runBus(
      [
        buildFunction(createRecordingStep("report"), {}, { background: true }),
        buildFunction(createRecordingStep("deliver")),
      ],
      buildEvents(200),
    );
    expect(order).toEqual([...Array(200).fill("deliver"), ...Array(200).fill("report")]);
  });

  it("runs an aggregator after the other background tasks", async () => {
    const order: string[] = [];
    const createRecordingStep = (name) => () => sleep(10).then(() => void order.push(name));
    const background = { background: true };
    const functions = [
      buildFunction(createRecordingStep("sum"), { isAggregator: true }, background),
      buildFunction(createRecordingStep("report"), {}, background),
    ];
    await runBus(functions, buildEvents(100));
    expect(order).toEqual([...Array(100).fill("report"), ...Array(100).fill("sum")]);
  });

  it("runs a change's delivery and status report before a resync that was queued earlier", async () => {
    const order: string[] = [];
    const step = ({ ref }) => sleep(10).then(() => void order.push(ref.name));
    const trigger = { watch: { ...watch, cache: {} } };
    const functions = [buildFunction(step, {}, trigger), buildFunction(step, {}, { ...trigger, background: true })];
    const resyncs = buildEvents(1000).map(({ detail }) => buildEvent(detail.ref.name, { type: "resync" }));
    const bus = await runBus(functions, resyncs, 15);
    const finishedCount = order.length;
    await bus.publish([buildEvent("e999")]);
    await vi.advanceTimersByTimeAsync(1000);
    expect(order).toHaveLength(2000);
    // Only the 80 tasks that had started finish first.
    expect(order.lastIndexOf("e999")).toBe(finishedCount + 81);
  });

  it("does not let one function's resync delay another's", async () => {
    const [deliver, report] = [0, 1].map(() => vi.fn(() => sleep(100).then(() => undefined)));
    const trigger = { watch: { ...watch, cache: {} } };
    const functions = [
      buildFunction(deliver, {}, trigger),
      buildFunction(report, { isAggregator: true }, { ...trigger, background: true }),
    ];
    await runBus(
      functions,
      buildEvents(1000).map(({ detail }) => buildEvent(detail.ref.name, { type: "resync" })),
      500,
    );
    expect(deliver.mock.calls.length).toBeLessThan(1000);
    expect(report).toHaveBeenCalledTimes(deliver.mock.calls.length);
  });

  it("runs a few overdue background tasks during a long backlog, even their own function's", async () => {
    const [report, deliver] = [0, 1].map(() => vi.fn(() => sleep(450).then(() => undefined)));
    const triggers = [
      { watch, step: "report", background: true },
      { watch, step: "deliver" },
    ];
    await runBus([buildFunction(undefined, { triggers, steps: { report, deliver } })], buildEvents(2400), 19_000);
    expect(report).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(5000);
    expect(report.mock.calls.length).toBeGreaterThan(10);
    expect(report.mock.calls.length).toBeLessThan(30);
  });

  it("reports other functions' backlog to a step, but not its own function's", async () => {
    const results = new Set<boolean>();
    const probingFunction = buildFunction((_, context) =>
      sleep(10).then(() => void results.add(context.hasOtherTasks())),
    );
    await runBus([probingFunction], buildEvents(100));
    expect([...results]).toEqual([false]);
    await runBus([probingFunction, buildFunction(() => sleep(100).then(() => undefined))], buildEvents(100));
    expect(results).toContain(true);
  });

  it("applies backpressure to a publisher when a queue is full", async () => {
    const bus = new MemoryBus({ functions: [buildFunction(() => sleep(100).then(() => undefined))], loadPlane, log });
    const published = vi.fn();
    void bus.publish(buildEvents(5200)).then(published);
    await vi.advanceTimersByTimeAsync(150);
    expect(published).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1000);
    // The publisher waits on a timer of node:timers/promises, which is not faked.
    await vi.waitFor(() => expect(published).toHaveBeenCalled(), { timeout: 10_000 });
  });
});

describe("the Lambda handler", () => {
  async function listFailedRecordIds(step, bodies, { remainingMs = 10_000, middlewares = [], ...host } = {}) {
    const handler = createFunctionHandler(
      buildFunction(step),
      { loadPlane, log, ...host },
      { outerMiddlewares: middlewares },
    );
    const result = handler(bodies, { remainingMs });
    await vi.advanceTimersByTimeAsync(9000);
    return (await result).map((index) => `m${index}`);
  }

  it("fails only the records that it cannot read", async () => {
    expect(await listFailedRecordIds(vi.fn(), [buildEvent("a"), "{", buildEvent("b", { version: 2 }), "null"])).toEqual(
      ["m1", "m2", "m3"],
    );
  });

  it("starts no task if the invocation has no time left", async () => {
    const step = vi.fn();
    expect(await listFailedRecordIds(step, [buildEvent("a")], { remainingMs: 3000 })).toEqual(["m0"]);
    expect(step).not.toHaveBeenCalled();
  });

  it("shortens the visibility timeout of the failed records, also after an exception", async () => {
    const queue = { shortenVisibilityTimeout: vi.fn(async (records) => records.map(({ messageId }) => messageId)) };
    const middlewares = [retryFailedRecords(queue, log)];
    const recordTask = vi.fn();
    await listFailedRecordIds(vi.fn(), [buildEvent("a"), "{"], { middlewares, recordTask });
    recordTask.mockImplementation(() => JSON.parse("{"));
    await listFailedRecordIds(vi.fn(), [buildEvent("a"), buildEvent("b")], { middlewares, recordTask });
    expect(queue.shortenVisibilityTimeout.mock.settledResults.map(({ value }) => value)).toEqual([["1"], ["0", "1"]]);
  });

  it("fails the records of a control plane whose output could not be sent", async () => {
    const step = async ({ ref }) => (ref.name === "timed" ? { at: Date.now() + 1 } : undefined);
    expect(
      await listFailedRecordIds(step, [buildEvent("plain", { controlPlane: "other" }), buildEvent("timed")], {
        send: () => Promise.reject(new Error("no")),
      }),
    ).toEqual(["m1"]);
  });

  it("retries a conflict without the task's object and marks", async () => {
    const step = vi.fn().mockRejectedValueOnce(new ApiError("PUT", 409));
    expect(await listFailedRecordIds(step, [buildEvent("a", { object: { metadata: { name: "a" } } })])).toEqual([]);
    expect(step.mock.calls.map(([{ object, marks }]) => [Boolean(object), Boolean(marks)])).toEqual([
      [true, true],
      [false, false],
    ]);
  });
});
