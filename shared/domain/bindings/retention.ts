import type { Binding } from "../../api/binding.ts";
import { INTERNAL_OBJECT, RECLAIM_POLICY } from "../../api/keys.ts";
import { getGroup, type KubeObject } from "../../api/meta.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { type DeletionTrigger, hasDeletePolicy, hasStorageRequest } from "../interpreters/parts/volume-claims.ts";
import { findBundledRules } from "../interpreters/projects/index.ts";
import { describeInternalObject } from "../matching/internal-objects.ts";

/** Why a migration retains a member object. */
export interface Retention {
  reason: "HoldsData" | "OwnsVolumeClaims" | "CustomResource" | "RetainedByMember" | "ReclaimPolicy" | "InternalObject";
  message: string;
}

/** What deleting an object of each kind would destroy, by API group and kind. */
const DATA_KINDS = new Map([
  ["/PersistentVolumeClaim", "it holds a volume's contents"],
  ["/PersistentVolume", "it holds a volume's contents"],
  ["snapshot.storage.k8s.io/VolumeSnapshot", "it holds a snapshot"],
  ["snapshot.storage.k8s.io/VolumeSnapshotContent", "it holds a snapshot"],
  ["/Namespace", "deleting it would delete everything in it"],
  ["apiextensions.k8s.io/CustomResourceDefinition", "deleting it would delete every object of its kind"],
]);

export const MEMBER_RETENTION: Retention = {
  reason: "RetainedByMember",
  message: "on the member it has a finalizer or owns PersistentVolumeClaims",
};

const getReclaimPolicy = ({ metadata }: Binding): string | undefined => metadata.annotations?.[RECLAIM_POLICY];

/** Whether the reclaim policy allows a migration to delete the object's data. */
export function isReclaimable(binding: Binding): boolean {
  return getReclaimPolicy(binding) === "Delete";
}

/** Whether the controller of `manifest` deletes its PersistentVolumeClaims on `trigger`, or may do so. */
export function isDeletingVolumeClaims(manifest: KubeObject, trigger: DeletionTrigger): boolean {
  if (isBuiltIn(manifest)) return hasDeletePolicy(manifest.spec, trigger);
  const rules = findBundledRules(manifest);
  if (rules) return rules.isDeletingVolumeClaims?.(manifest, trigger) ?? false;
  // Before a deletion, the member shows whether the object owns volumes. Nothing shows what a scale-down would delete.
  return trigger === "whenScaled" ? hasStorageRequest(manifest.spec) : hasDeletePolicy(manifest.spec, trigger);
}

/**
 * Whether `live` has an operator's finalizer, which may delete data anywhere. A kind whose own rules define both its
 * pods and its health is a workload, which another cluster can run instead, unless the finalizer is known to
 * delete data.
 */
export function hasDataFinalizer(interpreter: Interpreter, live: KubeObject): boolean {
  if (isBuiltIn(live) || !live.metadata.finalizers?.length) return false;
  if (findBundledRules(live)?.dataFinalizers?.some((name) => live.metadata.finalizers?.includes(name))) return true;
  const hasPodsRule = (["InterpretReplica", "InterpretComponent"] as const).some((operation) => {
    const origin = interpreter.getRuleOrigin(live, operation);
    return origin !== undefined && origin.type !== "inferred";
  });
  return !hasPodsRule || !interpreter.hasHealthRule(live);
}

/** The retention that follows from a manifest's kind and spec. */
export function getDefaultRetention(manifest: KubeObject, isPullMember: boolean): Retention | undefined {
  const message = DATA_KINDS.get(`${getGroup(manifest.apiVersion)}/${manifest.kind}`);
  if (message) return { reason: "HoldsData", message };
  if (isDeletingVolumeClaims(manifest, "whenDeleted")) {
    return { reason: "OwnsVolumeClaims", message: "deleting it would delete its PersistentVolumeClaims" };
  }
  if (!isPullMember || isBuiltIn(manifest)) return undefined;
  return {
    reason: "CustomResource",
    message: "it is a custom resource, and a Pull member's finalizers are not visible",
  };
}

/** The retention implied by `binding` and `manifest`. `hasDataOnMember` also checks a Push member's object. */
export function getRetention(binding: Binding, manifest: KubeObject, isPullMember: boolean): Retention | undefined {
  if (isReclaimable(binding)) return undefined;
  const reclaimPolicy = getReclaimPolicy(binding);
  if (reclaimPolicy !== undefined) {
    const value = reclaimPolicy === "Retain" ? reclaimPolicy : "neither Retain nor Delete, which counts as Retain";
    return { reason: "ReclaimPolicy", message: `its ${RECLAIM_POLICY} is ${value}` };
  }
  // The manifest may predate what made its template internal, and a former dependency's binding has no annotation.
  const internalObject = binding.metadata.annotations?.[INTERNAL_OBJECT] ?? describeInternalObject(manifest);
  if (internalObject) {
    return { reason: "InternalObject", message: `it is ${internalObject}, which a policy selects only by name` };
  }
  return getDefaultRetention(manifest, isPullMember);
}
