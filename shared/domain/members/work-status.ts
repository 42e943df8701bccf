import { compact } from "es-toolkit";
import { getCondition } from "../../api/conditions.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { ManifestStatus, Work } from "../../api/work.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../interpreters/operations.ts";
import { APPLIED, computeWorkConditions, setRuleCondition } from "./conditions.ts";
import { setHealthCondition } from "./work-health.ts";

export interface ObservedMemberObject {
  manifest: KubeObject;
  /** Undefined if the object is absent or has another owner. */
  live: KubeObject | undefined;
  isSynced: boolean;
}

function buildIdentifier({ apiVersion, kind, metadata }: KubeObject, ordinal: number): ManifestStatus["identifier"] {
  const [version = "", group] = apiVersion.split("/").reverse();
  return { ordinal, group, version, kind, resource: "", namespace: metadata.namespace, name: metadata.name };
}

/** A Work's status, from its member objects. `Applied` gets the Work's generation once all of them are in sync. */
export function computeWorkStatus(
  interpreter: Interpreter,
  work: Work,
  memberObjects: readonly ObservedMemberObject[],
  now: number,
): Work["status"] {
  const isFullySynced = memberObjects.every(({ isSynced }) => isSynced);
  const hasDrifted = !isFullySynced && getCondition(work, "Applied")?.observedGeneration === work.metadata.generation;

  let ruleError: RuleError | undefined;
  const manifestStatuses = memberObjects.flatMap(({ manifest, live }, ordinal): ManifestStatus[] => {
    const identifier = buildIdentifier(manifest, ordinal);
    const previousStatus = work.status?.manifestStatuses?.find(
      (report) => report.identifier.kind === identifier.kind && report.identifier.name === identifier.name,
    );
    if (!live) return previousStatus ? [{ ...previousStatus, health: "Unknown" }] : [];
    const status = catchRuleError(() => interpreter.reflectStatus(live) as ManifestStatus["status"]);
    if (status instanceof RuleError) {
      ruleError ??= status;
      return [{ identifier, health: "Unknown", status: previousStatus?.status }];
    }
    const health = catchRuleError(() => interpreter.interpretHealth(live));
    if (health instanceof RuleError) {
      ruleError ??= health;
      return [{ identifier, health: "Unknown", status }];
    }
    // The health of a drifted or terminating member object is no evidence of the manifest's health.
    const isUnverified = health === "Healthy" && (hasDrifted || live.metadata.deletionTimestamp !== undefined);
    return [{ identifier, health: isUnverified ? "Unknown" : health, status }];
  });
  const appliedConditions = computeWorkConditions(work, isFullySynced ? APPLIED : undefined, now);
  const conditions = setRuleCondition(appliedConditions, ruleError?.message, now);
  if (!conditions && manifestStatuses.length === 0) return work.status;
  const status = {
    ...work.status,
    conditions,
    manifestStatuses: manifestStatuses.length ? manifestStatuses : undefined,
  };
  return setHealthCondition(interpreter, work, status, compact(memberObjects.map(({ live }) => live)), now);
}
