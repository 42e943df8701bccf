import type { RuleErrorReason } from "../domain/interpreters/operations.ts";

/** A failure that a script caused, as opposed to a defect of the sandbox. */
export class ScriptError extends Error {
  readonly reason: RuleErrorReason;

  constructor(reason: RuleErrorReason, message: string) {
    super(message);
    this.reason = reason;
  }
}
