import type { Binding } from "../../api/binding.ts";
import { getCondition } from "../../api/conditions.ts";
import { UNINTERPRETED } from "../../api/keys.ts";
import { isAwaitingReplacement, MOVING_CONDITION, RETAINED_CONDITION } from "../../domain/bindings/migration-state.ts";
import { ROLLED_OUT_CONDITION } from "../../domain/bindings/rollout-state.ts";
import { getDesiredClusters } from "../../domain/bindings/works.ts";
import { FIELD_CONFLICT, RULE_FAILED } from "../../domain/members/conditions.ts";
import { AWAITING_DEPENDENCY_CONDITION } from "../../domain/rendering/dependency-wait.ts";
import { RENDERED_CONDITION } from "../../domain/rendering/render-condition.ts";
import { isClaimed, whyLeftAlone } from "../../domain/scheduling/reconcile/preconditions.ts";
import { computeStateStartTime, listBindingStates } from "../../domain/status/binding-states.ts";
import { formatNames } from "../../text/format-list.ts";

/** Ordered by descending severity. */
export const STATUS_ISSUE_TYPES = [
  "Unreachable",
  "NotServed",
  "Forbidden",
  "Etcd",
  "Brake",
  "NotReady",
  "NoAccess",
  "Blocked",
  "Held",
  "Unschedulable",
  "Stranded",
  "RolledBack",
  "Paused",
  "Invalid",
  "Ineffective",
  "MissingCRD",
  "Unselected",
  "NotApplied",
  "Conflict",
  "Unhealthy",
  "Token",
  "AwaitingApproval",
  "Unjoining",
  "Evicting",
  "Moving",
  "RollingOut",
  "Suspended",
  "Waiting",
  "Pending",
  "Retained",
] as const;

export interface StatusIssue {
  concern: (typeof STATUS_ISSUE_TYPES)[number];
  message: string;
  since?: string;
}

/** The rollout phases that need an operator. Each is an issue type of its own. */
const STOPPED_PHASES = ["RolledBack", "Paused", "AwaitingApproval"] as const;

function* listConditionIssues(binding: Binding, now: number): Generator<StatusIssue> {
  const getIssues = (type: string, status: string, issueType: StatusIssue["concern"]): StatusIssue[] => {
    const condition = getCondition(binding, type);
    if (condition?.status !== status) return [];
    return [
      { concern: issueType, message: condition.message || condition.reason || "", since: condition.lastTransitionTime },
    ];
  };
  const evictingNames = binding.spec.gracefulEvictionTasks?.map(({ fromCluster }) => fromCluster) ?? [];
  const migrationType = evictingNames.length > 0 ? "Evicting" : "Moving";
  const isBlocked = listBindingStates(binding).some(
    (state) => state.type === "Eviction Held" && computeStateStartTime(state) <= now,
  );
  const [migrationIssue] = getIssues(MOVING_CONDITION, "True", isBlocked ? "Held" : migrationType);
  // Karmada's controllers do not write the `Moving` condition.
  if (migrationIssue || evictingNames.length > 0)
    yield migrationIssue ?? { concern: migrationType, message: `Leaving ${formatNames(evictingNames)}` };
  if (isClaimed(binding)) yield* getIssues("Scheduled", "False", "Unschedulable");
  yield* getIssues("Stranded", "True", "Stranded");
  // An uninterpreted binding has an issue of its own, with the same message.
  if (getDesiredClusters(binding).size > 0 && !binding.metadata.annotations?.[UNINTERPRETED])
    yield* getIssues(RENDERED_CONDITION, "False", "NotApplied");
  const phase = getCondition(binding, ROLLED_OUT_CONDITION)?.reason;
  yield* getIssues(ROLLED_OUT_CONDITION, "False", STOPPED_PHASES.find((each) => each === phase) ?? "RollingOut");
  yield* getIssues(AWAITING_DEPENDENCY_CONDITION, "True", "Waiting");
  yield* getIssues(RULE_FAILED, "True", "Invalid");
  yield* getIssues(FIELD_CONFLICT, "True", "Conflict");
  yield* getIssues(RETAINED_CONDITION, "True", "Retained");
  yield* getIssues("Dispatching", "False", "Suspended");
}

function* listMemberObjectIssues(binding: Binding): Generator<StatusIssue> {
  const [desired, isMigrationActive] = [getDesiredClusters(binding), isAwaitingReplacement(binding)];
  // Nothing acts on the health of an old object that has been replaced.
  const memberStatuses =
    binding.status?.aggregatedStatus?.filter(({ clusterName }) => isMigrationActive || desired.has(clusterName)) ?? [];
  const rejected = memberStatuses.find(({ applied, appliedMessage }) => !applied && appliedMessage);
  if (rejected) yield { concern: "NotApplied", message: `on ${rejected.clusterName}: ${rejected.appliedMessage}` };
  const unhealthy = memberStatuses.filter(({ health }) => health === "Unhealthy").map(({ clusterName }) => clusterName);
  if (unhealthy.length > 0) yield { concern: "Unhealthy", message: `on ${formatNames(unhealthy)}` };
}

/** The pending states and errors in a binding's stored state. */
export function listStatusIssues(binding: Binding, now: number): StatusIssue[] {
  const { metadata, spec } = binding;
  const issues = [...listConditionIssues(binding, now), ...listMemberObjectIssues(binding)];
  const uninterpreted = metadata.annotations?.[UNINTERPRETED];
  if (uninterpreted) issues.push({ concern: "Invalid", message: uninterpreted });
  const scheduled = getCondition(binding, "Scheduled");
  const isPending = !scheduled || (scheduled.status === "False" && !isClaimed(binding));
  if (spec.placement && isPending && !spec.clusters?.length) {
    const message = whyLeftAlone(binding, spec.schedulerName || undefined) ?? "no scheduler has seen it yet";
    issues.push({ concern: "Pending", message, since: metadata.creationTimestamp });
  }
  return issues;
}
