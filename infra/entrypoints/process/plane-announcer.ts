import pRetry from "p-retry";
import type { BusEvent, Change, Publish } from "../../../shared/api/messages/change.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { addObservedAt, buildPlaneAdded, buildPlaneRemoved } from "../../../shared/outcomes/build-event.ts";
import { getRecordName, incidentRecord, recordWatches } from "../../../shared/outcomes/incident-record.ts";
import { isOpenIncident } from "../../../shared/outcomes/incidents.ts";
import type { Logger } from "../../../shared/repositories/context.ts";

/** A Lambda may use a removed plane for 60 s more, and announce a bad state again. The removal is repeated after that. */
const REPEAT_DELAY_MS = 120_000;
const MAX_RETRY_DELAY_MS = 30_000;

/**
 * Announces that a control plane was added or removed. A removed one may be unreachable, so the ids of its bad states
 * are taken from the relay's events about its incident records.
 */
export class PlaneAnnouncer {
  readonly #publish: Publish;
  readonly #log: Logger;
  /** By plane, then by record. */
  readonly #incidentIds = new Map<string, Map<string, string[]>>();
  readonly #repeatTimers = new Map<string, NodeJS.Timeout>();

  constructor(publish: Publish, log: Logger) {
    this.#publish = publish;
    this.#log = log;
  }

  /** Call it with every batch that the relay publishes. */
  trackRecords(events: readonly BusEvent[]): void {
    for (const { detail } of events) this.#trackRecord(detail as Change);
  }

  onAdded(name: string): void {
    clearTimeout(this.#repeatTimers.get(name));
    this.#repeatTimers.delete(name);
    this.#sendEvents(name, [buildPlaneAdded(name, Date.now())]);
  }

  onRemoved(name: string): void {
    const events = buildPlaneRemoved(name, [...(this.#incidentIds.get(name)?.values() ?? [])].flat(), Date.now());
    this.#incidentIds.delete(name);
    this.#sendEvents(name, events);
    const repeatRemoval = (): void => {
      this.#repeatTimers.delete(name);
      this.#sendEvents(
        name,
        events.map((event) => addObservedAt(event, Date.now())),
      );
    };
    this.#repeatTimers.set(name, setTimeout(repeatRemoval, REPEAT_DELAY_MS).unref());
  }

  #trackRecord({ controlPlane, watch: watchName, type, ref, owner, object }: Change): void {
    const watch = recordWatches.find(({ name }) => name === watchName);
    // A shared host also holds the records of other planes.
    if (!watch || !owner || getRecordName(watch.server, controlPlane, owner).name !== ref.name) return;
    const idsByRecord = this.#incidentIds.getOrInsertComputed(controlPlane, () => new Map());
    const incidents = object && incidentRecord.read(object)?.incidents;
    if (type === "deleted") idsByRecord.delete(ref.name);
    else if (incidents)
      idsByRecord.set(
        ref.name,
        incidents.filter(isOpenIncident).map(({ id }) => id),
      );
  }

  #sendEvents(controlPlane: string, events: BusEvent[]): void {
    void pRetry(() => this.#publish(events), {
      retries: Number.POSITIVE_INFINITY,
      maxTimeout: MAX_RETRY_DELAY_MS,
      unref: true,
      onFailedAttempt: ({ error }) =>
        this.#log.warn("publishing failed and will be retried", { controlPlane, error: getErrorMessage(error) }),
    });
  }
}
