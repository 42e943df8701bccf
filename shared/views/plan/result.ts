import type { Binding } from "../../api/binding.ts";
import { type Cluster, isReady } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { UNINTERPRETED } from "../../api/keys.ts";
import { isDividedJobPaused, isJobFinished } from "../../domain/bindings/job-progress.ts";
import { getDivisionWarning } from "../../domain/bindings/replica-rule.ts";
import { getEvictionBlock } from "../../domain/eviction/blocked.ts";
import type { SimulationContext } from "../../domain/eviction/simulation.ts";
import { whyLeftAlone } from "../../domain/scheduling/reconcile/preconditions.ts";
import type { Reason } from "../reasons.ts";

export interface PlanResult {
  placed: boolean;
  /** Absent for a workload that is placed with no caveat. */
  reason?: Reason;
}

/** Whether every replica of a binding that `simulateConvergence` has returned is assigned to a cluster. */
export function computePlanResult(binding: Binding, { clusters, fleet, settings }: SimulationContext): PlanResult {
  const { clusters: targets = [], gracefulEvictionTasks: tasks = [] } = binding.spec;
  if (isJobFinished(binding)) return { placed: true };
  const uninterpretedReason = binding.metadata.annotations?.[UNINTERPRETED];
  if (uninterpretedReason) return { placed: false, reason: { code: "Uninterpreted", message: uninterpretedReason } };
  const skipReason = whyLeftAlone(binding, settings.schedulerName);
  const scheduled = getCondition(binding, "Scheduled");
  if (!skipReason && scheduled?.status === "False") {
    return { placed: false, reason: { code: "Unschedulable", condition: scheduled } };
  }

  // Like `aggregate-status`, this ignores a malformed Cluster, which is in `fleet` and not in `clusters`.
  const findCluster = (name: string): Cluster | undefined => {
    const cluster = fleet.find(name)?.cluster;
    return cluster && (isReady(cluster) || clusters.includes(cluster)) ? cluster : undefined;
  };
  const { blocker } = getEvictionBlock(
    binding,
    { items: clusters, find: findCluster },
    settings,
    Number.POSITIVE_INFINITY,
  );
  if (blocker) {
    // A toleration with no time limit is a request to stay on the failed cluster.
    return {
      placed: blocker.reason === "TaintTolerated",
      reason: { code: "Stranded", message: blocker.message },
    };
  }
  if (!skipReason) {
    const message = getDivisionWarning(binding)?.message;
    return message ? { placed: true, reason: { code: "ReplicasNotDivided", message } } : { placed: true };
  }
  return {
    placed: (targets.length > 0 || isDividedJobPaused(binding)) && tasks.length === 0,
    reason: { code: "NotScheduled", message: skipReason },
  };
}
