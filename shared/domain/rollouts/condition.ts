import { type Condition, removeCondition, setCondition } from "../../api/conditions.ts";
import type { RolloutStatus } from "../../api/workload-rollout.ts";
import { formatNames } from "../../text/format-list.ts";
import { ROLLED_OUT_CONDITION } from "../bindings/rollout-state.ts";

function describeWait({ wait, policyError }: RolloutStatus): string {
  const names = formatNames(wait?.clusters ?? []);
  switch (wait?.reason) {
    case "Approval":
      return "waits for approval";
    case "Soak":
      return `soaks on ${names} until ${wait.until}`;
    case "Health":
      return `waits for ${names} to be Healthy`;
    case "NoPods":
      return `waits for pods on ${names}: a workload that is paused or runs no pod proves nothing`;
    case "EarlierStageUnhealthy":
      return `waits for ${names}, in an earlier stage, to be Healthy again`;
    case "Unavailable":
      return "waits for one of its clusters to be available";
    case "InvalidPolicy":
      return `is held by an invalid policy: ${policyError}`;
    default:
      return "waits for the workload to be scheduled";
  }
}

function describeFailure({ phase, revision: { failure } }: RolloutStatus): string {
  if (failure?.reason === "StateLost") return "is paused, since its progress was deleted: retry or promote it";
  const cause =
    failure?.reason === "Aborted"
      ? "was aborted"
      : `was not Healthy on ${formatNames(failure?.clusters ?? [])} within progressDeadline`;
  return `${cause}, and is ${phase === "RolledBack" ? "rolled back" : "paused"}`;
}

export function describeRollout(status: RolloutStatus): string {
  const { phase, stage, revision, unavailableClusters = [] } = status;
  const isComplete = phase === "Complete";
  const subject = `Revision ${revision.number}${stage ? `, in stage ${stage},` : ""}`;
  const state = isComplete ? "is complete" : revision.failure ? describeFailure(status) : describeWait(status);
  const unavailable = unavailableClusters.length ? `; not Ready or suspended: ${formatNames(unavailableClusters)}` : "";
  return `${subject} ${state}${unavailable}`;
}

function buildRolloutCondition(status: RolloutStatus): Condition {
  const conditionStatus = status.phase === "Complete" ? "True" : "False";
  return {
    type: ROLLED_OUT_CONDITION,
    status: conditionStatus,
    reason: status.phase,
    message: describeRollout(status),
  };
}

export function setRolloutCondition(
  conditions: Condition[] | undefined,
  status: RolloutStatus | undefined,
  now: number,
): Condition[] {
  return status
    ? setCondition(conditions, buildRolloutCondition(status), now)
    : removeCondition(conditions, ROLLED_OUT_CONDITION);
}
