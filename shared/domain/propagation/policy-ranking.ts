import { isTerminating, type KubeObject } from "../../api/meta.ts";
import type { PropagationPolicy, SelectingPolicy } from "../../api/policies.ts";
import { getPropagationPolicyError } from "../admission/propagation-policy.ts";
import { describeInternalObject } from "../matching/internal-objects.ts";
import { computeSpecificity } from "../matching/resource-selector.ts";

const NAME_SCORE = 3;

export interface PolicyRanking {
  /** The policy that would claim the template if it were unclaimed: an input element, without defaults. */
  winner: PropagationPolicy | undefined;
  /** The other policies that select it, best first. */
  losers: { policy: PropagationPolicy; reason: string }[];
}

interface Candidate<Policy = SelectingPolicy> {
  policy: Policy;
  namespaced: number;
  priority: number;
  score: number;
}

/** Policies by the key of each selector. The key's namespace is empty if the selector matches any. */
type PolicyIndex = Map<string, Set<SelectingPolicy>>;
const indexCache = new WeakMap<readonly SelectingPolicy[], PolicyIndex>();

/** `discriminator` is what a selected template must have: a name, a label as `key=value`, or nothing. */
const buildIndexKey = (kind: string, namespace = "", discriminator = ""): string =>
  `${kind}\n${namespace}\n${discriminator}`;

const formatLabelPairs = (labels: object = {}): string[] =>
  Object.entries(labels).map(([key, value]) => `${key}=${value}`);

function getPolicyIndex(policies: readonly SelectingPolicy[]): PolicyIndex {
  const cachedIndex = indexCache.get(policies);
  if (cachedIndex) return cachedIndex;
  const index: PolicyIndex = new Map();
  for (const policy of policies) {
    for (const { kind, namespace, name, labelSelector } of policy.spec.resourceSelectors) {
      const key = buildIndexKey(
        kind,
        policy.metadata.namespace || namespace,
        name || formatLabelPairs(labelSelector?.matchLabels)[0],
      );
      index.set(key, (index.get(key) ?? new Set()).add(policy));
    }
  }
  indexCache.set(policies, index);
  return index;
}

/** How closely a policy selects a template: 3 by name, 2 by label, 1 by kind, 0 not at all. An internal object needs 3. */
export function computeMatchScore(policy: SelectingPolicy, template: KubeObject): number {
  const { namespace } = policy.metadata;
  if (namespace && namespace !== template.metadata.namespace) return 0;
  const score = computeSpecificity(policy.spec.resourceSelectors, template);
  return score > 0 && score < NAME_SCORE && describeInternalObject(template) ? 0 : score;
}

function compareCandidates(a: Candidate, b: Candidate): number {
  const nameOrder = a.policy.metadata.name < b.policy.metadata.name ? -1 : 1;
  return b.namespaced - a.namespaced || b.priority - a.priority || b.score - a.score || nameOrder;
}

function getIneligibleReason(policy: PropagationPolicy): string | undefined {
  if (isTerminating(policy)) return "it is being deleted";
  const validationError = getPropagationPolicyError(policy);
  return validationError && `it is invalid: ${validationError}`;
}

function describeLowerRank(loser: Candidate, winner: Candidate): string {
  const { name } = winner.policy.metadata;
  if (loser.namespaced < winner.namespaced) return `${name} is a PropagationPolicy, which beats a cluster-wide one`;
  if (loser.priority < winner.priority) return `its priority ${loser.priority} is below ${winner.priority} of ${name}`;
  if (loser.score < winner.score)
    return `${name} selects more closely, by ${winner.score === NAME_SCORE ? "name" : "label"}`;
  return `it ties with ${name}, whose name sorts first`;
}

/** The policies that select `template`, best first. The index is cached by the array's identity. */
export function listCandidates<Policy extends SelectingPolicy>(
  template: KubeObject,
  policies: readonly Policy[],
): Candidate<Policy>[] {
  if (policies.length === 0) return [];
  const index = getPolicyIndex(policies);
  const { namespace, name, labels } = template.metadata;
  const discriminators = [name, "", ...formatLabelPairs(labels)];
  const keys = [namespace, ""].flatMap((scope) =>
    discriminators.map((discriminator) => buildIndexKey(template.kind, scope, discriminator)),
  );
  return [...new Set(keys.flatMap((key) => [...(index.get(key) ?? [])]))]
    .map((policy) => ({
      policy: policy as Policy,
      namespaced: policy.metadata.namespace ? 1 : 0,
      priority: policy.spec.priority ?? 0,
      score: computeMatchScore(policy, template),
    }))
    .filter(({ score }) => score > 0)
    .sort(compareCandidates);
}

/** Ranks `policies` of both kinds for `template`, ignoring its claim. */
export function rankPolicies(template: KubeObject, policies: readonly PropagationPolicy[]): PolicyRanking {
  const candidates = listCandidates(template, policies);
  const winner = candidates.find(({ policy }) => !getIneligibleReason(policy));
  const losers = candidates
    .filter((candidate) => candidate !== winner)
    .map((loser) => ({
      policy: loser.policy,
      reason: getIneligibleReason(loser.policy) ?? describeLowerRank(loser, winner ?? loser),
    }));
  return { winner: winner?.policy, losers };
}
