import { range } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { isAbsentFromCache, listCachedObjects, readCachedObject } from "../../shared/kube/cache/cached-reads.ts";
import { WatchCache } from "../../shared/kube/cache/watch-cache.ts";
import { MAX_CACHED_OBJECT_BYTES } from "../../shared/kube/limits/limits.ts";
import { runInScope } from "../../shared/kube/limits/request-scope.ts";
import { ReadSession } from "../../shared/kube/session/read-session.ts";

const NAME = { name: "a" };
const buildObject = (version: number, metadata = {}, fields = {}) => ({
  apiVersion: "v1",
  kind: "Thing",
  metadata: { ...NAME, resourceVersion: String(version), ...metadata },
  ...fields,
});

function createListedCache(objects = [buildObject(1)]): WatchCache {
  const getIndexKeys = ({ metadata }) => Object.keys(metadata.labels ?? {});
  const cache = new WatchCache({ isUnfiltered: true, trimsManagedFields: false, getIndexKeys });
  cache.startListing();
  for (const object of objects) cache.recordObserved(object, false);
  cache.finishListing("1");
  return cache;
}

/** The cached resourceVersion, "absent", or undefined if the server must be asked. */
async function readVersion(cache: WatchCache, policy = "any", session = new ReadSession()) {
  const cached = await runInScope({ session }, () => readCachedObject(cache, NAME, policy));
  return cached && (cached.object?.metadata.resourceVersion ?? "absent");
}

it("never returns a source that is older than the one from which an earlier read's target was derived", async () => {
  // Another client edits the source and derives the target from it. Each watch lags on its own.
  const action = fc.tuple(fc.constantFrom("derive", "watch", "get", "task"), fc.constantFrom(0, 1));
  let hitCount = 0;
  const property = fc.asyncProperty(fc.array(action, { maxLength: 40, size: "max" }), async (actions) => {
    const [target, source] = [0, 1].map(() => ({ cache: createListedCache(), watchedVersion: 1 }));
    let serverVersion = 1;
    for (const [type, index] of actions) {
      const side = index ? source : target;
      if (type === "derive") serverVersion++;
      if (type === "get") side.cache.recordRead(NAME, buildObject(serverVersion), performance.now());
      if (type === "watch" && side.watchedVersion < serverVersion)
        side.cache.recordObserved(buildObject(++side.watchedVersion), false);
      if (type !== "task") continue;
      const session = new ReadSession("default", side.cache.getEntry(NAME).changedAt);
      const targetVersion = await readVersion(target.cache, "any", session);
      const sourceVersion = await readVersion(source.cache, "ordered", session);
      if (sourceVersion === undefined) continue;
      hitCount++;
      expect(Number(sourceVersion)).toBeGreaterThanOrEqual(Number(targetVersion));
    }
  });
  await fc.assert(property, { seed: 17, numRuns: 200 });
  expect(hitCount).toBeGreaterThan(100);
});

const write = (cache, version, baseVersion, metadata?) =>
  cache.recordWrite({ object: buildObject(version, metadata), baseVersion }, performance.now());

it.each([
  [
    "an own write, before the watch's older event",
    (cache) => [write(cache, 3, "1"), cache.recordObserved(buildObject(2), false)],
    "3",
  ],
  [
    "a slow response, after the watch's newer event",
    (cache) => [cache.recordObserved(buildObject(3), false), write(cache, 2, "1")],
    "3",
  ],
  [
    "a slow create, after its object's deletion",
    (cache) => [cache.recordObserved(buildObject(3), true), write(cache, 2, undefined)],
    "absent",
  ],
  ["a GET that finds nothing", (cache) => cache.recordRead(NAME, undefined, performance.now()), undefined],
  ["a DELETE", (cache) => cache.invalidate(NAME), undefined],
  ["the removal of the last finalizer", (cache) => write(cache, 2, "1", { deletionTimestamp: "2030" }), undefined],
  ["a broken watch", (cache) => Object.assign(cache, { isInterrupted: true }), undefined],
  [
    "an object over the limit",
    (cache) => cache.recordObserved(buildObject(2, {}, { data: "x".repeat(MAX_CACHED_OBJECT_BYTES) }), false),
    undefined,
  ],
  [
    "a response from before an etcd restore",
    (cache) => {
      const requestedAt = performance.now();
      cache.startListing();
      cache.recordObserved(buildObject(1), false);
      cache.recordRead(NAME, buildObject(90), requestedAt);
    },
    "1",
  ],
])("after %s", async (_, act, expected) => {
  const cache = createListedCache();
  act(cache);
  expect(await readVersion(cache)).toBe(expected);
});

