import { chunk, compact, uniq } from "es-toolkit";
import { getBindingType } from "../api/binding.ts";
import type { KubeObject } from "../api/meta.ts";
import { getExecutionNamespace, getWorkCluster } from "../api/names.ts";
import { omitSchema } from "../api/resource-type.ts";
import { type Work, works } from "../api/work.ts";
import { getKeyNamespace } from "../domain/bindings/references.ts";
import { CLUSTER_SCOPE, LEAVING_LABEL, NO_SCOPE, USAGE_SCOPE_LABEL } from "../domain/bindings/work-state.ts";
import type { SimulationContext } from "../domain/eviction/simulation.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import { isLabelValue } from "../domain/matching/labels.ts";
import { buildEntries, type InventoryEntry, MemberInventory } from "../domain/migration/inventory.ts";
import { isStableTarget } from "../domain/migration/placement.ts";
import { getClaim, getPolicyType } from "../domain/propagation/claim-metadata.ts";
import type { KubeClient } from "../kube/client.ts";
import { mapConcurrently } from "../kube/concurrency.ts";
import { resolveServedType } from "../kube/discovery/served-type.ts";
import { salvageObject } from "../kube/salvage.ts";
import { isValidObject } from "../kube/validation.ts";
import { mapWithCalls } from "./webhook-calls.ts";

/** Only a summary of each Work is kept, so this bounds the memory that large manifests take. */
const PAGE_SIZE = 200;
/** Above this, a selector that names each namespace is too long for a URL. */
const MAX_NAMED_SCOPES = 50;
const CONCURRENT_READS = 8;

/** These keep other objects from being deleted, so a Work is never read without them. */
const MANIFEST_PATHS = [["spec", "workload"]];

async function listEntries(
  kube: KubeClient,
  cluster: string,
  labelSelector: string,
  getEntries: (work: KubeObject) => InventoryEntry[],
): Promise<InventoryEntry[]> {
  const entries: InventoryEntry[] = [];
  const options = { namespace: getExecutionNamespace(cluster), labelSelector, limit: PAGE_SIZE };
  for await (const { items } of kube.readPages(omitSchema(works), options))
    entries.push(...(await mapWithCalls(items, getEntries)).flat());
  return entries;
}

/** The objects on a cluster that wait only for the other objects there. A malformed Work is no candidate for deletion. */
export function listPendingEntries(
  interpreter: Interpreter,
  kube: KubeClient,
  cluster: string,
): Promise<InventoryEntry[]> {
  const getEntries = (work: KubeObject) => (isValidObject(works, work) ? buildEntries(interpreter, work) : []);
  return listEntries(kube, cluster, `${LEAVING_LABEL}=Pending`, getEntries);
}

/** The narrowest label selectors that cover every Work that could keep one of the candidates. */
function buildSelectors(candidates: readonly InventoryEntry[]): string[] {
  if (candidates.some(({ ref }) => ref.kind === "Namespace")) return [""];
  const namespaces = uniq(
    candidates.flatMap(({ keys, servedKeys }) => compact([...keys, ...servedKeys].map(getKeyNamespace))),
  );
  const isClusterWide = candidates.some(({ ref, hasClusterPolicy }) => !ref.namespace || hasClusterPolicy);
  if (isClusterWide || namespaces.length > MAX_NAMED_SCOPES) return [`${USAGE_SCOPE_LABEL}!=${NO_SCOPE}`];
  // Unlabelled Works come first, so that one that gets its label in between is in at least one list.
  return [`!${USAGE_SCOPE_LABEL}`, `${USAGE_SCOPE_LABEL} in (${[CLUSTER_SCOPE, ...namespaces.filter(isLabelValue)]})`];
}

async function isStableEntry(
  kube: KubeClient,
  entry: InventoryEntry,
  cluster: string,
  simulationContext: SimulationContext,
): Promise<boolean> {
  const { bindingRef } = entry;
  if (!bindingRef) return true;
  const type = getBindingType(bindingRef.namespace);
  const binding = await kube.get(omitSchema(type), bindingRef);
  if (!binding || !isValidObject(type, binding)) return false;
  const claim = getClaim(binding);
  const templateType = claim && (await resolveServedType(kube, binding.spec.resource));
  const [policy, template] = await Promise.all([
    claim && kube.get(omitSchema(getPolicyType(claim.namespace)), claim),
    templateType && kube.get(templateType, binding.spec.resource),
  ]);
  return isStableTarget(binding, cluster, { policy, template }, simulationContext);
}

/** Reads consistently what `evaluateDeletion` needs from `cluster` for `candidates`, which share the requests. */
export async function readInventory(
  interpreter: Interpreter,
  kube: KubeClient,
  cluster: string,
  candidates: readonly InventoryEntry[],
  simulationContext: SimulationContext,
): Promise<MemberInventory> {
  const entries = new Map<string, InventoryEntry>();
  const getEntries = (work: KubeObject) => buildEntries(interpreter, salvageObject(works, work, MANIFEST_PATHS));
  for (const selector of buildSelectors(candidates)) {
    for (const entry of await listEntries(kube, cluster, selector, getEntries))
      entries.set(`${entry.keys} ${entry.bindingRef?.name}`, entry);
  }
  const inventory = new MemberInventory([...entries.values()]);

  const checkPeers = async (peers: readonly InventoryEntry[]): Promise<void> => {
    // One peer that is being removed blocks the whole group, so the others need not be read.
    if (peers.some(({ leavingState, isTerminating }) => leavingState || isTerminating)) return;
    for (const batch of chunk(peers, CONCURRENT_READS)) {
      const results = await Promise.all(batch.map((peer) => isStableEntry(kube, peer, cluster, simulationContext)));
      for (const [index, peer] of batch.entries()) if (results[index]) inventory.stableEntries.add(peer);
      if (results.includes(false)) return;
    }
  };
  const unused = candidates.filter((entry) => entry.isWorkload || !inventory.findUser(entry));
  await mapConcurrently(uniq(unused.flatMap((entry) => inventory.listPeerGroups(entry))), CONCURRENT_READS, checkPeers);
  return inventory;
}

/** One inventory for each cluster that these Works are on, by its name. */
export async function readInventories(
  interpreter: Interpreter,
  kube: KubeClient,
  candidates: readonly Work[],
  simulationContext: SimulationContext,
): Promise<Map<string, MemberInventory>> {
  const byCluster = [...Map.groupBy(candidates, getWorkCluster)];
  const readClusterInventory = async ([cluster, group]: [string, Work[]]): Promise<[string, MemberInventory]> => [
    cluster,
    await readInventory(
      interpreter,
      kube,
      cluster,
      (await mapWithCalls(group, (work) => buildEntries(interpreter, work))).flat(),
      simulationContext,
    ),
  ];
  return new Map(await mapConcurrently(byCluster, CONCURRENT_READS, readClusterInventory));
}
