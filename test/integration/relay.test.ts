import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from "vitest";
import { listAndWatch } from "../../infra/relay/list-watch.ts";
import { Relay } from "../../infra/relay/relay.ts";
import { openLink } from "../../infra/sandbox/link.ts";
import { leases } from "../../shared/api/builtin.ts";
import { splitChange } from "../../shared/api/messages/change-pages.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { getCollectionCache } from "../../shared/repositories/collection-cache.ts";
import {
  assertConsistently,
  buildBinding,
  configMaps,
  createObject,
  executeFlotilla,
  spawnFlotilla,
  startPlane,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };
let plane: Awaited<ReturnType<typeof startPlane>>;
const cleanups: (() => unknown)[] = [];

beforeAll(async () => {
  plane = await startPlane();
});
afterEach(async () => {
  for (const cleanup of cleanups.splice(0)) await cleanup();
});
afterAll(() => plane?.stop());

const createConfigMap = (group: string, name: string) =>
  createObject(plane.kube, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace: "default", name, labels: { group } },
    data: { a: "1" },
  });

async function createLinkedClient() {
  const link = await openLink(plane.server);
  const getCredentials = () => ({ ca: plane.ca, headers: { authorization: `Bearer ${plane.token}` } });
  cleanups.push(link.close);
  return { link, kube: new KubeClient(new Connection({ server: link.url, credentials: getCredentials })) };
}

async function startRelay(group: string, publish = async () => {}) {
  const { link, kube } = await createLinkedClient();
  const watch = {
    name: "maps",
    server: "plane",
    types: [configMaps],
    labelSelector: `group=${group}`,
    ownFields: [{ name: "data", read: ({ data }) => data }],
  };
  const publishedEvents: string[] = [];
  const relay = new Relay({
    functions: [{ triggers: [{ watch, step: "s" }] }],
    log,
    async publish(events) {
      await publish();
      const changes = events.flatMap(({ detail }) => splitChange(detail));
      publishedEvents.push(...changes.map(({ type, ref }) => `${type} ${ref.name}`));
    },
  });
  relay.add({ name: "p", settings: defaultSettings, kube, host: kube });
  cleanups.push(() => relay.stop());
  await waitUntil(() => relay.isSynced);
  return { link, publishedEvents };
}

describe("the relay", () => {
  it("shares one watch among the planes on one host, until the last plane is removed", async () => {
    const { kube } = await createLinkedClient();
    const streamSpy = vi.spyOn(kube.connection, "openStream");
    const watch = { name: "maps", server: "host", types: [configMaps], labelSelector: "group=shared" };
    const publishedEvents: string[] = [];
    const relay = new Relay({
      functions: [{ triggers: [{ watch, types: ["added"], step: "s" }] }],
      log,
      publish: async (events) =>
        void publishedEvents.push(...events.map(({ detail }) => `${detail.controlPlane} ${detail.ref.name}`)),
    });
    cleanups.push(() => relay.stop());
    for (const name of ["east", "west"]) relay.add({ name, settings: defaultSettings, kube: plane.kube, host: kube });
    await waitUntil(() => relay.isSynced);
    await createConfigMap("shared", "for-both");
    await waitUntil(() => publishedEvents.length === 2);
    relay.remove("east");
    await createConfigMap("shared", "for-west");
    await waitForAssertion(() => expect(publishedEvents).toEqual(["east for-both", "west for-both", "west for-west"]));
    expect(streamSpy.mock.calls.filter(([{ path }]) => path.includes("watch=true"))).toHaveLength(1);
  });

  it("publishes existing objects, then only changes of watched fields, and resumes after a disconnection", async () => {
    const firstConfigMap = await createConfigMap("resume", "first");
    const { link, publishedEvents } = await startRelay("resume");
    await updateObject(plane.kube, configMaps, firstConfigMap.metadata, (configMap) =>
      Object.assign(configMap.metadata, { annotations: { unwatched: "value" } }),
    );
    await updateObject(plane.kube, configMaps, firstConfigMap.metadata, (configMap) =>
      Object.assign(configMap, { data: { a: "2" } }),
    );
    await waitUntil(() => publishedEvents.length === 2);
    link.disconnect();
    await createConfigMap("resume", "second");
    link.restore();
    await waitForAssertion(() => expect(publishedEvents).toEqual(["resync first", "modified first", "added second"]));
  });

  it("relists when its resourceVersion has expired, and publishes the deletions that it missed", async () => {
    const [deletedConfigMap] = [await createConfigMap("expired", "missed"), await createConfigMap("expired", "kept")];
    const { link, publishedEvents } = await startRelay("expired");
    await waitUntil(() => publishedEvents.length === 2);
    link.disconnect();
    await plane.kube.delete(configMaps, deletedConfigMap);
    await createConfigMap("expired", "new");
    // A restarted server's watch cache begins after the relay's resourceVersion, so it responds with 410.
    await plane.restart();
    link.restore();
    await waitForAssertion(() => expect(publishedEvents.slice(2).toSorted()).toEqual(["added new", "deleted missed"]));
  });

  it("drops no event while publishing fails", async () => {
    const publish = vi.fn(async () => {});
    const { publishedEvents } = await startRelay("rejected", publish);
    publish.mockRejectedValueOnce(new Error("no")).mockRejectedValueOnce(new Error("no"));
    await createConfigMap("rejected", "one");
    await createConfigMap("rejected", "two");
    await waitForAssertion(() => expect(publishedEvents).toEqual(["added one", "added two"]));
  });

  it("times out on a stalled connection", async () => {
    const { link, kube } = await createLinkedClient();
    const [abortController, onError, onConnected] = [new AbortController(), vi.fn(), vi.fn()];
    cleanups.push(() => abortController.abort());
    const ignoreEvents = async () => {};
    const resolveSource = async () => ({ kube, type: configMaps });
    void listAndWatch({
      resolveSource,
      onPage: ignoreEvents,
      onListed: ignoreEvents,
      onEvents: ignoreEvents,
      onError,
      onConnected,
      idleTimeoutMs: 2000,
      signal: abortController.signal,
    });
    await waitUntil(() => onConnected.mock.calls.length > 0);
    link.stall();
    await waitUntil(() => onError.mock.calls.length > 0, { timeoutMs: 10_000 });
  });
});

