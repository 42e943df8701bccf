import {
  BINDING_ID_LABEL,
  BINDING_NAME,
  BINDING_NAMESPACE,
  CLUSTER_BINDING_ID_LABEL,
  CLUSTER_BINDING_NAME,
  CONFLICT_RESOLUTION,
  MANAGED_LABEL,
  WORK_ID_LABEL,
  WORK_NAME,
  WORK_NAMESPACE,
} from "../../api/keys.ts";
import {
  LOCAL_METADATA,
  MANAGED_ANNOTATIONS,
  MANAGED_LABELS,
  ORPHANED_BY,
  PLANE_ID_LABEL,
  TEMPLATE_GENERATION,
  TEMPLATE_UID,
  WORK_GENERATION,
} from "../../api/manifest-keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import { copyPathValues, isRecord, type Path, removeKeys } from "../../json/tree.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { isCustomOrigin } from "../interpreters/operations.ts";
import { CLAIM_KEYS } from "../propagation/claim-metadata.ts";
import { type Difference, mergeObject } from "./merge.ts";

const PROPAGATION_LABELS = [
  ...CLAIM_KEYS,
  MANAGED_LABEL,
  BINDING_ID_LABEL,
  CLUSTER_BINDING_ID_LABEL,
  WORK_ID_LABEL,
  PLANE_ID_LABEL,
];

const PROPAGATION_ANNOTATIONS = [
  ...CLAIM_KEYS,
  BINDING_NAMESPACE,
  BINDING_NAME,
  CLUSTER_BINDING_NAME,
  WORK_NAMESPACE,
  WORK_NAME,
  CONFLICT_RESOLUTION,
  TEMPLATE_UID,
  TEMPLATE_GENERATION,
  MANAGED_LABELS,
  MANAGED_ANNOTATIONS,
  WORK_GENERATION,
  ORPHANED_BY,
];

const PROPAGATION_PATHS = [
  ...PROPAGATION_LABELS.map((key) => ["metadata", "labels", key]),
  ...PROPAGATION_ANNOTATIONS.map((key) => ["metadata", "annotations", key]),
];

/** Differences in these fields are not drift. */
const DRIFT_IGNORED_FIELDS = [`metadata.labels.${PLANE_ID_LABEL}`, `metadata.annotations.${WORK_GENERATION}`];

/** Built-in kinds serialize some unset fields as null, which an apply would own and clear. */
function removeNullFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(removeNullFields);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(entries.map(([key, item]) => [key, removeNullFields(item)]));
}

/** A custom rule may replace `metadata`, which must still identify the Work and have no field of the member's server. */
function restoreMetadata(retained: KubeObject, manifest: KubeObject): KubeObject {
  return copyPathValues(removeKeys(retained, ["metadata"], LOCAL_METADATA), manifest, PROPAGATION_PATHS);
}

/**
 * The apply configuration for `manifest`. A field that the member controls is applied with its value from `live`:
 * omitting a field that Flotilla owns would reset it, for example `spec.replicas` to 1.
 */
export function buildDesiredObject(
  interpreter: Interpreter,
  manifest: KubeObject,
  live: KubeObject,
  retainedPaths: Path[] = [],
): KubeObject {
  const portable = removeKeys(manifest, ["metadata"], LOCAL_METADATA);
  const scaled = copyPathValues(portable, live, retainedPaths);
  const retained = interpreter.retainFields(scaled, live);
  const isCustomRule = retained !== scaled && isCustomOrigin(interpreter.getRuleOrigin(manifest, "Retain"));
  const desired = isCustomRule ? restoreMetadata(retained, manifest) : retained;
  return isBuiltIn(desired) ? (removeNullFields(desired) as KubeObject) : desired;
}

/** What applying `manifest` would change. */
export function computeDifferences(
  interpreter: Interpreter,
  manifest: KubeObject,
  live: KubeObject,
  retainedPaths: Path[] = [],
): Difference[] {
  const { differences } = mergeObject(buildDesiredObject(interpreter, manifest, live, retainedPaths), live);
  return differences.filter(({ field }) => !DRIFT_IGNORED_FIELDS.includes(field));
}

/** The merge patch that removes all propagation labels and annotations from a member object, which keeps running. */
export function buildUnmanagePatch({ metadata }: KubeObject): {
  metadata: Record<"labels" | "annotations", Record<string, null>>;
} {
  const buildNullEntries = (keys: string[], existing: object = {}) =>
    Object.fromEntries(keys.filter((key) => key in existing).map((key) => [key, null]));
  return {
    metadata: {
      labels: buildNullEntries(PROPAGATION_LABELS, metadata.labels),
      annotations: buildNullEntries(PROPAGATION_ANNOTATIONS, metadata.annotations),
    },
  };
}
