import { setTimeout as sleep } from "node:timers/promises";
import { partition } from "es-toolkit";
import * as z from "zod";
import {
  type BusEvent,
  type Change,
  type Publish,
  RELAY_SOURCE,
  refSchema,
} from "../../../../shared/api/messages/change.ts";
import type { Task } from "../../../../shared/api/messages/task.ts";
import { freezeTree } from "../../../../shared/json/tree.ts";
import type { Deferral } from "../../../../shared/runtime/context.ts";
import type { FunctionDefinition } from "../../../../shared/runtime/function.ts";
import { createHandler, type FunctionHost, type Handler } from "../../../../shared/runtime/handler.ts";
import { buildTasks } from "../../../../shared/runtime/routing.ts";
import { BacklogMonitor } from "./backlog-monitor.ts";
import { WorkQueue } from "./work-queue.ts";

export interface MemoryBusOptions extends Pick<FunctionHost, "loadPlane" | "log" | "recordTask"> {
  functions: readonly FunctionDefinition[];
  /** Receives the events that functions publish for users. */
  forward?: Publish;
}

interface Route {
  fn: FunctionDefinition;
  handler: Handler;
  /** Its tasks wait for interpreter webhooks, and count in no other route's backlog. */
  isDeferred?: boolean;
}

const getWebhookName = ({ webhookName }: Task): string | undefined => webhookName;

const compiledRefSchema = z.compile(refSchema);

/** Backpressure: `publish` waits while a queue that it has added to has more pending tasks than this. */
const MAX_PENDING_TASKS = 5000;

/** EventBridge and SQS in one process: the same rules and the same handlers, with a queue for each plane and function. */
export class MemoryBus {
  readonly #options: MemoryBusOptions;
  readonly #routes: Route[];
  readonly #planes = new Map<string, { backlogMonitor: BacklogMonitor; queues: Map<Route, WorkQueue> }>();
  #isClosed = false;

  constructor(options: MemoryBusOptions) {
    this.#options = options;
    this.#routes = options.functions.map((fn) => {
      const send = async (tasks: Task[]): Promise<void> => {
        for (const task of tasks) this.#addTask(route, task, (task.notBefore ?? 0) - Date.now());
      };
      const hasOtherTasks = (task: Task): boolean => this.#getQueue(route, task)?.hasOtherTasks ?? false;
      const defer = ({ task, webhookName }: Deferral): void =>
        void this.#addTask(deferredRoute, { ...task, webhookName }, 0);
      const host = { ...options, send, hasOtherTasks, defer, publish: this.publish };
      const deferredRoute: Route = {
        fn: { ...fn, getPartition: getWebhookName },
        handler: createHandler(fn, host),
        isDeferred: true,
      };
      const handler = createHandler(fn, { ...host, maxCallWaitMs: 0 });
      const route: Route = { fn, handler };
      return route;
    });
  }

  readonly publish = async (events: readonly BusEvent[]): Promise<void> => {
    const targetQueues = new Set<WorkQueue | undefined>();
    const [relayEvents, userEvents] = partition(events, ({ source }) => source === RELAY_SOURCE);
    for (const event of relayEvents) {
      for (const route of this.#routes) {
        for (const task of buildTasks(route.fn, event.detail as Change)) {
          targetQueues.add(this.#addTask(route, task, route.fn.debounceMs));
        }
      }
    }
    if (userEvents.length) await this.#options.forward?.(userEvents);
    for (const queue of targetQueues)
      while (queue && queue.pendingCount > MAX_PENDING_TASKS && !this.#isClosed) await sleep(20);
  };

  /** Starts no more tasks, and waits for the running ones. The next start's resync recreates the pending ones. */
  async close(): Promise<void> {
    this.#isClosed = true;
    const queues = [...this.#planes.values()].flatMap((plane) => [...plane.queues.values()]);
    for (const queue of queues) queue.close();
    while (queues.some(({ runningCount }) => runningCount > 0)) await sleep(20);
  }

  /** Returns the queue that took `task`. Nothing here is serialized, so tasks share their event's objects. */
  #addTask(route: Route, task: Task, delayMs: number | undefined): WorkQueue | undefined {
    // `task.ref` may come from the fields of an unvalidated object.
    const { data: ref } = compiledRefSchema.safeParse(task.ref);
    if (!ref) {
      const fields = { function: route.fn.name, controlPlane: task.controlPlane, step: task.step };
      this.#options.log.error("dropped a task with an invalid ref", fields);
      return undefined;
    }
    freezeTree(task.object);
    Object.freeze(task.marks);
    const queue = this.#getQueue(route, task);
    queue?.add({ ...task, ref }, delayMs);
    return queue;
  }

  #getQueue(route: Route, { controlPlane }: Task): WorkQueue | undefined {
    if (this.#isClosed) return undefined;
    const plane = this.#planes.getOrInsertComputed(controlPlane, () => ({
      backlogMonitor: new BacklogMonitor(),
      queues: new Map(),
    }));
    const { fn, handler, isDeferred } = route;
    return plane.queues.getOrInsertComputed(
      route,
      () =>
        new WorkQueue({
          fn,
          handler,
          backlogMonitor: isDeferred ? new BacklogMonitor() : plane.backlogMonitor,
          log: this.#options.log,
        }),
    );
  }
}
