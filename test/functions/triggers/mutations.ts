import { isEqual, isPlainObject } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { FAILBACK_AFTER, RECLAIM_POLICY } from "../../../shared/api/keys.ts";
import { getRef, type KubeObject, type ObjectRef } from "../../../shared/api/meta.ts";
import { getSchemaError } from "../../../shared/api/resource-type.ts";
import type { Harness } from "../support/harness.ts";

type Path = string[];

/** Sets one field of an object on the control plane. An undefined `value` removes the field, or with no path the object. */
export interface Mutation {
  scenario: string;
  ref: ObjectRef;
  path: Path;
  value: unknown;
}

const UNMUTATED_KINDS = ["Event", "Lease", "Namespace"];
const MUTABLE_METADATA = ["labels", "annotations", "finalizers", "ownerReferences"];
/** Deep enough for `status.conditions.0.reason`. Of the deeper fields, only replica counts and images are mutated. */
const MAX_DEPTH = 4;
const TIME = "2030-01-01T00:00:20Z";

const DELIVERY_OPTIONS = {
  conflictResolution: "Overwrite",
  preserveResourcesOnDeletion: true,
  schedulerName: "other",
  suspension: { dispatchingOnClusters: { clusterNames: ["a"] } },
};

/** Fields that no scenario sets, by kind. */
const OPTIONAL_FIELDS = {
  Cluster: { spec: { region: "east", provider: "metal", zones: ["east-1"], syncMode: "Pull", apiEndpoint: "moved" } },
  Deployment: { metadata: { annotations: { [RECLAIM_POLICY]: "Retain" } }, spec: { paused: true } },
  Job: { spec: { suspend: true, ttlSecondsAfterFinished: 0 } },
  PropagationPolicy: { spec: { ...DELIVERY_OPTIONS, activationPreference: "Lazy", dependentOverrides: ["missing"] } },
  ResourceBinding: {
    metadata: { annotations: { [FAILBACK_AFTER]: "1s" } },
    spec: { ...DELIVERY_OPTIONS, rescheduleTriggeredAt: TIME, suspension: { scheduling: true } },
  },
  Work: { spec: { preserveResourcesOnDeletion: true } },
  WorkloadRollout: { spec: { approvedRevisions: { rest: 2 } } },
};
const COMMON_FIELDS = {
  metadata: { labels: { team: "x" }, annotations: { note: "x" }, finalizers: ["example.com/x"] },
};

const OPPOSITES = { True: "False", False: "True", Healthy: "Unhealthy", Unhealthy: "Healthy", a: "b", b: "a" };

function* listFields(value: unknown, path: Path = []): Generator<[Path, unknown]> {
  if (path[0] === "metadata" && path[1] && !MUTABLE_METADATA.includes(path[1])) return;
  const isMutated = path.length <= MAX_DEPTH || /^(replicas|image)$/.test(path.at(-1));
  if (isMutated && !/^(|apiVersion|kind|metadata)$/.test(path.join())) yield [path, value];
  if (!isPlainObject(value) && !Array.isArray(value)) return;
  for (const [key, child] of Object.entries(value)) yield* listFields(child, [...path, key]);
}

function listNearbyValues(value: unknown): unknown[] {
  if (typeof value === "number") return [value + 1, 0];
  if (typeof value === "boolean") return [!value];
  if (typeof value !== "string") return [];
  return [OPPOSITES[value] ?? (/^\d{4}-.*Z$/.test(value) ? TIME : `${value}0`)];
}

function setField(parent, [key, ...rest]: Path, value: unknown) {
  const child = rest.length ? setField(parent?.[key], rest, value) : value;
  if (!Array.isArray(parent)) return { ...parent, [key]: child };
  return child === undefined ? parent.toSpliced(Number(key), 1) : parent.with(Number(key), child);
}

/** Each field is removed, set to a nearby value, and, if absent, set to each value that it has in another object of its kind. */
export function listMutations(scenarios: Record<string, Harness>): Mutation[] {
  const objects = Object.entries(scenarios).flatMap(([scenario, { plane }]) =>
    [...plane.objects.values()]
      .filter(({ kind }) => !UNMUTATED_KINDS.includes(kind))
      .map((object) => ({ scenario, object, type: plane.types.find(({ kind }) => kind === object.kind) })),
  );
  return [...Map.groupBy(objects, ({ type }) => type)].flatMap(([type, sameKind]) => {
    const sourceObjects = [...sameKind.map(({ object }) => object), OPTIONAL_FIELDS[type.kind], COMMON_FIELDS];
    const candidateFields = sourceObjects.flatMap((sourceObject) => [...listFields(sourceObject)]);
    return sameKind.flatMap(({ scenario, object }) => {
      const changedFields = [...listFields(object)].flatMap(([path, value]) =>
        [undefined, ...listNearbyValues(value)].map((changed): [Path, unknown] => [path, changed]),
      );
      const addedFields = candidateFields.filter(([path]) => isAddable(object, path));
      const fields = new Map([...changedFields, ...addedFields].map((field) => [JSON.stringify(field), field]));
      const validFields = fields
        .values()
        .filter(([path, value]) => !isEqual(get(object, path), value))
        .filter(([path, value]) => !getSchemaError(type, setField(object, path, value)));
      return [[[], undefined], ...validFields].map(([path, value]) => ({ scenario, ref: getRef(object), path, value }));
    });
  });
}

/** Whether `object` lacks the field and has its parent. */
function isAddable(object: KubeObject, path: Path): boolean {
  const parent = path.length > 1 ? get(object, path.slice(0, -1)) : object;
  return get(object, path) === undefined && isPlainObject(parent);
}

export function applyMutation({ plane }: Harness, { ref, path, value }: Mutation): void {
  if (path.length === 0) plane.delete(ref, ref);
  else plane.update(setField(plane.get(ref, ref), path, value));
}
