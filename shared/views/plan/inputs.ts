import { uniqBy } from "es-toolkit";
import { bindingTypes } from "../../api/binding.ts";
import { describeRef, type GroupVersionKind, getGroupKind, getRef, type KubeObject } from "../../api/meta.ts";
import type { Settings } from "../../api/settings.ts";
import { getPolicyError, POLICY_TYPES } from "../../domain/admission/policies.ts";
import { interpreterConfigurationTypes } from "../../domain/interpreters/configurations.ts";
import type { KubeClient } from "../../kube/client.ts";
import { resolveServedType } from "../../kube/discovery/served-type.ts";
import { getErrorMessage } from "../../kube/transport/errors.ts";
import { readOverrides } from "../../repositories/overrides.ts";
import { InputError } from "../../text/input-error.ts";
import { getPlacementInputType, Inventory } from "../inventory.ts";
import { applyManifests, createManifestError, type Manifest, type SourceDocuments } from "../manifests/manifests.ts";
import { buildScopeLookup, isAssumedNamespaced } from "../manifests/scope.ts";
import type { Reporter } from "../reporter.ts";
import type { CommandRules } from "../rules/command-rules.ts";
import { listConfigurationErrors } from "../rules/configuration-errors.ts";
import { readDefinitions } from "../sources/rule-inputs.ts";
import { readAllObjects, readFilteredObjects, type TemplateFilter } from "./live-objects.ts";

export interface PlanInputs {
  inventory: Inventory;
  /** The rules before the manifests were applied, which produced the stored statuses. */
  liveRules: CommandRules;
  /** The templates and override policies before the manifests were applied. */
  liveInventory: Inventory;
  sources: SourceDocuments;
  settings: Settings;
  /** The namespace of the manifests that name none, and of the workload to explain. */
  namespace: string;
  /** Absent if the inputs are only files. */
  kube?: KubeClient;
  reporter: Reporter;
}

/** Takes each kind's scope from the server's discovery if it serves the kind, and otherwise infers it. */
async function readScopeLookup(
  manifests: readonly Manifest[],
  kube?: KubeClient,
): Promise<(object: KubeObject) => boolean> {
  const objects = manifests.map(({ value }) => value);
  const getKnownScope = buildScopeLookup(objects);
  const isNamespacedOffline = (object: KubeObject): boolean => getKnownScope(object) ?? isAssumedNamespaced(object);
  if (!kube) return isNamespacedOffline;
  const isNamespacedByKind = new Map<string, boolean | undefined>();
  for (const object of uniqBy(objects, getGroupKind)) {
    isNamespacedByKind.set(getGroupKind(object), (await resolveServedType(kube, object))?.namespaced);
  }
  return (object) => isNamespacedByKind.get(getGroupKind(object)) ?? isNamespacedOffline(object);
}

/** An invalid policy in a file is rejected. A live one is only reported, since the control plane already has it. */
function reportInvalidPolicies(inventory: Inventory, { note }: Reporter): void {
  for (const policy of POLICY_TYPES.flatMap((type) => inventory.getCollection(type).items)) {
    const policyError = getPolicyError(policy);
    if (policyError) note(`${describeRef(getRef(policy))}: ${policyError}`);
  }
}

/** An invalid rule in a file is rejected, like an invalid policy. */
function assertValidConfigurations(inventory: Inventory, sources: SourceDocuments): void {
  for (const configuration of interpreterConfigurationTypes.flatMap((type) => inventory.getCollection(type).items)) {
    const source = sources.get(configuration);
    const [validationError] = source ? listConfigurationErrors(configuration) : [];
    if (source && validationError) throw createManifestError(source, configuration, validationError);
  }
}

function listInterpretedKinds(inventory: Inventory, manifests: readonly Manifest[]): GroupVersionKind[] {
  const bindings = bindingTypes.flatMap((type) => inventory.getCollection(type).items);
  const objects = manifests.map(({ value }) => value).filter((object) => !getPlacementInputType(object));
  return [...inventory.listTemplates(), ...bindings.map(({ spec }) => spec.resource), ...objects];
}

interface InputRequest extends Omit<PlanInputs, "sources" | "liveRules" | "liveInventory"> {
  manifests: readonly Manifest[];
  /** Restricts what is read from `kube`. It is ignored with `templateFilter`, which reads `namespace`. */
  namespaceFilter?: string;
  templateFilter?: TemplateFilter;
}

/** Fills `inventory` with the objects of the control plane `kube`, if there is one, and applies `manifests` over them. */
export async function readInputs({
  manifests,
  namespaceFilter,
  templateFilter,
  ...request
}: InputRequest): Promise<PlanInputs> {
  const { kube, settings, namespace, reporter, inventory } = request;
  if (kube) {
    const context = { kube, inventory, manifests, settings, reporter };
    const read = templateFilter
      ? readFilteredObjects({ ...context, namespace }, templateFilter)
      : readAllObjects({ ...context, namespace: namespaceFilter });
    // An unreadable control plane must not be mistaken for a plan with an unplaced workload.
    await read
      .then(() => readDefinitions(kube, inventory, listInterpretedKinds(inventory, manifests)))
      .catch((error) => {
        throw new InputError(`cannot read the control plane ${kube.connection.server}: ${getErrorMessage(error)}`);
      });
  }
  const liveRules = inventory.rules;
  const liveInventory = new Inventory();
  const { clusterWide, namespaced } = await readOverrides(inventory.reader);
  for (const object of [...inventory.listTemplates(), ...clusterWide, ...namespaced]) liveInventory.put(object);
  const sources = applyManifests(inventory, manifests, await readScopeLookup(manifests, kube), namespace, reporter);
  assertValidConfigurations(inventory, sources);
  if (kube) reportInvalidPolicies(inventory, reporter);
  return { ...request, liveRules, liveInventory, sources };
}
