import { clamp, uniqBy } from "es-toolkit";
import { addFinalizer, hasFinalizer, removeFinalizers } from "../../shared/api/finalizers.ts";
import { type GroupVersionKind, isTerminating, type KubeObject } from "../../shared/api/meta.ts";
import type { PropagationPolicy } from "../../shared/api/policies.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import {
  getPropagationPolicyError,
  isValidPolicy,
  listUnsupportedFields,
  recordAdmission,
} from "../../shared/domain/admission/propagation-policy.ts";
import { isSkipped, isSkippedApi } from "../../shared/domain/matching/skipped.ts";
import {
  getPolicyId,
  getPolicyIdLabel,
  getPolicyType,
  isClaimedBy,
} from "../../shared/domain/propagation/claim-metadata.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { validateObject } from "../../shared/kube/validation.ts";
import type { Context, RequeueResult, Step } from "../../shared/runtime/function.ts";
import { reportSelectorError } from "./selector-errors.ts";

const [MIN_REQUEUE_DELAY_MS, MAX_REQUEUE_DELAY_MS] = [250, 60_000];

function getPolicyFinalizer({ metadata }: KubeObject): string {
  return `karmada.io/${metadata.namespace ? "" : "cluster-"}propagation-policy-controller`;
}

function buildIdSelector(policy: KubeObject): string {
  return `${getPolicyIdLabel(policy.metadata.namespace)}=${getPolicyId(policy)}`;
}

/** A manifest that was exported and applied under a new name still has the ID of the original. */
async function hasCopiedId({ kube }: Context, policy: KubeObject): Promise<boolean> {
  const { namespace, uid } = policy.metadata;
  if (getPolicyId(policy) === uid || hasFinalizer(policy, getPolicyFinalizer(policy))) return false;
  const { items } = await kube.readPage(getPolicyType(namespace), {
    labelSelector: buildIdSelector(policy),
    metadataOnly: true,
  });
  return items.some(({ metadata }) => metadata.uid !== uid);
}

/** Gives a policy its ID and finalizer, unless Karmada's webhook has. Returns the stored policy. */
async function ensureAdmitted(context: Context, policy: KubeObject): Promise<KubeObject> {
  const { namespace, uid = "", labels } = policy.metadata;
  const label = getPolicyIdLabel(namespace);
  if (labels?.[label] && hasFinalizer(policy, getPolicyFinalizer(policy))) return policy;
  const id = (await hasCopiedId(context, policy)) ? uid : getPolicyId(policy);
  const labelled = { ...policy, metadata: { ...policy.metadata, labels: { ...labels, [label]: id } } };
  return context.kube.update(
    omitSchema(getPolicyType(namespace)),
    recordAdmission(addFinalizer(labelled, getPolicyFinalizer(policy))),
  );
}

function listSelectedKinds({ spec }: PropagationPolicy): GroupVersionKind[] {
  return uniqBy(spec.resourceSelectors, ({ apiVersion, kind }) => `${apiVersion}/${kind}`);
}

async function hasClaimedTemplates({ kube, settings }: Context, policy: PropagationPolicy): Promise<boolean> {
  const { metadata } = policy;
  const options = { namespace: metadata.namespace, labelSelector: buildIdSelector(policy), metadataOnly: true };
  for (const kind of listSelectedKinds(policy)) {
    const type = isSkippedApi(kind, settings) ? undefined : await resolveServedType(kube, kind);
    if (!type || (metadata.namespace && !type.namespaced)) continue;
    for await (const { items } of kube.readPages(type, options)) {
      if (items.some((template) => isClaimedBy(template, metadata) && !isSkipped(template, settings))) return true;
    }
  }
  return false;
}

/** Removes a terminating policy's finalizer once `bind-resource` has removed its claims. */
async function finalizePolicy(context: Context, policy: KubeObject): Promise<RequeueResult | undefined> {
  const { namespace, deletionTimestamp = "" } = policy.metadata;
  if (!hasFinalizer(policy, getPolicyFinalizer(policy))) return;
  // An invalid policy's selectors do not identify its claims, so those are removed after its deletion.
  if (isValidPolicy(policy) && (await hasClaimedTemplates(context, policy))) {
    const now = context.now();
    return { at: now + clamp((now - Date.parse(deletionTimestamp)) / 4, MIN_REQUEUE_DELAY_MS, MAX_REQUEUE_DELAY_MS) };
  }
  await context.kube.update(omitSchema(getPolicyType(namespace)), removeFinalizers(policy, getPolicyFinalizer(policy)));
}

export const admitPropagationPolicy: Step = async (task, context) => {
  const type = getPolicyType(task.ref.namespace);
  // A malformed policy is admitted and reported too, and its finalizer must be removable.
  const stored = await context.kube.get(omitSchema(type), task.ref, { cache: "ordered" });
  if (!stored) return;
  if (isTerminating(stored)) return finalizePolicy(context, stored);
  const admitted = await ensureAdmitted(context, stored);
  const validationError = getPropagationPolicyError(stored);
  if (validationError) return void (await context.recordWarning(admitted, "InvalidPolicy", validationError));
  const policy = validateObject(type, admitted);
  const unsupportedFieldList = listUnsupportedFields(policy).join(", ");
  if (unsupportedFieldList)
    await context.recordWarning(
      policy,
      "UnsupportedField",
      `${unsupportedFieldList}: not supported; the rest of the policy applies`,
    );
  return reportSelectorError(task, context, type, policy);
};
