import { setMaxListeners } from "node:events";

export interface Deadline {
  signal: AbortSignal;
  /** Rejects when `signal` is aborted. */
  expired: Promise<never>;
  /** Ends it early. */
  expire(reason: Error): void;
  cancel(): void;
}

/** The reason of a task that is cancelled to run again in another queue. It is not a failure. */
export class SoftTimeoutError extends Error {
  constructor(timeoutMs: number) {
    super(`the task did not finish within softTimeoutMs=${timeoutMs}`);
  }
}

/** Also true for the failure of a shared request, which the soft timeout of another task has aborted. */
export function isCausedBySoftTimeout(error: unknown): boolean {
  return error instanceof SoftTimeoutError || (error instanceof Error && isCausedBySoftTimeout(error.cause));
}

/** It has expired already if `timeoutMs` is not positive. */
export function startDeadline(timeoutMs: number): Deadline {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const { promise: expired, reject } = Promise.withResolvers<never>();
  expired.catch(() => {});
  const expire = (reason: Error): void => {
    reject(reason);
    controller.abort(reason);
  };
  const onTimeout = (): void =>
    expire(new Error(`the task was cancelled at its deadline, after ${Math.round(timeoutMs / 1000)} s`));
  const timer = timeoutMs > 0 ? setTimeout(onTimeout, timeoutMs).unref() : void onTimeout();
  return { signal: controller.signal, expired, expire, cancel: () => clearTimeout(timer) };
}
