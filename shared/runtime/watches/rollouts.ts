import { buildBindingRef } from "../../api/names.ts";
import { clusterRolloutPolicies, rolloutPolicies } from "../../api/rollout-policies.ts";
import { clusterWorkloadRollouts, workloadRollouts } from "../../api/workload-rollout.ts";
import { defineWatch } from "../watch.ts";

// Both are optional, since a role from before an upgrade forbids their kinds.

export const rolloutPolicyWatch = defineWatch({
  name: "rollout-policy",
  server: "plane",
  types: [rolloutPolicies, clusterRolloutPolicies],
  isOptional: true,
  invalidatesCaches: true,
});

export const rolloutWatch = defineWatch({
  name: "rollout",
  server: "plane",
  types: [workloadRollouts, clusterWorkloadRollouts],
  isOptional: true,
  inline: true,
  cache: {},
  getOwner: ({ metadata }) => buildBindingRef(metadata),
});
