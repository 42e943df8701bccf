/** The checks that health rules are made of. Each returns the cause of a failure, so that `??` combines them. */

import { compact } from "es-toolkit";
import type { KubeObject } from "../../../api/meta.ts";
import { getPathValue } from "../../../json/tree.ts";
import { findStoredCondition } from "./conditions.ts";
import type { HealthCause } from "./kind-rules.ts";

type StatusHolder = KubeObject | { status?: unknown };

const formatValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

export const getStatusValue = (status: unknown, field: string): unknown => getPathValue(status, field.split("."));

const joinDetails = (...details: unknown[]): string =>
  compact(details.filter((detail) => typeof detail === "string")).join(": ");

export function buildNotReportedCause(subject: string): HealthCause {
  return { reason: "NotReported", message: `${subject} is not reported` };
}

function buildGenerationCause({ metadata }: KubeObject): HealthCause {
  return {
    reason: "GenerationNotObserved",
    message: `its controller has not observed generation ${metadata.generation}`,
  };
}

/** For a kind whose controller always reports `observedGeneration`, as a number or a string. */
export function checkGeneration(live: KubeObject): HealthCause | undefined {
  const observedGeneration = Number(getPathValue(live.status, ["observedGeneration"]) ?? 0);
  return observedGeneration === (live.metadata.generation ?? 0) ? undefined : buildGenerationCause(live);
}

/** Fails only if the status, or its condition `conditionType`, reports an earlier generation. */
export function checkReportedGeneration(live: KubeObject, conditionType?: string): HealthCause | undefined {
  const isBehind = [live.status, conditionType && findStoredCondition(live.status, conditionType)].some(
    (report) => Number(getPathValue(report, ["observedGeneration"]) ?? Number.NaN) < (live.metadata.generation ?? 0),
  );
  return isBehind ? buildGenerationCause(live) : undefined;
}

/** `description` completes the message "2 of 3 ...". */
export function checkCount(
  count: number | undefined,
  expectedCount: number | undefined,
  description: string,
): HealthCause | undefined {
  if ((count ?? 0) >= (expectedCount ?? 0)) return undefined;
  return { reason: "CountTooLow", message: `${count ?? 0} of ${expectedCount} ${description}` };
}

function buildConditionCause({ type, status, reason, message }: Record<string, unknown>): HealthCause {
  return {
    reason: "UnexpectedCondition",
    message: joinDetails(`${type} is ${formatValue(status)}`, reason, message),
  };
}

/** Fails unless the condition `type` is True. */
export function checkCondition({ status }: StatusHolder, type: string): HealthCause | undefined {
  const condition = findStoredCondition(status, type);
  if (!condition) return buildNotReportedCause(`the condition ${type}`);
  return condition.status === "True" ? undefined : buildConditionCause(condition);
}

/** Fails if the condition `type` has `failureStatus`. */
export function checkFailureCondition(
  { status }: StatusHolder,
  type: string,
  failureStatus = "True",
): HealthCause | undefined {
  const condition = findStoredCondition(status, type);
  return condition?.status === failureStatus ? buildConditionCause(condition) : undefined;
}

/** Fails unless the condition `Ready` is True, and current as far as the status reports. */
export function checkReady(live: KubeObject): HealthCause | undefined {
  return checkCondition(live, "Ready") ?? checkReportedGeneration(live, "Ready");
}

/** The values that a status field must have, or must not have. */
type ValueRule = ({ oneOf: readonly unknown[] } | { noneOf: readonly unknown[] }) & {
  /** The status field that explains a failure. */
  messageField?: string;
};

/** Fails if the dotted status `field` is empty or violates `rule`. */
export function checkField({ status }: StatusHolder, field: string, rule: ValueRule): HealthCause | undefined {
  const value = getStatusValue(status, field) ?? "";
  if (value !== "" && ("oneOf" in rule ? rule.oneOf.includes(value) : !rule.noneOf.includes(value))) return undefined;
  const cause: HealthCause =
    value === ""
      ? buildNotReportedCause(field)
      : { reason: "UnexpectedValue", message: `${field} is ${formatValue(value)}` };
  const details = rule.messageField && getStatusValue(status, rule.messageField);
  return { ...cause, message: joinDetails(cause.message, details) };
}
