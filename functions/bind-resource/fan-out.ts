import { intersection, partition, uniq, uniqBy } from "es-toolkit";
import * as z from "zod";
import { bindingTypes, clusterResourceBindings, resourceBindings } from "../../shared/api/binding.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef, isTerminating, type ObjectRef } from "../../shared/api/meta.ts";
import { buildNameSelector } from "../../shared/api/names.ts";
import type { PropagationPolicy, ResourceSelector } from "../../shared/api/policies.ts";
import { applyPolicyDefaults } from "../../shared/domain/admission/propagation-policy.ts";
import { isLabelValue } from "../../shared/domain/matching/labels.ts";
import { isSkippedApi } from "../../shared/domain/matching/skipped.ts";
import {
  getClaim,
  getPolicyId,
  getPolicyIdLabel,
  getPolicyType,
  isClaimedBy,
} from "../../shared/domain/propagation/claim-metadata.ts";
import { computeMatchScore } from "../../shared/domain/propagation/policy-ranking.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import type { ListOptions } from "../../shared/kube/list.ts";
import { isUsablePolicy } from "../../shared/repositories/policies.ts";
import { listFanOutPage } from "../../shared/runtime/fan-out/pages.ts";
import { buildCollectionRef, type Context, defineStep, type Step } from "../../shared/runtime/function.ts";
import { getBoundTemplateRef } from "./confirm.ts";
import { hasCurrentRules } from "./rules.ts";

const templateKindSchema = z.object({ apiVersion: z.string(), kind: z.string() });
type TemplateKind = z.infer<typeof templateKindSchema>;

/** Absent for ResourceBindings, which are listed first. */
const bindingScopeSchema = z.object({ isClusterScoped: z.literal(true) }).optional();
type BindingScope = z.infer<typeof bindingScopeSchema>;

function getPolicyRef({ namespace, name }: ObjectRef): ObjectRef {
  const { apiVersion, kind } = getPolicyType(namespace);
  return { apiVersion, kind, namespace, name };
}

async function readCachedPolicy(
  context: Context,
  { namespace, name }: ObjectRef,
): Promise<PropagationPolicy | undefined> {
  return (await context.readCollection(getPolicyType(namespace))).find(name, namespace);
}

