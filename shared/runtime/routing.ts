import { memoize, uniq } from "es-toolkit";
import {
  BATCH_DETAIL_TYPE,
  CHANGE_DETAIL_TYPE,
  type Change,
  type ChangeType,
  CONTRACT_VERSION,
  RELAY_SOURCE,
} from "../api/messages/change.ts";
import { splitChange } from "../api/messages/change-pages.ts";
import type { Task } from "../api/messages/task.ts";
import type { FunctionDefinition, Trigger } from "./function.ts";

/** The EventBridge patterns that our rules use: exact values, nesting and `$or`. */
export interface EventPattern {
  [field: string]: EventPattern | readonly EventPattern[] | readonly (string | number | boolean)[];
}

const DEFAULT_TYPES: readonly ChangeType[] = ["added", "modified", "deleted", "resync"];
const MAX_PATTERN_LENGTH = 2048;

export const BATCH_PATTERN: EventPattern = { source: [RELAY_SOURCE], "detail-type": [BATCH_DETAIL_TYPE] };

export const getTriggerTypes = ({ types = DEFAULT_TYPES }: Trigger): readonly ChangeType[] => types;

/** One change type of one trigger. `isSelected` says whether the pattern must match its events. */
interface Route {
  trigger: Trigger;
  type: ChangeType;
  isSelected: boolean;
}

/** Undefined if any `parts` match. That is so if all `routes` are selected, as the relay drops other events. */
function listSelectedParts(routes: readonly Route[]): string[] | undefined {
  const triggers = routes.filter(({ isSelected }) => isSelected).map(({ trigger }) => trigger);
  if (triggers.length === routes.length || triggers.some(({ fields }) => !fields)) return undefined;
  return uniq(triggers.flatMap(({ fields = [] }) => fields.map(({ name }) => name))).sort();
}

function buildRulePattern(options: readonly EventPattern[]): EventPattern {
  // EventBridge requires at least two options in an `$or`.
  const detail = options.length > 1 ? { $or: options } : { ...options[0] };
  return { source: [RELAY_SOURCE], "detail-type": [CHANGE_DETAIL_TYPE], detail };
}

/**
 * The patterns that match the events of the selected `routes`, each within EventBridge's limit. Each pair of a watch
 * and a type is in one option only, because EventBridge's matcher can lose an option that overlaps an earlier one.
 */
export function buildEventPatterns(routes: readonly Route[]): EventPattern[] {
  const pairs = Map.groupBy(routes, ({ trigger, type }) => `${trigger.watch.name} ${type}`);
  const options = new Map<string, { watch: string[]; type: ChangeType[]; parts?: string[] }>();
  for (const pairRoutes of pairs.values()) {
    const selected = pairRoutes.find(({ isSelected }) => isSelected);
    if (!selected) continue;
    const [watch, parts] = [selected.trigger.watch.name, listSelectedParts(pairRoutes)];
    const option = options.getOrInsert(`${watch} ${parts}`, { watch: [watch], type: [], ...(parts && { parts }) });
    option.type.push(selected.type);
  }
  const rules: EventPattern[][] = [];
  for (const option of options.values()) {
    const rule = rules.at(-1);
    if (rule && JSON.stringify(buildRulePattern([...rule, option])).length <= MAX_PATTERN_LENGTH) rule.push(option);
    else rules.push([option]);
  }
  return rules.map(buildRulePattern);
}

export function isTriggeredBy(trigger: Trigger, change: Pick<Change, "watch" | "type" | "parts">): boolean {
  if (trigger.watch.name !== change.watch || !getTriggerTypes(trigger).includes(change.type)) return false;
  return trigger.fields?.some(({ name }) => change.parts.includes(name)) ?? true;
}

const getTriggersByWatch = memoize(({ triggers }: FunctionDefinition) =>
  Map.groupBy(triggers, ({ watch }) => watch.name),
);

export function buildTasks(fn: FunctionDefinition, change: Change): Task[] {
  if (change.page) return splitChange(change).flatMap((item) => buildTasks(fn, item));
  const { controlPlane, secretVersion, observedAt, marks, changedAt } = change;
  const triggers = getTriggersByWatch(fn).get(change.watch) ?? [];
  return triggers
    .filter((trigger) => isTriggeredBy(trigger, change))
    .flatMap((trigger) => {
      const { step, background, getObjectRef } = trigger;
      const ref = getObjectRef ? getObjectRef(change) : change.ref;
      if (!ref) return [];
      const object = ref === change.ref ? change.object : undefined;
      const hints = [change.type, ...change.parts];
      const [payload, mergeKey] = [trigger.getPayload?.(change), trigger.getMergeKey?.(change)];
      const isSpeculative =
        (change.type === "resync" && (background || trigger.watch.cache !== undefined)) || undefined;
      const version = CONTRACT_VERSION;
      return {
        version,
        controlPlane,
        secretVersion,
        step,
        ref,
        payload,
        mergeKey,
        observedAt,
        marks,
        changedAt,
        object,
        hints,
        background,
        isSpeculative,
      };
    });
}
