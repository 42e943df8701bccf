import type { Binding } from "../../api/binding.ts";
import { HASHED_BINDING_NAME } from "../../api/keys.ts";
import { getRef, isTerminating, type KubeObject } from "../../api/meta.ts";
import { getDefaultBindingRef } from "../../api/names.ts";
import { setAnnotation } from "../../api/records.ts";
import { getNameConflict, getTemplateOwner, hasOtherOwner } from "../bindings/ownership.ts";
import { type BindInputs, setBindingName } from "./binding.ts";
import { type BindingUpdate, computeBindingUpdate, type PolicyMatch } from "./binding-update.ts";

/** A template's binding, or the name to create it under. */
export interface BindingLookup {
  name: string;
  /** Belongs to another template only if both of the template's binding names are taken. */
  binding: Binding | undefined;
}

/** The result of a `BindingLookup`, checked against the template. */
export interface BindTarget {
  name: string;
  /** The stored binding, if it is the template's own and is not being deleted. */
  binding?: Binding;
  /** Why no binding is written. The deletion of a `Terminating` or `OtherOwner` binding triggers the next attempt. */
  blocker?: { code: "NameConflict"; message: string } | { code: "Terminating" | "OtherOwner" | "Orphaned" };
}

export function resolveBindTarget(template: KubeObject, { name, binding }: BindingLookup): BindTarget {
  if (!binding) return { name };
  const message = getNameConflict(getRef(template), binding);
  if (message) return { name, blocker: { code: "NameConflict", message } };
  if (isTerminating(binding)) return { name, blocker: { code: "Terminating" } };
  // A template that `plan` has read from a file may have no UID to compare.
  if (template.metadata.uid && hasOtherOwner(binding, template)) return { name, blocker: { code: "OtherOwner" } };
  const isOrphaned = isTerminating(template) && !getTemplateOwner(binding);
  return { name, binding, blocker: isOrphaned ? { code: "Orphaned" } : undefined };
}

/** What `bind-resource` writes for a template, and what `plan` predicts. */
export function resolveBindingUpdate(
  inputs: BindInputs,
  policyMatch: PolicyMatch,
  template: KubeObject,
  { name, binding, blocker }: BindTarget,
): BindingUpdate {
  const update = computeBindingUpdate(inputs, policyMatch, template, binding);
  if (blocker) return { ...update, buildBinding: () => undefined };
  const isHashed =
    name !== getDefaultBindingRef(getRef(template)).name && Boolean(binding ?? update.buildBinding(template));
  return {
    template: setAnnotation(update.template, HASHED_BINDING_NAME, isHashed ? name : undefined),
    buildBinding(stored) {
      const nextBinding = update.buildBinding(stored);
      return nextBinding && setBindingName(nextBinding, name);
    },
  };
}
