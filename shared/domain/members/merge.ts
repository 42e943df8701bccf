/** A client-side model of server-side apply, to determine without a request whether an apply changes anything. */
import { uniq } from "es-toolkit";
import type { KubeObject } from "../../api/meta.ts";
import { getChild, getPathValue, isRecord, setProperty } from "../../json/tree.ts";
import { createItemMatcher, getItemIdentity, listKeyNames } from "./list-items.ts";
import { type FieldOwner, getChildKeys, getFieldOwners, indexOwners } from "./managed-fields.ts";

export interface Difference {
  /** Such as `spec.template.spec.containers[name=app].image`. */
  field: string;
  liveValue: unknown;
  /** Whether Flotilla owns the field and no longer sets it. */
  isRemoval: boolean;
  /** The other managers that own the field. None is recorded for a field that was removed. */
  managers: string[];
}

export interface MergeOptions {
  /** Removes the member's items from each innermost list that has a difference. */
  replaceLists?: boolean;
}

interface MergeState extends MergeOptions {
  differences: Difference[];
  /** The differences for which a list was already replaced. */
  replaced: Set<Difference>;
}

interface MergeNode {
  field: string;
  desired: unknown;
  live: unknown;
  owners: FieldOwner[];
}

const GRANULAR_FIELDS = ["metadata", "metadata.labels", "metadata.annotations"];

function isEmpty(value: unknown, key: string): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (!isRecord(value)) return value === undefined || value === null;
  // An empty selector selects everything, and an absent one nothing.
  return (
    !/(^|\.)(|pod|namespace|label)selector$/i.test(key) &&
    Object.entries(value).every(([field, item]) => isEmpty(item, field))
  );
}

/** Equality in which empty values count as absent, since the API server drops or adds them. */
function isEquivalent(a: unknown, b: unknown, key: string): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => isEquivalent(item, b[index], ""));
  if (!isRecord(a) || !isRecord(b)) return isEmpty(a, key) && isEmpty(b, key);
  return Object.keys({ ...a, ...b }).every((field) =>
    isEquivalent(getPathValue(a, [field]), getPathValue(b, [field]), field),
  );
}

/** Records a difference, and returns the desired value. */
function replaceNode({ field, desired, live, owners }: MergeNode, state: MergeState): unknown {
  const managers = uniq(owners.filter(({ isOwn }) => !isOwn).map(({ manager }) => manager));
  state.differences.push({ field, liveValue: live, isRemoval: desired === undefined, managers });
  return desired;
}

function mergeRecord({ field, desired, live, owners }: MergeNode, state: MergeState): Record<string, unknown> {
  // Most values are equal scalars, for which no owner is looked up.
  let ownersByKey: Map<string, FieldOwner[]> | undefined;
  const merged: Record<string, unknown> = {};
  for (const key of Object.keys({ ...(live as object), ...(desired as object) })) {
    const [desiredChild, liveChild] = [getChild(desired, key), getChild(live, key)];
    let value = liveChild;
    if (desiredChild !== liveChild) {
      ownersByKey ??= indexOwners(owners);
      const childField = field ? `${field}.${key}` : key;
      const childOwners = ownersByKey.get(`f:${key}`) ?? [];
      value = mergeNode({ field: childField, desired: desiredChild, live: liveChild, owners: childOwners }, state);
    }
    if (value !== undefined) setProperty(merged, key, value);
  }
  return merged;
}

/** The identity of a list's items, derived from the `k:` or `v:` keys that `managedFields` has for the list. */
function buildItemIndex(field: string, owners: FieldOwner[], ownerKeys: string[]) {
  const parsed = ownerKeys.map((key): [unknown, string] => [JSON.parse(key.slice(2)), key]);
  const keyNames = ownerKeys[0]?.startsWith("v:") ? undefined : listKeyNames(parsed.map(([key]) => key));
  const ownerKeyByIdentity = new Map(parsed.map(([item, key]) => [getItemIdentity(item, keyNames), key]));
  const ownersByKey = indexOwners(owners);
  return {
    keyNames,
    buildNode(desired: unknown, live: unknown): MergeNode {
      const keys = (keyNames ?? []).map((name) => `${name}=${getPathValue(live ?? desired, [name]) ?? ""}`);
      const ownerKey = live === undefined ? undefined : ownerKeyByIdentity.get(getItemIdentity(live, keyNames));
      return { field: `${field}[${keys.join()}]`, desired, live, owners: ownersByKey.get(ownerKey ?? "") ?? [] };
    },
  };
}

