import { getPathValue, isRecord } from "../../../json/tree.ts";

/** What makes a controller delete the PersistentVolumeClaims that it created. */
export type DeletionTrigger = "whenDeleted" | "whenScaled";

/** The fields by which an operator's resource usually requests volumes. */
const STORAGE_FIELD = /^(volumeClaimTemplates?|pvcTemplate|volumeSpec|storage|storageClass(Name)?|persistence)$/;
const MAX_SEARCH_DEPTH = 6;

export function hasVolumeClaimTemplates(spec: unknown): boolean {
  return getPathValue(spec, ["volumeClaimTemplates", 0]) !== undefined;
}

/** Whether a StatefulSet with `spec` deletes its PersistentVolumeClaims on `trigger`. */
export function hasDeletePolicy(spec: unknown, trigger: DeletionTrigger): boolean {
  return (
    getPathValue(spec, ["persistentVolumeClaimRetentionPolicy", trigger]) === "Delete" && hasVolumeClaimTemplates(spec)
  );
}

/** Whether the spec of an unknown kind appears to request volumes. A pod's `ephemeral` volume holds no lasting data. */
export function hasStorageRequest(spec: unknown, depth = 0): boolean {
  if (depth > MAX_SEARCH_DEPTH) return false;
  if (Array.isArray(spec)) return spec.some((item) => hasStorageRequest(item, depth + 1));
  return (
    isRecord(spec) &&
    Object.entries(spec).some(
      ([field, value]) => STORAGE_FIELD.test(field) || (field !== "ephemeral" && hasStorageRequest(value, depth + 1)),
    )
  );
}
