import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { isPull, isUnavailable } from "../../shared/api/cluster.ts";
import { TEMPLATE_UID } from "../../shared/api/manifest-keys.ts";
import {
  findRun,
  findRunWork,
  isRunOpen,
  type JobProgress,
  jobProgress,
} from "../../shared/domain/bindings/job-progress.ts";
import { getManifests } from "../../shared/domain/bindings/works.ts";
import { restoreFinishedTargets } from "../../shared/domain/jobs/finished-targets.ts";
import { type JobState, observeRuns } from "../../shared/domain/jobs/observe-runs.ts";
import { computeProgressRequeueTime, reconcileProgress } from "../../shared/domain/jobs/reconcile-progress.ts";
import { getRunOutcome, type RunStatus } from "../../shared/domain/jobs/run-status.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import { readMemberObject } from "../../shared/repositories/member-objects.ts";
import type { Context } from "../../shared/runtime/function.ts";

/** The statuses of the open runs that have finished on a Push member, which their Works may not show yet. */
async function readFinishedStatuses(
  context: Context,
  { workload }: JobState,
  progress: JobProgress,
): Promise<Map<string, RunStatus>> {
  const statuses = new Map<string, RunStatus>();
  await runConcurrently(progress.runs.filter(isRunOpen), async (run) => {
    const [cluster, work] = [workload.findCluster(run.cluster), findRunWork(workload.works, run)];
    const manifest = work && getManifests(work)[0];
    if (!manifest || !cluster?.spec.secretRef || isPull(cluster) || isUnavailable(cluster)) return;
    const live = await context
      .connectMember(cluster)
      .then((member) => readMemberObject(member, manifest))
      .catch((error) => {
        // A failing member must not block the migration away from it.
        context.log.warn("could not read the status of a run", { cluster: run.cluster, error: getErrorMessage(error) });
        return undefined;
      });
    const hasSameTemplate =
      live?.metadata.annotations?.[TEMPLATE_UID] === manifest.metadata.annotations?.[TEMPLATE_UID];
    const status: RunStatus | undefined = live && hasSameTemplate ? context.interpreter.reflectStatus(live) : undefined;
    if (status && getRunOutcome(status)) statuses.set(run.cluster, status);
  });
  return statuses;
}

/** Writes the next progress of a Job or Pod, and returns the stored binding. */
export async function updateProgress(
  context: Context,
  state: JobState,
  canAct: boolean,
): Promise<{ binding: Binding; requeueAt?: number }> {
  const { workload } = state;
  const { binding } = workload;
  let progress = reconcileProgress(state, canAct);
  const observed = observeRuns(state, jobProgress.read(binding) ?? { runs: [] });
  const startsWholeRun = progress.runs.some(
    (run) => isRunOpen(run) && !isRunOpen(findRun(observed, run.cluster)) && !(progress.divided && run.completions),
  );
  if (startsWholeRun) {
    const liveStatuses = await readFinishedStatuses(context, state, observed);
    if (liveStatuses.size > 0) progress = reconcileProgress({ ...state, liveStatuses }, canAct);
  }
  const restoredBinding = canAct && progress.outcome ? restoreFinishedTargets(workload, progress) : binding;
  const requeueAt = canAct ? computeProgressRequeueTime(state, progress) : undefined;
  if (restoredBinding === binding && isSameJson(progress, jobProgress.read(binding))) return { binding, requeueAt };
  const type = getBindingType(binding.metadata.namespace);
  return { binding: await context.kube.update(type, jobProgress.write(restoredBinding, progress)), requeueAt };
}
