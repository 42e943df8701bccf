/** How a rollout interacts with a workload's ConfigMaps, Secrets and other dependencies. */

import { compact, uniq } from "es-toolkit";
import * as z from "zod";
import type { ObjectRef } from "../../api/meta.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import type { Health, Work } from "../../api/work.ts";
import type { RolloutStatus } from "../../api/workload-rollout.ts";
import { isJobOrPod } from "../bindings/job-traits.ts";
import { isSuspended } from "../bindings/suspension.ts";
import { getLeavingState } from "../bindings/work-state.ts";
import { getManifests, getReportedHealth } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../interpreters/operations.ts";
import { getManifestHealth } from "../members/work-health.ts";
import { getDigestKey, isSecret } from "../propagation/digest-key.ts";
import type { DependencyState } from "../rendering/dependency-wait.ts";
import { buildRevisionContent, computeRevisionDigest } from "./content.ts";
import { getWorkDigest } from "./observe.ts";
import { getClusterDigest } from "./revisions.ts";
import type { TargetState } from "./targets.ts";

/** A soak that ends within this time still delays the pod templates that depend on the revision. */
const MAX_AWAITED_SOAK_MS = 60_000;

/** On a Work: the bindings of the staged dependencies that its health is proof for. Only such a Work triggers them. */
export const stagedDependenciesRecord = defineAnnotationRecord("flotilla.dev/staged-dependencies", z.array(z.string()));

export function isConfigMapOrSecret({ apiVersion, kind }: Pick<ObjectRef, "apiVersion" | "kind">): boolean {
  return apiVersion === "v1" && (kind === "ConfigMap" || kind === "Secret");
}

/** The stable revision, which a failover or a rollback may send anywhere, and the superseded ones that clusters keep. */
export function listFallbackDigests({ stableDigest, clusters = [], revision }: RolloutStatus): string[] {
  const supersededDigests = clusters.map(({ digest }) => digest).filter((digest) => digest !== revision.digest);
  return uniq(compact([stableDigest, ...supersededDigests])).sort();
}

/** Whether the next clusters start soon with no command. Any other wait may outlast a dependent's `progressDeadline`. */
function isAdvancing({ revision, wait }: RolloutStatus, now: number): boolean {
  if (revision.result) return false;
  return wait?.reason === "Health" || Date.parse(wait?.until ?? "") - now <= MAX_AWAITED_SOAK_MS;
}

/**
 * Undefined if `status` assigns the cluster the dependency's template, or has not observed that template. A pod template
 * that `isRestored`, as in a rollback, needs no newer revision of the dependency than the cluster's.
 */
export function computeStagedState(
  { interpreter, template, overrides, cluster, work }: DependencyState,
  status: RolloutStatus,
  { isRestored, now }: { isRestored?: boolean; now: number },
): DependencyState["stagedState"] {
  const assignedDigest = getClusterDigest(status, cluster.metadata.name);
  if (assignedDigest === status.revision.digest || (isSecret(template) && !getDigestKey(template))) return undefined;
  const liveDigest = computeRevisionDigest(interpreter, buildRevisionContent(template, overrides), template);
  if (liveDigest !== status.revision.digest) return undefined;
  if (!isRestored && isAdvancing(status, now)) return "Imminent";
  if (!assignedDigest) return "Unassigned";
  return work && getWorkDigest(work) === assignedDigest ? "Rendered" : "Unrendered";
}

/** Whether `work` runs long-lived pods that name `dependency`. A Work for which the rule fails may name any. */
export function isDependentWork(interpreter: Interpreter, work: Work, dependency: ObjectRef): boolean {
  const manifests = getManifests(work).filter(
    (manifest) => interpreter.hasHealthRule(manifest) && !isJobOrPod(manifest),
  );
  if (manifests.length === 0 || getLeavingState(work)) return false;
  const dependencies = catchRuleError(() => interpreter.getDependencies(...manifests));
  if (dependencies instanceof RuleError) return true;
  return dependencies.some(({ kind, name }) => kind === dependency.kind && name === dependency.name);
}

/** `target` with the worst of its own health and that of `dependentWorks`, which are on its cluster. */
export function applyDependentHealth(
  interpreter: Interpreter,
  target: TargetState,
  dependentWorks: readonly Work[],
): TargetState {
  if (!target.work) return target;
  // A suspended member object keeps running its last manifest, whose health is the one that is reported.
  const getHealth = (work: Work): Health =>
    isSuspended(work) ? getReportedHealth(work) : getManifestHealth(interpreter, work);
  const healthValues = [target.work.health, ...dependentWorks.map(getHealth)];
  const health = (["Unhealthy", "Unknown"] as const).find((value) => healthValues.includes(value)) ?? "Healthy";
  return { ...target, work: { ...target.work, health } };
}
