import type { LabelSelector } from "../../api/meta.ts";
import type { AffinityTerm, ClusterAffinity, Placement } from "../../api/placement.ts";
import { isLabelKey, isLabelValue } from "../matching/labels.ts";

/** Yields `field: error` strings. Callers read only the first, so a check may assume that earlier checks passed. */
export type ValidationErrors = Generator<string, undefined>;

const PLACEMENT_PATH = "spec.placement";
const MAX_TERMS = 100;
const MAX_ENTRIES = 5000;
const CLUSTER_FIELDS = ["provider", "region", "zone"];

export function* validateItemCount(
  path: string,
  items: readonly unknown[] | undefined,
  limit: number,
): ValidationErrors {
  if (items && items.length > limit) yield `${path}: has ${items.length} items, and the limit is ${limit}`;
}

export function* validateLabelSelector(path: string, selector: LabelSelector | undefined): ValidationErrors {
  yield* validateItemCount(`${path}.matchExpressions`, selector?.matchExpressions, MAX_TERMS);
  for (const [key, value] of Object.entries(selector?.matchLabels ?? {})) {
    if (!isLabelKey(key) || !isLabelValue(value)) yield `${path}.matchLabels: holds an invalid label`;
  }
  for (const [index, { key, operator, values = [] }] of selector?.matchExpressions?.entries() ?? []) {
    const itemPath = `${path}.matchExpressions[${index}]`;
    const requiresValues = operator === "In" || operator === "NotIn";
    if (!isLabelKey(key)) yield `${itemPath}.key: is not a valid label key`;
    if (!requiresValues && operator !== "Exists" && operator !== "DoesNotExist") {
      yield `${itemPath}.operator: expected In, NotIn, Exists or DoesNotExist`;
    }
    if (requiresValues !== values.length > 0)
      yield `${itemPath}.values: ${operator} takes ${requiresValues ? "some" : "none"}`;
    if (!values.every(isLabelValue)) yield `${itemPath}.values: holds an invalid label value`;
  }
}

export function* validateAffinity(path: string, affinity: ClusterAffinity | undefined): ValidationErrors {
  yield* validateItemCount(`${path}.clusterNames`, affinity?.clusterNames, MAX_ENTRIES);
  yield* validateItemCount(`${path}.exclude`, affinity?.exclude, MAX_ENTRIES);
  yield* validateLabelSelector(`${path}.labelSelector`, affinity?.labelSelector);
  for (const [index, { key, operator }] of affinity?.fieldSelector?.matchExpressions?.entries() ?? []) {
    const itemPath = `${path}.fieldSelector.matchExpressions[${index}]`;
    if (!CLUSTER_FIELDS.includes(key)) yield `${itemPath}.key: expected provider, region or zone`;
    if (operator !== "In" && operator !== "NotIn") yield `${itemPath}.operator: expected In or NotIn`;
  }
}

function* validateNamedAffinities(
  path: string,
  terms: readonly AffinityTerm[],
  usedNames: Set<string>,
): ValidationErrors {
  yield* validateItemCount(path, terms, MAX_TERMS);
  for (const [index, term] of terms.entries()) {
    const itemPath = `${path}[${index}]`;
    if (!isLabelKey(term.affinityName)) yield `${itemPath}.affinityName: is not a valid label key`;
    if (usedNames.has(term.affinityName)) yield `${itemPath}.affinityName: ${term.affinityName} is used twice`;
    usedNames.add(term.affinityName);
    yield* validateAffinity(itemPath, term);
  }
}

function* validateOverflowAffinities({ clusterAffinities = [], replicaScheduling }: Placement): ValidationErrors {
  const { replicaSchedulingType, replicaDivisionPreference, weightPreference } = replicaScheduling ?? {};
  const isDividedByCapacity =
    replicaSchedulingType === "Divided" &&
    (replicaDivisionPreference === "Aggregated" || weightPreference?.dynamicWeight !== undefined);
  for (const [index, term] of clusterAffinities.entries()) {
    if (!term.overflowAffinities?.length) continue;
    const path = `${PLACEMENT_PATH}.clusterAffinities[${index}].overflowAffinities`;
    if (!isDividedByCapacity) yield `${path}: needs Divided scheduling that is Aggregated or has dynamic weights`;
    if (!(term.clusterNames?.length || term.exclude?.length || term.labelSelector || term.fieldSelector)) {
      yield `${path}: needs a primary affinity to overflow from`;
    }
    yield* validateNamedAffinities(path, term.overflowAffinities, new Set([term.affinityName]));
  }
}

