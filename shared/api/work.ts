import * as z from "zod";
import { conditionSchema } from "./conditions.ts";
import { objectFields } from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";

export const healthSchema = z.enum(["Healthy", "Unhealthy", "Unknown"]);
export type Health = z.infer<typeof healthSchema>;

const manifestStatusSchema = z.looseObject({
  identifier: z.looseObject({
    ordinal: z.int(),
    group: z.string().optional(),
    version: z.string(),
    kind: z.string(),
    resource: z.string().optional(),
    namespace: z.string().optional(),
    name: z.string(),
  }),
  health: healthSchema.optional(),
  status: z.looseObject({}).optional(),
});
export type ManifestStatus = z.infer<typeof manifestStatusSchema>;

const workSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    workload: z.looseObject({ manifests: z.array(z.looseObject(objectFields)).optional() }).optional(),
    suspendDispatching: z.boolean().optional(),
    preserveResourcesOnDeletion: z.boolean().optional(),
  }),
  status: z
    .looseObject({
      conditions: z.array(conditionSchema).optional(),
      manifestStatuses: z.array(manifestStatusSchema).optional(),
    })
    .optional(),
});
export type Work = z.infer<typeof workSchema>;

export const works: ResourceType<Work> = {
  apiVersion: "work.karmada.io/v1alpha1",
  kind: "Work",
  plural: "works",
  namespaced: true,
  schema: workSchema,
};