const isNodeOwner = ({ fields }: FieldOwner): boolean => "." in fields || getChildKeys(fields).length === 0;

function isSolelyOwned(owners: FieldOwner[]): boolean {
  return owners.length > 0 && owners.every(({ isOwn }) => isOwn);
}

function mergeList(node: MergeNode, ownerKeys: string[], state: MergeState): unknown[] {
  const [desiredItems, liveItems] = [(node.desired ?? []) as unknown[], node.live as unknown[]];
  const { keyNames, buildNode } = buildItemIndex(node.field, node.owners, ownerKeys);
  const matchItem = createItemMatcher(liveItems, keyNames);
  const firstDifferenceIndex = state.differences.length;
  const matchedIndexes = new Set<number>();
  const mergedItems = desiredItems.map((item) => {
    const index = matchItem(item);
    if (index === undefined) return replaceNode(buildNode(item, undefined), state);
    matchedIndexes.add(index);
    return mergeNode(buildNode(item, liveItems[index]), state);
  });
  // Order is significant for `env` and `initContainers`.
  const liveOrder = [...matchedIndexes];
  if (liveOrder.some((liveIndex, index) => liveIndex < (liveOrder[index - 1] ?? 0))) {
    replaceNode({ ...node, live: liveOrder }, state);
  }
  const pendingItems = mergedItems.values();
  const result = liveItems.flatMap((item, index) => {
    if (matchedIndexes.has(index)) return [pendingItems.next().value];
    const itemNode = buildNode(undefined, item);
    const merged = (isSolelyOwned(itemNode.owners.filter(isNodeOwner)) ? replaceNode : mergeNode)(itemNode, state);
    return merged === undefined ? [] : [merged];
  });
  const unresolvedDifferences = state.differences
    .slice(firstDifferenceIndex)
    .filter((difference) => !state.replaced.has(difference));
  if (!state.replaceLists || unresolvedDifferences.length === 0) return [...result, ...pendingItems];
  for (const difference of unresolvedDifferences) state.replaced.add(difference);
  return desiredItems;
}

/** A node is merged by key if any manager owns a child of it. Otherwise it is treated as atomic. */
function mergeNode(node: MergeNode, state: MergeState): unknown {
  const { field, desired, live, owners } = node;
  if (desired === live || (desired === undefined && (live === null || !owners.some(({ isOwn }) => isOwn)))) return live;
  const ownerKeys = uniq(owners.flatMap(({ fields }) => getChildKeys(fields)));
  const isKeyedList = Array.isArray(live) && Array.isArray(desired ?? []) && /^[kv]:/.test(ownerKeys[0] ?? "");
  const isGranularRecord =
    isRecord(live) && isRecord(desired ?? {}) && (ownerKeys.length > 0 || GRANULAR_FIELDS.includes(field));
  if (isKeyedList || isGranularRecord) {
    const differenceCount = state.differences.length;
    const merged = isKeyedList ? mergeList(node, ownerKeys, state) : mergeRecord(node, state);
    const wasEmptied = state.differences.length > differenceCount && Object.keys(merged).length === 0;
    return desired === undefined && wasEmptied ? undefined : merged;
  }
  if (desired === undefined) return isSolelyOwned(owners) ? replaceNode(node, state) : live;
  return isEquivalent(desired, live, field) ? live : replaceNode(node, state);
}

/**
 * Applies `desired` to `live` as the field manager Flotilla. Where `managedFields` does not show how a node merges,
 * it may report a difference that the server would ignore, and never the reverse.
 */
export function mergeObject(
  desired: KubeObject,
  live: KubeObject,
  options: MergeOptions = {},
): { merged: KubeObject; differences: Difference[] } {
  const state: MergeState = { ...options, differences: [], replaced: new Set() };
  const owners = getFieldOwners(live).map((owner) => ({
    ...owner,
    fields: { ...owner.fields, "f:status": undefined },
  }));
  const merged = mergeRecord({ field: "", desired, live, owners }, state) as KubeObject;
  return { merged, differences: state.differences };
}
