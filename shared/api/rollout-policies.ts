import * as z from "zod";
import { objectFields } from "./meta.ts";
import { clusterAffinitySchema } from "./placement.ts";
import { resourceSelectorSchema } from "./policies.ts";
import type { ResourceType } from "./resource-type.ts";

const MAX_STAGE_COUNT = 50;
export const DEFAULT_PROGRESS_DEADLINE = "10m";

const stageSchema = z.looseObject({
  name: z.string().min(1).max(63).describe("Lower-case letters, digits and hyphens, unique in the policy."),
  clusterAffinity: clusterAffinitySchema.optional().describe("The stage's clusters. By default, all that remain."),
  soakDuration: z
    .string()
    .optional()
    .describe("How long its member objects stay Healthy before it passes, such as 10m."),
  requireApproval: z.boolean().optional().describe("Wait for an approval before the stage begins."),
  maxConcurrency: z
    .union([z.number(), z.string()])
    .optional()
    .describe("How many of its clusters update at once, as a count or a percentage. By default, all."),
});
export type RolloutStage = z.infer<typeof stageSchema>;

/** The fields of a policy that a rollout keeps after the policy is deleted. */
export const rolloutStrategySchema = z.looseObject({
  stages: z
    .array(stageSchema)
    .min(1)
    .max(MAX_STAGE_COUNT)
    .describe("In order. A cluster belongs to the first that matches it."),
  progressDeadline: z
    .string()
    .optional()
    .meta({ default: DEFAULT_PROGRESS_DEADLINE })
    .describe("How long an updated member object may go without being Healthy."),
  onFailure: z
    .enum(["Rollback", "Pause"])
    .optional()
    .meta({ default: "Rollback" })
    .describe("Whether a failure returns the updated clusters to the stable revision."),
});
export type RolloutStrategy = z.infer<typeof rolloutStrategySchema>;

const rolloutPolicySchema = z.looseObject({
  ...objectFields,
  spec: rolloutStrategySchema.extend({
    resourceSelectors: z.array(resourceSelectorSchema).min(1).describe("The templates whose edits are staged."),
    priority: z
      .int()
      .optional()
      .meta({ default: 0 })
      .describe("Of the policies that select a template, the highest applies."),
  }),
});
/** A RolloutPolicy or a ClusterRolloutPolicy. */
export type RolloutPolicy = z.infer<typeof rolloutPolicySchema>;

export const rolloutPolicies: ResourceType<RolloutPolicy> = {
  apiVersion: "flotilla.dev/v1alpha1",
  kind: "RolloutPolicy",
  plural: "rolloutpolicies",
  namespaced: true,
  schema: rolloutPolicySchema,
};

export const clusterRolloutPolicies: ResourceType<RolloutPolicy> = {
  ...rolloutPolicies,
  kind: "ClusterRolloutPolicy",
  plural: "clusterrolloutpolicies",
  namespaced: false,
};

export const rolloutPolicyTypes = [rolloutPolicies, clusterRolloutPolicies];
