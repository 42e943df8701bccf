import { getTaskKey, mergeTasks, removeCachedState, type Task } from "../../../../shared/api/messages/task.ts";
import { describeRef } from "../../../../shared/api/meta.ts";
import { computeBackoffMs } from "../../../../shared/kube/backoff.ts";
import { getErrorMessage } from "../../../../shared/kube/transport/errors.ts";
import type { Logger } from "../../../../shared/repositories/context.ts";
import { startDeadline } from "../../../../shared/runtime/deadline.ts";
import type { FunctionDefinition } from "../../../../shared/runtime/function.ts";
import type { Handler } from "../../../../shared/runtime/handler.ts";
import { MAX_CACHED_RETRIES } from "../../../../shared/runtime/retry-task.ts";
import { type BacklogMonitor, FOREGROUND, getPriority, type Priority, SPECULATIVE } from "./backlog-monitor.ts";
import { parseTaskObject, serializeTaskObject } from "./serialized-object.ts";

export interface QueueOptions {
  fn: FunctionDefinition;
  handler: Handler;
  backlogMonitor: BacklogMonitor;
  log: Logger;
}

interface Entry {
  key: string;
  task: Task;
  priority: Priority;
  enqueuedAt: number;
}

/** The keys of one priority that may run now, oldest first. */
interface Level {
  keys: Set<string>;
  runningCount: number;
}

/** Indexed by priority. Each level has its own concurrency, so that no task waits for one of a lower priority. */
type Partition = [Level, Level, Level, Level];

const BATCH_SIZE = 10;
/** By priority. Many functions report at once, and more tasks would only wait for a connection with their objects in memory. */
const PARTITION_CONCURRENCY = [40, 20, 20, 40] as const;
const QUEUE_CONCURRENCY = 200;
/** Leaves the rest of `QUEUE_CONCURRENCY` for changes. */
const SPECULATIVE_QUEUE_CONCURRENCY = 100;
/** Retries cause no backpressure, so a member that reports arbitrary refs could otherwise add them without bound. */
const MAX_FAILING_TASKS = 20_000;
/** With more pending tasks than this, a further one keeps its object as text. */
const MAX_PARSED_BACKLOG = 20;
/** With more pending tasks than this, a large object is read again when its task runs, rather than kept in memory. */
const MAX_INLINE_BACKLOG = 200;
const MAX_BACKLOG_OBJECT_LENGTH = 4096;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 30_000;
/** A task that has yielded this long runs despite the backlog, `OVERDUE_CONCURRENCY` at a time. */
const MAX_YIELD_MS = 20_000;
const OVERDUE_CONCURRENCY = 2;
/** Like SQS's limit: the handler queues a task again if it is not yet due. */
const MAX_DELAY_MS = 900_000;
/** The longest time that a Lambda invocation allows its tasks. */
const TASK_TIMEOUT_MS = 297_000;

const createLevel = (): Level => ({ keys: new Set(), runningCount: 0 });

