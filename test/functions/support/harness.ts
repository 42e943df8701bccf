import { AsyncLocalStorage } from "node:async_hooks";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import { catalog } from "../../../functions/catalog.ts";
import type { GuardOptions } from "../../../infra/control-planes/endpoint-guard.ts";
import { WebhookClient } from "../../../infra/control-planes/webhook-client.ts";
import { type BusEvent, type Change, CONTRACT_VERSION } from "../../../shared/api/messages/change.ts";
import { getTaskKey, mergeTasks, removeCachedState, type Task } from "../../../shared/api/messages/task.ts";
import type { ObjectRef } from "../../../shared/api/meta.ts";
import { settingsSchema } from "../../../shared/api/settings.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import type { Interpreter } from "../../../shared/domain/interpreters/interpreter.ts";
import { freezeTree } from "../../../shared/json/tree.ts";
import type { Request } from "../../../shared/kube/transport/connection.ts";
import type { Logger, Plane } from "../../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { buildTasks } from "../../../shared/runtime/routing.ts";
import { runTask } from "../../../shared/runtime/run-task.ts";
import { buildCluster, buildNamespace } from "../../support/objects.ts";
import { createWrappedFunction } from "../../support/wrapped-steps.ts";
import { MemoryCloud } from "./memory-cloud.ts";
import { MemoryRelay } from "./memory-relay.ts";
import { MemoryServer } from "./memory-server.ts";
import { memberTypes, planeTypes } from "./served-types.ts";

const MAX_TASK_COUNT = 5000;
const RETRY_DELAY_MS = 5000;

export interface HarnessOptions {
  interpreter?: Interpreter;
  /** The addresses at which interpreter webhooks are called. By default none. */
  addressPolicy?: GuardOptions;
  /** The functions that `runUntilIdle` runs. By default, the catalog. */
  functions?: readonly FunctionDefinition[];
  /** As in the config file: `{ gracefulEvictionTimeout: "1m" }`. */
  settings?: object;
  /** As under `run`: an object cache, and chained writes. By default the groups' Lambda handlers run the tasks. */
  cachesObjects?: boolean;
  /** On Lambda, delays the relay's batches of changes as in production, so `runUntilIdle` does not reach them. */
  hasBatchDelays?: boolean;
}

/** Replaces `Date.now`, and makes `sleep` return at once, except for unreferenced timers, which are timeouts. */
function useVirtualTime(getTime: () => number): Disposable {
  const [now, sleep] = [Date.now, timers.setTimeout];
  const installClock = (nowFunction, sleepFunction) => {
    [Date.now, timers.setTimeout] = [nowFunction, sleepFunction];
    syncBuiltinESMExports();
  };
  installClock(getTime, (ms, value, options) =>
    options?.ref === false ? sleep(ms, value, options) : timers.setImmediate(value),
  );
  return { [Symbol.dispose]: () => installClock(now, sleep) };
}

/**
 * Runs the real functions, watches and triggers on in-memory servers, in virtual time.
 * Only one harness may run tasks at a time. No controller runs on a member: a test writes member statuses itself.
 */
