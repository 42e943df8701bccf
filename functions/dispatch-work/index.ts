import { type Cluster, isPull, isUnavailable } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { getJobSpec } from "../../shared/domain/bindings/job-traits.ts";
import { isSuspended } from "../../shared/domain/bindings/suspension.ts";
import { getLeavingState, isRetained } from "../../shared/domain/bindings/work-state.ts";
import { getManifests, getRenderedReplicas, isApplied } from "../../shared/domain/bindings/works.ts";
import { getScaleTarget } from "../../shared/domain/interpreters/kinds/horizontal-pod-autoscaler.ts";
import { getWorkPartition, readOwnObjects, readWorkCluster } from "../../shared/repositories/member-objects.ts";
import { createRulesFanOut, createWorkFanOut, getClusterWorksRef } from "../../shared/runtime/fan-out/works.ts";
import {
  type Context,
  defineFunction,
  defineTrigger,
  type RequeueResult,
  type Step,
} from "../../shared/runtime/function.ts";
import { defineField } from "../../shared/runtime/watch.ts";
import { bindingWatch, rulesField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, endpointField, unavailableField } from "../../shared/runtime/watches/clusters.ts";
import { generationField, terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { getMemberObjectWorkRef, memberContentField, memberWatch } from "../../shared/runtime/watches/members.ts";
import { inactiveField, legacyMarkerField, workWatch } from "../../shared/runtime/watches/works.ts";
import { applyWork } from "./apply.ts";
import { enqueueScaleTargets, labelScaleTargets } from "./autoscaler.ts";
import { finalizeAndReport } from "./deletion-status.ts";
import { getOriginal, reconcileBackup } from "./restore.ts";

/** A retained object is neither repaired nor created. Its Work is deleted once the member no longer has it. */
async function reconcileRetainedWork(
  context: Context,
  cluster: Cluster,
  work: Work,
  readAt: number | undefined,
): Promise<RequeueResult | undefined> {
  const member = await context.connectMember(cluster);
  if (!(await readOwnObjects(context, member, work)).some(Boolean)) {
    await context.kube.delete(works, work, { unchanged: true });
    return undefined;
  }
  const isScalingToZero =
    (getRenderedReplicas(context.interpreter, work) === 0 || getJobSpec(getManifests(work)[0]).suspend) &&
    !isApplied(context.interpreter, work);
  return isScalingToZero ? applyWork(context, cluster, work, readAt) : undefined;
}

/** A cached Work is enough to apply, since it is checked again before each write to the member. A deletion is not. */
async function readWork({ ref }: Task, { kube, now }: Context): Promise<{ work: Work | undefined; readAt?: number }> {
  if (kube.isCachedAbsent(works, ref)) return { work: undefined };
  const work = (await kube.findCached(works, ref, "ordered"))?.object;
  if (work && !isTerminating(work) && !getOriginal(work) && !isRetained(work)) return { work };
  const readAt = now();
  return { work: await kube.get(works, ref), readAt };
}

const reconcileWork: Step = async (task, context) => {
  const { work, readAt } = await readWork(task, context);
  if (!work) return;
  if (isTerminating(work)) return finalizeAndReport(task, context, work);
  const original = getOriginal(work);
  if (original) return reconcileBackup(task, context, work, original);
  const cluster = await readWorkCluster(context, work);
  // A cluster's recovery enqueues all of its Works, so no retry is needed.
  if (!cluster || isPull(cluster) || isUnavailable(cluster) || isTerminating(cluster) || isSuspended(work)) return;
  if (getLeavingState(work) === "Deferred") return;
  if (isRetained(work)) return reconcileRetainedWork(context, cluster, work, readAt);
  return applyWork(context, cluster, work, readAt, task.hints?.includes("deleted"));
};

const memberScaleTargetField = defineField("scaleTarget", getScaleTarget);

/** Includes the status, so that a target whose Work is created after the autoscaler's is found. */
const workScaleTargetField = defineField("scaleTarget", (work: Work) => {
  const targets = getManifests(work).flatMap((manifest) => getScaleTarget(manifest) ?? []);
  return targets.length ? [targets, work.status] : undefined;
});

export const dispatchWork = defineFunction({
  name: "dispatch-work",
  summary: "Applies each Work to its Push member, repairs drift, and deletes the member object of a deleted Work",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(workWatch, {
      types: ["added", "modified", "resync"],
      fields: [generationField, terminatingField, legacyMarkerField, inactiveField],
      step: "work",
    }),
    defineTrigger(memberWatch, {
      types: ["modified", "deleted", "resync"],
      fields: [memberContentField],
      step: "work",
      getObjectRef: getMemberObjectWorkRef,
      background: true,
    }),
    defineTrigger(memberWatch, {
      types: ["modified", "deleted"],
      fields: [memberScaleTargetField],
      step: "autoscaler",
      getObjectRef: getMemberObjectWorkRef,
    }),
    defineTrigger(workWatch, { fields: [workScaleTargetField], step: "pull-autoscaler", background: true }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [unavailableField, endpointField, terminatingField],
      step: "sweep",
      getObjectRef: getClusterWorksRef,
    }),
    defineTrigger(clusterWatch, { types: ["added", "deleted"], step: "sweep", getObjectRef: getClusterWorksRef }),
    defineTrigger(bindingWatch, { types: ["modified"], fields: [rulesField], step: "rules", background: true }),
  ],
  cacheWatches: RULE_WATCHES,
  steps: {
    work: reconcileWork,
    autoscaler: enqueueScaleTargets,
    "pull-autoscaler": labelScaleTargets,
    sweep: createWorkFanOut("work", "work"),
    rules: createRulesFanOut("work"),
  },
  getPartition: getWorkPartition,
});
