import { uniqBy } from "es-toolkit";
import { bindingTypes, getBindingType } from "../api/binding.ts";
import { type CustomResourceDefinition, customResourceDefinitions } from "../api/builtin.ts";
import { clusters } from "../api/cluster.ts";
import {
  type GroupVersionKind,
  getGroupKind,
  getKindKey,
  getRef,
  type KubeObject,
  type ObjectRef,
} from "../api/meta.ts";
import {
  clusterOverridePolicies,
  clusterPropagationPolicies,
  clusterTaintPolicies,
  overridePolicies,
  propagationPolicies,
} from "../api/policies.ts";
import { getSchemaError, type ResourceType } from "../api/resource-type.ts";
import { rolloutPolicyTypes } from "../api/rollout-policies.ts";
import { interpreterConfigurationTypes } from "../domain/interpreters/configurations.ts";
import { parseScalePaths } from "../domain/interpreters/scale-paths.ts";
import type { BindingLookup } from "../domain/propagation/bind-target.ts";
import { findBinding } from "../repositories/binding-lookup.ts";
import type { Collection } from "../repositories/context.ts";
import { buildCommandRules, type CommandRules } from "./rules/command-rules.ts";

/** The kinds that are inputs to placement. An object of any other kind is a template. */
export const PLACEMENT_INPUT_TYPES: readonly ResourceType[] = [
  clusters,
  propagationPolicies,
  clusterPropagationPolicies,
  overridePolicies,
  clusterOverridePolicies,
  clusterTaintPolicies,
  ...rolloutPolicyTypes,
  ...bindingTypes,
  ...interpreterConfigurationTypes,
];

const placementInputTypes = new Map(PLACEMENT_INPUT_TYPES.map((type) => [getGroupKind(type), type]));

export function getPlacementInputType(object: GroupVersionKind): ResourceType | undefined {
  return placementInputTypes.get(getGroupKind(object));
}

const getNameKey = (name: string, namespace = ""): string => `${namespace}/${name}`;

/** A control plane's objects in memory: a live snapshot, manifests, or manifests applied to a snapshot. */
export class Inventory {
  readonly #objects = new Map<string, Map<string, KubeObject>>();
  readonly #collections = new Map<string, Collection<KubeObject>>();
  /** Rebuilding a collection validates only its new objects. */
  readonly #schemaErrors = new WeakMap<KubeObject, string | undefined>();
  readonly #unreadKinds = new Set<string>();
  /** By `getKindKey`. They are no templates, unlike the CRDs in `#objects`, which override them. */
  readonly #liveDefinitions = new Map<string, CustomResourceDefinition | "Forbidden">();
  #rules: CommandRules | undefined;
  /** Lets the functions' repositories read this inventory. */
  readonly reader = { readCollection: async <T extends KubeObject>(type: ResourceType<T>) => this.getCollection(type) };

  /** The rules that the present objects define. */
  get rules(): CommandRules {
    this.#rules ??= this.#buildRules();
    return this.#rules;
  }

  get hasUnreadConfigurations(): boolean {
    return interpreterConfigurationTypes.some((type) => this.#unreadKinds.has(getGroupKind(type)));
  }

  /** Records whether the list of `type` has failed. */
  setUnread(type: ResourceType, isUnread: boolean): void {
    this.#unreadKinds[isUnread ? "add" : "delete"](getGroupKind(type));
    this.#rules = undefined;
  }

  setDefinition(gvk: GroupVersionKind, definition: CustomResourceDefinition | "Forbidden"): void {
    this.#liveDefinitions.set(getKindKey(gvk), definition);
    this.#rules = undefined;
  }

  /** Replaces any object of that kind and name. */
  put(object: KubeObject): void {
    const [kind, { name, namespace }] = [getGroupKind(object), getRef(object)];
    this.#objects.getOrInsertComputed(kind, () => new Map()).set(getNameKey(name, namespace), object);
    this.#collections.delete(kind);
    this.#rules = undefined;
  }

  /** Has no effect if another object has replaced `object`. */
  delete(object: KubeObject): void {
    const [kind, ref] = [getGroupKind(object), getRef(object)];
    if (this.find(ref) !== object) return;
    this.#objects.get(kind)?.delete(getNameKey(ref.name, ref.namespace));
    this.#collections.delete(kind);
    this.#rules = undefined;
  }

  find(ref: ObjectRef): KubeObject | undefined {
    return this.#objects.get(getGroupKind(ref))?.get(getNameKey(ref.name, ref.namespace));
  }

  findBinding(template: ObjectRef): BindingLookup {
    const bindings = this.getCollection(getBindingType(template.namespace));
    return findBinding(template, (name) => bindings.find(name, template.namespace));
  }

  /** The same `Collection` that a function gets, but unsorted. */
  getCollection<T extends KubeObject>(type: ResourceType<T>): Collection<T> {
    const kind = getGroupKind(type);
    const collection = this.#collections.get(kind) ?? this.#buildCollection(type);
    this.#collections.set(kind, collection);
    return collection as Collection<T>;
  }

  listTemplates(): KubeObject[] {
    return [...this.#objects].flatMap(([kind, objectsByName]) =>
      placementInputTypes.has(kind) ? [] : [...objectsByName.values()],
    );
  }

  #buildRules(): CommandRules {
    const liveDefinitions = [...this.#liveDefinitions.values()].filter((definition) => definition !== "Forbidden");
    const definitions = uniqBy(
      [...this.getCollection(customResourceDefinitions).items, ...liveDefinitions],
      ({ metadata }) => metadata.name,
    );
    const scalePaths = definitions.flatMap((definition) =>
      [...parseScalePaths(definition)].map(
        ([apiVersion, paths]) => [getKindKey({ apiVersion, kind: definition.spec.names.kind }), paths] as const,
      ),
    );
    return buildCommandRules({
      configurations: interpreterConfigurationTypes.flatMap((type) => this.getCollection(type).items),
      hasUnreadConfigurations: this.hasUnreadConfigurations,
      scalePaths: new Map(scalePaths),
      unreadDefinitions: new Set(
        this.#liveDefinitions.keys().filter((key) => this.#liveDefinitions.get(key) === "Forbidden"),
      ),
      listBindings: () => bindingTypes.flatMap((type) => this.getCollection(type).items),
    });
  }

  #buildCollection(type: ResourceType): Collection<KubeObject> {
    const valid = new Map<string, KubeObject>();
    const malformed: { object: KubeObject; validationError: string }[] = [];
    for (const [key, object] of this.#objects.get(getGroupKind(type)) ?? []) {
      const validationError = this.#schemaErrors.getOrInsertComputed(object, () => getSchemaError(type, object));
      if (validationError) malformed.push({ object, validationError });
      else valid.set(key, object);
    }
    return { items: [...valid.values()], malformed, find: (name, namespace) => valid.get(getNameKey(name, namespace)) };
  }
}
