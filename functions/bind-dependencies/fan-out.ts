import { LRUCache } from "lru-cache";
import { resourceBindings } from "../../shared/api/binding.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef } from "../../shared/api/meta.ts";
import { buildBindingRef } from "../../shared/api/names.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { salvageObject } from "../../shared/kube/salvage.ts";
import { listLabelledBindings } from "../../shared/runtime/fan-out/bindings.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import { AWAITING_LABEL, getRecordedDependencies, getRequiresLabel } from "./record.ts";

/** Enqueues the parents that have all of `labelKeys`, and a recorded dependency that can match `task.ref`. */
async function enqueueLabelledParents(
  task: Task,
  context: Context<"distribute">,
  labelKeys: [string, ...string[]],
): Promise<undefined> {
  const { ref } = task;
  for (const parent of await listLabelledBindings(task, context, labelKeys)) {
    const isMatch = getRecordedDependencies(parent).some(
      ({ kind, name }) => kind === ref.kind && (!name || ref.name === "*" || name === ref.name),
    );
    if (isMatch) context.enqueue("distribute", getRef(parent));
  }
}

/** The objects of one list by the relay have the same `observedAt`, and SQS does not merge their tasks. */
const handledLists = new WeakMap<KubeClient, LRUCache<string, true>>();

/**
 * `task.ref` is an object that parents may be waiting for or, with the name `*`, any object of its kind in a namespace.
 */
export const enqueueAwaitingParents: Step<"distribute"> = async (task, context) => {
  const { ref, observedAt, isRetry } = task;
  if (ref.name !== "*") return enqueueLabelledParents(task, context, [getRequiresLabel(ref), AWAITING_LABEL]);
  const listKey = `${ref.namespace} ${ref.kind} ${observedAt}`;
  const listKeys = handledLists.getOrInsertComputed(context.kube, () => new LRUCache({ max: 100 }));
  // The output of a retried task may not have been sent.
  if (listKeys.has(listKey) && !isRetry) return;
  await enqueueLabelledParents(task, context, [AWAITING_LABEL]);
  listKeys.set(listKey, true);
};

/** `task.ref` is an object that parents may name or, under a custom rule, select by its labels. */
export const enqueueRecordedParents: Step<"distribute"> = async (task, context) => {
  const { ref } = task;
  const dependencies = context.interpreter.hasCustomRules() ? [ref, { kind: ref.kind }] : [ref];
  for (const labelKey of new Set(dependencies.map(getRequiresLabel)))
    await enqueueLabelledParents(task, context, [labelKey]);
};

/** `task.ref` is a dependency's binding, which may list a deleted parent. */
export const enqueueAttachedParents: Step<"distribute"> = async (task, context) => {
  const binding = task.object
    ? salvageObject(resourceBindings, task.object)
    : await context.kube.getSalvaged(resourceBindings, task.ref);
  for (const { name } of binding?.spec.requiredBy ?? [])
    context.enqueue("distribute", buildBindingRef({ namespace: task.ref.namespace, name }));
};
