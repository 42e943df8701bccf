import { once } from "node:events";
import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { listAndWatch } from "../../infra/relay/list-watch.ts";
import { namespaces } from "../../shared/api/builtin.ts";
import type { Request } from "../../shared/kube/transport/connection.ts";
import { waitForAssertion, waitUntil } from "../support/waiting.ts";

const BOOKMARK = `${JSON.stringify({ type: "BOOKMARK", object: { metadata: { resourceVersion: "2" } } })}\n`;

/** Runs a watch on a server whose streams the test ends. Only `Date` is fake. */
async function startWatch(usesLongWatches: boolean) {
  vi.useFakeTimers({ toFake: ["Date"] });
  const watches: { timeoutSeconds: number; request: Request; stream: PassThrough }[] = [];
  const page = { items: [], resourceVersion: "9" };
  const kube = {
    readPage: async () => page,
    readPages: () => [page],
    connection: {
      async openStream(request: Request) {
        const stream = new PassThrough();
        watches.push({ timeoutSeconds: Number(/timeoutSeconds=(\d+)/.exec(request.path)[1]), request, stream });
        return stream;
      },
    },
  };
  const controller = new AbortController();
  onTestFinished(() => {
    controller.abort();
    watches.at(-1).stream.end();
  });
  const [onListed, onEvents, onError] = [vi.fn(async () => {}), vi.fn(async () => {}), vi.fn()];
  const resolveSource = async () => ({ kube, type: namespaces }) as never;
  void listAndWatch({
    resolveSource,
    onPage: async () => {},
    onListed,
    onEvents,
    onError,
    usesLongWatches,
    signal: controller.signal,
  });
  await waitUntil(() => watches.length === 1, { intervalMs: 1 });
  return { watches, onListed, onEvents, onError };
}

it.each([
  [false, 30],
  [true, 600],
])("with usesLongWatches=%s, a watch may last %i s", async (usesLongWatches, expectedSeconds) => {
  const [{ timeoutSeconds, request }] = (await startWatch(usesLongWatches)).watches;
  expect(timeoutSeconds).toBe(expectedSeconds);
  expect(request.timeoutMs).toBeGreaterThan(expectedSeconds * 1000);
});

it.each([
  ["at its timeout", 600, false, 600, 1],
  ["early, just after a bookmark", 60, true, 600, 1],
  ["early and in silence, as behind a proxy with an idle timeout", 60, false, 30, 2],
])("a long watch that ends %s", async (_name, endSeconds, hasBookmark, expectedSeconds, expectedListCount) => {
  const { watches, onListed, onEvents } = await startWatch(true);
  vi.setSystemTime(Date.now() + endSeconds * 1000);
  watches[0].stream.end(hasBookmark ? BOOKMARK : undefined);
  await waitUntil(() => watches.length === 2, { intervalMs: 1 });
  expect(onEvents).toHaveBeenCalledTimes(Number(hasBookmark));
  expect(watches[1].timeoutSeconds).toBe(expectedSeconds);
  expect(onListed).toHaveBeenCalledTimes(expectedListCount);
});

it("a long watch that has had a bookmark times out after 90 s without data", async () => {
  const { watches, onError } = await startWatch(true);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  watches[0].stream.write(BOOKMARK);
  await setImmediate();
  await vi.advanceTimersByTimeAsync(89_000);
  expect(onError).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1000);
  await waitForAssertion(() => expect(String(onError.mock.lastCall)).toMatch(/no data for timeoutMs=90000/));
});

it("a long watch fails if its response does not begin within idleTimeoutMs", async () => {
  const openStream = ({ signal }: Request) => once(signal, "abort").then(() => Promise.reject(signal.reason));
  const kube = { readPages: () => [{ items: [], resourceVersion: "9" }], connection: { openStream } };
  const controller = new AbortController();
  const onError = vi.fn(() => controller.abort());
  await listAndWatch({
    resolveSource: async () => ({ kube, type: namespaces }) as never,
    onPage: async () => {},
    onEvents: async () => {},
    onError,
    usesLongWatches: true,
    idleTimeoutMs: 5,
    signal: controller.signal,
  });
  expect(onError).toHaveBeenCalledOnce();
});
