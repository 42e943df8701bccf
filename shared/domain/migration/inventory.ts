import { compact, minBy, once, sortBy } from "es-toolkit";
import { CLUSTER_POLICY_ID_LABEL, POLICY_ID_LABEL } from "../../api/keys.ts";
import { getRef, isTerminating, type LabelSelector, type ObjectRef } from "../../api/meta.ts";
import { getWorkBindingRef } from "../../api/names.ts";
import type { Work } from "../../api/work.ts";
import {
  ANY_KIND,
  buildWildcardKey,
  findPodSpecPath,
  getPodLabels,
  getReferences,
  listObjectKeys,
  type ManifestReferences,
  type ObjectKey,
} from "../bindings/references.ts";
import { getLeavingState, isWorkFinished, type LeavingState, listFormerDependencies } from "../bindings/work-state.ts";
import { getManifests } from "../bindings/works.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import type { Dependency } from "../interpreters/parts/dependency.ts";
import { matchesLabels } from "../matching/labels.ts";

const INSTANCE_LABEL = "app.kubernetes.io/instance";

/** The properties of one member object that the deletion rules read. */
export interface InventoryEntry extends ManifestReferences {
  ref: ObjectRef;
  keys: ObjectKey[];
  bindingRef: ObjectRef | undefined;
  leavingState: LeavingState | undefined;
  isTerminating: boolean;
  /** Whether it runs pods. A finished Job does not. */
  isWorkload: boolean;
  isCustomResource: boolean;
  labels: Record<string, string> | undefined;
  podLabels: Record<string, string> | undefined;
  /** The permanent ID of the policy that propagated the object. */
  policyId: string | undefined;
  hasClusterPolicy: boolean;
  /** `namespace/instance`, for a workload or custom resource that has the label `app.kubernetes.io/instance`. */
  application: string | undefined;
}

export function buildEntries(interpreter: Interpreter, work: Work): InventoryEntry[] {
  const isFinished = isWorkFinished(interpreter, work);
  return getManifests(work).map((manifest) => {
    const { namespace, labels } = manifest.metadata;
    const { dependencyKeys, ...references } = getReferences(interpreter, manifest);
    const isWorkload = findPodSpecPath(interpreter, manifest) !== undefined && !isFinished;
    const isCustomResource = !isBuiltIn(manifest);
    const instance = isWorkload || isCustomResource ? labels?.[INSTANCE_LABEL] : undefined;
    return {
      ...references,
      dependencyKeys: isFinished ? [] : [...dependencyKeys, ...listFormerDependencies(interpreter, work)],
      ref: getRef(manifest),
      keys: listObjectKeys(interpreter, manifest),
      bindingRef: getWorkBindingRef(work),
      leavingState: getLeavingState(work),
      isTerminating: isTerminating(work),
      isWorkload,
      isCustomResource,
      labels,
      podLabels: getPodLabels(interpreter, manifest),
      policyId: labels?.[POLICY_ID_LABEL] ?? labels?.[CLUSTER_POLICY_ID_LABEL],
      hasClusterPolicy: labels?.[CLUSTER_POLICY_ID_LABEL] !== undefined,
      application: instance && `${namespace}/${instance}`,
    };
  });
}

type EntryIndex = Map<string, InventoryEntry[]>;

function buildIndex(entries: readonly InventoryEntry[], getKeys: (entry: InventoryEntry) => string[]): EntryIndex {
  const index: EntryIndex = new Map();
  for (const entry of entries) for (const key of getKeys(entry)) index.getOrInsertComputed(key, () => []).push(entry);
  return index;
}

const replaceKindWithWildcard = (key: ObjectKey): ObjectKey => `${ANY_KIND}${key.slice(key.indexOf("/"))}`;

const getScopeKey = ({ kind, namespace = "" }: { kind: string; namespace?: string }): string => `${kind}/${namespace}`;

/** Objects of one kind may select each other, which would deadlock their deletion. */
function isSelectedBy({ ref, labels }: InventoryEntry, user: InventoryEntry): boolean {
  const isMatch = (dependency: Dependency): boolean =>
    getScopeKey(dependency) === getScopeKey(ref) && matchesLabels(dependency.labelSelector ?? {}, labels);
  return user.ref.kind !== ref.kind && (user.dependencySelectors?.some(isMatch) ?? false);
}

