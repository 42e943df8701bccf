import { getGroupKind, type KubeObject } from "../../api/meta.ts";
import {
  clusterOverridePolicies,
  clusterPropagationPolicies,
  clusterTaintPolicies,
  type OverridePolicy,
  overridePolicies,
  propagationPolicies,
} from "../../api/policies.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import { rolloutPolicyTypes } from "../../api/rollout-policies.ts";
import { getTaintPolicyError } from "../clusters/taint-policies.ts";
import { getOverridePolicyError } from "../overrides/index.ts";
import { getPropagationPolicyError } from "./propagation-policy.ts";
import { getRolloutPolicyError } from "./rollout-policy.ts";

const PROPAGATION_POLICY_TYPES: readonly ResourceType[] = [propagationPolicies, clusterPropagationPolicies];
const OVERRIDE_POLICY_TYPES: readonly ResourceType[] = [overridePolicies, clusterOverridePolicies];
export const POLICY_TYPES: readonly ResourceType[] = [
  ...PROPAGATION_POLICY_TYPES,
  ...OVERRIDE_POLICY_TYPES,
  clusterTaintPolicies,
  ...rolloutPolicyTypes,
];

/** The first validation error of a policy of any kind, as `field: error`. Undefined if `object` is valid or another kind. */
export function getPolicyError(object: KubeObject): string | undefined {
  const type = POLICY_TYPES.find((policyType) => getGroupKind(policyType) === getGroupKind(object));
  if (type === clusterTaintPolicies) return getTaintPolicyError(object);
  if (rolloutPolicyTypes.some((rolloutType) => rolloutType === type)) return getRolloutPolicyError(object);
  if (type && PROPAGATION_POLICY_TYPES.includes(type)) return getPropagationPolicyError(object);
  return type && OVERRIDE_POLICY_TYPES.includes(type) ? getOverridePolicyError(object as OverridePolicy) : undefined;
}
