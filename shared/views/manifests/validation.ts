import * as z from "zod";
import { bindingTypes } from "../../api/binding.ts";
import { clusters } from "../../api/cluster.ts";
import { interpreterCustomizations, interpreterWebhookConfigurations } from "../../api/interpreters.ts";
import { getGroup, type KubeObject, stringMapSchema } from "../../api/meta.ts";
import { placementSchema } from "../../api/placement.ts";
import { formatFieldPath, getSchemaError, type ResourceType } from "../../api/resource-type.ts";
import { findUnknownField, formatSuggestion } from "../../api/unknown-fields.ts";
import type { Interpreter } from "../../domain/interpreters/interpreter.ts";
import { getPlacementInputType, PLACEMENT_INPUT_TYPES } from "../inventory.ts";
import { getTemplateError } from "./template-validation.ts";

const SERVER_FIELDS = [
  ...["generateName", "selfLink", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"],
  ...["deletionGracePeriodSeconds", "ownerReferences", "finalizers", "managedFields"],
];

const requiredStringSchema = z
  .string({ error: ({ input }) => (input === undefined ? "is required" : undefined) })
  .min(1);

const headerSchema = z.object(
  {
    apiVersion: requiredStringSchema,
    kind: requiredStringSchema,
    metadata: z.object({
      name: requiredStringSchema.max(253),
      namespace: z.string().optional(),
      labels: stringMapSchema.optional(),
      annotations: stringMapSchema.optional(),
      ...Object.fromEntries(SERVER_FIELDS.map((field) => [field, z.unknown().optional()])),
      uid: z.string().optional(),
      generation: z.int().optional(),
      finalizers: z.array(z.string()).optional(),
    }),
  },
  "expected an object with apiVersion, kind and metadata",
);

/** The valid kinds in `PLACEMENT_INPUT_GROUPS` that are not placement inputs. */
const OTHER_KINDS = ["FederatedResourceQuota", "Work"];
const PLACEMENT_INPUT_GROUPS = ["cluster.karmada.io", "policy.karmada.io", "work.karmada.io"];

/** Removes null fields in place, as the API server does. In YAML, `labels:` with no value is null. */
export function dropNulls(value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  const fields = value as Record<string, unknown>;
  for (const key in fields) {
    if (fields[key] !== null) dropNulls(fields[key]);
    else if (!Array.isArray(value)) delete fields[key];
  }
}

/** A policy with a misspelt kind or group would otherwise be treated as a template, and silently not apply. */
function getKindError({ apiVersion, kind }: KubeObject): string | undefined {
  if (PLACEMENT_INPUT_GROUPS.includes(getGroup(apiVersion)) && !OTHER_KINDS.includes(kind)) {
    const sameKindType = PLACEMENT_INPUT_TYPES.find((type) => type.kind === kind);
    if (sameKindType) return `apiVersion: expected ${sameKindType.apiVersion}`;
    const kinds = PLACEMENT_INPUT_TYPES.map((type) => type.kind);
    return `kind: ${apiVersion} has no ${kind}${formatSuggestion(kind, kinds)}`;
  }
  const policyType =
    /(Propagation|Rollout)Policy$/.test(kind) && PLACEMENT_INPUT_TYPES.find((type) => type.kind === kind);
  return policyType ? `apiVersion: expected ${policyType.apiVersion}` : undefined;
}

/** Checks only user-authored fields. Controllers may add unknown fields elsewhere. */
function getUnknownFieldError(type: ResourceType, object: KubeObject): string | undefined {
  if (bindingTypes.some(({ kind }) => kind === type.kind)) {
    return findUnknownField(placementSchema, (object.spec as { placement?: unknown })?.placement, [
      "spec",
      "placement",
    ]);
  }
  // The inventory's schemas for interpreter configurations have only the fields that select a kind.
  const { schema } = PLACEMENT_INPUT_GROUPS.includes(getGroup(type.apiVersion))
    ? type
    : ([interpreterCustomizations, interpreterWebhookConfigurations].find(({ kind }) => kind === type.kind) ?? {});
  const { status, ...authoredFields } = object;
  return schema && findUnknownField(schema, authoredFields);
}

/** The API server's validation error for `value`, as `field: message`. Sets a Cluster's omitted `spec` in place. */
export function getManifestError(interpreter: Interpreter, value: unknown): string | undefined {
  const issue = headerSchema.safeParse(value).error?.issues[0];
  if (issue) return [formatFieldPath(issue.path), issue.message].filter(Boolean).join(": ");
  const object = value as KubeObject;
  const type = getPlacementInputType(object);
  const metadataError = findUnknownField(headerSchema.shape.metadata, object.metadata, ["metadata"]);
  if (metadataError || !type) return metadataError ?? getKindError(object) ?? getTemplateError(interpreter, object);
  if (object.apiVersion !== type.apiVersion) return `apiVersion: expected ${type.apiVersion}`;
  if (type === clusters) object.spec ??= {};
  return getUnknownFieldError(type, object) ?? getSchemaError(type, object);
}
