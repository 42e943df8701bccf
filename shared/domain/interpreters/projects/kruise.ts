import { sum } from "es-toolkit";
import { getPathValue } from "../../../json/tree.ts";
import { DAEMON_SET_COUNTS, daemonSet } from "../kinds/daemon-set.ts";
import { getEffectivePartition, type StatefulSetSpec } from "../kinds/stateful-set.ts";
import type { Counts } from "../parts/counts.ts";
import { findValues } from "../parts/field-patterns.ts";
import { buildNotReportedCause, checkCount, checkGeneration, checkReportedGeneration } from "../parts/health.ts";
import type { HealthCause, TypedObject } from "../parts/kind-rules.ts";
import {
  checkPartitionedRollout,
  checkRollout,
  countReplicas,
  type ScalableSpec,
  scalableWorkloadRules,
} from "../parts/rollout.ts";
import { hasDeletePolicy, hasVolumeClaimTemplates } from "../parts/volume-claims.ts";
import { defineKind, POD_TEMPLATE, WHOLE_SPEC } from "./define-kind.ts";

const group = "apps.kruise.io";

const workload = {
  group,
  replicasField: "replicas",
  podSpecs: [POD_TEMPLATE],
  readinessFields: [...scalableWorkloadRules.readinessFields, "updatedReadyReplicas", "updatedAvailableReplicas"],
  summedFields: [
    "replicas",
    "readyReplicas",
    "availableReplicas",
    "currentReplicas",
    "updatedReplicas",
    "updatedReadyReplicas",
    "updatedAvailableReplicas",
    "expectedUpdatedReplicas",
  ],
  countPods: countReplicas,
} as const;

/** `partition` is the number of replicas that are not to be updated. */
function checkWorkload(
  live: TypedObject<ScalableSpec, Counts>,
  partition: number,
  counts = live.status ?? {},
): HealthCause | undefined {
  const spec = live.spec ?? {};
  return (
    checkGeneration(live) ?? (partition ? checkPartitionedRollout(spec, counts, partition) : checkRollout(spec, counts))
  );
}

/** A UnitedDeployment counts no available replicas. */
const countReadyAsAvailable = (status: Counts = {}): Counts => ({ ...status, availableReplicas: status.readyReplicas });

export const KRUISE_KINDS = [
  defineKind<ScalableSpec & { updateStrategy?: { partition?: number | string } }, Counts>({
    ...workload,
    kind: "CloneSet",
    getHealthCause(live) {
      // The partition may be a percentage, which the controller resolves.
      const { replicas = 0, updateStrategy } = live.spec ?? {};
      return checkWorkload(
        live,
        updateStrategy?.partition ? replicas - (live.status?.expectedUpdatedReplicas ?? 0) : 0,
      );
    },
    isDeletingVolumeClaims: ({ spec }) => hasVolumeClaimTemplates(spec),
  }),
  defineKind<StatefulSetSpec, Counts>({
    ...workload,
    kind: "StatefulSet",
    getHealthCause: (live) => checkWorkload(live, getEffectivePartition(live.spec ?? {})),
    isDeletingVolumeClaims: ({ spec }, trigger) => hasDeletePolicy(spec, trigger),
  }),
  defineKind<ScalableSpec, Counts>({
    ...workload,
    kind: "UnitedDeployment",
    podSpecs: ["template.*.spec.template.spec"],
    summedFields: [...workload.summedFields, "subsetReplicas.*"],
    countPods: (status) => countReplicas(countReadyAsAvailable(status)),
    getHealthCause(live) {
      const partitions = findValues(live.spec, ["updateStrategy.manualUpdate.partitions.*"]);
      return checkWorkload(live, sum(partitions.map(Number)), countReadyAsAvailable(live.status));
    },
    isDeletingVolumeClaims: ({ spec }, trigger) =>
      hasVolumeClaimTemplates(getPathValue(spec, ["template", "cloneSetTemplate", "spec"])) ||
      findValues(spec, ["template.*.spec"]).some((subsetSpec) => hasDeletePolicy(subsetSpec, trigger)),
  }),
  defineKind({
    group,
    kind: "DaemonSet",
    podSpecs: [POD_TEMPLATE],
    summedFields: Object.values(DAEMON_SET_COUNTS).flat(),
    readinessFields: daemonSet.readinessFields,
    countPods: daemonSet.countPods,
    getHealthCause: daemonSet.getHealthCause,
  }),
  defineKind<unknown, Counts>({
    group,
    kind: "BroadcastJob",
    replicasField: "parallelism",
    podSpecs: [POD_TEMPLATE],
    retainedFields: ["template.metadata.labels"],
    summedFields: ["desired", "active", "succeeded", "failed"],
    getProgress: ({ active, succeeded }) => (active ? 1 : succeeded ? 2 : 0),
    getHealthCause({ status: { desired = 0, active = 0, succeeded = 0, failed = 0 } = {} }) {
      if (failed) return { reason: "UnexpectedValue", message: `${failed} of ${desired} pods have failed` };
      if (desired > 0 && active + succeeded > 0) return undefined;
      return { reason: "CountTooLow", message: `${active + succeeded} of ${desired} pods have started` };
    },
  }),
  defineKind({
    group,
    kind: "AdvancedCronJob",
    podSpecs: ["template.jobTemplate.spec.template.spec", "template.broadcastJobTemplate.spec.template.spec"],
  }),
  // It runs no pods of its own. A replicas rule that returned 0 would count as scaled to zero.
  defineKind<unknown, Counts>({
    group,
    kind: "SidecarSet",
    podSpecs: [WHOLE_SPEC],
    summedFields: ["matchedPods", "updatedPods", "readyPods", "updatedReadyPods"],
    readinessFields: ["readyPods", "updatedReadyPods"],
    getHealthCause(live) {
      if (!live.status) return buildNotReportedCause("its status");
      const { updatedPods, matchedPods } = live.status;
      return checkReportedGeneration(live) ?? checkCount(updatedPods, matchedPods, "matched pods are updated");
    },
  }),
];
