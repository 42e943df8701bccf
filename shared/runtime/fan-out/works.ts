import { getBindingType } from "../../api/binding.ts";
import type { Change } from "../../api/messages/change.ts";
import type { Task } from "../../api/messages/task.ts";
import { getRef, type ObjectRef } from "../../api/meta.ts";
import { getExecutionNamespace, getWorkBindingRef } from "../../api/names.ts";
import { works } from "../../api/work.ts";
import { MAX_CACHE_AGE_MS } from "../../repositories/collection-cache.ts";
import { listBindingWorks } from "../../repositories/works.ts";
import { buildCollectionRef, type Step } from "../function.ts";
import { listFanOutPage } from "./pages.ts";

/** The collection ref of the changed cluster's Works. */
export function getClusterWorksRef({ ref }: Change): ObjectRef {
  return buildCollectionRef(works, getExecutionNamespace(ref.name));
}

/** For a fan-out whose tasks need not see what other clients wrote just before its event. */
export const UNORDERED = { changedAt: 0 };

/** A step that pages through a cluster's Works, and queues `step` for each Work or for its binding. */
export function createWorkFanOut<const Name extends string>(
  step: Name,
  target: "work" | "binding",
  options?: Pick<Task, "changedAt">,
): Step<NoInfer<Name>> {
  return async (task, context) => {
    for (const work of await listFanOutPage(task, context, works, {
      namespace: task.ref.namespace,
      metadataOnly: true,
    })) {
      const ref = target === "work" ? getRef(work) : getWorkBindingRef(work);
      if (ref) context.enqueue(step, ref, options);
    }
    return undefined;
  };
}

/** After this time, no task can still be running with the rules from before a change. */
const RULES_RECHECK_MS = MAX_CACHE_AGE_MS + 5000;

/**
 * A step for a binding whose kind has other rules, which queues `step` for each of its Works. It runs twice, since a task
 * of an earlier event may write last, with the previous rules.
 */
export function createRulesFanOut<const Name extends string>(step: Name): Step<NoInfer<Name>> {
  return async (task, context) => {
    const binding = await context.readObject(getBindingType(task.ref.namespace), { cache: "ordered" });
    if (!binding) return undefined;
    for (const work of await listBindingWorks(context, task, binding)) context.enqueue(step, getRef(work));
    const recheckAt = task.observedAt + RULES_RECHECK_MS;
    return context.now() < recheckAt ? { at: recheckAt } : undefined;
  };
}
