import type { EvictionTask, TargetCluster } from "../../api/binding.ts";
import { isUnavailable } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { UNINTERPRETED } from "../../api/keys.ts";
import type { Work } from "../../api/work.ts";
import type { MigrationBlocker } from "../bindings/migration-blockers.ts";
import { isScaledToZero } from "../bindings/replica-rule.ts";
import { isDispatchSuspended, isSuspended } from "../bindings/suspension.ts";
import { getRenderedReplicas, getReportedHealth, hasAvailablePods, isWorkServing } from "../bindings/works.ts";
import { isRevisedSinceFailover } from "../eviction/application.ts";
import { computeEvictionDeadline, isDirectMigration } from "../eviction/evict.ts";
import {
  getAccessBlocker,
  getDeliveryBlocker,
  getHealthBlocker,
  getScheduleBlocker,
  getServingBlocker,
  type Workload,
} from "../eviction/replacement.ts";
import type { SimulationContext } from "../eviction/simulation.ts";
import { computeTolerationDeadline } from "../eviction/taints.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { listReplacementTargets } from "../jobs/deletion.ts";
import { getWorkDigest } from "../rollouts/observe.ts";
import type { DeletionAction, DeletionCandidate } from "./decision.ts";
import { listBlockingWorks } from "./purge-mode.ts";

/** The observed state of a binding's targets. It is the same for every cluster that the binding is leaving. */
export interface ReplacementState {
  scheduleBlocker?: MigrationBlocker;
  healthBlocker?: MigrationBlocker;
  servingBlocker?: MigrationBlocker;
  /** Whether a target can take over: one that is new, growing or Healthy. */
  hasSuccessor: boolean;
  isAnyApplied: boolean;
}

export function getReplacementState(workload: Workload): ReplacementState {
  const targets = listReplacementTargets(workload.binding);
  const scheduleBlocker = getScheduleBlocker(workload.binding);
  const isSuccessor = (target: TargetCluster): boolean => {
    const work = workload.activeWorks.get(target.name);
    const isGrowing = !work || (getRenderedReplicas(workload.interpreter, work) ?? 0) < (target.replicas ?? 0);
    return !getAccessBlocker(workload, target.name) && (isGrowing || !getHealthBlocker(workload, [target]));
  };
  return {
    scheduleBlocker,
    healthBlocker: scheduleBlocker ?? getHealthBlocker(workload, targets),
    servingBlocker: getServingBlocker(workload, targets),
    hasSuccessor: !scheduleBlocker && targets.some(isSuccessor),
    isAnyApplied: !scheduleBlocker && targets.some((target) => !getDeliveryBlocker(workload, target)),
  };
}

/** An unreachable object counts as serving. */
function isKnownUnavailable(workload: Workload, { cluster, work }: DeletionCandidate): boolean {
  if (!work) return true;
  const hasNeverRun = getCondition(work, "Applied")?.status === "False" && !work.status?.manifestStatuses?.length;
  const { interpreter, binding } = workload;
  // Inferred health does not show that no replica is available: `Reconciling` is also set during a rolling update.
  const isInferred = interpreter.getRuleOrigin(binding.spec.resource, "InterpretHealth")?.type === "inferred";
  const hasFailed = !isInferred && getReportedHealth(work) === "Unhealthy" && !hasAvailablePods(interpreter, work);
  return !isUnavailable(workload.findCluster(cluster)) && (hasNeverRun || hasFailed);
}

/** Healthy with no replica, as when an override or an autoscaler keeps every cluster at zero. */
function isIdle(interpreter: Interpreter, work: Work): boolean {
  return getReportedHealth(work) === "Healthy" && !isWorkServing(interpreter, work);
}

/** A revision that may still be rolled back cannot replace the last member objects of the stable one. */
function getRevisionBlocker(
  { binding, activeWorks, stableDigest }: Workload,
  oldWork: Work,
): MigrationBlocker | undefined {
  const isStable = (work: Work | undefined): boolean => work !== undefined && getWorkDigest(work) === stableDigest;
  if (!stableDigest || !isStable(oldWork)) return undefined;
  const targets = listReplacementTargets(binding);
  if (targets.length === 0 || targets.some(({ name }) => isStable(activeWorks.get(name)))) return undefined;
  return { reason: "Delivering", message: "waiting for the rollout to end, since no target has the stable revision" };
}

