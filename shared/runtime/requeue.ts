import { clamp } from "es-toolkit";
import type { Task } from "../api/messages/task.ts";
import type { RequeueResult } from "./function.ts";

const MIN_DELAY_MS = 300;
const MAX_DELAY_MS = 10_000;

/** For polling a state that is expected soon. The delay grows with the time since `observedAt`. */
export function computeBackoffRequeue({ observedAt }: Task, now: number): RequeueResult {
  return { at: now + Math.round(clamp((now - observedAt) / 4, MIN_DELAY_MS, MAX_DELAY_MS)) };
}

const MIN_RULE_RETRY_DELAY_MS = 2000;
const MAX_RULE_RETRY_DELAY_MS = 5 * 60_000;

/** When to run a step again whose script was stopped, or whose webhook was unavailable, in epoch ms. */
export function computeRuleRetryTime({ observedAt }: Task, now: number): number {
  return now + clamp((now - observedAt) / 2, MIN_RULE_RETRY_DELAY_MS, MAX_RULE_RETRY_DELAY_MS);
}
