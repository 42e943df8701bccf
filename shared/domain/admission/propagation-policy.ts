import * as z from "zod";
import { DEFAULT_SCHEDULER, DIVIDE_REPLICAS, FAILBACK_AFTER } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Placement } from "../../api/placement.ts";
import { type PropagationPolicy, propagationPolicies } from "../../api/policies.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import { getStrictSchemaError } from "../../api/unknown-fields.ts";
import { getPathValue } from "../../json/tree.ts";
import { parseDuration } from "../../text/duration.ts";
import { isLabelKey } from "../matching/labels.ts";
import { type ValidationErrors, validateItemCount, validateLabelSelector, validatePlacement } from "./placement.ts";

type PolicySpec = PropagationPolicy["spec"];
type Failover = NonNullable<PolicySpec["failover"]>;

const MAX_SELECTORS = 5000;
const INVALID_PATH_SEGMENT = /^\.\.?$|[/%]/;

const admissionSchema = z.object({
  /** The UID of the admitted policy. A copied manifest includes the record, which is then ignored. */
  uid: z.string().optional(),
  schedulerName: z.string(),
  /** The policy's version after the user's last write, before admission's own. */
  generation: z.number().optional(),
  resourceVersion: z.string().optional(),
});
type Admission = z.infer<typeof admissionSchema>;
const admissionRecord = defineAnnotationRecord("flotilla.dev/admitted", admissionSchema);

export function getAdmission(policy: KubeObject): Admission | undefined {
  const admission = admissionRecord.read(policy);
  return admission?.uid === policy.metadata.uid ? admission : undefined;
}

/** Records the values that an admission webhook would have observed when `policy` was created. */
export function recordAdmission<T extends KubeObject>(policy: T): T {
  const { uid, generation, resourceVersion } = policy.metadata;
  const specifiedName = getPathValue(policy, ["spec", "schedulerName"]);
  const schedulerName =
    getAdmission(policy)?.schedulerName ?? ((typeof specifiedName === "string" && specifiedName) || DEFAULT_SCHEDULER);
  return admissionRecord.write(policy, { uid, schedulerName, generation, resourceVersion });
}

const isGraceful = (purgeMode: string | undefined): boolean => purgeMode === "Gracefully" || purgeMode === "Graciously";

function applyPlacementDefaults(placement: Placement): void {
  for (const constraint of placement.spreadConstraints ?? []) {
    if (!constraint.spreadByLabel) constraint.spreadByField ??= "cluster";
    constraint.minGroups ||= 1;
  }
  const scheduling = placement.replicaScheduling;
  if (!scheduling) return;
  scheduling.replicaSchedulingType ??= "Divided";
  if (scheduling.replicaSchedulingType === "Divided") scheduling.replicaDivisionPreference ??= "Weighted";
}

function applyFailoverDefaults({ application, cluster }: Failover): void {
  if (cluster) cluster.purgeMode ??= "Gracefully";
  if (!application) return;
  application.decisionConditions.tolerationSeconds ??= 300;
  application.purgeMode ??= "Gracefully";
  if (isGraceful(application.purgeMode)) application.gracePeriodSeconds ??= 600;
}

const defaultedPolicies = new WeakMap<PropagationPolicy, PropagationPolicy>();

/** The policy as Karmada's CRD and webhook would have stored it. The result is shared: never modify it. */
export function applyPolicyDefaults(policy: PropagationPolicy): PropagationPolicy {
  const cachedPolicy = defaultedPolicies.get(policy);
  if (cachedPolicy) return cachedPolicy;
  const spec = structuredClone(policy.spec);
  spec.priority ??= 0;
  spec.preemption ??= "Never";
  spec.conflictResolution ??= "Abort";
  spec.schedulerName ||= DEFAULT_SCHEDULER;
  spec.placement ??= {};
  applyPlacementDefaults(spec.placement);
  applyFailoverDefaults(spec.failover ?? {});
  for (const selector of spec.resourceSelectors) {
    if (policy.metadata.namespace) selector.namespace ||= policy.metadata.namespace;
    const { apiVersion, kind } = selector;
    if (apiVersion === "multicluster.x-k8s.io/v1alpha1" && kind === "ServiceImport") spec.propagateDeps = true;
  }
  const result = { ...policy, spec };
  defaultedPolicies.set(policy, result).set(result, result);
  return result;
}

