import type { KubeObject } from "../../api/meta.ts";
import { type RolloutPolicy, rolloutPolicies } from "../../api/rollout-policies.ts";
import { getStrictSchemaError } from "../../api/unknown-fields.ts";
import { parseDuration } from "../../text/duration.ts";
import { type ValidationErrors, validateAffinity } from "./placement.ts";
import { validateResourceSelectors } from "./propagation-policy.ts";

const STAGE_NAME = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/;
const PERCENTAGE = /^([1-9]\d?|100)%$/;

function* validatePolicy(policy: RolloutPolicy): ValidationErrors {
  const { stages, progressDeadline } = policy.spec;
  yield* validateResourceSelectors(policy);
  if (progressDeadline !== undefined && !parseDuration(progressDeadline))
    yield "spec.progressDeadline: expected a duration above 0, such as 10m";
  for (const [index, { name, clusterAffinity, soakDuration = "0", maxConcurrency = 1 }] of stages.entries()) {
    const path = `spec.stages[${index}]`;
    if (!STAGE_NAME.test(name)) yield `${path}.name: expected lower-case letters, digits and hyphens`;
    if (stages.findIndex((stage) => stage.name === name) < index) yield `${path}.name: ${name} is used twice`;
    yield* validateAffinity(`${path}.clusterAffinity`, clusterAffinity);
    if (!clusterAffinity && index < stages.length - 1)
      yield `${path}.clusterAffinity: is required, since the later stages would have no clusters`;
    if (parseDuration(soakDuration) === undefined) yield `${path}.soakDuration: expected a duration such as 10m`;
    const isCount = Number.isInteger(maxConcurrency) && Number(maxConcurrency) > 0;
    if (!isCount && !PERCENTAGE.test(String(maxConcurrency)))
      yield `${path}.maxConcurrency: expected a count above 0, or a percentage from 1% to 100%`;
  }
}

const cachedErrors = new WeakMap<KubeObject, string | undefined>();

/** The first validation error, as `field: error`. `policy` need not satisfy the schema. */
export function getRolloutPolicyError(policy: KubeObject): string | undefined {
  return cachedErrors.getOrInsertComputed(
    policy,
    () => getStrictSchemaError(rolloutPolicies, policy) ?? validatePolicy(policy as RolloutPolicy).next().value,
  );
}