function isCauseResolved(
  { binding, activeWorks, findCluster }: Workload,
  { reason, fromCluster }: EvictionTask,
): boolean {
  if (reason === "TaintUntolerated") return computeTolerationDeadline(binding, findCluster(fromCluster)) === undefined;
  if (reason !== "ApplicationFailure") return false;
  const work = activeWorks.get(fromCluster);
  // An old Work is not rendered, so a corrected revision could otherwise never reach it.
  return isRevisedSinceFailover(binding) || (work !== undefined && getReportedHealth(work) === "Healthy");
}

/** Applies the user's instructions, which precede every other rule, and cancels an eviction that cannot proceed. */
export function evaluateInstructions(
  workload: Workload,
  { cluster, task, work }: DeletionCandidate,
  { scheduleBlocker }: ReplacementState,
): DeletionAction | undefined {
  const { binding } = workload;
  if (task?.suppressDeletion === false) return { action: "delete", reason: "Ordered", taskOutcome: "finished" };
  if (task && scheduleBlocker && scheduleBlocker.reason !== "Scheduling" && isCauseResolved(workload, task)) {
    return { action: "keep", reason: "Finishing", message: "its eviction is cancelled", taskOutcome: "cancelled" };
  }
  const uninterpretedReason = binding.metadata.annotations?.[UNINTERPRETED];
  if (uninterpretedReason) return { action: "keep", reason: "Uninterpreted", message: uninterpretedReason };
  if (task?.suppressDeletion) {
    const message = `the copy on ${cluster} stays until its task has suppressDeletion: false`;
    return { action: "keep", ...(scheduleBlocker ?? { reason: "DeletionSuppressed", message }) };
  }
  if (task || !work || !(isSuspended(work) || isDispatchSuspended(binding, cluster))) return undefined;
  return { action: "keep", reason: "OldCopySuspended", message: `dispatching to ${cluster} is suspended` };
}

/** Whether the binding's targets have made the old object unnecessary. It reads no other binding. */
export function evaluateReplacement(
  workload: Workload,
  candidate: DeletionCandidate,
  replacement: ReplacementState,
  { settings, now }: SimulationContext,
): DeletionAction {
  const { interpreter, binding } = workload;
  const { cluster, task, work } = candidate;
  const deleteAction = { action: "delete", taskOutcome: "finished" } as const;
  if (!binding.spec.placement && !binding.spec.clusters?.length) return { ...deleteAction, reason: "NoLongerRequired" };
  if (isScaledToZero(interpreter, binding)) return { ...deleteAction, reason: "ScaledToZero" };
  const blocker =
    replacement.healthBlocker ??
    (work && !isIdle(interpreter, work)
      ? (replacement.servingBlocker ?? getRevisionBlocker(workload, work))
      : undefined);
  if (!blocker) return { ...deleteAction, reason: "Replaced" };

  if (isDirectMigration(interpreter, binding, task)) {
    // The task remains open, since it passes `preservedLabelState` to the successor.
    if (work && replacement.hasSuccessor) return { action: "delete", reason: "PurgedDirectly" };
    if (!work && listBlockingWorks(workload).length > 0) return getPurgeBlocker(workload, cluster);
  }

  const deadline = computeEvictionDeadline(binding, task, settings);
  if (now >= deadline && replacement.isAnyApplied && isKnownUnavailable(workload, candidate)) {
    return { ...deleteAction, reason: "TimedOut" };
  }
  return { action: "keep", ...blocker, recheckAt: now < deadline ? deadline : undefined };
}

export function getPurgeBlocker(workload: Workload, cluster: string): DeletionAction {
  const message = `purgeMode Directly starts no new copy until ${cluster} confirms that the old one is deleted`;
  return {
    action: "keep",
    reason: isUnavailable(workload.findCluster(cluster)) ? "OldCopyUnreachable" : "RemovingOldCopy",
    message,
  };
}
