import { type CountFields, type Counts, pickCounts } from "./counts.ts";
import { getTemplateGeneration, reflectGenerations } from "./generation.ts";
import { checkCount } from "./health.ts";
import type { HealthCause, KindRules, PodCounts, TypedObject } from "./kind-rules.ts";
import { aggregateReplicaCounts } from "./replica-counts.ts";

export interface ScalableSpec {
  replicas?: number;
}

export const POD_TEMPLATE_SPEC = ["spec", "template", "spec"];

/** The rules of a kind that runs `spec.replicas` pods. */
export const scalableWorkloadRules = {
  podSpecPath: POD_TEMPLATE_SPEC,
  getReplicas: ({ spec }: TypedObject<ScalableSpec, unknown>): number => spec?.replicas ?? 0,
  replicasPath: ["spec", "replicas"],
  readinessFields: ["readyReplicas", "availableReplicas"],
};

export function checkAvailableReplicas(spec: ScalableSpec, status: Counts): HealthCause | undefined {
  return checkCount(status.availableReplicas, spec.replicas, "replicas are available");
}

/** `partition` is the number of replicas that are not to be updated. */
export function checkPartitionedRollout(
  spec: ScalableSpec,
  status: Counts,
  partition: number,
): HealthCause | undefined {
  return (
    checkAvailableReplicas(spec, status) ??
    checkCount(status.updatedReplicas, (spec.replicas ?? 0) - partition, "replicas are updated")
  );
}

/** Fails unless every replica is updated and available, and no old pod remains. */
export function checkRollout(spec: ScalableSpec, status: Counts): HealthCause | undefined {
  const { outdated } = countReplicas(status);
  return (
    checkPartitionedRollout(spec, status, 0) ??
    (outdated
      ? { reason: "OldPodsRemain", message: `${outdated} of ${status.replicas} pods are outdated` }
      : undefined) ??
    checkCount(status.availableReplicas, status.updatedReplicas, "updated replicas are available")
  );
}

export function countReplicas({ replicas = 0, updatedReplicas = 0, availableReplicas = 0 }: Counts): PodCounts {
  return { available: availableReplicas, outdated: Math.max(0, replicas - updatedReplicas) };
}

export function reflectRollout(fields: CountFields, live: TypedObject<unknown, object>): Counts | undefined {
  return (
    live.status && {
      ...pickCounts(fields, live.status),
      ...reflectGenerations(live),
      resourceTemplateGeneration: getTemplateGeneration(live),
      desiredReplicas: (live.spec as ScalableSpec | undefined)?.replicas,
    }
  );
}

/** The status rules of a kind that runs `spec.replicas` pods and counts them in `fields`. */
export function buildReplicaRules(fields: CountFields) {
  return {
    observedGeneration: "required",
    reflectStatus: (live) => reflectRollout(fields, live),
    aggregateStatus: (template, members) =>
      aggregateReplicaCounts(fields, scalableWorkloadRules.getReplicas(template), members),
  } satisfies Partial<KindRules<ScalableSpec, Counts>>;
}
