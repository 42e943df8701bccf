import { memoize } from "es-toolkit";
import * as z from "zod";
import { describeRef, type GroupVersionKind, getRef, type KubeObject } from "./meta.ts";

/** Where a kind is served. */
export interface ResourceLocation extends GroupVersionKind {
  plural: string;
  namespaced: boolean;
}

/** A kind and where it is served. Only a `schema` makes `T` narrower than `KubeObject`. */
export type ResourceType<T extends KubeObject = KubeObject> = ResourceLocation & {
  /** Whether an update clears `managedFields`, unless a manager uses server-side apply. The server then stops tracking them. */
  clearsManagedFields?: boolean;
} & ({ schema: z.ZodType<T> } | (KubeObject extends Required<T> ? { schema?: undefined } : never));

/** The same kind as plain objects, for code that needs only metadata or must accept a malformed object. */
export function omitSchema({ apiVersion, kind, plural, namespaced }: ResourceLocation): ResourceType {
  return { apiVersion, kind, plural, namespaced };
}

/** The object's content is invalid, so a retry cannot succeed. */
export class MalformedError extends Error {
  readonly object: KubeObject;
  /** `message` without the name of `object`. */
  readonly validationError: string;

  constructor(object: KubeObject, validationError: string) {
    super(`${describeRef(getRef(object))}: ${validationError}`);
    this.validationError = validationError;
    this.object = object;
  }
}

export function formatFieldPath(path: readonly PropertyKey[]): string {
  return path
    .map((segment, index) => (typeof segment === "number" ? `[${segment}]` : `${index ? "." : ""}${String(segment)}`))
    .join("");
}

const compileSchema = memoize((schema: z.ZodType) => z.compile(schema));

export function isSchemaSatisfied({ schema }: ResourceType, object: unknown): boolean {
  return !schema || z.validate(compileSchema(schema), object);
}

/** The first field of `object` that violates the schema of `type`, as `field: error`. */
export function getSchemaError(type: ResourceType, object: unknown): string | undefined {
  if (isSchemaSatisfied(type, object)) return undefined;
  const issue = type.schema?.safeParse(object).error?.issues[0];
  return issue && `${formatFieldPath(issue.path)}: ${issue.message}`;
}
