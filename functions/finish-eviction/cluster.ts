import { clamp, compact } from "es-toolkit";
import { getBindingType } from "../../shared/api/binding.ts";
import { clusters, isUnavailable } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { parseExecutionNamespace } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import { createSimulationContext } from "../../shared/domain/eviction/simulation.ts";
import { findInventoryBlocker } from "../../shared/domain/migration/evaluate.ts";
import type { InventoryEntry, MemberInventory } from "../../shared/domain/migration/inventory.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { mapConcurrently, runConcurrently } from "../../shared/kube/concurrency.ts";
import { DeferredCallError, PendingCallError } from "../../shared/kube/session/call-session.ts";
import { getErrorMessage, hasStatus } from "../../shared/kube/transport/errors.ts";
import { listPendingEntries, readInventory } from "../../shared/repositories/member-inventory.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import { getPendingIndexKey } from "../../shared/runtime/watches/works.ts";
import { applyEvaluation, type Evaluation, listRecheckTimes, readEvaluation } from "./binding.ts";

const MIN_SCAN_INTERVAL_MS = 500;
/** A scan is followed by a pause of this many times its duration, which bounds its load on the API server. */
const SCAN_PAUSE_FACTOR = 4;
/** No deletion starts from an older inventory, unless reading it took so long that nothing would be deleted. */
const MAX_INVENTORY_AGE_MS = 5000;
const MAX_POLL_INTERVAL_MS = 300_000;
const CONCURRENT_DELETIONS = 20;

interface ClusterScan {
  startedAt: number;
  nextAllowedAt: number;
  recheckAt: number;
}

/** The last complete scan of each cluster. It only saves work: it has handled every event from before its start. */
const lastScans = new WeakMap<KubeClient, Map<string, ClusterScan>>();

/** Deletes one object or one application, all or nothing. Returns the times at which to evaluate it again. */
async function deleteGroup(
  task: Task,
  context: Context,
  group: readonly InventoryEntry[],
  [cluster, inventory]: [string, MemberInventory],
): Promise<number[]> {
  const options = { consistentRead: true, inventories: new Map([[cluster, inventory]]) };
  const readEntryEvaluation = async ({ bindingRef }: InventoryEntry): Promise<Evaluation | undefined> => {
    const binding = bindingRef && (await context.kube.get(getBindingType(bindingRef.namespace), bindingRef));
    return binding && !isTerminating(binding) ? readEvaluation(task, context, binding, options) : undefined;
  };
  const evaluations = compact(await mapConcurrently(group, CONCURRENT_DELETIONS, readEntryEvaluation));
  const blockedEvaluations = evaluations.filter(({ decisions }) =>
    decisions.some((decision) => decision.cluster === cluster && decision.work && decision.action === "keep"),
  );
  await runConcurrently(blockedEvaluations.length ? blockedEvaluations : evaluations, (evaluation) =>
    applyEvaluation(context, evaluation),
  );
  return blockedEvaluations.flatMap(listRecheckTimes);
}

async function scanCluster(task: Task, context: Context, cluster: string): Promise<ClusterScan> {
  const { interpreter, kube, settings, now } = context;
  const startedAt = now();
  const computePauseMs = (): number => Math.max(MIN_SCAN_INTERVAL_MS, SCAN_PAUSE_FACTOR * (now() - startedAt));
  // The list makes the server read all of the cluster's Works, and a Work that becomes pending has its own event.
  const isNonePending = (await kube.listCached(works, getPendingIndexKey(cluster)))?.length === 0;
  const pending = isNonePending ? [] : await listPendingEntries(interpreter, kube, cluster);
  const fleet = pending.length ? await context.readCollection(clusters, { consistentRead: true }) : undefined;
  if (!fleet || (fleet.find(cluster) && isUnavailable(fleet.find(cluster)))) {
    return { startedAt, nextAllowedAt: now() + computePauseMs(), recheckAt: Number.POSITIVE_INFINITY };
  }
  const inventory = await readInventory(
    interpreter,
    kube,
    cluster,
    pending,
    createSimulationContext(fleet.items, settings, now()),
  );
  const pauseMs = computePauseMs();
  const [nextAllowedAt, expiresAt] = [now() + pauseMs, now() + Math.max(MAX_INVENTORY_AGE_MS, pauseMs)];
  const pollAt = now() + clamp((now() - task.observedAt) / 4, 2 * pauseMs, Math.max(2 * pauseMs, MAX_POLL_INTERVAL_MS));

  const blockers = pending.map((entry) => findInventoryBlocker(entry, inventory));
  const unblocked = pending.filter((_, index) => !blockers[index]);
  const groups = [...Map.groupBy(unblocked, ({ application, keys }) => application ?? keys.join()).values()];
  const recheckTimes = await mapConcurrently(groups, CONCURRENT_DELETIONS, async (group) => {
    if (now() > expiresAt) return [nextAllowedAt];
    // One object's failure must not stop or delay the others on the cluster.
    return deleteGroup(task, context, group, [cluster, inventory]).catch((error) => {
      if (error instanceof PendingCallError || error instanceof DeferredCallError) throw error;
      if (hasStatus(error, 404, 409)) return [nextAllowedAt];
      context.log.warn("could not evaluate a deletion", { deleted: group[0]?.keys[0], error: getErrorMessage(error) });
      return [pollAt];
    });
  });
  // A change of a dependent or a labelled peer causes an event. Cancelling another peer's removal may cause none.
  const needsPolling = (entry: InventoryEntry, index: number): boolean =>
    blockers[index] !== undefined &&
    blockers[index].reason !== "InUse" &&
    !inventory.findLeavingPeer(entry)?.leavingState;
  if (pending.some(needsPolling)) recheckTimes.push([pollAt]);
  const recheckAt = recheckTimes.flat().reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return { startedAt, nextAllowedAt, recheckAt };
}

/** Deletes a cluster's pending objects that no other object blocks. One scan serves all of them, and all queued tasks. */
export const reconcileCluster: Step = async (task, context) => {
  const cluster = parseExecutionNamespace(task.ref.namespace);
  if (!cluster) return;
  const scans = lastScans.getOrInsertComputed(context.kube, () => new Map());
  const lastScan = scans.get(cluster);
  const requestedAt = Math.max(task.observedAt, task.notBefore ?? 0);
  if (lastScan && lastScan.startedAt > requestedAt && context.now() < lastScan.recheckAt) return;
  if (lastScan && context.now() < lastScan.nextAllowedAt) return { at: lastScan.nextAllowedAt };
  const scan = await scanCluster(task, context, cluster);
  scans.set(cluster, scan);
  return Number.isFinite(scan.recheckAt) ? { at: scan.recheckAt } : undefined;
};
