import { pick } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { getRef, type KubeObject, type ObjectRef } from "../../api/meta.ts";
import { clusterPropagationPolicies, propagationPolicies } from "../../api/policies.ts";
import { applyPolicyDefaults } from "../../domain/admission/propagation-policy.ts";
import { isRunOpen, jobProgress, listWaitingClusters, type Run } from "../../domain/bindings/job-progress.ts";
import { getRunMode, type RunMode } from "../../domain/bindings/job-traits.ts";
import { findAccessDenial } from "../../domain/clusters/access-denial.ts";
import { listTaintEvictions } from "../../domain/eviction/pending.ts";
import {
  getReplicasByCluster,
  type ReplicasByCluster,
  type SimulationContext,
  simulateConvergence,
} from "../../domain/eviction/simulation.ts";
import { DELETION_REASONS, type DeletionDecision } from "../../domain/migration/decision.ts";
import { getClaim, getPolicyType } from "../../domain/propagation/claim-metadata.ts";
import { rankPolicies } from "../../domain/propagation/policy-ranking.ts";
import {
  type AttemptReport,
  decide,
  getStrategy,
  isReschedulePending,
  type Strategy,
} from "../../domain/scheduling/library/index.ts";
import { isSameJson } from "../../json/digest.ts";
import type { Inventory } from "../inventory.ts";
import { computePlanResult } from "../plan/result.ts";
import { type BoundTemplate, getPolicyReason } from "../plan/workloads.ts";
import type { Reason } from "../reasons.ts";
import type { RolloutProgress } from "../rollout/progress.ts";
import { addBlockerNames } from "../sources/deletion-decisions.ts";
import { listStatusIssues, type StatusIssue } from "../status/issues.ts";
import { type ExplainedOrigin, getExplainedOrigin, getUndividedReason, type HealthReport } from "./kind-rules.ts";

/** The output of `explain`: the reasons for one workload's placement. */
export interface Explanation {
  workload: ObjectRef;
  replicas?: number;
  strategy?: Strategy;
  /** The rules that read its replicas and judge its health. An absent one means that the kind has none. */
  rules: { replicas?: ExplainedOrigin; health?: ExplainedOrigin };
  /** Why each target gets all replicas, although its placement divides them. */
  undividedReason?: string;
  /** Its applied member objects that are not Healthy. */
  unhealthy: HealthReport[];
  /** The policy that has claimed it. */
  policy?: ObjectRef;
  /** The other policies that select it. */
  losers: { policy: ObjectRef; why: string }[];
  /** The bindings that require it as a dependency. */
  requiredBy: string[];
  /** For a Job or Pod whose annotations replace the strategy. */
  runMode?: RunMode;
  /** For a Job or Pod: the latest run on each cluster. */
  runs?: Pick<Run, "cluster" | "state" | "succeeded" | "completions">[];
  /** The replicas by cluster now (`current`), and after the control loops converge (`settled`). */
  current: ReplicasByCluster;
  settled: ReplicasByCluster;
  /** One for each affinity term that is tried. */
  attempts: AttemptReport[];
  waitsFor: Reason[];
  /** Absent if it is not staged, or if its rollout is not readable. */
  rollout?: RolloutProgress;
  /** Its member objects on former targets. */
  oldCopies: OldMemberObject[];
}

interface OldMemberObject extends Pick<DeletionDecision, "cluster" | "action" | "reason"> {
  message: string;
  blockedBy?: ObjectRef;
}

function describeDecision(decision: DeletionDecision): OldMemberObject {
  const { cluster, action, reason } = decision;
  const message = decision.action === "delete" ? DELETION_REASONS[decision.reason] : decision.message;
  return { cluster, action, reason, message, blockedBy: decision.action === "keep" ? decision.blockedBy : undefined };
}

function explainClaim(
  inventory: Inventory,
  { ref, policyMatch, stored }: BoundTemplate,
): Pick<Explanation, "policy" | "losers"> {
  const template = inventory.find(ref);
  if (!template) {
    const claim = stored && getClaim(stored);
    const { apiVersion, kind } = getPolicyType(claim?.namespace);
    return { policy: claim && { apiVersion, kind, namespace: claim.namespace, name: claim.name }, losers: [] };
  }
  const claimingPolicy: KubeObject | undefined =
    policyMatch && "policy" in policyMatch ? policyMatch.policy : undefined;
  const policies = [propagationPolicies, clusterPropagationPolicies].flatMap(
    (type) => inventory.getCollection(type).items,
  );
  const { winner, losers } = rankPolicies(template, policies);
  const laterPolicies =
    claimingPolicy && winner
      ? [{ policy: winner, reason: `it ranks higher, but ${claimingPolicy.metadata.name} claimed first` }]
      : [];
  const otherPolicies = [...laterPolicies, ...losers].filter(({ policy }) => policy !== claimingPolicy);
  return {
    policy: claimingPolicy && getRef(claimingPolicy),
    losers: otherPolicies.map(({ policy, reason }) => ({ policy: getRef(policy), why: reason })),
  };
}

function listEvictionReasons(binding: Binding, { fleet, settings, now }: SimulationContext): Reason[] {
  return listTaintEvictions(binding, (name) => fleet.find(name)?.cluster, settings).map(({ cluster, dueAt }) => ({
    code: "EvictionDue",
    cluster: cluster.metadata.name,
    deadline: dueAt > now ? dueAt : undefined,
  }));
}