/** The keys of a workload in the label index. The namespace-only key is for selectors without `matchLabels`. */
function listLabelKeys(namespace: string | undefined, labels: Record<string, string> = {}): string[] {
  return [`${namespace}`, ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`)];
}

/** For each key, a workload that uses that object, directly or through other objects. Linear in the references. */
function traceUsage(entries: readonly InventoryEntry[]): Map<ObjectKey, InventoryEntry> {
  const workloads = entries.filter(({ isWorkload }) => isWorkload);
  const nonWorkloads = entries.filter(({ isWorkload }) => !isWorkload);
  const byLabel = buildIndex(workloads, ({ ref, podLabels }) => listLabelKeys(ref.namespace, podLabels));
  const byKey = buildIndex(nonWorkloads, ({ keys }) => [...keys, ...keys.map(replaceKindWithWildcard)]);
  const byServedKey = buildIndex(nonWorkloads, ({ servedKeys }) => servedKeys);

  const users = new Map<ObjectKey, InventoryEntry>();
  const addKeys = (keys: readonly ObjectKey[], user: InventoryEntry): void => {
    for (const key of keys) users.getOrInsert(key, user);
  };
  const findSelected = (namespace: string | undefined, selector: LabelSelector): InventoryEntry | undefined => {
    const buckets = listLabelKeys(namespace, selector.matchLabels).map((key) => byLabel.get(key) ?? []);
    return minBy(buckets, ({ length }) => length)?.find(({ podLabels }) => matchesLabels(selector, podLabels));
  };
  for (const workload of workloads) addKeys([...workload.keys, ...workload.dependencyKeys], workload);
  for (const { ref, keys, podSelector } of nonWorkloads) {
    const selectedWorkload = podSelector && findSelected(ref.namespace, podSelector);
    if (selectedWorkload) addKeys(keys, selectedWorkload);
  }

  const visited = new Set<InventoryEntry>();
  // A Map's iterator also visits the keys that are added during the iteration.
  for (const [key, user] of users) {
    for (const entry of [...(byKey.get(key) ?? []), ...(byServedKey.get(key) ?? [])]) {
      if (!visited.has(entry)) addKeys([...entry.keys, ...entry.dependencyKeys], user);
      visited.add(entry);
    }
  }
  return users;
}

/** Whether a policy's other objects wait for this one. A custom resource counts as a workload until it is retained. */
function isPolicyWorkload({ isWorkload, isCustomResource, leavingState }: InventoryEntry): boolean {
  return isWorkload || (isCustomResource && !leavingState?.startsWith("Retained"));
}

/** The objects that Flotilla has propagated to one cluster, indexed so that evaluating a deletion is a lookup. */
export class MemberInventory {
  readonly #byDependencyKey: EntryIndex;
  readonly #bySelectedKind: EntryIndex;
  readonly #byGroup: EntryIndex;
  readonly #traceUsage: () => Map<ObjectKey, InventoryEntry>;

  /** The workloads confirmed to remain on the cluster. Every other workload counts as leaving. */
  readonly stableEntries = new Set<InventoryEntry>();

  constructor(entries: readonly InventoryEntry[]) {
    this.#byDependencyKey = buildIndex(entries, ({ dependencyKeys }) => dependencyKeys);
    this.#bySelectedKind = buildIndex(entries, ({ dependencySelectors = [] }) => dependencySelectors.map(getScopeKey));
    // A peer with a `leavingState` sorts first: it is known to be leaving, and its deletion causes an event.
    const sortedEntries = sortBy(entries, [({ leavingState }) => Number(!leavingState)]);
    this.#byGroup = buildIndex(sortedEntries, (entry) => {
      const { policyId, application, isWorkload, leavingState } = entry;
      return [
        ...(policyId && isPolicyWorkload(entry) ? [`policy ${policyId}`] : []),
        ...(policyId && isWorkload ? [`pods ${policyId}`] : []),
        ...(application && (!leavingState || leavingState === "Deferred") ? [`application ${application}`] : []),
      ];
    });
    this.#traceUsage = once(() => traceUsage(entries));
  }

  /** A workload that uses the object, or else any object that depends on it. */
  findUser(entry: InventoryEntry): InventoryEntry | undefined {
    const { ref, keys, isCustomResource } = entry;
    const users = this.#traceUsage();
    // Two custom resources may reference each other, which would deadlock their deletion.
    const lookupKeys = isCustomResource ? keys : [...keys, ...keys.map(replaceKindWithWildcard)];
    const candidates = [
      ...keys.map((key) => users.get(key)),
      ...[...lookupKeys, buildWildcardKey(ref.namespace)].map((key) => this.#byDependencyKey.get(key)?.[0]),
      this.#bySelectedKind.get(getScopeKey(ref))?.find((user) => isSelectedBy(entry, user)),
    ];
    return candidates.find((user) => user !== undefined);
  }

  /** The groups of workloads that block the deletion while they are also leaving. Each array's identity is stable. */
  listPeerGroups({
    isWorkload,
    isCustomResource,
    application,
    policyId,
  }: InventoryEntry): (readonly InventoryEntry[])[] {
    const policyGroup = isWorkload ? [] : [`${isCustomResource ? "pods" : "policy"} ${policyId}`];
    return compact([`application ${application}`, ...policyGroup].map((group) => this.#byGroup.get(group)));
  }

  findLeavingPeer(entry: InventoryEntry): InventoryEntry | undefined {
    const isLeaving = (peer: InventoryEntry): boolean =>
      !this.stableEntries.has(peer) && peer.keys[0] !== entry.keys[0];
    return this.listPeerGroups(entry)
      .map((peers) => peers.find(isLeaving))
      .find(Boolean);
  }
}
