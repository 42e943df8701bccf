import { union } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { type Cluster, isPull } from "../../api/cluster.ts";
import {
  BINDING_NAME,
  BINDING_NAMESPACE,
  CLUSTER_BINDING_NAME,
  CONFLICT_RESOLUTION,
  CUSTOM_DEPENDENCIES,
  EXECUTION_FINALIZER,
  WORK_ID_LABEL,
} from "../../api/keys.ts";
import { TEMPLATE_GENERATION, TEMPLATE_UID } from "../../api/manifest-keys.ts";
import { getRef, type KubeObject } from "../../api/meta.ts";
import {
  getBindingId,
  getBindingIdLabel,
  getDefaultWorkName,
  getExecutionNamespace,
  getWorkName,
} from "../../api/names.ts";
import { setAnnotation } from "../../api/records.ts";
import { type Work, works } from "../../api/work.ts";
import { copyPathValues, filterKeys, setPathValue } from "../../json/tree.ts";
import { getRetention } from "../bindings/retention.ts";
import { hasLegacyMarker, isDispatchSuspended } from "../bindings/suspension.ts";
import { addAgentGuard, removeAgentGuard, setUsageState } from "../bindings/work-state.ts";
import { getManifests } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { isCustomOrigin } from "../interpreters/operations.ts";
import { getTemplateGeneration } from "../interpreters/parts/generation.ts";
import { buildAgentLabels } from "../members/replicas.ts";
import { APPLIED_CLUSTER_OVERRIDES, APPLIED_OVERRIDES } from "../overrides/applied.ts";
import { applyOverrides, type OverridePolicies } from "../overrides/index.ts";
import { CLAIM_KEYS } from "../propagation/claim-metadata.ts";
import { removeDisablingConditions } from "../propagation/webhooks.ts";
import { buildManifest, type MetadataStamps } from "./manifest.ts";
import { copyPodTemplate } from "./pod-template.ts";

/** These identify a manifest's template and policy, so a custom rule may not remove them. */
const TEMPLATE_IDENTITY_PATHS = [
  ["metadata", "uid"],
  ...[...CLAIM_KEYS].flatMap((key) => ["labels", "annotations"].map((field) => ["metadata", field, key])),
];

interface Destination {
  interpreter: Interpreter;
  cluster: Cluster;
  overrides: OverridePolicies;
  /** The stored Work. The result is based on it, so an equal result means that no write is needed. */
  existing: Work | undefined;
  /** A UUID, used if `existing` has no permanent ID. */
  newWorkId: string;
  /** A manifest whose pod template replaces the template's, while that waits for its dependencies. */
  podTemplateSource?: KubeObject;
}

export interface WorkInput extends Destination {
  binding: Binding;
  template: KubeObject;
  /** The cluster's assigned replicas. Undefined keeps the template's counts. */
  replicas: number | undefined;
  /** Added to the manifest, and not to the Work. */
  extraLabels?: Record<string, string>;
}

function buildWork(
  source: KubeObject,
  workName: string,
  { interpreter, cluster, overrides, existing, newWorkId, podTemplateSource }: Destination,
  sharedStamps: MetadataStamps,
  manifestStamps: MetadataStamps,
): Work {
  const { object, annotations: overrideAnnotations } = applyOverrides(interpreter, source, cluster, overrides);
  const name = { name: existing?.metadata.name ?? workName, namespace: getExecutionNamespace(cluster.metadata.name) };
  const labels = { ...sharedStamps.labels, [WORK_ID_LABEL]: existing?.metadata.labels?.[WORK_ID_LABEL] || newWorkId };
  // An override may set the conflict resolution annotation, as the template may.
  const conflictResolution = sharedStamps.annotations && object.metadata.annotations?.[CONFLICT_RESOLUTION];
  const sharedAnnotations = {
    ...sharedStamps.annotations,
    ...((conflictResolution === "abort" || conflictResolution === "overwrite") && {
      [CONFLICT_RESOLUTION]: conflictResolution,
    }),
  };
  const currentManifest = buildManifest(
    interpreter,
    object,
    name,
    {
      labels: { ...manifestStamps.labels, ...labels },
      annotations: { ...manifestStamps.annotations, ...sharedAnnotations, [TEMPLATE_UID]: source.metadata.uid ?? "" },
    },
    source,
  );
  const manifest = podTemplateSource
    ? copyPodTemplate(interpreter, currentManifest, podTemplateSource)
    : currentManifest;
  const existingAnnotations = filterKeys(
    existing?.metadata.annotations,
    (key) => key !== APPLIED_OVERRIDES && key !== APPLIED_CLUSTER_OVERRIDES,
  );
  const annotations = { ...existingAnnotations, ...sharedAnnotations, ...overrideAnnotations };
  const work = {
    ...existing,
    apiVersion: works.apiVersion,
    kind: works.kind,
    metadata: {
      ...existing?.metadata,
      ...name,
      labels: { ...existing?.metadata.labels, ...labels },
      annotations: Object.keys(annotations).length ? annotations : undefined,
      finalizers: union(existing?.metadata.finalizers ?? [], [EXECUTION_FINALIZER]),
    },
    spec: { ...existing?.spec, workload: { ...existing?.spec.workload, manifests: [manifest] } },
  };
  return setUsageState(interpreter, removeAgentGuard(work), existing);
}

