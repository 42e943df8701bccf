import { removeKeys } from "../../../json/tree.ts";
import type { Counts } from "../parts/counts.ts";
import { checkGeneration } from "../parts/health.ts";
import type { ConditionRules, KindRules, MemberCondition } from "../parts/kind-rules.ts";
import {
  buildReplicaRules,
  checkRollout,
  countReplicas,
  type ScalableSpec,
  scalableWorkloadRules,
} from "../parts/rollout.ts";

const REVISION_ANNOTATIONS = ["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"];

const ROLLOUT_COMPLETE = "NewReplicaSetAvailable";

function buildAvailableCondition(status: "True" | "False", message: string): MemberCondition {
  const reason = status === "True" ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable";
  return { type: "Available", status, reason, message };
}

function buildProgressingCondition(isComplete: boolean): MemberCondition {
  const [reason, message] = isComplete
    ? [ROLLOUT_COMPLETE, "the rollout is complete"]
    : ["ReplicaSetUpdated", "the rollout is in progress"];
  return { type: "Progressing", status: "True", reason, message };
}

export function inferDeploymentConditions(status: Counts): MemberCondition[] {
  const { observedGeneration, replicas = 0, updatedReplicas = 0, availableReplicas = 0, unavailableReplicas } = status;
  if (!observedGeneration) return [];
  const isAvailable = !unavailableReplicas && availableReplicas >= replicas;
  return [
    buildAvailableCondition(
      isAvailable ? "True" : "False",
      `${availableReplicas} of ${replicas} replicas are available`,
    ),
    buildProgressingCondition(isAvailable && updatedReplicas >= replicas),
  ];
}

const conditions: ConditionRules = {
  trueOnAny: ["ReplicaFailure"],
  // `kubectl rollout status` fails on the first reason, and kstatus succeeds on the second.
  reasonWeights: new Map([
    ["ProgressDeadlineExceeded", 0.5],
    [ROLLOUT_COMPLETE, -0.5],
  ]),
  inferFromCounts: inferDeploymentConditions,
  buildUnscheduledConditions: (template) =>
    scalableWorkloadRules.getReplicas(template) === 0
      ? [buildAvailableCondition("True", "spec.replicas is 0"), buildProgressingCondition(true)]
      : [buildAvailableCondition("False", "no replica is scheduled")],
};

export const deployment: KindRules<ScalableSpec, Counts> = {
  group: "apps",
  kind: "Deployment",
  ...scalableWorkloadRules,
  ...buildReplicaRules({
    nonZero: ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"],
  }),
  conditions,
  countPods: countReplicas,
  isRolledOut: (spec, status) => !checkRollout(spec, status),
  getHealthCause: (live) => checkGeneration(live) ?? checkRollout(live.spec ?? {}, live.status ?? {}),
  pruneManifest: (manifest) => removeKeys(manifest, ["metadata", "annotations"], REVISION_ANNOTATIONS),
};
