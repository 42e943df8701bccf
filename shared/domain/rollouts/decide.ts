import type { RolloutStrategy } from "../../api/rollout-policies.ts";
import type { RolloutCommands, RolloutStatus } from "../../api/workload-rollout.ts";
import { advanceStages, type RolloutDecision } from "./advance.ts";
import { completeRevision, recordFailure, startRevision } from "./revisions.ts";
import type { TargetState } from "./targets.ts";

export interface RolloutInput {
  /** Absent until the first decision. */
  status?: RolloutStatus;
  commands: RolloutCommands;
  /** The selecting policy's. Absent if that policy is invalid or deleted, and the stored one then applies. */
  strategy?: RolloutStrategy;
  policyError?: string;
  /** The content of the template and its overrides now. */
  digest: string;
  /** Set if every target has a Work that `digest` would not change, so that there is nothing to stage. */
  isAlreadyDelivered?: boolean;
  targets: readonly TargetState[];
  now: number;
}

/** A change of the content starts a revision. One that changes nothing, or is the stable one, is complete at once. */
function selectRevision({ status, digest, isAlreadyDelivered, now }: RolloutInput): RolloutStatus {
  if (status?.revision.digest === digest) return status;
  const started = startRevision(status, digest, now);
  // During a rollout, the Works may hold content that has not passed its last stage.
  const isUnchanged = isAlreadyDelivered && (!status || status.phase === "Complete");
  return isUnchanged || digest === status?.stableDigest ? completeRevision(started, now) : started;
}

/** An abort takes precedence, since the order of two commands is not known. */
function applyCommands(status: RolloutStatus, { commands, now }: RolloutInput): RolloutStatus {
  const { number, result } = status.revision;
  if (result === "Complete") return status;
  if (commands.abortedRevision === number)
    return result ? status : recordFailure(status, { reason: "Aborted", stage: status.stage }, now);
  return commands.promotedRevision === number ? completeRevision(status, now) : status;
}

function applyFailurePolicy(status: RolloutStatus): RolloutStatus {
  const { stableDigest, strategy, revision } = status;
  const shouldRollBack =
    stableDigest !== undefined && strategy?.onFailure !== "Pause" && revision.failure?.reason !== "StateLost";
  return shouldRollBack ? { ...status, clusters: undefined, phase: "RolledBack" } : status;
}

/** The next status of a workload's rollout, from which `getClusterDigest` gives each cluster's content. */
export function computeRolloutDecision(input: RolloutInput): RolloutDecision {
  const strategy = input.strategy ?? input.status?.strategy;
  const unavailableNames = input.targets.flatMap(({ cluster, isAvailable }) =>
    isAvailable ? [] : cluster.metadata.name,
  );
  const observed = {
    strategy,
    policyError: input.policyError,
    unavailableClusters: unavailableNames.length > 0 ? unavailableNames.sort() : undefined,
    wait: undefined,
  };
  const status = applyCommands({ ...selectRevision(input), ...observed }, input);
  let decision: RolloutDecision = { status };
  if (!status.revision.result) {
    decision = strategy
      ? advanceStages(status, { ...input, strategy })
      : { status: { ...status, phase: "Paused", wait: { reason: "InvalidPolicy" } } };
  }
  const { number, digest, result } = decision.status.revision;
  if (result !== "Failed") return decision;
  const failed = applyFailurePolicy(decision.status);
  return input.commands.retriedRevision === number
    ? computeRolloutDecision({ ...input, status: startRevision(failed, digest, input.now) })
    : { status: failed };
}
