/** An object outlives the API version that it was written in, so an unserved version does not mean that it is deleted. */

import * as z from "zod";
import { customResourceDefinitions } from "../../api/builtin.ts";
import { type GroupVersionKind, getGroup, type KubeObject, type ObjectName } from "../../api/meta.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import type { GetOptions, KubeClient } from "../client.ts";
import { hasStatus, UnservedError } from "../transport/errors.ts";
import { requestDocument } from "../validation.ts";

/** Bounds the requests that a server's discovery document can cause. */
const MAX_VERSION_COUNT = 16;

const groupSchema = z.object({ versions: z.array(z.object({ version: z.string() })).nullish() });

async function listGroupVersions(kube: KubeClient, group: string): Promise<string[]> {
  if (!/^[a-z0-9][a-z0-9.-]*$/.test(group)) return [];
  const document = await requestDocument(kube.connection, groupSchema, { method: "GET", path: `/apis/${group}` }).catch(
    (error) => (hasStatus(error, 404) ? undefined : Promise.reject(error)),
  );
  return document?.versions?.slice(0, MAX_VERSION_COUNT).map(({ version }) => `${group}/${version}`) ?? [];
}

async function discoverType(
  kube: KubeClient,
  { apiVersion, kind }: GroupVersionKind,
): Promise<ResourceType | undefined> {
  const resource = (await kube.refreshDiscovery(apiVersion))?.find((candidate) => candidate.kind === kind);
  return resource && { apiVersion, kind, plural: resource.name, namespaced: resource.namespaced };
}

/** The kind's type in the requested version, or else in another version of its group. It bypasses the cache. */
export async function findServedVersion(
  kube: KubeClient,
  { apiVersion, kind }: GroupVersionKind,
): Promise<ResourceType | undefined> {
  const requested = await discoverType(kube, { apiVersion, kind });
  if (requested) return requested;
  for (const otherVersion of await listGroupVersions(kube, getGroup(apiVersion))) {
    const type = otherVersion === apiVersion ? undefined : await discoverType(kube, { apiVersion: otherVersion, kind });
    if (type) return type;
  }
  return undefined;
}

/** Reads an object in any served version of its group. Undefined if no version serves its kind. */
export async function readInServedVersion(
  kube: KubeClient,
  kind: GroupVersionKind,
  name: ObjectName,
  options?: GetOptions,
): Promise<{ type: ResourceType; object: KubeObject | undefined } | undefined> {
  const readObject = async (type: ResourceType) => ({ type, object: await kube.get(type, name, options) });
  try {
    return await readObject(await kube.resolve(kind));
  } catch (error) {
    // `resolve` caches discovery, so a version that was removed since then returns 404.
    if (!(error instanceof UnservedError || hasStatus(error, 404))) throw error;
    const type = await findServedVersion(kube, kind);
    return type && readObject(type);
  }
}

/** The kind's CRD. Unlike discovery, it is read from etcd, so a server that is starting cannot omit it. */
export async function findDefinition(
  kube: KubeClient,
  { apiVersion, kind }: GroupVersionKind,
): Promise<KubeObject | undefined> {
  const group = getGroup(apiVersion);
  for (const { metadata } of await kube.list(customResourceDefinitions, { metadataOnly: true })) {
    if (metadata.name.slice(metadata.name.indexOf(".") + 1) !== group) continue;
    const definition = await kube.get(customResourceDefinitions, metadata);
    if (definition?.spec.names.kind === kind) return definition;
  }
  return undefined;
}
