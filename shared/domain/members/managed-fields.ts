/** Reads and rewrites `metadata.managedFields`, the API server's record of which manager wrote each field. */
import { isOwnEntry } from "../../api/field-managers.ts";
import { FIELD_MANAGER, WORK_NAME } from "../../api/keys.ts";
import { MANAGED_ANNOTATIONS, MANAGED_LABELS } from "../../api/manifest-keys.ts";
import type { FieldSet, KubeObject, ManagedFieldsEntry } from "../../api/meta.ts";
import { filterKeys, getPathValue, removeKeys } from "../../json/tree.ts";

/** One manager's field set at one node of an object. */
export interface FieldOwner {
  manager: string;
  /** Whether the manager is Flotilla, or a predecessor whose fields Flotilla inherits. */
  isOwn: boolean;
  fields: FieldSet;
}

const METADATA_MAPS = ["labels", "annotations"] as const;

function buildMetadataSet(getKeys: (map: (typeof METADATA_MAPS)[number]) => string[]): FieldSet {
  const maps = METADATA_MAPS.map((map) => [
    `f:${map}`,
    Object.fromEntries(getKeys(map).map((key) => [`f:${key}`, {}])),
  ]);
  return { "f:metadata": Object.fromEntries(maps) };
}

/** If `managedFields` was erased, Flotilla owns only the labels and annotations in the last manifest's key lists. */
function getEntries({ apiVersion, metadata }: KubeObject): ManagedFieldsEntry[] {
  if (metadata.managedFields?.length) return metadata.managedFields;
  const keyLists = { labels: MANAGED_LABELS, annotations: MANAGED_ANNOTATIONS };
  const fieldsV1 = buildMetadataSet((map) => metadata.annotations?.[keyLists[map]]?.split(",") ?? [WORK_NAME]);
  return [{ manager: FIELD_MANAGER, operation: "Update", apiVersion, fieldsV1 }];
}

export function getFieldOwners(object: KubeObject): FieldOwner[] {
  return getEntries(object).map((entry) => ({
    manager: entry.manager ?? "",
    isOwn: isOwnEntry(entry),
    fields: entry.fieldsV1 ?? {},
  }));
}

/** The owners of one child. `key` is `f:NAME` for a field, and `k:JSON` or `v:JSON` for a list item. */
export function selectOwners(owners: readonly FieldOwner[], key: string): FieldOwner[] {
  return owners.flatMap((owner) => {
    const fields = owner.fields[key];
    return fields ? { ...owner, fields } : [];
  });
}

/** `selectOwners` for every key at once, in time linear in the owners' keys. */
export function indexOwners(owners: readonly FieldOwner[]): Map<string, FieldOwner[]> {
  const index = new Map<string, FieldOwner[]>();
  for (const owner of owners) {
    for (const [key, fields] of Object.entries(owner.fields)) {
      if (fields) index.getOrInsertComputed(key, () => []).push({ ...owner, fields });
    }
  }
  return index;
}

/** Omits the key `.`, which denotes the node itself. */
export function getChildKeys(fields: FieldSet): string[] {
  return Object.keys(fields).filter((key) => key !== ".");
}

function mergeFieldSets(sets: readonly FieldSet[]): FieldSet {
  const entriesByKey = Map.groupBy(
    sets.flatMap((set) => Object.entries(set)),
    ([key]) => key,
  );
  return Object.fromEntries(
    entriesByKey.entries().map(([key, entries]) => [key, mergeChildSets(entries.map(([, child]) => child ?? {}))]),
  );
}

/** An empty set owns the node itself, which needs the key `.` once the node has children. */
function mergeChildSets(sets: readonly FieldSet[]): FieldSet {
  const parents = sets.filter((set) => Object.keys(set).length > 0);
  return parents.length > 0 && parents.length < sets.length
    ? { ".": {}, ...mergeFieldSets(parents) }
    : mergeFieldSets(parents);
}

const getBodySet = (fields: FieldSet = {}): FieldSet =>
  filterKeys(fields, (key) => key !== "f:metadata" && key !== "f:status");

