import * as z from "zod";
import { objectFields, stringsSchema } from "./meta.ts";
import type { ResourceType } from "./resource-type.ts";

const scriptSchema = z.looseObject({ luaScript: z.string() }).optional();

const customizationSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    target: z.looseObject({ apiVersion: z.string(), kind: z.string() }),
    customizations: z.looseObject({
      replicaResource: scriptSchema,
      componentResource: scriptSchema,
      replicaRevision: scriptSchema,
      retention: scriptSchema,
      statusReflection: scriptSchema,
      statusAggregation: scriptSchema,
      healthInterpretation: scriptSchema,
      dependencyInterpretation: scriptSchema,
    }),
  }),
});

export type InterpreterCustomization = z.infer<typeof customizationSchema>;

export const interpreterWebhookSchema = z.looseObject({
  name: z.string(),
  clientConfig: z.looseObject({
    url: z.string().optional(),
    caBundle: z.string().optional(),
    service: z
      .looseObject({
        namespace: z.string(),
        name: z.string(),
        path: z.string().optional(),
        port: z.int().min(1).max(65_535).optional(),
      })
      .optional(),
  }),
  rules: z
    .array(
      z.looseObject({
        operations: stringsSchema,
        apiGroups: stringsSchema,
        apiVersions: stringsSchema,
        kinds: stringsSchema,
      }),
    )
    .optional(),
  timeoutSeconds: z.int().min(1).max(30).optional(),
  interpreterContextVersions: stringsSchema,
});

export type InterpreterWebhook = z.infer<typeof interpreterWebhookSchema>;

function buildType(kind: string, schema: ResourceType["schema"]): ResourceType {
  const plural = `${kind.toLowerCase()}s`;
  return { apiVersion: "config.karmada.io/v1alpha1", kind, plural, namespaced: false, schema };
}

export const interpreterCustomizations = buildType("ResourceInterpreterCustomization", customizationSchema);

export const interpreterWebhookConfigurations = buildType(
  "ResourceInterpreterWebhookConfiguration",
  z.looseObject({ ...objectFields, webhooks: z.array(interpreterWebhookSchema) }),
);