export class Harness {
  /** The virtual time in epoch ms. It changes only by assignment and in `runFor`. */
  now = Date.parse("2030-01-01T00:00:00Z");
  /** The requests of all clients. `server` is `plane` or a member's name. */
  readonly requests: (Request & { server: string; functionName?: string })[] = [];
  /** The events that functions published. */
  readonly events: BusEvent[] = [];
  readonly logs: { level: string; message: string; fields?: object }[] = [];
  /** The errors of queued tasks, which are retried. */
  readonly failures: { functionName: string; task: Task; error: unknown }[] = [];
  readonly completedTasks: { functionName: string; task: Task }[] = [];
  /** The timers and fan-out tasks that completed tasks have queued. */
  readonly queuedTasks: { functionName: string; task: Task }[] = [];
  /** The control plane's server, which is its host too. */
  readonly plane: MemoryServer;
  readonly relay: MemoryRelay;
  /** Undefined with `cachesObjects`. */
  readonly cloud: MemoryCloud | undefined;
  readonly members = new Map<string, MemoryServer>();
  readonly #options: HarnessOptions;
  readonly #controlPlane: Plane;
  readonly #queue = new Map<string, { fn: FunctionDefinition; task: Task }>();
  readonly #functionName = new AsyncLocalStorage<string>();
  readonly #log = Object.fromEntries(
    ["debug", "info", "warn", "error"].map((level) => [
      level,
      (message, fields) => this.logs.push({ level, message, fields }),
    ]),
  ) as Logger;
  #nextCycleAt = 0;

  constructor(options: HarnessOptions = {}) {
    const { functions = catalog, settings = {}, interpreter = builtInInterpreter, cachesObjects = false } = options;
    this.#options = options;
    this.plane = this.#createServer("plane", planeTypes);
    const { kube } = this.plane;
    const connectMember = async ({ metadata }) => this.getMember(metadata.name).kube;
    this.#controlPlane = {
      name: "default",
      settings: settingsSchema.parse(settings),
      interpreter,
      kube,
      host: kube,
      connectMember,
      getWebhookOutcome: new WebhookClient(kube, options.addressPolicy ?? { allowLoopback: false }).getOutcome,
    };
    this.cloud = cachesObjects ? undefined : this.#createCloud(functions);
    this.relay = new MemoryRelay({
      plane: this.#controlPlane,
      functions,
      cachesObjects,
      getServer: (name) => (name ? this.getMember(name) : this.plane),
      getTime: () => this.now,
      onChange: (change: Change) => {
        if (this.cloud) return this.cloud.publishChange(change);
        for (const fn of functions) for (const task of buildTasks(fn, change)) this.#enqueue(fn, task);
      },
    });
  }

  /** The requests other than GET. */
  get writes(): Harness["requests"] {
    return this.requests.filter(({ method }) => method !== "GET");
  }

  /** An independent harness with the same objects, time and queued tasks, and with empty logs. */
  clone(options = this.#options): Harness {
    const clone = new Harness(options);
    clone.now = this.now;
    for (const server of [this.plane, ...this.members.values()]) {
      const { objects, resourceVersion, types } = server;
      const target = server === this.plane ? clone.plane : clone.getMember(server.name);
      Object.assign(target, { objects: new Map(objects), resourceVersion, types: [...types] });
    }
    clone.relay.resync();
    clone.#queue.clear();
    for (const [key, queued] of this.#queue) clone.#queue.set(key, queued);
    const { messages = [], openBatch } = this.cloud ?? {};
    if (clone.cloud) Object.assign(clone.cloud, structuredClone({ messages, openBatch }));
    return clone;
  }

  /** Loses every queued task and timer. */
  dropQueuedTasks(): void {
    this.#queue.clear();
    if (this.cloud) this.cloud.messages = [];
  }

  /** A member's server, which is created on first use. */
  getMember(name: string): MemoryServer {
    return this.members.getOrInsertComputed(name, () => this.#createServer(name, memberTypes));
  }

  /** Creates a Ready Push Cluster with `changes`, whose server has one Node. */
  addMember(name: string, changes = {}): MemoryServer {
    const allocatable = { cpu: "100", memory: "400Gi", pods: "1000" };
    const status = { allocatable, conditions: [{ type: "Ready", status: "True" }] };
    this.getMember(name).create({ apiVersion: "v1", kind: "Node", metadata: { name: "node" }, spec: {}, status });
    this.plane.create(buildCluster(name, changes));
    return this.getMember(name);
  }

  /** Runs one step, and throws its error. The tasks that it returns (timers, fan-out) are not queued. */
  async runStep(fn: FunctionDefinition, step: string, ref: ObjectRef, fields: Partial<Task> = {}) {
    using _time = useVirtualTime(() => this.now);
    const controlPlane = this.#controlPlane.name;
    return await this.#run(fn, { version: CONTRACT_VERSION, controlPlane, step, ref, observedAt: this.now, ...fields });
  }

  /** Runs the tasks that are due, and those that their writes trigger, until none is due. */
  runUntilIdle(): Promise<void> {
    return this.runFor(0);
  }

  /** Advances the clock by `durationMs`, and runs each timer at its time. Only `runWithProbes` makes ticks. */
  async runFor(durationMs: number): Promise<void> {
    using _time = useVirtualTime(() => this.now);
    await this.#advanceClock(durationMs);
  }

  async #advanceClock(durationMs: number): Promise<void> {
    const endTime = this.now + durationMs;
    await (this.cloud ? this.#runInvocations(this.cloud, endTime) : this.#runTasks(endTime));
    this.now = endTime;
  }

  async #runInvocations(cloud: MemoryCloud, endTime: number): Promise<void> {
    for (let invocationCount = 0; cloud.nextDueTime <= endTime; invocationCount++) {
      if (invocationCount === MAX_TASK_COUNT) throw new Error(`not idle; queued: ${cloud.messages[0]?.body}`);
      this.now = Math.max(this.now, cloud.nextDueTime);
      await cloud.runNext();
    }
  }

  /** Runs one task at a time. */
  async #runTasks(endTime: number): Promise<void> {
    for (let taskCount = 0; taskCount < MAX_TASK_COUNT; taskCount++) {
      this.relay.deliverEvents();
      const getDueTime = ([, { task }]) => Math.max(task.notBefore ?? 0, this.now);
      const next = this.#queue.entries().reduce((a, b) => (a && getDueTime(a) <= getDueTime(b) ? a : b), undefined);
      if (!next || getDueTime(next) > endTime) return;
      const [key, { fn, task }] = next;
      this.now = getDueTime(next);
      this.#queue.delete(key);
      try {
        for (const queued of (await this.#run(fn, task)).tasks) this.#enqueue(fn, queued);
      } catch (error) {
        this.failures.push({ functionName: fn.name, task, error });
        this.#enqueue(fn, { ...removeCachedState(task), isRetry: true, notBefore: this.now + RETRY_DELAY_MS });
      }
    }
    throw new Error(`not idle after ${MAX_TASK_COUNT} tasks; queued: ${[...this.#queue.keys()]}`);
  }

  /** As `runFor`, while the relay monitors the members. `beforeCycle` runs before each of its cycles. */
  async runWithProbes(durationMs: number, beforeCycle = () => {}): Promise<void> {
    using _time = useVirtualTime(() => this.now);
    const { monitor } = this.relay;
    const endTime = this.now + durationMs;
    for (this.#nextCycleAt = Math.max(this.#nextCycleAt, this.now); this.#nextCycleAt <= endTime;) {
      await this.#advanceClock(this.#nextCycleAt - this.now);
      this.#nextCycleAt += monitor.cycleMs;
      beforeCycle();
      await monitor.runCycle();
    }
    await this.#advanceClock(endTime - this.now);
  }

  async #run(fn: FunctionDefinition, task: Task) {
    const environment = { plane: this.#controlPlane, log: this.#log, hasOtherTasks: () => this.#hasOtherTasks(fn) };
    // As on the in-memory bus, a step that mutates its task's object fails.
    const frozenTask = structuredClone(task);
    freezeTree(frozenTask);
    const output = await this.#functionName.run(fn.name, () => runTask(fn, frozenTask, environment));
    this.events.push(...output.events);
    this.queuedTasks.push(...output.tasks.map((queued) => ({ functionName: fn.name, task: queued })));
    this.completedTasks.push({ functionName: fn.name, task });
    return output;
  }

  #createCloud(definitions: readonly FunctionDefinition[]): MemoryCloud {
    // A step's error may be a conflict, which is retried at once, so only the handler knows whether its task failed.
    const lastErrors = new Map<string, Harness["failures"][number]>();
    const functions = definitions.map((fn) =>
      createWrappedFunction(fn, async (runStep, task) => {
        freezeTree(task.object);
        try {
          const result = await this.#functionName.run(fn.name, runStep);
          this.completedTasks.push({ functionName: fn.name, task });
          return result;
        } catch (error) {
          lastErrors.set(fn.name, { functionName: fn.name, task, error });
          throw error;
        }
      }),
    );
    return new MemoryCloud({
      functions,
      hasBatchDelays: this.#options.hasBatchDelays ?? false,
      getTime: () => this.now,
      host: {
        loadPlane: async () => this.#controlPlane,
        publish: async (events) => void this.events.push(...events),
        send: async (tasks) =>
          void this.queuedTasks.push(...tasks.map(({ fn, task }) => ({ functionName: fn.name, task }))),
        log: this.#log,
        recordTask: (sample) => void (sample.succeeded || this.failures.push(lastErrors.get(sample.function))),
      },
    });
  }

  #hasOtherTasks(current: FunctionDefinition): boolean {
    const isOtherDelivery = ({ fn, task }) =>
      fn !== current && !task.background && !task.isSpeculative && !task.notBefore;
    return Boolean(this.#options.cachesObjects) && this.#queue.values().some(isOtherDelivery);
  }

  #enqueue(fn: FunctionDefinition, task: Task): void {
    const key = `${fn.name}\n${getTaskKey(task)}\n${task.notBefore ? "timer" : ""}`;
    const queued = this.#queue.get(key);
    this.#queue.set(key, { fn, task: queued ? mergeTasks(queued.task, task) : task });
  }

  #createServer(name: string, types): MemoryServer {
    const server = new MemoryServer(name, types, () => this.now);
    for (const name of ["default", "kube-system", "karmada-system", "karmada-cluster"])
      server.create(buildNamespace(name));
    server.onWrite = (object, isDeleted) => this.relay.observeWrite(server, object, isDeleted);
    server.onRequest = (request) =>
      this.requests.push({ ...request, server: name, functionName: this.#functionName.getStore() });
    return server;
  }
}
