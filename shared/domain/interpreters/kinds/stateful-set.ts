import { clamp } from "es-toolkit";
import { checkGeneration } from "../parts/health.ts";
import type { KindRules, MemberStatus, TypedObject } from "../parts/kind-rules.ts";
import { listPodDependencies, omitTemplatePvcs } from "../parts/pod-dependencies.ts";
import type { WorkloadPodSpec } from "../parts/pod-spec.ts";
import { aggregateReplicaCounts } from "../parts/replica-counts.ts";
import {
  checkPartitionedRollout,
  countReplicas,
  reflectRollout,
  type ScalableSpec,
  scalableWorkloadRules,
} from "../parts/rollout.ts";
import { getTargetSpec, selectTargets } from "../parts/targets.ts";

export interface StatefulSetSpec extends ScalableSpec {
  template?: { spec?: WorkloadPodSpec };
  updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
}

type StatefulSetCounts = Partial<
  Record<"observedGeneration" | "replicas" | `${"current" | "updated" | "ready" | "available"}Replicas`, number>
>;
type StatefulSetStatus = StatefulSetCounts & { currentRevision?: string; updateRevision?: string };

const COUNTS = {
  always: ["replicas", "availableReplicas"],
  nonZero: ["currentReplicas", "updatedReplicas", "readyReplicas"],
};

const getPartition = (spec?: StatefulSetSpec): number | undefined => spec?.updateStrategy?.rollingUpdate?.partition;

/** The number of replicas that the controller does not update: all under OnDelete, or else those below the partition. */
export function getEffectivePartition(spec: StatefulSetSpec): number {
  return (spec.updateStrategy?.type === "OnDelete" ? spec.replicas : getPartition(spec)) ?? 0;
}

const isUnpartitioned = (spec: StatefulSetSpec): boolean =>
  spec.updateStrategy?.type !== "OnDelete" && getPartition(spec) === undefined;

/** Clients compare `updatedReplicas` with the partition if there is one, and otherwise the two revisions. */
function isUpdated(spec: StatefulSetSpec, status: StatefulSetStatus = {}): boolean {
  if (spec.updateStrategy?.type === "OnDelete") return true;
  const partition = getPartition(spec);
  // karmada-agent omits the revisions.
  if (partition === undefined && status.updateRevision) return status.currentRevision === status.updateRevision;
  return (status.updatedReplicas ?? 0) >= (spec.replicas ?? 0) - (partition ?? 0);
}

/** Each target applies its partition to its own replicas, so the template's partition must not decide a second time. */
function aggregateStatus(
  template: TypedObject<StatefulSetSpec, StatefulSetStatus>,
  members: readonly MemberStatus<StatefulSetStatus>[],
) {
  const [replicas, partition] = [scalableWorkloadRules.getReplicas(template), getPartition(template.spec)];
  const targets = selectTargets(members).map((member) => ({ ...member, spec: getTargetSpec(template, member) }));
  const outdatedTarget = targets.find(({ spec, status }) => !isUpdated(spec, status));
  const counts = aggregateReplicaCounts(
    COUNTS,
    replicas,
    // Without a partition, clients expect every pod at the current revision, which an override's partition prevents.
    targets.map((target) =>
      partition === undefined && !isUnpartitioned(target.spec) && isUpdated(target.spec, target.status)
        ? { ...target, status: { ...target.status, currentReplicas: target.status?.replicas } }
        : target,
    ),
  );
  // Without a partition, kstatus also compares `currentReplicas`. If it ignores that field on the template, a surplus
  // in `replicas` signals the old pods.
  const hasOldPods = targets.some(
    ({ spec, status }) => isUnpartitioned(spec) && (status?.currentReplicas ?? 0) < (spec.replicas ?? 0),
  );
  if (hasOldPods && (counts.readyReplicas ?? 0) >= replicas && (partition !== undefined || replicas === 0)) {
    counts.replicas = Math.max(counts.replicas ?? 0, replicas + 1);
  }
  const reportedTargets = targets.filter(({ status }) => status?.updateRevision);
  const leastAdvanced =
    reportedTargets.find(({ spec, status }) => !isUpdated(spec, status)) ??
    reportedTargets.find(({ status }) => status?.currentRevision !== status?.updateRevision) ??
    reportedTargets[0];
  const { currentRevision, updateRevision } = leastAdvanced?.status ?? {};
  if (partition === undefined) {
    return { ...counts, currentRevision: outdatedTarget ? currentRevision : updateRevision, updateRevision };
  }
  const { updatedReplicas = 0, replicas: podCount = 0 } = counts;
  const requiredUpdatedCount = replicas - partition;
  const adjustedUpdatedCount = outdatedTarget
    ? Math.min(updatedReplicas, requiredUpdatedCount - 1)
    : Math.max(updatedReplicas, requiredUpdatedCount);
  return {
    ...counts,
    updatedReplicas: clamp(adjustedUpdatedCount, 0, podCount) || undefined,
    currentRevision,
    updateRevision,
  };
}

export const statefulSet: KindRules<StatefulSetSpec, StatefulSetCounts> = {
  group: "apps",
  kind: "StatefulSet",
  ...scalableWorkloadRules,
  observedGeneration: "required",
  reflectStatus(live) {
    const { currentRevision, updateRevision } = (live.status ?? {}) as StatefulSetStatus;
    return live.status && { ...reflectRollout(COUNTS, live), currentRevision, updateRevision };
  },
  aggregateStatus,
  isRolledOut: (spec, status) =>
    spec.updateStrategy?.type === "OnDelete" ||
    ((status.readyReplicas ?? 0) >= (spec.replicas ?? 0) && isUpdated(spec, status)),
  conditions: {},
  countPods: countReplicas,
  getHealthCause(live) {
    const { spec = {}, status = {} } = live;
    return checkGeneration(live) ?? checkPartitionedRollout(spec, status, getEffectivePartition(spec));
  },
  getDependencies: (template) => omitTemplatePvcs(template, listPodDependencies(template.spec?.template?.spec ?? {})),
};
