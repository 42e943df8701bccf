import { pick, union } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import {
  CUSTOM_HEALTH,
  DIVIDE_REPLICAS,
  FAILBACK_AFTER,
  RECLAIM_POLICY,
  RULES_REVISION,
  UNINTERPRETED,
} from "../../api/keys.ts";
import { getRef, type KubeObject } from "../../api/meta.ts";
import { getBindingId, getBindingIdLabel, getDefaultBindingRef } from "../../api/names.ts";
import type { PropagationPolicy } from "../../api/policies.ts";
import { setAnnotation } from "../../api/records.ts";
import { isSameJson } from "../../json/digest.ts";
import { applyPolicyDefaults } from "../admission/propagation-policy.ts";
import { recordJobTraits } from "../bindings/job-traits.ts";
import { hasOpenMigration } from "../bindings/migration-state.ts";
import { replicaRuleRecord } from "../bindings/replica-rule.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { isCustomOrigin } from "../interpreters/operations.ts";
import { setClaim } from "./claim-metadata.ts";
import { computeReplicaUpdate } from "./replicas.ts";
import { setSpecFields } from "./spec-fields.ts";
import { computeRevision, getRecordedRevision, isMigratedUnchanged, setRevision } from "./template-revision.ts";

type Spec = Binding["spec"];

/** The annotations that a binding copies from its policy. */
export const POLICY_ANNOTATIONS = [FAILBACK_AFTER, DIVIDE_REPLICAS];

/** The interpreter and the random values needed to bind one template. */
export interface BindInputs {
  interpreter: Interpreter;
  /** A UUID, used if the binding has no permanent ID. */
  newBindingId: string;
  /** `DIGEST_KEY_BYTES` in hexadecimal, used if the template is a Secret without a digest key. */
  newDigestKey: string;
}

export function getBindingFinalizer({ metadata }: KubeObject): string {
  return metadata.namespace ? "karmada.io/binding-controller" : "karmada.io/cluster-resource-binding-controller";
}

/** Identifies one generation of one policy. */
export function getPolicyVersion({ metadata }: KubeObject): string {
  return `${metadata.uid}/${metadata.generation}`;
}

/** Adds what every binding must have: its owner, its finalizer and a permanent ID. */
function setOwnership(binding: Binding, template: KubeObject, newBindingId: string): Binding {
  const { apiVersion, kind, namespace, name } = getRef(template);
  const { uid = "" } = template.metadata;
  const { labels, finalizers = [] } = binding.metadata;
  return {
    ...binding,
    metadata: {
      ...binding.metadata,
      labels: { ...labels, [getBindingIdLabel(binding)]: getBindingId(binding) ?? newBindingId },
      finalizers: union(finalizers, [getBindingFinalizer(binding)]),
      ownerReferences: [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }],
    },
    spec: { ...binding.spec, resource: { ...binding.spec.resource, apiVersion, kind, namespace, name, uid } },
  };
}

/** Copies the reclaim policy to the binding, since an old Work is not rendered again. */
export function copyReclaimPolicy(binding: Binding, template: KubeObject): Binding {
  return setAnnotation(binding, RECLAIM_POLICY, template.metadata.annotations?.[RECLAIM_POLICY]);
}

function buildBaseBinding(template: KubeObject, bindingId: string): Binding {
  const resource = getRef(template);
  const { apiVersion, kind, namespace, name } = getDefaultBindingRef(resource);
  const emptyBinding = { apiVersion, kind, metadata: { namespace, name }, spec: { resource: { ...resource } } };
  return copyReclaimPolicy(setOwnership(emptyBinding, template, bindingId), template);
}

/** Renames `binding`, unless it is already stored. */
export function setBindingName(binding: Binding, name: string): Binding {
  return binding.metadata.resourceVersion ? binding : { ...binding, metadata: { ...binding.metadata, name } };
}

/** A template's binding with no fields from a policy or a dependent workload. */
export function buildEmptyBinding(template: KubeObject, bindingId: string): Binding {
  return setRevision(buildBaseBinding(template, bindingId), computeRevision(template));
}

export function recordRulesRevision(interpreter: Interpreter, binding: Binding): Binding {
  return setAnnotation(binding, RULES_REVISION, interpreter.getRevision(binding.spec.resource));
}

