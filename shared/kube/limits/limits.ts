// Limits on API server responses, and on one control plane's share of the process.
// docs/reference/limits.md lists them.
const KIB = 1024;
const MIB = 1024 * KIB;

/** One object, list page or watch line. etcd stores 1.5 MiB, and JSON's escapes can multiply that. */
export const MAX_RESPONSE_BYTES = 8 * MIB;
export const MAX_DISCOVERY_BYTES = 4 * MIB;
export const MAX_ERROR_BYTES = 1 * MIB;
/** `/version` and the health endpoints. */
export const MAX_PROBE_BYTES = 64 * KIB;
/** A response may hold one JSON value for this many bytes of its limit. A parsed value costs far more than its text. */
export const BYTES_PER_JSON_VALUE = 16;
/** Estimated heap of a parsed value, excluding its text. */
export const HEAP_BYTES_PER_VALUE = 32;
/** The API server's own limit. */
export const MAX_JSON_DEPTH = 10_000;
/** The names by which an object refers to itself, its owner or a kind. They are copied into events and tasks. */
export const MAX_REFERENCE_LENGTH = 2 * KIB;
export const MAX_LIST_PAGES = 10_000;
/** A request's total timeout, as a multiple of its idle timeout. */
export const TOTAL_TIMEOUT_FACTOR = 3;
export const MAX_RETRY_AFTER_SECONDS = 32;

/** Above this size a response counts against its plane's buffer, and a task needs a permit to keep it. */
export const LARGE_RESPONSE_BYTES = 128 * KIB;
export const MAX_LARGE_TASKS = 6;
/** The large responses that one plane is still receiving. Above the byte limit only the oldest few are read. */
export const MAX_BUFFERED_BYTES = 16 * MIB;
/** More than one, so that a slow link does not pause the plane's other servers. */
export const UNPAUSED_RESPONSE_COUNT = 3;
export const MAX_BUFFERED_RESPONSES = 128;
/** For each plane. It applies only if the process serves several planes. */
export const MAX_IDLE_SOCKETS = 256;
/** The estimated heap of one plane's watches, and again of its tasks and caches. */
export const MAX_POOL_BYTES = 96 * MIB;
/** In a process that serves one plane, each pool may take this share of V8's heap limit, and at least twice the above. */
export const SOLE_PLANE_HEAP_SHARE = 1 / 4;
/** The share of the task pool for one binding's Works. A task may hold both the stored and the rendered ones. */
export const BINDING_POOL_SHARE = 1 / 3;
/** Estimated heap of an open watch's socket and buffers. */
export const WATCH_BYTES = 64 * KIB;
/** The objects of one kind on one member, so that one watch or list cannot fill its plane's pool. */
export const MAX_MEMBER_KIND_BYTES = 32 * MIB;
/** With several planes: each of a Cluster's token, CA bundle and proxy headers, which every client stores again. */
export const MAX_CREDENTIAL_BYTES = 16 * KIB;
/** The cached discovery documents of all of one plane's members. */
export const MAX_MEMBER_DISCOVERY_BYTES = 16 * MIB;
/** The cached clients of one plane's members, among them those for a Cluster's earlier settings. */
export const MAX_MEMBER_CLIENT_BYTES = 48 * MIB;

export const MAX_WEBHOOK_RESPONSE_BYTES = 2 * MIB;
/** The cached results of all of one plane's interpreter webhooks. */
export const MAX_WEBHOOK_CACHE_BYTES = 4 * MIB;
/** The calls in flight. Several webhooks that do not respond leave capacity for the plane's others. */
export const MAX_CALLS_PER_WEBHOOK = 16;
export const MAX_CALLS_PER_PLANE = 128;

/** The JSON text of the objects that `run` caches, for all planes together. An evicted object is read again. */
export const MAX_OBJECT_CACHE_BYTES = 96 * MIB;
/** Its share of V8's heap limit, if that is less. */
export const OBJECT_CACHE_HEAP_SHARE = 1 / 8;
export const MAX_CACHED_OBJECT_BYTES = 64 * KIB;
/** One binding's cached Works. Larger ones are listed, so that they share memory. */
export const MAX_CACHED_INDEX_BYTES = 1 * MIB;

/** One call of a Lua script. */
export const SCRIPT_TIMEOUT_MS = 1000;
export const MAX_SCRIPT_MEMORY_BYTES = 64 * MIB;

/** A response, or a control plane's total usage, exceeds one of these limits. */
export class LimitError extends Error {}

/** A smaller page of the same list may succeed. */
export class ResponseTooLargeError extends LimitError {}

/** The body was still arriving at the total timeout. It is the `cause` of an `UnreachableError`. */
export class SlowResponseError extends Error {}

export function formatBytes(bytes: number): string {
  return bytes >= MIB ? `${Math.round(bytes / MIB)} MiB` : `${Math.round(bytes / KIB)} KiB`;
}
