import type { Binding, TargetCluster } from "../../api/binding.ts";
import { type Cluster, isUnavailable } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { CUSTOM_HEALTH } from "../../api/keys.ts";
import { isTerminating } from "../../api/meta.ts";
import { getWorkCluster } from "../../api/names.ts";
import { deletionMarks, pastEvictions } from "../../api/records.ts";
import type { Work } from "../../api/work.ts";
import { isJobFinished } from "../bindings/job-progress.ts";
import { isJob } from "../bindings/job-traits.ts";
import { type MigrationBlocker, selectMostSevereBlocker } from "../bindings/migration-blockers.ts";
import { isDeletingVolumeClaims, isReclaimable } from "../bindings/retention.ts";
import { isDivided } from "../bindings/strategy.ts";
import { isDispatchSuspended, isSuspended } from "../bindings/suspension.ts";
import {
  assignedReplicasRecord,
  getManifests,
  getReflectedStatus,
  getRenderedReplicas,
  getReportedHealth,
  getTotalReplicas,
  isApplied,
  isWorkServing,
  sumAssignedReplicas,
} from "../bindings/works.ts";
import { findReadinessType } from "../interpreters/inferred-health.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { isClaimed } from "../scheduling/reconcile/preconditions.ts";
import { isDirectMigration } from "./evict.ts";

/** A binding, its Works, and a lookup of their clusters. */
export interface Workload {
  interpreter: Interpreter;
  binding: Binding;
  works: readonly Work[];
  /** The Works that are neither marked for deletion nor terminating, by cluster. Only these count as replacements. */
  activeWorks: ReadonlyMap<string, Work>;
  findCluster(name: string): Cluster | undefined;
  /** The stable revision of a staged workload. Only the deletion rules read it. */
  stableDigest?: string;
}

export function buildWorkload(
  interpreter: Interpreter,
  binding: Binding,
  works: readonly Work[],
  findCluster: Workload["findCluster"],
): Workload {
  const markedUids = new Set<string | undefined>(deletionMarks.read(binding)?.map(({ uid }) => uid));
  const activeWorks = works.filter((work) => !isTerminating(work) && !markedUids.has(work.metadata.uid));
  return {
    interpreter,
    binding,
    works,
    findCluster,
    activeWorks: new Map(activeWorks.map((work) => [getWorkCluster(work), work])),
  };
}

/** Whether an eviction has removed targets or replicas that the scheduler has not replaced yet. */
function hasInsufficientTargets(binding: Binding): boolean {
  const { metadata, spec, status } = binding;
  if (!spec.clusters?.length || (isDivided(binding) && sumAssignedReplicas(binding) < (spec.replicas ?? 0)))
    return true;
  if (status?.schedulerObservedGeneration === metadata.generation) return false;
  // Cancelling an eviction task does not restore its target.
  return Boolean(spec.gracefulEvictionTasks?.length || pastEvictions.read(binding)?.some(({ cancelled }) => cancelled));
}

/** Why the scheduler has not selected a replacement. Undefined if it has. */
export function getScheduleBlocker(binding: Binding): MigrationBlocker | undefined {
  if (isJobFinished(binding)) return undefined;
  const scheduled = getCondition(binding, "Scheduled");
  if (scheduled?.status === "False")
    return { reason: "NoReplacement", message: `no cluster can take over: ${scheduled.message}` };
  if (!hasInsufficientTargets(binding)) return undefined;
  if (binding.spec.suspension?.scheduling) return { reason: "SchedulingSuspended", message: "scheduling is suspended" };
  if (!isClaimed(binding)) return { reason: "Unclaimed", message: "no policy claims it, so it is not scheduled" };
  return { reason: "Scheduling", message: "waiting for the scheduler" };
}

/** Why the target `name` cannot receive a new manifest. Undefined if it can. */
export function getAccessBlocker(
  { binding, activeWorks, findCluster }: Workload,
  name: string,
): MigrationBlocker | undefined {
  const work = activeWorks.get(name);
  if (isUnavailable(findCluster(name))) return { reason: "ReplacementUnreachable", message: `${name} is down` };
  if (!isDispatchSuspended(binding, name) && !(work && isSuspended(work))) return undefined;
  return { reason: "ReplacementSuspended", message: `dispatching to ${name} is suspended` };
}

/** Why a target has not applied its current manifest with all its assigned replicas. Undefined if it has. */
export function getDeliveryBlocker(
  workload: Workload,
  { name, replicas = 0 }: TargetCluster,
): MigrationBlocker | undefined {
  const work = workload.activeWorks.get(name);
  const isDelivered =
    work &&
    isApplied(workload.interpreter, work) &&
    (getRenderedReplicas(workload.interpreter, work) ?? replicas) >= replicas;
  const accessBlocker = getAccessBlocker(workload, name);
  if (accessBlocker && (!isDelivered || accessBlocker.reason === "ReplacementUnreachable")) return accessBlocker;
  if (isDelivered) return undefined;
  const appliedCondition = getCondition(work, "Applied");
  if (appliedCondition?.status === "False")
    return { reason: "ReplacementFailed", message: `on ${name}: ${appliedCondition.message}` };
  return { reason: "Delivering", message: `waiting for the copy on ${name} to be applied` };
}

