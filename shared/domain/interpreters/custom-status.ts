/** The status of a custom kind. Without rules, only `conditions` and `observedGeneration` have a known meaning. */

import { attempt, mapValues, omit, orderBy, sum, uniqBy } from "es-toolkit";
import type { KubeObject } from "../../api/meta.ts";
import { isSameJson } from "../../json/digest.ts";
import { getPathValue, isRecord, setPathValue } from "../../json/tree.ts";
import {
  CLUSTER_NOT_READY,
  findStoredCondition,
  GENERATION_NOT_OBSERVED,
  getStoredConditions,
  hasMergedConditions,
  invalidateConditions,
  mergeConditions,
} from "./parts/conditions.ts";
import { findPaths } from "./parts/field-patterns.ts";
import { computeObservedGeneration } from "./parts/generation.ts";
import type { ConditionRules, KindRules, MemberStatus } from "./parts/kind-rules.ts";
import { buildReflectedObject, MEMBER_GENERATION } from "./parts/reflected-object.ts";
import { selectTargets } from "./parts/targets.ts";

type Status = Record<string, unknown>;

export type StatusRules = Pick<
  KindRules,
  "replicasPath" | "getHealthCause" | "getProgress" | "summedFields" | "hasStringGeneration"
>;

/** A member chooses the keys that `*` matches, and each sum copies its parent. */
const MAX_SUMMED_FIELDS = 256;
const FAILURE_TYPES = ["Stalled", "Degraded", "Failed", "Error"];
const CONDITION_RULES: ConditionRules = { trueOnAny: [...FAILURE_TYPES, "Reconciling"] };

export function reflectCustomStatus({ metadata, status }: KubeObject): Status | undefined {
  if (!isRecord(status)) return undefined;
  const needsGeneration = JSON.stringify(status).includes('"observedGeneration":');
  return needsGeneration ? { ...status, [MEMBER_GENERATION]: metadata.generation } : status;
}

/** Whether the member has the template's generation, and `observedGeneration` from its status is not behind. */
function isStatusCurrent({ metadata }: KubeObject, member: MemberStatus<Status>, observedGeneration: unknown): boolean {
  const isBehind = Number(observedGeneration) < Number(member.status?.[MEMBER_GENERATION]);
  const isApplied = !member.isStale && (member.appliedGeneration ?? 0) >= (metadata.generation ?? 0);
  return member.status !== undefined && isApplied && !isBehind;
}

function hasObservedTemplate(template: KubeObject, member: MemberStatus<Status>): boolean {
  const { status } = member;
  return isStatusCurrent(
    template,
    member,
    status?.observedGeneration ?? findStoredCondition(status, "Ready")?.observedGeneration,
  );
}

/** Replaces the `observedGeneration` at every depth, since a member's generations are not the template's. */
function translateGenerations(value: unknown, translate: (observedGeneration: unknown) => number): unknown {
  if (Array.isArray(value)) return value.map((item) => translateGenerations(item, translate));
  if (!isRecord(value)) return value;
  return mapValues(value, (item, key) => {
    if (key !== "observedGeneration" || !Number.isInteger(Number(item))) return translateGenerations(item, translate);
    return typeof item === "string" ? String(translate(item)) : translate(item);
  });
}

/** Higher for a cluster that is less advanced. */
function computeSeverity(template: KubeObject, member: MemberStatus<Status>): number {
  const getConditionStatus = (type: string): unknown => findStoredCondition(member.status, type)?.status;
  return [
    !hasObservedTemplate(template, member),
    getConditionStatus("Reconciling") === "True",
    getConditionStatus("Ready") !== "True",
    getConditionStatus("Ready") === "False",
    FAILURE_TYPES.some((type) => getConditionStatus(type) === "True"),
  ].lastIndexOf(true);
}

function findLeastAdvanced(
  { getHealthCause, getProgress }: StatusRules,
  template: KubeObject,
  targets: readonly MemberStatus<Status>[],
): MemberStatus<Status> | undefined {
  const computeHealthSeverity = ({ manifest = template, status }: MemberStatus<Status>): number => {
    const [, cause] = attempt(() => getHealthCause?.(buildReflectedObject(manifest, status)));
    // A reported failure is more informative than a rollout in progress.
    return cause ? 1 + Number(cause.reason.startsWith("Unexpected") && !cause.isUnknown) : 0;
  };
  return orderBy(
    targets.filter(({ status }) => status),
    [
      computeHealthSeverity,
      (target) => computeSeverity(template, target),
      ({ status = {} }) => getProgress?.(status) ?? 0,
    ],
    ["desc", "desc", "asc"],
  )[0];
}

