/** Reads from a `WatchCache`, as far as the current task's `ReadSession` accepts them. */
import type { KubeObject, ObjectName } from "../../api/meta.ts";
import { MAX_CACHED_INDEX_BYTES, MAX_RESPONSE_BYTES } from "../limits/limits.ts";
import { getRequestScope } from "../limits/request-scope.ts";
import { estimateHeapBytes } from "../limits/response-json.ts";
import type { CachePolicy } from "../session/read-session.ts";
import { getEntryText, type WatchCache } from "./watch-cache.ts";

/** The object counts against the task's memory, as a response does. */
function parseCachedText(text: string): KubeObject {
  getRequestScope().account?.reserve(estimateHeapBytes(text, "a cached object", MAX_RESPONSE_BYTES));
  return JSON.parse(text);
}

/** Undefined if the server must be asked. `object` is undefined for an absent object. */
export async function readCachedObject(
  cache: WatchCache | undefined,
  name: ObjectName,
  policy: CachePolicy,
): Promise<{ object: KubeObject | undefined } | undefined> {
  const { session } = getRequestScope();
  if (!cache || !session) return undefined;
  // Without a watch, the task of a change that the cache lacks may have run already.
  if (policy === "any" && !cache.hasWatch) return undefined;
  if (session.mode === "speculative" && !cache.getEntry(name)) await cache.waitForList();
  const entry = cache.getEntry(name);
  if (!entry) return cache.isComplete && session.acceptUnverified(policy) ? { object: undefined } : undefined;
  const text = getEntryText(entry);
  return text && session.acceptObject(entry, policy) ? { object: parseCachedText(text) } : undefined;
}

export function isAbsentFromCache(cache: WatchCache | undefined, name: ObjectName): boolean {
  if (!cache || !getRequestScope().session) return false;
  return cache.getEntry(name)?.isFinalized ?? cache.isComplete;
}

/** The objects with `indexKey`, no older than the watch and this process's writes. Undefined if any is not cached. */
export async function listCachedObjects(
  cache: WatchCache | undefined,
  indexKey: string,
): Promise<KubeObject[] | undefined> {
  const { session } = getRequestScope();
  if (!cache || !session) return undefined;
  if (session.mode === "speculative") await cache.waitForList();
  const bucket = cache.getBucket(indexKey);
  if (!bucket) return undefined;
  const texts: string[] = [];
  let totalLength = 0;
  for (const entry of bucket.entries) {
    if (entry.isFinalized) continue;
    const text = getEntryText(entry);
    totalLength += text?.length ?? 0;
    if (!text || totalLength > MAX_CACHED_INDEX_BYTES) return undefined;
    texts.push(text);
  }
  for (const { changedAt } of [bucket, ...bucket.entries]) session.recordChange(changedAt);
  return texts.map(parseCachedText);
}
