import { removeCachedState, type Task } from "../api/messages/task.ts";
import type { Settings } from "../api/settings.ts";
import type { FunctionDefinition } from "./function.ts";
import { isSuperseded } from "./run-task.ts";

export const MAX_RETRY_DELAY_MS = 300_000;
/** Later retries discard `task.object` and `task.marks`. */
export const MAX_CACHED_RETRIES = 3;

/**
 * The new SQS message that continues a failing task, after 2, 4, 8... seconds. Undefined if its record should fail
 * instead, and become a dead letter: no step can run it, or the task of a later resync replaces it.
 */
export function buildRetry({ steps }: FunctionDefinition, task: Task, settings: Settings): Task | undefined {
  if (!Object.hasOwn(steps, task.step)) return undefined;
  const failureCount = (task.failureCount ?? 0) + 1;
  const retry = {
    ...(failureCount > MAX_CACHED_RETRIES ? removeCachedState(task) : task),
    isRetry: true,
    failureCount,
    notBefore: Date.now() + Math.min(1000 * 2 ** failureCount, MAX_RETRY_DELAY_MS),
  };
  return isSuperseded(retry, settings) ? undefined : retry;
}
