import type { Binding } from "../../api/binding.ts";
import { APPLIED_PLACEMENT, INTERNAL_OBJECT } from "../../api/keys.ts";
import { isTerminating, type KubeObject } from "../../api/meta.ts";
import type { PropagationPolicy } from "../../api/policies.ts";
import { setAnnotation } from "../../api/records.ts";
import { getTemplateOwner } from "../bindings/ownership.ts";
import {
  applyTemplateEdits,
  type BindInputs,
  buildDesiredBinding,
  copyReclaimPolicy,
  recordRulesRevision,
} from "./binding.ts";
import { awaitedEdit, getClaim, isClaimedBy, setClaim } from "./claim-metadata.ts";
import { ensureDigestKey } from "./digest-key.ts";
import { isAwaitingEdit } from "./lazy.ts";
import { setSpecFields } from "./spec-fields.ts";
import { computeUserDigest, removeUnkeyedDigests } from "./template-revision.ts";

/** The result of matching a template against the policies. */
export type PolicyMatch =
  | { type: "governed"; policy: PropagationPolicy }
  /** Its policy needs an override policy that does not exist yet. */
  | { type: "waiting"; policy: PropagationPolicy; override: string }
  /** Its policy is invalid, so the binding keeps the last valid policy fields. */
  | { type: "frozen"; policy: KubeObject }
  /** Its policy selects the same object in another API version. */
  | { type: "alias"; apiVersion: string }
  /** `internalObject` describes the template if only a selector with `name` can match it. */
  | { type: "unmatched"; internalObject?: string }
  | { type: "skipped" };

/** The desired state of a template and its binding. */
export interface BindingUpdate {
  template: KubeObject;
  /** Takes the template as stored after the write, since claiming changes its resourceVersion and generation. */
  buildBinding(stored: KubeObject): Binding | undefined;
}

const clearAwaitedEdit = (template: KubeObject): KubeObject => awaitedEdit.write(template, undefined);

function claimTemplate({ newDigestKey }: BindInputs, template: KubeObject, policy: KubeObject): KubeObject {
  return ensureDigestKey(setClaim(template, policy), newDigestKey);
}

function updateDependencyBinding(
  inputs: BindInputs,
  template: KubeObject,
  binding: Binding | undefined,
): Binding | undefined {
  return binding?.spec.requiredBy?.length ? applyTemplateEdits(inputs, template, binding) : binding;
}

function buildUnclaimUpdate(inputs: BindInputs, template: KubeObject, binding: Binding | undefined): BindingUpdate {
  const unclaimed = binding && getClaim(binding) ? setClaim(binding, undefined) : binding;
  return {
    template: clearAwaitedEdit(setClaim(template, undefined)),
    buildBinding: (stored) => updateDependencyBinding(inputs, stored, unclaimed),
  };
}

/**
 * Removes the targets that a policy assigned to an internal object, so that its member objects are retained and can be
 * pruned. A manually created binding has no owner, and is not changed.
 */
function removeTargets(binding: Binding, internalObject: string): Binding {
  if (!binding.spec.placement || !getTemplateOwner(binding)) return binding;
  const unscheduled = setSpecFields(binding, { placement: undefined, clusters: undefined });
  // Without APPLIED_PLACEMENT, it is scheduled again if the same placement returns.
  return setAnnotation(setAnnotation(unscheduled, APPLIED_PLACEMENT, undefined), INTERNAL_OBJECT, internalObject);
}

/** A Lazy policy changes only the claim. A binding without `placement` remains unclaimed, or it would be scheduled. */
function buildLazyUpdate(
  inputs: BindInputs,
  template: KubeObject,
  binding: Binding | undefined,
  policy: PropagationPolicy,
): BindingUpdate {
  const claimed = claimTemplate(inputs, template, policy);
  if (!binding)
    return {
      template: awaitedEdit.write(claimed, { content: computeUserDigest(claimed) }),
      buildBinding: () => undefined,
    };
  const nextBinding = binding.spec.placement ? setClaim(binding, policy) : binding;
  return { template: claimed, buildBinding: (stored) => applyTemplateEdits(inputs, stored, nextBinding) };
}

export function computeBindingUpdate(
  inputs: BindInputs,
  policyMatch: PolicyMatch,
  template: KubeObject,
  existing: Binding | undefined,
): BindingUpdate {
  const copied = existing && copyReclaimPolicy(removeUnkeyedDigests(existing, template), template);
  // The interpreter has the scale subresource of the template's API version only.
  const binding =
    copied?.spec.resource.apiVersion === template.apiVersion ? recordRulesRevision(inputs.interpreter, copied) : copied;
  switch (policyMatch.type) {
    case "alias":
      return { template, buildBinding: () => existing };
    case "skipped":
      return { template, buildBinding: (stored) => updateDependencyBinding(inputs, stored, binding) };
    case "unmatched": {
      const { internalObject } = policyMatch;
      return buildUnclaimUpdate(
        inputs,
        template,
        binding && internalObject ? removeTargets(binding, internalObject) : binding,
      );
    }
    case "waiting":
      if (!isClaimedBy(template, policyMatch.policy.metadata)) return buildUnclaimUpdate(inputs, template, binding);
      return { template, buildBinding: () => binding };
    case "frozen":
      return {
        template: claimTemplate(inputs, template, policyMatch.policy),
        buildBinding: (stored) => binding && applyTemplateEdits(inputs, stored, binding),
      };
    case "governed": {
      const { policy } = policyMatch;
      if (isAwaitingEdit(inputs.interpreter, template, policy, binding))
        return buildLazyUpdate(inputs, template, binding, policy);
      return {
        template: clearAwaitedEdit(claimTemplate(inputs, template, policy)),
        buildBinding(stored) {
          if (binding)
            return buildDesiredBinding(inputs, stored, policy, setAnnotation(binding, INTERNAL_OBJECT, undefined));
          return isTerminating(stored) ? undefined : buildDesiredBinding(inputs, stored, policy);
        },
      };
    }
  }
}
