import type { ClusterProgress, RevisionRecord, RolloutStatus } from "../../api/workload-rollout.ts";

/** Including the current one. */
const MAX_REVISION_COUNT = 10;
const NO_STAGE_PROGRESS = { stage: undefined, startedStages: undefined, passedStages: undefined };

/** Unlike `formatTimestamp`, it keeps milliseconds, so that no soak or deadline ends early. */
export const formatPreciseTime = (epochMs: number): string => new Date(epochMs).toISOString();

/** The content that `clusterName` is sent. Undefined if it keeps the Work that it has, or gets none yet. */
export function getClusterDigest({ clusters, stableDigest }: RolloutStatus, clusterName: string): string | undefined {
  return clusters?.find(({ name }) => name === clusterName)?.digest ?? stableDigest;
}

/** The contents that must stay stored. */
export function listReferencedDigests(status: RolloutStatus): Set<string> {
  const { revision, history = [], clusters = [], stableDigest } = status;
  const digests = [...[revision, ...history, ...clusters].map(({ digest }) => digest), stableDigest];
  return new Set(digests.filter((digest) => digest !== undefined));
}

export function removeHealthTimes({
  healthySince,
  unhealthySince,
  isDeadlineRestarted,
  ...progress
}: ClusterProgress): ClusterProgress {
  return progress;
}

/** Makes `digest` the current revision, before its first stage. Every cluster keeps the content that it has. */
export function startRevision(previous: RolloutStatus | undefined, digest: string, now: number): RolloutStatus {
  const startedAt = formatPreciseTime(now);
  const revision = { number: (previous?.revision.number ?? 0) + 1, digest, startedAt };
  if (!previous) return { phase: "Progressing", revision };
  const endedRevision: RevisionRecord = { result: "Superseded", endedAt: startedAt, ...previous.revision };
  return {
    ...previous,
    ...NO_STAGE_PROGRESS,
    lastPassedStages: undefined,
    phase: "Progressing",
    revision,
    history: [endedRevision, ...(previous.history ?? [])].slice(0, MAX_REVISION_COUNT - 1),
    clusters: previous.clusters?.map(removeHealthTimes),
  };
}

/** Makes the current revision the stable one, which every cluster is then sent. */
export function completeRevision(status: RolloutStatus, now: number): RolloutStatus {
  return {
    ...status,
    ...NO_STAGE_PROGRESS,
    clusters: undefined,
    phase: "Complete",
    revision: { ...status.revision, failure: undefined, result: "Complete", endedAt: formatPreciseTime(now) },
    stableDigest: status.revision.digest,
  };
}

export function recordFailure(
  status: RolloutStatus,
  failure: NonNullable<RevisionRecord["failure"]>,
  now: number,
): RolloutStatus {
  const revision = { ...status.revision, result: "Failed" as const, failure, endedAt: formatPreciseTime(now) };
  return { ...status, phase: "Paused", stage: failure.stage, revision };
}
