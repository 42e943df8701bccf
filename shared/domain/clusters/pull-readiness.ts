import type { Lease } from "../../api/builtin.ts";
import { type Cluster, PROBE_CONDITION } from "../../api/cluster.ts";
import { getCondition, removeCondition, setCondition } from "../../api/conditions.ts";
import type { Settings } from "../../api/settings.ts";
import { type Readiness, TIMESTAMP_RESOLUTION_MS } from "./readiness.ts";

export type GracePeriods = Pick<Settings, "clusterMonitorGracePeriod" | "clusterStartupGracePeriod">;

/** The API server derives a field manager's name from its user agent. */
const OWN_MANAGER = "flotilla";

const STATUS_NEVER_UPDATED = { reason: "ClusterStatusNeverUpdated", message: "the cluster's agent has never reported" };
const LEASE_EXPIRED = { reason: "ClusterStatusUnknown", message: "the cluster's agent has stopped renewing its Lease" };

function getLatestEpochMs(times: readonly (string | null | undefined)[] = []): number | undefined {
  const epochTimesMs = times.map((time) => Date.parse(time ?? "")).filter(Number.isFinite);
  return epochTimesMs.length ? Math.max(...epochTimesMs) : undefined;
}

/**
 * When the agent last renewed `lease`. The timestamps in `managedFields` need no additional write and are independent
 * of the agent's clock, which is only the fallback.
 */
export function getLeaseRenewalMs(lease: Lease | undefined): number | undefined {
  return (
    getLatestEpochMs(lease?.metadata.managedFields?.map(({ time }) => time)) ??
    getLatestEpochMs([lease?.spec?.renewTime])
  );
}

/** When the agent last renewed its Lease or reported status. */
function getLastHeartbeatMs(cluster: Cluster, renewedAtMs: number | undefined): number {
  const { managedFields, creationTimestamp } = cluster.metadata;
  const agentEntries = managedFields?.filter(({ manager, subresource }) => subresource && manager !== OWN_MANAGER);
  const reportedAtMs =
    getLatestEpochMs(agentEntries?.map(({ time }) => time)) ??
    getLatestEpochMs([getCondition(cluster, "Ready")?.lastTransitionTime]);
  return Math.max(getLatestEpochMs([creationTimestamp]) ?? 0, reportedAtMs ?? 0, renewedAtMs ?? 0);
}

/**
 * A Pull cluster's conditions as its agent reported them, with `Ready` Unknown after a grace period without heartbeats.
 */
export function computePullReadiness(
  cluster: Cluster,
  leaseRenewedAtMs: number | undefined,
  gracePeriods: GracePeriods,
  now: number,
): Readiness {
  // After a change from Push mode, a stale probe condition could make the cluster permanently unavailable.
  const conditions = removeCondition(cluster.status?.conditions, PROBE_CONDITION);
  const readyCondition = getCondition(cluster, "Ready");
  const gracePeriodMs = readyCondition
    ? gracePeriods.clusterMonitorGracePeriod
    : gracePeriods.clusterStartupGracePeriod;
  const transitionAtMs = getLastHeartbeatMs(cluster, leaseRenewedAtMs) + TIMESTAMP_RESOLUTION_MS + gracePeriodMs;
  if (readyCondition?.status === "Unknown") return { conditions };
  if (now < transitionAtMs) return { conditions, transitionAtMs };
  const cause = readyCondition ? LEASE_EXPIRED : STATUS_NEVER_UPDATED;
  return { conditions: setCondition(conditions, { type: "Ready", status: "Unknown", ...cause }, now) };
}
