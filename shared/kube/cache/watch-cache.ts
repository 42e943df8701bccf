import { getHeapStatistics } from "node:v8";
import { difference, sumBy, withTimeout } from "es-toolkit";
import { LRUCache } from "lru-cache";
import { getObjectKey, isTerminating, type KubeObject, type ObjectName, trimManagedFields } from "../../api/meta.ts";
import { MAX_CACHED_OBJECT_BYTES, MAX_OBJECT_CACHE_BYTES, OBJECT_CACHE_HEAP_SHARE } from "../limits/limits.ts";
import type { Freshness } from "../session/read-session.ts";

export interface CacheEntry extends Freshness {
  resourceVersion: string;
  /** Whether a response has returned a version that the watch has not delivered yet. */
  isAhead: boolean;
  /** Whether this process has deleted it by removing its last finalizer. The watch has not shown that yet. */
  isFinalized: boolean;
  indexKeys: readonly string[];
}

/** The entries with one index key. */
interface Bucket {
  entries: Set<CacheEntry>;
  /** When another client last removed one. */
  changedAt: number;
}

export interface WatchCacheOptions {
  /** False if responses alone fill it. It must then be cleared before any task starts whose event is newer than it. */
  hasWatch?: boolean;
  /** Whether the watch passes on every object of the kind. */
  isUnfiltered: boolean;
  trimsManagedFields: boolean;
  getIndexKeys?(object: KubeObject): string[];
}

export interface OwnWrite {
  object: KubeObject;
  /** The resourceVersion on which the write was conditional. Undefined for a create. */
  baseVersion: string | undefined;
}

/** A list that delivers no page for this long is no longer awaited: the bus may be waiting for those tasks. */
const LIST_STALL_TIMEOUT_MS = 1500;

/** Bounds the wait for a write that is still queued, or whose response is lost. */
const RESPONSE_TIMEOUT_MS = 500;
const MAX_RESPONSE_ENTRY_BYTES = 4096;
/** Above an unconfirmed entry's 0: this process may have created the object from a source that had no entry yet. */
const NEVER_CHANGED_AT = Number.EPSILON;
const KEY_OVERHEAD_BYTES = 200;
const NO_KEYS: readonly string[] = [];

/** The objects of all control planes, as JSON text, which takes a fraction of a parsed object's memory. */
const texts = new LRUCache<CacheEntry, string>({
  maxSize: Math.min(MAX_OBJECT_CACHE_BYTES, Math.floor(getHeapStatistics().heap_size_limit * OBJECT_CACHE_HEAP_SHARE)),
  maxEntrySize: MAX_CACHED_OBJECT_BYTES,
  sizeCalculation: (text) => text.length,
});

export const getEntryText = (entry: CacheEntry): string | undefined => texts.get(entry);

/**
 * The objects of one running watch, and the newer versions that this process's own requests have returned.
 * It has an entry for each object, and the text of as many as fit. It decides nothing: see `ReadSession`.
 */
export class WatchCache {
  /** Set while the watch is broken, since the server may return from an etcd restore. */
  isInterrupted = false;
  /** Called after a write that directly follows the cached version. */
  onOwnWrite: ((write: OwnWrite) => void) | undefined;
  readonly #options: WatchCacheOptions;
  readonly #entries = new Map<string, CacheEntry>();
  readonly #buckets = new Map<string, Bucket>();
  readonly #pendingWrites = new Map<string, Promise<unknown>>();
  #listStartedAt = 0;
  #list: (PromiseWithResolvers<void> & { timer: NodeJS.Timeout }) | undefined;
  /** The resourceVersion that the watch has reached. Undefined until the list is complete. */
  #position: number | undefined;
  #lastRemovalAt = 0;

  constructor(options: WatchCacheOptions) {
    this.#options = options;
    if (!this.hasWatch) this.#position = 0;
  }

  get hasWatch(): boolean {
    return this.#options.hasWatch ?? true;
  }

  /** Whether an object without an entry is absent, as far as the watch has shown. */
  get isComplete(): boolean {
    return this.#options.isUnfiltered && this.#position !== undefined && !this.isInterrupted;
  }

  getEntry(name: ObjectName): CacheEntry | undefined {
    return this.isInterrupted ? undefined : this.#entries.get(getObjectKey(name));
  }

