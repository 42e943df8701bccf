import type { Binding, TargetCluster } from "../../shared/api/binding.ts";
import type { ObjectName } from "../../shared/api/meta.ts";
import { computeNameHash, getBindingId } from "../../shared/api/names.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { setPathValue } from "../../shared/json/tree.ts";

/** The label that a parent puts on the bindings of its dependencies. */
export function getDependedByLabel({ namespace, name }: ObjectName): string {
  return `resourcebinding.karmada.io/depended-by-${computeNameHash(`${namespace}/${name}`)}`;
}

/** A dependency is in its parents' namespace, so a parent's name is unique. */
export function listOtherParents({ spec }: Binding, parent: ObjectName): ObjectName[] {
  return spec.requiredBy?.filter(({ name }) => name !== parent.name) ?? [];
}

/** What `binding` stores about `parent`: the value of its label, and its entry in `spec.requiredBy`. */
export function getAttachment({ metadata, spec }: Binding, parent: ObjectName) {
  const entry = spec.requiredBy?.find(({ name }) => name === parent.name);
  return { labelValue: metadata.labels?.[getDependedByLabel(parent)], entry };
}

export function isAttached(binding: Binding, parent: ObjectName): boolean {
  const { labelValue, entry } = getAttachment(binding, parent);
  return labelValue !== undefined || entry !== undefined;
}

export function getRequiredClusters(binding: Binding, parent: ObjectName): TargetCluster[] {
  return getAttachment(binding, parent).entry?.clusters ?? [];
}

/** The same instance if unchanged. */
export function attachParent(binding: Binding, parent: Binding, clusters: TargetCluster[]): Binding {
  const { namespace, name } = parent.metadata;
  const { requiredBy = [] } = binding.spec;
  const entryIndex = requiredBy.findIndex((entry) => entry.name === name);
  const entry = { ...requiredBy[entryIndex], namespace, name, clusters: clusters.length ? clusters : undefined };
  const labelled = setPathValue(
    binding,
    ["metadata", "labels", getDependedByLabel(parent.metadata)],
    getBindingId(parent) ?? "",
  );
  if (isSameJson(entry, requiredBy[entryIndex])) return labelled;
  return setPathValue(
    labelled,
    ["spec", "requiredBy"],
    entryIndex < 0 ? [...requiredBy, entry] : requiredBy.with(entryIndex, entry),
  );
}

export function detachParent(binding: Binding, parent: ObjectName): Binding {
  const remainingParents = listOtherParents(binding, parent);
  const unlabelled = setPathValue(binding, ["metadata", "labels", getDependedByLabel(parent)], undefined);
  return setPathValue(unlabelled, ["spec", "requiredBy"], remainingParents.length ? remainingParents : undefined);
}
