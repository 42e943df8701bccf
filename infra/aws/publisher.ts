import { setTimeout as sleep } from "node:timers/promises";
import { DescribeEventBusCommand, type EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import { sumBy } from "es-toolkit";
import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { type BusEvent, type Publish, refSchema } from "../../shared/api/messages/change.ts";
import { describeRef } from "../../shared/api/meta.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import type { Logger } from "../../shared/repositories/context.ts";
import { type EntryRejection, removeInlineObjects, sendBatch, serializeMessage, splitIntoBatches } from "./batches.ts";

export interface PublisherOptions {
  client: EventBridgeClient;
  bus: string;
  log: Logger;
  /** How many times an entry is sent before `publish` rejects. */
  maxAttempts: number;
  /** Rate limit for each control plane. Above it, `publish` waits. */
  eventsPerSecond?: number;
}

/** One control plane's share of the publisher. Planes never queue behind each other. */
interface Partition {
  limit: LimitFunction;
  /** The `performance.now()` time at which `eventsPerSecond` allows all events sent so far. */
  rateLimitedUntil: number;
}

const PARTITION_CONCURRENCY = 4;
const BURST_MS = 1000;
const TRANSIENT_CODES = new Set(["InternalFailure", "InternalException", "ThrottlingException"]);
const CONTENT_CODES = new Set(["MalformedDetail", "InvalidArgument"]);

interface Entry {
  event: BusEvent;
  text: string;
}

const getEntryBytes = ({ event, text }: Entry): number =>
  sumBy([event.source, event["detail-type"], text], (field) => Buffer.byteLength(field));

function getRejectionCause(code: string): EntryRejection<Entry>["cause"] {
  if (TRANSIENT_CODES.has(code)) return "transient";
  return CONTENT_CODES.has(code) ? "content" : "configuration";
}

const getPlaneName = ({ detail }: BusEvent): string => (detail as { controlPlane?: string }).controlPlane ?? "";

/** PutEvents reports success for a bus that does not exist, and drops the events. */
export async function assertBusExists(client: EventBridgeClient, bus: string): Promise<void> {
  try {
    await client.send(new DescribeEventBusCommand({ Name: bus }));
  } catch (error) {
    const isNotFound = (error as Error).name === "ResourceNotFoundException";
    const reason = isNotFound
      ? "it does not exist; check --stage and the region, or run npm run deploy"
      : getErrorMessage(error);
    throw new Error(`cannot use the event bus ${bus}: ${reason}`);
  }
}

/** A caller that retries a failed `publish` passes the same event objects, of which only the unsent ones are sent. */
export function createPublisher(options: PublisherOptions): Publish {
  const { client, bus, log, maxAttempts, eventsPerSecond = Infinity } = options;
  const settledEvents = new WeakSet<BusEvent>();
  const partitions = new LRUCache<string, Partition>({
    max: 10_000,
    memoMethod: () => ({ limit: pLimit(PARTITION_CONCURRENCY), rateLimitedUntil: 0 }),
  });

  async function putEvents(entries: Entry[]): Promise<EntryRejection<Entry>[]> {
    const Entries = entries.map(({ event, text }) => ({
      EventBusName: bus,
      Source: event.source,
      DetailType: event["detail-type"],
      Detail: text,
    }));
    const { Entries: results = [] } = await client.send(new PutEventsCommand({ Entries }));
    return entries.flatMap((entry, index) => {
      const code = results[index]?.ErrorCode;
      if (!code) settledEvents.add(entry.event);
      return code ? [{ entry, code, cause: getRejectionCause(code) }] : [];
    });
  }

  function reportDropped({ event }: Entry, code: string): void {
    settledEvents.add(event);
    const { data: ref } = refSchema.safeParse(Object(event.detail).ref ?? Object(event.detail).subject);
    const fields = { controlPlane: getPlaneName(event), type: event["detail-type"], object: ref && describeRef(ref) };
    log.error("dropped an event that the bus refuses", { ...fields, code });
  }

  const shrink = ({ event }: Entry): string => serializeMessage(removeInlineObjects(event.detail));

  async function sendRateLimited(partition: Partition, batch: Entry[]): Promise<void> {
    const now = performance.now();
    partition.rateLimitedUntil = Math.max(partition.rateLimitedUntil, now) + (1000 * batch.length) / eventsPerSecond;
    const waitMs = partition.rateLimitedUntil - now - BURST_MS;
    if (waitMs > 0) await sleep(waitMs);
    await sendBatch(batch, { maxAttempts, send: putEvents, shrink, onDropped: reportDropped });
  }

  return async (events) => {
    const unsentEvents = events.filter((event) => !settledEvents.has(event));
    const sends = [...Map.groupBy(unsentEvents, getPlaneName)].flatMap(([plane, planeEvents]) => {
      const partition = partitions.memo(plane);
      const entries = planeEvents.map((event) => ({ event, text: serializeMessage(event.detail) }));
      return splitIntoBatches(entries, getEntryBytes).map((batch) =>
        partition.limit(sendRateLimited, partition, batch),
      );
    });
    // A retry that began while other batches were in flight would send those twice.
    await Promise.allSettled(sends);
    await Promise.all(sends);
  };
}
