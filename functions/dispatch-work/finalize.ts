import type { Binding } from "../../shared/api/binding.ts";
import { namespaces } from "../../shared/api/builtin.ts";
import { type Cluster, clusters, isPull, isUnavailable } from "../../shared/api/cluster.ts";
import { hasFinalizer, removeFinalizers } from "../../shared/api/finalizers.ts";
import { EXECUTION_FINALIZER, PURGE_ON_UNJOIN } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { getWorkBindingRef, getWorkCluster } from "../../shared/api/names.ts";
import { type DeletionMark, findDeletionMark, isUserRequestedDeletion } from "../../shared/api/records.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { isWorkSuperseded } from "../../shared/domain/bindings/job-progress.ts";
import { hasDataFinalizer, isReclaimable } from "../../shared/domain/bindings/retention.ts";
import { hasLegacyMarker } from "../../shared/domain/bindings/suspension.ts";
import { getDesiredClusters } from "../../shared/domain/bindings/works.ts";
import {
  isOwnedByNamespace,
  parseNamespaceWorkName,
  shouldSyncNamespace,
} from "../../shared/domain/clusters/namespace-sync.ts";
import { isDirectMigration } from "../../shared/domain/eviction/evict.ts";
import { type DeletionCause, getDeletionCause } from "../../shared/domain/migration/decision.ts";
import { recordAgentDeletion } from "../../shared/repositories/delete-work.ts";
import { createSharedRead } from "../../shared/repositories/object-batcher.ts";
import { readStampedManifests } from "../../shared/repositories/plane-id.ts";
import { recordRejection } from "../../shared/repositories/template-events.ts";
import type { Context, RequeueResult } from "../../shared/runtime/function.ts";
import { computeBackoffRequeue } from "../../shared/runtime/requeue.ts";
import { orphanObjects } from "./adopt.ts";
import { finalizeMemberObjects, readActiveBinding, readDeliveredObjects } from "./finalize-objects.ts";
import { isDeletionMarkCurrent, isDeletionStillAllowed } from "./reevaluate.ts";
import { restoreWork } from "./restore.ts";

const AGENT_DELETION_TIMEOUT_MS = 60_000;

/** Concurrent deletions share one consistent read of their Cluster, which is large. */
const readCluster = createSharedRead((kube, name) => kube.getSalvaged(clusters, name));

async function removeFinalizer({ kube }: Context, work: Work): Promise<undefined> {
  await kube.update(works, removeFinalizers(work, EXECUTION_FINALIZER));
}

/** Whether the member object must be re-created, rather than adopted, if its cluster is a target again. */
function isRecreating(deletionMark: DeletionMark | undefined, now: number): boolean {
  return (
    isUserRequestedDeletion(deletionMark) ||
    (deletionMark?.cause === "ApplicationFailure" && isDeletionMarkCurrent(deletionMark, now))
  );
}

/** Deletes or unmanages a Work's objects without evaluating the deletion rules, and then removes its finalizer. */
async function finalizeUnconditionally(
  context: Context,
  cluster: Cluster,
  work: Work,
  cause: DeletionCause | undefined,
): Promise<undefined> {
  const member = await context.connectMember(cluster);
  const delivered = await readDeliveredObjects(context, member, work, await readStampedManifests(context.kube, work));
  await finalizeMemberObjects(
    context,
    member,
    work,
    delivered,
    work.spec.preserveResourcesOnDeletion ? undefined : cause,
  );
  return removeFinalizer(context, work);
}

/** For a Work with no active binding. Its deletion is the user's request, unless it carries a Namespace that exists. */
async function finalizeUnboundWork(context: Context, cluster: Cluster, work: Work): Promise<undefined> {
  const name = parseNamespaceWorkName(work.metadata.name);
  const isNamespaceWork = name !== undefined && isOwnedByNamespace(work, name);
  const namespace = isNamespaceWork ? await context.kube.get(namespaces, { name }) : undefined;
  const isOwner = work.metadata.ownerReferences?.some(({ uid }) => uid === namespace?.metadata.uid);
  if (namespace && isOwner && !isTerminating(namespace)) {
    // `sync-namespace` creates the Work again, and that one takes the Namespace over.
    return shouldSyncNamespace(namespace, context.settings)
      ? removeFinalizer(context, work)
      : finalizeUnconditionally(context, cluster, work, undefined);
  }
  const reason = isNamespaceWork || getWorkBindingRef(work) ? "OwnerDeleted" : "WorkDeleted";
  return finalizeUnconditionally(context, cluster, work, { reason });
}