  /** Undefined unless the cache has every object with that key. */
  getBucket(indexKey: string): Readonly<Bucket> | undefined {
    if (!this.isComplete || !this.#options.getIndexKeys) return undefined;
    return this.#buckets.get(indexKey) ?? this.#createBucket();
  }

  /** The heap of the object's entry and index keys, which stay when its text is evicted. */
  estimateEntryBytes(object: KubeObject): number {
    const keys = [getObjectKey(object.metadata), ...(this.#options.getIndexKeys?.(object) ?? NO_KEYS)];
    return sumBy(keys, (key) => KEY_OVERHEAD_BYTES + key.length);
  }

  /** Resolves when the list in progress has ended or stalled. */
  waitForList(): Promise<void> | undefined {
    return this.#list?.promise;
  }

  clear(): void {
    for (const entry of this.#entries.values()) texts.delete(entry);
    this.#entries.clear();
    this.#buckets.clear();
    this.#position = undefined;
    this.#stopAwaitingList();
  }

  startListing(): void {
    this.clear();
    this.#listStartedAt = performance.now();
    this.isInterrupted = false;
    const timer = setTimeout(() => this.#stopAwaitingList(), LIST_STALL_TIMEOUT_MS).unref();
    this.#list = { ...Promise.withResolvers(), timer };
  }

  finishListing(resourceVersion: string): void {
    this.#position = Number(resourceVersion);
    this.#lastRemovalAt = performance.now();
    this.#stopAwaitingList();
  }

  /** For an item of the list, or an event of the watch. Returns the object's `changedAt`. */
  recordObserved(object: KubeObject, isRemoved: boolean): number {
    const { resourceVersion = "" } = object.metadata;
    const key = getObjectKey(object.metadata);
    const entry = this.#entries.get(key);
    this.#list?.timer.refresh();
    if (this.#position !== undefined) this.#position = Number(resourceVersion);
    if (entry?.isAhead && Number(resourceVersion) < Number(entry.resourceVersion)) return entry.changedAt;
    if (isRemoved) {
      const changedAt = entry?.isFinalized ? entry.changedAt : performance.now();
      if (entry) this.#removeEntry(key, entry, changedAt);
      return changedAt;
    }
    const stored = entry?.resourceVersion === resourceVersion ? entry : this.#storeObject(object, performance.now());
    stored.isAhead = false;
    return stored.changedAt;
  }

  /** For the response to a GET that began at `requestedAt`. Returns the object's `changedAt`, if it has an entry. */
  recordRead(name: ObjectName, object: KubeObject | undefined, requestedAt: number): number | undefined {
    const entry = this.#entries.get(getObjectKey(name));
    if (!object) this.invalidate(name);
    if (!entry && object && !this.hasWatch && this.#canStoreResponse(name, object))
      return Object.assign(this.#storeObject(object, performance.now()), { confirmedAt: requestedAt }).changedAt;
    if (!entry || !object || requestedAt < this.#listStartedAt) return undefined;
    const { resourceVersion } = object.metadata;
    const isNewer = Number(resourceVersion) > Number(entry.resourceVersion);
    if (!isNewer && resourceVersion !== entry.resourceVersion) return undefined;
    if (isNewer || !texts.has(entry)) {
      if (!this.#canStoreResponse(name, object)) return void this.invalidate(name);
      this.#storeObject(object, isNewer ? performance.now() : entry.changedAt).isAhead ||= isNewer;
    }
    entry.confirmedAt = Math.max(entry.confirmedAt, requestedAt);
    return entry.changedAt;
  }

  /** Runs a write of the object `name`, and records its response. For `baseVersion`, see `OwnWrite`. */
  trackWrite(name: ObjectName, baseVersion: string | undefined, write: () => Promise<KubeObject>): Promise<KubeObject> {
    const [key, requestedAt] = [getObjectKey(name), performance.now()];
    const pending = write()
      .then((object) => {
        if (this.#canStoreResponse(name, object)) this.recordWrite({ object, baseVersion }, requestedAt);
        else this.invalidate(name);
        return object;
      })
      .finally(() => this.#pendingWrites.get(key) === pending && this.#pendingWrites.delete(key));
    this.#pendingWrites.set(key, pending);
    return pending;
  }

  /** A write's watch event can precede its response, and would then count as another client's change. */
  waitForWrites(objects: readonly KubeObject[]): Promise<unknown> | undefined {
    const pending = objects.flatMap(({ metadata }) => this.#pendingWrites.get(getObjectKey(metadata)) ?? []);
    if (pending.length === 0) return undefined;
    return withTimeout(() => Promise.allSettled(pending), RESPONSE_TIMEOUT_MS).catch(() => {});
  }

  /** For the response to a write that began at `requestedAt`. */
  recordWrite(write: OwnWrite, requestedAt: number): void {
    const { object, baseVersion } = write;
    const { metadata } = object;
    const entry = this.#entries.get(getObjectKey(metadata));
    if (isTerminating(object) && !metadata.finalizers?.length) {
      if (entry) entry.isFinalized = entry.resourceVersion === baseVersion && !metadata.deletionGracePeriodSeconds;
      this.invalidate(metadata);
      return;
    }
    // Behind the watch's position, a new object without an entry has been deleted again.
    const isNext = entry
      ? entry.resourceVersion === baseVersion
      : baseVersion === undefined && Number(metadata.resourceVersion) > (this.#position ?? Number.POSITIVE_INFINITY);
    if (!isNext || requestedAt < this.#listStartedAt || metadata.resourceVersion === baseVersion) {
      return void this.recordRead(metadata, object, requestedAt);
    }
    const stored = this.#storeObject(object, entry?.changedAt ?? NEVER_CHANGED_AT);
    Object.assign(stored, { isAhead: true, confirmedAt: requestedAt });
    if (!this.isInterrupted) this.onOwnWrite?.(write);
  }

  /** For a newer state that is not stored. The watch's next versions may be older than it, so they are unconfirmed. */
  invalidate(name: ObjectName): void {
    const entry = this.#entries.get(getObjectKey(name));
    if (!entry) return;
    texts.delete(entry);
    entry.confirmedAt = 0;
  }

  /** Only the watch's objects count against a plane's memory, so a response may add little. */
  #canStoreResponse(name: ObjectName, object: KubeObject): boolean {
    const bytes = this.estimateEntryBytes(object) + (object.metadata.resourceVersion?.length ?? 0);
    return getObjectKey(object.metadata) === getObjectKey(name) && bytes <= MAX_RESPONSE_ENTRY_BYTES;
  }

  #stopAwaitingList(): void {
    clearTimeout(this.#list?.timer);
    this.#list?.resolve();
    this.#list = undefined;
  }

  /** `confirmedAt` carries over: a newer version was written after the older one was confirmed. */
  #storeObject(object: KubeObject, changedAt: number): CacheEntry {
    const { metadata } = object;
    const entry = this.#entries.getOrInsertComputed(getObjectKey(metadata), () => ({
      resourceVersion: "",
      changedAt,
      confirmedAt: 0,
      isAhead: false,
      isFinalized: false,
      indexKeys: NO_KEYS,
    }));
    entry.resourceVersion = metadata.resourceVersion ?? "";
    entry.changedAt = changedAt;
    entry.isFinalized = false;
    this.#setIndexKeys(entry, this.#options.getIndexKeys?.(object) ?? NO_KEYS, changedAt);
    try {
      texts.set(entry, JSON.stringify(this.#options.trimsManagedFields ? trimManagedFields(object) : object));
    } catch {
      // Serializing a deeply nested value can overflow the stack.
      texts.delete(entry);
    }
    return entry;
  }

  #removeEntry(key: string, entry: CacheEntry, changedAt: number): void {
    this.#entries.delete(key);
    texts.delete(entry);
    this.#setIndexKeys(entry, NO_KEYS, changedAt);
  }

  #setIndexKeys(entry: CacheEntry, indexKeys: readonly string[], changedAt: number): void {
    for (const key of difference(entry.indexKeys, indexKeys)) {
      const bucket = this.#buckets.get(key) as Bucket;
      bucket.entries.delete(entry);
      bucket.changedAt = Math.max(bucket.changedAt, changedAt);
      if (bucket.entries.size > 0) continue;
      this.#buckets.delete(key);
      this.#lastRemovalAt = Math.max(this.#lastRemovalAt, bucket.changedAt);
    }
    for (const key of indexKeys) this.#buckets.getOrInsertComputed(key, () => this.#createBucket()).entries.add(entry);
    entry.indexKeys = indexKeys;
  }

  #createBucket(): Bucket {
    return { entries: new Set(), changedAt: this.#lastRemovalAt };
  }
}
