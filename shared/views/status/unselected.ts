import { sortBy, uniqBy } from "es-toolkit";
import { bindingTypes } from "../../api/binding.ts";
import { describeRef, getGroupKind, getRef, isTerminating, type KubeObject } from "../../api/meta.ts";
import { clusterPropagationPolicies, propagationPolicies } from "../../api/policies.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import type { Settings } from "../../api/settings.ts";
import { shouldSyncNamespace } from "../../domain/clusters/namespace-sync.ts";
import { describeInternalObject } from "../../domain/matching/internal-objects.ts";
import { isSkipped, isSkippedApi } from "../../domain/matching/skipped.ts";
import { getClaim } from "../../domain/propagation/claim-metadata.ts";
import { rankPolicies } from "../../domain/propagation/policy-ranking.ts";
import { isClaimed, isUnmanaged } from "../../domain/scheduling/reconcile/preconditions.ts";
import type { KubeClient } from "../../kube/client.ts";
import { mapConcurrently } from "../../kube/concurrency.ts";
import { discoverApis } from "../../kube/discovery/discover-apis.ts";
import { ANY_VERSION, type ListOptions } from "../../kube/list.ts";
import { getErrorMessage, hasStatus } from "../../kube/transport/errors.ts";
import { RELEASE_CONVENTIONS, type ReleaseConvention, ReleaseIndex, UNCLAIMED_SELECTOR } from "../generate/releases.ts";
import type { Inventory } from "../inventory.ts";
import type { Reporter } from "../reporter.ts";
import type { WatchedPlane } from "../sources/watched-plane.ts";
import type { StatusIssueRow } from "./report.ts";
import { listReleaseSecrets } from "./unselected-secrets.ts";

const CONCURRENT_LISTS = 8;
const LIST_TIMEOUT_MS = 10_000;

/**
 * Secrets are listed separately. Endpoints take the labels of their Service, with no owner reference. The kinds of
 * Argo CD and Flux stay where those run.
 */
const IGNORED_KINDS = /^\/(Secret|Endpoints)$|^argoproj\.io\/(Application|AppProject)|\.toolkit\.fluxcd\.io\//;

interface ListContext {
  kube: KubeClient;
  reporter: Reporter;
}

/** One version of each kind that can be a template. A kind that cannot be watched, such as a metric, cannot. */
async function listTemplateTypes({ kube, settings }: WatchedPlane): Promise<ResourceType[]> {
  const types = (await discoverApis(kube, AbortSignal.timeout(LIST_TIMEOUT_MS))).flatMap(
    ({ groupVersion: apiVersion, resources = [] }) =>
      resources
        .filter(({ verbs }) => verbs.includes("list") && verbs.includes("watch"))
        .map(({ name: plural, kind, namespaced }) => ({ apiVersion, kind, plural, namespaced })),
  );
  return uniqBy(types, getGroupKind).filter(
    (type) => !isSkippedApi(type, settings) && !IGNORED_KINDS.test(getGroupKind(type)),
  );
}

/** Lists only metadata, and with `limit` only one page. A kind that the user may not list is empty. */
async function listMetadata(
  { kube, reporter }: ListContext,
  type: ResourceType,
  options: ListOptions,
): Promise<KubeObject[]> {
  const listOptions = { ...options, metadataOnly: true, signal: AbortSignal.timeout(LIST_TIMEOUT_MS) };
  try {
    if (options.limit) return (await kube.readPage(type, listOptions)).items;
    return await kube.list(type, { ...listOptions, notOlderThan: ANY_VERSION });
  } catch (error) {
    if (!hasStatus(error, 403, 404))
      reporter.note(`cannot check ${type.plural} for unselected objects: ${getErrorMessage(error)}`);
    return [];
  }
}

/**
 * Most kinds have no object, which one request shows. While a kind's watch cache is starting, the server answers that
 * request from etcd, and rejects one with a label selector with 429.
 */
async function listNonEmptyTypes(
  context: ListContext,
  types: readonly ResourceType[],
  namespace: string | undefined,
): Promise<ResourceType[]> {
  const pages = await mapConcurrently(types, CONCURRENT_LISTS, (type) =>
    listMetadata(context, type, { namespace, limit: 1 }),
  );
  return types.filter((_, index) => pages[index]?.length);
}

