/** The ResourceInterpreterContext that an interpreter webhook receives, and the one that it returns. */

import * as z from "zod";
import { interpreterWebhookConfigurations } from "../../api/interpreters.ts";
import { formatFieldPath } from "../../api/resource-type.ts";
import type { Operation, OperationArguments, OperationResults } from "../interpreters/operations.ts";
import { parseRuleResult } from "../interpreters/results.ts";
import { applyJsonPatch } from "./patch.ts";

const CONTEXT_TYPE = { apiVersion: interpreterWebhookConfigurations.apiVersion, kind: "ResourceInterpreterContext" };

const contextSchema = z.object({
  // A server built on Karmada's Go package omits both.
  apiVersion: z.literal(CONTEXT_TYPE.apiVersion).optional(),
  kind: z.literal(CONTEXT_TYPE.kind).optional(),
  response: z.looseObject({
    uid: z.string(),
    successful: z.boolean(),
    status: z.object({ code: z.int().nullish(), message: z.string().nullish() }).nullish(),
    patch: z.base64().nullish(),
    patchType: z.literal("JSONPatch").nullish(),
  }),
});
type WebhookResponse = z.infer<typeof contextSchema>["response"];

export function buildRequestBody(uid: string, operation: Operation, args: OperationArguments[Operation]): object {
  const { object } = args;
  const [version, group = ""] = object.apiVersion.split("/").reverse();
  const request = {
    uid,
    kind: { group, version, kind: object.kind },
    name: object.metadata.name,
    namespace: object.metadata.namespace,
    operation,
    object,
    observedObject: "observed" in args ? args.observed : undefined,
    replicas: "replicas" in args ? args.replicas : undefined,
    aggregatedStatus: "statusItems" in args && args.statusItems?.length ? args.statusItems : undefined,
  };
  return { ...CONTEXT_TYPE, request };
}

function getRequiredField(response: WebhookResponse, field: string): unknown {
  const value = response[field];
  if (value === undefined || value === null) throw new Error(`response.${field} is missing`);
  return value;
}

function getPatchedObject({ patch, patchType }: WebhookResponse, object: unknown): unknown {
  if (!patch !== !patchType) throw new Error("response.patch and response.patchType must be set together");
  return patch ? applyJsonPatch(object, new TextDecoder().decode(Uint8Array.fromBase64(patch))) : object;
}

/** The value that a script would return for the operation. */
function getReturnedValue(operation: Operation, response: WebhookResponse, object: unknown): unknown {
  switch (operation) {
    case "InterpretReplica":
      return { replicas: getRequiredField(response, "replicas"), replicaRequirements: response.replicaRequirements };
    case "InterpretComponent":
      return response.components ?? [];
    case "InterpretDependency":
      return response.dependencies ?? [];
    case "InterpretStatus":
      return getRequiredField(response, "rawStatus");
    case "InterpretHealth":
      return getRequiredField(response, "healthy");
    default:
      return getPatchedObject(response, object);
  }
}

/** The validated result in `body`. Throws if the webhook reports a failure, or if its response is invalid. */
export function parseResponseBody<Name extends Operation>(
  uid: string,
  operation: Name,
  args: OperationArguments[Name],
  body: unknown,
): OperationResults[Name] {
  const { data, error } = contextSchema.safeParse(body);
  if (!data) {
    const { path = [], message } = error.issues[0] ?? {};
    throw new Error(`${formatFieldPath(path) || "the response"}: ${message}`);
  }
  const { response } = data;
  // Checked before `uid`, which is empty if the server could not decode the request.
  if (!response.successful) {
    const { code, message } = response.status ?? {};
    // The message may quote the object.
    const detail = message && args.object.kind !== "Secret" ? `: ${message}` : "";
    throw new Error(`response.successful is false${code ? `, with code ${code}` : ""}${detail}`);
  }
  if (response.uid !== uid) throw new Error("response.uid differs from request.uid");
  return parseRuleResult({ type: "webhook" }, operation, args, getReturnedValue(operation, response, args.object));
}
