import type { EventPattern } from "../../shared/runtime/routing.ts";

/** A model of EventBridge's matcher. */
export function matchesPattern(pattern: EventPattern, event: unknown): boolean {
  if (typeof event !== "object" || event === null) return false;
  for (const field in pattern) {
    const expected = pattern[field];
    const actual = (event as Record<string, unknown>)[field];
    if (field === "$or") {
      if (!(expected as EventPattern[]).some((option) => matchesPattern(option, event))) return false;
    } else if (!Array.isArray(expected)) {
      if (!matchesPattern(expected as EventPattern, actual)) return false;
    } else if (!(Array.isArray(actual) ? actual.some((item) => expected.includes(item)) : expected.includes(actual))) {
      return false;
    }
  }
  return true;
}
