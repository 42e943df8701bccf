/**
 * Lets synchronous code use the results of interpreter webhooks. A lookup of an unknown result throws a
 * `PendingCallError`. Its catcher makes the call, and runs the code again.
 */

/** Of one step or computation. It ends one whose arguments differ in each run. */
export const MAX_RERUN_COUNT = 25;

export interface Call {
  /** Equal for the calls that have the same result. */
  key: string;
  webhookName: string;
  /** Resolves with a failure of the webhook too. It rejects only if the scope's signal is aborted. */
  send(): Promise<object>;
}

export class PendingCallError extends Error {
  readonly calls: readonly Call[];

  constructor(calls: readonly Call[]) {
    super(`the result of interpreter webhook ${calls[0]?.webhookName} is still pending`);
    this.calls = calls;
  }
}

/** The task must continue in a queue where it may wait for the webhook. It is not a failure. */
export class DeferredCallError extends Error {
  readonly webhookName: string;

  constructor(webhookName: string, maxWaitMs: number) {
    super(`interpreter webhook ${webhookName} did not respond within maxWaitMs=${maxWaitMs}`);
    this.webhookName = webhookName;
  }
}

type CallSender = (call: Call, signal?: AbortSignal) => Promise<object>;

/** The calls of one task. It keeps every result, failures too, so that each rerun gets further than the last. */
export class CallSession {
  /** Whether any run of the task has begun a write. */
  hasAttemptedWrite = false;
  readonly #sendCall: CallSender;
  readonly #maxWaitMs: number | undefined;
  readonly #completions = new Map<string, Promise<void>>();
  readonly #results = new Map<string, object>();
  #waitSignal: AbortSignal | undefined;

  /** `maxWaitMs` counts from the first call. By default only each call's own timeout applies. */
  constructor(sendCall: CallSender, maxWaitMs?: number) {
    this.#sendCall = sendCall;
    this.#maxWaitMs = maxWaitMs;
  }

  findResult(key: string): object | undefined {
    return this.#results.get(key);
  }

  /** Resolves once `findResult` has the results of `calls`. Throws `DeferredCallError` at `maxWaitMs`. */
  async completeCalls(calls: readonly Call[]): Promise<void> {
    const completeCall = async (call: Call): Promise<void> => {
      this.#results.set(call.key, await this.#sendWithinMaxWait(call));
    };
    await Promise.all(calls.map((call) => this.#completions.getOrInsertComputed(call.key, () => completeCall(call))));
  }

  async #sendWithinMaxWait(call: Call): Promise<object> {
    const maxWaitMs = this.#maxWaitMs;
    if (maxWaitMs === undefined) return this.#sendCall(call);
    if (maxWaitMs === 0) throw new DeferredCallError(call.webhookName, maxWaitMs);
    this.#waitSignal ??= AbortSignal.timeout(maxWaitMs);
    return this.#sendCall(call, this.#waitSignal).catch((error) => {
      throw this.#waitSignal?.aborted ? new DeferredCallError(call.webhookName, maxWaitMs) : error;
    });
  }
}