/** One function's tasks for one control plane. Pending duplicates merge, and one key never runs twice at once. */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #pendingEntries = new Map<string, Entry>();
  readonly #delayedTasks = new Map<string, { task: Task; dueAt: number; timer: NodeJS.Timeout }>();
  readonly #runningKeys = new Set<string>();
  readonly #failureCounts = new Map<string, number>();
  readonly #partitions = new Map<string | undefined, Partition>();
  #foregroundCount = 0;
  #isDispatchScheduled = false;
  #isClosed = false;

  constructor(options: QueueOptions) {
    this.#options = options;
  }

  get pendingCount(): number {
    return this.#pendingEntries.size;
  }

  get runningCount(): number {
    return this.#runningKeys.size;
  }

  get hasOtherTasks(): boolean {
    return this.#options.backlogMonitor.hasBacklogAbove(SPECULATIVE, this.#foregroundCount);
  }

  add(task: Task, delayMs = 0): void {
    if (this.#isClosed) return;
    const key = getTaskKey(task);
    const pending = this.#pendingEntries.get(key);
    if (delayMs > 0 && !(pending && task.notBefore === undefined)) this.#addDelayed(key, task, delayMs);
    else this.#addPending(key, task, pending);
  }

  close(): void {
    this.#isClosed = true;
    for (const { timer } of this.#delayedTasks.values()) clearTimeout(timer);
  }

  #addPending(key: string, task: Task, pending: Entry | undefined): void {
    const { size } = this.#pendingEntries;
    const maxObjectLength = size > MAX_INLINE_BACKLOG ? MAX_BACKLOG_OBJECT_LENGTH : Number.POSITIVE_INFINITY;
    const boundedTask = size > MAX_PARSED_BACKLOG ? serializeTaskObject(task, maxObjectLength) : task;
    const merged = pending ? mergeTasks(pending.task, boundedTask) : boundedTask;
    const priority = getPriority(this.#options.fn, merged);
    const entry = { key, task: merged, priority, enqueuedAt: pending?.enqueuedAt ?? Date.now() };
    this.#pendingEntries.set(key, entry);
    if (priority !== pending?.priority) {
      if (pending) this.#options.backlogMonitor.removeTask(pending.priority);
      this.#options.backlogMonitor.addTask(priority);
      if (priority === FOREGROUND) this.#foregroundCount++;
    }
    if (!this.#runningKeys.has(key)) this.#addToPartition(entry);
  }

  #addDelayed(key: string, task: Task, delayMs: number): void {
    const existing = this.#delayedTasks.get(key);
    const dueAt = Date.now() + Math.min(delayMs, MAX_DELAY_MS);
    const merged = existing ? mergeTasks(existing.task, task) : task;
    if (existing && existing.dueAt <= dueAt) {
      existing.task = merged;
      return;
    }
    clearTimeout(existing?.timer);
    const onDue = (): void => {
      this.#delayedTasks.delete(key);
      this.add(entry.task);
    };
    const entry = { task: merged, dueAt, timer: setTimeout(onDue, dueAt - Date.now()) };
    this.#delayedTasks.set(key, entry);
  }

  #addToPartition({ key, task, priority }: Entry): void {
    const name = this.#options.fn.getPartition?.(task);
    const partition = this.#partitions.getOrInsertComputed(name, () => [
      createLevel(),
      createLevel(),
      createLevel(),
      createLevel(),
    ]);
    for (const level of partition) if (level !== partition[priority]) level.keys.delete(key);
    partition[priority].keys.add(key);
    this.#scheduleDispatch();
  }

  readonly #scheduleDispatch = (): void => {
    if (this.#isDispatchScheduled) return;
    this.#isDispatchScheduled = true;
    setImmediate(() => {
      this.#isDispatchScheduled = false;
      if (!this.#isClosed) this.#dispatchBatches();
    });
  };

  #dispatchBatches(): void {
    for (const [name, partition] of [...this.#partitions]) {
      if (this.#runningKeys.size >= QUEUE_CONCURRENCY) return;
      for (const level of partition)
        for (let batch = this.#takeBatch(level); batch.length; batch = this.#takeBatch(level))
          void this.#runBatch(level, batch);
      // Round robin: the partition is reinserted last, unless it is idle.
      this.#partitions.delete(name);
      if (partition.some(({ keys, runningCount }) => keys.size + runningCount > 0))
        this.#partitions.set(name, partition);
    }
  }

  #takeBatch(level: Level): Entry[] {
    const batch: Entry[] = [];
    for (const key of level.keys) {
      const entry = this.#pendingEntries.get(key) as Entry;
      if (batch.length === BATCH_SIZE || !this.#canStart(entry, level)) break;
      level.keys.delete(key);
      level.runningCount++;
      this.#pendingEntries.delete(key);
      this.#runningKeys.add(key);
      batch.push(entry);
    }
    return batch;
  }

  #canStart({ priority, enqueuedAt }: Entry, { runningCount }: Level): boolean {
    const queueConcurrency = priority === SPECULATIVE ? SPECULATIVE_QUEUE_CONCURRENCY : QUEUE_CONCURRENCY;
    if (runningCount >= PARTITION_CONCURRENCY[priority] || this.#runningKeys.size >= queueConcurrency) return false;
    const { backlogMonitor } = this.#options;
    if (!backlogMonitor.hasBacklogAbove(priority)) return true;
    backlogMonitor.addWaiter(this.#scheduleDispatch);
    return Date.now() - enqueuedAt > MAX_YIELD_MS && runningCount < OVERDUE_CONCURRENCY;
  }

  async #runBatch(level: Level, batch: Entry[]): Promise<void> {
    const results = await this.#invokeHandler(batch);
    level.runningCount -= batch.length;
    for (const [index, { key, task, priority }] of batch.entries()) {
      this.#runningKeys.delete(key);
      this.#options.backlogMonitor.removeTask(priority);
      if (priority === FOREGROUND) this.#foregroundCount--;
      if (results[index]) this.#failureCounts.delete(key);
      else this.#scheduleRetry(key, task);
      const next = this.#pendingEntries.get(key);
      if (next) this.#addToPartition(next);
    }
    this.#scheduleDispatch();
  }

  /** As with a Lambda that crashes, a handler that throws fails its whole batch. */
  async #invokeHandler(batch: Entry[]): Promise<boolean[]> {
    try {
      const deliveries = batch.map(({ task }) => ({ task: parseTaskObject(task) }));
      return await this.#options.handler(deliveries, startDeadline(TASK_TIMEOUT_MS));
    } catch (error) {
      this.#options.log.error("a batch failed", { function: this.#options.fn.name, error: getErrorMessage(error) });
      return batch.map(() => false);
    }
  }

  #scheduleRetry(key: string, task: Task): void {
    const failureCount = (this.#failureCounts.get(key) ?? 0) + 1;
    if (failureCount === 1 && this.#failureCounts.size >= MAX_FAILING_TASKS) {
      const fields = {
        function: this.#options.fn.name,
        controlPlane: task.controlPlane,
        object: describeRef(task.ref),
      };
      this.#options.log.error(
        `more than ${MAX_FAILING_TASKS} tasks are failing, so this one is not retried until its resync`,
        fields,
      );
      return;
    }
    this.#failureCounts.set(key, failureCount);
    const retry = failureCount > MAX_CACHED_RETRIES ? removeCachedState(task) : task;
    this.add({ ...retry, isRetry: true }, computeBackoffMs(failureCount, FIRST_BACKOFF_MS, MAX_BACKOFF_MS));
  }
}
