import { type Binding, bindingTypes, clusterResourceBindings, resourceBindings } from "../../api/binding.ts";
import type { Task } from "../../api/messages/task.ts";
import { getRef, type KubeObject } from "../../api/meta.ts";
import { buildCollectionRef, type Context, type Step, type Trigger } from "../function.ts";
import { getLabelIndexKey } from "../watches/bindings.ts";
import { listFanOutPage, selectSmallResult } from "./pages.ts";

/** One trigger for each binding kind, whose task's `ref` names that kind's whole collection. */
export function defineBindingFanOutTriggers<Name extends string, Payload>(
  trigger: Trigger<Name, Payload>,
): Trigger<Name, Payload>[] {
  return bindingTypes.map((type) => ({ ...trigger, getObjectRef: () => buildCollectionRef(type) }));
}

/** A step that pages through the bindings of `task.ref`'s kind and namespace, and enqueues `step` for each match. */
export function createBindingFanOut<const Name extends string>(
  step: Name,
  createFilter: (context: Context) => Promise<(binding: Binding) => boolean> | ((binding: Binding) => boolean),
): Step<NoInfer<Name>> {
  return async (task, context) => {
    const type = task.ref.kind === resourceBindings.kind ? resourceBindings : clusterResourceBindings;
    const isMatch = await createFilter(context);
    for (const binding of await listFanOutPage(task, context, type, {
      namespace: task.ref.namespace,
      skipMalformed: true,
    })) {
      if (!isMatch(binding)) continue;
      context.enqueue(step, getRef(binding), { object: binding });
    }
    return undefined;
  };
}

/**
 * The bindings in the namespace of `task.ref` that have all of `labelKeys`, no older than `task.marks`. The first key
 * should be the rarest. Only their metadata may be used.
 */
export async function listLabelledBindings(
  task: Task,
  context: Context,
  labelKeys: readonly [string, ...string[]],
  excludedNames: readonly string[] = [],
): Promise<KubeObject[]> {
  const { namespace } = task.ref;
  const indexKey = getLabelIndexKey(namespace, labelKeys[0]);
  const cached = indexKey && (await context.kube.listCached(resourceBindings, indexKey));
  if (cached) {
    return cached.filter(
      ({ metadata: { name, labels = {} } }) => !excludedNames.includes(name) && labelKeys.every((key) => key in labels),
    );
  }
  const fieldSelector = excludedNames.map((name) => `metadata.name!=${name}`).join(",") || undefined;
  return selectSmallResult(task, context, resourceBindings, {
    namespace,
    labelSelector: labelKeys.join(),
    fieldSelector,
  });
}