/** For a Work on a former target. Its object is deleted only with a deletion mark from `evaluateDeletion` or the user. */
async function finalizeMigration(
  task: Task,
  context: Context,
  cluster: Cluster,
  binding: Binding,
  work: Work,
): Promise<RequeueResult | undefined> {
  const member = await context.connectMember(cluster);
  const delivered = await readDeliveredObjects(context, member, work, await readStampedManifests(context.kube, work));
  const deletionMark = findDeletionMark(binding, work);
  const remaining = delivered.filter(({ live }) => !isTerminating(live));
  if (remaining.length > 0 && !isUserRequestedDeletion(deletionMark)) {
    const hasNewFinalizer =
      !isReclaimable(binding) && remaining.some(({ live }) => hasDataFinalizer(context.interpreter, live));
    const isCurrent =
      deletionMark !== undefined && isDeletionMarkCurrent(deletionMark, context.now()) && !hasNewFinalizer;
    if (!isCurrent && !(deletionMark && (await isDeletionStillAllowed(task, context, binding, work)))) {
      const message = `the Work for ${cluster.metadata.name} is deleted, and its copy stays; flotilla explain says why`;
      await context.recordWarning(binding, "LastCopyKept", message);
      return computeBackoffRequeue(task, context.now());
    }
  }
  const isPreserved =
    (work.spec.preserveResourcesOnDeletion || binding.spec.preserveResourcesOnDeletion) &&
    !isWorkSuperseded(binding, work);
  await finalizeMemberObjects(
    context,
    member,
    work,
    delivered,
    isPreserved ? undefined : getDeletionCause(deletionMark),
  );

  // With purgeMode Directly the replacement waits for this Work's deletion. The object's deletion triggers this step.
  const evictionTask = binding.spec.gracefulEvictionTasks?.find(
    ({ fromCluster }) => fromCluster === cluster.metadata.name,
  );
  const hasFinalizers = !isPreserved && delivered.some(({ live }) => live.metadata.finalizers?.length);
  return hasFinalizers && isDirectMigration(context.interpreter, binding, evictionTask)
    ? undefined
    : removeFinalizer(context, work);
}

/** A Pull member's agent deletes the object at once. Flotilla's own deletions are recorded where they are decided. */
async function recordManualDeletion(context: Context, work: Work): Promise<undefined> {
  const binding = await readActiveBinding(context, work);
  if (binding && !findDeletionMark(binding, work)) await recordAgentDeletion(context, work, { reason: "WorkDeleted" });
}

/** karmada-agent reports no rejected deletion, so one that exceeds `AGENT_DELETION_TIMEOUT_MS` counts as blocked. */
async function checkAgentDeletion(context: Context, cluster: Cluster, work: Work): Promise<RequeueResult | undefined> {
  await recordManualDeletion(context, work);
  if (isUnavailable(cluster)) return undefined;
  const deadline = Date.parse(work.metadata.deletionTimestamp ?? "") + AGENT_DELETION_TIMEOUT_MS;
  if (context.now() < deadline) return { at: deadline };
  const cause = `karmada-agent has not deleted it within ${AGENT_DELETION_TIMEOUT_MS / 1000} s; see the agent's log`;
  await recordRejection(context, work, { reason: "DeletionBlocked", cause });
  return undefined;
}

export async function finalizeWork(task: Task, context: Context, work: Work): Promise<RequeueResult | undefined> {
  if (!hasFinalizer(work, EXECUTION_FINALIZER)) return;
  // A consistent read, since an unjoin decides between deleting and orphaning.
  const cluster = await readCluster(context.kube, { name: getWorkCluster(work) });
  if (cluster && isPull(cluster))
    return isTerminating(cluster) ? undefined : checkAgentDeletion(context, cluster, work);
  if (cluster && isUnavailable(cluster) && !isTerminating(cluster)) return;
  if (!cluster || isUnavailable(cluster) || hasLegacyMarker(work)) return removeFinalizer(context, work);
  if (isTerminating(cluster)) {
    const isPurging = cluster.metadata.annotations?.[PURGE_ON_UNJOIN] === "true";
    if (isPurging) return finalizeUnconditionally(context, cluster, work, { reason: "ClusterPurged" });
    await orphanObjects(context, await context.connectMember(cluster), work);
    return removeFinalizer(context, work);
  }
  const binding = await readActiveBinding(context, work);
  if (!binding) return finalizeUnboundWork(context, cluster, work);
  const isDesired = getDesiredClusters(binding).has(cluster.metadata.name) && !isWorkSuperseded(binding, work);
  if (isDesired && !isRecreating(findDeletionMark(binding, work), context.now()))
    return restoreWork(context, binding, work);
  return finalizeMigration(task, context, cluster, binding, work);
}
