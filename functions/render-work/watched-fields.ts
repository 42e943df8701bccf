import type { Binding } from "../../shared/api/binding.ts";
import type { Cluster } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import {
  HASHED_WORK_NAME,
  RECLAIM_POLICY,
  RULES_REVISION,
  TEMPLATE_REVISION,
  UNINTERPRETED,
} from "../../shared/api/keys.ts";
import { getBindingId } from "../../shared/api/names.ts";
import type { Work } from "../../shared/api/work.ts";
import { STAGED, type WorkloadRollout } from "../../shared/api/workload-rollout.ts";
import { jobProgress } from "../../shared/domain/bindings/job-progress.ts";
import { isJobOrPod } from "../../shared/domain/bindings/job-traits.ts";
import { MOVING_CONDITION } from "../../shared/domain/bindings/migration-state.ts";
import { getLeavingState } from "../../shared/domain/bindings/work-state.ts";
import { getManifests, getReflectedStatus, getReportedHealth } from "../../shared/domain/bindings/works.ts";
import { POD_DEPENDENCY_KINDS } from "../../shared/domain/interpreters/parts/pod-dependencies.ts";
import { HEALTHY_CONDITION } from "../../shared/domain/members/work-health.ts";
import { listAwaitedLabels } from "../../shared/domain/rendering/dependency-wait.ts";
import { stagedDependenciesRecord } from "../../shared/domain/rollouts/dependencies.ts";
import { getWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import { defineField, KEEP_DIGEST } from "../../shared/runtime/watch.ts";
import { hasTargets, summarizeRequiredBy } from "../../shared/runtime/watches/bindings.ts";

/** What Works are rendered from. */
export const deliveryField = defineField("delivery", (binding: Binding) => {
  const { placement, rescheduleTriggeredAt, requiredBy, ...spec } = binding.spec;
  const state = [TEMPLATE_REVISION, RULES_REVISION, UNINTERPRETED, RECLAIM_POLICY, HASHED_WORK_NAME].map(
    (key) => binding.metadata.annotations?.[key],
  );
  return hasTargets(binding) ? [spec, summarizeRequiredBy(binding), state, getBindingId(binding)] : undefined;
});

/** Replicas whose removal from a target is deferred are removed by rendering its Work again. */
export const shrinkingField = defineField("shrinking", (binding: Binding) =>
  getCondition(binding, MOVING_CONDITION)?.reason === "Shrinking" ? binding.status : KEEP_DIGEST,
);

/** A dependency may be applied just before its label is written, so a change of the labels causes another check. */
export const awaitedDependenciesField = defineField("awaitedDependencies", (binding: Binding) => {
  const labels = listAwaitedLabels(binding);
  return labels.length ? labels : undefined;
});

/** A Job's run is stopped only once the scheduler has reported a destination. */
export const jobScheduleField = defineField(
  "jobSchedule",
  (binding: Binding) =>
    binding.metadata.annotations?.[jobProgress.key] && [
      binding.status?.schedulerObservedGeneration,
      getCondition(binding, "Scheduled")?.status,
    ],
);

export const locationField = defineField("location", ({ spec }: Cluster) => [spec.provider, spec.region, spec.zones]);

/** What a pod template that depends on the manifest waits for. karmada-agent reports no generation. */
export const dependencyAppliedField = defineField("dependencyApplied", (work: Work) => {
  const isDependencyKind = getManifests(work).some(({ kind }) => POD_DEPENDENCY_KINDS.includes(kind));
  const applied = isDependencyKind ? getCondition(work, "Applied") : undefined;
  return applied && [applied, applied.observedGeneration ?? work.metadata.generation];
});

export const runStatusField = defineField("runStatus", (work: Work) =>
  getManifests(work).some(isJobOrPod) ? work.status : undefined,
);

function listHealthInputs(work: Work): unknown[] {
  return [
    getCondition(work, "Applied")?.status,
    getCondition(work, "Applied")?.observedGeneration ?? getReflectedStatus(work),
    getReportedHealth(work),
    getCondition(work, HEALTHY_CONDITION),
    getReflectedStatus(work)?.desiredNumberScheduled === 0,
  ];
}

/** The proof that a staged workload's stage waits for. */
export const stagedHealthField = defineField(
  "stagedHealth",
  (work: Work) => getWorkDigest(work) && listHealthInputs(work),
);

/** The proof that a staged ConfigMap or Secret waits for, on the Work of a workload that depends on it. */
export const dependentHealthField = defineField(
  "dependentHealth",
  (work: Work) =>
    work.metadata.annotations?.[stagedDependenciesRecord.key] && [
      work.metadata.generation,
      work.metadata.deletionTimestamp,
      getLeavingState(work),
      ...listHealthInputs(work),
    ],
);

/** Decides whether a pod template still waits for a staged dependency to reach its cluster. */
export const dependencyStageField = defineField("dependencyStage", ({ status }: WorkloadRollout) =>
  status?.resource && POD_DEPENDENCY_KINDS.includes(status.resource.kind)
    ? [status.revision.number, status.phase, status.wait?.reason, status.wait?.until]
    : undefined,
);

/** The other functions read a rollout only if its binding has this annotation, so a lost one is written again. */
export const stagedMarkerField = defineField("stagedMarker", ({ metadata }: Binding) => metadata.annotations?.[STAGED]);

/** A rollout waits for an evicted cluster until the scheduler has reported its replacement. */
export const stagedScheduleField = defineField("stagedSchedule", (binding: Binding) =>
  binding.metadata.annotations?.[STAGED] && binding.spec.gracefulEvictionTasks?.length
    ? [binding.status?.schedulerObservedGeneration, getCondition(binding, "Scheduled")?.status]
    : undefined,
);
