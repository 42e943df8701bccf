import type { Binding } from "../../api/binding.ts";
import type { ObjectRef } from "../../api/meta.ts";
import { getTemplateRef } from "../../domain/bindings/ownership.ts";
import { getDivisionWarning } from "../../domain/bindings/replica-rule.ts";
import { getReplicasByCluster, type ReplicasByCluster } from "../../domain/eviction/simulation.ts";
import { computeStateStartTime, listBindingStates } from "../../domain/status/binding-states.ts";
import { listStatusIssues, type StatusIssue } from "./issues.ts";

export interface WorkloadRow extends ObjectRef {
  clusters: ReplicasByCluster;
  /** How many of its clusters report it Healthy. */
  healthy: number;
}

/** What one version of a binding adds to the report. */
export interface BindingSummary {
  /** Absent for a dependency, which has no targets of its own. */
  workload?: WorkloadRow;
  issues: (StatusIssue & { object: ObjectRef })[];
  /** When (epoch ms) the next grace period ends, which may change `issues`. */
  expiresAt: number;
}

const summaries = new WeakMap<Binding, BindingSummary>();

function buildWorkloadRow(binding: Binding): WorkloadRow {
  const targets = getReplicasByCluster(binding);
  const memberStatuses = binding.status?.aggregatedStatus ?? [];
  const healthy = memberStatuses.filter(
    ({ clusterName, health }) => health === "Healthy" && Object.hasOwn(targets, clusterName),
  );
  return { ...getTemplateRef(binding), clusters: targets, healthy: healthy.length };
}

/** Cached by the identity of `binding`, so that `status --watch` evaluates only the bindings that have changed. */
export function getBindingSummary(binding: Binding, now: number): BindingSummary {
  const cached = summaries.get(binding);
  if (cached && now < cached.expiresAt) return cached;
  const { placement, clusters } = binding.spec;
  const startTimes = listBindingStates(binding).map(computeStateStartTime);
  const divisionWarning = getDivisionWarning(binding);
  const issues = listStatusIssues(binding, now);
  if (divisionWarning) issues.push({ concern: "Ineffective", message: divisionWarning.message });
  const summary = {
    workload: placement || clusters?.length ? buildWorkloadRow(binding) : undefined,
    issues: issues.map((issue) => ({ ...issue, object: getTemplateRef(binding) })),
    expiresAt: Math.min(...startTimes.filter((startTime) => startTime > now)),
  };
  summaries.set(binding, summary);
  return summary;
}
