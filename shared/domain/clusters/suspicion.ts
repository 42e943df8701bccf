/** A member is suspect while `probe-cluster` would change its conditions, given what the relay sees. */
import type { Cluster } from "../../api/cluster.ts";
import type { Settings } from "../../api/settings.ts";
import { isSameJson } from "../../json/digest.ts";
import { READINESS_CONDITIONS } from "./access-denial.ts";
import { computePullReadiness } from "./pull-readiness.ts";
import { computePushReadiness, type ProbeOutcome } from "./readiness.ts";

/** The part of `cluster` that a probe and a readiness decision read. */
export function summarizeCluster({ apiVersion, kind, metadata, spec, status }: Cluster): Cluster {
  const managedFields = metadata.managedFields?.map((entry) => ({ ...entry, fieldsV1: undefined }));
  const conditions = status?.conditions?.filter(({ type }) => READINESS_CONDITIONS.includes(type)) ?? [];
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, managedFields },
    spec: { ...spec, resourceModels: undefined },
    status: { conditions },
  };
}

/** Also true while `Ready` waits for its threshold. */
export function isPushSuspect(summary: Cluster, outcome: ProbeOutcome, settings: Settings, now: number): boolean {
  const { conditions, transitionAtMs } = computePushReadiness(summary, outcome, settings, now);
  return transitionAtMs !== undefined || !isSameJson(conditions, summary.status?.conditions);
}

/** True from one probe period before the grace period ends, so that the function can set a timer for that time. */
export function isPullSuspect(
  summary: Cluster,
  leaseRenewedAtMs: number | undefined,
  settings: Settings,
  now: number,
): boolean {
  const nextProbeAt = now + settings.clusterStatusUpdateFrequency;
  const { conditions } = computePullReadiness(summary, leaseRenewedAtMs, settings, nextProbeAt);
  return !isSameJson(conditions, summary.status?.conditions);
}
