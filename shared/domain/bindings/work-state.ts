import { difference, union } from "es-toolkit";
import * as z from "zod";
import type { KubeObject } from "../../api/meta.ts";
import { defineAnnotationRecord, setAnnotation } from "../../api/records.ts";
import type { Work } from "../../api/work.ts";
import { setPathValue } from "../../json/tree.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { workRun } from "./job-progress.ts";
import { getReferences, hasCustomDependencyRule, type ObjectKey } from "./references.ts";
import { getManifests, getReflectedStatus, isApplied } from "./works.ts";

/** On a Work whose cluster is no longer a target, once the replacement no longer blocks its deletion. */
export const LEAVING_LABEL = "flotilla.dev/leaving";
/**
 * `Pending` waits for other objects on the cluster, and `Deferred` for the cluster to recover. `RetainedByMember` is
 * based on the live member object.
 */
export type LeavingState = "Pending" | "Deferred" | "Retained" | "RetainedByMember";

/** On a Work: its manifest's namespace, or one of the two values below, which no namespace can have. */
export const USAGE_SCOPE_LABEL = "flotilla.dev/usage-scope";
export const CLUSTER_SCOPE = "Cluster";
/** For a manifest that refers to nothing, so that finding an object's users reads no large Secret or CRD. */
export const NO_SCOPE = "None";
const KINDS_WITHOUT_REFERENCES = ["ConfigMap", "Secret", "Namespace", "CustomResourceDefinition"];

/** On a Pull member's Work whose `preserveResourcesOnDeletion` is set by Flotilla rather than by its policy. */
const AGENT_GUARD = "flotilla.dev/agent-guard";

/** On a Work: dependencies of earlier manifests, which pods created from those manifests may still use. */
const formerDependenciesRecord = defineAnnotationRecord("flotilla.dev/former-needs", z.array(z.string()));
const MAX_FORMER_DEPENDENCIES = 200;

export function getLeavingState({ metadata }: KubeObject): LeavingState | undefined {
  return metadata.labels?.[LEAVING_LABEL] as LeavingState | undefined;
}

export function isRetained(work: KubeObject): boolean {
  return getLeavingState(work)?.startsWith("Retained") ?? false;
}

export function setLeavingState(work: Work, state: LeavingState | undefined): Work {
  return setPathValue(work, ["metadata", "labels", LEAVING_LABEL], state);
}

/** karmada-agent deletes the member object of a deleted Work unless `preserveResourcesOnDeletion` is set. */
export function addAgentGuard(work: Work): Work {
  if (work.spec.preserveResourcesOnDeletion) return work;
  return setAnnotation(setPathValue(work, ["spec", "preserveResourcesOnDeletion"], true), AGENT_GUARD, "true");
}

export function removeAgentGuard(work: Work): Work {
  if (!work.metadata.annotations?.[AGENT_GUARD]) return work;
  return setAnnotation(setPathValue(work, ["spec", "preserveResourcesOnDeletion"], false), AGENT_GUARD, undefined);
}

export function isWorkFinished(interpreter: Interpreter, work: Work): boolean {
  const [[manifest], run] = [getManifests(work), workRun.read(work)];
  // A restored Work has no status, and a later attempt's may be that of the previous member object.
  if (run) return Boolean(run.finished);
  return manifest !== undefined && interpreter.isFinished(manifest, getReflectedStatus(work));
}

/** Whether the member may still run pods from an earlier manifest. */
function hasOutdatedPods(interpreter: Interpreter, work: Work): boolean {
  if (!isApplied(interpreter, work)) return true;
  const [[manifest], status = {}] = [getManifests(work), getReflectedStatus(work)];
  // A CronJob's active Jobs keep the template that they were created from.
  if (Array.isArray(status.active) && status.active.length > 0) return true;
  const { available = 0, outdated = 0 } = (manifest && interpreter.countPods(manifest, status)) ?? {};
  return outdated > 0 || (available > 0 && Number(status.observedGeneration ?? 0) < Number(status.generation ?? 0));
}

export function listFormerDependencies(interpreter: Interpreter, work: Work): ObjectKey[] {
  const recordedKeys = formerDependenciesRecord.read(work);
  return recordedKeys && hasOutdatedPods(interpreter, work) ? recordedKeys : [];
}

/** Changes when an edit removes a dependency, and again when the last pod from before that edit is deleted. */
export function getFormerDependencyState(interpreter: Interpreter, work: Work): unknown {
  return [work.metadata.annotations?.[formerDependenciesRecord.key], listFormerDependencies(interpreter, work).length];
}

const listDependencyKeys = (interpreter: Interpreter, work: Work): ObjectKey[] =>
  getManifests(work).flatMap((manifest) => getReferences(interpreter, manifest).dependencyKeys);

function getUsageScope(interpreter: Interpreter, manifest: KubeObject): string {
  // A custom rule may name an object of any namespace.
  if (hasCustomDependencyRule(interpreter, manifest)) return CLUSTER_SCOPE;
  const { kind, metadata } = manifest;
  return KINDS_WITHOUT_REFERENCES.includes(kind) ? NO_SCOPE : metadata.namespace || CLUSTER_SCOPE;
}

/** `rendered`, a target's Work, with the labels and annotations that the deletion rules read. */
export function setUsageState(interpreter: Interpreter, rendered: Work, existing: Work | undefined): Work {
  const [manifest] = getManifests(rendered);
  const scope = manifest && getUsageScope(interpreter, manifest);
  const work = setPathValue(setLeavingState(rendered, undefined), ["metadata", "labels", USAGE_SCOPE_LABEL], scope);
  if (!existing || scope === NO_SCOPE) return work;
  const dependencyKeys = listDependencyKeys(interpreter, work);
  const removedKeys = difference(listDependencyKeys(interpreter, existing), dependencyKeys);
  if (removedKeys.length === 0) return work;
  return formerDependenciesRecord.write(
    work,
    union(difference(listFormerDependencies(interpreter, existing), dependencyKeys), removedKeys).slice(
      -MAX_FORMER_DEPENDENCIES,
    ),
  );
}
