/** What a Work's status proves about its current manifest. */

import { type Condition, getCondition, removeCondition, setCondition } from "../../api/conditions.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Health, Work } from "../../api/work.ts";
import { REVISION_LABEL } from "../../api/workload-rollout.ts";
import { isSameJson } from "../../json/digest.ts";
import { getPathValue, isRecord } from "../../json/tree.ts";
import { isJob } from "../bindings/job-traits.ts";
import { getManifests, getReflectedStatus, getReportedHealth, isApplied } from "../bindings/works.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { findStoredCondition } from "../interpreters/parts/conditions.ts";
import { checkReportedGeneration } from "../interpreters/parts/health.ts";

/** On a staged Work of a Push member. Its transition time reveals a change between two decisions. */
export const HEALTHY_CONDITION = "Healthy";
/** The reason of a True condition if the member object's status may be that of an earlier generation. */
export const GENERATION_NOT_REPORTED = "GenerationNotReported";
const GENERATION_NOT_OBSERVED = "GenerationNotObserved";

/** A Job has no health rule, so its Work reports it as Healthy even after it has failed. */
function getJobHealth(status: Record<string, unknown> | undefined): Health {
  if (findStoredCondition(status, "Failed")?.status === "True") return "Unhealthy";
  return status?.succeeded || (status?.active && !status.failed) ? "Healthy" : "Unknown";
}

function getAppliedHealth(interpreter: Interpreter, work: Work): Health {
  if (!isApplied(interpreter, work)) return "Unknown";
  const health = getReportedHealth(work);
  return health === "Healthy" && getManifests(work).some(isJob) ? getJobHealth(getReflectedStatus(work)) : health;
}

/** Unknown until the member has reported on the Work's current manifest, as far as the status can show that. */
export function getManifestHealth(interpreter: Interpreter, work: Work): Health {
  const isBehind = getCondition(work, HEALTHY_CONDITION)?.reason === GENERATION_NOT_OBSERVED;
  return isBehind ? "Unknown" : getAppliedHealth(interpreter, work);
}

/** Whether health is read from a status that may predate an update, and that names no generation. */
function hasUnversionedStatus(interpreter: Interpreter, live: KubeObject): boolean {
  const { metadata, status } = live;
  if (metadata.generation === 1 || !isRecord(status) || Object.keys(status).length === 0) return false;
  if (isBuiltIn(live) && !(interpreter.hasPodSpec(live) && interpreter.hasHealthRule(live))) return false;
  return ![status, findStoredCondition(status, "Ready")].some((report) =>
    Number.isInteger(Number(getPathValue(report, ["observedGeneration"]))),
  );
}

function buildHealthFields(
  interpreter: Interpreter,
  work: Work,
  liveObjects: readonly KubeObject[],
): Pick<Condition, "status" | "reason"> {
  const health = getAppliedHealth(interpreter, work);
  if (health !== "Healthy") return { status: health === "Unhealthy" ? "False" : "Unknown", reason: health };
  // A custom health rule may ignore the generations that the status reports.
  if (liveObjects.some((live) => checkReportedGeneration(live, "Ready")))
    return { status: "Unknown", reason: GENERATION_NOT_OBSERVED };
  const isUnversioned = liveObjects.some((live) => hasUnversionedStatus(interpreter, live));
  return { status: "True", reason: isUnversioned ? GENERATION_NOT_REPORTED : health };
}

/** `status` with the condition `Healthy` if `work` is staged. It is added and removed only along with another change. */
export function setHealthCondition(
  interpreter: Interpreter,
  work: Work,
  status: NonNullable<Work["status"]>,
  liveObjects: readonly KubeObject[],
  now: number,
): Work["status"] {
  const isStaged = work.metadata.labels?.[REVISION_LABEL] !== undefined;
  const hasCondition = getCondition(work, HEALTHY_CONDITION) !== undefined;
  if (isStaged !== hasCondition ? isSameJson(status, work.status) : !isStaged) return status;
  if (!isStaged) return { ...status, conditions: removeCondition(status.conditions, HEALTHY_CONDITION) };
  const fields = buildHealthFields(interpreter, { ...work, status }, liveObjects);
  const condition = { type: HEALTHY_CONDITION, ...fields, message: "The health that a staged rollout waits for" };
  return { ...status, conditions: setCondition(status.conditions, condition, now) };
}
