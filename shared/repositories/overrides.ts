import { clusterOverridePolicies, type OverridePolicy, overridePolicies } from "../api/policies.ts";
import type { OverridePolicies } from "../domain/overrides/index.ts";
import type { Collection, CollectionOptions, RepositoryContext } from "./context.ts";

/**
 * Includes malformed policies, so that they fail the rendering of the Works that they select instead of being ignored.
 */
function listAllOverrides({ items, malformed }: Collection<OverridePolicy>): readonly OverridePolicy[] {
  return malformed.length ? [...items, ...malformed.map(({ object }) => object as OverridePolicy)] : items;
}

export async function readOverrides(
  context: Pick<RepositoryContext, "readCollection">,
  options?: Pick<CollectionOptions, "consistentRead">,
): Promise<OverridePolicies> {
  const [clusterWide, namespaced] = await Promise.all([
    context.readCollection(clusterOverridePolicies, options),
    context.readCollection(overridePolicies, options),
  ]);
  return { clusterWide: listAllOverrides(clusterWide), namespaced: listAllOverrides(namespaced) };
}
