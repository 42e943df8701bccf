/** A dependency's binding has an entry and a label for each parent, so concurrent tasks share its reads and writes. */

import { type Binding, resourceBindings, type TargetCluster } from "../../shared/api/binding.ts";
import { isTerminating, type KubeObject, type ObjectName } from "../../shared/api/meta.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { type KubeClient, recordWriteAttempt } from "../../shared/kube/client.ts";
import { mapConcurrently } from "../../shared/kube/concurrency.ts";
import { getRequestScope } from "../../shared/kube/limits/request-scope.ts";
import { retryOnConflict } from "../../shared/kube/retry.ts";
import { salvageObject } from "../../shared/kube/salvage.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { createObjectBatcher, createSharedRead } from "../../shared/repositories/object-batcher.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { attachParent, detachParent, getAttachment, isAttached, listOtherParents } from "./attachment.ts";
import { inheritParentSettings } from "./inherit.ts";

const PROTECTED_PATHS = [["spec", "requiredBy"]];
const CONCURRENT_READS = 16;
/** Lambda instances contend for one binding. A retry of the batch costs fewer requests than a retry of its tasks. */
const CONFLICT_BACKOFF = { retries: 8, minTimeout: 10, maxTimeout: 1000, randomize: true };

/** A change of one parent's entry. */
export interface AttachmentUpdate {
  /** The version that the change was computed for. It has no resourceVersion if it must be created. */
  binding: Binding;
  parentName: ObjectName;
  /** The version that `clusters` was computed from, or undefined if the parent was not found. */
  parent: Binding | undefined;
  /** Undefined detaches the parent. */
  clusters: TargetCluster[] | undefined;
}

type QueuedUpdate = AttachmentUpdate & { context: Context };

/** A malformed dependency is still detached, so that it does not block its parent's deletion. */
function readSalvagedBinding(kube: KubeClient, name: ObjectName): Promise<Binding | undefined> {
  return kube.getSalvaged(resourceBindings, name, PROTECTED_PATHS);
}

const readBatched = createSharedRead(readSalvagedBinding);

/** No older than the task's earlier reads. Callers share the result, and must not mutate it. */
export async function readDependencyBinding(kube: KubeClient, name: ObjectName): Promise<Binding | undefined> {
  const cached = await kube.findCached(omitSchema(resourceBindings), name, "ordered");
  if (cached) return cached.object && salvageObject(resourceBindings, cached.object, PROTECTED_PATHS);
  const binding = await readBatched(kube, name);
  // A batch runs outside the task's session, whose later reads must be no older than this one.
  getRequestScope().session?.recordChange();
  return binding;
}

const getVersion = (binding: KubeObject | undefined): unknown[] => [
  binding?.metadata.uid,
  binding?.metadata.generation,
  binding?.metadata.deletionTimestamp,
];

/** Whether the server still has the spec of `parent` or, if `parent` is undefined, still has no such binding. */
export async function isParentCurrent(
  kube: KubeClient,
  parentName: ObjectName,
  parent: Binding | undefined,
): Promise<boolean> {
  return isSameJson(getVersion(await kube.get(omitSchema(resourceBindings), parentName)), getVersion(parent));
}

function hasSameAttachment(current: Binding, { binding, parentName }: AttachmentUpdate): boolean {
  return (
    current.metadata.uid === binding.metadata.uid &&
    isSameJson(getAttachment(current, parentName), getAttachment(binding, parentName))
  );
}

async function applyUpdate(
  binding: Binding,
  { context, parentName, parent, clusters }: QueuedUpdate,
): Promise<Binding> {
  // A detach keeps the inherited settings, as they decide how the parent's member objects are removed.
  if (!parent || !clusters) return detachParent(binding, parentName);
  if (isTerminating(binding)) return binding;
  return attachParent(await inheritParentSettings(context, binding, parent), parent, clusters);
}

/**
 * Applies `updates` in one write that is conditional on `target`. Returns the stored binding for each, or undefined for
 * a stale one: its entry has changed since it was computed, or it would replace an entry and its parent has changed.
 */
async function writeUpdates(
  kube: KubeClient,
  target: Binding,
  updates: readonly QueuedUpdate[],
): Promise<(Binding | undefined)[]> {
  // The parents are read after `target`, on every attempt, so that stale clusters cannot overwrite newer ones.
  const hasCurrentParent = await mapConcurrently(
    updates,
    CONCURRENT_READS,
    async ({ parentName, parent }) => !isAttached(target, parentName) || isParentCurrent(kube, parentName, parent),
  );
  const appliedUpdates = new Set<QueuedUpdate>();
  let binding = target;
  for (const [index, update] of updates.entries()) {
    if (!hasCurrentParent[index] || !hasSameAttachment(binding, update)) continue;
    binding = await applyUpdate(binding, update);
    appliedUpdates.add(update);
  }
  if (binding !== target) {
    binding = await (target.metadata.resourceVersion
      ? kube.update(resourceBindings, binding)
      : kube.create(resourceBindings, binding));
  }
  return updates.map((update) => (appliedUpdates.has(update) ? binding : undefined));
}

const writeBatched = createObjectBatcher((kube, name, updates: readonly QueuedUpdate[]) => {
  const newBinding = updates.find(({ binding }) => !binding.metadata.resourceVersion)?.binding;
  // A shared binding has probably been written since the tasks read it, and a read costs less than a conflict.
  const isShared =
    updates.length > 1 || updates.some((update) => listOtherParents(update.binding, update.parentName)[0]);
  let knownTarget = isShared ? undefined : updates[0]?.binding;
  return retryOnConflict(async () => {
    const target = knownTarget ?? (await readSalvagedBinding(kube, name)) ?? newBinding;
    knownTarget = undefined;
    return target ? writeUpdates(kube, target, updates) : updates.map(() => undefined);
  }, CONFLICT_BACKOFF);
});

/** Returns the stored binding. Throws a 409 if `update` is stale, so that its task runs again. */
export async function saveAttachment(context: Context, update: AttachmentUpdate): Promise<Binding> {
  const { metadata } = update.binding;
  // A batch runs outside the task's session, and so cannot refuse a write that follows an unverified read.
  recordWriteAttempt();
  const stored = await writeBatched(context.kube, metadata, { ...update, context });
  if (stored) return stored;
  const message = `the spec.requiredBy entry for ${update.parentName.name} was computed from stale objects`;
  throw new ApiError(`update of ResourceBinding ${metadata.namespace}/${metadata.name}`, 409, { message });
}
