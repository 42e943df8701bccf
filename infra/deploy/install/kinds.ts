import { clusterResourceBindings, resourceBindings } from "../../../shared/api/binding.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { etcdPlacements } from "../../../shared/api/etcd-placement.ts";
import { interpreterCustomizations, interpreterWebhookConfigurations } from "../../../shared/api/interpreters.ts";
import {
  clusterOverridePolicies,
  clusterPropagationPolicies,
  clusterTaintPolicies,
  overridePolicies,
  propagationPolicies,
} from "../../../shared/api/policies.ts";
import type { ResourceType } from "../../../shared/api/resource-type.ts";
import { clusterRolloutPolicies, rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { works } from "../../../shared/api/work.ts";
import { clusterWorkloadRevisions, workloadRevisions } from "../../../shared/api/workload-revision.ts";
import { clusterWorkloadRollouts, workloadRollouts } from "../../../shared/api/workload-rollout.ts";

/** A kind that `install` defines, and how kubectl shows it. */
export interface InstalledKind {
  type: ResourceType;
  shortName?: string;
  /** JSONPaths by column heading. */
  columns?: Record<string, string>;
}

const buildConditionPath = (type: string): string => `.status.conditions[?(@.type=="${type}")].status`;

const bindingColumns = { Scheduled: buildConditionPath("Scheduled"), FullyApplied: buildConditionPath("FullyApplied") };
const policyColumns = { "Conflict-Resolution": ".spec.conflictResolution", Priority: ".spec.priority" };
const rolloutPolicyColumns = {
  Deadline: ".spec.progressDeadline",
  "On-Failure": ".spec.onFailure",
  Priority: ".spec.priority",
};
const rolloutColumns = { Revision: ".status.revision.number", Phase: ".status.phase", Stage: ".status.stage" };

export const installedKinds: InstalledKind[] = [
  {
    type: clusters,
    columns: { Version: ".status.kubernetesVersion", Mode: ".spec.syncMode", Ready: buildConditionPath("Ready") },
  },
  { type: resourceBindings, shortName: "rb", columns: bindingColumns },
  { type: clusterResourceBindings, shortName: "crb", columns: bindingColumns },
  {
    type: works,
    shortName: "wk",
    columns: {
      "Workload-Kind": ".spec.workload.manifests[*].kind",
      Applied: buildConditionPath("Applied"),
      Suspended: ".spec.suspendDispatching",
    },
  },
  { type: propagationPolicies, shortName: "pp", columns: policyColumns },
  { type: clusterPropagationPolicies, shortName: "cpp", columns: policyColumns },
  { type: overridePolicies, shortName: "op" },
  { type: clusterOverridePolicies, shortName: "cop" },
  { type: clusterTaintPolicies },
  { type: rolloutPolicies, columns: rolloutPolicyColumns },
  { type: clusterRolloutPolicies, columns: rolloutPolicyColumns },
  { type: workloadRollouts, columns: rolloutColumns },
  { type: clusterWorkloadRollouts, columns: rolloutColumns },
  { type: workloadRevisions },
  { type: clusterWorkloadRevisions },
  // karmada-agent applies no Work until it has listed these two kinds.
  {
    type: interpreterCustomizations,
    shortName: "ric",
    columns: { "Target-API-Version": ".spec.target.apiVersion", "Target-Kind": ".spec.target.kind" },
  },
  { type: interpreterWebhookConfigurations },
  {
    type: etcdPlacements,
    columns: {
      Replicas: ".spec.replicas",
      Nodes: ".status.availableNodes",
      "Fault-Tolerance": ".status.faultTolerance",
      Available: buildConditionPath("Available"),
      Degraded: buildConditionPath("Degraded"),
    },
  },
];
