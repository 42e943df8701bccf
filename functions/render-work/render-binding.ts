import { compact } from "es-toolkit";
import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import {
  FOREGROUND_FINALIZER,
  getCascadeFinalizer,
  hasFinalizer,
  removeFinalizers,
} from "../../shared/api/finalizers.ts";
import { UNINTERPRETED } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { describeRef, isTerminating, type KubeObject } from "../../shared/api/meta.ts";
import { getBindingId } from "../../shared/api/names.ts";
import { jobProgress } from "../../shared/domain/bindings/job-progress.ts";
import { isJobOrPod } from "../../shared/domain/bindings/job-traits.ts";
import { getMissingRuleReason, hasOtherRules } from "../../shared/domain/bindings/replica-rule.ts";
import { isDivided } from "../../shared/domain/bindings/strategy.ts";
import { getDesiredClusters, sumAssignedReplicas } from "../../shared/domain/bindings/works.ts";
import { buildWorkload } from "../../shared/domain/eviction/replacement.ts";
import { getBindingFinalizer } from "../../shared/domain/propagation/binding.ts";
import { getClaim } from "../../shared/domain/propagation/claim-metadata.ts";
import { hasObservedRevision } from "../../shared/domain/propagation/template-revision.ts";
import { getWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import { isUnmanaged } from "../../shared/domain/scheduling/reconcile/preconditions.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { deleteWork } from "../../shared/repositories/delete-work.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { findCluster, readWorkCluster } from "../../shared/repositories/member-objects.ts";
import { deleteRollout, isStaged, readRollout } from "../../shared/repositories/rollouts.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import type { Context, RequeueResult, Step } from "../../shared/runtime/function.ts";
import { computeBackoffRequeue } from "../../shared/runtime/requeue.ts";
import { saveChangedWorks, saveRenderStatus } from "./save-changed-works.ts";
import { updateProgress } from "./update-progress.ts";

/** Maximum wait for the scheduler to assign a scaled workload's replicas, which saves writing each Work twice. */
const SCHEDULER_TIMEOUT_MS = 1000;
const CLAIM_REQUEUE_DELAY_MS = 2000;

/** A template that cannot be read is not waited for. */
async function isForegroundDeletion({ kube }: Context, { spec: { resource } }: Binding): Promise<boolean> {
  const type = await resolveServedType(kube, resource);
  const template = await (type &&
    kube.get(type, resource).catch((error) => (hasStatus(error, 403, 404) ? undefined : Promise.reject(error))));
  return (
    template?.metadata.uid === resource.uid &&
    template !== undefined &&
    getCascadeFinalizer(template) === FOREGROUND_FINALIZER
  );
}

async function finalizeBinding(task: Task, context: Context, binding: Binding): Promise<RequeueResult | undefined> {
  const ownedWorks = await listBindingWorks(context, task, binding, { consistentRead: true });
  await runConcurrently(ownedWorks, async (work) =>
    deleteWork(context, work, {
      cluster: await readWorkCluster(context, work),
      binding,
      reason: "OwnerDeleted",
      unchanged: true,
    }),
  );
  const rollout = (isStaged(binding) || ownedWorks.some(getWorkDigest)) && (await readRollout(context.kube, binding));
  if (rollout) await deleteRollout(context.kube, rollout);
  const finalizer = getBindingFinalizer(binding);
  if (!hasFinalizer(binding, finalizer)) return;
  // Kubernetes' garbage collector does not know the Works, so the binding blocks a foreground deletion for them.
  if (ownedWorks.length > 0 && (await isForegroundDeletion(context, binding)))
    return computeBackoffRequeue(task, context.now());
  await context.kube.update(getBindingType(binding.metadata.namespace), removeFinalizers(binding, finalizer));
}

function isAwaitingAssignment(binding: Binding): boolean {
  const { metadata, spec, status } = binding;
  if (status?.schedulerObservedGeneration === metadata.generation || spec.suspension?.scheduling) return false;
  if (isDivided(binding)) return sumAssignedReplicas(binding) !== (spec.replicas ?? 0);
  return spec.clusters?.some(({ replicas = 0 }) => replicas !== (spec.replicas ?? 0)) ?? false;
}

/** The template, if it has the binding's UID and scope. */
async function readRenderableTemplate(context: Context, binding: Binding): Promise<KubeObject | undefined> {
  const { resource } = binding.spec;
  const type = await context.kube.resolve(resource);
  // A binding must not carry another namespace's object, a Secret perhaps, to a member.
  if ((type.namespaced ? resource.namespace || "" : undefined) !== binding.metadata.namespace) {
    const message = `${describeRef(resource)} is outside the scope of this binding`;
    return context.recordWarning(binding, "SyncWorkFailed", message).then(() => undefined);
  }
  const template = await context.kube.get(type, resource, { cache: "ordered" });
  const hasSameUid = template && (!resource.uid || template.metadata.uid === resource.uid);
  return hasSameUid ? template : undefined;
}

/** A claim is removed from the template before the binding, and `kubectl replace` removes it temporarily. */
function isClaimChanging(binding: Binding, template: KubeObject): boolean {
  return getClaim(binding) !== undefined && !getClaim(template) && !binding.spec.requiredBy?.length;
}

export const renderBinding: Step = async (task, planeContext) => {
  const type = getBindingType(task.ref.namespace);
  // A binding that the cache lacks has its own event still to come.
  if (!task.object && planeContext.kube.isCachedAbsent(type, task.ref)) return;
  const taskBinding = await planeContext.readObject(type, { cache: "ordered" });
  if (!taskBinding) return;
  if (isTerminating(taskBinding)) return finalizeBinding(task, planeContext, taskBinding);
  const context = await addKindRules(planeContext, task, taskBinding.spec.resource);
  const taskProgress = jobProgress.read(taskBinding);
  if (!getBindingId(taskBinding)) return;
  // The progress record follows the members even while there is nothing to render.
  if (!taskProgress && (getDesiredClusters(taskBinding).size === 0 || isUnmanaged(taskBinding))) {
    return saveRenderStatus(context, taskBinding, "", []).then(() => undefined);
  }
  const schedulerDeadline = task.observedAt + SCHEDULER_TIMEOUT_MS;
  if (isAwaitingAssignment(taskBinding) && context.now() < schedulerDeadline) return { at: schedulerDeadline };

  // The Works are read before their sources, so that a slow invocation cannot overwrite newer content.
  const hasRuns = isJobOrPod(taskBinding.spec.resource) && taskBinding.spec.placement !== undefined;
  const ownedWorks = await listBindingWorks(context, task, taskBinding, { consistentRead: hasRuns });
  const binding = await context.kube.get(type, task.ref, { cache: "ordered" });
  if (!binding || isTerminating(binding) || getBindingId(binding) !== getBindingId(taskBinding)) return;
  // Counts that are older than the progress record would look like a re-created member object.
  if (!isSameJson(jobProgress.read(binding), taskProgress)) return { at: context.now() };
  const uninterpretedReason = binding.metadata.annotations?.[UNINTERPRETED];
  if (uninterpretedReason) return saveRenderStatus(context, binding, uninterpretedReason, []).then(() => undefined);
  // Either `bind-resource` has yet to check the binding, or a later task has the newer rules.
  if (hasOtherRules(context.interpreter, binding) || getMissingRuleReason(context.interpreter, binding)) return;
  const [template, fleet] = await Promise.all([
    readRenderableTemplate(context, binding),
    context.readCollection(clusters),
  ]);
  if (!template) return;

  const isWaitingForClaim = isClaimChanging(binding, template);
  const canRender = !isUnmanaged(binding) && !isWaitingForClaim && hasObservedRevision(binding, template);
  const workload = buildWorkload(context.interpreter, binding, ownedWorks, (name) => findCluster(fleet, name));
  const updated = hasRuns
    ? await updateProgress(context, { workload, template, now: context.now() }, canRender)
    : undefined;
  const requeueTimes = compact([
    canRender && (await saveChangedWorks(context, { ...workload, binding: updated?.binding ?? binding }, template)),
    isWaitingForClaim && context.now() + CLAIM_REQUEUE_DELAY_MS,
    updated?.requeueAt,
  ]);
  return requeueTimes.length ? { at: Math.min(...requeueTimes) } : undefined;
};
