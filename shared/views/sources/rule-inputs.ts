import { uniqBy } from "es-toolkit";
import { type Binding, getBindingType } from "../../api/binding.ts";
import { customResourceDefinitions } from "../../api/builtin.ts";
import { type GroupVersionKind, getGroup, getKindKey } from "../../api/meta.ts";
import { interpreterConfigurationTypes } from "../../domain/interpreters/configurations.ts";
import type { KubeClient } from "../../kube/client.ts";
import { mapConcurrently } from "../../kube/concurrency.ts";
import { resolveServedType } from "../../kube/discovery/served-type.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import { Inventory } from "../inventory.ts";
import type { Reporter } from "../reporter.ts";
import type { CommandRules } from "../rules/command-rules.ts";
import { listServedObjects } from "./listing.ts";

const CONCURRENT_READS = 6;

/** Adds the control plane's customizations and webhook configurations, or records that the user may not list them. */
export async function readConfigurations(kube: KubeClient, inventory: Inventory, reporter: Reporter): Promise<void> {
  await mapConcurrently(interpreterConfigurationTypes, CONCURRENT_READS, async (type) => {
    try {
      for (const object of await listServedObjects(kube, type, {}, reporter)) inventory.put(object);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      inventory.setUnread(type, true);
    }
  });
  if (inventory.hasUnreadConfigurations)
    reporter.note("you may not list the resource interpreters, so the bindings are used to tell which kinds have one");
}

/** Adds the CRDs of those `kinds` whose rules are inferred. A kind with built-in or bundled rules causes no request. */
export async function readDefinitions(
  kube: KubeClient,
  inventory: Inventory,
  kinds: readonly GroupVersionKind[],
): Promise<void> {
  const { interpreter } = inventory.rules;
  const inferredKinds = uniqBy(kinds, getKindKey).filter((gvk) => interpreter.canInferRules(gvk));
  await mapConcurrently(inferredKinds, CONCURRENT_READS, async (gvk) => {
    const type = await resolveServedType(kube, gvk);
    if (!type) return;
    const definition = await kube
      .get(customResourceDefinitions, { name: `${type.plural}.${getGroup(gvk.apiVersion)}` })
      .catch((error) => (hasStatus(error, 403) ? ("Forbidden" as const) : Promise.reject(error)));
    if (definition) inventory.setDefinition(gvk, definition);
  });
}

/** Without the configurations, the bindings of the namespace show which kinds have custom rules. */
export async function readBindingRules(kube: KubeClient, binding: Binding, reporter: Reporter): Promise<CommandRules> {
  const inventory = new Inventory();
  inventory.put(binding);
  await readConfigurations(kube, inventory, { ...reporter, note: () => {} });
  await readDefinitions(kube, inventory, [binding.spec.resource]);
  if (inventory.hasUnreadConfigurations) {
    const { namespace } = binding.metadata;
    for (const object of await listServedObjects(kube, getBindingType(namespace), { namespace }, reporter))
      inventory.put(object);
  }
  return inventory.rules;
}
