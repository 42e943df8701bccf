import { SCRIPT_TIMEOUT_MS } from "./limits.ts";

/** For `COOLDOWN_MS` after a script was stopped, every script of its plane has this timeout. */
const REDUCED_TIMEOUT_MS = 100;
const COOLDOWN_MS = 30_000;

/**
 * Bounds how long one control plane's scripts block the event loop at a time, however many it has. A script cannot
 * yield, so `TurnQueue` can only pause the plane afterwards.
 */
export class ScriptBudget {
  #cooldownEndsAt = Number.NEGATIVE_INFINITY;
  /** The CPU time of the plane's scripts in this iteration of the event loop. */
  #usedMs: number | undefined;

  /** The timeout of the next call, or undefined if no script may run before the event loop's next iteration. */
  getTimeoutMs(): number | undefined {
    const remainingMs = Math.floor(SCRIPT_TIMEOUT_MS + REDUCED_TIMEOUT_MS - (this.#usedMs ?? 0));
    if (remainingMs < REDUCED_TIMEOUT_MS) return undefined;
    return Math.min(remainingMs, performance.now() < this.#cooldownEndsAt ? REDUCED_TIMEOUT_MS : SCRIPT_TIMEOUT_MS);
  }

  recordCall(cpuMs: number, wasStopped: boolean): void {
    const now = performance.now();
    // A stop during the cooldown does not extend it, so a slow script that terminates gets the full timeout again.
    if (wasStopped && now >= this.#cooldownEndsAt) this.#cooldownEndsAt = now + COOLDOWN_MS;
    if (this.#usedMs === undefined) {
      setImmediate(() => {
        this.#usedMs = undefined;
      });
    }
    this.#usedMs = (this.#usedMs ?? 0) + cpuMs;
  }
}
