import { compact, uniq } from "es-toolkit";
import { type Binding, resourceBindings } from "../../shared/api/binding.ts";
import { hasFinalizer } from "../../shared/api/finalizers.ts";
import { UNINTERPRETED } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating, type ObjectRef } from "../../shared/api/meta.ts";
import { buildBindingRef, getDefaultBindingRef } from "../../shared/api/names.ts";
import { hasOtherRules } from "../../shared/domain/bindings/replica-rule.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { listLabelledBindings } from "../../shared/runtime/fan-out/bindings.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import { attachParent, getDependedByLabel, isAttached } from "./attachment.ts";
import { type AttachmentUpdate, isParentCurrent, readDependencyBinding, saveAttachment } from "./dependency-binding.ts";
import { hasInheritedSettings, hasParentSettings } from "./inherit.ts";
import { type AttachmentPlan, EMPTY_PLAN, readAttachmentPlan } from "./plan.ts";
import { getRecordedDependencies, PARENT_FINALIZER, recordDependencies, removeDependencyRecord } from "./record.ts";

/** Bounds the length of the URL that excludes these names. */
const MAX_DERIVED_NAME_COUNT = 20;

/** Returns the stored binding, which is `before` itself if there was nothing to write. */
async function saveParent({ kube }: Context, before: Binding, after: Binding): Promise<Binding> {
  return isSameJson(before, after) ? before : kube.update(resourceBindings, after);
}

function isRedundant({ binding, parent, clusters }: AttachmentUpdate): boolean {
  if (!parent || !clusters) return false;
  return (
    isTerminating(binding) ||
    (attachParent(binding, parent, clusters) === binding && hasParentSettings(binding, parent))
  );
}

/** Writes the dependencies' bindings, and returns whether any may have changed. One failure does not stop the others. */
async function applyPlan(
  context: Context<"distribute">,
  ref: ObjectRef,
  parent: Binding | undefined,
  { desiredAttachments }: AttachmentPlan,
  attachedBindings: readonly Binding[],
): Promise<boolean> {
  const obsoleteAttachments = attachedBindings
    .filter(({ metadata }) => !desiredAttachments.has(metadata.name))
    .map((binding) => ({ binding, clusters: undefined }));
  const updates = [...desiredAttachments.values(), ...obsoleteAttachments]
    .map((attachment) => ({ ...attachment, parentName: ref, parent }))
    .filter((update) => !isRedundant(update));
  await runConcurrently(updates, async (update) => {
    const stored = await saveAttachment(context, update);
    const [remainingParent] = stored.spec.requiredBy ?? [];
    if (!update.clusters && remainingParent && hasInheritedSettings(stored))
      context.enqueue("distribute", buildBindingRef({ ...ref, name: remainingParent.name }));
  });
  return updates.length > 0;
}

/** An unscheduled parent is not written, to avoid a conflict with the scheduler's write. */
function isUnscheduled(parent: Binding): boolean {
  return (
    !parent.spec.clusters?.length && !parent.status?.aggregatedStatus?.length && !hasFinalizer(parent, PARENT_FINALIZER)
  );
}

/**
 * The names come from the parent's record, and from a cached list for any others. The list excludes the former, since a
 * binding's metadata has a label for each parent. Each binding is then read, as a stale one could hide a required write.
 */
async function readAttachedBindings(task: Task, context: Context, parent: Binding | undefined): Promise<Binding[]> {
  const { namespace } = task.ref;
  const derivedNames = (parent ? getRecordedDependencies(parent) : [])
    .slice(0, MAX_DERIVED_NAME_COUNT)
    .flatMap(({ name, ...gvk }) => (name ? getDefaultBindingRef({ ...gvk, namespace, name }).name : []));
  const otherBindings = await listLabelledBindings(task, context, [getDependedByLabel(task.ref)], derivedNames);
  const names = uniq([...derivedNames, ...otherBindings.map(({ metadata }) => metadata.name)]);
  const bindings = await Promise.all(names.map((name) => readDependencyBinding(context.kube, { namespace, name })));
  return compact(bindings).filter((binding) => isAttached(binding, task.ref));
}

/** Adds a parent and its clusters to `spec.requiredBy` of its dependencies' bindings, and removes it from all others. */
export const distributeDependencies: Step<"distribute"> = async (task, context) => {
  const { ref } = task;
  const { kube } = context;
  // This read precedes the targets', so `saveAttachment` reads the parent again before it replaces an entry.
  let parent = await kube.get(resourceBindings, ref, { cache: "ordered" });
  const activeParent = parent?.spec.propagateDeps && !isTerminating(parent) ? parent : undefined;
  if (activeParent && (activeParent.metadata.annotations?.[UNINTERPRETED] || isUnscheduled(activeParent))) return;
  if (activeParent) {
    const { interpreter } = await addKindRules(context, task, activeParent.spec.resource);
    // A later task has the parent's rules, or else the parent is about to change.
    if (hasOtherRules(interpreter, activeParent)) return;
  }
  const attachedBindings = await readAttachedBindings(task, context, parent);
  const plan = activeParent ? await readAttachmentPlan(context, task, activeParent, attachedBindings) : EMPTY_PLAN;

  // The finalizer is added before the first attachment, and removed after the last detachment.
  const { dependencies, isAwaiting } = plan;
  if (parent && dependencies.length)
    parent = await saveParent(context, parent, recordDependencies(parent, dependencies, isAwaiting));
  const hasChanged = await applyPlan(context, ref, parent, plan, attachedBindings);
  if (parent && !dependencies.length && (!activeParent || getRecordedDependencies(parent).length)) {
    parent = await saveParent(context, parent, removeDependencyRecord(parent));
  }

  // No attachment is conditional on the parent, which may have changed since it was read.
  if (hasChanged && activeParent && !(await isParentCurrent(kube, ref, parent))) context.enqueue("distribute", ref);
};
