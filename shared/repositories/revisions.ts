import { attempt } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { Binding } from "../api/binding.ts";
import { describeRef, getGroupKind, getRef, type KubeObject, type ObjectName } from "../api/meta.ts";
import { setAnnotation } from "../api/records.ts";
import { MalformedError } from "../api/resource-type.ts";
import { getRevisionType, type WorkloadRevision } from "../api/workload-revision.ts";
import type { RevisionContent } from "../domain/rollouts/content.ts";
import { parseJson, stringifyJson } from "../json/codec.ts";
import { computeDigest } from "../json/digest.ts";
import type { KubeClient } from "../kube/client.ts";
import { mapConcurrently, runConcurrently } from "../kube/concurrency.ts";
import { getRequestScope } from "../kube/limits/request-scope.ts";
import { hasStatus } from "../kube/transport/errors.ts";

/** Leaves room for the suffix within the 253 characters of a name. */
const MAX_NAME_PREFIX_LENGTH = 200;
/** Leaves room for the metadata within etcd's default request limit of 1.5 MiB. */
const MAX_CONTENT_BYTES = 1_500_000;
const MAX_CACHE_BYTES = 2 * 1024 * 1024;
/** After this time, a revision that was deleted by hand is reported. */
const CACHE_TTL_MS = 600_000;
const CONCURRENT_READS = 8;
/** Annotation on a revision that was started again. Writing it makes a concurrent deletion conflict. */
const REUSED_AT = "flotilla.dev/reused-at";

const caches = new WeakMap<KubeClient, LRUCache<string, string>>();

export function buildOwnedMetadata(binding: Binding, name: string): KubeObject["metadata"] {
  const { apiVersion, kind, metadata } = binding;
  const owner = { apiVersion, kind, name: metadata.name, uid: metadata.uid ?? "", controller: true };
  return { namespace: metadata.namespace, name, ownerReferences: [owner] };
}

function getRevisionName({ metadata: { namespace, name } }: KubeObject, digest: string): ObjectName {
  const prefix = name.slice(0, MAX_NAME_PREFIX_LENGTH).replace(/[.-]+$/, "");
  return { namespace, name: `${prefix}-${computeDigest([name, digest])}` };
}

function readRevisionObject(
  kube: KubeClient,
  owner: KubeObject,
  digest: string,
): Promise<WorkloadRevision | undefined> {
  return kube.get(getRevisionType(owner.metadata.namespace), getRevisionName(owner, digest));
}

/** A revision of another object than the binding's is refused, and so never delivered. */
function parseRevision({ spec: { resource } }: Binding, revision: WorkloadRevision): RevisionContent {
  const [, content] = attempt(() => {
    const parsed = parseJson<RevisionContent>(revision.spec.content);
    const isOwn = getGroupKind(parsed.template) === getGroupKind(resource);
    return isOwn && describeRef(getRef(parsed.template)) === describeRef(resource) ? parsed : undefined;
  });
  if (!content) throw new MalformedError(revision, `spec.content: expected a revision of ${describeRef(resource)}`);
  return content;
}

/** Undefined if it is not stored. */
export async function readRevision(
  kube: KubeClient,
  binding: Binding,
  digest: string,
): Promise<RevisionContent | undefined> {
  const revision = await readRevisionObject(kube, binding, digest);
  return revision && parseRevision(binding, revision);
}

const computeEntryBytes = (text: string): number => 2 * text.length;

/** As `readRevision`. A digest's content never changes, so it is cached, against the plane's memory. */
export async function readCachedRevision(
  kube: KubeClient,
  binding: Binding,
  digest: string,
): Promise<RevisionContent | undefined> {
  const pool = getRequestScope().budget?.taskMemory;
  const cache = caches.getOrInsertComputed(
    kube,
    () =>
      new LRUCache({
        maxSize: MAX_CACHE_BYTES,
        ttl: CACHE_TTL_MS,
        sizeCalculation: computeEntryBytes,
        dispose: (text) => pool?.release(computeEntryBytes(text)),
      }),
  );
  const key = `${binding.metadata.uid} ${digest}`;
  const cachedText = cache.get(key);
  if (cachedText) return parseJson<RevisionContent>(cachedText);
  const revision = await readRevisionObject(kube, binding, digest);
  if (!revision) return undefined;
  const content = parseRevision(binding, revision);
  const bytes = computeEntryBytes(revision.spec.content);
  if (bytes <= MAX_CACHE_BYTES && !cache.has(key)) {
    pool?.reserve(bytes);
    cache.set(key, revision.spec.content);
  }
  return content;
}

/** Why `content` cannot be stored, if it cannot. */
export function getRevisionSizeError(content: RevisionContent): string | undefined {
  const bytes = Buffer.byteLength(JSON.stringify(stringifyJson(content)));
  return bytes > MAX_CONTENT_BYTES
    ? `the template and its overrides take ${bytes} bytes, and a revision may take ${MAX_CONTENT_BYTES}`
    : undefined;
}

/** Makes `binding` the owner of a stored revision, which an invocation that has read it then cannot delete. */
export async function retainRevision(kube: KubeClient, binding: Binding, digest: string): Promise<boolean> {
  const stored = await readRevisionObject(kube, binding, digest);
  if (!stored) return false;
  const metadata = { ...stored.metadata, ...buildOwnedMetadata(binding, stored.metadata.name) };
  const retained = setAnnotation({ ...stored, metadata }, REUSED_AT, stored.metadata.resourceVersion);
  await kube.update(getRevisionType(binding.metadata.namespace), retained);
  return true;
}

export async function saveRevision(
  kube: KubeClient,
  binding: Binding,
  digest: string,
  content: RevisionContent,
): Promise<void> {
  const type = getRevisionType(binding.metadata.namespace);
  const { apiVersion, kind } = type;
  const metadata = buildOwnedMetadata(binding, getRevisionName(binding, digest).name);
  try {
    await kube.create(type, { apiVersion, kind, metadata, spec: { digest, content: stringifyJson(content) } });
  } catch (error) {
    if (!hasStatus(error, 409) || !(await retainRevision(kube, binding, digest))) throw error;
  }
}

/** The metadata of those of `digests` that are stored, for `deleteRevisions`. */
export async function listRevisions(kube: KubeClient, owner: KubeObject, digests: Set<string>): Promise<KubeObject[]> {
  const revisions = await mapConcurrently([...digests], CONCURRENT_READS, async (digest) => {
    const revision = await readRevisionObject(kube, owner, digest);
    return revision ? [{ apiVersion: revision.apiVersion, kind: revision.kind, metadata: revision.metadata }] : [];
  });
  return revisions.flat();
}

/** Keeps a revision that has been retained since it was listed. */
export function deleteRevisions(kube: KubeClient, revisions: readonly KubeObject[]): Promise<void> {
  return runConcurrently(revisions, (revision) =>
    kube
      .delete(getRevisionType(revision.metadata.namespace), revision, { unchanged: true })
      .catch((error) => (hasStatus(error, 409) ? undefined : Promise.reject(error))),
  );
}
