import { sumBy } from "es-toolkit";
import pLimit from "p-limit";
import { RELISTED_AT } from "../api/messages/change.ts";
import type { Task } from "../api/messages/task.ts";
import { getObjectKey, type KubeObject } from "../api/meta.ts";
import { omitSchema, type ResourceType } from "../api/resource-type.ts";
import type { KubeClient } from "../kube/client.ts";
import { LimitError, MAX_RESPONSE_BYTES } from "../kube/limits/limits.ts";
import type { PlaneBudget } from "../kube/limits/plane-budget.ts";
import { getRequestScope, runShared } from "../kube/limits/request-scope.ts";
import { estimateHeapBytes } from "../kube/limits/response-json.ts";
import { hasStatus } from "../kube/transport/errors.ts";
import { classifyObject, type ValidationResult } from "../kube/validation.ts";
import type { Collection } from "./context.ts";

/** Maximum time since a snapshot was last known to be current, by its own list or by a task's `marks`. */
export const MAX_CACHE_AGE_MS = 30_000;
/** These report capacity and heartbeats, whose changes do not advance `task.marks`. */
const SAMPLED_KINDS = new Set(["Cluster", "Node"]);
/** Up to this many objects, listing them whole costs no more than finding out which have changed. */
const MAX_FULL_LIST_SIZE = 20;
/** A snapshot that no task has refreshed for this long is dropped. */
const IDLE_TIMEOUT_MS = 10 * 60_000;

/** An object is validated only when its version is new to the cache. */
type Entry<T> = { heapBytes: number } & ValidationResult<T>;

interface Snapshot<T> {
  collection: Collection<T>;
  entries: Map<string, Entry<T>>;
  resourceVersion: bigint;
  startedAt: number;
  /** `startedAt` by `performance.now()`. */
  confirmedAt: number;
  /** The sequence number of the refresh that created it. */
  refreshNumber: number;
}

