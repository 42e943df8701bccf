import type { RolloutCommands, RolloutStatus } from "../../api/workload-rollout.ts";

export type RolloutVerb = "approve" | "abort" | "retry" | "promote";

/** The merge patch of a rollout's `spec` for `verb`, or why `verb` does not apply to `status`. */
export function buildCommandPatch(
  verb: RolloutVerb,
  { phase, stage, revision: { number, result, failure } }: RolloutStatus,
  commands: RolloutCommands = {},
): { patch: RolloutCommands } | { rejection: string } {
  if (result === "Complete") return { rejection: "is complete; `flotilla rollout undo` returns to an earlier one" };
  switch (verb) {
    case "approve":
      return phase === "AwaitingApproval" && stage
        ? { patch: { approvedRevisions: { [stage]: number } } }
        : { rejection: `waits for no approval: it is ${phase}` };
    case "abort":
      return { patch: { abortedRevision: number } };
    case "retry":
      return result === "Failed" ? { patch: { retriedRevision: number } } : { rejection: "has not failed" };
    case "promote":
      // `abortedRevision` overrides a promotion even if the revision failed for another reason.
      return failure?.reason === "Aborted" || commands.abortedRevision === number
        ? { rejection: "was aborted; retry it first" }
        : { patch: { promotedRevision: number } };
  }
}
