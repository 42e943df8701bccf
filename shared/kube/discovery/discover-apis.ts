import * as z from "zod";
import type { ServedVersion } from "../../api/discovery.ts";
import type { KubeClient } from "../client.ts";
import { mapConcurrently } from "../concurrency.ts";
import { LimitError, MAX_DISCOVERY_BYTES } from "../limits/limits.ts";
import { buildGroupVersionPath } from "../paths.ts";
import type { Request } from "../transport/connection.ts";
import { hasStatus } from "../transport/errors.ts";
import { readBody } from "../transport/read-body.ts";
import { requestDocument } from "../validation.ts";

const AGGREGATED_MEDIA_TYPES = ["v2", "v2beta1"].map(
  (version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`,
);
const ACCEPT_HEADER = [...AGGREGATED_MEDIA_TYPES, "application/json"].join(",");
const MAX_GROUP_VERSIONS = 5000;
const CONCURRENCY = 8;

const buildListSchema = <T extends z.ZodType>(itemSchema: T) =>
  z
    .array(itemSchema)
    .nullish()
    .transform((items) => items ?? []);

const aggregatedVersionSchema = z.object({
  version: z.string(),
  freshness: z.string().optional(),
  resources: buildListSchema(
    z.object({
      resource: z.string(),
      responseKind: z.object({ kind: z.string() }).nullish(),
      scope: z.string(),
      verbs: buildListSchema(z.string()),
    }),
  ),
});

/**
 * `items` is the aggregated format. Servers before 1.27 send `versions` for the core group and `groups` for the rest.
 */
const rootSchema = z.object({
  items: buildListSchema(
    z.object({
      metadata: z.object({ name: z.string().optional() }),
      versions: buildListSchema(aggregatedVersionSchema),
    }),
  ),
  versions: buildListSchema(z.string()),
  groups: buildListSchema(z.object({ versions: buildListSchema(z.object({ groupVersion: z.string() })) })),
});

const resourceListSchema = z.object({
  resources: buildListSchema(
    z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean(), verbs: buildListSchema(z.string()) }),
  ),
});

function convertAggregatedVersion(
  group: string | undefined,
  served: z.infer<typeof aggregatedVersionSchema>,
): ServedVersion {
  const groupVersion = group ? `${group}/${served.version}` : served.version;
  if (served.freshness === "Stale") return { groupVersion };
  const resources = served.resources.flatMap(({ resource, responseKind, scope, verbs }) =>
    responseKind?.kind ? [{ name: resource, kind: responseKind.kind, namespaced: scope === "Namespaced", verbs }] : [],
  );
  return { groupVersion, resources };
}

function readDocument<T>(kube: KubeClient, schema: z.ZodType<T>, request: Omit<Request, "method">): Promise<T> {
  return requestDocument(kube.connection, schema, {
    method: "GET",
    maxBytes: MAX_DISCOVERY_BYTES,
    acceptsGzip: true,
    ...request,
  });
}

async function readGroupVersion(kube: KubeClient, groupVersion: string, signal?: AbortSignal): Promise<ServedVersion> {
  try {
    const list = await readDocument(kube, resourceListSchema, { path: buildGroupVersionPath(groupVersion), signal });
    return { groupVersion, resources: list.resources.filter(({ name }) => !name.includes("/")) };
  } catch (error) {
    if (error instanceof LimitError) throw error;
    return { groupVersion };
  }
}

async function readDiscoveryRoot(kube: KubeClient, path: string, signal?: AbortSignal): Promise<ServedVersion[]> {
  const { items, versions, groups } = await readDocument(kube, rootSchema, { path, accept: ACCEPT_HEADER, signal });
  const aggregated = items.flatMap((group) =>
    group.versions.map((version) => convertAggregatedVersion(group.metadata.name, version)),
  );
  const listed = [...versions, ...groups.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion))];
  if (aggregated.length + listed.length > MAX_GROUP_VERSIONS) {
    throw new Error(`the server lists more than ${MAX_GROUP_VERSIONS} API versions`);
  }
  return [
    ...aggregated,
    ...(await mapConcurrently(listed, CONCURRENCY, (version) => readGroupVersion(kube, version, signal))),
  ];
}

/** Every API that a server has, without subresources. It takes two requests where discovery is aggregated. */
export async function discoverApis(kube: KubeClient, signal?: AbortSignal): Promise<ServedVersion[]> {
  return (await Promise.all(["/api", "/apis"].map((path) => readDiscoveryRoot(kube, path, signal)))).flat();
}

/**
 * The entity tag of a server's API groups, which changes with them. It is empty before Kubernetes 1.27. While
 * `knownTag` is current, the response has no body.
 */
export async function readDiscoveryTag(
  { connection }: KubeClient,
  knownTag: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  try {
    const request = { method: "GET", path: "/apis", accept: ACCEPT_HEADER, ifNoneMatch: knownTag, signal } as const;
    const response = await connection.openStream(request);
    // The body is drained so that the connection can be used again.
    await readBody(response, "GET /apis", { maxBytes: MAX_DISCOVERY_BYTES });
    return response.headers.etag ?? "";
  } catch (error) {
    if (knownTag && hasStatus(error, 304)) return knownTag;
    throw error;
  }
}
