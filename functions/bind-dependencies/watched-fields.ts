import type { Binding } from "../../shared/api/binding.ts";
import { CUSTOM_DEPENDENCIES, DEPENDENCIES, RULES_REVISION, UNINTERPRETED } from "../../shared/api/keys.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import type { Work } from "../../shared/api/work.ts";
import type { WorkloadRollout } from "../../shared/api/workload-rollout.ts";
import { getManifests } from "../../shared/domain/bindings/works.ts";
// biome-ignore lint/style/noRestrictedImports: the relay evaluates watched fields, and must run no tenant's rules
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { DEPENDENCY_KINDS } from "../../shared/domain/interpreters/default-dependencies.ts";
import { listFallbackDigests } from "../../shared/domain/rollouts/dependencies.ts";
import { defineField } from "../../shared/runtime/watch.ts";

export const uninterpretedField = defineField(
  "uninterpreted",
  (binding: Binding) => binding.metadata.annotations?.[UNINTERPRETED],
);

export const bindingDependenciesField = defineField("dependencies", (binding: Binding) => {
  const { metadata, spec, status } = binding;
  if (!spec.propagateDeps && metadata.annotations?.[DEPENDENCIES] === undefined) return undefined;
  const reportingClusters = status?.aggregatedStatus?.map(({ clusterName }) => clusterName);
  return [
    metadata.generation,
    metadata.labels,
    metadata.deletionTimestamp,
    reportingClusters,
    metadata.annotations?.[RULES_REVISION],
  ];
});

export const workDependenciesField = defineField("dependencies", (work: Work) => {
  // A custom rule may read any field of the manifest.
  if (work.metadata.annotations?.[CUSTOM_DEPENDENCIES]) return work.metadata.generation;
  const dependencies = builtInInterpreter.getDependencies(...getManifests(work));
  return dependencies.length ? dependencies : undefined;
});

/** Set on the binding of a dependency whose kind no built-in rule returns. */
export const customDependencyField = defineField("customDependency", ({ spec }: Binding) =>
  spec.requiredBy?.length && !DEPENDENCY_KINDS.includes(spec.resource.kind) ? true : undefined,
);

export const objectLabelsField = defineField("labels", ({ metadata }: KubeObject) => metadata.labels);

/** The stored revisions whose dependencies every target keeps. */
export const activeRevisionsField = defineField(
  "activeRevisions",
  ({ status }: WorkloadRollout) => status && listFallbackDigests(status),
);
