import * as z from "zod";
import { type Change, changeSchema } from "../api/messages/change.ts";
import { type Task, taskSchema } from "../api/messages/task.ts";
import { formatFieldPath } from "../api/resource-type.ts";
import type { FunctionDefinition } from "./function.ts";
import { buildTasks } from "./routing.ts";

const compiledTaskSchema = z.compile(taskSchema);
const noPayloadSchema = z.undefined();

/** The error names the first invalid field, below `rootPath`, and never its value. */
export function parseValue<T>(schema: z.ZodType<T>, value: unknown, rootPath: string[] = []): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  throw new Error(`${formatFieldPath([...rootPath, ...(issue?.path ?? [])])}: ${issue?.message}`);
}

/** Validates a queued task and its payload. A task from an earlier release is migrated. */
export function parseTask({ steps }: FunctionDefinition, value: unknown): Task {
  const queued = parseValue(compiledTaskSchema, value);
  const step = Object.hasOwn(steps, queued.step) ? steps[queued.step] : undefined;
  // An unknown step fails when it runs, so that the log and the metrics name its control plane and `ref`.
  if (!step) return queued;
  const { payloadSchema = noPayloadSchema, migrateTask } = step;
  const task = queued.payload === undefined && migrateTask ? migrateTask(queued) : queued;
  return { ...task, payload: parseValue(payloadSchema, task.payload, ["payload"]) };
}

export const parseChange = (value: unknown): Change => parseValue(changeSchema, value);

/** The tasks of a message that is for `fn` alone: an EventBridge event or a task. It throws if `body` is invalid. */
export function parseMessage(fn: FunctionDefinition, body: string): Task[] {
  const message = JSON.parse(body);
  return message?.detail ? buildTasks(fn, parseChange(message.detail)) : [parseTask(fn, message)];
}