function listHookReasons(binding: Binding): Reason[] {
  const progress = jobProgress.read(binding);
  const waitingClusters = listWaitingClusters(binding, progress);
  if (waitingClusters.length === 0) return [];
  return [{ code: "AwaitingFirstRun", waitingClusters, firstCluster: progress?.runs.find(isRunOpen)?.cluster }];
}

/** Whether the stored binding already has, as `issue`, what the simulation predicts as `reason`. */
function isSameIssue(reason: Reason, { concern: type, message }: StatusIssue): boolean {
  if (reason.code === "Unschedulable") return type === "Unschedulable" && message === reason.condition.message;
  if (reason.code === "Stranded") return type === "Stranded" && message === reason.message;
  // A failed `ReviseReplica` is stored as part of the `Rendered` condition's message.
  if (reason.code === "Uninterpreted")
    return (type === "Invalid" || type === "NotApplied") && message.includes(reason.message);
  return reason.code === "NotScheduled" && type === "Pending" && message === reason.message;
}

/** Covers its current targets, and the clusters that only `TaintToleration` rejects. */
function listAccessReasons(
  binding: Binding,
  attempts: readonly AttemptReport[],
  { fleet }: SimulationContext,
): Reason[] {
  const candidates = attempts
    .flatMap(({ clusters }) => clusters)
    .filter(({ verdicts }) => verdicts.every(({ fits, plugin }) => fits || plugin === "TaintToleration"));
  const names = new Set([...(binding.spec.clusters ?? []), ...candidates].map(({ name }) => name));
  return [...names].flatMap((name): Reason[] => {
    const denial = findAccessDenial(fleet.find(name)?.cluster);
    return denial ? [{ code: "AccessDenied", cluster: name, condition: denial }] : [];
  });
}

export function buildExplanation(
  workload: BoundTemplate,
  inventory: Inventory,
  context: SimulationContext,
  decisions: readonly DeletionDecision[],
  healthReports: HealthReport[],
): Explanation {
  const { ref, stored, binding, unboundReason, policyMatch } = workload;
  const requiredBy = stored?.spec.requiredBy ?? [];
  const oldMemberObjects = decisions.filter(({ work }) => work).map(describeDecision);
  const issues = (stored ? listStatusIssues(addBlockerNames(stored, decisions, context.now), context.now) : []).filter(
    ({ concern: issueType }) => issueType !== "Retained" || oldMemberObjects.length === 0,
  );
  const issueReasons = issues.map(
    ({ concern: issueType, message }): Reason => ({ code: "StatusIssue", type: issueType, message }),
  );
  const baseFields = {
    workload: ref,
    rules: {
      replicas: getExplainedOrigin(inventory.rules, ref, "InterpretReplica"),
      health: getExplainedOrigin(inventory.rules, ref, "InterpretHealth"),
    },
    unhealthy: healthReports,
    ...explainClaim(inventory, workload),
    requiredBy: requiredBy.map(({ name }) => name),
    runs:
      stored &&
      jobProgress.read(stored)?.runs.map((run) => pick(run, ["cluster", "state", "succeeded", "completions"])),
    oldCopies: oldMemberObjects,
  };
  if (!binding || unboundReason) {
    const parentTargets = Object.fromEntries(
      requiredBy.flatMap(({ clusters = [] }) => clusters.map(({ name }) => [name, 0])),
    );
    const waitsFor = [
      ...(unboundReason && (requiredBy.length === 0 || unboundReason.code === "UnknownReplicas")
        ? [unboundReason]
        : []),
      ...issueReasons,
    ];
    const targets = unboundReason?.code === "UnknownReplicas" ? getReplicasByCluster(stored) : parentTargets;
    return { ...baseFields, current: targets, settled: targets, attempts: [], waitsFor };
  }

  const { binding: converged, decision } = simulateConvergence(binding, context);
  const latestDecision =
    decision ?? decide(converged, context.fleet, context.settings, { fresh: isReschedulePending(converged) });
  const attempts = latestDecision.explain();
  const { reason } = computePlanResult(converged, context);
  const isDeferred =
    policyMatch?.type === "governed" &&
    policyMatch.policy.spec.activationPreference === "Lazy" &&
    !isSameJson(binding.spec.placement, applyPolicyDefaults(policyMatch.policy).spec.placement);
  const isPolicyPending =
    policyMatch && (isDeferred || policyMatch.type === "waiting" || policyMatch.type === "frozen");
  return {
    ...baseFields,
    replicas: binding.spec.replicas,
    strategy: getStrategy(binding.spec.placement),
    undividedReason: getUndividedReason(binding),
    runMode: getRunMode(binding),
    current: getReplicasByCluster(stored),
    settled: getReplicasByCluster(converged),
    attempts,
    waitsFor: [
      ...(isPolicyPending ? [getPolicyReason(policyMatch)] : []),
      ...issueReasons,
      ...listHookReasons(binding),
      ...listAccessReasons(binding, attempts, context),
      ...listEvictionReasons(binding, context),
      ...(reason && reason.code !== "ReplicasNotDivided" && !issues.some((issue) => isSameIssue(reason, issue))
        ? [reason]
        : []),
    ],
  };
}
