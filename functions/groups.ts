/** How the catalog is deployed on AWS: each group is one queue and one Lambda. Every Lambda can run every step. */
import type { Change, ChangeType } from "../shared/api/messages/change.ts";
import type { Task } from "../shared/api/messages/task.ts";
import type { FunctionDefinition, Trigger } from "../shared/runtime/function.ts";
import type { EventPattern } from "../shared/runtime/routing.ts";
import { BATCH_PATTERN, buildEventPatterns, getTriggerTypes } from "../shared/runtime/routing.ts";
import { bindingWatch } from "../shared/runtime/watches/bindings.ts";
import { memberWatch } from "../shared/runtime/watches/members.ts";
import { workWatch } from "../shared/runtime/watches/works.ts";
import { catalog } from "./catalog.ts";
import { namespaceWorkWatch } from "./sync-namespace/watches.ts";

export type GroupName = "delivery" | "background" | "slow" | "probes" | "collection";

export interface FunctionGroup {
  name: GroupName;
  summary: string;
  timeoutSeconds: number;
  /** Whether its tasks may publish outcome events. */
  canPublish: boolean;
  /** One for each rule that targets its queue. Empty if only other groups send to it. */
  patterns: readonly EventPattern[];
}

/** Most changes of bindings and Works are functions' own writes, whose next steps have run already. */
const CHECK_DELAY_MS = 2000;
/** A new member object's first status arrives in this time, and is then written together with `Applied`. */
const MEMBER_DELAY_MS = 500;

const BATCH_DELAYS_MS = new Map([
  [bindingWatch.name, CHECK_DELAY_MS],
  [workWatch.name, CHECK_DELAY_MS],
  [namespaceWorkWatch.name, CHECK_DELAY_MS],
  [memberWatch.name, MEMBER_DELAY_MS],
]);

/** How long the relay may keep a change, to publish it in one event with others. Undefined if it is published alone. */
export function getBatchDelayMs({ watch, type }: Pick<Change, "watch" | "type">): number | undefined {
  return type === "resync" ? undefined : BATCH_DELAYS_MS.get(watch);
}

/** The group that runs the tasks of `trigger` for an event of `type`. */
export function getTriggerGroup(fn: FunctionDefinition, trigger: Trigger, type: ChangeType): GroupName {
  const isBackground = trigger.background || type === "resync" || BATCH_DELAYS_MS.has(trigger.watch.name);
  return fn.stepGroups?.[trigger.step] ?? (isBackground ? "background" : "delivery");
}

/** The group whose queue gets a timer, a fan-out's task or a converted message. */
export function getTaskGroup(fn: FunctionDefinition, task: Task): GroupName {
  return fn.stepGroups?.[task.step] ?? (task.background || task.isSpeculative ? "background" : "delivery");
}

function buildGroupPatterns(functions: readonly FunctionDefinition[], name: GroupName): EventPattern[] {
  const routes = functions.flatMap((fn) =>
    fn.triggers.flatMap((trigger) =>
      getTriggerTypes(trigger).map((type) => ({
        trigger,
        type,
        isSelected: getTriggerGroup(fn, trigger, type) === name,
      })),
    ),
  );
  return [...buildEventPatterns(routes), ...(name === "background" ? [BATCH_PATTERN] : [])];
}

const definitions: Omit<FunctionGroup, "patterns">[] = [
  {
    name: "delivery",
    summary: "Takes a change of a template, policy or cluster to the members",
    timeoutSeconds: 30,
    canPublish: false,
  },
  {
    name: "background",
    summary: "Reports status, publishes outcomes, cleans up, and runs resyncs and delayed checks",
    timeoutSeconds: 30,
    canPublish: true,
  },
  {
    name: "slow",
    summary: "Runs the tasks that wait for a slow member or control plane",
    timeoutSeconds: 60,
    canPublish: true,
  },
  { name: "probes", summary: "Decides whether a member is ready", timeoutSeconds: 60, canPublish: false },
  {
    name: "collection",
    summary: "Collects clusters' status, and runs any other task that needs minutes",
    timeoutSeconds: 300,
    canPublish: true,
  },
];

/** Five groups of two instances, the minimum of an SQS mapping, fit an account with a concurrency of 10. */
export function buildGroups(functions: readonly FunctionDefinition[]): FunctionGroup[] {
  return definitions.map((group) => ({ ...group, patterns: buildGroupPatterns(functions, group.name) }));
}

export const groups: readonly FunctionGroup[] = buildGroups(catalog);
