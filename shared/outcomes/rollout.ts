import { getRef } from "../api/meta.ts";
import { buildBindingRef } from "../api/names.ts";
import type { RolloutStatus, WorkloadRollout } from "../api/workload-rollout.ts";
import { describeRollout } from "../domain/rollouts/condition.ts";
import { defineField, type WatchedField } from "../runtime/watch.ts";
import { MAX_MESSAGE_LENGTH } from "./condition.ts";
import type { Occurrence } from "./occurrence.ts";

/** False for a revision that ended as it was created: an adopted workload, a return to the stable one, or lost state. */
function hasStarted({ revision, lastPassedStages }: RolloutStatus): boolean {
  if (revision.failure?.reason === "StateLost") return false;
  return revision.result !== "Complete" || revision.endedAt !== revision.startedAt || lastPassedStages !== undefined;
}

/** Undefined unless the revision's completion ends a rollout. */
function getCompletionReason(status: RolloutStatus): "Complete" | "Reverted" | undefined {
  if (status.revision.result !== "Complete") return undefined;
  if (hasStarted(status)) return "Complete";
  return (status.history?.[0]?.result ?? "Complete") === "Complete" ? undefined : "Reverted";
}

/** The field changes with the revision's number, and has no value if `read` returns a falsy one. */
function defineRevisionField(name: string, read: (status: RolloutStatus) => unknown): WatchedField<WorkloadRollout> {
  return defineField(name, ({ status }: WorkloadRollout) => {
    const value = status && read(status);
    return value ? [status.revision.number, value] : undefined;
  });
}

const startedField = defineRevisionField("started", hasStarted);
const stagePassedField = defineRevisionField("stagePassed", ({ lastPassedStages }) => lastPassedStages);
const completedField = defineRevisionField("completed", getCompletionReason);

/** Changes with the ids of `Rollout Awaiting Approval` and `Rollout Failed`. */
export const haltedField = defineRevisionField(
  "halted",
  ({ phase, stage, revision }) => revision.failure ?? (phase === "AwaitingApproval" && stage),
);

/** A later status overwrites the state that each of these announces. */
export const rolloutProgressFields = [startedField, stagePassedField, completedField];

export function* listRolloutOccurrences(rollout: WorkloadRollout): Generator<Occurrence> {
  const { status } = rollout;
  if (!status?.resource) return;
  const { number: revision, startedAt, endedAt, failure } = status.revision;
  const common = {
    subject: status.resource,
    binding: buildBindingRef(rollout.metadata),
    rollout: getRef(rollout),
    revision,
    message: describeRollout(status).slice(0, MAX_MESSAGE_LENGTH),
  };
  if (hasStarted(status)) {
    const detail = { ...common, since: startedAt, reason: "Started", message: `Revision ${revision} has started` };
    yield { type: "Rollout Started", fieldName: startedField.name, identity: revision, detail };
  }
  for (const stage of status.lastPassedStages ?? []) {
    const detail = { ...common, stage, reason: "Passed", message: `Revision ${revision} has passed stage ${stage}` };
    yield { type: "Rollout Stage Passed", fieldName: stagePassedField.name, identity: [revision, stage], detail };
  }
  const { stage, phase } = status;
  if (phase === "AwaitingApproval" && stage) {
    const detail = { ...common, stage, reason: phase };
    yield { type: "Rollout Awaiting Approval", fieldName: haltedField.name, identity: [revision, stage], detail };
  }
  if (failure) {
    const { reason, clusters = [] } = failure;
    const detail = {
      ...common,
      since: endedAt,
      reason,
      stage: failure.stage,
      clusters,
      rolledBack: phase === "RolledBack",
    };
    yield { type: "Rollout Failed", fieldName: haltedField.name, identity: revision, detail };
  }
  const reason = getCompletionReason(status);
  if (reason) {
    const detail = { ...common, since: endedAt, reason };
    yield { type: "Rollout Completed", fieldName: completedField.name, identity: revision, detail };
  }
}