function* validateResourceSelectors({ metadata, spec }: PropagationPolicy): ValidationErrors {
  yield* validateItemCount("spec.resourceSelectors", spec.resourceSelectors, MAX_SELECTORS);
  for (const [index, { apiVersion, kind, namespace, name, labelSelector }] of spec.resourceSelectors.entries()) {
    const path = `spec.resourceSelectors[${index}]`;
    if (!/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9-]+$/.test(apiVersion)) yield `${path}.apiVersion: expected [group/]version`;
    if (!kind) yield `${path}.kind: must not be empty`;
    if (INVALID_PATH_SEGMENT.test(name ?? "")) yield `${path}.name: no object can have this name`;
    if (INVALID_PATH_SEGMENT.test(namespace ?? "")) yield `${path}.namespace: no namespace can have this name`;
    if (metadata.namespace && namespace !== metadata.namespace) yield `${path}.namespace: must be the policy's own`;
    if (spec.preemption === "Always" && !name) yield `${path}.name: is required when preemption is Always`;
    if (!name) yield* validateLabelSelector(`${path}.labelSelector`, labelSelector);
  }
}

function* validateFailover({ failover, propagateDeps }: PolicySpec): ValidationErrors {
  if (failover?.application) {
    const { decisionConditions, purgeMode, gracePeriodSeconds } = failover.application;
    const path = "spec.failover.application";
    if (!propagateDeps) yield "spec.propagateDeps: must be true when application failover is set";
    if ((decisionConditions.tolerationSeconds ?? 0) < 0) {
      yield `${path}.decisionConditions.tolerationSeconds: must not be negative`;
    }
    if (gracePeriodSeconds !== undefined) {
      if (!isGraceful(purgeMode)) yield `${path}.gracePeriodSeconds: needs purgeMode Gracefully`;
      if (gracePeriodSeconds <= 0) yield `${path}.gracePeriodSeconds: must be above 0`;
    }
  }
  for (const scope of ["application", "cluster"] as const) {
    for (const [index, { aliasLabelName }] of failover?.[scope]?.statePreservation?.rules.entries() ?? []) {
      if (isLabelKey(aliasLabelName)) continue;
      yield `spec.failover.${scope}.statePreservation.rules[${index}].aliasLabelName: is not a valid label key`;
    }
  }
}

function* validatePolicy(policy: PropagationPolicy): ValidationErrors {
  const { metadata, spec } = policy;
  yield* validateResourceSelectors(policy);
  yield* validatePlacement(spec.placement ?? {});
  yield* validateFailover(spec);
  if (spec.suspension?.dispatching && spec.suspension.dispatchingOnClusters?.clusterNames?.length) {
    yield "spec.suspension.suspension: suspension dispatching cannot co-exist with dispatchingOnClusters.clusterNames";
  }
  const admittedSchedulerName = getAdmission(policy)?.schedulerName;
  if (admittedSchedulerName && admittedSchedulerName !== spec.schedulerName)
    yield `spec.schedulerName: cannot change from ${admittedSchedulerName}`;
  const failbackAfter = metadata.annotations?.[FAILBACK_AFTER];
  if (failbackAfter !== undefined && parseDuration(failbackAfter) === undefined) {
    yield `metadata.annotations[${FAILBACK_AFTER}]: expected a duration such as 10m`;
  }
  if (![undefined, "true", "false"].includes(metadata.annotations?.[DIVIDE_REPLICAS]))
    yield `metadata.annotations[${DIVIDE_REPLICAS}]: expected "true" or "false"`;
}

const cachedErrors = new WeakMap<KubeObject, string | undefined>();

/** The first validation error of a propagation policy, as `field: error`. `policy` need not satisfy the schema. */
export function getPropagationPolicyError(policy: KubeObject): string | undefined {
  if (!cachedErrors.has(policy)) {
    const schemaError = getStrictSchemaError(propagationPolicies, policy);
    cachedErrors.set(
      policy,
      schemaError ?? validatePolicy(applyPolicyDefaults(policy as PropagationPolicy)).next().value,
    );
  }
  return cachedErrors.get(policy);
}

/** Fields that Karmada honours only behind a feature gate. The rest of the policy applies without them. */
export function listUnsupportedFields({ spec }: PropagationPolicy): string[] {
  return [
    spec.preemption === "Always" && "spec.preemption",
    spec.schedulePriority && "spec.schedulePriority",
    spec.placement?.workloadAffinity && "spec.placement.workloadAffinity",
  ].filter((field) => typeof field === "string");
}

export function isValidPolicy(policy: KubeObject): policy is PropagationPolicy {
  return !getPropagationPolicyError(policy);
}