function* validateSpreadConstraints({ spreadConstraints = [] }: Placement): ValidationErrors {
  const path = `${PLACEMENT_PATH}.spreadConstraints`;
  yield* validateItemCount(path, spreadConstraints, MAX_TERMS);
  const spreadFields = new Set<string>();
  for (const [index, { spreadByField, spreadByLabel, minGroups = 0, maxGroups = 0 }] of spreadConstraints.entries()) {
    const itemPath = `${path}[${index}]`;
    if (spreadByField && spreadByLabel) yield `${itemPath}.spreadByLabel: cannot be set together with spreadByField`;
    if (minGroups < 0) yield `${itemPath}.minGroups: must not be negative`;
    if (maxGroups < 0) yield `${itemPath}.maxGroups: must not be negative`;
    if (maxGroups > 0 && maxGroups < minGroups) yield `${itemPath}.maxGroups: must not be below minGroups`;
    if (!spreadByField) continue;
    if (spreadFields.has(spreadByField)) yield `${itemPath}.spreadByField: ${spreadByField} is used twice`;
    spreadFields.add(spreadByField);
  }
  if (spreadFields.size > 0 && !spreadFields.has("cluster"))
    yield `${path}: spreading by a field needs one by cluster too`;
}

function* validateWorkloadAffinity({ workloadAffinity }: Placement): ValidationErrors {
  const path = `${PLACEMENT_PATH}.workloadAffinity`;
  for (const affinityType of ["affinity", "antiAffinity"] as const) {
    const key = workloadAffinity?.[affinityType]?.groupByLabelKey;
    if (key !== undefined && !isLabelKey(key))
      yield `${path}.${affinityType}.groupByLabelKey: is not a valid label key`;
  }
  const { affinity, antiAffinity } = workloadAffinity ?? {};
  if (affinity && affinity.groupByLabelKey === antiAffinity?.groupByLabelKey) {
    yield `${path}: affinity and antiAffinity must use different keys`;
  }
}

/** The validation errors of `placement`, which must have its defaults applied. */
export function* validatePlacement(placement: Placement): ValidationErrors {
  const { clusterAffinity, clusterAffinities = [], clusterTolerations = [], replicaScheduling } = placement;
  if (clusterAffinity && clusterAffinities.length > 0) {
    yield `${PLACEMENT_PATH}.clusterAffinities: cannot be set together with clusterAffinity`;
  }
  yield* validateAffinity(`${PLACEMENT_PATH}.clusterAffinity`, clusterAffinity);
  yield* validateNamedAffinities(`${PLACEMENT_PATH}.clusterAffinities`, clusterAffinities, new Set());
  yield* validateOverflowAffinities(placement);
  yield* validateItemCount(`${PLACEMENT_PATH}.clusterTolerations`, clusterTolerations, MAX_TERMS);
  for (const [index, { operator }] of clusterTolerations.entries()) {
    if (operator !== "Lt" && operator !== "Gt") continue;
    yield `${PLACEMENT_PATH}.clusterTolerations[${index}].operator: expected Equal or Exists`;
  }
  const weights = replicaScheduling?.weightPreference?.staticWeightList ?? [];
  const weightsPath = `${PLACEMENT_PATH}.replicaScheduling.weightPreference.staticWeightList`;
  yield* validateItemCount(weightsPath, weights, MAX_ENTRIES);
  for (const [index, { weight }] of weights.entries()) {
    if (weight < 1) yield `${weightsPath}[${index}].weight: must be 1 or more`;
  }
  yield* validateSpreadConstraints(placement);
  yield* validateWorkloadAffinity(placement);
}
