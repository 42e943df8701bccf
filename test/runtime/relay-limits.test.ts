import { range } from "es-toolkit";
import { expect, it, onTestFinished, vi } from "vitest";
import { Relay } from "../../infra/relay/relay.ts";
import { secrets } from "../../shared/api/builtin.ts";
import { splitChange } from "../../shared/api/messages/change-pages.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { WATCH_BYTES } from "../../shared/kube/limits/limits.ts";
import { getMaxPoolBytes, PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { startMockServer } from "../support/mock-server.ts";
import { waitForAssertion, waitUntil } from "../support/waiting.ts";

const buildObject = (name: string, fields = {}) => ({ metadata: { name, resourceVersion: "1" }, ...fields });

/** Relays one list of `items`, with `freeBytes` left of the plane's memory for watches. */
async function startRelay(items: object[], freeBytes: number) {
  const discoveryPaths = new Set<string>();
  const server = await startMockServer(({ url }, response) => {
    if (url.includes("watch=true")) return response.flushHeaders();
    if (url.includes("/secrets")) return response.end(JSON.stringify({ items, metadata: { resourceVersion: "1" } }));
    if (url.endsWith("/v1")) discoveryPaths.add(url);
    response.writeHead(404).end();
  });
  const kube = new KubeClient(new Connection({ server: server.url, credentials: () => ({}) }));
  const budget = new PlaneBudget();
  budget.watchMemory.reserve(getMaxPoolBytes() - freeBytes);
  const watches = [
    {
      name: "secret",
      server: "plane",
      types: [secrets],
      ownFields: [{ name: "data", read: ({ data }) => data }],
      getOwner: ({ owner }) => owner,
      listWatchRequests: ({ requests }) => requests,
    },
    { name: "template", server: "plane", types: [] },
  ];
  const changes = [];
  const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const relay = new Relay({
    functions: [{ triggers: watches.map((watch) => ({ watch, step: "step" })) }],
    log,
    publish: async (events) => void changes.push(...events.flatMap(({ detail }) => splitChange(detail))),
  });
  relay.add({ name: "p", settings: defaultSettings, kube, host: kube, budget });
  onTestFinished(() => {
    relay.stop();
    budget.close();
    server.close();
  });
  return { relay, changes, log, budget, discoveryPaths };
}

it("publishes what fits in the plane's memory, and the rest once memory is released", async () => {
  const names = range(100).map(String);
  const { relay, changes, log, budget } = await startRelay(
    names.map((name) => buildObject(name)),
    10_000,
  );
  await waitForAssertion(() =>
    expect(log.warn).toHaveBeenCalledWith(expect.stringMatching(/watches need/), expect.anything()),
  );
  expect(changes.length).toBeGreaterThan(0);
  expect(changes.length).toBeLessThan(names.length);
  expect(relay.getServingError("p")).toMatch(/watches need/);
  budget.watchMemory.release(100_000);
  await waitForAssertion(() => expect(new Set(changes.map(({ ref }) => ref.name))).toEqual(new Set(names)));
});

it("starts only the watches that fit, and logs the limit once", async () => {
  const requests = range(50).map((index) => ({ watch: "template", apiVersion: `group${index}/v1`, kind: "Thing" }));
  const { relay, log, discoveryPaths } = await startRelay([buildObject("a", { requests })], 3.5 * WATCH_BYTES);
  await waitUntil(() => discoveryPaths.size >= 3);
  expect([discoveryPaths.size, log.error.mock.calls.length]).toEqual([3, 1]);
  expect(relay.getServingError("p")).toMatch(/some kinds are not watched/);
});

it("copies no oversized name into an event", async () => {
  const longName = "x".repeat(100_000);
  const items = [buildObject(longName), buildObject("a", { owner: { name: longName } })];
  const { relay, changes } = await startRelay(items, 10_000);
  await waitUntil(() => relay.isSynced);
  expect(changes.map(({ ref, owner }) => [ref.name, owner])).toEqual([["a", undefined]]);
});