function buildBindingStamps(binding: Binding): MetadataStamps {
  const { namespace, name } = binding.metadata;
  const bindingId = getBindingId(binding);
  if (!bindingId)
    throw new Error(`cannot render a Work for binding ${name}: label ${getBindingIdLabel(binding)} is not set`);
  return {
    labels: { [getBindingIdLabel(binding)]: bindingId },
    annotations: {
      ...(namespace ? { [BINDING_NAMESPACE]: namespace, [BINDING_NAME]: name } : { [CLUSTER_BINDING_NAME]: name }),
      [CONFLICT_RESOLUTION]: binding.spec.conflictResolution === "Overwrite" ? "overwrite" : "abort",
    },
  };
}

/** The complete Work that delivers a binding's template to one cluster. Throws `OverrideError` and `RuleError`. */
export function renderWork(input: WorkInput): Work {
  const { interpreter, binding, replicas, extraLabels, existing, podTemplateSource } = input;
  const template = removeDisablingConditions(input.template);
  const cluster = input.cluster.metadata.name;
  // A member with the previous pod template must not count as having observed the template's generation.
  const generation = podTemplateSource ? getTemplateGeneration(podTemplateSource) : template.metadata.generation;
  const revised = replicas === undefined ? template : interpreter.reviseReplicas(template, replicas);
  const isCustomRule = revised !== template && isCustomOrigin(interpreter.getRuleOrigin(template, "ReviseReplica"));
  const scaledTemplate = isCustomRule ? copyPathValues(revised, template, TEMPLATE_IDENTITY_PATHS) : revised;
  const work = buildWork(scaledTemplate, getWorkName(binding), input, buildBindingStamps(binding), {
    labels: { ...extraLabels, ...buildAgentLabels(input.cluster, existing) },
    annotations: generation ? { [TEMPLATE_GENERATION]: String(generation) } : undefined,
  });
  const spec = {
    ...work.spec,
    suspendDispatching: isDispatchSuspended(binding, cluster) || (existing !== undefined && hasLegacyMarker(existing)),
    preserveResourcesOnDeletion: binding.spec.preserveResourcesOnDeletion ?? false,
  };
  const isGuarded =
    isPull(input.cluster) && getManifests(work).some((manifest) => getRetention(binding, manifest, true));
  const hasCustomDependencies =
    binding.spec.propagateDeps && isCustomOrigin(interpreter.getRuleOrigin(template, "InterpretDependency"));
  const annotated = setAnnotation({ ...work, spec }, CUSTOM_DEPENDENCIES, hasCustomDependencies ? "true" : undefined);
  return isGuarded ? addAgentGuard(annotated) : annotated;
}

/** The Work that delivers a Namespace to one cluster. The Namespace owns it. Throws `OverrideError`. */
export function renderNamespaceWork(input: Destination & { namespace: KubeObject }): Work {
  const { apiVersion, kind, metadata } = input.namespace;
  const owner = {
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid,
    controller: true,
    blockOwnerDeletion: true,
  };
  const otherOwners = input.existing?.metadata.ownerReferences?.filter((reference) => reference.kind !== kind) ?? [];
  const work = setPathValue(
    buildWork(input.namespace, getDefaultWorkName(getRef(input.namespace)), input, {}, {}),
    ["metadata", "ownerReferences"],
    [owner, ...otherOwners],
  );
  return isPull(input.cluster) ? addAgentGuard(work) : work;
}
