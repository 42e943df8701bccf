import * as z from "zod";
import { objectFields } from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";

const workloadRevisionSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    digest: z.string(),
    content: z.string().describe("The template and its override policies, as JSON."),
  }),
});
/** The content of one revision. It is never updated. Like a Work, it may hold a Secret's data. */
export type WorkloadRevision = z.infer<typeof workloadRevisionSchema>;

export const workloadRevisions: ResourceType<WorkloadRevision> = {
  apiVersion: "flotilla.dev/v1alpha1",
  kind: "WorkloadRevision",
  plural: "workloadrevisions",
  namespaced: true,
  schema: workloadRevisionSchema,
};

export const clusterWorkloadRevisions: ResourceType<WorkloadRevision> = {
  ...workloadRevisions,
  kind: "ClusterWorkloadRevision",
  plural: "clusterworkloadrevisions",
  namespaced: false,
};

export function getRevisionType(namespace: string | undefined): ResourceType<WorkloadRevision> {
  return namespace ? workloadRevisions : clusterWorkloadRevisions;
}
