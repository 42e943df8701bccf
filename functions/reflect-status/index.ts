import { clusters } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { parseExecutionNamespace } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import { getManifests } from "../../shared/domain/bindings/works.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { getWorkPartition } from "../../shared/repositories/member-objects.ts";
import { readWorkStatus } from "../../shared/repositories/work-status.ts";
import { createRulesFanOut, createWorkFanOut, getClusterWorksRef } from "../../shared/runtime/fan-out/works.ts";
import { type Context, defineFunction, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { bindingWatch, rulesField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, unavailableField } from "../../shared/runtime/watches/clusters.ts";
import { generationField, statusField } from "../../shared/runtime/watches/common-fields.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { getMemberObjectWorkRef, memberContentField, memberWatch } from "../../shared/runtime/watches/members.ts";
import { autoscalerField, legacyMarkerField, suspendedField, workWatch } from "../../shared/runtime/watches/works.ts";
import { reportApplyFailure } from "./apply-failure.ts";
import { appliedDigestsField, failedField, restoredField } from "./watched-fields.ts";

/** The member object is never deleted: the control plane may have been restored from a backup that predates it. */
async function reportOrphan({ ref, hints }: Task, context: Context): Promise<undefined> {
  if (!hints?.includes("resync") || !hints.includes("content") || hints.includes("deleted")) return;
  const message = `a managed object on the member names the Work ${ref.name}, which does not exist on this control plane; it is left running`;
  context.log.warn(message);
  const cluster = (await context.readCollection(clusters)).find(parseExecutionNamespace(ref.namespace) ?? "");
  if (cluster) await context.recordWarning(cluster, "OrphanedCopy", message);
}

/** Whether the cache shows that the Work is gone. A live member object's event may be ahead of its Work's. */
function isWorkDeleted({ ref, hints }: Task, { kube }: Context): boolean {
  if (!hints || hints.includes("added") || hints.includes("resync")) return false;
  const hasMemberChanged = [memberContentField, statusField].some(({ name }) => hints.includes(name));
  if (hasMemberChanged && !hints.includes("deleted")) return false;
  return kube.isCachedAbsent(works, ref);
}

const reflectWorkStatus: Step = async (task, context) => {
  if (isWorkDeleted(task, context)) return;
  // A resync reports a missing Work, and no conditional write would verify that.
  const work = await context.readObject(works, { cache: task.hints?.includes("resync") ? "ordered" : "target" });
  if (!work) return reportOrphan(task, context);
  if (isTerminating(work)) return;
  await reportApplyFailure(context, work);
  const [manifest] = getManifests(work);
  const status = await readWorkStatus(manifest ? await addKindRules(context, task, manifest) : context, work);
  if (!isSameJson(status, work.status)) await context.kube.updateStatus(works, work, status);
};

const background = true;

export const reflectStatus = defineFunction({
  name: "reflect-status",
  summary: "Records on each Work whether it is applied, and its member object's status and health",
  replaces: "karmada-controller-manager",
  // A new member object's first status arrives in this time, and is then written together with `Applied`.
  debounceMs: 500,
  triggers: [
    defineTrigger(memberWatch, {
      extraFields: [memberContentField, statusField],
      step: "work",
      getObjectRef: getMemberObjectWorkRef,
      background,
    }),
    defineTrigger(workWatch, {
      types: ["modified", "resync"],
      fields: [generationField, legacyMarkerField, appliedDigestsField, autoscalerField, failedField],
      step: "work",
      background,
    }),
    defineTrigger(workWatch, {
      types: ["added"],
      fields: [suspendedField, legacyMarkerField, restoredField],
      step: "work",
      background,
    }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [unavailableField],
      step: "sweep",
      getObjectRef: getClusterWorksRef,
      background,
    }),
    defineTrigger(bindingWatch, { types: ["modified"], fields: [rulesField], step: "rules", background }),
  ],
  cacheWatches: RULE_WATCHES,
  steps: { work: reflectWorkStatus, sweep: createWorkFanOut("work", "work"), rules: createRulesFanOut("work") },
  getPartition: getWorkPartition,
});
