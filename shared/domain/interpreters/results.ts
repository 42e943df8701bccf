/** Validates what a script or a webhook returned for an operation. */

import * as z from "zod";
import { type KubeObject, quantitySchema, stringMapSchema, stringsSchema } from "../../api/meta.ts";
import { canonicalizeQuantity, QuantityError } from "../../api/quantity.ts";
import { formatFieldPath } from "../../api/resource-type.ts";
import { getPathValue, isRecord } from "../../json/tree.ts";
import {
  type Operation,
  type OperationArguments,
  type OperationResults,
  RuleError,
  type RuleOrigin,
} from "./operations.ts";

const MAX_LIST_LENGTH = 1000;
const MAX_NAME_LENGTH = 253;
const IDENTITY_PATHS = [["apiVersion"], ["kind"], ["metadata", "namespace"], ["metadata", "name"]];

/** Reads an object as Go reads a struct: keys match in any case, unknown ones are dropped, and null or "" is absent. */
function defineStruct<Shape extends z.ZodRawShape>(shape: Shape) {
  const fieldsByLowerCase = new Map(Object.keys(shape).map((field) => [field.toLowerCase(), field]));
  return z.preprocess((value) => {
    if (!isRecord(value)) return value;
    const entries = Object.entries(value).filter(([, child]) => child !== undefined && child !== null && child !== "");
    return Object.fromEntries(entries.map(([key, child]) => [fieldsByLowerCase.get(key.toLowerCase()) ?? key, child]));
  }, z.object(shape));
}

const defineList = <Item extends z.ZodType>(itemSchema: Item) => z.array(itemSchema).max(MAX_LIST_LENGTH);

function createSchemas() {
  const optionalString = z.string().optional();
  const replicas = z.int32().min(0);
  const recordSchema = z.custom<Record<string, unknown>>(isRecord, "expected an object");
  const quantity = quantitySchema.transform((value, context) => {
    try {
      const canonicalText = canonicalizeQuantity(String(value).trim());
      if (!canonicalText.startsWith("-")) return canonicalText;
    } catch (error) {
      if (!(error instanceof QuantityError)) throw error;
    }
    context.addIssue("expected a quantity that is not negative, such as 500m, 2 or 1.5Gi");
    return z.NEVER;
  });
  const defineExpressions = (operator: z.ZodType<string>) =>
    defineList(defineStruct({ key: z.string(), operator, values: stringsSchema.optional() })).optional();
  const nodeExpressions = defineExpressions(z.string());
  const nodeTerm = defineStruct({ matchExpressions: nodeExpressions, matchFields: nodeExpressions });
  const toleration = defineStruct({
    key: optionalString,
    operator: optionalString,
    value: optionalString,
    effect: optionalString,
    tolerationSeconds: z.int().optional(),
  });
  const requirementFields = {
    resourceRequest: z.record(z.string(), quantity).optional(),
    nodeClaim: defineStruct({
      nodeSelector: stringMapSchema.optional(),
      tolerations: defineList(toleration).optional(),
      hardNodeAffinity: defineStruct({ nodeSelectorTerms: defineList(nodeTerm).default([]) }).optional(),
    }).optional(),
    priorityClassName: optionalString,
  };
  const component = defineStruct({
    name: z.string(),
    replicas: replicas.default(0),
    replicaRequirements: defineStruct(requirementFields).optional(),
  });
  // These become segments of a request's path.
  const pathSegment = z
    .string()
    .max(MAX_NAME_LENGTH)
    .regex(/^(?!\.\.?$)[^/%]+$/, "expected a name");
  const dependency = defineStruct({
    apiVersion: z
      .string()
      .max(2 * MAX_NAME_LENGTH)
      .regex(/^(?:[a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/, "expected a version such as v1 or apps/v1"),
    kind: pathSegment,
    namespace: pathSegment.optional(),
    name: pathSegment.optional(),
    labelSelector: defineStruct({
      matchLabels: stringMapSchema.optional(),
      matchExpressions: defineExpressions(z.enum(["In", "NotIn", "Exists", "DoesNotExist"])),
    }).optional(),
  }).refine(({ name, labelSelector }) => name ?? labelSelector, "expected a name or a labelSelector");
  const labels = stringMapSchema.nullish();
  const manifestFields = z.object({ metadata: z.object({ labels, annotations: labels }).optional() });
  return {
    InterpretReplica: defineStruct({
      replicas,
      replicaRequirements: defineStruct({ ...requirementFields, namespace: optionalString }).optional(),
    }),
    InterpretComponent: defineList(component),
    ReviseReplica: manifestFields,
    Retain: manifestFields,
    InterpretStatus: recordSchema,
    AggregateStatus: z
      .object({ kind: z.string(), status: recordSchema.nullish() })
      .transform(({ status }) => status ?? undefined),
    InterpretHealth: z.boolean(),
    InterpretDependency: defineList(dependency),
  };
}

/** Created on first use, so that a process with no custom rules does not pay for them at startup. */
let schemas: ReturnType<typeof createSchemas> | undefined;

function findChangedIdentityPath(object: KubeObject, result: unknown, allowsOmission: boolean): string[] | undefined {
  return IDENTITY_PATHS.find((path) => {
    const value = getPathValue(result, path) || undefined;
    return value !== (getPathValue(object, path) || undefined) && !(allowsOmission && value === undefined);
  });
}

/**
 * Returns `result` as the operation's typed result, or throws a `RuleError`. `result` is `{replicas, replicaRequirements}`
 * for `InterpretReplica`, the whole object for `AggregateStatus`, and otherwise has the shape of the typed result.
 */
export function parseRuleResult<Name extends Operation>(
  origin: RuleOrigin,
  operation: Name,
  { object }: OperationArguments[Name],
  result: unknown,
): OperationResults[Name] {
  const createError = (path: readonly PropertyKey[], message: string): RuleError =>
    new RuleError(
      origin,
      operation,
      "Failed",
      `invalid ${formatFieldPath(["result", ...path]).slice(0, MAX_NAME_LENGTH)}: ${message}`,
    );
  schemas ??= createSchemas();
  const { data, error } = schemas[operation].safeParse(result);
  const [issue] = error?.issues ?? [];
  if (issue) {
    const message = issue.message.replace("Invalid input: ", "");
    throw createError(
      // A deeper segment can be a map key that the rule derived from the Secret's content.
      object.kind === "Secret" ? issue.path.slice(0, 2) : issue.path,
      origin.type === "customization" ? message.replace(/undefined$/, "nil") : message,
    );
  }
  const returnsManifest = operation === "ReviseReplica" || operation === "Retain";
  if (returnsManifest || operation === "AggregateStatus") {
    const changedPath = findChangedIdentityPath(object, result, !returnsManifest);
    if (changedPath) throw createError(changedPath, "a rule may not change it");
  }
  return (returnsManifest ? result : data) as OperationResults[Name];
}
