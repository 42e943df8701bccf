import { sortBy, sumBy } from "es-toolkit";
import type { Cluster } from "../../api/cluster.ts";
import { describeRef, getRef, type KubeObject } from "../../api/meta.ts";
import type { OverridePolicy } from "../../api/policies.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { matchesAffinity } from "../matching/cluster-affinity.ts";
import { computeSpecificity } from "../matching/resource-selector.ts";
import {
  APPLIED_CLUSTER_OVERRIDES,
  APPLIED_OVERRIDES,
  type AppliedRule,
  describeAppliedRules,
  describeRule,
} from "./applied.ts";
import { OverrideBudget } from "./budget.ts";
import { OverrideError, prefixErrors } from "./errors.ts";
import { JsonDraft } from "./json-patch.ts";
import { applyOverriders } from "./overriders.ts";
import { getOverrideRules, type OverrideRule } from "./rules.ts";
import { countOperations, getOverridePolicyError } from "./validation.ts";

export { OverrideError } from "./errors.ts";
export { getOverridePolicyError } from "./validation.ts";

export interface OverridePolicies {
  clusterWide: readonly OverridePolicy[];
  /** The OverridePolicies of all namespaces. */
  namespaced: readonly OverridePolicy[];
}

/** The API server's limit on the annotations of one object. */
const MAX_ANNOTATIONS_LENGTH = 256 * 1024;

type NamespaceIndex = Map<string | undefined, OverridePolicy[]>;

const namespaceIndexes = new WeakMap<readonly OverridePolicy[], NamespaceIndex>();

function indexByNamespace(policies: readonly OverridePolicy[]): NamespaceIndex {
  const buildIndex = () => Map.groupBy(policies, ({ metadata }) => metadata.namespace);
  return namespaceIndexes.getOrInsertComputed(policies, buildIndex);
}

function computePolicyScore({ metadata, spec }: OverridePolicy, object: KubeObject): number {
  if (metadata.namespace && metadata.namespace !== object.metadata.namespace) return 0;
  return spec?.resourceSelectors?.length ? computeSpecificity(spec.resourceSelectors, object) : 1;
}

/** The policies that select `template` itself, whatever their target clusters. */
export function selectOverridePolicies(
  template: KubeObject,
  { clusterWide, namespaced }: OverridePolicies,
): OverridePolicies {
  const isSelecting = (policy: OverridePolicy): boolean => computePolicyScore(policy, template) > 0;
  const selected = clusterWide.filter(isSelecting);
  const candidates = indexByNamespace(namespaced).get(template.metadata.namespace) ?? [];
  // A cluster-wide policy may add the label by which a namespaced one selects.
  const maySelect = (policy: OverridePolicy): boolean =>
    selected.length > 0 &&
    (policy.spec?.resourceSelectors?.some(({ kind, labelSelector }) => kind === template.kind && labelSelector) ??
      false);
  return { clusterWide: selected, namespaced: candidates.filter((policy) => isSelecting(policy) || maySelect(policy)) };
}

interface PolicyRule extends OverrideRule, AppliedRule {
  /** The policy and the rule's field, as the prefix of error messages. */
  source: string;
}

interface CompiledPolicy {
  rules: PolicyRule[];
  operationCount: number;
}

const compiledPolicies = new WeakMap<OverridePolicy, CompiledPolicy>();

function compilePolicy(policy: OverridePolicy): CompiledPolicy {
  const validationError = getOverridePolicyError(policy);
  if (validationError) throw new OverrideError(validationError);
  const rules = getOverrideRules(policy).map((rule) => ({
    ...rule,
    policyName: policy.metadata.name,
    source: `${describeRef(getRef(policy))}: ${rule.field}.overriders`,
  }));
  return { rules, operationCount: countOperations(policy) };
}

/** The rules that apply to `object` on `cluster`, in order. */
function selectRules(
  object: KubeObject,
  cluster: Cluster,
  policies: readonly OverridePolicy[],
  budget: OverrideBudget,
): PolicyRule[] {
  const scoredPolicies = policies
    .map((policy) => ({ policy, score: computePolicyScore(policy, object) }))
    .filter(({ score }) => score > 0);
  let descriptionLength = 0;
  return sortBy(scoredPolicies, ["score", ({ policy }) => policy.metadata.name]).flatMap(({ policy }) =>
    prefixErrors(describeRef(getRef(policy)), () => {
      const { rules, operationCount } = compiledPolicies.getOrInsertComputed(policy, compilePolicy);
      budget.charge("operation", operationCount);
      const selectedRules = rules.filter(({ targetCluster }) => matchesAffinity(targetCluster, cluster));
      descriptionLength += sumBy(selectedRules, (rule) => describeRule(rule).length);
      if (descriptionLength > MAX_ANNOTATIONS_LENGTH) {
        throw new OverrideError("the overriders that apply exceed the 256 KiB that a Work's annotations can record");
      }
      return selectedRules;
    }),
  );
}

interface CachedResult {
  interpreter: Interpreter;
  rules: readonly PolicyRule[];
  result: KubeObject | OverrideError;
  usedUnits: number;
}

/** The last result for each input object, since most clusters of a binding get the same rules. */
const cachedResults = new WeakMap<KubeObject, CachedResult>();

function computeResult(
  interpreter: Interpreter,
  object: KubeObject,
  rules: readonly PolicyRule[],
  budget: OverrideBudget,
): CachedResult["result"] {
  const draft = new JsonDraft(object, budget);
  try {
    for (const { overriders, source } of rules) applyOverriders(interpreter, draft, overriders, source);
    return draft.finish();
  } catch (error) {
    if (error instanceof OverrideError) return error;
    throw error;
  }
}

function applyRules(
  interpreter: Interpreter,
  object: KubeObject,
  rules: readonly PolicyRule[],
  budget: OverrideBudget,
): KubeObject {
  if (rules.length === 0) return object;
  let cached = cachedResults.get(object);
  if (
    cached?.interpreter !== interpreter ||
    cached.rules.length !== rules.length ||
    cached.rules.some((rule, index) => rule !== rules[index])
  ) {
    const unitsBefore = budget.usedUnits;
    const result = computeResult(interpreter, object, rules, budget);
    cached = { interpreter, rules, result, usedUnits: budget.usedUnits - unitsBefore };
    cachedResults.set(object, cached);
  } else if (!(cached.result instanceof OverrideError)) budget.chargeUnits(cached.usedUnits);
  if (cached.result instanceof OverrideError) throw cached.result;
  return cached.result;
}

/**
 * `template` with the overrides for `cluster`, and the Work annotations that record the applied rules.
 * Throws `OverrideError` if an override fails or an invalid policy selects the object.
 */
export function applyOverrides(
  interpreter: Interpreter,
  template: KubeObject,
  cluster: Cluster,
  { clusterWide, namespaced }: OverridePolicies,
): { object: KubeObject; annotations: Record<string, string> } {
  const budget = new OverrideBudget();
  const annotations: Record<string, string> = {};
  let object = template;
  for (const [annotation, policies] of [
    [APPLIED_CLUSTER_OVERRIDES, clusterWide],
    [APPLIED_OVERRIDES, indexByNamespace(namespaced).get(template.metadata.namespace) ?? []],
  ] as const) {
    const rules = selectRules(object, cluster, policies, budget);
    object = applyRules(interpreter, object, rules, budget);
    if (rules.length) annotations[annotation] = describeAppliedRules(rules);
  }
  return { object, annotations };
}
