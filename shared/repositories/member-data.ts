import { LRUCache } from "lru-cache";
import { type GroupVersionKind, getGroup, type KubeObject } from "../api/meta.ts";
import type { ResourceType } from "../api/resource-type.ts";
import type { Work } from "../api/work.ts";
import { hasDataFinalizer } from "../domain/bindings/retention.ts";
import { getManifests } from "../domain/bindings/works.ts";
import { isBuiltIn } from "../domain/interpreters/built-in-kinds.ts";
import type { KubeClient } from "../kube/client.ts";
import { mapConcurrently } from "../kube/concurrency.ts";
import { hasStatus } from "../kube/transport/errors.ts";
import type { RepositoryContext } from "./context.ts";
import { readMemberObject, readOwnObjects } from "./member-objects.ts";

const persistentVolumeClaims: ResourceType = {
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  plural: "persistentvolumeclaims",
  namespaced: true,
};

/** The deletions of this period share one list of a namespace's PersistentVolumeClaims. */
const LIST_TTL_MS = 1000;
const CONCURRENT_READS = 8;

const buildOwnerKey = ({ apiVersion, kind }: GroupVersionKind, name: string): string =>
  `${getGroup(apiVersion)}/${kind}/${name}`;

/** The objects whose deletion makes the garbage collector delete a PersistentVolumeClaim. "" is every namespace. */
async function listVolumeOwners(member: KubeClient, namespace: string): Promise<Set<string>> {
  const [keys, visitedUids] = [new Set<string>(), new Set<string>()];
  const addOwners = async ({ metadata }: KubeObject): Promise<void> => {
    for (const { apiVersion, kind, name, uid } of metadata.ownerReferences ?? []) {
      // A pod's own volume is ephemeral: any restart deletes it.
      if ((kind === "Pod" && apiVersion === "v1") || visitedUids.has(uid)) continue;
      visitedUids.add(uid);
      keys.add(buildOwnerKey({ apiVersion, kind }, name));
      const owner = await readMemberObject(member, {
        apiVersion,
        kind,
        metadata: { namespace: metadata.namespace, name },
      }).catch((error) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
      if (owner) await addOwners(owner);
    }
  };
  await mapConcurrently(
    await member.list(persistentVolumeClaims, { namespace, metadataOnly: true }),
    CONCURRENT_READS,
    addOwners,
  );
  return keys;
}

const volumeOwners = new WeakMap<KubeClient, LRUCache<string, Set<string>>>();

async function isVolumeOwner(member: KubeClient, manifest: KubeObject): Promise<boolean> {
  const { namespace = "", name } = manifest.metadata;
  const cache = volumeOwners.getOrInsertComputed(
    member,
    () => new LRUCache({ max: 1000, ttl: LIST_TTL_MS, fetchMethod: (key) => listVolumeOwners(member, key) }),
  );
  try {
    return (await cache.forceFetch(namespace)).has(buildOwnerKey(manifest, name));
  } catch (error) {
    // With narrow credentials the owners are unknown. An operator's resource is then assumed to be one.
    if (hasStatus(error, 403)) return !isBuiltIn(manifest);
    throw error;
  }
}

/** Whether the member shows that deleting a Work's object would delete data. */
export async function hasDataOnMember(context: RepositoryContext, member: KubeClient, work: Work): Promise<boolean> {
  const manifests = getManifests(work);
  const isOwner = await Promise.all(manifests.map((manifest) => isVolumeOwner(member, manifest)));
  if (!isOwner.includes(true) && manifests.every(isBuiltIn)) return false;
  const objects = await readOwnObjects(context, member, work);
  return objects.some((live, index) => live && (isOwner[index] || hasDataFinalizer(context.interpreter, live)));
}
