import type { Binding } from "../../shared/api/binding.ts";
import { services } from "../../shared/api/builtin.ts";
import { interpreterCustomizations } from "../../shared/api/interpreters.ts";
import type { Change } from "../../shared/api/messages/change.ts";
import type { ObjectRef } from "../../shared/api/meta.ts";
import { getHashedName } from "../../shared/api/names.ts";
import { buildCollectionRef, defineFunction, defineTrigger } from "../../shared/runtime/function.ts";
import { bindingWatch, claimField, rulesField, targetsField } from "../../shared/runtime/watches/bindings.ts";
import { generationField, terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { definitionWatch, interpreterWatch } from "../../shared/runtime/watches/interpreters.ts";
import {
  overridePolicyWatch,
  policyIdField,
  policySpecField,
  propagationPolicyWatch,
} from "../../shared/runtime/watches/policies.ts";
import { hashedBindingField, templateContentField, templateWatch } from "../../shared/runtime/watches/templates.ts";
import { isServiceKind } from "../../shared/runtime/watches/webhook-requests.ts";
import { webhookBackendWatch, webhookWatch } from "../../shared/runtime/watches/webhooks.ts";
import { bindTemplate } from "./bind.ts";
import { confirmBinding } from "./confirm.ts";
import {
  enqueueClaimsById,
  enqueueClaimsByName,
  enqueueDependentPolicies,
  enqueueInterpretedTemplates,
  enqueuePolicyTargets,
  enqueueTemplatesOfKind,
} from "./fan-out.ts";
import { reportInvalidScripts } from "./rules.ts";
import {
  backendsField,
  requiredServiceField,
  serviceField,
  serviceSelectorsField,
  templateClaimField,
  unclaimedField,
} from "./watched-fields.ts";
import { enqueueWebhooks, reconcileWebhooks, reportWebhooks } from "./webhooks.ts";

const ALL_SERVICES = buildCollectionRef(services);

const getServiceRef = (ref: ObjectRef | undefined): ObjectRef | undefined =>
  ref && isServiceKind(ref) ? ref : undefined;

const getKindRef = ({ ref }: Change): ObjectRef => ({ ...ref, name: "*" });

const getTemplateRef = ({ owner }: Change): ObjectRef | undefined => owner;

/** A binding that becomes a dependency again may have missed edits of its template. */
function getDependencyTemplateRef({ object, owner }: Change): ObjectRef | undefined {
  return !object || (object as Binding).spec?.requiredBy?.length ? owner : undefined;
}

function getHashedTemplateRef({ ref, owner }: Change): ObjectRef | undefined {
  return owner && ref.name === getHashedName(owner) ? owner : undefined;
}

export const bindResource = defineFunction({
  name: "bind-resource",
  summary: "Matches templates to policies, claims them and keeps their bindings up to date",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(templateWatch, {
      types: ["added", "modified", "resync"],
      fields: [templateContentField, hashedBindingField],
      step: "bind",
    }),
    defineTrigger(templateWatch, {
      types: ["modified"],
      fields: [unclaimedField],
      extraFields: [templateClaimField],
      step: "bind",
      getObjectRef: ({ parts, ref }) => (parts.includes(templateClaimField.name) ? ref : undefined),
    }),
    defineTrigger(bindingWatch, { types: ["added"], step: "confirm" }),
    defineTrigger(bindingWatch, {
      types: ["resync"],
      step: "bind",
      getObjectRef: getHashedTemplateRef,
      background: true,
    }),
    defineTrigger(bindingWatch, { types: ["deleted"], step: "bind", getObjectRef: getTemplateRef }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [claimField, rulesField],
      step: "bind",
      getObjectRef: getTemplateRef,
    }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [targetsField],
      step: "bind",
      getObjectRef: getDependencyTemplateRef,
    }),
    defineTrigger(propagationPolicyWatch, {
      types: ["added", "modified"],
      fields: [policySpecField, terminatingField],
      step: "sweep-policy",
    }),
    defineTrigger(propagationPolicyWatch, { types: ["resync"], step: "sweep-policy", background: true }),
    defineTrigger(propagationPolicyWatch, {
      types: ["modified"],
      fields: [policySpecField, terminatingField],
      step: "sweep-claims-by-id",
    }),
    defineTrigger(propagationPolicyWatch, {
      types: ["modified"],
      fields: [policyIdField],
      step: "sweep-claims-by-name",
    }),
    defineTrigger(propagationPolicyWatch, { types: ["deleted"], step: "sweep-claims-by-name" }),
    defineTrigger(overridePolicyWatch, { types: ["added", "resync"], step: "sweep-dependants" }),
    defineTrigger(interpreterWatch, { step: "sweep-interpreted", getObjectRef: getKindRef }),
    defineTrigger(interpreterWatch, {
      types: ["added", "modified"],
      step: "check-scripts",
      getObjectRef: ({ ref }) => (ref.kind === interpreterCustomizations.kind ? ref : undefined),
    }),
    // A CRD that is new has no templates.
    defineTrigger(definitionWatch, {
      types: ["modified", "deleted"],
      fields: [generationField],
      step: "sweep-interpreted",
      getObjectRef: getKindRef,
    }),
    defineTrigger(webhookWatch, {
      types: ["added", "modified", "resync"],
      fields: [backendsField],
      step: "webhooks-reconcile",
    }),
    defineTrigger(webhookBackendWatch, {
      extraFields: [serviceField],
      step: "webhooks-enqueue",
      getObjectRef: ({ ref }) => getServiceRef(ref) ?? ALL_SERVICES,
    }),
    defineTrigger(propagationPolicyWatch, {
      types: ["added", "modified", "deleted"],
      fields: [serviceSelectorsField],
      step: "webhooks-enqueue",
      getObjectRef: () => ALL_SERVICES,
    }),
    defineTrigger(bindingWatch, {
      types: ["added", "deleted"],
      fields: [requiredServiceField],
      step: "webhooks-enqueue",
      getObjectRef: getTemplateRef,
    }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [claimField, requiredServiceField],
      step: "webhooks-enqueue",
      getObjectRef: ({ owner }) => getServiceRef(owner),
    }),
  ],
  // These steps must not wait behind the `bind` tasks that a webhook delays.
  getPartition: ({ step }) => (step.startsWith("webhooks-") ? "webhooks" : undefined),
  steps: {
    bind: bindTemplate,
    confirm: confirmBinding,
    "sweep-policy": enqueuePolicyTargets,
    "sweep-kind": enqueueTemplatesOfKind,
    "sweep-claims-by-id": enqueueClaimsById,
    "sweep-claims-by-name": enqueueClaimsByName,
    "sweep-dependants": enqueueDependentPolicies,
    "sweep-interpreted": enqueueInterpretedTemplates,
    "check-scripts": reportInvalidScripts,
    "webhooks-enqueue": enqueueWebhooks,
    "webhooks-reconcile": reconcileWebhooks,
    "webhooks-report": reportWebhooks,
  },
});
