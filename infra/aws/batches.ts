import { setTimeout as sleep } from "node:timers/promises";
import { partition, uniq } from "es-toolkit";
import { computeBackoffMs } from "../../shared/kube/backoff.ts";

/** PutEvents and SendMessageBatch have the same limits. Both allow 1 MB today; 256 KiB fits their older limits too. */
export const MAX_BATCH_ENTRIES = 10;
export const MAX_BATCH_BYTES = 256 * 1024;

/** Both services bill each 64 KB as a request, so a larger message omits its `object`. */
export const MAX_INLINE_BYTES = 60_000;

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;

/** A change, a batch of changes or a task, with only the references of its objects. */
export function removeInlineObjects(message: unknown): object {
  const { changes } = Object(message);
  const batchFields = Array.isArray(changes) && { changes: changes.map(removeInlineObjects) };
  return { ...Object(message), ...batchFields, object: undefined };
}

/** A large message keeps only its reference, and its consumer reads the object. */
export function serializeMessage(message: unknown): string {
  const text = JSON.stringify(message);
  return Buffer.byteLength(text) <= MAX_INLINE_BYTES ? text : JSON.stringify(removeInlineObjects(message));
}

/** Splits entries, in order, into batches within both limits. An entry over the limit is alone in its batch. */
export function splitIntoBatches<Entry>(
  entries: readonly Entry[],
  getByteCount: (entry: Entry) => number,
  { maxEntryCount = MAX_BATCH_ENTRIES, maxBytes = MAX_BATCH_BYTES } = {},
): Entry[][] {
  const batches: Entry[][] = [];
  let remainingBytes = 0;
  for (const entry of entries) {
    const bytes = getByteCount(entry);
    if (bytes > remainingBytes || batches.at(-1)?.length === maxEntryCount) {
      batches.push([]);
      remainingBytes = maxBytes;
    }
    batches.at(-1)?.push(entry);
    remainingBytes -= bytes;
  }
  return batches;
}

/** An entry that failed inside a call that succeeded. */
export interface EntryRejection<Entry> {
  entry: Entry;
  code: string;
  /** `content` means that AWS never accepts this entry. `configuration` needs an operator, as a denied permission does. */
  cause: "transient" | "content" | "configuration";
}

/** One change, batch of changes or task, and its JSON. */
interface BatchEntry {
  text: string;
}

export interface SendOptions<Entry> {
  maxAttempts: number;
  send(entries: Entry[]): Promise<EntryRejection<Entry>[]>;
  /** The text of `entry` without its inline objects. */
  shrink(entry: Entry): string;
  onDropped(entry: Entry, code: string): void;
}

/**
 * Sends `batch`, and retries the entries that fail transiently. An entry that is refused for its content is sent once
 * more without its inline objects, and then dropped. It throws at the end if any other entry was not accepted.
 */
export async function sendBatch<Entry extends BatchEntry>(batch: Entry[], options: SendOptions<Entry>): Promise<void> {
  const { maxAttempts, send, shrink, onDropped } = options;
  const failedCodes: string[] = [];
  const [oversized, sendable] = partition(batch, ({ text }) => Buffer.byteLength(text) > MAX_BATCH_BYTES);
  for (const entry of oversized) onDropped(entry, "TooLarge");
  for (let attempt = 1, pending = sendable; pending.length; attempt++) {
    if (attempt > 1) await sleep(computeBackoffMs(attempt - 1, FIRST_BACKOFF_MS, MAX_BACKOFF_MS));
    pending = (await send(pending)).flatMap(({ entry, code, cause }) => {
      if (cause === "transient" && attempt < maxAttempts) return entry;
      if (cause !== "content") failedCodes.push(code);
      else if (shrink(entry) !== entry.text) return { ...entry, text: shrink(entry) };
      else onDropped(entry, code);
      return [];
    });
  }
  if (failedCodes.length)
    throw new Error(`AWS rejected ${failedCodes.length} of ${batch.length} entries: ${uniq(failedCodes)}`);
}
