import { differenceBy } from "es-toolkit";
import { getCondition } from "../../shared/api/conditions.ts";
import { CONFLICT_RESOLUTION, WORK_NAME, WORK_NAMESPACE } from "../../shared/api/keys.ts";
import { PLANE_ID_LABEL, WORK_GENERATION } from "../../shared/api/manifest-keys.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { setAnnotation } from "../../shared/api/records.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { isJobOrPod } from "../../shared/domain/bindings/job-traits.ts";
import { isSuspended } from "../../shared/domain/bindings/suspension.ts";
import { isWorkFinished } from "../../shared/domain/bindings/work-state.ts";
import { buildDesiredObject, computeDifferences } from "../../shared/domain/members/member-object.ts";
import type { Difference } from "../../shared/domain/members/merge.ts";
import { buildAdoptionPatch, hasSameAppliedDigest } from "../../shared/domain/members/orphans.ts";
import {
  canUpdate,
  isFromAnotherPlane,
  isPreviousHookRun,
  type StampedManifest,
} from "../../shared/domain/members/ownership.ts";
import { computeNextRepairTime, describeDifferences, getCurrentRepairs } from "../../shared/domain/members/repairs.ts";
import {
  getRetainedReplicaPaths,
  hasAutoscalerLabel,
  hasRetainReplicasLabel,
} from "../../shared/domain/members/replicas.ts";
import { isSynced } from "../../shared/domain/members/sync.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import { getPathValue, type Path } from "../../shared/json/tree.ts";
import { getRequestObserver } from "../../shared/kube/cache/request-observer.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { MAX_RECENT_AGE_MS } from "../../shared/kube/session/read-session.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { readReplicasPath } from "../../shared/repositories/replicas-path.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { formatNames } from "../../shared/text/format-list.ts";
import { canAdopt } from "./adopt.ts";
import { findAutoscaler } from "./autoscaler.ts";
import { undoOrphanedCreate } from "./finalize-objects.ts";
import { updateMemberObject } from "./update.ts";

/** The member object has another owner. */
export class OwnershipError extends Error {}

/** The Work changed during the sync. */
export class StaleWorkError extends Error {}

export interface SyncRequest {
  context: Context;
  member: KubeClient;
  work: Work;
  manifest: StampedManifest;
  /** When `work` was read from the server, in epoch ms. Undefined if it comes from a cache. */
  readAt: number | undefined;
  /** Whether the task follows a deletion on the member. It is the only evidence if no status was reported before. */
  followsDeletion: boolean;
}

export interface SyncResult {
  /** The differences that the member's defaults and admission leave after a write. */
  acceptedDifferences?: Difference[];
  /** The value for `AUTOSCALER_LABEL`. */
  autoscaler?: string;
  /** Describes the drift that was repaired. */
  repair?: string;
  /** Whether a repair waits for the back-off. */
  isDeferred?: boolean;
}

/** The UID is compared too, since a re-created Work starts again at generation 1. */
export function isSameGeneration({ metadata: first }: Work, { metadata: second }: Work): boolean {
  return first.uid === second.uid && first.generation === second.generation;
}

async function assertWorkUnchanged({ context, work, readAt }: SyncRequest): Promise<void> {
  const current = await context.kube.getSalvaged(works, work.metadata, [["spec", "suspendDispatching"]], {
    cache: "recent",
  });
  // A cached Work may also lack a label or a status that forbids the write, such as a Job's end.
  const isOutdated = readAt === undefined && current?.metadata.resourceVersion !== work.metadata.resourceVersion;
  if (!current || isOutdated || !isSameGeneration(current, work) || isSuspended(current)) {
    throw new StaleWorkError();
  }
}

function stampGeneration(object: KubeObject, work: Work): KubeObject {
  return setAnnotation(object, WORK_GENERATION, String(work.metadata.generation));
}

/** Whether the Work's current generation has reached the member before, so that a difference is drift and no edit. */
function wasDelivered({ context, work, followsDeletion }: SyncRequest, live: KubeObject | undefined): boolean {
  const { generation } = work.metadata;
  const applied = getCondition(work, "Applied");
  return (
    (followsDeletion && !live) ||
    (applied?.status === "True" && applied.observedGeneration === generation) ||
    live?.metadata.annotations?.[WORK_GENERATION] === String(generation) ||
    getCurrentRepairs(work, context.now()) !== undefined
  );
}

function isBackingOff({ context, work }: SyncRequest): boolean {
  const now = context.now();
  return now < computeNextRepairTime(work, now);
}

/** A create cannot be conditional on the Work, so the Work is read afterwards, and the create undone if it was deleted. */
async function createObject({ context, member, work, manifest }: SyncRequest): Promise<SyncResult> {
  const type = await member.resolve(manifest);
  const created = await member.create(type, stampGeneration(manifest, work)).catch(async (error) => {
    // A resend after a connection reset is rejected because the first request succeeded: by name, quota or node port.
    if (!hasStatus(error, 404)) await undoOrphanedCreate(context, member, work, manifest, false);
    throw error;
  });
  const current = await undoOrphanedCreate(context, member, work, manifest, true);
  if (current?.metadata.generation !== work.metadata.generation) throw new StaleWorkError();
  return { acceptedDifferences: computeDifferences(context.interpreter, manifest, created) };
}

async function syncMissingObject(request: SyncRequest): Promise<SyncResult> {
  if (isBackingOff(request)) return { isDeferred: true };
  await assertWorkUnchanged(request);
  const repair = wasDelivered(request, undefined) ? "the object is repeatedly deleted on the member" : undefined;
  return { ...(await createObject(request)), repair };
}

