/** A turn may use this much CPU time with no pause after it. */
const TIME_SLICE_MS = 10;
/** Under contention, a longer turn is followed by a pause of this multiple of the excess. */
const PAUSE_FACTOR = 4;
/** Excess that causes no pause, since a garbage collection can fall into any plane's turn. It refills between turns. */
const MAX_CREDIT_MS = 200;

/** CPU time, since on a busy machine elapsed time would also count the waits for other processes. */
export function getCpuMs(): number {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}

/**
 * Resumes one waiter for each iteration of the event loop, so that its backlog delays no one else's I/O.
 * It schedules whatever follows an `await`. For a loop of known computations, see `runThrottled`.
 */
export class TurnQueue {
  /** When the latest turn began, by `performance.now()`. */
  lastTurnAt = Number.NEGATIVE_INFINITY;
  readonly #isContended: () => boolean;
  #creditMs = MAX_CREDIT_MS;
  #creditedAt = 0;
  #lastTurn: Promise<void> = Promise.resolve();

  constructor(isContended: () => boolean) {
    this.#isContended = isContended;
  }

  /** The turn lasts until the caller next waits for I/O. */
  takeTurn(): Promise<void> {
    const turn = Promise.withResolvers<void>();
    this.#lastTurn = this.#lastTurn.then(() => new Promise((end) => this.#runTurn(turn.resolve, end)));
    return turn.promise;
  }

  /** Node drains the microtask queue between two immediates, so the second one sees the whole cost of the first. */
  #runTurn(start: () => void, end: () => void): void {
    let startCpuMs = 0;
    setImmediate(() => {
      this.lastTurnAt = performance.now();
      startCpuMs = getCpuMs();
      start();
    });
    setImmediate(() => {
      const pauseMs = this.#chargeTurn(getCpuMs() - startCpuMs);
      if (pauseMs > 0) setTimeout(end, pauseMs);
      else end();
    });
  }

  /** Returns the pause in ms that must follow a turn that used `cpuMs`. */
  #chargeTurn(cpuMs: number): number {
    if (cpuMs <= TIME_SLICE_MS || !this.#isContended()) return 0;
    const now = performance.now();
    const refillMs = Math.max(0, this.lastTurnAt - this.#creditedAt) / PAUSE_FACTOR;
    const balanceMs = Math.min(MAX_CREDIT_MS, this.#creditMs + refillMs) - (cpuMs - TIME_SLICE_MS);
    // On a busy machine CPU time passes more slowly than elapsed time, for the other planes too.
    const pauseMs = (Math.max(0, -balanceMs) * PAUSE_FACTOR * (now - this.lastTurnAt)) / cpuMs;
    [this.#creditMs, this.#creditedAt] = [Math.max(0, balanceMs), now + pauseMs];
    return pauseMs;
  }
}
