import { randomUUID } from "node:crypto";
import type { Binding } from "../../shared/api/binding.ts";
import { HASHED_BINDING_NAME } from "../../shared/api/keys.ts";
import { describeRef, getRef, isTerminating, type KubeObject, type ObjectRef } from "../../shared/api/meta.ts";
import { getDefaultBindingRef } from "../../shared/api/names.ts";
import { getNameConflict, hasOtherOwner, isTemplateBinding } from "../../shared/domain/bindings/ownership.ts";
import type { Dependency } from "../../shared/domain/interpreters/parts/dependency.ts";
import { matchesLabels } from "../../shared/domain/matching/labels.ts";
import { isSkipped } from "../../shared/domain/matching/skipped.ts";
import { buildEmptyBinding, setBindingName } from "../../shared/domain/propagation/binding.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { getSalvageOrigin } from "../../shared/kube/salvage.ts";
import { findBinding, readBinding } from "../../shared/repositories/binding-lookup.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { readDependencyBinding } from "./dependency-binding.ts";

/** The bindings of the objects that a dependency matches. Those without a resourceVersion do not exist yet. */
export interface ResolvedDependency {
  bindings: Binding[];
  /** Whether an object that is created later could add to `bindings`. */
  isAwaited: boolean;
}

const AWAITED: ResolvedDependency = { bindings: [], isAwaited: true };
const SKIPPED: ResolvedDependency = { bindings: [], isAwaited: false };

async function skipDependency(
  context: Context,
  parent: Binding,
  ref: ObjectRef,
  cause: string,
): Promise<ResolvedDependency> {
  await context.recordWarning(parent, "DependencySkipped", `${describeRef(ref)}: ${cause}`);
  return SKIPPED;
}

async function resolveNamedObject(
  context: Context,
  parent: Binding,
  attachedBindings: ReadonlyMap<string, Binding>,
  stub: KubeObject,
): Promise<ResolvedDependency> {
  const { kube, settings } = context;
  const ref = getRef(stub);
  const { binding: attachedBinding } = findBinding(ref, (name) => attachedBindings.get(name));
  // The template is not read: its deletion deletes this binding, which enqueues the parent.
  if (attachedBinding && isTemplateBinding(attachedBinding, ref))
    return { bindings: [attachedBinding], isAwaited: false };
  const type = await resolveServedType(kube, stub);
  if (!type) return AWAITED;
  if (!type.namespaced)
    return skipDependency(context, parent, { ...ref, namespace: undefined }, "it is cluster-scoped");
  const defaultRef = getDefaultBindingRef(ref);
  const defaultBinding = await readDependencyBinding(kube, defaultRef);
  // `readBinding` reports a malformed binding, and reads the hashed name if another template has the default one.
  const lookup =
    defaultBinding && (getSalvageOrigin(defaultBinding) || !isTemplateBinding(defaultBinding, ref))
      ? await readBinding(kube, ref)
      : { name: defaultRef.name, binding: defaultBinding };
  const template = await kube.get(type, stub.metadata);
  if (!template) return AWAITED;
  const isHashed = !lookup.binding && template.metadata.annotations?.[HASHED_BINDING_NAME];
  const { name, binding: existing } = isHashed ? await readBinding(kube, ref) : lookup;
  const conflict = getNameConflict(ref, existing);
  if (conflict) return skipDependency(context, parent, ref, conflict);
  if (isSkipped(template, settings)) return SKIPPED;
  if (existing ? isTerminating(existing) || hasOtherOwner(existing, template) : isTerminating(template)) return AWAITED;
  return { bindings: [existing ?? setBindingName(buildEmptyBinding(template, randomUUID()), name)], isAwaited: false };
}

/** `attachedBindings` has the bindings that already list `parent`, by name. */
export async function resolveDependency(
  context: Context,
  parent: Binding,
  attachedBindings: ReadonlyMap<string, Binding>,
  dependency: Dependency,
): Promise<ResolvedDependency> {
  const { apiVersion, kind, name, labelSelector = {} } = dependency;
  const { namespace } = parent.metadata;
  const resolveByName = (name: string): Promise<ResolvedDependency> =>
    resolveNamedObject(context, parent, attachedBindings, { apiVersion, kind, metadata: { namespace, name } });
  if ((dependency.namespace ?? namespace) !== namespace)
    return skipDependency(context, parent, { ...dependency, name: name ?? "*" }, "it is in another namespace");
  if (name) return resolveByName(name);
  const type = await resolveServedType(context.kube, dependency);
  if (!type?.namespaced || !dependency.labelSelector) return AWAITED;
  const bindings: Binding[] = [];
  for (const { metadata } of await context.kube.list(type, { namespace, metadataOnly: true })) {
    if (matchesLabels(labelSelector, metadata.labels)) bindings.push(...(await resolveByName(metadata.name)).bindings);
  }
  return { bindings, isAwaited: true };
}