/** One selector for each convention. They are disjoint, so an object that follows two conventions is read once. */
function buildDisjointSelectors(conventions: readonly ReleaseConvention[]): string[] {
  return conventions.map(({ labelSelector }, index) =>
    [labelSelector, ...conventions.slice(0, index).map(({ negatedSelector }) => negatedSelector)].join(","),
  );
}

async function listByLabels(
  context: ListContext,
  types: readonly ResourceType[],
  labelSelectors: readonly string[],
  namespace: string | undefined,
): Promise<KubeObject[]> {
  const queries = types.flatMap((type) => labelSelectors.map((labelSelector) => ({ type, labelSelector })));
  const lists = await mapConcurrently(queries, CONCURRENT_LISTS, ({ type, labelSelector }) =>
    listMetadata(context, type, { namespace, labelSelector }),
  );
  return uniqBy(lists.flat(), ({ metadata }) => metadata.uid);
}

/** False for an object that a controller derives from another, that is never propagated, or that needs no policy. */
function isPolicyRequired(object: KubeObject, inventory: Inventory, settings: Settings): boolean {
  if (isTerminating(object) || object.metadata.ownerReferences?.some(({ controller }) => controller)) return false;
  if (isSkipped(object, settings) || describeInternalObject(object)) return false;
  if (getGroupKind(object) === "/Namespace" && shouldSyncNamespace(object, settings)) return false;
  const { binding } = inventory.findBinding(getRef(object));
  return !binding || isUnmanaged(binding);
}

/** The objects that no policy selects although others of their release are claimed. */
export async function readUnselected(
  plane: WatchedPlane,
  inventory: Inventory,
  namespace: string | undefined,
  reporter: Reporter,
): Promise<StatusIssueRow[]> {
  const { kube, settings } = plane;
  const context = { kube, reporter };
  const bindings = bindingTypes.flatMap((type) => inventory.getCollection(type).items).filter(isClaimed);
  if (bindings.length === 0) return [];
  const types = await listTemplateTypes(plane);
  const claimedKinds = new Set(bindings.map(({ spec }) => getGroupKind(spec.resource)));
  const claimedTypes = types.filter((type) => claimedKinds.has(getGroupKind(type)) && (type.namespaced || !namespace));
  const allSelectors = buildDisjointSelectors(RELEASE_CONVENTIONS);
  const claimed = (await listByLabels(context, claimedTypes, allSelectors, namespace)).filter(getClaim);

  // Every kind is listed only for the conventions that a claimed object follows.
  const usedConventions = RELEASE_CONVENTIONS.filter(({ getRelease }) => claimed.some(getRelease));
  if (usedConventions.length === 0) return [];
  const usedSelectors = buildDisjointSelectors(usedConventions).map((selector) => `${selector},${UNCLAIMED_SELECTOR}`);
  const policies = [propagationPolicies, clusterPropagationPolicies].flatMap(
    (type) => inventory.getCollection(type).items,
  );
  const isUnselected = (object: KubeObject): boolean =>
    isPolicyRequired(object, inventory, settings) && !rankPolicies(object, policies).winner;
  const [unclaimed, releaseSecrets] = await Promise.all([
    listByLabels(context, await listNonEmptyTypes(context, types, namespace), usedSelectors, namespace),
    listReleaseSecrets(kube, claimed, isUnselected),
  ]);
  const releases = new ReleaseIndex(claimed);
  const candidates = [
    ...unclaimed.map((object) => ({ object, release: releases.findRelease(object) })),
    ...releaseSecrets,
  ];
  return sortBy(candidates, [({ object }) => describeRef(getRef(object))]).flatMap(
    ({ object, release }): StatusIssueRow[] => {
      if (!release || !isUnselected(object)) return [];
      const message = `no policy selects it, while others of ${release} are selected; see flotilla generate policy`;
      return [{ concern: "Unselected", object: getRef(object), message, since: object.metadata.creationTimestamp }];
    },
  );
}
