import type { Change } from "../../shared/api/messages/change.ts";
import { type GroupVersionKind, getObjectKey, getRef, type KubeObject, type ObjectRef } from "../../shared/api/meta.ts";
import type { Settings } from "../../shared/api/settings.ts";
import { type OwnWrite, WatchCache } from "../../shared/kube/cache/watch-cache.ts";
import { MAX_REFERENCE_LENGTH } from "../../shared/kube/limits/limits.ts";
import type { MemoryPool } from "../../shared/kube/limits/memory-pool.ts";
import type { Watch, WatchRequest } from "../../shared/runtime/watch.ts";
import type { AssembledWatch } from "./assemble-watches.ts";
import { computeDigests, type Digests, ignoreErrors, listChangedFields } from "./digests.ts";

/** A change, before it is addressed to a control plane. */
export type ObservedChange = Pick<Change, "type" | "parts" | "ref" | "owner" | "ownerUid" | "object" | "changedAt"> & {
  /** A deletion that only a list revealed, so that `minResourceVersion` does not account for it. */
  isMissed?: boolean;
  /** For a listed object, the start time of its list, since all pages show one snapshot. */
  observedAt?: number;
};

/** Called for each watch request of `object`. Returns the function that releases it. */
export type AcquireWatch = (request: WatchRequest, object: KubeObject) => () => void;

interface TrackedEntry {
  uid: string | undefined;
  resourceVersion: number;
  /** Whether it comes from a write's response, and the watch has not delivered that version yet. */
  isAhead?: boolean;
  digests: Digests;
  owner: ObjectRef | undefined;
  ownerUid: string | undefined;
  releaseCallbacks: (() => void)[] | undefined;
  listGeneration: number;
  heapBytes: number;
}

/** Estimated heap of an entry without its strings, whose lengths a member controls. */
const ENTRY_BYTES = 250;
const POINTER_BYTES = 8;
/** The watch of a Pull or unreachable member never lists. Further owners are checked at their resync. */
const MAX_UNLISTED_OWNERS = 100;

/** Undefined for a watch whose objects are not cached. */
export function createWatchCache({ cache, labelSelector, isIgnored, inline }: Watch): WatchCache | undefined {
  const isUnfiltered = !labelSelector && !isIgnored;
  return (
    cache && new WatchCache({ isUnfiltered, trimsManagedFields: Boolean(inline), getIndexKeys: cache.getIndexKeys })
  );
}

/** The relay's state for one collection: digests, never objects. */
export class Tracker {
  /** The resourceVersion of the last change that makes a cache of this collection stale. */
  minResourceVersion: string | undefined;
  /** When the latest list after the first began, in epoch ms. An older cache may predate an etcd restore. */
  relistedAt = 0;
  /** It gets every object that is tracked. */
  readonly cache: WatchCache | undefined;
  readonly #entries = new Map<string, TrackedEntry>();
  readonly #watch: AssembledWatch;
  readonly #kind: GroupVersionKind;
  readonly #settings: Settings;
  readonly #acquireWatch: AcquireWatch;
  readonly #memory: MemoryPool | undefined;
  /** Until the first list ends: the owners that requested this watch and have no object in that list, by name. */
  #unlistedOwners: Map<string, ObjectRef> | undefined;
  #listGeneration = 0;
  #listStartTime = 0;
  #maxListedVersion = 0n;

  constructor(
    watch: AssembledWatch,
    { apiVersion, kind }: GroupVersionKind,
    settings: Settings,
    acquireWatch: AcquireWatch,
    { memory, cache }: { memory?: MemoryPool; cache?: WatchCache } = {},
  ) {
    this.#watch = watch;
    this.#kind = { apiVersion, kind };
    this.#settings = settings;
    this.#acquireWatch = acquireWatch;
    this.#memory = memory;
    this.cache = cache;
    this.#unlistedOwners = watch.unlistedFields && new Map();
  }

  /** Records that `owner` is about to create an object, which could be deleted again before the first list. */
  expectOwner(owner: KubeObject): void {
    const owners = this.#unlistedOwners;
    if (owners && owners.size < MAX_UNLISTED_OWNERS) owners.set(owner.metadata.name, getRef(owner));
  }

