import { maxBy, uniq, uniqBy } from "es-toolkit";
import { formatTimestamp, type KubeObject } from "../../../api/meta.ts";
import { isRecord } from "../../../json/tree.ts";
import type { ConditionRules, MemberCondition, MemberStatus } from "./kind-rules.ts";
import { selectTargets } from "./targets.ts";

const MAX_CONDITIONS = 32;
const MAX_MESSAGE_LENGTH = 1024;
/** Identifies the conditions that were merged from members, as opposed to those of another writer. */
const MERGED_MESSAGE = /^On (cluster |no cluster: )/;
/** The strictest validation that the API server applies to a condition of any kind. */
const TYPE_PATTERN = /^(?=.{1,316}$)([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const REASON_PATTERN = /^[A-Za-z]([\w,:]{0,254}\w)?$/;
const STATUS_SEVERITY = ["True", "Unknown", "False"];

export function getStoredConditions(status: unknown): Record<string, unknown>[] {
  return isRecord(status) && Array.isArray(status.conditions) ? status.conditions.filter(isRecord) : [];
}

export function findStoredCondition(status: unknown, type: unknown): Record<string, unknown> | undefined {
  return getStoredConditions(status).find((condition) => condition.type === type);
}

export function hasMergedConditions(status: unknown): boolean {
  return getStoredConditions(status).some(({ message }) => MERGED_MESSAGE.test(String(message)));
}

/** The valid conditions in a member's `status`. Timestamps are omitted, so that a heartbeat causes no write. */
export function parseConditions(status: unknown): MemberCondition[] {
  return getStoredConditions(status)
    .slice(0, MAX_CONDITIONS)
    .flatMap(({ type, status, reason, message }) => {
      const isValid = typeof type === "string" && TYPE_PATTERN.test(type) && STATUS_SEVERITY.includes(status as string);
      if (!isValid) return [];
      return {
        type,
        status: status as string,
        ...(typeof reason === "string" && REASON_PATTERN.test(reason) && { reason }),
        ...(typeof message === "string" && message && { message: message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed() }),
      };
    });
}

export const CLUSTER_NOT_READY = { reason: "ClusterNotReady", message: "the cluster is not Ready" };
export const GENERATION_NOT_OBSERVED = {
  reason: "GenerationNotObserved",
  message: "the template's generation is not observed yet",
};

/** The conditions in `status`, with each True one that indicates readiness set to Unknown with `cause`. */
export function invalidateConditions(
  rules: ConditionRules,
  status: unknown,
  cause: Pick<MemberCondition, "reason" | "message">,
): MemberCondition[] {
  return parseConditions(status).map((condition) =>
    condition.status === "True" && !rules.trueOnAny?.includes(condition.type)
      ? { type: condition.type, status: "Unknown", ...cause }
      : condition,
  );
}

/** Returns the stored condition itself if `next` equals it, since the API server adds null timestamps. */
export function stampCondition(templateStatus: unknown, next: MemberCondition, now: number): object {
  const storedCondition = findStoredCondition(templateStatus, next.type);
  const isSameStatus = storedCondition?.status === next.status;
  if (isSameStatus && storedCondition.reason === next.reason && storedCondition.message === next.message)
    return storedCondition;
  return { ...next, lastTransitionTime: (isSameStatus && storedCondition.lastTransitionTime) || formatTimestamp(now) };
}

interface ClusterConditions {
  clusterName: string;
  conditions: MemberCondition[];
}

/** The condition `type` of the least advanced cluster. */
function mergeCondition(rules: ConditionRules, type: string, reports: readonly ClusterConditions[]): MemberCondition[] {
  const isTrueOnAny = rules.trueOnAny?.includes(type);
  const missingCondition: MemberCondition = {
    type,
    status: "Unknown",
    reason: "NotReported",
    message: "not reported yet",
  };
  const candidates = reports.flatMap(({ clusterName, conditions }) => {
    const condition =
      conditions.find((candidate) => candidate.type === type) ?? (isTrueOnAny ? undefined : missingCondition);
    return condition ? { clusterName, condition } : [];
  });
  const mostSevere = maxBy(candidates, ({ condition: { status, reason = "" } }) => {
    const severity = STATUS_SEVERITY.indexOf(status) * (isTrueOnAny ? -1 : 1);
    return severity + (rules.reasonWeights?.get(reason) ?? 0);
  });
  if (!mostSevere) return [];
  const { clusterName, condition } = mostSevere;
  const message = `On cluster ${clusterName}${condition.message ? `: ${condition.message}` : ""}`;
  return [{ ...condition, reason: condition.reason ?? "Reported", message }];
}

/** The template's next `status.conditions`. `ownConditions` replace the members' of the same type. */
export function mergeConditions(
  rules: ConditionRules,
  template: KubeObject,
  members: readonly MemberStatus<object>[],
  now: number,
  ownConditions: readonly MemberCondition[] = [],
): object[] | undefined {
  const reports = selectTargets(members).map(({ clusterName, status, isPull }) => {
    const conditions = parseConditions(status);
    const canInfer = isPull && status && conditions.length === 0;
    return { clusterName, conditions: (canInfer && rules.inferFromCounts?.(status)) || conditions };
  });
  const types = uniq(reports.flatMap(({ conditions }) => conditions.map(({ type }) => type))).slice(0, MAX_CONDITIONS);
  const reportedConditions = members.length
    ? types.flatMap((type) => mergeCondition(rules, type, reports))
    : (rules.buildUnscheduledConditions?.(template) ?? []).map((condition) => ({
        ...condition,
        message: `On no cluster: ${condition.message}`,
      }));
  const merged = uniqBy([...ownConditions, ...reportedConditions], ({ type }) => type);
  const foreignConditions = getStoredConditions(template.status).filter(
    ({ type, message }) => !MERGED_MESSAGE.test(String(message)) && !merged.some((next) => next.type === type),
  );
  const conditions = [...foreignConditions, ...merged.map((next) => stampCondition(template.status, next, now))];
  return conditions.length ? conditions : undefined;
}
