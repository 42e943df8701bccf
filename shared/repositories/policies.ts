import { isTerminating, type KubeObject, type ObjectName } from "../api/meta.ts";
import {
  clusterOverridePolicies,
  clusterPropagationPolicies,
  overridePolicies,
  type PropagationPolicy,
  propagationPolicies,
} from "../api/policies.ts";
import { omitSchema } from "../api/resource-type.ts";
import { isValidPolicy } from "../domain/admission/propagation-policy.ts";
import { getPolicyVersion } from "../domain/propagation/binding.ts";
import { getPolicyType } from "../domain/propagation/claim-metadata.ts";
import { rankPolicies } from "../domain/propagation/policy-ranking.ts";
import type { CollectionOptions, RepositoryContext } from "./context.ts";

/** All that a cached decision needs, so that `plan` and `explain` can make the same one from objects in memory. */
export type CollectionReader = Pick<RepositoryContext, "settings" | "readCollection">;

type Policies = readonly PropagationPolicy[];

/** Supplies the policies for matching a template. */
export interface PolicySource {
  /** The policy of that name. It may be invalid or malformed. */
  readByName(name: ObjectName): Promise<KubeObject | undefined>;
  readWinner(template: KubeObject): Promise<PropagationPolicy | undefined>;
}

/** One array of both kinds, reused while neither collection changes, so that `rankPolicies` keeps its index. */
const combinedPolicies = new WeakMap<Policies, { clusterWide: Policies; all: Policies }>();

export async function listAllPolicies(context: CollectionReader, options?: CollectionOptions): Promise<Policies> {
  const [{ items: namespaced }, { items: clusterWide }] = await Promise.all([
    context.readCollection(propagationPolicies, options),
    context.readCollection(clusterPropagationPolicies, options),
  ]);
  const cached = combinedPolicies.get(namespaced);
  if (cached?.clusterWide === clusterWide) return cached.all;
  const all = [...namespaced, ...clusterWide];
  combinedPolicies.set(namespaced, { clusterWide, all });
  return all;
}

export function createCachedPolicySource(context: CollectionReader): PolicySource {
  return {
    async readByName({ namespace, name }) {
      const collection = await context.readCollection(getPolicyType(namespace));
      const hasName = ({ metadata }: KubeObject): boolean => metadata.name === name && metadata.namespace === namespace;
      return collection.find(name, namespace) ?? collection.malformed.find(({ object }) => hasName(object))?.object;
    },
    readWinner: async (template) => rankPolicies(template, await listAllPolicies(context)).winner,
  };
}

/** Every policy that this returns is read after the task's earlier reads. The collection supplies only a candidate. */
export function createConsistentPolicySource(context: RepositoryContext): PolicySource {
  const readByName = (name: ObjectName): Promise<KubeObject | undefined> =>
    context.kube.get(omitSchema(getPolicyType(name.namespace)), name, { cache: "ordered" });
  return {
    readByName,
    async readWinner(template) {
      const cachedWinner = await createCachedPolicySource(context).readWinner(template);
      if (!cachedWinner) return undefined;
      const live = await readByName(cachedWinner.metadata);
      if (live && isUsablePolicy(live) && getPolicyVersion(live) === getPolicyVersion(cachedWinner)) return live;
      return rankPolicies(template, await listAllPolicies(context, { consistentRead: true })).winner;
    },
  };
}

export function isUsablePolicy(policy: KubeObject): policy is PropagationPolicy {
  return !isTerminating(policy) && isValidPolicy(policy);
}

/** The first of the policy's `dependentOverrides` that does not exist yet. */
export async function findMissingOverride(
  context: CollectionReader,
  policy: PropagationPolicy,
): Promise<string | undefined> {
  const { metadata, spec } = policy;
  if (!spec.dependentOverrides?.length) return undefined;
  const overrides = await context.readCollection(metadata.namespace ? overridePolicies : clusterOverridePolicies);
  return spec.dependentOverrides.find((name) => !overrides.find(name, metadata.namespace));
}
