import { clamp } from "es-toolkit";
import { getBindingType } from "../../shared/api/binding.ts";
import { isTerminating, type OwnerReference } from "../../shared/api/meta.ts";
import { getTemplateOwner } from "../../shared/domain/bindings/ownership.ts";
import { isBuiltIn } from "../../shared/domain/interpreters/built-in-kinds.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { readInServedVersion } from "../../shared/kube/discovery/served-versions.ts";
import type { Step } from "../../shared/runtime/function.ts";
import { isKindDeleted, preserveData } from "./deleted-kinds.ts";

const MIN_RECHECK_MS = 1000;
const MAX_RECHECK_MS = 5 * 60_000;

/** A deletion that the cache lacks has its event still to come. */
async function isOwnerCached(kube: KubeClient, owner: OwnerReference, namespace: string | undefined): Promise<boolean> {
  const type = await resolveServedType(kube, owner);
  const cached = type && (await kube.findCached(type, { namespace, name: owner.name }, "ordered"));
  return cached?.object?.metadata.uid === owner.uid;
}

/** Deletes a binding whose template is deleted, alone or with its CRD, or is another object of the same name. */
export const collectBinding: Step = async (task, context) => {
  const { kube } = context;
  const { namespace } = task.ref;
  const bindingType = getBindingType(namespace);
  const binding = await context.readObject(bindingType, { cache: "ordered" });
  const owner = binding && !isTerminating(binding) ? getTemplateOwner(binding) : undefined;
  if (!binding || !owner) return;
  if (await isOwnerCached(kube, owner, namespace)) return;
  const found = await readInServedVersion(kube, owner, { namespace, name: owner.name });
  if (found && (found.type.namespaced !== bindingType.namespaced || found.object?.metadata.uid === owner.uid)) return;
  // A built-in kind that is disabled keeps its objects in etcd.
  if (!found && isBuiltIn(owner)) return;
  if (!isBuiltIn(owner) && !found?.object) {
    const isDeleted = await isKindDeleted(kube, owner, found?.type);
    if (!isDeleted && !found) {
      await context.recordWarning(
        binding,
        "KindNotServed",
        `no API version serves ${owner.kind}, so the Works stay as they are`,
      );
      // No watch runs for the kind, so nothing else would notice the CRD's deletion.
      return { at: context.now() + clamp((context.now() - task.observedAt) / 2, MIN_RECHECK_MS, MAX_RECHECK_MS) };
    }
    if (isDeleted) await preserveData(task, context, binding);
  }
  await kube.delete(bindingType, binding, { unchanged: true });
};
