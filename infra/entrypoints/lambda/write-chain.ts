/** Chaining and the object cache for one control plane in one invocation, where responses are the only source. */
import { type Change, CONTRACT_VERSION } from "../../../shared/api/messages/change.ts";
import { getInlineObject } from "../../../shared/api/messages/inline-object.ts";
import type { Task } from "../../../shared/api/messages/task.ts";
import {
  type GroupVersionKind,
  getKindKey,
  getObjectKey,
  isTerminating,
  type KubeObject,
} from "../../../shared/api/meta.ts";
import type { RequestObserver } from "../../../shared/kube/cache/request-observer.ts";
import { type OwnWrite, WatchCache } from "../../../shared/kube/cache/watch-cache.ts";
import type { Plane } from "../../../shared/repositories/context.ts";
import type { AssembledWatch } from "../../relay/assemble-watches.ts";
import { ignoreErrors } from "../../relay/digests.ts";
import { type ObservedChange, Tracker } from "../../relay/tracker.ts";

/** A longer list is a scan, of which few objects are written. Their next steps wait for the relay's event. */
const MAX_TRACKED_LIST_LENGTH = 100;

/** One chained kind: the digests of each object's latest version that a response has shown. */
interface TrackedKind {
  watch: AssembledWatch;
  tracker: Tracker;
  versions: Map<string, number>;
}

interface ObserverOptions {
  /**
   * Routes each object that the task reads alone as if it had just been written. An earlier invocation may have ended
   * between that write and the output of its next steps.
   */
  isReplay: boolean;
  onChange(change: Change): void;
  onWriteAttempt(): void;
}

/** The task whose request is observed. */
interface Parent extends ObserverOptions {
  plane: Plane;
  task: Task;
}

export class WriteChain {
  readonly #watches: readonly AssembledWatch[];
  readonly #caches = new Map<object, Map<string, WatchCache>>();
  readonly #trackedKinds = new Map<string, TrackedKind | undefined>();
  /** By kind, the highest resourceVersion that this invocation has written. */
  readonly #writtenVersions = new Map<string, bigint>();
  readonly #replayedObjects = new Set<string>();

  /** `watches` are those whose changes are chained. */
  constructor(watches: readonly AssembledWatch[]) {
    this.#watches = watches;
  }

  createObserver(plane: Plane, task: Task, options: ObserverOptions): RequestObserver {
    const parent = { plane, task, ...options };
    const recordRead: RequestObserver["recordRead"] = (client, kind, objects) => {
      const tracked = client === plane.kube ? this.#getTrackedKind(plane, kind) : undefined;
      if (!tracked || objects.length > MAX_TRACKED_LIST_LENGTH) return;
      for (const object of objects) trackObject(tracked, object);
      if (options.isReplay && objects.length === 1) this.#replayObject(parent, tracked, objects[0] as KubeObject);
    };
    if (task.object) recordRead(plane.kube, task.ref, [task.object]);
    return {
      getCache: (client, kind) => this.#getCache(client, kind),
      recordRead,
      recordWriteAttempt: options.onWriteAttempt,
      recordWrite: (client, kind, write) => {
        if (client === plane.kube) this.#chainWrite(parent, kind, write);
      },
    };
  }

  /** A cache must not outlive its invocation, since no watch would show a later change. */
  close(): void {
    for (const caches of this.#caches.values()) for (const cache of caches.values()) cache.clear();
  }

  #getCache(client: object, kind: GroupVersionKind): WatchCache {
    return this.#caches
      .getOrInsertComputed(client, () => new Map())
      .getOrInsertComputed(
        getKindKey(kind),
        () => new WatchCache({ hasWatch: false, isUnfiltered: false, trimsManagedFields: false }),
      );
  }

  #getTrackedKind(plane: Plane, kind: GroupVersionKind): TrackedKind | undefined {
    return this.#trackedKinds.getOrInsertComputed(getKindKey(kind), (key) => {
      const watch = this.#watches.find(({ types }) => types.some((type) => getKindKey(type) === key));
      return watch && { watch, tracker: createTracker(plane, watch, kind), versions: new Map() };
    });
  }

  #chainWrite(parent: Parent, kind: GroupVersionKind, write: OwnWrite): void {
    const tracked = this.#getTrackedKind(parent.plane, kind);
    const { object } = write;
    if (!tracked || (isTerminating(object) && !object.metadata.finalizers?.length)) return;
    const changes = ignoreErrors(() => tracked.tracker.recordOwnWrite(write)) ?? [];
    trackObject(tracked, object);
    const version = ignoreErrors(() => BigInt(object.metadata.resourceVersion ?? 0)) ?? 0n;
    if (version > (this.#writtenVersions.get(kind.kind) ?? 0n)) this.#writtenVersions.set(kind.kind, version);
    for (const change of changes) this.#routeChange(parent, tracked, change);
  }

  #replayObject(parent: Parent, tracked: TrackedKind, object: KubeObject): void {
    const key = `${object.kind} ${getObjectKey(object.metadata)}`;
    if (this.#replayedObjects.has(key)) return;
    this.#replayedObjects.add(key);
    const changes = ignoreErrors(() =>
      createTracker(parent.plane, tracked.watch, object).recordWatchEvent(object, false),
    );
    for (const change of changes ?? [])
      this.#routeChange(parent, tracked, { ...change, type: "modified", object: undefined });
  }

  /** The change takes its parent's time and `marks`. The relay's own event later checks it against newer ones. */
  #routeChange(parent: Parent, { watch }: TrackedKind, { object, ...change }: ObservedChange): void {
    const { plane, task, onChange } = parent;
    const marks = { ...task.marks };
    for (const [kind, version] of this.#writtenVersions)
      if (marks[kind] !== undefined && version > BigInt(marks[kind])) marks[kind] = String(version);
    onChange({
      ...change,
      version: CONTRACT_VERSION,
      controlPlane: task.controlPlane,
      secretVersion: task.secretVersion,
      watch: watch.name,
      // With empty `marks`, only a collection that is listed after this time is valid.
      observedAt: task.marks ? task.observedAt : Date.now(),
      marks,
      object: object && ignoreErrors(() => getInlineObject(object)),
      changedAt: this.#getCache(plane.kube, change.ref).getEntry(change.ref)?.changedAt,
    });
  }
}

/** It requests no watches: the relay starts those when it sees the object. */
function createTracker({ settings }: Plane, watch: AssembledWatch, kind: GroupVersionKind): Tracker {
  return new Tracker({ ...watch, listWatchRequests: undefined }, kind, settings, () => () => {});
}

function trackObject({ tracker, versions }: TrackedKind, object: KubeObject): void {
  const [key, version] = [getObjectKey(object.metadata), Number(object.metadata.resourceVersion)];
  if (version <= (versions.get(key) ?? 0)) return;
  versions.set(key, version);
  ignoreErrors(() => tracker.recordWatchEvent(object, false));
}
