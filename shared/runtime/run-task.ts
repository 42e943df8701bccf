import { setTimeout as sleep } from "node:timers/promises";
import { removeCachedState, type Task } from "../api/messages/task.ts";
import { MalformedError } from "../api/resource-type.ts";
import type { Settings } from "../api/settings.ts";
import { getRequestScope, runWithAccount } from "../kube/limits/request-scope.ts";
import {
  type CallSession,
  DeferredCallError,
  MAX_RERUN_COUNT,
  PendingCallError,
} from "../kube/session/call-session.ts";
import { ReadSession, type SessionMode } from "../kube/session/read-session.ts";
import { hasStatus } from "../kube/transport/errors.ts";
import { createCallSession } from "../repositories/webhook-calls.ts";
import { createContext, type TaskEnvironment, type TaskOutput } from "./context.ts";
import type { FunctionDefinition, RequeueResult, Step, StepCall } from "./function.ts";
import { computeRuleRetryTime } from "./requeue.ts";
import { trackFailures } from "./task-failures.ts";
import { readTaskRules, type TaskRules } from "./task-interpreter.ts";

const MAX_CONFLICT_COUNT = 6;
const MIN_CHAIN_LIFETIME_MS = 10 * 60_000;
/** The time that a resync may take to list an object and run its task. */
const RESYNC_MARGIN_MS = 10 * 60_000;
const TIMER_CLEARED_FIELDS = {
  object: undefined,
  hints: undefined,
  isRetry: undefined,
  failureCount: undefined,
  isSpeculative: undefined,
  changedAt: undefined,
};

/**
 * Each resync starts its own chain of timers, so an older chain can end, and duplicates cannot accumulate. A timer that
 * is due well after the next resync is left to that one, since waiting costs a message every 15 minutes.
 */
export function isSuperseded({ notBefore, observedAt }: Task, { resyncPeriod }: Settings): boolean {
  if (notBefore === undefined) return false;
  const isChainExpired = Date.now() - observedAt > Math.max(2 * resyncPeriod, MIN_CHAIN_LIFETIME_MS);
  return isChainExpired || notBefore - Date.now() > resyncPeriod + RESYNC_MARGIN_MS;
}

interface StepResult {
  requeue: RequeueResult | undefined;
  output: TaskOutput;
}

/** What the runs of one task's step share. */
interface TaskState {
  calls: CallSession;
  rerunCount: number;
  /** The timers of the runs that threw: the next one may find the write that needed them done. */
  retainedTimers: Task[];
}

/** After a write, a step that a pending call has interrupted continues as it would after a failure. */
function buildContinuation(task: Task, { hasAttemptedWrite }: CallSession): Task {
  return hasAttemptedWrite ? { ...removeCachedState(task), isRetry: true } : task;
}

/**
 * A step runs again if its result depends on a cached object that may be stale: see `ReadSession`. It also does once
 * a webhook has responded: see `CallSession`.
 * Each run releases its memory, so that it is available to the next one and to the failure report.
 */
async function runStep(
  fn: FunctionDefinition,
  step: Step<StepCall>,
  task: Task,
  environment: TaskEnvironment,
  mode: SessionMode,
  state: TaskState,
): Promise<StepResult> {
  const { calls, retainedTimers } = state;
  const output: TaskOutput = { tasks: [], events: [] };
  const context = createContext(fn, task, environment, output);
  const session = task.marks && new ReadSession(mode, task.changedAt);
  try {
    const requeue = await runWithAccount({ ...getRequestScope(), session, calls }, () => step(task, context));
    if (!session?.needsRerun) return { requeue, output };
  } catch (error) {
    const isPending = error instanceof PendingCallError;
    if (isPending || !session?.needsRerun) {
      retainedTimers.push(...output.tasks.filter(({ notBefore }) => notBefore !== undefined));
      if (!isPending || state.rerunCount++ === MAX_RERUN_COUNT) throw error;
      await calls.completeCalls(error.calls);
      const nextMode = session?.needsRerun ? "strict" : mode;
      return runStep(fn, step, buildContinuation(task, calls), environment, nextMode, state);
    }
  }
  return runStep(fn, step, task, environment, "strict", state);
}

/** Runs a step with its plane's rules, and reports those that failed. */
async function runWithRules(
  fn: FunctionDefinition,
  step: Step<StepCall>,
  task: Task,
  environment: TaskEnvironment,
  { plane, failures }: TaskRules,
  state: TaskState,
): Promise<StepResult> {
  const mode = task.isSpeculative ? "speculative" : "default";
  const result = await runStep(fn, step, task, { ...environment, plane }, mode, state);
  await failures?.recordEvents(createContext(fn, task, environment, result.output));
  if (!failures?.needsRetry) return result;
  const at = Math.min(computeRuleRetryTime(task, Date.now()), result.requeue?.at ?? Number.POSITIVE_INFINITY);
  return { ...result, requeue: { at } };
}

export async function runTask(
  fn: FunctionDefinition,
  initialTask: Task,
  environment: TaskEnvironment,
): Promise<TaskOutput> {
  const { plane, log } = environment;
  const step = Object.hasOwn(fn.steps, initialTask.step) ? fn.steps[initialTask.step] : undefined;
  if (!step) throw new Error(`${fn.name} has no step ${JSON.stringify(initialTask.step)}`);
  if ((initialTask.notBefore ?? 0) > Date.now())
    return { tasks: isSuperseded(initialTask, plane.settings) ? [] : [initialTask], events: [] };

  const state: TaskState = { calls: createCallSession(environment.maxCallWaitMs), rerunCount: 0, retainedTimers: [] };
  let rules: TaskRules | undefined;
  for (let task = initialTask, conflictCount = 0; ; conflictCount++) {
    try {
      const { requeue, output } = await trackFailures(fn, task, environment, async () => {
        rules ??= await readTaskRules(fn, task, plane);
        return runWithRules(fn, step, task, environment, rules, state);
      });
      output.tasks.push(...state.retainedTimers);
      const delayedTask = requeue && { ...initialTask, ...TIMER_CLEARED_FIELDS, notBefore: Math.ceil(requeue.at) };
      if (delayedTask && !isSuperseded(delayedTask, plane.settings)) output.tasks.push(delayedTask);
      return output;
    } catch (error) {
      if (error instanceof DeferredCallError) {
        const deferral = { task: buildContinuation(task, state.calls), webhookName: error.webhookName };
        return { tasks: state.retainedTimers, events: [], deferral };
      }
      if (error instanceof MalformedError) {
        log.warn("skipped a malformed object", { problem: error.message });
        const context = createContext(fn, task, environment, { tasks: [], events: [] });
        await context.recordWarning(error.object, "Malformed", error.message);
        return { tasks: [], events: [] };
      }
      // A write to an object that was deleted since it was read returns 404, which is a conflict too.
      const isConflict = hasStatus(error, 409) || (hasStatus(error, 404) && error.details && conflictCount === 0);
      if (!isConflict || conflictCount === MAX_CONFLICT_COUNT) throw error;
      log.debug("retrying after a conflict", { error: (error as Error).message });
      if (conflictCount > 0) await sleep(Math.random() * 20 * conflictCount);
      task = removeCachedState(task);
    }
  }
}
