import * as z from "zod";
import { objectFields, stringMapSchema } from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";

const secretSchema = z.looseObject({ ...objectFields, data: stringMapSchema.optional() });
export type Secret = z.infer<typeof secretSchema>;

const leaseSchema = z.looseObject({
  ...objectFields,
  spec: z
    .looseObject({
      holderIdentity: z.string().optional(),
      leaseDurationSeconds: z.int().optional(),
      // Go encodes a zero time as null.
      acquireTime: z.string().nullish(),
      renewTime: z.string().nullish(),
      leaseTransitions: z.int().optional(),
    })
    .optional(),
});
export type Lease = z.infer<typeof leaseSchema>;

const apiVersion = "v1";

export const namespaces: ResourceType = { apiVersion, kind: "Namespace", plural: "namespaces", namespaced: false };
export const secrets: ResourceType<Secret> = {
  apiVersion,
  kind: "Secret",
  plural: "secrets",
  namespaced: true,
  schema: secretSchema,
};
export const services: ResourceType = { apiVersion, kind: "Service", plural: "services", namespaced: true };
export const kubeEvents: ResourceType = { apiVersion, kind: "Event", plural: "events", namespaced: true };

export const leases: ResourceType<Lease> = {
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  plural: "leases",
  namespaced: true,
  schema: leaseSchema,
};

const subresourcesSchema = z.looseObject({
  scale: z.looseObject({ specReplicasPath: z.string(), statusReplicasPath: z.string().optional() }).optional(),
});

const definitionSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    names: z.looseObject({ kind: z.string() }),
    versions: z.array(z.looseObject({ name: z.string(), subresources: subresourcesSchema.optional() })),
  }),
});
export type CustomResourceDefinition = z.infer<typeof definitionSchema>;

export const customResourceDefinitions: ResourceType<CustomResourceDefinition> = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
  namespaced: false,
  schema: definitionSchema,
};