describe("a cached collection", () => {
  it("sends no request if it satisfies the task's minimum resourceVersion, and refreshes for a newer one", async () => {
    const { kube } = await createLinkedClient();
    const names = Array.from({ length: 25 }, (_, index) => `cached-${index}`);
    const [lastConfigMap] = (await Promise.all(names.map((name) => createConfigMap("cache", name)))).slice(-1);
    const requestSpy = vi.spyOn(kube.connection, "readText");
    const readCache = ({ metadata }, consistentRead = false) =>
      getCollectionCache(kube, configMaps, "default").read(
        { marks: { ConfigMap: metadata.resourceVersion } },
        consistentRead,
      );
    const snapshotBefore = await readCache(lastConfigMap);
    const updatedConfigMap = await updateObject(plane.kube, configMaps, lastConfigMap.metadata, (configMap) =>
      Object.assign(configMap, { data: { a: "2" } }),
    );
    expect(await readCache(lastConfigMap)).toBe(snapshotBefore);
    expect(requestSpy).toHaveBeenCalledTimes(1);
    const snapshotAfter = await readCache(updatedConfigMap);
    expect(snapshotAfter.find(lastConfigMap.metadata.name, "default")?.data).toEqual({ a: "2" });
    expect(snapshotAfter.find("cached-0", "default")).toBe(snapshotBefore.find("cached-0", "default"));
    expect(await readCache(updatedConfigMap, true)).toBe(snapshotAfter);
    expect(requestSpy).toHaveBeenCalledTimes(4);
  });
});

describe("flotilla run", () => {
  it.each([
    [["--only=nothing"], 2, 'no function "nothing"'],
    [["--graceful-eviction-timeout=10"], 2, "--graceful-eviction-timeout: expected a duration"],
    [["--resource-eviction-rate=-1"], 2, "--resource-eviction-rate"],
    [["--plugins=Nothing"], 2, "Nothing"],
    [["--context=nowhere"], 2, 'no context "nowhere"'],
  ])("rejects %j with a one-line error", async (flags, expectedCode, expectedText) => {
    const result = await executeFlotilla(["run", `--kubeconfig=${plane.kubeconfig}`, ...flags]);
    expect([result.code, result.stderr.trim().split("\n")]).toEqual([
      expectedCode,
      [expect.stringContaining(expectedText)],
    ]);
  });

  it("reports an unreachable server with a one-line error", async () => {
    const { link } = await createLinkedClient();
    link.disconnect();
    const kubeconfigContent = readFileSync(plane.kubeconfig, "utf8").replace(plane.server, link.url);
    writeFileSync(`${plane.kubeconfig}.disconnected`, kubeconfigContent);
    const { code, stderr } = await executeFlotilla(["run", `--kubeconfig=${plane.kubeconfig}.disconnected`]);
    expect([code, stderr.trim().split("\n")]).toEqual([1, [expect.stringContaining(`cannot reach ${link.url}`)]]);
  });

  it("fails to start while karmada-scheduler is active, but runs the other functions and stops cleanly", async () => {
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const metadata = { namespace: "karmada-system", name: "karmada-scheduler" };
    await createObject(plane.kube, {
      apiVersion: leases.apiVersion,
      kind: "Lease",
      metadata,
      spec: { holderIdentity: "it", leaseDurationSeconds: 600, renewTime },
    });
    const rejectedRun = await executeFlotilla(["run", `--kubeconfig=${plane.kubeconfig}`]);
    expect([rejectedRun.code, rejectedRun.stderr]).toEqual([
      1,
      expect.stringMatching(/karmada-scheduler holds the Lease.*--only/),
    ]);

    const runProcess = spawnFlotilla(["run", `--kubeconfig=${plane.kubeconfig}`, "--only=reconcile-suspension"]);
    await waitUntil(() => runProcess.stderr.includes("started"));
    await createObject(plane.kube, buildBinding("web"));
    await assertConsistently(() => expect(runProcess.child.exitCode).toBe(null), { durationMs: 300 });
    expect(await runProcess.stop()).toBe(0);
  });
});
