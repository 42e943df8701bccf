import { randomUUID } from "node:crypto";
import { namespaces } from "../../shared/api/builtin.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { isTerminating, type KubeObject } from "../../shared/api/meta.ts";
import { getBindingId, parseExecutionNamespace } from "../../shared/api/names.ts";
import { clusterOverridePolicies } from "../../shared/api/policies.ts";
import { type Work, works } from "../../shared/api/work.ts";
import {
  isOwnedByNamespace,
  parseNamespaceWorkName,
  shouldSyncNamespace,
} from "../../shared/domain/clusters/namespace-sync.ts";
import { OverrideError } from "../../shared/domain/overrides/index.ts";
import { renderNamespaceWork } from "../../shared/domain/rendering/render.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { runThrottled } from "../../shared/kube/limits/cpu-throttle.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { deleteWork } from "../../shared/repositories/delete-work.ts";
import { readWorkCluster } from "../../shared/repositories/member-objects.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import { computeBackoffRequeue } from "../../shared/runtime/requeue.ts";

interface NamespaceTarget {
  namespace: KubeObject;
  clusterName: string;
  existing: Work | undefined;
}

/** The desired Work. Undefined if nothing is to be written. */
async function renderChangedWork(
  target: NamespaceTarget,
  context: Context,
  consistentRead: boolean,
): Promise<Work | undefined> {
  const { namespace, clusterName, existing } = target;
  const cluster = consistentRead
    ? await context.kube.getSalvaged(clusters, { name: clusterName })
    : (await context.readCollection(clusters)).find(clusterName);
  if (!cluster || isTerminating(cluster)) return undefined;
  const { items: clusterWide } = await context.readCollection(clusterOverridePolicies, { consistentRead });
  try {
    const work = await runThrottled(context.kube, () =>
      renderNamespaceWork({
        interpreter: context.interpreter,
        namespace,
        cluster,
        existing,
        newWorkId: randomUUID(),
        overrides: { clusterWide, namespaced: [] },
      }),
    );
    return isSameJson(work, existing) ? undefined : work;
  } catch (error) {
    if (!(error instanceof OverrideError)) throw error;
    await context.recordWarning(namespace, "ApplyOverridePolicyFailed", error.message);
    return undefined;
  }
}

/** Returns false if the execution namespace is absent or terminating, until `manage-cluster` creates it. */
async function saveNamespaceWork(target: NamespaceTarget, context: Context): Promise<boolean> {
  const work = await renderChangedWork(target, context, false);
  if (!work) return true;
  if (target.existing) {
    const confirmed = await renderChangedWork(target, context, true);
    if (confirmed) await context.kube.update(works, confirmed);
    return true;
  }
  try {
    await context.kube.create(works, work);
    return true;
  } catch (error) {
    if (hasStatus(error, 403, 404) && (error.status === 404 || /being terminated/.test(error.explanation)))
      return false;
    throw error;
  }
}

/** Reconciles one Namespace's Work for one cluster. */
export const syncWork: Step = async (task, context) => {
  const { kube, settings } = context;
  const name = parseNamespaceWorkName(task.ref.name);
  const clusterName = parseExecutionNamespace(task.ref.namespace);
  if (!name || !clusterName) return;
  const existing = await context.readObject(works, { cache: "ordered" });
  // A policy that selects the Namespace makes a Work of the same name, and that one is its binding's.
  if (existing && (isTerminating(existing) || getBindingId(existing))) return;

  const cached = (await kube.findCached(namespaces, { name }, "ordered"))?.object;
  // A deletion needs a consistent read.
  const namespace = cached && !isTerminating(cached) ? cached : await kube.get(namespaces, { name });
  if (!namespace || isTerminating(namespace)) {
    if (existing && isOwnedByNamespace(existing, name))
      await deleteWork(context, existing, {
        cluster: await readWorkCluster(context, existing),
        reason: "OwnerDeleted",
        unchanged: true,
      });
    return;
  }
  if (
    !shouldSyncNamespace(namespace, settings) ||
    (await saveNamespaceWork({ namespace, clusterName, existing }, context))
  )
    return;
  return computeBackoffRequeue(task, context.now());
};
