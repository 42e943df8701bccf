import { withTimeout } from "es-toolkit";
import type { Publish } from "../api/messages/change.ts";
import type { Task } from "../api/messages/task.ts";
import { defaultSettings, type Settings } from "../api/settings.ts";
import { type RequestObserver, runWithObserver } from "../kube/cache/request-observer.ts";
import { runWithAccount } from "../kube/limits/request-scope.ts";
import { getErrorMessage } from "../kube/transport/errors.ts";
import type { Logger, Plane } from "../repositories/context.ts";
import { createTaskLogger, type Deferral, type TaskOutput } from "./context.ts";
import { type Deadline, isCausedBySoftTimeout } from "./deadline.ts";
import type { FunctionDefinition } from "./function.ts";
import { runTask } from "./run-task.ts";

export interface TaskSample {
  function: string;
  controlPlane: string;
  succeeded: boolean;
  /** Whether it failed while its control plane could not be loaded, reached or authenticated to. */
  isPlaneFailure: boolean;
  durationMs: number;
}

/** The dependencies that a transport (Lambda or the in-memory bus) provides to a task. */
export interface TaskHost {
  /** Undefined for a control plane that has been removed: its tasks are dropped. */
  loadPlane(name: string, task?: Pick<Task, "secretVersion" | "observedAt">): Promise<Plane | undefined>;
  /** See `Context.hasOtherTasks`. */
  hasOtherTasks?(task: Task): boolean;
  /** See `TaskEnvironment.maxCallWaitMs`. */
  maxCallWaitMs?: number;
  log: Logger;
  recordTask?(sample: TaskSample): void;
}

/** The in-memory bus, as one function sees it. */
export interface FunctionHost extends TaskHost {
  /** Puts tasks on the function's own queue, each delayed until its `notBefore` or as long as the queue allows. */
  send(tasks: Task[]): Promise<void>;
  publish: Publish;
  /** Even without `maxCallWaitMs`, a task may share a read with one that is deferred. */
  defer(deferral: Deferral): void;
}

interface Delivery {
  task: Task;
}

/**
 * Runs a batch of distinct tasks. The result says for each whether it succeeded and its output was sent. Tasks may share
 * their objects, so no step may mutate them.
 */
export type Handler = (deliveries: readonly Delivery[], deadline: Deadline) => Promise<boolean[]>;

/** Time after the deadline in which a cancelled task may record its `Blocked` Event. */
const CANCELLATION_TIMEOUT_MS = 1000;

interface AttemptResult {
  /** Undefined if the task has failed. */
  output: TaskOutput | undefined;
  settings: Settings;
  isSoftTimeout?: boolean;
}

/** At the deadline the task's requests are cancelled. */
export async function runTaskAttempt(
  fn: FunctionDefinition,
  task: Task,
  host: TaskHost,
  { signal, expired }: Deadline,
  createObserver?: (plane: Plane) => RequestObserver,
): Promise<AttemptResult> {
  const log = createTaskLogger(host.log, fn, task);
  const startTime = performance.now();
  let loadedPlane: Plane | undefined;
  const executeTask = async (): Promise<TaskOutput> => {
    const plane = await host.loadPlane(task.controlPlane, task);
    if (!plane) {
      log.warn("dropped a task of an unknown control plane");
      return { tasks: [], events: [] };
    }
    loadedPlane = plane;
    const hasOtherTasks = (): boolean => host.hasOtherTasks?.(task) ?? false;
    const environment = { plane, log, hasOtherTasks, maxCallWaitMs: host.maxCallWaitMs };
    await plane.budget?.takeTurn();
    return runWithObserver(createObserver?.(plane), () =>
      runWithAccount({ signal, budget: plane.budget }, () => runTask(fn, task, environment)),
    );
  };
  let output: TaskOutput | undefined;
  const getResult = (): AttemptResult => ({ output, settings: loadedPlane?.settings ?? defaultSettings });
  const execution = executeTask();
  try {
    output = await Promise.race([execution, expired]);
  } catch (error) {
    if (isCausedBySoftTimeout(error)) return { ...getResult(), isSoftTimeout: true };
    if (signal.aborted) await withTimeout(() => execution, CANCELLATION_TIMEOUT_MS).catch(() => {});
    log.warn("a task failed and will be retried", { step: task.step, error: getErrorMessage(error) });
  }
  if (output?.deferral) return getResult();
  const durationMs = performance.now() - startTime;
  const succeeded = Boolean(output);
  const isPlaneFailure = !succeeded && (!loadedPlane || loadedPlane.kube.connection.lacksAccess);
  host.recordTask?.({ function: fn.name, controlPlane: task.controlPlane, succeeded, isPlaneFailure, durationMs });
  return getResult();
}

export function createHandler(fn: FunctionDefinition, host: FunctionHost): Handler {
  return async (deliveries, deadline) => {
    const attempts = await Promise.all(deliveries.map(({ task }) => runTaskAttempt(fn, task, host, deadline)));
    const outputs = attempts.map(({ output }) => output);
    // A failed task may have left requests in flight, which the deadline must still cancel.
    if (outputs.every(Boolean)) deadline.cancel();
    for (const output of outputs) if (output?.deferral) host.defer(output.deferral);
    const tasks = outputs.flatMap((output) => output?.tasks ?? []);
    const events = outputs.flatMap((output) => output?.events ?? []);
    try {
      await Promise.all([tasks.length && host.send(tasks), events.length && host.publish(events)]);
      return outputs.map(Boolean);
    } catch (error) {
      host.log.warn("could not send a batch's output", { function: fn.name, error: getErrorMessage(error) });
      return outputs.map((output) => output?.tasks.length === 0 && output.events.length === 0);
    }
  };
}
