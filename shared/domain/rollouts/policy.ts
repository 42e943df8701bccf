import { partition } from "es-toolkit";
import * as z from "zod";
import { isTerminating, type KubeObject } from "../../api/meta.ts";
import { resourceSelectorSchema, type SelectingPolicy } from "../../api/policies.ts";
import type { RolloutPolicy, RolloutStrategy } from "../../api/rollout-policies.ts";
import { findUnknownField } from "../../api/unknown-fields.ts";
import { getPathValue } from "../../json/tree.ts";
import { validateResourceSelectors } from "../admission/propagation-policy.ts";
import { getRolloutPolicyError } from "../admission/rollout-policy.ts";
import { listCandidates } from "../propagation/policy-ranking.ts";

/** The policies of one kind. */
interface PolicyCollection {
  items: readonly RolloutPolicy[];
  malformed: readonly { object: KubeObject }[];
}

type PolicySelection = SelectingPolicy & { policy: RolloutPolicy; hasValidSelectors: boolean };

const selectorsSchema = z.array(resourceSelectorSchema).min(1);
const cachedSelections = new WeakMap<PolicyCollection, [ranked: PolicySelection[], unranked: PolicySelection[]]>();

/** The fields that rank `policy`, which need not satisfy the schema. Unparsable selectors become an empty list. */
function parseSelection(policy: KubeObject): PolicySelection {
  const selectors = getPathValue(policy, ["spec", "resourceSelectors"]);
  const resourceSelectors = selectorsSchema.safeParse(selectors).data ?? [];
  const priority = z.int().safeParse(getPathValue(policy, ["spec", "priority"])).data;
  const selection = { ...policy, spec: { resourceSelectors, priority } };
  const hasValidSelectors =
    resourceSelectors.length > 0 &&
    !findUnknownField(selectorsSchema, selectors) &&
    !validateResourceSelectors(selection).next().value;
  return { ...selection, policy: policy as RolloutPolicy, hasValidSelectors };
}

function isInSelectorScope({ metadata, spec: { resourceSelectors } }: SelectingPolicy, template: KubeObject): boolean {
  if (metadata.namespace && metadata.namespace !== template.metadata.namespace) return false;
  return resourceSelectors.length === 0 || resourceSelectors.some(({ kind }) => !kind || kind === template.kind);
}

/**
 * An invalid policy can win, and then blocks the rollout: ignoring it would send an edit to every cluster at once. One with
 * invalid selectors cannot be ranked, so it wins every template in its scope of the kinds that it names.
 */
export function findRolloutPolicy(template: KubeObject, collection: PolicyCollection): RolloutPolicy | undefined {
  const [ranked, unranked] = cachedSelections.getOrInsertComputed(collection, ({ items, malformed }) => {
    const policies = [...items, ...malformed.map(({ object }) => object)].filter((policy) => !isTerminating(policy));
    return partition(policies.map(parseSelection), ({ hasValidSelectors }) => hasValidSelectors);
  });
  const winner =
    unranked.find((each) => isInSelectorScope(each, template)) ?? listCandidates(template, ranked)[0]?.policy;
  return winner?.policy;
}

/** Undefined for an invalid policy. */
export function getStrategy(policy: RolloutPolicy): RolloutStrategy | undefined {
  if (getRolloutPolicyError(policy)) return undefined;
  const { stages, progressDeadline, onFailure } = policy.spec;
  return { stages, progressDeadline, onFailure };
}
