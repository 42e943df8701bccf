import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { KubeObject } from "../../shared/api/meta.ts";
import { omitSchema, type ResourceType } from "../../shared/api/resource-type.ts";
import { computeBackoffMs } from "../../shared/kube/backoff.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { LimitError, MAX_RESPONSE_BYTES } from "../../shared/kube/limits/limits.ts";
import { getRequestScope } from "../../shared/kube/limits/request-scope.ts";
import { estimateHeapBytes, parseResponse } from "../../shared/kube/limits/response-json.ts";
import { ANY_VERSION } from "../../shared/kube/list.ts";
import { buildCollectionPath, buildQueryString } from "../../shared/kube/paths.ts";
import { getAuthorization } from "../../shared/kube/transport/connection.ts";
import { ApiError, hasStatus, UnreachableError, UnservedError } from "../../shared/kube/transport/errors.ts";
import { LineSplitter } from "../../shared/kube/transport/line-splitter.ts";
import { isKubeObject } from "../../shared/kube/validation.ts";

/** `object` is an API object, a bookmark, or the Status of an error. */
const frameSchema = z.compile(
  z.object({
    type: z.enum(["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]),
    object: z.object({
      code: z.unknown().optional(),
      metadata: z.object({ resourceVersion: z.string().optional() }).optional(),
    }),
  }),
);
type Frame = z.infer<typeof frameSchema>;

interface WatchEvent {
  type: "ADDED" | "MODIFIED" | "DELETED";
  object: KubeObject;
}

export interface WatchSource {
  kube: KubeClient;
  type: ResourceType;
  namespace?: string;
  labelSelector?: string;
  metadataOnly?: boolean;
  /** Whether `type` is another version than the requested one, which is not served. */
  isFallback?: boolean;
}

/**
 * Nothing more is read from the server until a callback has resolved. Callbacks get objects that may violate their
 * kind's schema, so that a function can report them. One with invalid metadata is omitted, as no function could read
 * it.
 */
export interface ListWatchOptions {
  /** Called again after each failure. Undefined ends the watch. */
  resolveSource(): Promise<WatchSource | undefined>;
  /** `isResync` is false for a list that only recovers from an interrupted watch. */
  onPage(objects: KubeObject[], isResync: boolean): Promise<void>;
  /** The list is complete: a known object that was in none of its pages has been deleted. */
  onListed?(resourceVersion: string): Promise<void>;
  onListStart?(): void;
  onEvents(events: WatchEvent[]): Promise<void>;
  onError?(error: unknown): unknown;
  onConnected?(): void;
  /** Lets the first list come from the server's watch cache. Set it only if the caller has no newer state. */
  startsFromCache?: boolean;
  resyncMs?: number;
  /**
   * Each watch's `timeoutSeconds` is three quarters of this, so a longer time without data means a broken connection.
   */
  idleTimeoutMs?: number;
  /** Asks for watches of `LONG_WATCH_MS`, since each request's headers are billed as data transfer. */
  usesLongWatches?: boolean;
  signal: AbortSignal;
}

/** Small, so that work starts early and little is in memory at once. */
const PAGE_SIZE = 200;
const METADATA_MEDIA_TYPE = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MAX_VERSION_LENGTH = 64;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
/** Reading up to a limit is costly, and the next attempt will probably get the same response. */
const FIRST_LIMIT_BACKOFF_MS = 2000;
const MAX_LIMIT_BACKOFF_MS = 60_000;
/** After an outage this long, tasks wait in their longest backoff, so everything is published again. */
const LONG_OUTAGE_MS = 60_000;
/** A longer interruption may hide an etcd restore, after which the server reuses our resourceVersion. */
const MAX_RESUMABLE_MS = 2000;
const DEFAULT_IDLE_TIMEOUT_MS = 40_000;
const LONG_WATCH_MS = 10 * 60_000;
/** After its first bookmark, an API server sends one every minute. The first waits for etcd's progress notification. */
const BOOKMARK_TIMEOUT_MS = 90_000;
/** With the ten probes that follow, TCP detects a dead peer within `DEFAULT_IDLE_TIMEOUT_MS`. */
const LONG_WATCH_KEEP_ALIVE_MS = 30_000;

/** The state of a watch that outlasts one request. */
interface WatchPosition {
  resourceVersion?: string;
  /** When the latest request was sent or last received data. */
  activeAt: number;
}

/** Lists, then watches from the list's resourceVersion until `signal` aborts. It relists if it cannot resume. */
export async function listAndWatch(options: ListWatchOptions): Promise<void> {
  const { signal, resyncMs = Number.POSITIVE_INFINITY, idleTimeoutMs = DEFAULT_IDLE_TIMEOUT_MS } = options;
  const position: WatchPosition = { activeAt: 0 };
  const shortWatchMs = idleTimeoutMs * 0.75;
  let usesLongWatches = false;
  let source: WatchSource | undefined;
  let resyncAt = 0;
  let canUseCache = options.startsFromCache;
  let outage: { startTime: number; failureCount: number } | undefined;
  let interruptedAt: number | undefined;
  let expectedEndAt = Number.POSITIVE_INFINITY;
  let apiVersion: string | undefined;
  let limitErrorCount = 0;
  const handleConnected = (): void => {
    outage = undefined;
    options.onConnected?.();
  };
  while (!signal.aborted) {
    try {
      source ??= await options.resolveSource();
      if (!source) return;
      if (outage && Date.now() - outage.startTime > LONG_OUTAGE_MS) resyncAt = 0;
      if (source.type.apiVersion !== apiVersion) resyncAt = 0;
      apiVersion = source.type.apiVersion;
      if (interruptedAt !== undefined) {
        if (await isAheadOfServer(source, position.resourceVersion)) resyncAt = 0;
        if (Date.now() - interruptedAt > MAX_RESUMABLE_MS) position.resourceVersion = undefined;
        interruptedAt = undefined;
      }
      const isResync = Date.now() >= resyncAt;
      if (isResync || !position.resourceVersion) {
        // Only one attempt uses the cache, as its resourceVersion may have expired by the second page.
        const notOlderThan = canUseCache ? ANY_VERSION : undefined;
        canUseCache = false;
        position.resourceVersion = await runList(source, isResync, notOlderThan, options);
        if (isResync) resyncAt = Date.now() + resyncMs * (0.9 + Math.random() / 10);
        if (isResync) usesLongWatches = options.usesLongWatches ?? false;
      }
      const startTime = Date.now();
      const durationMs = Math.min(
        resyncAt - startTime,
        usesLongWatches ? LONG_WATCH_MS : shortWatchMs,
        source.isFallback ? MAX_BACKOFF_MS : Infinity,
      );
      expectedEndAt = startTime + durationMs;
      position.activeAt = startTime;
      const timing = { durationMs, isLong: durationMs > shortWatchMs };
      await runWatch(source, position, timing, handleConnected, options).finally(() => {
        const hasEndedInSilence = Date.now() - position.activeAt > shortWatchMs;
        if (!timing.isLong || !hasEndedInSilence || Math.abs(Date.now() - expectedEndAt) <= MAX_RESUMABLE_MS) return;
        // Either a proxy closes idle connections, or the server may have been down since its last data.
        usesLongWatches = false;
        interruptedAt = position.activeAt;
      });
      // A server that shuts down ends its watches without an error.
      if (Math.abs(Date.now() - expectedEndAt) > MAX_RESUMABLE_MS) interruptedAt ??= Date.now();
      if (source.isFallback) source = undefined;
      limitErrorCount = 0;
      // Avoids a busy loop if the server ends every watch immediately.
      if (Date.now() - startTime < 500) await sleep(250, undefined, { signal });
    } catch (error) {
      if (signal.aborted) return;
      if (hasStatus(error, 410)) position.resourceVersion = undefined;
      else await options.onError?.(error);
      if (error instanceof UnservedError) position.resourceVersion = undefined;
      source = undefined;
      interruptedAt ??= Math.min(Date.now(), expectedEndAt);
      outage = { startTime: outage?.startTime ?? Date.now(), failureCount: (outage?.failureCount ?? 0) + 1 };
      const delayMs =
        error instanceof LimitError
          ? computeBackoffMs(++limitErrorCount, FIRST_LIMIT_BACKOFF_MS, MAX_LIMIT_BACKOFF_MS)
          : computeBackoffMs(outage.failureCount, FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
      await sleep(delayMs, undefined, { signal }).catch(() => {});
    }
  }
}

/** Versions are compared as integers, whose parsing is not linear in their length. */
function validateVersion(resourceVersion: string): string {
  if (String(resourceVersion).length > MAX_VERSION_LENGTH) {
    throw new Error(`the server sent a resourceVersion of more than ${MAX_VERSION_LENGTH} characters`);
  }
  return resourceVersion;
}

function validateObjectVersion(object: KubeObject): KubeObject {
  validateVersion(object.metadata.resourceVersion ?? "");
  return object;
}

/** After an etcd restore `resourceVersion` may exceed the server's, and a watch from it would receive no events. */
async function isAheadOfServer({ kube, type, namespace }: WatchSource, resourceVersion?: string): Promise<boolean> {
  if (!resourceVersion) return false;
  const page = await kube.readPage(type, { namespace, limit: 1, metadataOnly: true, skipMalformed: true });
  return BigInt(validateVersion(page.resourceVersion)) < BigInt(resourceVersion);
}

async function runList(
  { kube, type, ...scope }: WatchSource,
  isResync: boolean,
  notOlderThan: string | undefined,
  options: ListWatchOptions,
): Promise<string> {
  let resourceVersion = "";
  options.onListStart?.();
  const { signal } = options;
  const { budget } = getRequestScope();
  const listOptions = { ...scope, notOlderThan, limit: PAGE_SIZE, signal, skipMalformed: true };
  for await (const page of kube.readPages(omitSchema(type), listOptions)) {
    // Items are removed from the page as they are passed on, so a slow bus retains none unless `limit` was ignored.
    const retainedBytes = page.items.length > PAGE_SIZE ? page.heapBytes : 0;
    budget?.taskMemory.reserve(retainedBytes);
    try {
      do {
        signal.throwIfAborted();
        await options.onPage(page.items.splice(0, PAGE_SIZE).map(validateObjectVersion), isResync);
        if (page.items.length > 0) await budget?.takeTurn(page.heapBytes);
      } while (page.items.length > 0);
    } finally {
      budget?.taskMemory.release(retainedBytes);
    }
    resourceVersion = validateVersion(page.resourceVersion);
  }
  options.signal.throwIfAborted();
  await options.onListed?.(resourceVersion);
  return resourceVersion;
}

async function runWatch(
  { kube, type, namespace, labelSelector, metadataOnly }: WatchSource,
  position: WatchPosition,
  { durationMs, isLong }: { durationMs: number; isLong: boolean },
  handleConnected: () => void,
  { signal, onEvents, idleTimeoutMs = DEFAULT_IDLE_TIMEOUT_MS }: ListWatchOptions,
): Promise<void> {
  const timeoutSeconds = Math.max(1, Math.ceil(durationMs / 1000));
  const query = buildQueryString({
    watch: "true",
    allowWatchBookmarks: "true",
    labelSelector,
    timeoutSeconds,
    resourceVersion: position.resourceVersion,
  });
  const path = buildCollectionPath(type, namespace) + query;
  const timeoutMs = isLong ? durationMs + idleTimeoutMs : idleTimeoutMs;
  // However long the body may be silent, the headers must arrive within `idleTimeoutMs`.
  const headersController = new AbortController();
  const headersTimer = isLong ? setTimeout(() => headersController.abort(), idleTimeoutMs).unref() : undefined;
  const accept = metadataOnly ? METADATA_MEDIA_TYPE : undefined;
  const response = await kube.connection
    .openStream({ method: "GET", path, accept, timeoutMs, signal: AbortSignal.any([signal, headersController.signal]) })
    .finally(() => clearTimeout(headersTimer));
  if (isLong) response.socket?.setKeepAlive(true, LONG_WATCH_KEEP_ALIVE_MS);
  const connectedTimer = setTimeout(handleConnected, 250);
  const { budget } = getRequestScope();
  const splitter = new LineSplitter(MAX_RESPONSE_BYTES);
  const source = `watch ${type.plural}`;
  let bookmarkTimer: NodeJS.Timeout | undefined;
  const abortSilentWatch = (): void =>
    void response.destroy(new UnreachableError(`${source} timed out: no data for timeoutMs=${BOOKMARK_TIMEOUT_MS}`));

  /** Not async, so that no object stays reachable while the bus is slow. */
  const handleChunk = (chunk: Buffer): Promise<void> => {
    const frames = splitter.push(chunk).map((line) => parseFrame(line, type, source));
    if (isLong && frames.some((frame) => frame.type === "BOOKMARK"))
      bookmarkTimer ??= setTimeout(abortSilentWatch, BOOKMARK_TIMEOUT_MS).unref();
    const errorStatus = frames.find((frame) => frame.type === "ERROR")?.object;
    const error =
      errorStatus && new ApiError(source, Number(errorStatus.code), errorStatus, getAuthorization(response));
    const resourceVersion = frames.findLast((frame) => frame.type !== "ERROR")?.object.metadata?.resourceVersion;
    return onEvents(frames.filter(isWatchEvent)).then(() => {
      position.resourceVersion = resourceVersion ?? position.resourceVersion;
      if (error) throw error;
    });
  };

  response.on("close", () => budget?.responseBuffer.release(response));
  try {
    // Each iteration takes all that has arrived, so that a burst is published as one batch.
    for await (const chunk of response as AsyncIterable<Buffer>) {
      position.activeAt = Date.now();
      bookmarkTimer?.refresh();
      await budget?.takeTurn(splitter.pendingBytes + chunk.length);
      await handleChunk(chunk);
      if (!response.destroyed) await budget?.responseBuffer.update(response, splitter.pendingBytes);
    }
  } finally {
    clearTimeout(connectedTimer);
    clearTimeout(bookmarkTimer);
  }
}

function parseFrame(line: string, { apiVersion, kind }: ResourceType, source: string): Frame {
  estimateHeapBytes(line, source, MAX_RESPONSE_BYTES);
  const frame = parseResponse(line, source);
  if (!z.validate(frameSchema, frame)) throw new Error(`${source}: the response is not a watch event`);
  validateVersion(frame.object.metadata?.resourceVersion ?? "");
  // As for the items of a list, the request determines the kind.
  if (frame.type !== "ERROR") Object.assign(frame.object, { apiVersion, kind });
  return frame;
}

function isWatchEvent(frame: Frame): frame is Frame & WatchEvent {
  return frame.type !== "ERROR" && frame.type !== "BOOKMARK" && isKubeObject(frame.object);
}
