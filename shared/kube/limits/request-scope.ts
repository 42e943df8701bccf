import { AsyncLocalStorage } from "node:async_hooks";
import type { CallSession } from "../session/call-session.ts";
import type { ReadSession } from "../session/read-session.ts";
import type { PlaneBudget } from "./plane-budget.ts";

/** The memory and the permit that one task has reserved from its plane's budget, until `close`. */
class TaskAccount {
  readonly #budget: PlaneBudget;
  #reservedBytes = 0;
  #largestWriteBytes = 0;
  #permit: Promise<void> | undefined;
  #hasPermit = false;
  #isClosed = false;

  constructor(budget: PlaneBudget) {
    this.#budget = budget;
  }

  reserve(bytes: number): void {
    if (this.#isClosed) return;
    this.#budget.taskMemory.reserve(bytes);
    this.#reservedBytes += bytes;
  }

  release(bytes: number): void {
    this.reserve(-bytes);
  }

  /** The responses to writes are discarded one after another, so only the largest counts. */
  reserveForWrite(bytes: number): void {
    this.reserve(Math.max(0, bytes - this.#largestWriteBytes));
    this.#largestWriteBytes = Math.max(bytes, this.#largestWriteBytes);
  }

  /** Whether the task may keep large responses. It takes a permit if one is free. */
  tryAcquirePermit(): boolean {
    if (!this.#permit && this.#budget.largeTaskPermits.available > 0) {
      void this.acquirePermit();
      this.#hasPermit = true;
    }
    return this.#hasPermit || this.#isClosed;
  }

  async acquirePermit(): Promise<void> {
    if (this.#isClosed) return;
    this.#permit ??= this.#budget.largeTaskPermits.acquire();
    await this.#permit;
    this.#hasPermit = true;
  }

  close(): void {
    this.release(this.#reservedBytes);
    this.#isClosed = true;
    void this.#permit?.then(() => this.#budget.largeTaskPermits.release());
  }
}

/** The budget and abort signal of a request. `AsyncLocalStorage` propagates it, so no step has to pass it on. */
export interface RequestScope {
  /** Cancels every request of the scope. */
  signal?: AbortSignal;
  budget?: PlaneBudget;
  account?: TaskAccount;
  /** Without it, no read uses a cache. */
  session?: ReadSession;
  /** The task's calls of interpreter webhooks. */
  calls?: CallSession;
  /** Other tasks await this work. They may hold all the permits, so it waits for none. */
  isShared?: boolean;
}

const storage = new AsyncLocalStorage<RequestScope>({ defaultValue: {} });

export function getRequestScope(): RequestScope {
  return storage.getStore() ?? {};
}

export function runInScope<T>(scope: RequestScope, run: () => T): T {
  return storage.run(scope, run);
}

/** Runs a task. The memory that its requests reserve from `scope.budget` is released when it ends. */
export async function runWithAccount<T>(scope: RequestScope, run: () => Promise<T>): Promise<T> {
  const account = scope.budget && new TaskAccount(scope.budget);
  try {
    return await runInScope({ ...scope, account }, run);
  } finally {
    account?.close();
  }
}

/** Runs work that the current task starts and that other tasks await too. */
export function runShared<T>(run: () => Promise<T>): Promise<T> {
  return runWithAccount({ ...getRequestScope(), session: undefined, isShared: true }, run);
}
