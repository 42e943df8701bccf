import * as z from "zod";
import type { Binding } from "../../api/binding.ts";
import { getCondition } from "../../api/conditions.ts";
import type { KubeObject } from "../../api/meta.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import type { Health, Work } from "../../api/work.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../interpreters/operations.ts";
import { getTemplateGeneration } from "../interpreters/parts/generation.ts";

/** On a Work: its assigned `replicas` before overrides, and the total (`of`) over all targets when it was rendered. */
export const assignedReplicasRecord = defineAnnotationRecord(
  "flotilla.dev/share",
  z.object({ replicas: z.number(), of: z.number() }),
);

export function getManifests(work: Work): KubeObject[] {
  return work.spec.workload?.manifests ?? [];
}

/** The clusters that need a member object: the binding's targets, and those of the workloads that depend on it. */
export function getDesiredClusters({ spec }: Binding): Set<string> {
  return new Set([spec, ...(spec.requiredBy ?? [])].flatMap(({ clusters }) => clusters?.map(({ name }) => name) ?? []));
}

export function sumAssignedReplicas({ spec }: Binding): number {
  return spec.clusters?.reduce((sum, { replicas = 0 }) => sum + replicas, 0) ?? 0;
}

/** The total decreases only once a scale-down is scheduled, and never during an eviction. */
export function getTotalReplicas(binding: Binding): number {
  return Math.max(sumAssignedReplicas(binding), binding.spec.replicas ?? 0);
}

/** Undefined if `manifest` has no count, or if its rule fails. */
export function getManifestReplicas(interpreter: Interpreter, manifest: KubeObject): number | undefined {
  const replicaInfo = catchRuleError(() => interpreter.getReplicas(manifest));
  return replicaInfo instanceof RuleError ? undefined : replicaInfo?.replicas;
}

export function getRenderedReplicas(interpreter: Interpreter, work: Work): number | undefined {
  const [manifest] = getManifests(work);
  return assignedReplicasRecord.read(work)?.replicas ?? (manifest && getManifestReplicas(interpreter, manifest));
}

/** Whether the member has applied the Work's current manifest. */
export function isApplied(interpreter: Interpreter, work: Work): boolean {
  const appliedCondition = getCondition(work, "Applied");
  if (appliedCondition?.status !== "True") return false;
  if (appliedCondition.observedGeneration !== undefined)
    return appliedCondition.observedGeneration === work.metadata.generation;
  // karmada-agent sets no `observedGeneration`, so the member object's reflected status is used instead.
  return getManifests(work).every((manifest, index) => {
    const status = work.status?.manifestStatuses?.[index]?.status ?? {};
    const { replicas, resourceTemplateGeneration } = status;
    if (resourceTemplateGeneration === undefined) return true;
    const generation = getTemplateGeneration(manifest);
    return (
      resourceTemplateGeneration === generation &&
      // Only a kind that counts its pods has `status.replicas`.
      (!interpreter.countPods(manifest, status) ||
        Number(replicas ?? 0) >= (getManifestReplicas(interpreter, manifest) ?? 0))
    );
  });
}

/** The last reported health, which may be that of an earlier manifest. */
export function getReportedHealth(work: Work): Health {
  const manifestStatuses = work.status?.manifestStatuses ?? [];
  if (manifestStatuses.some(({ health }) => health === "Unhealthy")) return "Unhealthy";
  const isComplete = manifestStatuses.length > 0 && manifestStatuses.length >= getManifests(work).length;
  return isComplete && manifestStatuses.every(({ health }) => health === "Healthy") ? "Healthy" : "Unknown";
}

export function getReflectedStatus(work: Work): Record<string, unknown> | undefined {
  return work.status?.manifestStatuses?.[0]?.status;
}

export function isWorkServing(interpreter: Interpreter, work: Work): boolean {
  return getManifests(work).some((manifest) => interpreter.isServing(manifest, getReflectedStatus(work)));
}

export function hasAvailablePods(interpreter: Interpreter, work: Work): boolean {
  const status = getReflectedStatus(work);
  // A kind whose rules count no pods may still report a conventional count.
  const conventionalCount = Number(status?.availableReplicas ?? status?.readyReplicas ?? 0);
  return getManifests(work).some(
    (manifest) => (interpreter.countPods(manifest, status)?.available ?? conventionalCount) > 0,
  );
}
