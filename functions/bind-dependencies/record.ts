import * as z from "zod";
import type { Binding } from "../../shared/api/binding.ts";
import { addFinalizer, removeFinalizers } from "../../shared/api/finalizers.ts";
import { DEPENDENCIES } from "../../shared/api/keys.ts";
import { type KubeObject, labelSelectorSchema } from "../../shared/api/meta.ts";
import { defineAnnotationRecord } from "../../shared/api/records.ts";
import { LABEL_SELECTED_KINDS } from "../../shared/domain/interpreters/default-dependencies.ts";
import { type Dependency, getDependencyKey } from "../../shared/domain/interpreters/parts/dependency.ts";
import { computeDigest, isSameJson } from "../../shared/json/digest.ts";
import { filterKeys, setPathValue } from "../../shared/json/tree.ts";

/** Labels a parent that lacks a dependency, so that a new object is checked against these parents only. */
export const AWAITING_LABEL = "flotilla.dev/awaiting-dependency";
export const PARENT_FINALIZER = "karmada.io/binding-dependencies-distributor";
const REQUIRES_LABEL_PREFIX = "flotilla.dev/requires-";

/** The label by which an event about `dependency` finds the parents that have recorded it. A selector has no `name`. */
export function getRequiresLabel({ kind, name }: Pick<Dependency, "kind" | "name">): string {
  return REQUIRES_LABEL_PREFIX + computeDigest(LABEL_SELECTED_KINDS.includes(kind) ? [kind] : [kind, name]);
}

function setDependencyLabels(parent: Binding, dependencies: Dependency[], isAwaiting: boolean): Binding {
  const ownKeys = [...dependencies.map(getRequiresLabel), ...(isAwaiting ? [AWAITING_LABEL] : [])];
  const labels = {
    ...filterKeys(parent.metadata.labels, (key) => key !== AWAITING_LABEL && !key.startsWith(REQUIRES_LABEL_PREFIX)),
    ...Object.fromEntries(ownKeys.map((key) => [key, "true"])),
  };
  return isSameJson(labels, parent.metadata.labels ?? {})
    ? parent
    : setPathValue(parent, ["metadata", "labels"], labels);
}

const dependencyRecord = defineAnnotationRecord<Dependency[]>(
  DEPENDENCIES,
  z.array(
    z.object({
      apiVersion: z.string(),
      kind: z.string(),
      namespace: z.string().optional(),
      name: z.string().optional(),
      labelSelector: labelSelectorSchema.optional(),
    }),
  ),
);

export function getRecordedDependencies(parent: KubeObject): Dependency[] {
  return dependencyRecord.read(parent) ?? [];
}

/** Sets the dependency annotation, the labels and the finalizer. A different order of `dependencies` is no change. */
export function recordDependencies(parent: Binding, dependencies: Dependency[], isAwaiting: boolean): Binding {
  const getSortedKeys = (list: Dependency[]): string[] => list.map(getDependencyKey).sort();
  const isRecorded = isSameJson(getSortedKeys(getRecordedDependencies(parent)), getSortedKeys(dependencies));
  const recorded = isRecorded ? parent : dependencyRecord.write(parent, dependencies);
  return addFinalizer(setDependencyLabels(recorded, dependencies, isAwaiting), PARENT_FINALIZER);
}

export function removeDependencyRecord(parent: Binding): Binding {
  const unrecorded = setDependencyLabels(dependencyRecord.write(parent, undefined), [], false);
  return removeFinalizers(unrecorded, PARENT_FINALIZER);
}
