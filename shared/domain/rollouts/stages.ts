import type { Cluster } from "../../api/cluster.ts";
import { DEFAULT_PROGRESS_DEADLINE, type RolloutStage, type RolloutStrategy } from "../../api/rollout-policies.ts";
import { parseDuration } from "../../text/duration.ts";
import { matchesAffinity } from "../matching/cluster-affinity.ts";

/** The stage of the clusters that no stage matches. A policy's stage names are DNS labels, so none can have it. */
const REMAINING_STAGE = "(remaining)";

export interface Stage<Target> extends Pick<RolloutStage, "name" | "requireApproval"> {
  soakMs: number;
  /** At least 1. */
  maxConcurrency: number;
  /** Sorted by name. */
  targets: Target[];
}

/** A percentage is rounded down, as a Deployment's `maxUnavailable` is. */
function computeMaxConcurrency({ maxConcurrency = "100%" }: RolloutStage, clusterCount: number): number {
  if (typeof maxConcurrency === "number") return maxConcurrency;
  return Math.max(1, Math.floor((clusterCount * Number.parseInt(maxConcurrency, 10)) / 100));
}

/** Assigns each target to the first stage that matches it. `strategy` must be valid. Stages may be empty. */
export function buildStages<Target extends { cluster: Cluster }>(
  strategy: RolloutStrategy,
  targets: readonly Target[],
): Stage<Target>[] {
  const stages: RolloutStage[] = [...strategy.stages, { name: REMAINING_STAGE }];
  const targetsByStage = Map.groupBy(
    targets.toSorted((a, b) => (a.cluster.metadata.name < b.cluster.metadata.name ? -1 : 1)),
    ({ cluster }) => stages.find(({ clusterAffinity }) => matchesAffinity(clusterAffinity, cluster)),
  );
  return stages.map((stage) => {
    const stageTargets = targetsByStage.get(stage) ?? [];
    return {
      name: stage.name,
      requireApproval: stage.requireApproval,
      soakMs: parseDuration(stage.soakDuration ?? "0") ?? 0,
      maxConcurrency: computeMaxConcurrency(stage, stageTargets.length),
      targets: stageTargets,
    };
  });
}

export function getProgressDeadlineMs({ progressDeadline = DEFAULT_PROGRESS_DEADLINE }: RolloutStrategy): number {
  return parseDuration(progressDeadline) ?? 0;
}
