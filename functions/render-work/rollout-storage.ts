import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { setAnnotation } from "../../shared/api/records.ts";
import {
  getRolloutType,
  type RolloutStatus,
  STAGED,
  WORKLOAD_LABEL,
  type WorkloadRollout,
} from "../../shared/api/workload-rollout.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import type { RevisionContent } from "../../shared/domain/rollouts/content.ts";
import { getWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import { listReferencedDigests } from "../../shared/domain/rollouts/revisions.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import {
  buildOwnedMetadata,
  deleteRevisions,
  getRevisionSizeError,
  listRevisions,
  retainRevision,
  saveRevision,
} from "../../shared/repositories/revisions.ts";
import { deleteRollout, readRollout } from "../../shared/repositories/rollouts.ts";
import type { Context } from "../../shared/runtime/function.ts";

export function saveStagedMarker(
  { kube }: Context,
  binding: Binding,
  value: "true" | undefined,
): Promise<Binding> | Binding {
  const marked = setAnnotation(binding, STAGED, value);
  return marked === binding ? binding : kube.update(getBindingType(binding.metadata.namespace), marked);
}

/**
 * The binding's rollout. One that an earlier binding of this name owns is deleted, with its approvals, unless the Works
 * still hold its revisions, as after a restore from a backup.
 */
export async function ensureOwnRollout(
  { kube }: Context,
  { binding, works }: Workload,
): Promise<WorkloadRollout | undefined> {
  const rollout = await readRollout(kube, binding);
  if (!rollout || rollout.metadata.ownerReferences?.some(({ uid }) => uid === binding.metadata.uid)) return rollout;
  const digests = rollout.status ? listReferencedDigests(rollout.status) : new Set<string>();
  if (!works.some((work) => digests.has(getWorkDigest(work) ?? ""))) return void (await deleteRollout(kube, rollout));
  for (const digest of digests) await retainRevision(kube, binding, digest);
  const metadata = { ...rollout.metadata, ...buildOwnedMetadata(binding, binding.metadata.name) };
  return kube.update(getRolloutType(binding.metadata.namespace), { ...rollout, metadata });
}

/** A revision is stored before any status names it, and deleted after the last one that does. */
export async function saveRolloutStatus(
  { kube }: Context,
  binding: Binding,
  stored: WorkloadRollout | undefined,
  status: RolloutStatus,
  contents: ReadonlyMap<string, RevisionContent>,
): Promise<void> {
  const type = getRolloutType(binding.metadata.namespace);
  const previousDigests = stored?.status ? listReferencedDigests(stored.status) : new Set<string>();
  for (const [digest, content] of contents)
    if (!previousDigests.has(digest) && !getRevisionSizeError(content))
      await saveRevision(kube, binding, digest, content);
  const labels = { [WORKLOAD_LABEL]: computeDigest(binding.spec.resource.name) };
  const metadata = { ...buildOwnedMetadata(binding, binding.metadata.name), labels };
  const rollout = stored ?? (await kube.create(type, { apiVersion: type.apiVersion, kind: type.kind, metadata }));
  // They are read first, so that their deletion conflicts if a later status names one again.
  const unused = await listRevisions(kube, rollout, previousDigests.difference(listReferencedDigests(status)));
  await kube.updateStatus(type, rollout, status);
  await deleteRevisions(kube, unused);
}
