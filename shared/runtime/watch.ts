import type { GroupVersionKind, KubeObject, ObjectRef } from "../api/meta.ts";
import type { ResourceType } from "../api/resource-type.ts";
import type { Settings } from "../api/settings.ts";

/** A watched field's value that keeps the previous digest, because a function's own write caused the change. */
export const KEEP_DIGEST = Symbol("echo");

/** A kind that a dynamic watch must cover, on a member if `cluster` is set. */
export interface WatchRequest extends GroupVersionKind {
  watch: "template" | "dependency" | "member" | "webhook" | "webhook-backend" | "cluster-lease";
  cluster?: string;
}

/** A value that the relay derives from each object and keeps a digest of. Only a changed digest is published. */
export interface WatchedField<T extends KubeObject = KubeObject> {
  /** Stored in the `parts` of queued events and of deployed EventBridge rules. Unique within a watch. */
  name: string;
  /** `object` is not validated. If this throws, the field changes with every write. */
  read(object: T): unknown;
  /** Whether a change of the field is recorded and not published. */
  isMuted?(object: T): boolean;
}

export function defineField<T extends KubeObject>(
  name: string,
  read: (object: T) => unknown,
  options?: Pick<WatchedField<T>, "isMuted">,
): WatchedField<T> {
  return { name, read, ...options };
}

/** A collection that the relay watches. Triggers add its fields. Objects are not validated first, so these may throw. */
export interface Watch<T extends KubeObject = KubeObject> {
  name: string;
  server: "plane" | "host" | "member";
  /** Empty for a dynamic watch, whose kinds come from the `listWatchRequests` of other watches. */
  types: readonly ResourceType<T>[];
  /** The watches whose objects request this dynamic watch's kinds, and which must therefore run too. */
  sourceWatches?: readonly Watch[];
  /** Set if the control plane counts as served although this watch cannot list. */
  isOptional?: boolean;
  /** The fields reported as modified for an owner that requested this watch, and has no object in its first list. */
  unlistedFields?: readonly WatchedField[];
  labelSelector?: string;
  /** Set if its objects are a plane's own rules. A function that names this watch gets them in its interpreter. */
  definesRules?: boolean;
  /** Set if the server is to send only the metadata of each object. */
  metadataOnly?: boolean;
  /** Limits the watch to one namespace. */
  getNamespace?(settings: Settings): string | undefined;
  /** Objects that cause no event at all. */
  isIgnored?(object: KubeObject, settings: Settings): boolean;
  /** Fields that are watched although no trigger names them. */
  ownFields?: readonly WatchedField<NoInfer<T>>[];
  /** Whether a small object is included in its event. */
  inline?: boolean | { of(object: T): boolean }["of"];
  /** Whether events carry a minimum resourceVersion for its kinds in `marks`. A list names the fields that raise it. */
  invalidatesCaches?: true | readonly WatchedField<NoInfer<T>>[];
  /**
   * Set for the kinds that every workload has. A relay that shares a process with the functions caches their objects,
   * and their resyncs yield to changes. With `isChained`, a function's write is routed before the watch delivers it.
   */
  cache?: { isChained?: boolean; getIndexKeys?(object: KubeObject): string[] };
  getOwner?(object: NoInfer<T>): ObjectRef | undefined;
  /** Reported with the object's deletion, after which it cannot be read. */
  getOwnerUid?(object: NoInfer<T>): string | undefined;
  listWatchRequests?(object: T, settings: Settings): WatchRequest[];
}

export function defineWatch<T extends KubeObject>(watch: Watch<T>): Watch<T> {
  return watch;
}
