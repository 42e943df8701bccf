import { clamp } from "es-toolkit";
import { PROBES_PER_COLLECTION, type Settings } from "../../api/settings.ts";

type CollectionPeriods = Pick<Settings, "clusterStatusUpdateFrequency" | "clusterStatusCollectionPeriod">;

/** The probe periods after a change of targets in which the members create or delete its pods. */
const PROBES_PER_ROLLOUT = 2;
/** The longest interval between collections while a binding awaits capacity. */
const MAX_AWAITING_INTERVAL_MS = 5 * 60_000;

/** What a control plane's members were last asked for, and what its bindings need. Times are in epoch ms. */
export interface CollectionDemand {
  collectedAt: number;
  /** The first and the last change of allocated capacity that no collection reflects yet. */
  allocationChange?: { firstAt: number; lastAt: number };
  /** When a binding most recently began to await capacity. Undefined if none awaits any. */
  awaitingSince?: number;
}

/** When the status of all members is next collected: after the period, or sooner on demand. */
export function computeCollectionTime(
  { collectedAt, allocationChange, awaitingSince }: CollectionDemand,
  { clusterStatusUpdateFrequency: probePeriodMs, clusterStatusCollectionPeriod }: CollectionPeriods,
): number {
  const minIntervalMs = PROBES_PER_COLLECTION * probePeriodMs;
  const times = [collectedAt + clusterStatusCollectionPeriod];
  if (allocationChange)
    times.push(Math.max(collectedAt + minIntervalMs, allocationChange.firstAt + PROBES_PER_ROLLOUT * probePeriodMs));
  if (awaitingSince !== undefined) {
    const maxIntervalMs = Math.max(minIntervalMs, MAX_AWAITING_INTERVAL_MS);
    times.push(collectedAt + clamp((collectedAt - awaitingSince) / 4, minIntervalMs, maxIntervalMs));
  }
  return Math.min(...times);
}

export function recordAllocationChange(demand: CollectionDemand, now: number): CollectionDemand {
  return { ...demand, allocationChange: { firstAt: demand.allocationChange?.firstAt ?? now, lastAt: now } };
}

/** The pods of a change in the last probe period may not exist yet, so it still needs the next collection. */
export function recordCollection(demand: CollectionDemand, periods: CollectionPeriods, now: number): CollectionDemand {
  const { lastAt = Number.NEGATIVE_INFINITY } = demand.allocationChange ?? {};
  const isReflected = now >= lastAt + periods.clusterStatusUpdateFrequency;
  return { ...demand, collectedAt: now, allocationChange: isReflected ? undefined : { firstAt: lastAt, lastAt } };
}
