import { memoize } from "es-toolkit";
import type { Task } from "../api/messages/task.ts";
import type { Plane } from "../repositories/context.ts";
import { buildInterpreter, readInterpreterConfigurations } from "../repositories/interpreter.ts";
import { RuleFailures } from "../repositories/rule-failures.ts";
import type { FunctionDefinition } from "./function.ts";

export interface TaskRules {
  /** The task's plane, with its resolved interpreter. */
  plane: Plane;
  /** Undefined if the interpreter has no custom rule. */
  failures?: RuleFailures;
}

/** Only the `marks` of such a watch can validate the cached configurations. */
const usesCustomRules = memoize(({ triggers, cacheWatches = [] }: FunctionDefinition) =>
  [...triggers.map(({ watch }) => watch), ...cacheWatches].some(({ definesRules }) => definesRules),
);

export async function readTaskRules(fn: FunctionDefinition, task: Task, plane: Plane): Promise<TaskRules> {
  const configurations = usesCustomRules(fn) ? await readInterpreterConfigurations(plane.kube, task) : [];
  if (configurations.length === 0) return { plane };
  const failures = new RuleFailures(configurations);
  const interpreter = buildInterpreter(plane.interpreter, configurations, plane.getWebhookOutcome).withCustomRules({
    onRuleError: (error, object) => failures.recordError(error, object),
  });
  return { plane: { ...plane, interpreter }, failures };
}
