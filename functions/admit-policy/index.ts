import { clusterOverridePolicies, overridePolicies, type PropagationPolicy } from "../../shared/api/policies.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { clusterRolloutPolicies, rolloutPolicies } from "../../shared/api/rollout-policies.ts";
import { getPolicyError } from "../../shared/domain/admission/policies.ts";
import { getPolicyIdLabel } from "../../shared/domain/propagation/claim-metadata.ts";
import { defineFunction, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { defineField } from "../../shared/runtime/watch.ts";
import { terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import {
  overrideGenerationField,
  overridePolicyWatch,
  policySpecField,
  propagationPolicyWatch,
} from "../../shared/runtime/watches/policies.ts";
import { rolloutPolicyWatch } from "../../shared/runtime/watches/rollouts.ts";
import { admitPropagationPolicy } from "./propagation-policy.ts";
import { type Policy, reportSelectorError } from "./selector-errors.ts";

function createPolicyCheck(namespacedType: ResourceType<Policy>, clusterType: ResourceType<Policy>): Step {
  return async (task, context) => {
    const type = task.ref.namespace ? namespacedType : clusterType;
    const policy = await context.readObject(type);
    if (!policy) return;
    const validationError = getPolicyError(policy);
    if (validationError) return void (await context.recordWarning(policy, "InvalidPolicy", validationError));
    return reportSelectorError(task, context, type, policy);
  };
}

const changeTypes = ["added", "modified", "resync"] as const;

const admissionField = defineField("admission", ({ metadata }: PropagationPolicy) => [
  metadata.labels?.[getPolicyIdLabel(metadata.namespace)],
  metadata.finalizers,
]);

export const admitPolicy = defineFunction({
  name: "admit-policy",
  summary: "Adds each policy's ID and finalizer, and reports those that are invalid or can select nothing",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(propagationPolicyWatch, {
      types: changeTypes,
      extraFields: [policySpecField, terminatingField, admissionField],
      step: "admit",
    }),
    defineTrigger(overridePolicyWatch, {
      types: changeTypes,
      extraFields: [overrideGenerationField],
      step: "check-overrides",
    }),
    defineTrigger(rolloutPolicyWatch, {
      types: changeTypes,
      extraFields: [overrideGenerationField],
      step: "check-rollouts",
    }),
  ],
  steps: {
    admit: admitPropagationPolicy,
    "check-overrides": createPolicyCheck(overridePolicies, clusterOverridePolicies),
    "check-rollouts": createPolicyCheck(rolloutPolicies, clusterRolloutPolicies),
  },
});