/** `status` with the targets' sum in each field that matches one of `patterns` on a target or on the template. */
function sumFields(
  status: Status,
  patterns: readonly string[],
  template: KubeObject,
  targets: readonly MemberStatus<Status>[],
): Status {
  const paths = [template, ...targets].flatMap((object) =>
    patterns.flatMap((pattern) => findPaths(object.status, pattern)),
  );
  return uniqBy(paths, (path) => JSON.stringify(path))
    .slice(0, MAX_SUMMED_FIELDS)
    .reduce((result, path) => {
      const counts = targets
        .map((target) => getPathValue(target.status, path))
        .filter(Number.isSafeInteger) as number[];
      // A count that no target reports is 0. If `*` matched it, its key no longer exists.
      const isKept = counts.length > 0 || patterns.includes(path.join("."));
      return isKept ? setPathValue(result, path, sum(counts)) : result;
    }, status);
}

function mergeCustomConditions(template: KubeObject, targets: readonly MemberStatus<Status>[], now: number): Status[] {
  // If the kind's schema has no `observedGeneration`, only the conditions can show that a target is behind.
  const hasObservedGeneration = isRecord(template.status) && "observedGeneration" in template.status;
  const reports = targets.map((target) => {
    const isBehind = !hasObservedGeneration && !hasObservedTemplate(template, target);
    const cause = target.isUnreachable ? CLUSTER_NOT_READY : isBehind && GENERATION_NOT_OBSERVED;
    return cause
      ? { ...target, status: { conditions: invalidateConditions(CONDITION_RULES, target.status, cause) } }
      : target;
  });
  const merged = (mergeConditions(CONDITION_RULES, template, reports, now) ?? []) as Status[];
  return merged.flatMap<Status>((condition) => {
    const memberConditions = targets.map(({ status }) => findStoredCondition(status, condition.type));
    // The schema may require further fields, which a member's condition has.
    const memberCondition = memberConditions.find(Boolean);
    if (!memberCondition) return [];
    if (memberCondition.observedGeneration === undefined) return { ...memberCondition, ...condition };
    const isObserved = targets.every((target, index) =>
      isStatusCurrent(template, target, memberConditions[index]?.observedGeneration),
    );
    return { ...memberCondition, ...condition, observedGeneration: computeObservedGeneration(template, isObserved) };
  });
}

/** The status while no target has reported one. The kind may have no status, so a normal delivery causes no write. */
function buildUnreportedStatus(
  template: KubeObject,
  targets: readonly MemberStatus<Status>[],
  observedGeneration: number | string,
): Status | undefined {
  const storedStatus = isRecord(template.status) ? template.status : {};
  if (hasMergedConditions(storedStatus)) {
    const unknownFields = { status: "Unknown", reason: "NotReported", message: "On no cluster: not reported yet" };
    const conditions = getStoredConditions(storedStatus).map((condition) => ({ ...condition, ...unknownFields }));
    return { ...storedStatus, observedGeneration, conditions };
  }
  // Any other field is a schema's default, or another writer's.
  if (Object.keys(storedStatus).some((field) => field !== "observedGeneration")) return undefined;
  if (targets.length === 0 || targets.some(({ isBlocked }) => isBlocked)) return { observedGeneration };
  return Number(storedStatus.observedGeneration) >= 0 ? {} : undefined;
}

/** The status of the least advanced target, with the conditions and sums of all. Undefined leaves the template's unchanged. */
export function aggregateCustomStatus(
  template: KubeObject,
  members: readonly MemberStatus<object>[],
  now: number,
  rules: StatusRules,
): Status | undefined {
  const targets = selectTargets(members as readonly MemberStatus<Status>[]);
  const leastAdvanced = findLeastAdvanced(rules, template, targets);
  const formatGeneration = (isObserved: boolean): number | string =>
    (rules.hasStringGeneration ? String : Number)(computeObservedGeneration(template, isObserved));
  if (targets.length === 0 && rules.replicasPath && getPathValue(template, rules.replicasPath) === 0) {
    // A template that is scaled to zero needs no target, so its generation counts as observed.
    const storedFields = translateGenerations(template.status ?? {}, () => computeObservedGeneration(template, true));
    return sumFields(storedFields as Status, rules.summedFields ?? [], template, targets);
  }
  if (!leastAdvanced?.status) return buildUnreportedStatus(template, targets, formatGeneration(false));
  const isObserved = targets.every((target) => hasObservedTemplate(template, target));
  const fields = translateGenerations(omit(leastAdvanced.status, [MEMBER_GENERATION]), (observedGeneration) =>
    computeObservedGeneration(template, isObserved && isStatusCurrent(template, leastAdvanced, observedGeneration)),
  ) as Status;
  const conditions = mergeCustomConditions(template, targets, now);
  const status = sumFields(
    conditions.length ? { ...fields, conditions } : fields,
    rules.summedFields ?? [],
    template,
    targets,
  );
  // Added also if no member has it, so that an edit is not ready immediately. A schema that prunes it causes no further write.
  if (isSameJson(status, template.status)) return status;
  return { observedGeneration: formatGeneration(isObserved), ...status };
}
