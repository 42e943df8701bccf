import { range } from "es-toolkit";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { UnreachableError } from "../../../shared/kube/transport/errors.ts";
import { SoftTimeoutError } from "../../../shared/runtime/deadline.ts";
import { createFunctionHandler } from "../../support/sqs.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const sleep = (delayMs: number) => new Promise<undefined>((resolve) => setTimeout(resolve, delayMs));
const buildRef = (name: string, member?: string) => ({ apiVersion: "v1", kind: "Thing", namespace: member, name });
const buildTask = (name: string, member?: string, controlPlane = "p") => ({
  version: 1,
  controlPlane,
  step: "step",
  ref: buildRef(name, member),
  observedAt: Date.now(),
});

/** `invokeHandler` returns the failed indexes and the duration. `sent` has `GROUP NAME` for each queued task. */
function createGroup(step, { group = "delivery", remainingMs = 30_000, ...definition } = {}) {
  const [sent, log] = [[], { warn: vi.fn(), error: vi.fn() }];
  const kube = new KubeClient({
    openStream: () => new Promise(() => {}),
    readText: async () => "{}",
  } as never);
  const handler = createFunctionHandler(
    { name: "f", triggers: [], steps: { step }, getPartition: ({ ref }) => ref.namespace, ...definition },
    {
      loadPlane: async () => ({ kube, settings: defaultSettings }),
      send: async (tasks) => void sent.push(...tasks.map((queued) => `${queued.group} ${queued.task.ref.name}`)),
      log,
    },
    { group: group as never },
  );
  async function invokeHandler(messages: unknown[]) {
    const startTime = Date.now();
    let result: { failedIndexes: number[]; durationMs: number } | undefined;
    void handler(messages, { remainingMs }).then((failedIndexes) => {
      result = { failedIndexes, durationMs: Date.now() - startTime };
    });
    await vi.advanceTimersByTimeAsync(0);
    while (!result) await vi.advanceTimersToNextTimerAsync();
    return result;
  }
  return { invokeHandler, sent, log };
}

it("a dead member's task moves to `slow` after 3 s, and its later tasks move at once", async () => {
  const startedNames: string[] = [];
  const { invokeHandler, sent, log } = createGroup(({ ref }) => {
    startedNames.push(ref.name);
    return sleep(ref.namespace === "dead" ? 60_000 : 0);
  });
  expect(await invokeHandler([buildTask("1", "dead"), buildTask("2", "ok")])).toEqual({
    failedIndexes: [],
    durationMs: 3000,
  });
  const laterTasks = [buildTask("3", "dead"), buildTask("4", "ok"), buildTask("5", "ok", "other")];
  expect((await invokeHandler(laterTasks)).durationMs).toBeLessThan(10);
  expect({ sent, startedNames }).toEqual({ sent: ["slow 1", "slow 3"], startedNames: ["1", "2", "4", "5"] });
  expect(log.warn).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(20_000);
  await invokeHandler([buildTask("6", "dead")]);
  expect(startedNames).toContain("6");
});

it("a redelivered task is still a replay after it has moved to `slow`", async () => {
  const send = vi.fn();
  const handler = createFunctionHandler(
    { name: "f", triggers: [], steps: { step: () => sleep(60_000) } },
    { loadPlane: async () => ({ settings: defaultSettings }), send, log: {} },
  );
  void handler([buildTask("1")], { receiveCount: 2 });
  await vi.advanceTimersByTimeAsync(3000);
  expect(send.mock.calls).toMatchObject([[[{ group: "slow", task: { isRetry: true, isReplay: true } }]]]);
});

it("a slow control plane's tasks move to `slow`, and another plane's do not", async () => {
  const { invokeHandler, sent } = createGroup(({ controlPlane }) => sleep(controlPlane === "slow" ? 60_000 : 0));
  await invokeHandler([buildTask("1", undefined, "slow")]);
  expect((await invokeHandler([buildTask("2", "member", "slow"), buildTask("3")])).durationMs).toBeLessThan(10);
  expect(sent).toEqual(["slow 1", "slow 2"]);
});

