import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { HASHED_BINDING_NAME, RULES_REVISION, UNINTERPRETED } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { describeRef, getRef, type KubeObject } from "../../shared/api/meta.ts";
import { getBindingId } from "../../shared/api/names.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { getPropagationPolicyError } from "../../shared/domain/admission/propagation-policy.ts";
import { getDivisionWarning } from "../../shared/domain/bindings/replica-rule.ts";
import { isSkipped } from "../../shared/domain/matching/skipped.ts";
import { resolveBindingUpdate, resolveBindTarget } from "../../shared/domain/propagation/bind-target.ts";
import {
  type BindingUpdate,
  computeBindingUpdate,
  type PolicyMatch,
} from "../../shared/domain/propagation/binding-update.ts";
import { getClaim, getPolicyType } from "../../shared/domain/propagation/claim-metadata.ts";
import { rankPolicies } from "../../shared/domain/propagation/policy-ranking.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { setPathValue } from "../../shared/json/tree.ts";
import { getRequestObserver } from "../../shared/kube/cache/request-observer.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { findServedVersion } from "../../shared/kube/discovery/served-versions.ts";
import { createBindInputs } from "../../shared/repositories/bind-inputs.ts";
import { readBinding } from "../../shared/repositories/binding-lookup.ts";
import { addKindRules, isInterpreterCurrent } from "../../shared/repositories/interpreter.ts";
import { readOverrides } from "../../shared/repositories/overrides.ts";
import {
  createCachedPolicySource,
  createConsistentPolicySource,
  listAllPolicies,
  type PolicySource,
} from "../../shared/repositories/policies.ts";
import { readPolicyReadiness, resolvePolicyMatch } from "../../shared/repositories/policy-match.ts";
import { computeWithCalls } from "../../shared/repositories/webhook-calls.ts";
import { readLostBindingId } from "../../shared/repositories/works.ts";
import type { Context, RequeueResult, Step } from "../../shared/runtime/function.ts";

const FAILURE_REASON = "ApplyPolicyFailed";

async function reportReplicaState(context: Context, template: KubeObject, binding: Binding): Promise<void> {
  const uninterpretedReason = binding.metadata.annotations?.[UNINTERPRETED];
  const warning = uninterpretedReason
    ? { reason: "Uninterpreted", message: `Replicas and Works are left as they are: ${uninterpretedReason}` }
    : getDivisionWarning(binding);
  if (warning)
    await Promise.all(
      [binding, template].map((object) => context.recordWarning(object, warning.reason, warning.message)),
    );
}

/** Writes the claim, and then the binding that is derived from the claimed template. Returns the stored template. */
async function writeBindingUpdate(
  context: Context,
  type: ResourceType,
  template: KubeObject,
  existing: Binding | undefined,
  update: BindingUpdate,
): Promise<KubeObject> {
  const { kube } = context;
  const stored = update.template === template ? template : await kube.update(type, update.template);
  const binding = await computeWithCalls(() => update.buildBinding(stored));
  if (!binding || isSameJson(binding, existing)) return stored;
  const bindingType = getBindingType(template.metadata.namespace);
  const written = await (existing ? kube.update(bindingType, binding) : kube.create(bindingType, binding));
  await reportReplicaState(context, stored, written);
  return stored;
}

/**
 * If an edit is reverted during the write, the revert's own task finds an unchanged binding and writes nothing.
 * So the template and the policy are read again after an update. A revert that a cache lacks has its task still to come.
 */
async function haveSourcesChanged(
  context: Context,
  type: ResourceType,
  template: KubeObject,
  match: PolicyMatch,
): Promise<boolean> {
  const sources: [ResourceType, KubeObject][] = [[type, template]];
  if (match.type === "governed") sources.push([getPolicyType(match.policy.metadata.namespace), match.policy]);
  const hasChanged = async ([sourceType, { metadata }]: [ResourceType, KubeObject]): Promise<boolean> =>
    (await context.kube.get(sourceType, metadata, { cache: "any" }))?.metadata.resourceVersion !==
    metadata.resourceVersion;
  return (await Promise.all(sources.map(hasChanged))).includes(true);
}

async function reportDelay(context: Context, match: PolicyMatch, template: KubeObject): Promise<void> {
  if (match.type !== "waiting" && match.type !== "frozen") return;
  const cause =
    match.type === "waiting"
      ? `waits for the override policy ${match.override} (spec.dependentOverrides)`
      : `is invalid, so its changes are not applied: ${getPropagationPolicyError(match.policy)}`;
  await context.recordWarning(template, FAILURE_REASON, `${describeRef(getRef(match.policy))} ${cause}`);
}

/**
 * A new template has no binding, so none is read. If one exists nevertheless, the create
 * conflicts and the step runs again in full. Returns false if the template needs `reconcileBinding`.
 */
