import { groupBy } from "es-toolkit";
import * as z from "zod";
import { refSchema } from "../api/messages/change.ts";
import { addResolves, buildProblemResolved } from "./build-event.ts";
import { isBadState, type OutcomeEvent, type OutcomeType } from "./contract.ts";

/** How long an ended incident stays recorded, in ms. Its end is then announced again, in case the event was lost. */
export const ENDED_RETENTION_MS = 5 * 60_000;
/** Bounds the record of an object whose state flaps. The oldest ended incidents are announced again and dropped early. */
const MAX_ENDED_COUNT = 50;

/** An announced bad state. */
export const incidentSchema = z.object({
  id: z.string(),
  type: z.string(),
  /** Of the binding, rollout, Cluster, Lease or EtcdPlacement that showed it. */
  uid: z.string().optional(),
  subject: refSchema,
  binding: refSchema.optional(),
  /** Epoch ms. */
  endedAt: z.number().optional(),
  /** The id of the event that listed it in `resolves`, so that a duplicate of that event lists it too. */
  endedBy: z.string().optional(),
});
export type Incident = z.infer<typeof incidentSchema>;

export const isOpenIncident = ({ endedAt }: Incident): boolean => endedAt === undefined;

/** For a bad state, the types that report its end. */
const RECOVERY_TYPES: Record<string, readonly OutcomeType[]> = {
  "Workload Unschedulable": ["Workload Scheduled"],
  "Workload Stranded": ["Eviction Started"],
  "Workload Unhealthy": ["Workload Ready"],
  "Eviction Held": ["Eviction Finished"],
  "Dispatch Suspended": ["Dispatch Resumed"],
  "Dispatch Failed": ["Workload Ready"],
  "Rollout Awaiting Approval": ["Rollout Started", "Rollout Failed", "Rollout Completed"],
  "Rollout Failed": ["Rollout Started", "Rollout Completed"],
  "Cluster Not Ready": ["Cluster Ready"],
  "Brake Engaged": ["Brake Released"],
  "Etcd Unavailable": ["Etcd Available"],
};

/** These describe a present state, so they are true whenever they are announced. */
const STATE_TYPES: ReadonlySet<OutcomeType> = new Set([
  "Workload Scheduled",
  "Dispatch Resumed",
  "Cluster Ready",
  "Brake Released",
  "Etcd Available",
] as const);

export interface IncidentInput {
  controlPlane: string;
  /** The record, which must be read before the object. */
  incidents: readonly Incident[];
  /** The object's UID, or undefined if it does not exist. */
  uid: string | undefined;
  /** Every event that the object's present state shows. */
  currentEvents: readonly OutcomeEvent[];
  /** The events that the change triggers. Their bad states are dropped unless they are in `currentEvents`. */
  changeEvents: readonly OutcomeEvent[];
  /** True in a resync or a retry, when earlier events may have been missed or lost. */
  isRepair: boolean;
  now: number;
}

export interface IncidentUpdate {
  incidents: Incident[];
  events: OutcomeEvent[];
}

function buildIncident({ "detail-type": type, detail }: OutcomeEvent, uid: string | undefined): Incident {
  return {
    id: detail.id,
    type,
    uid,
    subject: detail.subject,
    binding: "binding" in detail ? detail.binding : undefined,
  };
}

/** The event that reports the end of `incident`, if one of the object's own does. */
function findEndingEvent(incident: Incident, opened: OutcomeEvent[], input: IncidentInput): OutcomeEvent | undefined {
  const { uid, currentEvents, changeEvents, isRepair } = input;
  if (incident.uid !== uid) return changeEvents.find((event) => event["detail-type"] === "Workload Deleted");
  const successor = opened.find((event) => event["detail-type"] === incident.type);
  if (successor) return successor;
  const recoveryTypes = Object.hasOwn(RECOVERY_TYPES, incident.type) ? RECOVERY_TYPES[incident.type] : [];
  const missed = isRepair ? currentEvents.filter((event) => STATE_TYPES.has(event["detail-type"])) : [];
  return [...changeEvents, ...missed].find((event) => recoveryTypes?.includes(event["detail-type"]));
}

/** Compares one object's recorded incidents with its present state. Returns the next record and the events to publish. */
export function reconcileIncidents(input: IncidentInput): IncidentUpdate {
  const { controlPlane, incidents, uid, currentEvents, changeEvents, isRepair, now } = input;
  const badStates = currentEvents.filter((event) => isBadState(event["detail-type"]));
  const badIds = new Set(badStates.map(({ detail }) => detail.id));
  const openIds = new Set(incidents.filter(isOpenIncident).map(({ id }) => id));
  const changeEventIds = new Set(changeEvents.map(({ detail }) => detail.id));
  const opened = badStates.filter(({ detail }) => !openIds.has(detail.id));
  const announced = [
    ...changeEvents.filter((event) => !isBadState(event["detail-type"])),
    ...badStates.filter(({ detail: { id } }) => changeEventIds.has(id) || !openIds.has(id)),
  ];
  const eventsById = new Map(announced.map((event) => [event.detail.id, event]));

  const ended = incidents
    .filter(({ id }) => !badIds.has(id))
    .map((incident): Incident => {
      if (!isOpenIncident(incident)) return incident;
      const event =
        findEndingEvent(incident, opened, input) ??
        buildProblemResolved(controlPlane, incident, incident.uid === uid ? "Ended" : "Deleted");
      eventsById.getOrInsert(event.detail.id, event);
      return { ...incident, endedAt: now, endedBy: event.detail.id };
    })
    .sort((a, b) => (b.endedAt ?? 0) - (a.endedAt ?? 0));
  const retained = ended.filter(
    ({ endedAt = 0 }, index) => index < MAX_ENDED_COUNT && now < endedAt + ENDED_RETENTION_MS,
  );

  const endedByEvent = groupBy(ended, ({ endedBy = "" }) => endedBy);
  const events = [...eventsById].map(([id, event]) => addResolves(event, endedByEvent[id]?.map(({ id }) => id) ?? []));
  // The original event may no longer be true, so a repeat is always a `Problem Resolved`.
  const repeats = ended
    .filter((incident) => !eventsById.has(incident.endedBy ?? "") && (isRepair || !retained.includes(incident)))
    .map((incident) => buildProblemResolved(controlPlane, incident, incident.uid === uid ? "Ended" : "Deleted"));
  return {
    incidents: [...badStates.map((event) => buildIncident(event, uid)), ...retained],
    events: [...repeats, ...events],
  };
}

/** When (epoch ms) the first ended incident is due to be announced again and dropped. */
export function computeIncidentExpiryTime(incidents: readonly Incident[]): number | undefined {
  const times = incidents.flatMap(({ endedAt }) => (endedAt === undefined ? [] : endedAt + ENDED_RETENTION_MS));
  return times.length > 0 ? Math.min(...times) : undefined;
}
