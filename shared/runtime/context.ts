import type { BusEvent } from "../api/messages/change.ts";
import { getInlineObject } from "../api/messages/inline-object.ts";
import type { Task } from "../api/messages/task.ts";
import { describeRef } from "../api/meta.ts";
import { getErrorMessage } from "../kube/transport/errors.ts";
import { validateObject } from "../kube/validation.ts";
import { EMPTY_COLLECTION, getCollectionCache } from "../repositories/collection-cache.ts";
import type { LogFields, Logger, Plane } from "../repositories/context.ts";
import { recordWarning } from "../repositories/kube-events.ts";
import type { Context, FunctionDefinition, StepCall } from "./function.ts";

export interface Deferral {
  task: Task;
  webhookName: string;
}

/** The tasks and events that are sent once a step has succeeded. */
export interface TaskOutput {
  tasks: Task[];
  events: BusEvent[];
  /** The step has not finished. It must continue where waiting for its webhook delays no other task. */
  deferral?: Deferral;
}

export function createTaskLogger(log: Logger, fn: FunctionDefinition, task: Task): Logger {
  const createLogMethod = (level: keyof Logger) => (message: string, fields?: LogFields) =>
    log[level](message, {
      function: fn.name,
      controlPlane: task.controlPlane,
      object: describeRef(task.ref),
      ...fields,
    });
  return {
    debug: createLogMethod("debug"),
    info: createLogMethod("info"),
    warn: createLogMethod("warn"),
    error: createLogMethod("error"),
  };
}

/** The dependencies that a `FunctionHost` provides to one task. */
export type TaskEnvironment = Pick<Context, "log" | "hasOtherTasks"> & {
  plane: Plane;
  /** How long the task may wait for interpreter webhooks before it is deferred. By default it never is. */
  maxCallWaitMs?: number;
};

export function createContext(
  fn: FunctionDefinition,
  task: Task,
  environment: TaskEnvironment,
  output: TaskOutput,
): Context<StepCall> {
  const { plane, log, hasOtherTasks } = environment;
  const clients = { plane: plane.kube, host: plane.host };
  const addTask = (fields: Pick<Task, "step" | "ref"> & Partial<Task>): void => {
    const { version, controlPlane, secretVersion, observedAt, marks, background } = task;
    const { isSpeculative, changedAt } = fields.notBefore === undefined ? task : {};
    output.tasks.push({
      version,
      controlPlane,
      secretVersion,
      observedAt,
      marks,
      changedAt,
      background,
      isSpeculative,
      ...fields,
    });
  };
  return {
    name: plane.name,
    settings: plane.settings,
    interpreter: plane.interpreter,
    kube: plane.kube,
    host: plane.host,
    connectMember: (cluster) => plane.connectMember(cluster),
    getWebhookOutcome: plane.getWebhookOutcome,
    log,
    hasOtherTasks,
    now: Date.now,
    async readCollection(type, { consistentRead = false, skipIfKnownEmpty, server = "plane", namespace } = {}) {
      const cache = getCollectionCache(
        typeof server === "string" ? clients[server] : server,
        type,
        namespace || undefined,
      );
      return skipIfKnownEmpty && cache.isKnownEmpty(task) ? EMPTY_COLLECTION : cache.read(task, consistentRead);
    },
    async readObject(type, { client = plane.kube, cache } = {}) {
      return task.object ? validateObject(type, task.object) : client.get(type, task.ref, { cache });
    },
    enqueue(next, ref, options) {
      const call = typeof next === "string" ? { step: next } : next;
      const object = options?.object && getInlineObject(options.object);
      addTask({ ...call, ref, ...options, object });
    },
    enqueuePage: (cursor) => addTask({ step: task.step, ref: task.ref, payload: task.payload, cursor }),
    publish: (event) => void output.events.push(event),
    async recordWarning(object, reason, message) {
      const isOnHost = fn.triggers.some(
        ({ watch }) => watch.server === "host" && watch.types.some(({ kind }) => kind === object.kind),
      );
      await recordWarning(isOnHost ? plane.host : plane.kube, fn.name, object, reason, message).catch((error) =>
        log.warn("could not record an Event", { reason, error: getErrorMessage(error) }),
      );
    },
  };
}
