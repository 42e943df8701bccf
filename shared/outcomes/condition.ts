import type { Condition } from "../api/conditions.ts";

/** Keeps an event within EventBridge's size limit, whatever the length of a condition's message. */
export const MAX_MESSAGE_LENGTH = 4096;

/** The fields of an outcome's `detail` that come from `condition`. */
export function getConditionDetails(condition: Condition): { since?: string; reason: string; message: string } {
  const { lastTransitionTime: since, reason = "Unknown", message = "" } = condition;
  return { since, reason, message: message.slice(0, MAX_MESSAGE_LENGTH) };
}