it("answers a recent read only after a response, and an ordered one never with an absence", async () => {
  const cache = createListedCache();
  const read = (policy) => readVersion(cache, policy, new ReadSession("default", 0));
  expect([await read("ordered"), await read("recent")]).toEqual(["1", undefined]);
  write(cache, 2, "1");
  expect(await read("recent")).toBe("2");
  cache.recordObserved(buildObject(3), true);
  expect(await read("ordered")).toBeUndefined();
});

it("lets a speculative task read anything, but then not write", async () => {
  const session = new ReadSession("speculative");
  expect(await readVersion(createListedCache(), "ordered", session)).toBe("1");
  expect(() => session.assertCanWrite()).toThrow("verified reads");
});

it("lists an index key's objects only while it has them all", async () => {
  const labels = { owner: "" };
  const cache = createListedCache([buildObject(1, { labels }), buildObject(1, { name: "b" })]);
  const listNames = async () =>
    (await runInScope({ session: new ReadSession() }, () => listCachedObjects(cache, "owner")))?.map(
      ({ metadata }) => metadata.name,
    );
  write(cache, 2, undefined, { name: "c", labels });
  expect(await listNames()).toEqual(["a", "c"]);
  cache.recordObserved(buildObject(3), false);
  expect(await listNames()).toEqual(["c"]);
  cache.invalidate({ name: "c" });
  expect(await listNames()).toBeUndefined();
  cache.startListing();
  expect(await listNames()).toBeUndefined();
});

it("holds back a watch event until the response to its write has arrived", async () => {
  const cache = createListedCache();
  const { changedAt } = cache.getEntry(NAME);
  const response = Promise.withResolvers();
  const written = cache.trackWrite(NAME, "1", () => response.promise);
  expect(cache.waitForWrites([buildObject(2, { name: "b" })])).toBeUndefined();
  const observed = cache.waitForWrites([buildObject(2)]).then(() => cache.recordObserved(buildObject(2), false));
  response.resolve(buildObject(2));
  await written;
  expect(await observed).toBe(changedAt);
});

it.each([
  ["another name", { name: "b".repeat(100) }],
  ["a long resourceVersion", { resourceVersion: "9".repeat(5000) }],
  ["many index keys", { labels: Object.fromEntries(range(100).map((index) => [index, ""])) }],
])("stores no response with %s", async (_, metadata) => {
  const cache = createListedCache([]);
  const response = buildObject(2, metadata);
  await cache.trackWrite(NAME, undefined, async () => response);
  expect(cache.getEntry(response.metadata)).toBeUndefined();
});

it.for([
  ["an object that the watch has", () => {}, false],
  ["an object that the watch has deleted", (cache) => cache.recordObserved(buildObject(2), true), true],
  ["an object that this process has finalized", (cache) => write(cache, 2, "1", { deletionTimestamp: "2030" }), true],
  [
    "a finalized object in its grace period",
    (cache) => write(cache, 2, "1", { deletionTimestamp: "2030", deletionGracePeriodSeconds: 30 }),
    false,
  ],
  [
    "a finalized object that is created again",
    (cache) => [write(cache, 2, "1", { deletionTimestamp: "2030" }), write(cache, 3, undefined)],
    false,
  ],
  ["any object during a list", (cache) => cache.startListing(), false],
  ["any object while the watch is broken", (cache) => Object.assign(cache, { isInterrupted: true }), false],
])("isAbsentFromCache of %s", ([, act, expected]) => {
  const cache = createListedCache();
  act(cache);
  expect(runInScope({ session: new ReadSession() }, () => isAbsentFromCache(cache, NAME))).toBe(expected);
});
