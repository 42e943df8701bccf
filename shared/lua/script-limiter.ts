import { LRUCache } from "lru-cache";
import { computeDigest } from "../json/digest.ts";
import { SCRIPT_TIMEOUT_MS } from "../kube/limits/limits.ts";
import { getRequestScope } from "../kube/limits/request-scope.ts";
import { getCpuMs } from "../kube/limits/turn-queue.ts";
import { runScript, type ScriptCall } from "./sandbox.ts";
import { ScriptError } from "./script-error.ts";

/** The script is not called again with arguments on which it was stopped, for this long. */
const ARGUMENTS_BACKOFF_MS = 60_000;
const MAX_STOPPED_ARGUMENTS = 200;
/** After this many stops with no other result between them, it is not called at all for `SCRIPT_BACKOFF_MS`. */
const MAX_CONSECUTIVE_STOPS = 3;
const SCRIPT_BACKOFF_MS = 10_000;

interface Backoff {
  error: ScriptError;
  endsAt: number;
}

/**
 * Runs one script within its control plane's budget, and backs off after it was stopped. The backoff is first for the
 * arguments alone, so that one object on which the script loops does not fail the others.
 */
export class ScriptLimiter {
  /** Keyed by the digest of the arguments. */
  #argumentBackoffs: LRUCache<string, Backoff> | undefined;
  #scriptBackoff: Backoff | undefined;
  #consecutiveStopCount = 0;

  runScript(call: Omit<ScriptCall, "timeoutMs">): unknown[] {
    for (const backoff of [this.#argumentBackoffs?.get(computeDigest(call.args)), this.#scriptBackoff]) {
      if (backoff && performance.now() < backoff.endsAt) throw backoff.error;
    }
    const budget = getRequestScope().budget?.scripts;
    const timeoutMs = budget ? budget.getTimeoutMs() : SCRIPT_TIMEOUT_MS;
    if (timeoutMs === undefined) {
      throw new ScriptError("Unavailable", `the control plane's scripts ran for ${SCRIPT_TIMEOUT_MS} ms with no pause`);
    }
    const startCpuMs = getCpuMs();
    let stopError: ScriptError | undefined;
    try {
      return runScript({ ...call, timeoutMs });
    } catch (error) {
      if (error instanceof ScriptError && error.reason === "Stopped") stopError = error;
      throw error;
    } finally {
      budget?.recordCall(getCpuMs() - startCpuMs, stopError !== undefined);
      if (stopError) this.#recordStop(call.args, stopError);
      else this.#consecutiveStopCount = 0;
    }
  }

  #recordStop(args: ScriptCall["args"], error: ScriptError): void {
    const now = performance.now();
    this.#argumentBackoffs ??= new LRUCache({ max: MAX_STOPPED_ARGUMENTS });
    this.#argumentBackoffs.set(computeDigest(args), { error, endsAt: now + ARGUMENTS_BACKOFF_MS });
    if (++this.#consecutiveStopCount >= MAX_CONSECUTIVE_STOPS)
      this.#scriptBackoff = { error, endsAt: now + SCRIPT_BACKOFF_MS };
  }
}