/** The most selective list options that cover every object that `selectors` match. */
function buildListOptions(selectors: readonly ResourceSelector[]): ListOptions {
  const namespaces = uniq(selectors.map(({ namespace }) => namespace));
  const [first = [], ...others] = selectors.map(({ labelSelector }) =>
    Object.entries(labelSelector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`),
  );
  return {
    namespace: namespaces.length === 1 ? namespaces[0] : undefined,
    labelSelector: others.reduce((common, labels) => intersection(common, labels), first).join(","),
  };
}

/** Whether a selector names one object, which needs no list. */
function isSingleObjectSelector({ name, namespace }: ResourceSelector): boolean {
  return Boolean(name && namespace);
}

/** Queues the objects that a policy selects by name, and a fan-out for each kind that needs a list. */
export const enqueuePolicyTargets: Step<"bind" | { step: "sweep-kind"; payload: TemplateKind }> = async (
  { ref },
  context,
) => {
  const policy = await readCachedPolicy(context, ref);
  if (!policy || !(isTerminating(policy) || isUsablePolicy(policy))) return;
  const selectors = applyPolicyDefaults(policy).spec.resourceSelectors.filter(
    (selector) => !isSkippedApi(selector, context.settings),
  );
  const [objectSelectors, listSelectors] = partition(
    selectors,
    (selector) => isSingleObjectSelector(selector) && !isTerminating(policy),
  );
  for (const { apiVersion, kind, namespace, name = "" } of objectSelectors) {
    context.enqueue("bind", { apiVersion, kind, namespace, name });
  }
  for (const { apiVersion, kind } of uniqBy(listSelectors, (selector) => `${selector.apiVersion}/${selector.kind}`)) {
    context.enqueue({ step: "sweep-kind", payload: { apiVersion, kind } }, ref);
  }
};

/** Queues the templates of one kind that the policy `task.ref` selects or has claimed. */
async function enqueueTemplatePage(
  task: Task,
  context: Context<"bind">,
  templateKind: TemplateKind,
): Promise<undefined> {
  const { ref } = task;
  const [policy, type] = await Promise.all([
    readCachedPolicy(context, ref),
    resolveServedType(context.kube, templateKind),
  ]);
  if (!policy || !type || (ref.namespace && !type.namespaced)) return;
  const isPolicyTerminating = isTerminating(policy);
  const selectors = applyPolicyDefaults(policy).spec.resourceSelectors.filter(
    (selector) =>
      selector.apiVersion === templateKind.apiVersion &&
      selector.kind === templateKind.kind &&
      !isSingleObjectSelector(selector),
  );
  if (!isPolicyTerminating && (selectors.length === 0 || !isUsablePolicy(policy))) return;
  // A selector with a name ignores its labels.
  const scope = isPolicyTerminating
    ? { namespace: ref.namespace, labelSelector: `${getPolicyIdLabel(ref.namespace)}=${getPolicyId(policy)}` }
    : buildListOptions(
        selectors.map((selector) => (selector.name ? { ...selector, labelSelector: undefined } : selector)),
      );
  const [{ name = "" } = {}] = selectors;
  const canSelectByName = !isPolicyTerminating && selectors.length === 1 && name && isLabelValue(name);
  const fieldSelector = canSelectByName ? buildNameSelector(name) : undefined;
  for (const template of await listFanOutPage(task, context, type, { ...scope, fieldSelector, metadataOnly: true })) {
    const isAffected = getClaim(template) ? isClaimedBy(template, ref) : computeMatchScore(policy, template) > 0;
    if (isAffected) context.enqueue("bind", getRef(template));
  }
}

export const enqueueTemplatesOfKind = defineStep({
  payloadSchema: templateKindSchema,
  // `ref` had the templates' kind, with the policy's namespace and name.
  migrateTask: ({ ref, ...task }) => ({
    ...task,
    ref: getPolicyRef(ref),
    payload: { apiVersion: ref.apiVersion, kind: ref.kind },
  }),
  run: enqueueTemplatePage,
});

/** Queues the templates whose bindings have a policy's claim, regardless of its current selectors. */
function createClaimFanOut<const Name extends string>(step: Name, { byId }: { byId: boolean }) {
  return defineStep({
    payloadSchema: bindingScopeSchema,
    // `ref` had the bindings' kind in place of the policy's.
    migrateTask: (task) =>
      task.ref.kind === clusterResourceBindings.kind
        ? { ...task, ref: getPolicyRef(task.ref), payload: { isClusterScoped: true } }
        : task,
    async run(task, context: Context<"bind" | { step: Name; payload: BindingScope }>, scope) {
      const { ref } = task;
      // A cluster-wide policy has bindings of both kinds.
      const type = scope?.isClusterScoped ? clusterResourceBindings : resourceBindings;
      if (!ref.namespace && type.namespaced && !task.cursor) {
        context.enqueue({ step, payload: { isClusterScoped: true } }, ref);
      }
      const policy = byId ? await readCachedPolicy(context, ref) : undefined;
      const labelSelector = getPolicyIdLabel(ref.namespace) + (policy ? `=${getPolicyId(policy)}` : "");
      const options = { namespace: ref.namespace, labelSelector, skipMalformed: true };
      for (const binding of await listFanOutPage(task, context, type, options)) {
        if (isClaimedBy(binding, ref)) context.enqueue("bind", getBoundTemplateRef(binding));
      }
    },
  });
}
export const enqueueClaimsById = createClaimFanOut("sweep-claims-by-id", { byId: true });
/** For a policy whose claims may carry an ID that it no longer has. */
export const enqueueClaimsByName = createClaimFanOut("sweep-claims-by-name", { byId: false });

/** Queues the policies whose `spec.dependentOverrides` list the override policy `task.ref`. */
export const enqueueDependentPolicies: Step<"sweep-policy"> = async ({ ref: { namespace, name } }, context) => {
  for (const policy of (await context.readCollection(getPolicyType(namespace))).items) {
    const isDependent = policy.metadata.namespace === namespace && policy.spec.dependentOverrides?.includes(name);
    if (isDependent) context.enqueue("sweep-policy", getRef(policy));
  }
};

/** Queues the templates whose bindings were interpreted with other rules than their kind now has. */
export const enqueueInterpretedTemplates: Step<"bind" | "sweep-interpreted"> = async (task, context) => {
  const type = bindingTypes.find(({ kind }) => kind === task.ref.kind);
  if (!type) {
    for (const bindingType of bindingTypes) context.enqueue("sweep-interpreted", buildCollectionRef(bindingType));
    return;
  }
  for (const binding of await listFanOutPage(task, context, type, { skipMalformed: true })) {
    if (!(await hasCurrentRules(context, task, binding))) context.enqueue("bind", getBoundTemplateRef(binding));
  }
};
