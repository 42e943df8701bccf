import * as z from "zod";
import { getBindingType } from "../../shared/api/binding.ts";
import { getRef, isTerminating, type ObjectRef } from "../../shared/api/meta.ts";
import { buildNameSelector, getBindingId, getDefaultWorkName, getWorkBindingRef } from "../../shared/api/names.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import { works } from "../../shared/api/work.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { deleteWork } from "../../shared/repositories/delete-work.ts";
import { readWorkCluster } from "../../shared/repositories/member-objects.ts";
import { listFanOutPage, selectSmallResult } from "../../shared/runtime/fan-out/pages.ts";
import { type Context, defineStep, type Step } from "../../shared/runtime/function.ts";

/** A binding's deletion that the cache lacks has its event still to come. */
async function isOwnerCached(kube: KubeClient, ref: ObjectRef): Promise<boolean> {
  const work = (await kube.findCached(omitSchema(works), ref, "ordered"))?.object;
  const owner = work && getWorkBindingRef(work);
  const binding =
    owner && (await kube.findCached(omitSchema(getBindingType(owner.namespace)), owner, "ordered"))?.object;
  return work !== undefined && binding !== undefined && getBindingId(binding) === getBindingId(work);
}

/** Deletes a Work whose binding is deleted, or is another binding of the same name. */
export const collectWork: Step = async ({ ref }, context) => {
  const { kube } = context;
  if (await isOwnerCached(kube, ref)) return;
  const work = await kube.getSalvaged(works, ref);
  if (!work || isTerminating(work)) return;
  const [id, owner] = [getBindingId(work), getWorkBindingRef(work)];
  if (!id || !owner) return;
  const binding = await kube.get(omitSchema(getBindingType(owner.namespace)), owner);
  // A binding without an ID label may still be the owner.
  if (binding && (getBindingId(binding) ?? id) === id) return;
  await deleteWork(context, work, {
    cluster: await readWorkCluster(context, work),
    reason: "OwnerDeleted",
    unchanged: true,
  });
};

/** Queues the Works of a deleted binding, which are all named `workName`. */
export const enqueueWorksByName = defineStep({
  payloadSchema: z.object({ workName: z.string() }),
  // `ref` was the binding's template or, if the binding's name is hashed, the binding.
  migrateTask({ ref, ...task }) {
    const isBinding = ref.apiVersion === getBindingType(ref.namespace).apiVersion;
    return { ...task, ref, payload: { workName: isBinding ? ref.name : getDefaultWorkName(ref) } };
  },
  async run(task, context: Context<"collect-work">, { workName }) {
    const fieldSelector = buildNameSelector(workName);
    for (const work of await selectSmallResult(task, context, works, { fieldSelector })) {
      if (!isTerminating(work)) context.enqueue("collect-work", getRef(work));
    }
  },
});

/** Only for queued tasks of release 0.1.0. `task.ref` is the binding of a new Work. */
export const checkBindingOfWork: Step<"collect-work"> = async (task, context) => {
  const { ref } = task;
  if (await context.kube.get(omitSchema(getBindingType(ref.namespace)), ref)) return;
  for (const work of await listFanOutPage(task, context, works, { metadataOnly: true })) {
    if (isSameJson(getWorkBindingRef(work), ref)) context.enqueue("collect-work", getRef(work));
  }
};
