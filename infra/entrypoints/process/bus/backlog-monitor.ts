import type { Task } from "../../../../shared/api/messages/task.ts";
import type { FunctionDefinition } from "../../../../shared/runtime/function.ts";

/** 0 is delivery, 1 is status and clean-up, 2 is aggregation, and 3 is speculative. A lower number runs first. */
export type Priority = 0 | 1 | 2 | 3;
export const FOREGROUND: Priority = 0;
export const SPECULATIVE: Priority = 3;

/** More tasks of one priority than this are a backlog. */
const BACKLOG_THRESHOLD = 4;
/** A backlog without progress for this long, as with an unreachable member, no longer blocks lower priorities. */
const STALL_TIMEOUT_MS = 500;

export function getPriority({ isAggregator }: FunctionDefinition, { background, isSpeculative }: Task): Priority {
  if (isSpeculative) return SPECULATIVE;
  if (!background) return FOREGROUND;
  return isAggregator ? 2 : 1;
}

const createLevel = (): { outstandingCount: number; progressAt: number } => ({ outstandingCount: 0, progressAt: 0 });

/** Counts one control plane's outstanding tasks by priority, across all its queues. */
export class BacklogMonitor {
  readonly #levels = [createLevel(), createLevel(), createLevel(), createLevel()] as const;
  readonly #waiters = new Set<() => void>();
  #timer: NodeJS.Timeout | undefined;

  /** Whether a higher priority has a backlog, not counting `ignoredCount` foreground tasks. */
  hasBacklogAbove(priority: Priority, ignoredCount = 0): boolean {
    return this.#levels.slice(0, priority).some(({ outstandingCount, progressAt }, level) => {
      // Speculative tasks seldom wait for a response, so they would delay each step of even a single delivery.
      const threshold = level === FOREGROUND && priority === SPECULATIVE ? ignoredCount : BACKLOG_THRESHOLD;
      return outstandingCount > threshold && Date.now() - progressAt < STALL_TIMEOUT_MS;
    });
  }

  /** Calls `waiter` once, when a backlog may have ended or stalled. */
  addWaiter(waiter: () => void): void {
    this.#waiters.add(waiter);
    this.#timer ??= setTimeout(() => this.#notifyWaiters(), STALL_TIMEOUT_MS / 5).unref();
  }

  addTask(priority: Priority): void {
    const level = this.#levels[priority];
    if (level.outstandingCount++ === 0) level.progressAt = Date.now();
  }

  removeTask(priority: Priority): void {
    const outstandingCount = --this.#levels[priority].outstandingCount;
    // A lower priority that only yields to this one has not stalled.
    for (const level of this.#levels.slice(priority)) level.progressAt = Date.now();
    if (outstandingCount === 0 || outstandingCount === BACKLOG_THRESHOLD) this.#notifyWaiters();
  }

  #notifyWaiters(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const waiter of this.#waiters) waiter();
    this.#waiters.clear();
  }
}
