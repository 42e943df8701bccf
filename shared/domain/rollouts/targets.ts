import type { Cluster } from "../../api/cluster.ts";
import type { Health } from "../../api/work.ts";
import type { ClusterProgress, RolloutStatus } from "../../api/workload-rollout.ts";
import { formatPreciseTime, removeHealthTimes } from "./revisions.ts";

/** A decision that is later than this shows that Flotilla was down, and so may not have delivered the revision. */
const MAX_TIMER_DELAY_MS = 5000;

/** One of the workload's clusters, as its Work reports it. */
export interface TargetState {
  cluster: Cluster;
  /** False if the cluster is not Ready, or dispatching to it is suspended. */
  isAvailable: boolean;
  /** Absent if the cluster has no Work. */
  work?: {
    digest?: string;
    /** Unknown until the member has reported on the Work's current manifest. */
    health: Health;
    /** When `health` last changed, if the Work records that. It reveals a flap between two decisions. */
    healthChangedAt?: number;
    /** Above 0 if a Healthy report may be of an earlier manifest. It then counts once it has lasted this long. */
    confirmationMs?: number;
    /** The member object's generation, if karmada-agent reflects it. */
    memberGeneration?: number;
    /** Whether the manifest starts no pod: it has zero replicas, selects no node, or is paused. Its health then proves nothing. */
    isInactive?: boolean;
  };
}

export interface Target extends TargetState {
  progress: ClusterProgress;
}

/** A report on any other content than `digest` proves nothing. */
export function getTargetHealth({ work }: TargetState, digest: string | undefined): Health {
  return work && work.digest === digest ? work.health : "Unknown";
}

/** A cluster that is gained during a rollout first gets the stable revision, so that a failover relies on proven content. */
function trackAddition(
  target: TargetState,
  progress: ClusterProgress,
  status: RolloutStatus,
  now: number,
): ClusterProgress {
  const { stableDigest } = status;
  if (!stableDigest || progress.digest || getTargetHealth(target, stableDigest) === "Healthy")
    return { ...progress, addedAt: undefined };
  return target.work || progress.addedAt ? progress : { ...progress, addedAt: formatPreciseTime(now) };
}

export function buildTargets(status: RolloutStatus, states: readonly TargetState[], now: number): Target[] {
  const progressByName = new Map(status.clusters?.map((progress) => [progress.name, progress]));
  return states.map((state) => {
    const { name } = state.cluster.metadata;
    return { ...state, progress: trackAddition(state, progressByName.get(name) ?? { name }, status, now) };
  });
}

export function isInactiveAt({ work }: TargetState, digest: string): boolean {
  return work?.digest === digest && Boolean(work.isInactive);
}

/** The progress of a cluster whose turn has come. */
export function buildStartedProgress({ progress, work }: Target, digest: string): ClusterProgress {
  // While an earlier manifest is not reported on, the next generation may be that manifest's.
  const previousGeneration = work?.health === "Unknown" ? undefined : work?.memberGeneration;
  return { name: progress.name, digest, previousGeneration };
}

function computeHealthySince({ progress, work }: Target, now: number): number {
  const isConfirmed = Number(work?.memberGeneration) > Number(progress.previousGeneration);
  const earliestStart = now + (isConfirmed ? 0 : (work?.confirmationMs ?? 0));
  const storedSince = Date.parse(progress.healthySince ?? "");
  const hasFlapped = Math.min(work?.healthChangedAt ?? 0, now) > storedSince;
  return !storedSince || hasFlapped ? earliestStart : Math.min(storedSince, earliestStart);
}

/** A deadline that passed while no decision was made starts again, once, unless the failure was reported in time. */
function trackDeadline(
  { progress, work }: Target,
  health: Health,
  deadlineMs: number,
  now: number,
): Partial<ClusterProgress> {
  const { unhealthySince = formatPreciseTime(now), isDeadlineRestarted } = progress;
  const deadline = Date.parse(unhealthySince) + deadlineMs;
  const hasFailedInTime = health === "Unhealthy" && (work?.healthChangedAt ?? 0) <= deadline;
  return now > deadline + MAX_TIMER_DELAY_MS && !hasFailedInTime && !isDeadlineRestarted
    ? { unhealthySince: formatPreciseTime(now), isDeadlineRestarted: true }
    : { unhealthySince, isDeadlineRestarted };
}

/** An available, active cluster with `digest` has exactly one of the two times. So both start again after an outage. */
export function trackHealth(target: Target, digest: string, deadlineMs: number, now: number): ClusterProgress {
  const progress = removeHealthTimes(target.progress);
  if (!target.isAvailable || progress.digest !== digest || isInactiveAt(target, digest)) return progress;
  const health = getTargetHealth(target, digest);
  return health === "Healthy"
    ? { ...progress, healthySince: formatPreciseTime(computeHealthySince(target, now)) }
    : { ...progress, ...trackDeadline(target, health, deadlineMs, now) };
}
