import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef, isTerminating } from "../../shared/api/meta.ts";
import { getWorkCluster } from "../../shared/api/names.ts";
import { findDeletionMark } from "../../shared/api/records.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import { works } from "../../shared/api/work.ts";
import { getRenderedReplicas } from "../../shared/domain/bindings/works.ts";
import { buildWorkload, type Workload } from "../../shared/domain/eviction/replacement.ts";
import { createSimulationContext } from "../../shared/domain/eviction/simulation.ts";
import { type DeletionDecision, getDeletionCause } from "../../shared/domain/migration/decision.ts";
import { evaluateBinding } from "../../shared/domain/migration/evaluate.ts";
import type { MemberInventory } from "../../shared/domain/migration/inventory.ts";
import { buildBindingUpdate, buildWorkUpdates } from "../../shared/domain/migration/updates.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { confirmDeletions } from "../../shared/repositories/confirm-deletion.ts";
import { deleteWork } from "../../shared/repositories/delete-work.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { findCluster } from "../../shared/repositories/member-objects.ts";
import { readRolloutStatus } from "../../shared/repositories/rollouts.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";

export interface Evaluation {
  workload: Workload;
  decisions: DeletionDecision[];
  /** The binding to write. It is `workload.binding` itself if nothing changes. */
  update: Binding;
}

export async function readEvaluation(
  task: Task,
  context: Context,
  binding: Binding,
  { consistentRead, inventories }: { consistentRead: boolean; inventories?: ReadonlyMap<string, MemberInventory> },
): Promise<Evaluation> {
  const [ownedWorks, fleet, { interpreter }] = await Promise.all([
    listBindingWorks(context, task, binding, { consistentRead }),
    context.readCollection(clusters, { consistentRead }),
    addKindRules(context, task, binding.spec.resource),
  ]);
  const stableDigest = (await readRolloutStatus(context.kube, binding))?.stableDigest;
  const workload = {
    ...buildWorkload(interpreter, binding, ownedWorks, (name) => findCluster(fleet, name)),
    stableDigest,
  };
  const reported = evaluateBinding(
    workload,
    createSimulationContext(fleet.items, context.settings, context.now()),
    inventories,
  );
  const decisions = consistentRead ? await confirmDeletions(context, workload, reported) : reported;
  return { workload, decisions, update: buildBindingUpdate(workload, decisions, context.now()) };
}

/** No conditional write to the binding guards a change of a Work, so its source is read again after it. */
async function isBindingUnchanged({ kube }: Context, binding: Binding): Promise<boolean> {
  const current = await kube.get(omitSchema(getBindingType(binding.metadata.namespace)), getRef(binding));
  return current?.metadata.uid === binding.metadata.uid && current?.metadata.generation === binding.metadata.generation;
}

export async function applyEvaluation(context: Context, { workload, decisions, update }: Evaluation): Promise<void> {
  const { kube, log } = context;
  const { interpreter, binding } = workload;
  if (update !== binding) {
    await kube.update(getBindingType(binding.metadata.namespace), update);
    for (const { cluster, task, taskOutcome } of decisions)
      if (task && taskOutcome) log.info(`eviction ${taskOutcome}`, { cluster });
  }
  await runConcurrently(workload.works, async (work) => {
    const deletionMark = findDeletionMark(update, work);
    if (deletionMark)
      await deleteWork(context, work, {
        cluster: workload.findCluster(getWorkCluster(work)),
        binding: update,
        unchanged: true,
        ...getDeletionCause(deletionMark),
      });
  });

  // A stale label is corrected at its own event. A stale scale to zero would stop pods first.
  const changedWorks = buildWorkUpdates(workload, decisions);
  const isScalingToZero = changedWorks.some((work) => getRenderedReplicas(interpreter, work) === 0);
  if (isScalingToZero && update === binding && !(await isBindingUnchanged(context, binding))) return;
  await runConcurrently(changedWorks, (work) => kube.update(works, work));
}

export function listRecheckTimes({ decisions }: Evaluation): number[] {
  return decisions.flatMap((decision) => (decision.action === "keep" ? (decision.recheckAt ?? []) : []));
}

/**
 * Makes the decisions that depend only on one binding. Works that depend on others are labelled for `reconcileCluster`.
 */
export const reconcileBinding: Step = async (task, context) => {
  const binding = await context.readObject(getBindingType(task.ref.namespace), { cache: "ordered" });
  if (!binding || isTerminating(binding)) return;
  // Cached reads only determine whether the binding must be written. The write is based on consistent reads.
  const cached = await readEvaluation(task, context, binding, { consistentRead: false });
  const evaluation =
    cached.update === binding ? cached : await readEvaluation(task, context, binding, { consistentRead: true });
  await applyEvaluation(context, evaluation);
  const recheckTimes = listRecheckTimes(evaluation);
  return recheckTimes.length ? { at: Math.min(...recheckTimes) } : undefined;
};
