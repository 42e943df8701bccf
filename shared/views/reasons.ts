import type { Condition } from "../api/conditions.ts";
import { formatTimestamp } from "../api/meta.ts";
import { formatNames } from "../text/format-list.ts";

/** Why a workload is not placed, or what it waits for. A `message` is the text that a function stores or would store. */
export type Reason =
  | { code: "AwaitingEdit" | "Skipped" }
  | { code: "AwaitingOverride"; overrideName: string }
  | { code: "InvalidPolicy"; policyName: string }
  | { code: "NoPolicy"; internalObject?: string }
  | { code: "Malformed"; validationError: string }
  | { code: "NameConflict" | "NotScheduled" | "Stranded" | "Blocked"; message: string }
  | { code: "Uninterpreted" | "UnknownReplicas" | "ReplicasNotDivided"; message: string }
  | { code: "Unschedulable"; condition: Condition }
  | { code: "AccessDenied"; cluster: string; condition: Condition }
  /** `deadline` is in epoch ms, and is absent once the toleration has expired. */
  | { code: "EvictionDue"; cluster: string; deadline?: number }
  | { code: "AwaitingFirstRun"; waitingClusters: string[]; firstCluster?: string }
  | { code: "StatusIssue"; type: string; message: string };

function getLabel(reason: Reason): string | undefined {
  if ("condition" in reason) return reason.condition.reason;
  return reason.code === "StatusIssue" ? reason.type : reason.code;
}

function getMessage(reason: Reason): string | undefined {
  switch (reason.code) {
    case "AwaitingEdit":
      return "its policy is Lazy, and takes effect at the template's next edit";
    case "Skipped":
      return "its namespace or kind is never propagated";
    case "AwaitingOverride":
      return `its policy depends on the override policy ${reason.overrideName}, which does not exist`;
    case "InvalidPolicy":
      return `its policy ${reason.policyName} is invalid`;
    case "NoPolicy":
      return reason.internalObject
        ? `it is ${reason.internalObject}, which a policy selects only by name, and none names it`
        : "no policy selects it";
    case "Malformed":
      return reason.validationError;
    case "Unschedulable":
      return reason.condition.message;
    case "AccessDenied":
      return `${reason.cluster}: ${reason.condition.message}`;
    case "EvictionDue": {
      const { cluster, deadline } = reason;
      const timing = deadline ? `its toleration ends at ${formatTimestamp(deadline)}` : "it waits for its turn";
      return `${cluster} has a NoExecute taint, and ${timing}`;
    }
    case "AwaitingFirstRun": {
      const { waitingClusters, firstCluster = "one accessible cluster" } = reason;
      return `it starts on ${formatNames(waitingClusters)} once it has succeeded on ${firstCluster}`;
    }
    default:
      return reason.message;
  }
}

/** `Label: message`, as `plan` and `explain` print it. */
export function formatReason(reason: Reason): string {
  return `${getLabel(reason)}: ${getMessage(reason)}`;
}
