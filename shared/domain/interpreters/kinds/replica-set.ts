import type { Counts } from "../parts/counts.ts";
import { checkGeneration } from "../parts/health.ts";
import type { KindRules } from "../parts/kind-rules.ts";
import {
  buildReplicaRules,
  checkAvailableReplicas,
  type ScalableSpec,
  scalableWorkloadRules,
} from "../parts/rollout.ts";

const replicaRules = buildReplicaRules({
  always: ["replicas"],
  nonZero: ["fullyLabeledReplicas", "readyReplicas", "availableReplicas"],
});

export const replicaSet: KindRules<ScalableSpec, Counts> = {
  group: "apps",
  kind: "ReplicaSet",
  ...scalableWorkloadRules,
  ...replicaRules,
  // A zero is reflected too, since karmada-agent's status has no `fullyLabeledReplicas`.
  reflectStatus: (live) =>
    live.status && { ...replicaRules.reflectStatus(live), fullyLabeledReplicas: live.status.fullyLabeledReplicas ?? 0 },
  aggregateStatus: (template, members) =>
    replicaRules.aggregateStatus(
      template,
      members.map((member) => ({
        ...member,
        status: { fullyLabeledReplicas: member.status?.replicas, ...member.status },
      })),
    ),
  isRolledOut: ({ replicas = 0 }, { fullyLabeledReplicas = replicas, availableReplicas = 0 }) =>
    Math.min(fullyLabeledReplicas, availableReplicas) >= replicas,
  conditions: { trueOnAny: ["ReplicaFailure"] },
  // An edit replaces no pod, so any of them may be outdated.
  countPods: ({ replicas = 0, availableReplicas = 0 }) => ({ available: availableReplicas, outdated: replicas }),
  getHealthCause: (live) => checkGeneration(live) ?? checkAvailableReplicas(live.spec ?? {}, live.status ?? {}),
};
