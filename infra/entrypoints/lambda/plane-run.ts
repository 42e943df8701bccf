import { type GroupName, getTaskGroup } from "../../../functions/groups.ts";
import type { BusEvent, Change } from "../../../shared/api/messages/change.ts";
import { getTaskKey, mergeTasks, type Task } from "../../../shared/api/messages/task.ts";
import { describeRef } from "../../../shared/api/meta.ts";
import type { TaskOutput } from "../../../shared/runtime/context.ts";
import { SoftTimeoutError, startDeadline } from "../../../shared/runtime/deadline.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { runTaskAttempt, type TaskHost } from "../../../shared/runtime/handler.ts";
import { buildRetry } from "../../../shared/runtime/retry-task.ts";
import { buildTasks } from "../../../shared/runtime/routing.ts";
import type { QueuedTask } from "../../aws/group-messages.ts";
import type { FunctionTask } from "../../aws/parse-record.ts";
import type { AssembledWatch } from "../../relay/assemble-watches.ts";
import { ignoreErrors } from "../../relay/digests.ts";
import type { SlowPartitions } from "./slow-partitions.ts";
import { WriteChain } from "./write-chain.ts";

export interface RunEntry extends FunctionTask {
  /** The records that must fail if the task can neither run nor be queued again. */
  recordIndexes: readonly number[];
  /** Whether it descends from a record that an earlier invocation may have begun. */
  isReplay: boolean;
}

export interface PlaneRunOptions {
  group: GroupName;
  functions: readonly FunctionDefinition[];
  chainedWatches: readonly AssembledWatch[];
  host: TaskHost;
  slowPartitions: SlowPartitions;
  /** The time that the invocation has left for tasks. */
  timeoutMs: number;
}

export interface PlaneRunOutput {
  queuedTasks: QueuedTask[];
  events: BusEvent[];
  failedRecordIndexes: number[];
}

const TASK_CONCURRENCY = 32;
/** A step's further tasks run in this invocation if they are this few. More go to a queue, for other instances. */
const MAX_INLINE_FAN_OUT = 10;
/** A task that takes longer is slow. In `delivery` and `background` it is cancelled, unless it has begun a write. */
const SOFT_TIMEOUT_MS = 3000;
/** In `delivery` and `background`, a task that waits longer for interpreter webhooks moves to `slow`. */
const MAX_CALL_WAIT_MS = 1000;
/** The share of `timeoutMs` in which tasks start, so that the last one still has most of it. */
const START_WINDOW_SHARE = 0.2;

const getEntryKey = ({ fn, task }: FunctionTask): string => `${fn.name}\n${getTaskKey(task)}`;

/** One control plane's tasks in one invocation, with the tasks that they chain or enqueue. */
export class PlaneRun {
  readonly #options: PlaneRunOptions;
  readonly #startTime = performance.now();
  readonly #pendingEntries = new Map<string, RunEntry>();
  /** By object. Its tasks run one at a time, so that each finds the last one's responses in the cache. */
  readonly #runningEntries = new Map<string, RunEntry>();
  /** The running entries that are not slow. Only they count against `TASK_CONCURRENCY`, or delay an aggregator. */
  readonly #activeEntries = new Set<RunEntry>();
  readonly #queuedTasks = new Map<string, QueuedTask>();
  readonly #events: BusEvent[] = [];
  readonly #failedRecordIndexes: number[] = [];
  readonly #completion = Promise.withResolvers<void>();
  readonly #chain: WriteChain;
  readonly #isFastGroup: boolean;
  #maxCallWaitMs: number | undefined;
  #isDispatchScheduled = false;

  constructor(options: PlaneRunOptions) {
    this.#options = options;
    this.#isFastGroup = options.group === "delivery" || options.group === "background";
    this.#maxCallWaitMs = this.#isFastGroup ? MAX_CALL_WAIT_MS : undefined;
    this.#chain = new WriteChain(options.chainedWatches);
  }

  async run(entries: readonly RunEntry[]): Promise<PlaneRunOutput> {
    for (const entry of entries) this.#addEntry(entry);
    this.#dispatchEntries();
    await this.#completion.promise.finally(() => this.#chain.close());
    const queuedTasks = [...this.#queuedTasks.values()];
    return { queuedTasks, events: this.#events, failedRecordIndexes: this.#failedRecordIndexes };
  }

  #addEntry(entry: RunEntry): void {
    const { fn } = entry;
    const stepGroup = fn.stepGroups?.[entry.task.step];
    if (stepGroup && stepGroup !== this.#options.group) {
      this.#handOverEntry(entry, stepGroup);
      return;
    }
    // A message is older than the invocation, and so is every change that its task must see.
    const task = { ...entry.task, changedAt: Math.max(this.#startTime, entry.task.changedAt ?? 0) };
    const key = getEntryKey(entry);
    const pending = this.#pendingEntries.get(key);
    this.#pendingEntries.set(key, {
      fn,
      task: pending ? mergeTasks(pending.task, task) : task,
      recordIndexes: [...(pending?.recordIndexes ?? []), ...entry.recordIndexes],
      isReplay: entry.isReplay || Boolean(pending?.isReplay),
    });
    this.#scheduleDispatch();
  }

  /** Only a record's own task stays a replay. A chained one would chain itself again in each invocation. */
  #handOverEntry({ fn, task, isReplay, recordIndexes }: RunEntry, group: GroupName): void {
    this.#queueTask({ fn, task: isReplay && recordIndexes.length > 0 ? { ...task, isReplay } : task }, group);
  }

