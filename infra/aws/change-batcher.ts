/** Publishes the changes of bindings, Works and member objects in one event for each control plane. */
import { setTimeout as sleep } from "node:timers/promises";
import { partition } from "es-toolkit";
import { getBatchDelayMs } from "../../functions/groups.ts";
import {
  BATCH_DETAIL_TYPE,
  type BusEvent,
  CHANGE_DETAIL_TYPE,
  type Change,
  CONTRACT_VERSION,
  type Publish,
  RELAY_SOURCE,
} from "../../shared/api/messages/change.ts";
import { computeBackoffMs } from "../../shared/kube/backoff.ts";
import { MAX_INLINE_BYTES, serializeMessage } from "./batches.ts";

/** About as many as one invocation handles in a second. */
const MAX_CHANGE_COUNT = 100;
/** Leaves room for the batch's own fields. */
const MAX_CHANGE_BYTES = MAX_INLINE_BYTES - 1000;
const FIRST_BACKOFF_MS = 400;
const MAX_BACKOFF_MS = 5000;

interface Batch {
  changes: Change[];
  byteCount: number;
  dueAt: number;
  timer?: NodeJS.Timeout;
}

/** An open batch is only in memory. If the relay is killed, the next one's resync replaces it. */
export class ChangeBatcher {
  readonly #publish: Publish;
  readonly #getDelayMs: typeof getBatchDelayMs;
  readonly #openBatches = new Map<string, Batch>();
  readonly #sends = new Set<Promise<void>>();
  /** For each batch that is being retried, its control plane and its last error. */
  readonly #failures = new Map<BusEvent, { controlPlane: string; error: unknown }>();
  #isClosed = false;

  constructor(publish: Publish, getDelayMs = getBatchDelayMs) {
    this.#publish = publish;
    this.#getDelayMs = getDelayMs;
  }

  /** It waits for the bus once a batch is full. While the bus rejects a plane's batch, it rejects that plane's changes. */
  readonly publish: Publish = async (events) => {
    const [immediateEvents, delayedEvents] = partition(events, (event) => this.#getEventDelayMs(event) === undefined);
    if (immediateEvents.length) await this.#publish(immediateEvents);
    for (const { controlPlane, error } of this.#failures.values())
      if (delayedEvents.some(({ detail }) => (detail as Change).controlPlane === controlPlane)) throw error;
    await Promise.all(
      delayedEvents.map((event) => this.#addChange(event.detail as Change, this.#getEventDelayMs(event))),
    );
  };

  /** Sends the open batches, and retries none again. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const controlPlane of this.#openBatches.keys()) void this.#sendBatch(controlPlane);
    await Promise.all(this.#sends);
  }

  #getEventDelayMs({ source, "detail-type": detailType, detail }: BusEvent): number | undefined {
    return source === RELAY_SOURCE && detailType === CHANGE_DETAIL_TYPE
      ? this.#getDelayMs(detail as Change)
      : undefined;
  }

  #addChange(change: Change, delayMs = 0): Promise<void> | undefined {
    const { controlPlane } = change;
    const byteCount = Buffer.byteLength(serializeMessage(change)) + 1;
    const open = this.#openBatches.get(controlPlane);
    const isFull = open && (open.changes.length >= MAX_CHANGE_COUNT || open.byteCount + byteCount > MAX_CHANGE_BYTES);
    const send = isFull ? this.#sendBatch(controlPlane) : undefined;
    const batch = this.#openBatches.getOrInsert(controlPlane, { changes: [], byteCount: 0, dueAt: Infinity });
    batch.changes.push(change);
    batch.byteCount += byteCount;
    if (Date.now() + delayMs < batch.dueAt) {
      clearTimeout(batch.timer);
      batch.dueAt = Date.now() + delayMs;
      batch.timer = setTimeout(() => this.#sendBatch(controlPlane), delayMs);
    }
    return send;
  }

  #sendBatch(controlPlane: string): Promise<void> {
    const { changes, timer } = this.#openBatches.get(controlPlane) as Batch;
    clearTimeout(timer);
    this.#openBatches.delete(controlPlane);
    const detail = { version: CONTRACT_VERSION, controlPlane, changes };
    const event = { source: RELAY_SOURCE, "detail-type": BATCH_DETAIL_TYPE, detail };
    const send = this.#publishWithRetry(controlPlane, event).finally(() => {
      this.#failures.delete(event);
      this.#sends.delete(send);
    });
    this.#sends.add(send);
    return send;
  }

  async #publishWithRetry(controlPlane: string, event: BusEvent): Promise<void> {
    for (let failureCount = 1; ; failureCount++) {
      try {
        return await this.#publish([event]);
      } catch (error) {
        if (this.#isClosed) return;
        this.#failures.set(event, { controlPlane, error });
        await sleep(computeBackoffMs(failureCount, FIRST_BACKOFF_MS, MAX_BACKOFF_MS));
      }
    }
  }
}
