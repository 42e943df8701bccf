import { FIELD_MANAGER } from "../api/keys.ts";
import { type GroupVersionKind, getKindKey, type KubeObject, type ObjectMeta, type ObjectName } from "../api/meta.ts";
import { omitSchema, type ResourceType } from "../api/resource-type.ts";
import type { Path } from "../json/tree.ts";
import { isAbsentFromCache, listCachedObjects, readCachedObject } from "./cache/cached-reads.ts";
import { getRequestObserver } from "./cache/request-observer.ts";
import type { WatchCache } from "./cache/watch-cache.ts";
import { type ApiResource, createDiscoveryCache, type DiscoveryCache, readApiResources } from "./discovery-cache.ts";
import { type Interner, internResponse } from "./limits/interner.ts";
import { getRequestScope } from "./limits/request-scope.ts";
import {
  type ListItem,
  type ListLimits,
  type ListOptions,
  listObjects,
  type Page,
  type PageLimits,
  readPage,
  readPages,
} from "./list.ts";
import { buildCollectionPath, buildObjectPath, buildQueryString } from "./paths.ts";
import { getSalvageOrigin, restoreOmittedFields, salvageObject } from "./salvage.ts";
import type { CachePolicy } from "./session/read-session.ts";
import type { Connection, Request } from "./transport/connection.ts";
import { hasStatus, UnservedError } from "./transport/errors.ts";
import { exchangeJson, readWithPermit } from "./transport/exchange.ts";
import { validateObject, validateResponseObject } from "./validation.ts";

/** Maximum size of one client's cached discovery documents. */
const DISCOVERY_CACHE_BYTES = 1024 * 1024;

/** The server keeps an object's `managedFields` when an update omits them, and that update costs it less CPU. */
function buildUpdateBody(object: KubeObject, clearsManagedFields = false): KubeObject {
  if (!object.metadata.resourceVersion) throw new Error("an update requires metadata.resourceVersion");
  const canClear =
    clearsManagedFields && !object.metadata.managedFields?.some(({ operation }) => operation === "Apply");
  return { ...object, metadata: { ...object.metadata, managedFields: canClear ? [{}] : undefined } };
}

export interface GetOptions {
  /** Which cached object may answer. By default the read is consistent. */
  cache?: CachePolicy;
  interner?: Interner;
}

/** Throws if the task may not write. */
export function recordWriteAttempt(): void {
  const { session, calls } = getRequestScope();
  session?.assertCanWrite();
  if (calls) calls.hasAttemptedWrite = true;
  getRequestObserver()?.recordWriteAttempt();
}

let clientCount = 0;

/**
 * Plain JSON over the Kubernetes API. Every write is conditional. Every object that a method returns has passed its
 * type's schema, and one that fails it throws `MalformedError`. To accept such an object, pass `omitSchema(type)`
 * where its metadata is enough, or else use `getSalvaged`.
 */
export class KubeClient {
  readonly connection: Connection;
  readonly #discovery: DiscoveryCache;
  readonly #id = ++clientCount;
  readonly #caches = new Map<string, WatchCache>();

  /** Many clients may share one `discovery` cache, which then bounds their entries together. */
  constructor(connection: Connection, discovery = createDiscoveryCache(DISCOVERY_CACHE_BYTES)) {
    this.connection = connection;
    this.#discovery = discovery;
  }

  /** Lets reads of `kind` use `cache`, unless the kind has one already. Returns the function that detaches it. */
  attachCache(kind: GroupVersionKind, cache: WatchCache): () => void {
    const key = getKindKey(kind);
    this.#caches.getOrInsert(key, cache);
    return () => void (this.#caches.get(key) === cache && this.#caches.delete(key));
  }

  #getCache(kind: GroupVersionKind): WatchCache | undefined {
    return this.#caches.get(getKindKey(kind)) ?? getRequestObserver()?.getCache(this, kind);
  }

  /** For a request that no other method makes. To use its response, see `write` and `requestDocument`. */
  async request(request: Request): Promise<unknown> {
    if (request.method !== "GET") recordWriteAttempt();
    return (await exchangeJson(this.connection, request)).value;
  }

  /** For an unconditional write, whose response is an object of `type`. */
  async write<T extends KubeObject>(type: ResourceType<T>, request: Request): Promise<T> {
    return validateResponseObject(type, await this.request(request), request);
  }