  startListing(): void {
    this.cache?.startListing();
    this.#listGeneration++;
    this.#listStartTime = Date.now();
    this.#maxListedVersion = 0n;
    if (this.minResourceVersion !== undefined) this.relistedAt = this.#listStartTime;
  }

  recordListedObject(object: KubeObject, isResync: boolean): ObservedChange[] {
    const version = BigInt(object.metadata.resourceVersion ?? 0);
    if (version > this.#maxListedVersion) this.#maxListedVersion = version;
    const isFirstList = this.minResourceVersion === undefined;
    const key = getObjectKey(object.metadata);
    const previous = this.#entries.get(key);
    const changes = this.#upsertEntry(object);
    if (changes.length && !isFirstList) this.#raiseMinResourceVersion(version);
    const entry = this.#entries.get(key);
    if (entry) this.cache?.recordObserved(object, false);
    if (entry?.owner) this.#unlistedOwners?.delete(entry.owner.name);
    // After an etcd restore generations are reused, so equal digests prove nothing about writes that no watch showed.
    const hasUnseenWrites = previous && previous.uid === entry?.uid && previous.resourceVersion !== Number(version);
    if (entry && hasUnseenWrites) entry.digests = computeDigests(this.#watch, object, undefined);
    if (!entry || !(isResync || hasUnseenWrites)) return changes;
    const resyncChange = {
      ...this.#buildChange("resync", key, entry, object),
      observedAt: this.#listStartTime,
    };
    return isFirstList ? [resyncChange] : [...changes, resyncChange];
  }

  /** The deletions that the list has revealed. */
  finishListing(resourceVersion: string): ObservedChange[] {
    this.cache?.finishListing(resourceVersion);
    // A `minResourceVersion` above the list's own resourceVersion predates an etcd restore.
    if (BigInt(this.minResourceVersion ?? 0) > BigInt(resourceVersion)) this.minResourceVersion = undefined;
    this.#raiseMinResourceVersion(this.#maxListedVersion);
    const deletedEntries = [...this.#entries].filter(
      ([, { listGeneration }]) => listGeneration !== this.#listGeneration,
    );
    const deletions = deletedEntries
      .flatMap(([key]) => this.#removeEntry(key))
      .map((change) => ({ ...change, isMissed: true }));
    return [...deletions, ...this.#takeUnlistedOwners()];
  }

  #takeUnlistedOwners(): ObservedChange[] {
    const owners = [...(this.#unlistedOwners?.values() ?? [])];
    this.#unlistedOwners = undefined;
    const [ref, parts] = [{ ...this.#kind, name: "*" }, (this.#watch.unlistedFields ?? []).map(({ name }) => name)];
    return owners.map((owner) => ({ type: "modified", ref, owner, parts }));
  }

  recordWatchEvent(object: KubeObject, isDeleted: boolean): ObservedChange[] {
    const key = getObjectKey(object.metadata);
    const entry = this.#entries.get(key);
    const version = Number(object.metadata.resourceVersion);
    const isChained = entry?.isAhead && version <= entry.resourceVersion;
    if (isChained) entry.isAhead = version < entry.resourceVersion;
    const changes = isChained ? [] : this.#recordChange(object, isDeleted);
    const changedAt = this.cache?.recordObserved(object, isDeleted || !this.#entries.has(key));
    return changedAt === undefined ? changes : changes.map((change) => ({ ...change, changedAt }));
  }

  /** The changes that the watch would show for this write, if it has shown the version before it. */
  recordOwnWrite({ object, baseVersion }: OwnWrite): ObservedChange[] {
    const key = getObjectKey(object.metadata);
    if (this.#entries.get(key)?.resourceVersion !== (baseVersion && Number(baseVersion))) return [];
    const changes = this.#recordChange(object, false);
    const entry = this.#entries.get(key);
    if (entry) entry.isAhead = true;
    const changedAt = this.cache?.getEntry(object.metadata)?.changedAt;
    return changes.map((change) => ({ ...change, changedAt }));
  }

  #recordChange(object: KubeObject, isDeleted: boolean): ObservedChange[] {
    const changes = isDeleted ? this.#removeEntry(getObjectKey(object.metadata)) : this.#upsertEntry(object);
    const { invalidatesCaches } = this.#watch;
    const isInvalidating = ({ type, parts }: ObservedChange): boolean =>
      type !== "modified" ||
      !Array.isArray(invalidatesCaches) ||
      invalidatesCaches.some(({ name }) => parts.includes(name));
    if (changes.some(isInvalidating)) this.#raiseMinResourceVersion(BigInt(object.metadata.resourceVersion ?? 0));
    return changes;
  }

  removeAll(): ObservedChange[] {
    this.cache?.clear();
    return [...this.#entries.keys()].flatMap((key) => this.#removeEntry(key));
  }

  #raiseMinResourceVersion(version: bigint): void {
    if (this.minResourceVersion === undefined || version > BigInt(this.minResourceVersion))
      this.minResourceVersion = String(version);
  }

  #upsertEntry(object: KubeObject): ObservedChange[] {
    const [watch, key, { uid }] = [this.#watch, getObjectKey(object.metadata), object.metadata];
    if (key.length > MAX_REFERENCE_LENGTH) return [];
    if (ignoreErrors(() => watch.isIgnored?.(object, this.#settings))) return this.#removeEntry(key);
    const rawOwner = ignoreErrors(() => watch.getOwner?.(object));
    const ownerLength = JSON.stringify(rawOwner ?? "").length;
    const owner = ownerLength > MAX_REFERENCE_LENGTH ? undefined : rawOwner;
    const rawOwnerUid = ignoreErrors(() => watch.getOwnerUid?.(object));
    const ownerUid = typeof rawOwnerUid === "string" ? rawOwnerUid.slice(0, MAX_REFERENCE_LENGTH) : undefined;
    const requests = ignoreErrors(() => watch.listWatchRequests?.(object, this.#settings));
    const stringBytes =
      key.length + JSON.stringify(uid ?? "").length + (owner ? ownerLength : 0) + (ownerUid?.length ?? 0);
    const cacheBytes = this.cache?.estimateEntryBytes(object) ?? 0;
    const heapBytes = ENTRY_BYTES + stringBytes + cacheBytes + POINTER_BYTES * (requests?.length ?? 0);
    // It throws before anything has changed, so the object is seen again after the retry.
    this.#memory?.reserve(heapBytes);
    // Acquired before the old ones are released, so that an unchanged request keeps its watch running.
    const releaseCallbacks = requests?.map((request) => this.#acquireWatch(request, object));
    const replaced = this.#entries.get(key)?.uid === uid ? [] : this.#removeEntry(key);
    const previous = this.#entries.get(key);
    for (const release of previous?.releaseCallbacks ?? []) release();
    this.#memory?.release(previous?.heapBytes ?? 0);
    const digests = computeDigests(watch, object, previous?.digests);
    const resourceVersion = Number(object.metadata.resourceVersion);
    const entry = {
      uid,
      resourceVersion,
      digests,
      releaseCallbacks,
      owner,
      ownerUid,
      listGeneration: this.#listGeneration,
      heapBytes,
    };
    this.#entries.set(key, entry);
    if (!previous) return [...replaced, this.#buildChange("added", key, entry, object)];
    const parts = listChangedFields(watch, digests, previous.digests)
      .filter((field) => !ignoreErrors(() => field.isMuted?.(object)))
      .map(({ name }) => name);
    return parts.length ? [{ ...this.#buildChange("modified", key, entry, object), parts }] : [];
  }

  #removeEntry(key: string): ObservedChange[] {
    const entry = this.#entries.get(key);
    if (!entry) return [];
    this.#entries.delete(key);
    this.#memory?.release(entry.heapBytes);
    for (const release of entry.releaseCallbacks ?? []) release();
    return [{ ...this.#buildChange("deleted", key, entry), ownerUid: entry.ownerUid }];
  }

  #buildChange(
    type: Change["type"],
    key: string,
    { digests, owner }: TrackedEntry,
    object?: KubeObject,
  ): ObservedChange {
    const slashIndex = key.indexOf("/");
    const ref = { ...this.#kind, namespace: key.slice(0, slashIndex) || undefined, name: key.slice(slashIndex + 1) };
    const parts = listChangedFields(this.#watch, digests).map(({ name }) => name);
    return { type, ref, owner, object: this.#watch.inline ? object : undefined, parts };
  }
}
