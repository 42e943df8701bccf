import * as z from "zod";
import { deliveryFields, dispatchSuspensionSchema } from "./delivery.ts";
import { DEFAULT_SCHEDULER } from "./keys.ts";
import { type KubeObject, labelSelectorSchema, objectFields, stringMapSchema, stringsSchema } from "./meta.ts";
import { clusterAffinitySchema } from "./placement.ts";
import type { ResourceType } from "./resource-type.ts";

export const resourceSelectorSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string().optional(),
  labelSelector: labelSelectorSchema.optional(),
});
export type ResourceSelector = z.infer<typeof resourceSelectorSchema>;

/** A policy that competes with others of its kind for the templates that it selects. */
export type SelectingPolicy = KubeObject & {
  spec: { resourceSelectors: ResourceSelector[]; priority?: number; preemption?: unknown };
};

const propagationPolicySchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    resourceSelectors: z.array(resourceSelectorSchema).min(1),
    ...deliveryFields,
    schedulerName: z.string().optional().meta({ default: DEFAULT_SCHEDULER }),
    suspension: dispatchSuspensionSchema.optional(),
    priority: z.int().optional().meta({ default: 0 }),
    preemption: z.enum(["Always", "Never"]).optional().meta({ default: "Never" }),
    activationPreference: z.enum(["Lazy"]).optional(),
    association: z.boolean().optional(),
    dependentOverrides: stringsSchema.optional(),
    schedulePriority: z.looseObject({ priorityClassSource: z.string(), priorityClassName: z.string() }).optional(),
  }),
});
/** A PropagationPolicy or a ClusterPropagationPolicy. */
export type PropagationPolicy = z.infer<typeof propagationPolicySchema>;

const operatorSchema = z.enum(["add", "remove", "replace"]);
const commandOverriderSchema = z.array(
  z.looseObject({ containerName: z.string(), operator: z.enum(["add", "remove"]), value: stringsSchema.optional() }),
);
const metadataOverriderSchema = z.array(z.looseObject({ operator: operatorSchema, value: stringMapSchema }));
const embeddedPatchSchema = z.array(
  z.looseObject({ subPath: z.string(), operator: operatorSchema, value: z.unknown().optional() }),
);

const overridersSchema = z.looseObject({
  imageOverrider: z
    .array(
      z.looseObject({
        component: z.enum(["Registry", "Repository", "Tag"]),
        operator: operatorSchema,
        value: z.string().optional(),
        predicate: z.looseObject({ path: z.string() }).optional(),
      }),
    )
    .optional(),
  commandOverrider: commandOverriderSchema.optional(),
  argsOverrider: commandOverriderSchema.optional(),
  labelsOverrider: metadataOverriderSchema.optional(),
  annotationsOverrider: metadataOverriderSchema.optional(),
  fieldOverrider: z
    .array(
      z.looseObject({
        fieldPath: z.string(),
        json: embeddedPatchSchema.optional(),
        yaml: embeddedPatchSchema.optional(),
      }),
    )
    .optional(),
  plaintext: z
    .array(z.looseObject({ path: z.string(), operator: operatorSchema, value: z.unknown().optional() }))
    .optional(),
});
export type Overriders = z.infer<typeof overridersSchema>;

const overridePolicySchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    resourceSelectors: z.array(resourceSelectorSchema).optional(),
    overrideRules: z
      .array(z.looseObject({ targetCluster: clusterAffinitySchema.optional(), overriders: overridersSchema }))
      .optional(),
    targetCluster: clusterAffinitySchema.optional(),
    overriders: overridersSchema.optional(),
  }),
});
/** An OverridePolicy or a ClusterOverridePolicy. */
export type OverridePolicy = z.infer<typeof overridePolicySchema>;

const matchConditionsSchema = z.array(
  z.looseObject({ conditionType: z.string(), operator: z.string(), statusValues: stringsSchema }),
);

const clusterTaintPolicySchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    targetClusters: clusterAffinitySchema.optional(),
    addOnConditions: matchConditionsSchema.optional(),
    removeOnConditions: matchConditionsSchema.optional(),
    taints: z.array(z.looseObject({ key: z.string(), effect: z.string(), value: z.string().optional() })).min(1),
  }),
});
export type ClusterTaintPolicy = z.infer<typeof clusterTaintPolicySchema>;

const apiVersion = "policy.karmada.io/v1alpha1";

export const propagationPolicies: ResourceType<PropagationPolicy> = {
  apiVersion,
  kind: "PropagationPolicy",
  plural: "propagationpolicies",
  namespaced: true,
  schema: propagationPolicySchema,
};

export const clusterPropagationPolicies: ResourceType<PropagationPolicy> = {
  ...propagationPolicies,
  kind: "ClusterPropagationPolicy",
  plural: "clusterpropagationpolicies",
  namespaced: false,
};

export const overridePolicies: ResourceType<OverridePolicy> = {
  apiVersion,
  kind: "OverridePolicy",
  plural: "overridepolicies",
  namespaced: true,
  schema: overridePolicySchema,
};

export const clusterOverridePolicies: ResourceType<OverridePolicy> = {
  ...overridePolicies,
  kind: "ClusterOverridePolicy",
  plural: "clusteroverridepolicies",
  namespaced: false,
};

export const clusterTaintPolicies: ResourceType<ClusterTaintPolicy> = {
  apiVersion,
  kind: "ClusterTaintPolicy",
  plural: "clustertaintpolicies",
  namespaced: false,
  schema: clusterTaintPolicySchema,
};
