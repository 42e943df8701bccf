import { once } from "es-toolkit";
import { isPull } from "../api/cluster.ts";
import type { KubeObject } from "../api/meta.ts";
import { getWorkCluster } from "../api/names.ts";
import type { Work } from "../api/work.ts";
import { isReclaimable, MEMBER_RETENTION } from "../domain/bindings/retention.ts";
import { getLeavingState } from "../domain/bindings/work-state.ts";
import { isWorkServing } from "../domain/bindings/works.ts";
import type { Workload } from "../domain/eviction/replacement.ts";
import { listReplacementTargets } from "../domain/jobs/deletion.ts";
import type { DeletionDecision } from "../domain/migration/decision.ts";
import { buildRetainAction } from "../domain/migration/evaluate.ts";
import type { KubeClient } from "../kube/client.ts";
import { mapConcurrently } from "../kube/concurrency.ts";
import type { RepositoryContext } from "./context.ts";
import { hasDataOnMember } from "./member-data.ts";
import { readOwnObjects } from "./member-objects.ts";
import { computeWithCalls } from "./webhook-calls.ts";

/** Time for a Work's status to reflect its member object. */
const RECHECK_DELAY_MS = 5000;
const CONCURRENT_MEMBERS = 16;

/** Undefined for a member that Flotilla does not connect to: the status on its Works is final. */
async function connectToMember(
  context: RepositoryContext,
  workload: Workload,
  work: Work,
): Promise<KubeClient | undefined> {
  const cluster = workload.findCluster(getWorkCluster(work));
  return cluster?.spec.secretRef && !isPull(cluster) ? context.connectMember(cluster) : undefined;
}

async function hasReplacementFailed(context: RepositoryContext, workload: Workload): Promise<boolean> {
  const { interpreter } = workload;
  const targets = listReplacementTargets(workload.binding).flatMap(({ name }) => workload.activeWorks.get(name) ?? []);
  const hasFailed = async (work: Work): Promise<boolean> => {
    const member = await connectToMember(context, workload, work);
    const isAsReported = (live: KubeObject | undefined): boolean =>
      live !== undefined &&
      interpreter.getHealth(live) === "Healthy" &&
      (interpreter.isServing(live, live.status) || !isWorkServing(interpreter, work));
    const objects = member ? await readOwnObjects(context, member, work) : [];
    return computeWithCalls(() => !objects.every(isAsReported));
  };
  return (await mapConcurrently(targets, CONCURRENT_MEMBERS, hasFailed)).includes(true);
}

async function hasRecovered(context: RepositoryContext, member: KubeClient, work: Work): Promise<boolean> {
  const { interpreter } = context;
  const objects = await readOwnObjects(context, member, work);
  return computeWithCalls(() =>
    objects.some(
      (live) =>
        live && (interpreter.getHealth(live) !== "Unhealthy" || interpreter.countPods(live, live.status)?.available),
    ),
  );
}

/** Checks each deletion against the members, since a Work's status may be stale and shows no finalizer or owner. */
export function confirmDeletions(
  context: RepositoryContext,
  workload: Workload,
  decisions: readonly DeletionDecision[],
): Promise<DeletionDecision[]> {
  const { binding } = workload;
  const checkReplacement = once(() => hasReplacementFailed(context, workload));
  const confirmDecision = async (decision: DeletionDecision): Promise<DeletionDecision> => {
    const { action, reason, cluster, task, work } = decision;
    if (action !== "delete" || !work || reason === "Ordered") return decision;
    const member = await connectToMember(context, workload, work);
    const [isRefuted, hasData] = await Promise.all([
      reason === "Replaced"
        ? checkReplacement()
        : reason === "TimedOut" && member && hasRecovered(context, member, work),
      member && !isReclaimable(binding) && hasDataOnMember(context, member, work),
    ]);
    const candidate = { cluster, task, work };
    if (!isRefuted)
      return hasData
        ? { ...candidate, ...buildRetainAction(workload.interpreter, binding, candidate, MEMBER_RETENTION) }
        : decision;
    return {
      ...candidate,
      action: "keep",
      reason: "Finishing",
      message: "a member contradicts the health on its Work",
      isPending: getLeavingState(work) === "Pending",
      recheckAt: context.now() + RECHECK_DELAY_MS,
    };
  };
  return Promise.all(decisions.map(confirmDecision));
}
