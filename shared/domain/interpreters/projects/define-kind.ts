/** Turns the declaration of a bundled kind into its rules. */

import { attempt, maxBy } from "es-toolkit";
import { type ReplicaRequirements, replicaRequirementsSchema } from "../../../api/binding.ts";
import { isSoleFieldOwner } from "../../../api/field-managers.ts";
import type { KubeObject } from "../../../api/meta.ts";
import { copyPathValues, getPathValue, setPathValue } from "../../../json/tree.ts";
import type { Dependency } from "../parts/dependency.ts";
import { findValues } from "../parts/field-patterns.ts";
import { getStatusValue } from "../parts/health.ts";
import type { Component, KindRules, TypedObject } from "../parts/kind-rules.ts";
import { buildCoreDependencies, listPodDependencies, omitTemplatePvcs } from "../parts/pod-dependencies.ts";
import { computePodRequirements } from "../parts/pod-requirements.ts";
import type { WorkloadPodSpec } from "../parts/pod-spec.ts";
import { POD_TEMPLATE_SPEC } from "../parts/rollout.ts";

/** The pattern of the usual pod template. */
export const POD_TEMPLATE = "template.spec";
/** The pattern of `spec` itself, for a kind that has a pod spec's fields there. */
export const WHOLE_SPEC = "";

/** A pattern is a dotted path under `spec`, in which `*` is any key or index. */
export interface KindDeclaration<Spec, Status> extends KindRules<Spec, Status> {
  /** The field of `spec` that is divided among clusters. It is 1 by default. */
  replicasField?: "replicas" | "parallelism";
  /** The patterns of its pod specs, which give its dependencies. The first one gives its requirements. */
  podSpecs?: readonly string[];
  /** By core kind, the patterns of the names of further dependencies. */
  references?: Record<string, readonly string[]>;
  /** The fields of `spec` whose value is kept once another manager has set it on the member. */
  retainedFields?: readonly string[];
}

/** `value` if it is a valid replica count, and otherwise `defaultCount`. */
export function parseCount(value: unknown, defaultCount: number): number {
  return Number.isSafeInteger(value) && Number(value) >= 0 ? Number(value) : defaultCount;
}

/** A CRD may leave its pod templates unvalidated. A malformed one has no requirements, and the member reports it. */
function parseRequirements(podSpec: unknown): ReplicaRequirements | undefined {
  const [, requirements] = attempt(() => computePodRequirements(podSpec as WorkloadPodSpec));
  return replicaRequirementsSchema.safeParse(requirements).data;
}

export function buildComponent(name: unknown, replicas: number, podSpec: unknown): Component {
  const replicaRequirements = parseRequirements(podSpec);
  return { name: String(name ?? ""), replicas, ...(replicaRequirements && { replicaRequirements }) };
}

/** The replica rules of a kind whose count is the sum of its components'. The largest one gives the requirements. */
export function buildComponentReplicaRules<Spec>(
  listComponents: (template: TypedObject<Spec, unknown>) => Component[],
) {
  return {
    getReplicas: (template) => listComponents(template).reduce((sum, { replicas }) => sum + replicas, 0),
    getRequirements: (template) =>
      maxBy(listComponents(template).toReversed(), ({ replicas }) => replicas)?.replicaRequirements,
  } satisfies Partial<KindRules<Spec, unknown>>;
}

/** A `getProgress` rule. `phases` are the values of the status `field` once it has started, least advanced first. */
export function buildProgressRule(field: string, phases: readonly unknown[]): (status: unknown) => number {
  return (status) => phases.indexOf(getStatusValue(status, field)) + 1;
}

function buildReplicaRules(field: "replicas" | "parallelism"): Partial<KindRules> {
  const path = ["spec", field];
  // A `parallelism` of 0 is no request to scale to zero, which would delete the member objects.
  const minReplicas = field === "parallelism" ? 1 : 0;
  const getReplicas = (template: KubeObject): number =>
    Math.max(minReplicas, parseCount(getPathValue(template, path), 1));
  return {
    getReplicas,
    ...(field === "replicas" && { replicasPath: path }),
    // An omitted `parallelism` is unlimited, so the default count is not written.
    reviseReplicas: (template, replicas) =>
      replicas === getReplicas(template) ? template : setPathValue(template, path, replicas),
  };
}

/** A field that only Flotilla has set follows the template, or no edit could change it. */
function retainMemberFields(desired: KubeObject, live: KubeObject, fields: readonly string[]): KubeObject {
  const paths = fields
    .map((field) => ["spec", ...field.split(".")])
    .filter((path) => getPathValue(desired, path) !== undefined && !isSoleFieldOwner(live, path));
  return copyPathValues(desired, live, paths);
}

export function defineKind<Spec, Status>(declaration: KindDeclaration<Spec, Status>): KindRules {
  const { replicasField, podSpecs = [], references = {}, retainedFields, ...rest } = declaration;
  const rules = rest as KindRules;
  const listDependencies = (template: TypedObject<unknown, object>): Dependency[] => [
    ...findValues(template.spec, podSpecs).flatMap(
      (podSpec) => attempt(() => listPodDependencies(podSpec as WorkloadPodSpec))[1] ?? [],
    ),
    ...Object.entries(references).flatMap(([kind, patterns]) =>
      buildCoreDependencies(kind, findValues(template.spec, patterns)),
    ),
    ...(rules.getDependencies?.(template) ?? []),
  ];
  return {
    // As in Karmada, an overrider needs a predicate to reach a custom resource's containers.
    skipsContainerOverriders: true,
    summedFields: [],
    podSpecPath: podSpecs[0] === POD_TEMPLATE ? POD_TEMPLATE_SPEC : undefined,
    getRequirements: ({ spec }) => parseRequirements(findValues(spec, podSpecs)[0]),
    ...(replicasField && buildReplicaRules(replicasField)),
    retainFields: retainedFields && ((desired, live) => retainMemberFields(desired, live, retainedFields)),
    ...rules,
    getDependencies:
      (declaration.podSpecs ?? declaration.references) &&
      ((template) => omitTemplatePvcs(template, listDependencies(template))),
  };
}
