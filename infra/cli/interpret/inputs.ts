import * as z from "zod";
import { type MemberObjectStatus, memberObjectStatusSchema } from "../../../shared/api/binding.ts";
import { type CustomResourceDefinition, customResourceDefinitions } from "../../../shared/api/builtin.ts";
import { type InterpreterCustomization, interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { formatFieldPath, getSchemaError } from "../../../shared/api/resource-type.ts";
import { formatSuggestion, getStrictSchemaError } from "../../../shared/api/unknown-fields.ts";
import type { Operation } from "../../../shared/domain/interpreters/operations.ts";
import { getChild } from "../../../shared/json/tree.ts";
import { SCRIPT_OPERATIONS } from "../../../shared/lua/script-source.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { type Document, describeSource } from "../../../shared/views/manifests/documents.ts";
import { dropNulls } from "../../../shared/views/manifests/validation.ts";
import { readDocuments } from "../../input/documents.ts";

export const objectSchema = z.looseObject({
  apiVersion: z.string().min(1),
  kind: z.string().min(1),
  metadata: z.looseObject({}).nullish(),
});

/** A sample may omit `clusterName`. */
export const statusItemSchema = memberObjectStatusSchema.extend({
  clusterName: z.string().optional(),
  health: z.string().optional(),
  status: z.looseObject({}).nullish(),
});

/** Throws an `InputError` that names the first invalid field. It returns no copy, which would lose a key `__proto__`. */
export function assertValid(schema: z.ZodType, value: unknown, source?: string): void {
  const issue = schema.safeParse(value).error?.issues[0];
  if (issue) throw new InputError([source, formatFieldPath(issue.path), issue.message].filter(Boolean).join(": "));
}

export function parseOperation(name: string): Operation {
  const operation = SCRIPT_OPERATIONS.find((candidate) => candidate.toLowerCase() === name.toLowerCase());
  if (operation) return operation;
  const suggestion = formatSuggestion(name, SCRIPT_OPERATIONS) || `; expected one of ${SCRIPT_OPERATIONS.join(", ")}`;
  throw new InputError(`unknown operation ${JSON.stringify(name)}${suggestion}`);
}

/** An unknown field is an error, since a misspelt one would silently leave its operation to another rule. */
export function parseCustomization(value: unknown, source: string): InterpreterCustomization {
  assertValid(objectSchema, value, source);
  dropNulls(value);
  const validationError = getStrictSchemaError(interpreterCustomizations, value as KubeObject);
  if (validationError) throw new InputError(`${source}: ${validationError}`);
  return value as InterpreterCustomization;
}

/**
 * The customizations among `documents`. As with `kubectl apply`, the last one of a name replaces the others. Objects of
 * other kinds are skipped, and one with no kind is an error.
 */
export function parseCustomizations(documents: readonly Document[]): InterpreterCustomization[] {
  for (const document of documents) assertValid(objectSchema, document.value, describeSource(document));
  const customizations = documents
    .filter(({ value }) => getChild(value, "kind") === interpreterCustomizations.kind)
    .map((document) => parseCustomization(document.value, describeSource(document)));
  return [...new Map(customizations.map((customization) => [customization.metadata.name, customization])).values()];
}

export function parseDefinitions(documents: readonly Document[]): CustomResourceDefinition[] {
  return documents
    .filter(({ value }) => getChild(value, "kind") === customResourceDefinitions.kind)
    .map((document) => {
      dropNulls(document.value);
      const validationError = getSchemaError(customResourceDefinitions, document.value);
      if (validationError) throw new InputError(`${describeSource(document)}: ${validationError}`);
      return document.value as CustomResourceDefinition;
    });
}

export async function readSingleObject(file: string): Promise<KubeObject> {
  const documents = await readDocuments([file]);
  const [document] = documents;
  if (!document || documents.length > 1) throw new InputError(`${file}: expected 1 object, found ${documents.length}`);
  assertValid(objectSchema, document.value, describeSource(document));
  return document.value as KubeObject;
}

/** Each document, or each item of a list, is one entry of a binding's `aggregatedStatus`. */
export async function readStatusItems(file: string): Promise<MemberObjectStatus[]> {
  return (await readDocuments([file])).map((document) => {
    assertValid(statusItemSchema.strict(), document.value, describeSource(document));
    return document.value as MemberObjectStatus;
  });
}
