import { getCondition } from "../../api/conditions.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Work } from "../../api/work.ts";
import { redactCredentials } from "../../text/redact.ts";
import { sanitizeText } from "../../text/sanitize.ts";
import { getManifests, getReflectedStatus, getReportedHealth } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { checkFailureCondition } from "../interpreters/parts/health.ts";
import type { HealthCause } from "../interpreters/parts/kind-rules.ts";
import { buildReflectedObject } from "../interpreters/parts/reflected-object.ts";

const MAX_MESSAGE_LENGTH = 300;

/** Redacts before it truncates, since a truncated credential may no longer be recognized. */
function formatMessage(message: string): string {
  const text = sanitizeText(redactCredentials(message.slice(0, 10 * MAX_MESSAGE_LENGTH)));
  return (text.length > MAX_MESSAGE_LENGTH ? `${text.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : text).toWellFormed();
}

/** A count shows that a rollout is incomplete, and a workload's conditions may show why. */
function appendFailure(cause: HealthCause, live: KubeObject): HealthCause {
  const failure = checkFailureCondition(live, "ReplicaFailure") ?? checkFailureCondition(live, "Progressing", "False");
  const isCounted = cause.reason === "CountTooLow" || cause.reason === "OldPodsRemain";
  return failure && isCounted ? { ...cause, message: `${cause.message}; ${failure.message}` } : cause;
}

function findCause(interpreter: Interpreter, work: Work): HealthCause | undefined {
  const [[manifest], applied] = [getManifests(work), getCondition(work, "Applied")];
  if (applied?.status !== "True" || !manifest) {
    const details = applied?.message ? `: ${applied.message}` : "";
    return { reason: "NotApplied", message: `the manifest is not applied${details}` };
  }
  const health = getReportedHealth(work);
  if (health === "Healthy") return undefined;
  if (!work.status?.manifestStatuses?.length) return { reason: "NotReported", message: "its health is not reported" };
  const live = buildReflectedObject(manifest, getReflectedStatus(work));
  const cause = interpreter.getReflectedHealthCause(live);
  if (cause && Boolean(cause.isUnknown) === (health === "Unknown")) return appendFailure(cause, live);
  return health === "Unknown"
    ? {
        reason: "Unverified",
        message: "it is missing, is being deleted or differs from its manifest, or its health rule failed",
      }
    : { reason: "RuleResult", message: "its health rule returned false" };
}

/**
 * Why a Work's member object is Unhealthy or Unknown, or undefined if it is Healthy. It is derived from the Work's
 * manifest and reflected status, so it needs no write. The message is one bounded line.
 */
export function getWorkHealthCause(
  interpreter: Interpreter,
  work: Work,
): Pick<HealthCause, "reason" | "message"> | undefined {
  const cause = findCause(interpreter, work);
  return cause && { reason: cause.reason, message: formatMessage(cause.message) };
}
