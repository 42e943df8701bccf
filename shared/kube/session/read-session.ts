/** Which cached objects one run of a step may use. All times are those of `performance.now()`. */

/**
 * - `ordered`: no older than any other client's change that the task has seen, in its event or in an earlier read.
 *   A source that is read after its target is then at least as new as the one that the target was derived from.
 * - `recent`: as `ordered`, and confirmed by the server within `MAX_RECENT_AGE_MS`.
 * - `target`: any version, since a write to it is conditional. If nothing is written, the step runs again as `ordered`.
 * - `any`: any version, for an object whose own change runs the step again.
 */
export type CachePolicy = "ordered" | "recent" | "target" | "any";

/** `speculative` accepts every cached object, but then refuses to write. `strict` reads a `target` as `ordered`. */
export type SessionMode = "speculative" | "default" | "strict";

export const MAX_RECENT_AGE_MS = 1000;

export interface Freshness {
  /** When this process received the latest version that another client wrote. Just above 0 if there is none. */
  changedAt: number;
  /** The start of the latest request that returned the object. 0 if only a watch has, since a watch may lag. */
  confirmedAt: number;
}

const isWithinMaxAge = (confirmedAt: number): boolean =>
  confirmedAt > 0 && performance.now() - confirmedAt < MAX_RECENT_AGE_MS;

export class ReadSession {
  readonly mode: SessionMode;
  #latestChangeAt: number;
  #secondLatestChangeAt = 0;
  #hasUnverifiedRead = false;
  #hasAttemptedWrite = false;
  #hasRefusedWrite = false;

  constructor(mode: SessionMode = "default", changedAt = performance.now()) {
    this.mode = mode;
    this.#latestChangeAt = changedAt;
  }

  /** Whether the step's result or error must be discarded, for a run in `strict` mode. */
  get needsRerun(): boolean {
    return this.mode === "speculative" ? this.#hasRefusedWrite : this.#hasUnverifiedRead && !this.#hasAttemptedWrite;
  }

  /** Later reads must be no older than `changedAt`. */
  recordChange(changedAt = performance.now()): void {
    if (changedAt === this.#latestChangeAt) return;
    this.#secondLatestChangeAt = Math.max(this.#secondLatestChangeAt, Math.min(this.#latestChangeAt, changedAt));
    this.#latestChangeAt = Math.max(this.#latestChangeAt, changedAt);
  }

  /** Whether a response to a request that began at `confirmedAt` satisfies the policy `recent`. */
  isRecent(confirmedAt: number): boolean {
    return confirmedAt >= this.#latestChangeAt && isWithinMaxAge(confirmedAt);
  }

  /** Whether the task may use the object. If so, it counts as read. */
  acceptObject({ changedAt, confirmedAt }: Freshness, policy: CachePolicy): boolean {
    // Times are unique, so an equal `changedAt` is the object's own change, which needs no confirmation.
    const isOrdered =
      confirmedAt >= (changedAt === this.#latestChangeAt ? this.#secondLatestChangeAt : this.#latestChangeAt);
    const isVerified = isOrdered && (policy !== "recent" || isWithinMaxAge(confirmedAt));
    if (!isVerified && !this.acceptUnverified(policy)) return false;
    this.recordChange(changedAt);
    return true;
  }

  /** Whether the task may use what the cache cannot prove, such as an object's absence. */
  acceptUnverified(policy: CachePolicy): boolean {
    if (policy === "any") return true;
    const isAccepted =
      this.mode === "speculative" ? !this.#hasAttemptedWrite : this.mode === "default" && policy === "target";
    this.#hasUnverifiedRead ||= isAccepted;
    return isAccepted;
  }

  /** Call it before each write. */
  assertCanWrite(): void {
    this.#hasAttemptedWrite = true;
    this.#hasRefusedWrite = this.mode === "speculative" && this.#hasUnverifiedRead;
    if (this.#hasRefusedWrite) throw new Error("a write requires verified reads");
  }
}