/** Whether `fields` has a field outside `metadata` that `value` sets. A list counts as one field. */
function hasOverlap(fields: FieldSet, value: unknown): boolean {
  return getChildKeys(fields).some((key) => {
    const [child, children] = [getPathValue(value, [key.slice(2)]), fields[key] ?? {}];
    if (child === undefined) return false;
    return !getChildKeys(children).some((childKey) => childKey.startsWith("f:")) || hasOverlap(children, child);
  });
}

/** Splits the body of `entry`, and the labels and annotations that satisfy `isInherited`, from its remaining fields. */
function splitEntry(
  entry: ManagedFieldsEntry,
  isInherited: (map: (typeof METADATA_MAPS)[number], key: string) => boolean,
): { inherited: FieldSet; remaining: ManagedFieldsEntry } {
  const { fieldsV1 = {} } = entry;
  const getInheritedKeys = (map: (typeof METADATA_MAPS)[number]): string[] =>
    getChildKeys(fieldsV1["f:metadata"]?.[`f:${map}`] ?? {})
      .map((key) => key.slice(2))
      .filter((key) => isInherited(map, key));
  const body = getBodySet(fieldsV1);
  const remaining = METADATA_MAPS.reduce(
    (fields, map) =>
      removeKeys(fields, ["f:metadata", `f:${map}`], [".", ...getInheritedKeys(map).map((key) => `f:${key}`)]),
    removeKeys(fieldsV1, [], Object.keys(body)),
  );
  return {
    inherited: { ...body, ...removeEmptyMetadata(buildMetadataSet(getInheritedKeys)) },
    remaining: { ...entry, fieldsV1: removeEmptyMetadata(remaining) },
  };
}

/** An empty set at `metadata.labels` would own the map itself. */
function removeEmptyMetadata({ "f:metadata": metadata = {}, ...others }: FieldSet): FieldSet {
  const nonEmptyMetadata = filterKeys(
    metadata,
    (key) => !METADATA_MAPS.some((map) => key === `f:${map}`) || Object.keys(metadata[key] ?? {}).length > 0,
  );
  return Object.keys(nonEmptyMetadata).length ? { ...others, "f:metadata": nonEmptyMetadata } : others;
}

/**
 * Server-side apply removes only fields of the applier's `Apply` entry that no other entry has. This returns the
 * `managedFields` in which that entry owns what Flotilla or Karmada wrote by create or update, or undefined if it
 * already does. With `takeover`, it also inherits from each manager that wrote a field of that manifest.
 */
export function migrateManagedFields(live: KubeObject, takeover?: KubeObject): ManagedFieldsEntry[] | undefined {
  const isApplier = ({ manager, operation, subresource }: ManagedFieldsEntry): boolean =>
    manager === FIELD_MANAGER && operation === "Apply" && !subresource;
  const isDisplaced = ({ subresource, fieldsV1 }: ManagedFieldsEntry): boolean =>
    takeover !== undefined && !subresource && hasOverlap(getBodySet(fieldsV1), takeover);
  const entries = getEntries(live);
  const inheritedEntries = entries.filter((entry) => !isApplier(entry) && (isOwnEntry(entry) || isDisplaced(entry)));
  if (inheritedEntries.length === 0) return undefined;

  const splitEntries = inheritedEntries.map((entry) =>
    splitEntry(entry, (map, key) => isOwnEntry(entry) || takeover?.metadata[map]?.[key] !== undefined),
  );
  const applier = entries.find(isApplier);
  return [
    {
      manager: FIELD_MANAGER,
      operation: "Apply",
      apiVersion: (applier ?? inheritedEntries[0])?.apiVersion,
      time: applier?.time,
      fieldsType: "FieldsV1",
      fieldsV1: mergeFieldSets([applier?.fieldsV1 ?? {}, ...splitEntries.map(({ inherited }) => inherited)]),
    },
    ...splitEntries.map(({ remaining }) => remaining).filter(({ fieldsV1 = {} }) => Object.keys(fieldsV1).length > 0),
    ...entries.filter((entry) => entry !== applier && !inheritedEntries.includes(entry)),
  ];
}
