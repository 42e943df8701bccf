import type { Counts } from "../parts/counts.ts";
import type { KindRules } from "../parts/kind-rules.ts";
import { POD_TEMPLATE_SPEC, type ScalableSpec } from "../parts/rollout.ts";
import { replicaSet } from "./replica-set.ts";

/**
 * As in Karmada, its replicas are not divided and container overriders skip it. These rules make its migrations safe.
 */
export const replicationController: KindRules<ScalableSpec, Counts> = {
  group: "",
  kind: "ReplicationController",
  podSpecPath: POD_TEMPLATE_SPEC,
  skipsContainerOverriders: true,
  readinessFields: replicaSet.readinessFields,
  conditions: replicaSet.conditions,
  observedGeneration: "required",
  reflectStatus: replicaSet.reflectStatus,
  aggregateStatus: replicaSet.aggregateStatus,
  isRolledOut: replicaSet.isRolledOut,
  countPods: replicaSet.countPods,
  getHealthCause: replicaSet.getHealthCause,
};