function buildOwnershipError(manifest: StampedManifest, live: KubeObject): OwnershipError {
  const { [WORK_NAMESPACE]: namespace, [WORK_NAME]: name } = live.metadata.annotations ?? {};
  const localOwner = name ? `belongs to the Work ${namespace}/${name}` : "is not managed by this control plane";
  const owner = isFromAnotherPlane(manifest, live) ? "belongs to another control plane" : localOwner;
  return new OwnershipError(`it already exists and ${owner}; conflictResolution: Overwrite would take it over`);
}

/** Adds only the label: an apply would also revert what admission added to an atomic list, and so restart pods. */
async function addPlaneId(request: SyncRequest, live: KubeObject): Promise<string | undefined> {
  const { member, manifest } = request;
  const labels = { [PLANE_ID_LABEL]: manifest.metadata.labels[PLANE_ID_LABEL] };
  await member.patch(await member.resolve(manifest), live, { metadata: { labels } });
  const hadPlaneId = live.metadata.annotations?.[WORK_GENERATION] !== undefined;
  return hadPlaneId ? `metadata.labels.${PLANE_ID_LABEL} is repeatedly removed on the member` : undefined;
}

async function adoptObject(request: SyncRequest, orphan: KubeObject): Promise<SyncResult> {
  const { member, manifest } = request;
  await assertWorkUnchanged(request);
  const adopted = await member.patch(await member.resolve(manifest), orphan, buildAdoptionPatch(manifest));
  return syncExistingObject(request, adopted, orphan);
}

/** `orphan` is `live` as it was before this sync adopted it. */
async function syncExistingObject(request: SyncRequest, live: KubeObject, orphan?: KubeObject): Promise<SyncResult> {
  const { context, member, work, manifest } = request;
  const isTakeover = !canUpdate(manifest, live);
  if (isTakeover && !orphan && (await canAdopt(context, work, manifest, live))) return adoptObject(request, live);
  if (!orphan && isPreviousHookRun(manifest, live)) {
    throw new OwnershipError("an earlier run of this hook still exists on the member; delete it there");
  }
  if (isTakeover && manifest.metadata.annotations?.[CONFLICT_RESOLUTION] !== "overwrite") {
    throw buildOwnershipError(manifest, live);
  }
  const { interpreter } = context;
  const path = await readReplicasPath(interpreter, member, manifest);
  const needsLookup =
    !hasRetainReplicasLabel(manifest) &&
    (hasAutoscalerLabel(work) || getPathValue(manifest, path) !== getPathValue(live, path));
  const autoscaler = needsLookup ? await findAutoscaler(context, member, manifest) : undefined;
  const getRetainedPaths = (object: KubeObject): Path[] =>
    getRetainedReplicaPaths(manifest, object, path, autoscaler !== undefined);
  const differences = computeDifferences(interpreter, manifest, live, getRetainedPaths(live));
  const hasAppliedDigest = orphan !== undefined && hasSameAppliedDigest(interpreter, manifest, orphan, differences);
  const isCurrent = !isTakeover && (hasAppliedDigest || isSynced(work, manifest, live, differences));
  if (isCurrent && live.metadata.labels?.[PLANE_ID_LABEL]) return { autoscaler, acceptedDifferences: differences };
  if (isBackingOff(request)) return { autoscaler, isDeferred: true };
  if (isCurrent) return { autoscaler, acceptedDifferences: differences, repair: await addPlaneId(request, live) };

  // The source is read again after its target, so that a slow invocation cannot write an old manifest over a new one.
  await assertWorkUnchanged(request);
  const desired = stampGeneration(buildDesiredObject(interpreter, manifest, live, getRetainedPaths(live)), work);
  const updated = await updateMemberObject(member, await member.resolve(manifest), desired, live, isTakeover);
  const retainedFields = interpreter.describeRetainedFields(manifest, live);
  if (retainedFields.length)
    await context.recordWarning(work, "MemberEntriesKept", `kept on the member: ${formatNames(retainedFields)}`);

  const acceptedDifferences = computeDifferences(interpreter, manifest, updated, getRetainedPaths(updated));
  const result = { autoscaler, acceptedDifferences };
  if (isFromAnotherPlane(manifest, live)) {
    return { ...result, repair: "the object is repeatedly overwritten by another control plane" };
  }
  const repaired = differenceBy(differences, acceptedDifferences, ({ field, liveValue }) =>
    computeDigest([field, liveValue]),
  );
  return repaired.length && wasDelivered(request, live) ? { ...result, repair: describeDifferences(repaired) } : result;
}

/** Syncs one member object with its manifest. Throws `OwnershipError` and `StaleWorkError`. */
export async function syncManifest(request: SyncRequest): Promise<SyncResult> {
  const { context, member, work, manifest, readAt } = request;
  const type = await member.resolve(manifest);
  // A finished Job or Pod that is created again runs again.
  const canCreate = !(isJobOrPod(manifest) && isWorkFinished(context.interpreter, work));
  if (
    canCreate &&
    // On Lambda a read comes first: unlike a create, it can be cancelled if the member does not answer.
    !getRequestObserver() &&
    !work.status &&
    !wasDelivered(request, undefined) &&
    !(await member.findCached(type, manifest.metadata, "any"))?.object
  ) {
    // The Work may have been suspended meanwhile.
    if (readAt === undefined || context.now() - readAt >= MAX_RECENT_AGE_MS) await assertWorkUnchanged(request);
    // A new Work's object is nearly always absent, which saves the read.
    const result = await createObject(request).catch((error) =>
      hasStatus(error, 409) ? undefined : Promise.reject(error),
    );
    if (result) return result;
  }
  const live = await member.get(type, manifest.metadata, { cache: "any" });
  if (live) return syncExistingObject(request, live);
  return canCreate ? syncMissingObject(request) : {};
}
