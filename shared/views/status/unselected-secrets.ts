import { uniq, uniqBy } from "es-toolkit";
import * as z from "zod";
import { secrets } from "../../api/builtin.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { KubeClient } from "../../kube/client.ts";
import { mapConcurrently } from "../../kube/concurrency.ts";
import { ANY_VERSION } from "../../kube/list.ts";
import { buildCollectionPath, buildQueryString } from "../../kube/paths.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import { requestDocument } from "../../kube/validation.ts";
import { RELEASE_CONVENTIONS, type ReleaseObject, UNCLAIMED_SELECTOR } from "../generate/releases.ts";

const TABLE_MEDIA_TYPE = "application/json;as=Table;g=meta.k8s.io;v=v1";
const CONCURRENT_LISTS = 8;

/** The first two cells are the name and the type. */
const tableSchema = z.object({
  rows: z.array(z.object({ cells: z.tuple([z.string(), z.string()], z.unknown()) })).nullish(),
});

/** Reads only names and types. Even a Secret's metadata can hold its content, in kubectl's last-applied annotation. */
async function listUnclaimedSecrets(
  kube: KubeClient,
  namespace: string | undefined,
  labelSelector: string,
): Promise<KubeObject[]> {
  const query = buildQueryString({
    labelSelector: `${labelSelector},${UNCLAIMED_SELECTOR}`,
    includeObject: "None",
    resourceVersion: ANY_VERSION,
    resourceVersionMatch: "NotOlderThan",
  });
  const request = {
    method: "GET",
    path: buildCollectionPath(secrets, namespace) + query,
    accept: TABLE_MEDIA_TYPE,
  } as const;
  const table = await requestDocument(kube.connection, tableSchema, request).catch((error) =>
    hasStatus(error, 403) ? undefined : Promise.reject(error),
  );
  const { apiVersion, kind } = secrets;
  return (
    table?.rows?.map(({ cells: [name, type] }) => ({ apiVersion, kind, type, metadata: { namespace, name } })) ?? []
  );
}

/** Those of `namespaces` in which an unclaimed Secret matches `labelSelector` and `isUnselected`. */
async function listAffectedNamespaces(
  kube: KubeClient,
  namespaces: readonly string[],
  labelSelector: string,
  isUnselected: (secret: KubeObject) => boolean,
): Promise<Set<string>> {
  // Usually no release has an unclaimed Secret, which one request shows.
  if (namespaces.length > 1 && (await listUnclaimedSecrets(kube, undefined, labelSelector)).length === 0)
    return new Set();
  const lists = await mapConcurrently(namespaces, CONCURRENT_LISTS, (namespace) =>
    listUnclaimedSecrets(kube, namespace, labelSelector),
  );
  return new Set(namespaces.filter((_, index) => lists[index]?.some(isUnselected)));
}

/**
 * The unclaimed Secrets of the releases of `claimed`, in the namespaces where one satisfies `isUnselected`. A table
 * row has no namespace or labels, so each of those releases is a request.
 */
export async function listReleaseSecrets(
  kube: KubeClient,
  claimed: readonly KubeObject[],
  isUnselected: (secret: KubeObject) => boolean,
): Promise<ReleaseObject[]> {
  const queries: { release: string; namespace: string; labelSelector: string }[] = [];
  for (const convention of RELEASE_CONVENTIONS) {
    const conventionQueries = claimed.flatMap((object) => {
      const [release, { namespace }] = [convention.getRelease(object), object.metadata];
      if (!release || !namespace) return [];
      return convention.listReleaseSelectors(object).map((labelSelector) => ({ release, namespace, labelSelector }));
    });
    const namespaces = uniq(conventionQueries.map(({ namespace }) => namespace));
    const affectedNamespaces = await listAffectedNamespaces(kube, namespaces, convention.labelSelector, isUnselected);
    for (const query of conventionQueries) if (affectedNamespaces.has(query.namespace)) queries.push(query);
  }
  const distinctQueries = uniqBy(queries, (query) => `${query.namespace} ${query.labelSelector}`);
  const lists = await mapConcurrently(
    distinctQueries,
    CONCURRENT_LISTS,
    async ({ release, namespace, labelSelector }) =>
      (await listUnclaimedSecrets(kube, namespace, labelSelector)).map((object) => ({ object, release })),
  );
  return uniqBy(lists.flat(), ({ object: { metadata } }) => `${metadata.namespace}/${metadata.name}`);
}
