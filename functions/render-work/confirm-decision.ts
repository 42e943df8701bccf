import { isReady } from "../../shared/api/cluster.ts";
import type { Work } from "../../shared/api/work.ts";
import type { RolloutStatus } from "../../shared/api/workload-rollout.ts";
import { isSuspended } from "../../shared/domain/bindings/suspension.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import { listTargetWorks } from "../../shared/domain/rollouts/adoption.ts";
import type { RolloutDecision } from "../../shared/domain/rollouts/advance.ts";
import { computeRolloutDecision, type RolloutInput } from "../../shared/domain/rollouts/decide.ts";
import { getWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import type { TargetState } from "../../shared/domain/rollouts/targets.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { mapConcurrently } from "../../shared/kube/concurrency.ts";
import { ApiError, UnreachableError } from "../../shared/kube/transport/errors.ts";
import { readWorkStatus } from "../../shared/repositories/work-status.ts";
import type { Context } from "../../shared/runtime/function.ts";

const CONCURRENT_READS = 8;
/** No event may follow if a member disagrees with its Work's status. */
const RECHECK_DELAY_MS = 5000;

/** The steps that a later report cannot take back. */
function listFinalSteps({ revision, startedStages = [], passedStages = [] }: RolloutStatus): unknown {
  return [revision.result, startedStages, passedStages];
}

function needsConfirmation({ status: previous, commands }: RolloutInput, next: RolloutStatus): boolean {
  const { number } = next.revision;
  const isCommanded = number === commands.abortedRevision || number === commands.promotedRevision;
  return (
    previous?.revision.number === number && !isCommanded && !isSameJson(listFinalSteps(previous), listFinalSteps(next))
  );
}

/**
 * Decides the rollout's next status. A Work's status is stale while the relay or `reflect-status` is down, so the
 * updated Push members are read before a stage starts or passes, and before a deadline fails the revision.
 */
export async function readConfirmedDecision(
  context: Context,
  workload: Workload,
  readTargets: (workload: Workload) => Promise<TargetState[]>,
  input: RolloutInput,
): Promise<RolloutDecision> {
  const decision = computeRolloutDecision(input);
  if (!needsConfirmation(input, decision.status)) return decision;
  const unreachableNames = new Set<string>();
  async function refreshWork([name, work]: [string, Work]): Promise<[string, Work]> {
    const cluster = workload.findCluster(name);
    if (getWorkDigest(work) !== input.digest || !cluster || !isReady(cluster) || isSuspended(work)) return [name, work];
    try {
      return [name, { ...work, status: await readWorkStatus(context, work) }];
    } catch (error) {
      if (error instanceof UnreachableError) unreachableNames.add(name);
      else if (!(error instanceof ApiError)) throw error;
      return [name, { ...work, status: undefined }];
    }
  }
  const activeWorks = new Map(await mapConcurrently(listTargetWorks(workload), CONCURRENT_READS, refreshWork));
  const refreshed = await readTargets({ ...workload, activeWorks });
  const targets = refreshed.map((target) =>
    unreachableNames.has(target.cluster.metadata.name) ? { ...target, isAvailable: false } : target,
  );
  const { status, requeueAt = Number.POSITIVE_INFINITY } = computeRolloutDecision({ ...input, targets });
  if (isSameJson(status, decision.status)) return decision;
  return { status, requeueAt: Math.min(requeueAt, input.now + RECHECK_DELAY_MS) };
}