  /** `metadata.resourceVersion` is the version on which `request` is conditional. A create has none. */
  async #writeThrough<T extends KubeObject>(type: ResourceType<T>, metadata: ObjectMeta, request: Request): Promise<T> {
    const write = (): Promise<KubeObject> => this.write(omitSchema(type), request);
    const cache = this.#getCache(type);
    const baseVersion = metadata.resourceVersion;
    const object = await (cache ? cache.trackWrite(metadata, baseVersion, write) : write());
    getRequestObserver()?.recordWrite(this, type, { object, baseVersion });
    return validateObject(type, object);
  }

  async refreshDiscovery(apiVersion: string): Promise<ApiResource[] | undefined> {
    const readResources = (): Promise<ApiResource[]> => readApiResources(this.connection, apiVersion);
    return this.#discovery.fetch(`${this.#id} ${apiVersion}`, { forceRefresh: true, context: readResources });
  }

  async #findResource({ apiVersion, kind }: GroupVersionKind): Promise<ApiResource> {
    const isKind = (resource: ApiResource): boolean => resource.kind === kind;
    const cachedResource = this.#discovery.get(`${this.#id} ${apiVersion}`)?.find(isKind);
    const servedResource = cachedResource ?? (await this.refreshDiscovery(apiVersion))?.find(isKind);
    if (!servedResource) throw new UnservedError(`${this.connection.server} does not serve ${kind} in ${apiVersion}`);
    return servedResource;
  }

  /** Looks the kind up in discovery, or throws `UnservedError`. */
  async resolve({ apiVersion, kind }: GroupVersionKind): Promise<ResourceType> {
    const { name, namespaced } = await this.#findResource({ apiVersion, kind });
    return { apiVersion, kind, plural: name, namespaced };
  }

  async hasStatusSubresource(gvk: GroupVersionKind): Promise<boolean> {
    return (await this.#findResource(gvk)).hasStatus;
  }

  /** Undefined only if the server's 404 names this object. A 404 for an unserved API throws. */
  async get<T extends KubeObject>(
    type: ResourceType<T>,
    name: ObjectName,
    { cache: policy, interner }: GetOptions = {},
  ): Promise<T | undefined> {
    const cached = policy && (await this.findCached(type, name, policy));
    if (cached) return cached.object;
    const requestedAt = performance.now();
    const object = await this.#requestObject(type, name, interner);
    const cache = this.#getCache(type);
    if (cache || policy) getRequestScope().session?.recordChange(cache?.recordRead(name, object, requestedAt));
    if (object) getRequestObserver()?.recordRead(this, type, [object]);
    return object && validateObject(type, object);
  }

  async #requestObject(type: ResourceType, name: ObjectName, interner?: Interner): Promise<KubeObject | undefined> {
    try {
      const request = { method: "GET", path: buildObjectPath(type, name) } as const;
      const { value, heapBytes } = await readWithPermit((onLarge) =>
        exchangeJson(this.connection, { ...request, onLarge }),
      );
      return internResponse([validateResponseObject(omitSchema(type), value, request)], heapBytes, interner)[0];
    } catch (error) {
      if (hasStatus(error, 404) && error.details?.name === name.name) return undefined;
      throw error;
    }
  }

  /** As `get`, but with no request. Undefined if the cache cannot answer. */
  async findCached<T extends KubeObject>(
    type: ResourceType<T>,
    name: ObjectName,
    policy: CachePolicy,
  ): Promise<{ object: T | undefined } | undefined> {
    const cached = await readCachedObject(this.#getCache(type), name, policy);
    return cached && { object: cached.object && validateObject(type, cached.object) };
  }

  /** Whether the cache shows no such object. It may lag, so the object's own event must repeat the caller's work. */
  isCachedAbsent(type: ResourceType, name: ObjectName): boolean {
    return isAbsentFromCache(this.#getCache(type), name);
  }

  /** The unvalidated objects that the kind's watch has under `indexKey`. Undefined if the cache cannot supply them. */
  listCached(type: ResourceType, indexKey: string): Promise<KubeObject[] | undefined> {
    return listCachedObjects(this.#getCache(type), indexKey);
  }

  /** As `get`, but a malformed object goes through `salvageObject`. `update` restores the fields that it omits. */
  async getSalvaged<T extends KubeObject>(
    type: ResourceType<T>,
    name: ObjectName,
    protectedPaths?: readonly Path[],
    options?: GetOptions,
  ): Promise<T | undefined> {
    const object = await this.get(omitSchema(type), name, options);
    return object && salvageObject(type, object, protectedPaths);
  }

  async listSalvaged<T extends KubeObject>(
    type: ResourceType<T>,
    options?: ListOptions<false> & ListLimits,
  ): Promise<T[]> {
    return (await this.list(omitSchema(type), options)).map((object) => salvageObject(type, object));
  }

  readPage<T extends KubeObject, MetadataOnly extends boolean = false>(
    type: ResourceType<T>,
    options: ListOptions<MetadataOnly> & PageLimits = {},
  ): Promise<Page<ListItem<T, MetadataOnly>>> {
    return readPage(this.connection, type, options);
  }

  readPages<T extends KubeObject, MetadataOnly extends boolean = false>(
    type: ResourceType<T>,
    options: ListOptions<MetadataOnly> = {},
  ): AsyncGenerator<Page<ListItem<T, MetadataOnly>>> {
    return readPages(this.connection, type, options);
  }

  async list<T extends KubeObject, MetadataOnly extends boolean = false>(
    type: ResourceType<T>,
    options: ListOptions<MetadataOnly> & ListLimits = {},
  ): Promise<ListItem<T, MetadataOnly>[]> {
    const objects = await listObjects(this.connection, type, options);
    if (!options.metadataOnly) getRequestObserver()?.recordRead(this, type, objects);
    return objects;
  }

  create<T extends KubeObject>(type: ResourceType<T>, object: NoInfer<T>): Promise<T> {
    return this.#writeThrough(type, object.metadata, {
      method: "POST",
      path: buildCollectionPath(type, object.metadata.namespace),
      body: object,
    });
  }

  /** Cheaper for the server than a patch. Fails with 409 if the object has changed since it was read. */
  async update<T extends KubeObject>(
    type: ResourceType<T>,
    object: NoInfer<T>,
    subresource?: "status" | "finalize",
  ): Promise<T> {
    const origin = getSalvageOrigin(object);
    if (origin) {
      const written = await this.update(omitSchema(type), restoreOmittedFields(origin, object), subresource);
      return salvageObject(type, written, origin.protectedPaths);
    }
    const path = buildObjectPath(type, object.metadata) + (subresource ? `/${subresource}` : "");
    return this.#writeThrough(type, object.metadata, {
      method: "PUT",
      path,
      body: buildUpdateBody(object, type.clearsManagedFields),
    });
  }

  /** For a custom resource. The server ignores `spec` here, so omitting it saves the server CPU. */
  async updateStatus<T extends KubeObject>(type: ResourceType<T>, object: T, status: T["status"]): Promise<void> {
    const { apiVersion, kind, metadata } = object;
    const body = buildUpdateBody({ apiVersion, kind, metadata, status });
    const path = `${buildObjectPath(type, metadata)}/status`;
    await this.#writeThrough(omitSchema(type), metadata, { method: "PUT", path, body });
  }

  /** A merge patch that applies only to the version of `object` that was read. */
  patch<T extends KubeObject>(
    type: ResourceType<T>,
    { metadata }: KubeObject,
    patch: { metadata?: object; [field: string]: unknown },
  ): Promise<T> {
    return this.#writeThrough(type, metadata, {
      method: "PATCH",
      path: buildObjectPath(type, metadata),
      contentType: "application/merge-patch+json",
      body: { ...patch, metadata: { ...patch.metadata, resourceVersion: metadata.resourceVersion } },
    });
  }

  /** A forced server-side apply to the version of `live` that was read. With its UID, it never creates an object. */
  apply<T extends KubeObject>(type: ResourceType<T>, desired: NoInfer<T>, { metadata }: KubeObject): Promise<T> {
    const { uid, resourceVersion } = metadata;
    return this.#writeThrough(type, metadata, {
      method: "PATCH",
      path: buildObjectPath(type, metadata) + buildQueryString({ fieldManager: FIELD_MANAGER, force: "true" }),
      contentType: "application/apply-patch+yaml",
      body: { ...desired, metadata: { ...desired.metadata, uid, resourceVersion } },
    });
  }

  /** Deletes with a UID precondition; with `unchanged`, also a resourceVersion one. Succeeds if it is not found. */
  async delete(type: ResourceType, { metadata }: KubeObject, { unchanged = false } = {}): Promise<void> {
    const preconditions = { uid: metadata.uid, resourceVersion: unchanged ? metadata.resourceVersion : undefined };
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Background", preconditions };
    const request = { method: "DELETE", path: buildObjectPath(type, metadata), body } as const;
    const cache = this.#getCache(type);
    recordWriteAttempt();
    // Only an object with finalizers is sure to be in the response.
    const returnsObject = cache && unchanged && metadata.finalizers?.length;
    if (!returnsObject) cache?.invalidate(metadata);
    try {
      await (returnsObject
        ? this.#writeThrough(omitSchema(type), metadata, request)
        : this.connection.readText(request));
    } catch (error) {
      cache?.invalidate(metadata);
      if (!hasStatus(error, 404) || error.details?.name !== metadata.name) throw error;
    }
  }
}