/** Why the inferred health of `work`, which is Healthy without a readiness condition, does not count. */
function getInferredHealthBlocker({ interpreter, binding, works }: Workload, work: Work): MigrationBlocker | undefined {
  const hasReadiness = (candidate: Work): boolean => findReadinessType(getReflectedStatus(candidate)) !== undefined;
  const isInferred = interpreter.getRuleOrigin(binding.spec.resource, "InterpretHealth")?.type === "inferred";
  if (!isInferred || hasReadiness(work)) return undefined;
  const reason = "ReplacementUnhealthy";
  if (binding.metadata.annotations?.[CUSTOM_HEALTH]) {
    return {
      reason,
      message: `its health rule was removed; restore it, or remove the binding's annotation ${CUSTOM_HEALTH}`,
    };
  }
  // A new object has no status until its controller writes one. Another Work shows that it will have a condition.
  return works.some(hasReadiness)
    ? { reason, message: `waiting for the copy on ${getWorkCluster(work)} to report a Ready or Available condition` }
    : undefined;
}

/** Why `targets` are not all Healthy at their current generation and replica count. Undefined if they are. */
export function getHealthBlocker(workload: Workload, targets: readonly TargetCluster[]): MigrationBlocker | undefined {
  const getTargetBlocker = (target: TargetCluster): MigrationBlocker | undefined => {
    const work = workload.activeWorks.get(target.name);
    const undelivered = getDeliveryBlocker(workload, target);
    if (undelivered) return undelivered;
    if (work && getReportedHealth(work) === "Healthy") return getInferredHealthBlocker(workload, work);
    return { reason: "ReplacementUnhealthy", message: `waiting for the copy on ${target.name} to be Healthy` };
  };
  return selectMostSevereBlocker(targets.map(getTargetBlocker));
}

/** A divided workload must serve on every target that has replicas. Otherwise one serving target is sufficient. */
export function getServingBlocker(workload: Workload, targets: readonly TargetCluster[]): MigrationBlocker | undefined {
  const isDividedWorkload = isDivided(workload.binding);
  const requiredTargets = isDividedWorkload ? targets.filter(({ replicas }) => replicas) : targets;
  const idleTargets = requiredTargets.filter(({ name }) => {
    const work = workload.activeWorks.get(name);
    return !work || !isWorkServing(workload.interpreter, work);
  });
  if (!idleTargets[0] || (!isDividedWorkload && idleTargets.length < requiredTargets.length)) return undefined;
  return { reason: "ReplacementNotServing", message: `the copy on ${idleTargets[0].name} has no available replica` };
}

function getShrinkBlocker(
  workload: Workload,
  shrinkingNames: string[],
  otherTargets: TargetCluster[],
): MigrationBlocker | undefined {
  const { interpreter, binding, activeWorks } = workload;
  const manifests = shrinkingNames.flatMap((name) => activeWorks.get(name) ?? []).flatMap(getManifests);
  if (!isReclaimable(binding) && manifests.some((manifest) => isDeletingVolumeClaims(manifest, "whenScaled"))) {
    return { reason: "ReplicasHoldData", message: "a scale-down may delete their PersistentVolumeClaims" };
  }
  const scheduleBlocker = getScheduleBlocker(binding);
  if (scheduleBlocker) return scheduleBlocker;
  if (isDirectMigration(interpreter, binding, undefined))
    return selectMostSevereBlocker(otherTargets.map(({ name }) => getAccessBlocker(workload, name)));
  return getHealthBlocker(workload, otherTargets) ?? getServingBlocker(workload, otherTargets);
}

/**
 * Reassigning replicas between targets is also a migration. `previousReplicas` has the rendered count of each shrinking
 * target, which keeps that count while `blocker` is set.
 */
export function computeMigratingReplicas(workload: Workload): {
  previousReplicas: Map<string, number>;
  blocker?: MigrationBlocker;
} {
  const targets = workload.binding.spec.clusters ?? [];
  const totalReplicas = getTotalReplicas(workload.binding);
  const previousReplicas = new Map<string, number>();
  for (const { name, replicas = 0 } of targets) {
    const work = workload.activeWorks.get(name);
    const assignment = work && assignedReplicasRecord.read(work);
    // A lower total is a scale-down by the user, not a migration.
    if (assignment && assignment.replicas > replicas && assignment.of <= totalReplicas)
      previousReplicas.set(name, assignment.replicas);
  }
  if (previousReplicas.size === 0 || !isDivided(workload.binding) || isJob(workload.binding.spec.resource)) {
    return { previousReplicas: new Map() };
  }
  const otherTargets = targets.filter(({ name }) => !previousReplicas.has(name));
  return { previousReplicas, blocker: getShrinkBlocker(workload, [...previousReplicas.keys()], otherTargets) };
}
