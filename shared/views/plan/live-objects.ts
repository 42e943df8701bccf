import { difference, differenceBy, uniq, uniqBy } from "es-toolkit";
import { bindingTypes } from "../../api/binding.ts";
import { clusters } from "../../api/cluster.ts";
import { type GroupVersionKind, getGroupKind, getRef } from "../../api/meta.ts";
import { buildNameSelector, getDefaultBindingRef, getHashedName } from "../../api/names.ts";
import { clusterPropagationPolicies, propagationPolicies, type SelectingPolicy } from "../../api/policies.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import { rolloutPolicyTypes } from "../../api/rollout-policies.ts";
import type { Settings } from "../../api/settings.ts";
import { getTemplateRef } from "../../domain/bindings/ownership.ts";
import { interpreterConfigurationTypes } from "../../domain/interpreters/configurations.ts";
import { isSkippedApi } from "../../domain/matching/skipped.ts";
import type { KubeClient } from "../../kube/client.ts";
import { resolveServedType } from "../../kube/discovery/served-type.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import { Inventory, PLACEMENT_INPUT_TYPES } from "../inventory.ts";
import type { Manifest } from "../manifests/manifests.ts";
import type { Reporter } from "../reporter.ts";
import { listServedObjects, listTemplates } from "../sources/listing.ts";
import { readConfigurations } from "../sources/rule-inputs.ts";

/** Narrows what is read from a live control plane to the templates of one name. */
export interface TemplateFilter {
  name: string;
  isKind(kind: GroupVersionKind): boolean;
  /** Selects the kinds to read, given those that policies and bindings name. */
  selectKinds(known: readonly GroupVersionKind[]): GroupVersionKind[];
}

interface LiveReadContext {
  kube: KubeClient;
  /** Receives the objects that are read. */
  inventory: Inventory;
  manifests: readonly Manifest[];
  settings: Settings;
  namespace: string | undefined;
  reporter: Reporter;
}

function listBoundKinds({ inventory, manifests, settings }: LiveReadContext): GroupVersionKind[] {
  const manifestInventory = new Inventory();
  for (const { value } of manifests) manifestInventory.put(value);
  const selected = [inventory, manifestInventory]
    .flatMap((each) =>
      [propagationPolicies, clusterPropagationPolicies, ...rolloutPolicyTypes].flatMap(
        (type) => each.getCollection<SelectingPolicy>(type).items,
      ),
    )
    .flatMap(({ spec }) => spec.resourceSelectors);
  const bound = bindingTypes
    .flatMap((type) => inventory.getCollection(type).items)
    .filter(({ spec }) => spec.placement);
  // An object is served in every version of its group. The one that it is bound in comes first.
  const kinds = uniqBy([...bound.map(({ spec }) => spec.resource), ...selected], getGroupKind);
  return kinds.filter((kind) => !isSkippedApi(kind, settings));
}

async function assertInstalled(kube: KubeClient): Promise<void> {
  if (!(await resolveServedType(kube, clusters)))
    throw new Error("the server does not serve the kind Cluster; run `flotilla install`");
}

async function readPlacementInputs(
  { kube, inventory, namespace, reporter }: LiveReadContext,
  queries: readonly { type: ResourceType; name?: string }[],
): Promise<void> {
  const lists = queries.map(({ type, name }) =>
    listServedObjects(kube, type, { namespace, fieldSelector: name && buildNameSelector(name) }, reporter),
  );
  for (const object of (await Promise.all(lists)).flat()) inventory.put(object);
}

async function readRolloutPolicies(context: LiveReadContext, type: ResourceType): Promise<void> {
  await readPlacementInputs(context, [{ type }]).catch((error) => {
    if (!hasStatus(error, 403)) throw error;
    context.reporter.note(`you may not list ${type.plural}, so no stages are predicted from them`);
  });
}

/** Reads all objects of `types`. Only the interpreter configurations and the rollout policies may be forbidden. */
async function readCollections(context: LiveReadContext, types: readonly ResourceType[]): Promise<void> {
  const queries = difference(types, [...interpreterConfigurationTypes, ...rolloutPolicyTypes]).map((type) => ({
    type,
  }));
  await Promise.all([
    readPlacementInputs(context, queries),
    ...rolloutPolicyTypes.map((type) => readRolloutPolicies(context, type)),
    readConfigurations(context.kube, context.inventory, context.reporter),
  ]);
}

async function readTemplates(
  { kube, inventory, namespace, reporter }: LiveReadContext,
  kinds: readonly GroupVersionKind[],
  name?: string,
): Promise<void> {
  const options = { namespace, fieldSelector: name && buildNameSelector(name) };
  for (const template of await listTemplates(kube, kinds, options, reporter)) inventory.put(template);
}

/** Reads every placement input, and the templates of the kinds that those name. */
export async function readAllObjects(context: LiveReadContext): Promise<void> {
  await assertInstalled(context.kube);
  await readCollections(context, PLACEMENT_INPUT_TYPES);
  await readTemplates(context, listBoundKinds(context));
}

/** The default and hashed names of the bindings that `filter` may match, and the names of those in the manifests. */
function listBindingQueries(context: LiveReadContext, { name, selectKinds }: TemplateFilter) {
  const objects = context.manifests.map(({ value }) => value);
  const kinds = selectKinds([...listBoundKinds(context), ...objects]);
  return bindingTypes.flatMap((type) => {
    const namespace = type.namespaced ? context.namespace : undefined;
    const templates = kinds.map(({ apiVersion, kind }) => ({ apiVersion, kind, namespace, name }));
    const bindingNames = [
      ...templates.flatMap((template) => [getDefaultBindingRef(template).name, getHashedName(template)]),
      ...objects.filter(({ kind }) => kind === type.kind).map(({ metadata }) => metadata.name),
    ];
    return uniq(bindingNames).map((bindingName) => ({ type, name: bindingName }));
  });
}

function hasMatch({ inventory, manifests, namespace }: LiveReadContext, filter: TemplateFilter): boolean {
  return [
    ...[...inventory.listTemplates(), ...manifests.map(({ value }) => value)].map(getRef),
    ...bindingTypes.flatMap((type) => inventory.getCollection(type).items).map(getTemplateRef),
  ].some((ref) => ref.name === filter.name && filter.isKind(ref) && (ref.namespace ?? namespace) === namespace);
}

/** Reads the clusters and policies, and by name the templates that match `filter` and their bindings. */
export async function readFilteredObjects(context: LiveReadContext, filter: TemplateFilter): Promise<void> {
  await assertInstalled(context.kube);
  await readCollections(context, difference(PLACEMENT_INPUT_TYPES, bindingTypes));
  await readPlacementInputs(context, listBindingQueries(context, filter));
  const kinds = filter.selectKinds(listBoundKinds(context));
  await readTemplates(context, kinds, filter.name);
  if (hasMatch(context, filter)) return;
  // Only a list finds a binding with another name, a kind that no policy names, or a name to suggest.
  await readPlacementInputs(
    context,
    bindingTypes.map((type) => ({ type })),
  );
  const otherKinds = differenceBy(filter.selectKinds(listBoundKinds(context)), kinds, getGroupKind);
  await readTemplates(context, otherKinds, filter.name);
}
