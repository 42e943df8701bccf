import * as z from "zod";
import { conditionSchema } from "./conditions.ts";
import { deliveryFields, dispatchSuspensionSchema, purgeModeSchema } from "./delivery.ts";
import {
  objectFields,
  resourceListSchema,
  stringMapSchema,
  stringsSchema,
  timeSchema,
  tolerationSchema,
} from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";
import { healthSchema } from "./work.ts";

const targetClusterSchema = z.looseObject({ name: z.string(), replicas: z.int().optional() });
export type TargetCluster = z.infer<typeof targetClusterSchema>;

export const replicaRequirementsSchema = z.looseObject({
  resourceRequest: resourceListSchema.optional(),
  nodeClaim: z
    .looseObject({
      nodeSelector: stringMapSchema.optional(),
      tolerations: z.array(tolerationSchema).optional(),
      hardNodeAffinity: z.looseObject({}).optional(),
    })
    .optional(),
  namespace: z.string().optional(),
  priorityClassName: z.string().optional(),
});
export type ReplicaRequirements = z.infer<typeof replicaRequirementsSchema>;

const evictionTaskSchema = z.looseObject({
  fromCluster: z.string(),
  producer: z.string(),
  reason: z.string(),
  message: z.string().optional(),
  replicas: z.int().optional(),
  purgeMode: purgeModeSchema.optional(),
  gracePeriodSeconds: z.int().optional(),
  suppressDeletion: z.boolean().optional(),
  preservedLabelState: stringMapSchema.optional(),
  clustersBeforeFailover: stringsSchema.optional(),
  creationTimestamp: timeSchema.nullish(),
});
export type EvictionTask = z.infer<typeof evictionTaskSchema>;

export const memberObjectStatusSchema = z.looseObject({
  clusterName: z.string(),
  applied: z.boolean().optional(),
  appliedMessage: z.string().optional(),
  health: healthSchema.optional(),
  status: z.looseObject({}).optional(),
});
export type MemberObjectStatus = z.infer<typeof memberObjectStatusSchema>;

const requiredBySchema = z.looseObject({
  namespace: z.string().optional(),
  name: z.string(),
  clusters: z.array(targetClusterSchema).optional(),
});

const bindingSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    resource: z.looseObject({
      apiVersion: z.string(),
      kind: z.string(),
      namespace: z.string().optional(),
      name: z.string(),
      uid: z.string().optional(),
      resourceVersion: z.string().optional(),
    }),
    ...deliveryFields,
    replicas: z.int().optional(),
    replicaRequirements: replicaRequirementsSchema.optional(),
    components: z.array(z.looseObject({ name: z.string(), replicas: z.int() })).optional(),
    clusters: z.array(targetClusterSchema).optional(),
    requiredBy: z.array(requiredBySchema).optional(),
    gracefulEvictionTasks: z.array(evictionTaskSchema).optional(),
    rescheduleTriggeredAt: timeSchema.optional(),
    suspension: dispatchSuspensionSchema.extend({ scheduling: z.boolean().optional() }).optional(),
  }),
  status: z
    .looseObject({
      schedulerObservedGeneration: z.int().optional(),
      schedulerObservingAffinityName: z.string().optional(),
      lastScheduledTime: timeSchema.optional(),
      conditions: z.array(conditionSchema).optional(),
      aggregatedStatus: z.array(memberObjectStatusSchema).optional(),
    })
    .optional(),
});

/** A ResourceBinding or a ClusterResourceBinding: they differ only in scope. */
export type Binding = z.infer<typeof bindingSchema>;

export const resourceBindings: ResourceType<Binding> = {
  apiVersion: "work.karmada.io/v1alpha2",
  kind: "ResourceBinding",
  plural: "resourcebindings",
  namespaced: true,
  schema: bindingSchema,
  // Tracking them is a third of a write's CPU on the server, and half of the object.
  clearsManagedFields: true,
};

export const clusterResourceBindings: ResourceType<Binding> = {
  ...resourceBindings,
  kind: "ClusterResourceBinding",
  plural: "clusterresourcebindings",
  namespaced: false,
};

export const bindingTypes = [resourceBindings, clusterResourceBindings];

export function getBindingType(namespace: string | undefined): ResourceType<Binding> {
  return namespace ? resourceBindings : clusterResourceBindings;
}
