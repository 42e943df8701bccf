import { type Condition, getCondition, removeCondition, setCondition } from "../../api/conditions.ts";
import { getWorkCluster } from "../../api/names.ts";
import type { Work } from "../../api/work.ts";
import { formatTruncatedList } from "../../text/format-list.ts";
import { isSuspended } from "../bindings/suspension.ts";
import { isRetained } from "../bindings/work-state.ts";

/** On a Work and its binding while another writer keeps changing the member object. */
export const FIELD_CONFLICT = "FieldConflict";
const CONFLICT_FIELDS = { status: "True", reason: "RepairsBackingOff" } as const;

const SUSPENDED_FIELDS = {
  status: "False",
  reason: "SuspendDispatching",
  message: "Work dispatching is in a suspended state.",
} as const;
const DISPATCHING_FIELDS = {
  status: "True",
  reason: "Dispatching",
  message: "Work is being dispatched to member clusters.",
} as const;

export const APPLIED = {
  status: "True",
  reason: "AppliedSuccessful",
  message: "Manifest has been successfully applied",
} as const;

/** A Work that is not repaired has no conflict. */
const isRepairEnabled = (work: Work): boolean => !isSuspended(work) && !isRetained(work);

/** To save a write, `Dispatching` is omitted until `work` is suspended or has another condition. */
export function computeWorkConditions(
  work: Work,
  applied: Pick<Condition, "status" | "reason" | "message"> | undefined,
  now: number,
): Condition[] | undefined {
  const currentConditions = work.status?.conditions;
  if (!applied && !currentConditions && !isSuspended(work)) return undefined;
  const baseConditions = isRepairEnabled(work) ? currentConditions : removeCondition(currentConditions, FIELD_CONFLICT);
  const conditions = setCondition(
    baseConditions,
    { type: "Dispatching", ...(isSuspended(work) ? SUSPENDED_FIELDS : DISPATCHING_FIELDS) },
    now,
  );
  if (!applied) return conditions;
  return setCondition(conditions, { type: "Applied", ...applied, observedGeneration: work.metadata.generation }, now);
}

/** Sets the `FieldConflict` condition to `message`, or removes it if `message` is undefined. */
export function setConflictCondition(conditions: Condition[], message: string | undefined, now: number): Condition[] {
  return message
    ? setCondition(conditions, { type: FIELD_CONFLICT, ...CONFLICT_FIELDS, message }, now)
    : removeCondition(conditions, FIELD_CONFLICT);
}

/** A binding's conflict condition, from those of its Works. */
export function aggregateConflicts(works: readonly Work[]): Omit<Condition, "type"> | undefined {
  const messages = works.filter(isRepairEnabled).flatMap((work) => {
    const conflict = getCondition(work, FIELD_CONFLICT);
    return conflict ? `on ${getWorkCluster(work)}: ${conflict.message}` : [];
  });
  return messages.length ? { ...CONFLICT_FIELDS, message: formatTruncatedList(messages, 3) } : undefined;
}

/** On a Work and its binding while a script or a webhook fails for a status or for its health. */
export const RULE_FAILED = "RuleFailed";
const RULE_FAILURE_FIELDS = { status: "True", reason: "InterpreterError" } as const;

/** Sets the `RuleFailed` condition to `message`, or removes it if `message` is undefined. */
export function setRuleCondition(
  conditions: Condition[] | undefined,
  message: string | undefined,
  now: number,
): Condition[] | undefined {
  if (message) return setCondition(conditions, { type: RULE_FAILED, ...RULE_FAILURE_FIELDS, message }, now);
  return conditions && removeCondition(conditions, RULE_FAILED);
}

/** The message of the first of `works` that reports a failed rule. */
export function findRuleFailure(works: readonly Work[]): string | undefined {
  const work = works.find((candidate) => getCondition(candidate, RULE_FAILED));
  return work && `on ${getWorkCluster(work)}: ${getCondition(work, RULE_FAILED)?.message}`;
}