  #queueTask({ fn, task }: FunctionTask, group: GroupName): void {
    const key = `${getEntryKey({ fn, task })}\n${group}\n${task.notBefore !== undefined}`;
    const queued = this.#queuedTasks.get(key);
    this.#queuedTasks.set(key, { fn, group, task: queued ? mergeTasks(queued.task, task) : task });
  }

  /**
   * The relay's event repeats each chained task, so an outcome would be published twice, and a debounced function would
   * lose its delay. Outside `background`, background tasks wait for that event too, except in a replay: that event's
   * task may have ended between its write and its timer.
   */
  #chainChange(change: Change, { isReplay }: RunEntry): void {
    for (const fn of this.#options.functions) {
      if (fn.canPublish || (fn.debounceMs && !fn.isAggregator)) continue;
      for (const task of ignoreErrors(() => buildTasks(fn, change)) ?? []) {
        if (task.background && this.#options.group !== "background" && !isReplay) continue;
        this.#addEntry({ fn, task: isReplay ? { ...task, isRetry: true } : task, recordIndexes: [], isReplay });
      }
    }
  }

  #scheduleDispatch(): void {
    if (this.#isDispatchScheduled) return;
    this.#isDispatchScheduled = true;
    queueMicrotask(() => {
      this.#isDispatchScheduled = false;
      this.#dispatchEntries();
    });
  }

  #dispatchEntries(): void {
    const { group, slowPartitions, timeoutMs } = this.#options;
    const canStart = performance.now() - this.#startTime < START_WINDOW_SHARE * timeoutMs;
    // An aggregator runs last, and so once for all the writes before it.
    const hasOtherEntries = [this.#pendingEntries, this.#activeEntries].some((entries) =>
      entries.values().some(({ fn }) => !fn.isAggregator),
    );
    const pendingCount = this.#pendingEntries.size;
    for (const [key, entry] of this.#pendingEntries) {
      const isSlow = this.#isFastGroup && slowPartitions.has(entry);
      if (isSlow || !canStart) {
        this.#pendingEntries.delete(key);
        this.#handOverEntry(entry, isSlow ? "slow" : group);
        continue;
      }
      if (this.#activeEntries.size >= TASK_CONCURRENCY) break;
      const objectKey = describeRef(entry.task.ref);
      if (this.#runningEntries.has(objectKey) || (entry.fn.isAggregator && hasOtherEntries)) continue;
      this.#pendingEntries.delete(key);
      this.#runningEntries.set(objectKey, entry);
      this.#activeEntries.add(entry);
      this.#runEntry(entry).then(() => {
        this.#activeEntries.delete(entry);
        this.#runningEntries.delete(objectKey);
        this.#scheduleDispatch();
      }, this.#completion.reject);
    }
    if (this.#runningEntries.size > 0) return;
    if (this.#pendingEntries.size === 0) this.#completion.resolve();
    else if (this.#pendingEntries.size < pendingCount) this.#scheduleDispatch();
  }

  async #runEntry(entry: RunEntry): Promise<void> {
    const { group, host, slowPartitions, timeoutMs } = this.#options;
    const { fn, task, isReplay } = entry;
    const deadline = startDeadline(timeoutMs - (performance.now() - this.#startTime));
    let [hasAttemptedWrite, isSlow] = [false, false];
    const onSoftTimeout = (): void => {
      this.#activeEntries.delete(entry);
      this.#scheduleDispatch();
      if (!this.#isFastGroup) return;
      isSlow = true;
      slowPartitions.add(entry);
      // A write must be followed by its check, as a create is by a read of its Work.
      if (!hasAttemptedWrite) deadline.expire(new SoftTimeoutError(SOFT_TIMEOUT_MS));
    };
    const timer = setTimeout(onSoftTimeout, SOFT_TIMEOUT_MS);
    const taskHost = { ...host, maxCallWaitMs: this.#maxCallWaitMs };
    const { output, settings, isSoftTimeout } = await runTaskAttempt(fn, task, taskHost, deadline, (plane) =>
      this.#chain.createObserver(plane, task, {
        isReplay,
        onChange: (change) => this.#chainChange(change, entry),
        onWriteAttempt() {
          hasAttemptedWrite = true;
        },
      }),
    ).finally(() => clearTimeout(timer));
    if (isSlow) slowPartitions.add(entry);
    if (output) {
      deadline.cancel();
      if (output.deferral) {
        // The invocation's further tasks do not wait at all, so a slow webhook delays it only once.
        this.#maxCallWaitMs = 0;
        this.#handOverEntry({ ...entry, task: output.deferral.task }, "slow");
      }
      return this.#addOutput(entry, output);
    }
    if (isSoftTimeout && !hasAttemptedWrite) return this.#handOverEntry(entry, "slow");
    const retry = buildRetry(fn, task, settings);
    if (!retry) return void this.#failedRecordIndexes.push(...entry.recordIndexes);
    const fastRetryGroup = isSlow ? "slow" : group;
    const slowRetryGroup = deadline.signal.aborted ? "collection" : "slow";
    const retryGroup = fn.stepGroups?.[task.step] ?? (this.#isFastGroup ? fastRetryGroup : slowRetryGroup);
    this.#queueTask({ fn, task: retry }, retryGroup);
  }

  #addOutput({ fn, isReplay }: RunEntry, { tasks, events }: TaskOutput): void {
    this.#events.push(...events);
    const canRunInline = (task: Task): boolean =>
      tasks.length <= MAX_INLINE_FAN_OUT && task.notBefore === undefined && task.cursor === undefined;
    for (const task of tasks) {
      if (canRunInline(task)) this.#addEntry({ fn, task, recordIndexes: [], isReplay });
      else this.#queueTask({ fn, task }, getTaskGroup(fn, task));
    }
  }
}
