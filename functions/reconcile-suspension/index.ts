import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { getBindingId, getWorkCluster } from "../../shared/api/names.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { hasLegacyMarker, isDispatchSuspended } from "../../shared/domain/bindings/suspension.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import { defineFunction, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { defineField } from "../../shared/runtime/watch.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import { legacyMarkerField, suspendedField, workWatch } from "../../shared/runtime/watches/works.ts";

function hasOutdatedFlag(binding: Binding, work: Work): boolean {
  const shouldSuspend = isDispatchSuspended(binding, getWorkCluster(work)) || hasLegacyMarker(work);
  return !isTerminating(work) && shouldSuspend !== (work.spec.suspendDispatching ?? false);
}

/** Updates every Work that the binding owns, including those on former targets. */
const syncSuspension: Step = async (task, context) => {
  const type = getBindingType(task.ref.namespace);
  const taskBinding = await context.readObject(type, { cache: "ordered" });
  const ownedWorks = taskBinding ? await listBindingWorks(context, task, taskBinding) : [];
  if (!taskBinding || !ownedWorks.some((work) => hasOutdatedFlag(taskBinding, work))) return;
  // The source is read after its targets, so that a slow invocation cannot revert a newer suspension.
  const binding = await context.kube.get(type, task.ref);
  if (!binding || getBindingId(binding) !== getBindingId(taskBinding)) return;
  const outdatedWorks = ownedWorks.filter((work) => hasOutdatedFlag(binding, work));
  await runConcurrently(outdatedWorks, (work) =>
    context.kube.update(works, { ...work, spec: { ...work.spec, suspendDispatching: !work.spec.suspendDispatching } }),
  );
};

/** The marker is kept, as old releases of karmada-agent ignore `spec.suspendDispatching`. */
const migrateMarker: Step = async (_task, context) => {
  const work = await context.readObject(works);
  if (!work || !hasLegacyMarker(work) || work.spec.suspendDispatching) return;
  await context.kube.update(works, { ...work, spec: { ...work.spec, suspendDispatching: true } });
};

const suspensionField = defineField("suspension", ({ spec }: Binding) => spec.suspension);

export const reconcileSuspension = defineFunction({
  name: "reconcile-suspension",
  summary: "Copies a binding's suspension to its Works, and converts Karmada's legacy suspension label",
  triggers: [
    defineTrigger(bindingWatch, { types: ["added", "modified", "resync"], fields: [suspensionField], step: "binding" }),
    defineTrigger(workWatch, { types: ["added", "modified", "resync"], fields: [legacyMarkerField], step: "marker" }),
    defineTrigger(workWatch, { types: ["modified"], fields: [suspendedField], step: "marker" }),
    defineTrigger(workWatch, {
      types: ["modified", "resync"],
      fields: [suspendedField, legacyMarkerField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
    defineTrigger(workWatch, {
      types: ["added"],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
  ],
  steps: { binding: syncSuspension, marker: migrateMarker },
});