/** Caches one collection. The snapshot is validated against `task.marks`, or the server, before each use. */
class CollectionCache<T extends KubeObject> {
  readonly #kube: KubeClient;
  readonly #type: ResourceType<T>;
  readonly #namespace: string | undefined;
  #snapshot: Snapshot<T> | undefined;
  #refreshing: Promise<void> | undefined;
  #refreshCount = 0;
  #hasListedObjects = false;
  #reservation: { budget: PlaneBudget | undefined; bytes: number } | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(kube: KubeClient, type: ResourceType<T>, namespace: string | undefined) {
    this.#kube = kube;
    this.#type = type;
    this.#namespace = namespace;
  }

  /** Callers that wait together share one refresh. */
  async read(task: Task, consistentRead: boolean | "recent"): Promise<Collection<T>> {
    const initialRefreshCount = this.#refreshCount;
    const isAccepted = ({ confirmedAt }: Snapshot<T>): boolean | undefined =>
      consistentRead === "recent" ? getRequestScope().session?.isRecent(confirmedAt) : !consistentRead;
    for (;;) {
      const snapshot = this.#snapshot;
      if (
        snapshot &&
        (snapshot.refreshNumber > initialRefreshCount || (isAccepted(snapshot) && this.#isCurrent(snapshot, task)))
      ) {
        return snapshot.collection;
      }
      this.#refreshing ??= runShared(() => this.#refreshSnapshot()).finally(() => {
        this.#refreshing = undefined;
      });
      await this.#refreshing.catch((error) => {
        // The plane's memory budget may fit a new snapshot only without the previous one.
        if (!(error instanceof LimitError) || !snapshot) throw error;
        if (this.#snapshot === snapshot) this.#dropSnapshot();
      });
    }
  }

  /** Whether the relay had seen no object of the kind at the task's recent event, and no list is newer evidence. */
  isKnownEmpty({ marks, observedAt }: Task): boolean {
    const isRecent = Date.now() - observedAt <= MAX_CACHE_AGE_MS;
    return marks?.[this.#type.kind] === "0" && isRecent && !this.#hasListedObjects;
  }

  #isCurrent({ startedAt, resourceVersion }: Snapshot<T>, { marks, observedAt }: Task): boolean {
    if (!marks) return false;
    const minResourceVersion = marks[this.#type.kind];
    const isCoveredByMarks = minResourceVersion !== undefined && !SAMPLED_KINDS.has(this.#type.kind);
    if (Date.now() - Math.max(startedAt, isCoveredByMarks ? observedAt : 0) > MAX_CACHE_AGE_MS) return false;
    // After an etcd restore, the snapshot's resourceVersion can exceed those of `marks` although the snapshot is older.
    if (startedAt < Number(marks[RELISTED_AT] ?? 0)) return false;
    return minResourceVersion === undefined ? startedAt > observedAt : resourceVersion >= BigInt(minResourceVersion);
  }

  async #refreshSnapshot(): Promise<void> {
    const [refreshNumber, startedAt, previous] = [++this.#refreshCount, Date.now(), this.#snapshot];
    const confirmedAt = performance.now();
    const cachedEntries = previous?.entries ?? new Map<string, Entry<T>>();
    const { objects, resourceVersion } = (await this.#listChanges(cachedEntries)) ?? (await this.#listObjects(false));
    const entries = new Map(
      objects.map((object) => [
        getObjectKey(object.metadata),
        findCurrentEntry(cachedEntries, object) ?? this.#buildEntry(object),
      ]),
    );
    const isUnchanged =
      entries.size === cachedEntries.size && [...entries].every(([key, entry]) => cachedEntries.get(key) === entry);
    const collection = previous && isUnchanged ? previous.collection : buildCollection(entries);
    this.#hasListedObjects = entries.size > 0;
    this.#storeSnapshot({ collection, entries, resourceVersion, startedAt, confirmedAt, refreshNumber });
  }

  /** The snapshot counts against the budget of the plane that refreshed it. */
  #storeSnapshot(snapshot: Snapshot<T>): void {
    const { budget, account } = getRequestScope();
    const bytes = sumBy([...snapshot.entries.values()], ({ heapBytes }) => heapBytes);
    this.#dropSnapshot();
    account?.close();
    budget?.taskMemory.reserve(bytes);
    this.#reservation = { budget, bytes };
    this.#snapshot = snapshot;
    this.#idleTimer = setTimeout(() => this.#dropSnapshot(), IDLE_TIMEOUT_MS).unref();
  }

  #dropSnapshot(): void {
    clearTimeout(this.#idleTimer);
    this.#reservation?.budget?.taskMemory.release(this.#reservation.bytes);
    [this.#snapshot, this.#reservation] = [undefined, undefined];
  }

  /** Lists metadata, then reads the changed objects. Undefined if a full list is cheaper. */
  async #listChanges(
    cachedEntries: Map<string, Entry<T>>,
  ): Promise<{ objects: KubeObject[]; resourceVersion: bigint } | undefined> {
    if (cachedEntries.size <= MAX_FULL_LIST_SIZE) return undefined;
    const listed = await this.#listObjects(true);
    if (listed.objects.filter((object) => !findCurrentEntry(cachedEntries, object)).length > cachedEntries.size / 4)
      return undefined;
    const limit = pLimit(8);
    const objects = await Promise.all(
      listed.objects.map((object) =>
        findCurrentEntry(cachedEntries, object)
          ? object
          : limit(() => this.#kube.get(omitSchema(this.#type), object.metadata)),
      ),
    );
    return { ...listed, objects: objects.filter((object) => object !== undefined) };
  }

  async #listObjects(metadataOnly: boolean): Promise<{ objects: KubeObject[]; resourceVersion: bigint }> {
    const listed = { objects: [] as KubeObject[], resourceVersion: 0n };
    try {
      for await (const page of this.#kube.readPages(omitSchema(this.#type), {
        namespace: this.#namespace,
        metadataOnly,
      })) {
        getRequestScope().account?.reserve(page.heapBytes);
        for (const object of page.items) listed.objects.push(object);
        listed.resourceVersion = BigInt(page.resourceVersion);
      }
    } catch (error) {
      // A 404 for a kind that had objects is an outage rather than an empty collection.
      if (!hasStatus(error, 404) || listed.objects.length > 0 || this.#hasListedObjects) throw error;
    }
    return listed;
  }

  #buildEntry(object: KubeObject): Entry<T> {
    object.metadata.managedFields = undefined;
    const heapBytes = estimateHeapBytes(JSON.stringify(object), this.#type.plural, MAX_RESPONSE_BYTES);
    return { ...classifyObject(this.#type, object), heapBytes };
  }
}

function findCurrentEntry<T extends KubeObject>(
  cachedEntries: Map<string, Entry<T>>,
  { metadata }: KubeObject,
): Entry<T> | undefined {
  const entry = cachedEntries.get(getObjectKey(metadata));
  const { resourceVersion, uid } = entry?.object.metadata ?? {};
  return resourceVersion === metadata.resourceVersion && uid === metadata.uid ? entry : undefined;
}

function buildCollection<T>(entries: Map<string, Entry<T>>): Collection<T> {
  const sorted = [...entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  return {
    items: sorted.filter((entry) => entry.validationError === undefined).map(({ object }) => object),
    malformed: sorted.flatMap(({ object, validationError }) => (validationError ? { object, validationError } : [])),
    find(name, namespace) {
      const entry = entries.get(getObjectKey({ name, namespace }));
      return entry?.validationError === undefined ? entry?.object : undefined;
    },
  };
}

export const EMPTY_COLLECTION = buildCollection<never>(new Map());

const caches = new WeakMap<KubeClient, Map<string, CollectionCache<KubeObject>>>();

export function getCollectionCache<T extends KubeObject>(
  kube: KubeClient,
  type: ResourceType<T>,
  namespace: string | undefined,
): CollectionCache<T> {
  const clientCaches = caches.getOrInsertComputed(kube, () => new Map());
  const key = `${type.apiVersion} ${type.kind} ${namespace ?? ""}`;
  return clientCaches.getOrInsertComputed(key, () => new CollectionCache(kube, type, namespace)) as CollectionCache<T>;
}