it("a task whose shared request another task's soft timeout aborts moves to `slow`, and has not failed", async () => {
  const abortError = new Error("The operation was aborted", { cause: new SoftTimeoutError(3000) });
  const { invokeHandler, sent, log } = createGroup(() =>
    Promise.reject(new UnreachableError("", { cause: abortError })),
  );
  await invokeHandler([buildTask("1")]);
  expect(sent).toEqual(["slow 1"]);
  expect(log.warn).not.toHaveBeenCalled();
});

it("a slow task that has begun a write is not cancelled", async () => {
  const { invokeHandler, sent } = createGroup((_, { kube }) => {
    void kube.request({ method: "POST", path: "/things" }).catch(() => {});
    return sleep(5000);
  });
  expect(await invokeHandler([buildTask("1", "member")])).toEqual({ failedIndexes: [], durationMs: 5000 });
  expect(sent).toEqual([]);
});

it.each(["delivery", "slow"])("in %s, a member whose writes hang delays another by at most 3 s", async (group) => {
  const startTime = Date.now();
  let delayMs = Number.POSITIVE_INFINITY;
  const step = async ({ ref }, { kube }) => {
    if (ref.namespace === "ok") delayMs = Date.now() - startTime;
    else await Promise.all([kube.request({ method: "POST", path: "/things" }), sleep(20_000)]);
  };
  const blockedTasks = range(40).map((index) => buildTask(String(index), "hanging"));
  await createGroup(step, { group }).invokeHandler([...blockedTasks, buildTask("last", "ok")]);
  expect(delayMs).toBeLessThan(3100);
});

it("a task that exceeds the deadline of `slow` moves to `collection`, and one that fails stays", async () => {
  const step = ({ ref }) => (ref.name === "long" ? sleep(100_000) : Promise.reject(new Error("refused")));
  const { invokeHandler, sent } = createGroup(step, { group: "slow", remainingMs: 60_000 });
  expect((await invokeHandler([buildTask("long"), buildTask("failing")])).failedIndexes).toEqual([]);
  expect(sent).toEqual(["slow failing", "collection long"]);
});

it("the tasks that cannot start in time are queued again, and none is lost", async () => {
  const completedNames: string[] = [];
  const { invokeHandler, sent } = createGroup(({ ref }) => sleep(2000).then(() => void completedNames.push(ref.name)));
  const { durationMs } = await invokeHandler(range(200).map((index) => buildTask(String(index))));
  expect(durationMs).toBeLessThan(10_000);
  expect([...completedNames, ...sent.map((entry) => entry.replace("delivery ", ""))]).toEqual(range(200).map(String));
});

it.each([
  [10, 11, 0],
  [11, 1, 11],
])("a fan-out to %i tasks runs %i steps and queues %i", async (taskCount, runCount, sentCount) => {
  const step = vi.fn(async ({ ref }, context) => {
    if (ref.name === "all") for (const index of range(taskCount)) context.enqueue("step", buildRef(String(index)));
  });
  const { invokeHandler, sent } = createGroup(step);
  await invokeHandler([buildTask("all")]);
  expect([step.mock.calls.length, sent.length]).toEqual([runCount, sentCount]);
});

it("a step with a group of its own is forwarded there", async () => {
  const step = vi.fn();
  const { invokeHandler, sent } = createGroup(step, { stepGroups: { step: "collection" } } as never);
  await invokeHandler([buildTask("1")]);
  expect([sent, step.mock.calls]).toEqual([["collection 1"], []]);
});

it("an invalid change or a failing task affects no other change of its batch", async () => {
  const step = vi.fn(async ({ ref }) => (ref.name === "failing" ? Promise.reject(new Error("refused")) : undefined));
  const triggers = [{ watch: { name: "thing", types: [] }, step: "step" }];
  const { invokeHandler, sent, log } = createGroup(step, { group: "background", triggers } as never);
  const changes = ["failing", 5, "valid"].map((name) => ({
    ...buildTask(name as string),
    watch: "thing",
    type: "added",
    parts: [],
    marks: {},
  }));
  expect((await invokeHandler([{ "detail-type": "Objects Changed", detail: { changes } }])).failedIndexes).toEqual([]);
  expect(step.mock.calls.map(([{ ref }]) => ref.name)).toEqual(["failing", "valid"]);
  expect([sent, log.error.mock.calls.length]).toEqual([["background failing"], 1]);
});