async function bindNewTemplate(context: Context, type: ResourceType, template: KubeObject): Promise<boolean> {
  if (getClaim(template) || isSkipped(template, context.settings)) return false;
  const { winner, losers } = rankPolicies(template, await listAllPolicies(context));
  if (!winner || winner.spec.activationPreference || losers.some(({ policy }) => getPropagationPolicyError(policy)))
    return false;
  const match = await readPolicyReadiness(context, winner);
  if (match.type !== "governed") return false;
  const update = computeBindingUpdate(createBindInputs(context.interpreter), match, template, undefined);
  await writeBindingUpdate(context, type, template, undefined, update);
  return true;
}

/** A binding keeps its API version only while that is served. After that it may take the version of `template`. */
async function ensureServedVersion({ kube }: Context, binding: Binding, template: KubeObject): Promise<Binding> {
  const { resource } = binding.spec;
  const isServed =
    resource.apiVersion === template.apiVersion ||
    (await findServedVersion(kube, resource))?.apiVersion === resource.apiVersion;
  return isServed ? binding : setPathValue(binding, ["spec", "resource", "apiVersion"], template.apiVersion);
}

async function reconcileBinding(
  task: Task,
  context: Context<"bind">,
  type: ResourceType,
  policies: PolicySource,
  mayBeHashed: boolean,
): Promise<RequeueResult | undefined> {
  const { ref } = task;
  // The target is read before its sources, so that a slow invocation cannot overwrite newer content.
  const { name, binding: storedBinding } = await readBinding(context.kube, ref, { mayBeHashed, cache: "target" });
  const template = await context.kube.get(type, ref, { cache: "ordered" });
  if (!template) return;
  if (!storedBinding && !mayBeHashed && template.metadata.annotations?.[HASHED_BINDING_NAME]) {
    return reconcileBinding(task, context, type, policies, true);
  }
  const target = resolveBindTarget(template, { name, binding: storedBinding });
  const { binding, blocker } = target;
  // Cached rules may be older than those that another invocation has applied. The check refreshes the cache.
  const hasRevisionChanged =
    binding && binding.metadata.annotations?.[RULES_REVISION] !== context.interpreter.getRevision(ref);
  if (hasRevisionChanged && !(await isInterpreterCurrent(context, task, ref))) return { at: context.now() };
  const inputs = createBindInputs(context.interpreter);
  // A new ID would orphan the binding's Works, and their member objects would be deleted.
  if (binding && !getBindingId(binding))
    inputs.newBindingId = (await readLostBindingId(context.kube, binding)) ?? inputs.newBindingId;
  const computeUpdate = (match: PolicyMatch): BindingUpdate => resolveBindingUpdate(inputs, match, template, target);

  const servedBinding = binding && (await ensureServedVersion(context, binding, template));
  let match = await resolvePolicyMatch(context, policies, template, servedBinding);
  const proposed = computeUpdate(match);
  const isBindingChanged = (): boolean => !isSameJson(proposed.buildBinding(template) ?? binding, binding);
  if (proposed.template !== template || (await computeWithCalls(isBindingChanged))) {
    // The cache is enough for a first claim, as the new binding's own event checks it.
    if (storedBinding || getClaim(template))
      match = await resolvePolicyMatch(context, createConsistentPolicySource(context), template, servedBinding);
    const stored = await writeBindingUpdate(context, type, template, binding, computeUpdate(match));
    if (binding && (await haveSourcesChanged(context, type, stored, match))) {
      return reconcileBinding(task, context, type, createConsistentPolicySource(context), mayBeHashed);
    }
  }
  if (match.type === "alias") context.enqueue("bind", { ...ref, apiVersion: match.apiVersion });
  if (blocker?.code === "NameConflict" && match.type === "governed") {
    await context.recordWarning(template, FAILURE_REASON, `Not propagated: ${blocker.message}`);
  }
  await reportDelay(context, match, template);
}

/** Reconciles one template's claim and binding with its policy. */
export const bindTemplate: Step<"bind"> = async (task, planeContext) => {
  const { ref, hints = [], marks, changedAt } = task;
  const type = await resolveServedType(planeContext.kube, ref);
  // A `ref` whose namespace does not match the kind's scope identifies no object.
  if (!type || type.namespaced !== Boolean(ref.namespace)) return;
  // A binding is usually deleted because its template was, and one read shows that.
  if (hints.includes("deleted") && !(await planeContext.kube.get(type, ref))) return;
  const context = await addKindRules(planeContext, task, ref);
  if (marks && hints.includes("added")) {
    const template = await context.kube.get(type, ref, { cache: "ordered" });
    if (!template || (await bindNewTemplate(context, type, template))) return;
  }
  // `kubectl replace` removes HASHED_BINDING_NAME. If that event is lost, the binding's resync restores it.
  const mayBeHashed = hints.includes("hashedBinding") || (hints.includes("resync") && hints.includes("claim"));
  // Under `run`, `render-work` shares this process, and will need these lists once the binding is written.
  if (changedAt !== undefined && !getRequestObserver() && hints.includes("content"))
    readOverrides(context, { consistentRead: "recent" }).catch(() => {});
  return reconcileBinding(task, context, type, createCachedPolicySource(context), mayBeHashed);
};
