import * as z from "zod";
import { type GroupName, getTriggerGroup } from "../../functions/groups.ts";
import { BATCH_DETAIL_TYPE, type Change } from "../../shared/api/messages/change.ts";
import { mergeTasks, type Task } from "../../shared/api/messages/task.ts";
import { describeRef } from "../../shared/api/meta.ts";
import type { FunctionDefinition } from "../../shared/runtime/function.ts";
import { parseChange, parseTask, parseValue } from "../../shared/runtime/parse-message.ts";
import { buildTasks } from "../../shared/runtime/routing.ts";

export interface FunctionTask {
  fn: FunctionDefinition;
  task: Task;
}

export interface ParseOptions {
  group: GroupName;
  functions: readonly FunctionDefinition[];
  /** For an invalid change in a batch or an invalid task in an array. The others still run. */
  onInvalidItem(error: unknown): void;
}

const batchSchema = z.object({ changes: z.array(z.unknown()) });

/** An event can reach several groups, so each takes only the tasks of its own triggers. */
function buildGroupTasks(change: Change, { group, functions }: ParseOptions): FunctionTask[] {
  return functions.flatMap((fn) => {
    const triggers = fn.triggers.filter((trigger) => getTriggerGroup(fn, trigger, change.type) === group);
    return buildTasks({ ...fn, triggers }, change).map((task) => ({ fn, task }));
  });
}

/** A task gets the last inline object of its batch, since a write from an earlier one would conflict. */
function buildBatchTasks(values: readonly unknown[], { functions, onInvalidItem }: ParseOptions): FunctionTask[] {
  const lastChanges = new Map<string, Change>();
  const functionTasks: FunctionTask[] = [];
  for (const value of values) {
    try {
      const change = parseChange(value);
      functionTasks.push(...functions.flatMap((fn) => buildTasks(fn, change).map((task) => ({ fn, task }))));
      if (!change.cluster) lastChanges.set(describeRef(change.ref), change);
    } catch (error) {
      onInvalidItem(error);
    }
  }
  return functionTasks.map(({ fn, task }) => {
    // An outcome describes the version in its own event.
    const last = task.object && !fn.canPublish && lastChanges.get(describeRef(task.ref));
    if (!last) return { fn, task };
    const { object, marks, observedAt } = last;
    return { fn, task: mergeTasks(task, { ...task, object, marks, observedAt }) };
  });
}

function parseFunctionTask(value: unknown, { functions }: ParseOptions): FunctionTask {
  const fn = functions.find(({ name }) => name === Object(value).function);
  if (!fn) throw new Error("function: expected the name of a function");
  return { fn, task: parseTask(fn, value) };
}

function parseTaskArray(values: readonly unknown[], options: ParseOptions): FunctionTask[] {
  return values.flatMap((value) => {
    try {
      return parseFunctionTask(value, options);
    } catch (error) {
      options.onInvalidItem(error);
      return [];
    }
  });
}

/** The tasks of a message: an event, a batch of changes, a task or an array of tasks. It throws if `body` is invalid. */
export function parseRecordBody(body: string, options: ParseOptions): FunctionTask[] {
  const message = JSON.parse(body);
  if (message?.["detail-type"] === BATCH_DETAIL_TYPE)
    return buildBatchTasks(parseValue(batchSchema, message.detail).changes, options);
  if (message?.detail) return buildGroupTasks(parseChange(message.detail), options);
  return Array.isArray(message) ? parseTaskArray(message, options) : [parseFunctionTask(message, options)];
}
