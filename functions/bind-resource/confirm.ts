import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import type { KubeObject, ObjectRef } from "../../shared/api/meta.ts";
import { getPolicyVersion, POLICY_ANNOTATIONS } from "../../shared/domain/propagation/binding.ts";
import { getClaim, getPolicyId } from "../../shared/domain/propagation/claim-metadata.ts";
import { getRecordedRevision } from "../../shared/domain/propagation/template-revision.ts";
import { createCachedPolicySource, isUsablePolicy } from "../../shared/repositories/policies.ts";
import type { Step } from "../../shared/runtime/function.ts";
import { hasCurrentRules } from "./rules.ts";

export function getBoundTemplateRef({ spec: { resource } }: Binding): ObjectRef {
  const { apiVersion, kind, namespace, name } = resource;
  return { apiVersion, kind, namespace: namespace || undefined, name };
}

function isDerivedFrom(binding: Binding, policy: KubeObject): boolean {
  return (
    getRecordedRevision(binding)?.policy === getPolicyVersion(policy) &&
    getClaim(binding)?.id === getPolicyId(policy) &&
    POLICY_ANNOTATIONS.every((key) => binding.metadata.annotations?.[key] === policy.metadata.annotations?.[key])
  );
}

/**
 * A create has no precondition, so a slow one may complete after the fan-out of a policy change. This checks a
 * new binding against the policy and the rules as of the binding's own event, which normally needs no request.
 */
export const confirmBinding: Step<"bind"> = async (task, context) => {
  const binding = await context.readObject(getBindingType(task.ref.namespace), { cache: "ordered" });
  if (!binding) return;
  const claim = getClaim(binding);
  const policy = claim && (await createCachedPolicySource(context).readByName(claim));
  if (
    !(
      policy &&
      isUsablePolicy(policy) &&
      isDerivedFrom(binding, policy) &&
      (await hasCurrentRules(context, task, binding))
    )
  )
    context.enqueue("bind", getBoundTemplateRef(binding));
};