/** The record outlasts its rule until the migration ends, so that the rule's removal deletes no old object. */
function recordHealthRule(interpreter: Interpreter, binding: Binding): Binding {
  const { resource } = binding.spec;
  if (isBuiltIn(resource)) return binding;
  if (isCustomOrigin(interpreter.getRuleOrigin(resource, "InterpretHealth")))
    return setAnnotation(binding, CUSTOM_HEALTH, "true");
  return hasOpenMigration(binding) ? binding : setAnnotation(binding, CUSTOM_HEALTH, undefined);
}

function applyRules(interpreter: Interpreter, template: KubeObject, binding: Binding): Binding {
  const revised = recordHealthRule(interpreter, recordRulesRevision(interpreter, binding));
  // A binding that only serves as a dependency is never scheduled, so it has no replicas.
  if (!binding.spec.placement) return setAnnotation(revised, UNINTERPRETED, undefined);
  const { fields, rule, uninterpretedReason } = computeReplicaUpdate(interpreter, template, binding);
  const recorded = replicaRuleRecord.write(setAnnotation(revised, UNINTERPRETED, uninterpretedReason), rule);
  return recordJobTraits(interpreter, setSpecFields(recorded, fields), template);
}

/** The policy owns the dispatch fields; `scheduling` belongs to third parties. */
function mergeSuspension({ spec }: PropagationPolicy, binding: Binding): Spec["suspension"] {
  const scheduling = binding.spec.suspension?.scheduling;
  return scheduling === undefined ? spec.suspension : { ...spec.suspension, scheduling };
}

function applyPolicy(binding: Binding, policy: PropagationPolicy): Binding {
  const { spec } = applyPolicyDefaults(policy);
  const { placement, schedulerName, failover, propagateDeps, conflictResolution, preserveResourcesOnDeletion } = spec;
  const policyBinding = setSpecFields(setClaim(binding, policy), {
    placement,
    schedulerName,
    failover,
    propagateDeps,
    conflictResolution,
    preserveResourcesOnDeletion,
    suspension: mergeSuspension(policy, binding),
  });
  return POLICY_ANNOTATIONS.reduce(
    (result, key) => setAnnotation(result, key, policy.metadata.annotations?.[key]),
    policyBinding,
  );
}

/** Records the template in `next`, which is `existing` with any other changes. A status write records nothing. */
function recordTemplate(
  { interpreter, newBindingId }: BindInputs,
  template: KubeObject,
  existing: Binding,
  next: Binding,
): Binding {
  const sizedBinding = applyRules(interpreter, template, setOwnership(next, template, newBindingId));
  const [recordedRevision, revision] = [getRecordedRevision(existing), computeRevision(template)];
  if (recordedRevision?.content === revision.content && recordedRevision.metadata === revision.metadata)
    return sizedBinding;
  // A takeover does not change the spec, and so the generation, that Karmada or an earlier version wrote.
  const isTakeover =
    (!recordedRevision || isMigratedUnchanged(recordedRevision)) && isSameJson(sizedBinding.spec, existing.spec);
  return setRevision(
    sizedBinding,
    isTakeover ? { ...revision, ...pick(existing.spec.resource, ["resourceVersion"]) } : revision,
  );
}

/** `existing` with the edits of `template` applied, and the fields from its policy unchanged. */
export function applyTemplateEdits(inputs: BindInputs, template: KubeObject, existing: Binding): Binding {
  // In another API version, the same object has a different schema.
  return existing.spec.resource.apiVersion === template.apiVersion
    ? recordTemplate(inputs, template, existing, existing)
    : existing;
}

/** The binding for `template` under a valid `policy`. It equals `existing` as JSON if no write is needed. */
export function buildDesiredBinding(
  inputs: BindInputs,
  template: KubeObject,
  policy: PropagationPolicy,
  existing?: Binding,
): Binding {
  if (existing) return recordTemplate(inputs, template, existing, applyPolicy(existing, policy));
  const policyBinding = applyPolicy(buildBaseBinding(template, inputs.newBindingId), policy);
  const sizedBinding = applyRules(inputs.interpreter, template, policyBinding);
  return setRevision(sizedBinding, { ...computeRevision(template), policy: getPolicyVersion(policy) });
}
