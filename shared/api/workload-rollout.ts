import * as z from "zod";
import { objectFields, stringsSchema, timeSchema } from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";
import { rolloutStrategySchema } from "./rollout-policies.ts";

/** Each command names a revision number, and a number is never used twice. So a late or repeated one has no effect. */
const commandsSchema = z.looseObject({
  approvedRevisions: z.record(z.string(), z.int()).optional().describe("By stage, the revision that may begin it."),
  abortedRevision: z.int().optional().describe("Fails this revision."),
  retriedRevision: z.int().optional().describe("Starts this failed revision again, under a new number."),
  promotedRevision: z.int().optional().describe("Sends this revision to every cluster, unless it is aborted."),
});
export type RolloutCommands = z.infer<typeof commandsSchema>;

const revisionSchema = z.looseObject({
  number: z.int(),
  digest: z.string().describe("Identifies the content. A retry or an undo repeats it under a new number."),
  startedAt: timeSchema,
  endedAt: timeSchema.optional(),
  result: z.enum(["Complete", "Failed", "Superseded"]).optional(),
  failure: z
    .looseObject({
      reason: z.enum(["ProgressDeadlineExceeded", "Aborted", "StateLost"]),
      stage: z.string().optional(),
      clusters: stringsSchema.optional(),
    })
    .optional(),
});
export type RevisionRecord = z.infer<typeof revisionSchema>;

const clusterProgressSchema = z.looseObject({
  name: z.string(),
  digest: z.string().optional().describe("The content that it is sent. By default, the stable revision's."),
  addedAt: timeSchema.optional().describe("When it became a target, until the stable revision is Healthy on it."),
  previousGeneration: z.int().optional().describe("On a Pull member, the member object's generation before `digest`."),
  healthySince: timeSchema.optional().describe("In the future while the report may be of an earlier revision."),
  unhealthySince: timeSchema.optional(),
  isDeadlineRestarted: z.boolean().optional().describe("Whether the deadline first passed while Flotilla was down."),
});
export type ClusterProgress = z.infer<typeof clusterProgressSchema>;

const waitSchema = z.looseObject({
  reason: z.enum([
    "NoClusters",
    "NoPods",
    "Approval",
    "InvalidPolicy",
    "Health",
    "EarlierStageUnhealthy",
    "Unavailable",
    "Soak",
  ]),
  clusters: stringsSchema.optional().describe("The clusters that cause the wait."),
  until: timeSchema.optional().describe("The end of the soak."),
});
export type RolloutWait = z.infer<typeof waitSchema>;

const statusSchema = z.looseObject({
  resource: z
    .looseObject({ apiVersion: z.string(), kind: z.string(), namespace: z.string().optional(), name: z.string() })
    .optional()
    .describe("The template."),
  sourceId: z
    .string()
    .optional()
    .describe("Changes with each edit of the template or its overrides that has been seen."),
  phase: z.enum(["Progressing", "Soaking", "AwaitingApproval", "Paused", "RolledBack", "Complete"]),
  stage: z.string().optional().describe("The stage that is under way, waits or has failed."),
  wait: waitSchema.optional().describe("What that stage waits for."),
  unavailableClusters: stringsSchema.optional().describe("The targets that are not Ready or are suspended."),
  policyError: z.string().optional().describe("Why the selecting policy is invalid."),
  revision: revisionSchema.describe("The template's and the overrides' current revision."),
  history: z.array(revisionSchema).optional().describe("Earlier revisions, the latest first."),
  stableDigest: z.string().optional().describe("The content of the last revision that completed."),
  strategy: rolloutStrategySchema.optional().describe("The last valid policy's stages and limits."),
  startedStages: stringsSchema.optional(),
  passedStages: stringsSchema.optional(),
  lastPassedStages: stringsSchema
    .optional()
    .describe("The stages with clusters that this revision passed most recently, usually one."),
  clusters: z
    .array(clusterProgressSchema)
    .optional()
    .describe("The clusters that are not simply at the stable revision."),
});
export type RolloutStatus = z.infer<typeof statusSchema>;

const workloadRolloutSchema = z.looseObject({
  ...objectFields,
  spec: commandsSchema.optional(),
  status: statusSchema.optional(),
});
/** One workload's rollout. It has its binding's name. Operators write `spec`, and Flotilla writes `status`. */
export type WorkloadRollout = z.infer<typeof workloadRolloutSchema>;

export const workloadRollouts: ResourceType<WorkloadRollout> = {
  apiVersion: "flotilla.dev/v1alpha1",
  kind: "WorkloadRollout",
  plural: "workloadrollouts",
  namespaced: true,
  schema: workloadRolloutSchema,
};

export const clusterWorkloadRollouts: ResourceType<WorkloadRollout> = {
  ...workloadRollouts,
  kind: "ClusterWorkloadRollout",
  plural: "clusterworkloadrollouts",
  namespaced: false,
};

export function getRolloutType(namespace: string | undefined): ResourceType<WorkloadRollout> {
  return namespace ? workloadRollouts : clusterWorkloadRollouts;
}

/** Label on a rollout: a digest of its template's name. */
export const WORKLOAD_LABEL = "flotilla.dev/workload";
/** Annotation on a binding that may have a rollout. Other bindings cause no request for one. */
export const STAGED = "flotilla.dev/staged";
/** Label on a staged workload's Work: the digest of the revision in its manifest. */
export const REVISION_LABEL = "flotilla.dev/revision";
