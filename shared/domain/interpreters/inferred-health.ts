/** The health of a custom kind that has no rule, from the conventions that kstatus reads. */

import type { KubeObject } from "../../api/meta.ts";
import { isRecord } from "../../json/tree.ts";
import { findStoredCondition } from "./parts/conditions.ts";
import {
  buildNotReportedCause,
  checkCondition,
  checkFailureCondition,
  checkReportedGeneration,
} from "./parts/health.ts";
import type { HealthCause } from "./parts/kind-rules.ts";

export const findReadinessType = (status: unknown): string | undefined =>
  ["Ready", "Available"].find((type) => findStoredCondition(status, type));

/** Fails if `status` is stalled, or has a `Ready` condition, or else an `Available` one, that is not True. */
export function checkInferredReadiness(status: unknown): HealthCause | undefined {
  const type = findReadinessType(status);
  return checkFailureCondition({ status }, "Stalled") ?? (type ? checkCondition({ status }, type) : undefined);
}

/** An object that gives no signal is Healthy, except that a kind with a scale subresource must report a status. */
export function getInferredHealthCause(live: KubeObject, hasScaleSubresource: boolean): HealthCause | undefined {
  const { metadata, status } = live;
  if (metadata.deletionTimestamp) return { reason: "Terminating", message: "it is being deleted", isUnknown: true };
  if (hasScaleSubresource && !(isRecord(status) && Object.keys(status).length > 0)) {
    return { ...buildNotReportedCause("its status"), isUnknown: true };
  }
  return (
    checkInferredReadiness(status) ??
    checkReportedGeneration(live, findReadinessType(status)) ??
    checkFailureCondition(live, "Reconciling")
  );
}
