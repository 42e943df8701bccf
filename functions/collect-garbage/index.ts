import type { Change } from "../../shared/api/messages/change.ts";
import {
  getDefaultBindingRef,
  getDefaultWorkName,
  getHashedBindingRef,
  getHashedName,
} from "../../shared/api/names.ts";
import { defineFunction, defineTrigger } from "../../shared/runtime/function.ts";
import type { Watch } from "../../shared/runtime/watch.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch } from "../../shared/runtime/watches/clusters.ts";
import { terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { namespaceWatch } from "../../shared/runtime/watches/namespaces.ts";
import {
  overridePolicyWatch,
  propagationPolicyWatch,
  taintPolicyWatch,
} from "../../shared/runtime/watches/policies.ts";
import { hashedBindingField, templateWatch } from "../../shared/runtime/watches/templates.ts";
import { workWatch } from "../../shared/runtime/watches/works.ts";
import { collectBinding } from "./bindings.ts";
import { finishDeletion } from "./cascade.ts";
import { deleteExpiredJob } from "./expired-jobs.ts";
import { finalizeNamespace } from "./namespaces.ts";
import { protectedStatusField, protectionWatch, removeProtection } from "./protection.ts";
import { cascadingField, expiryField, failedJobRunsField } from "./watched-fields.ts";
import { checkBindingOfWork, collectWork, enqueueWorksByName } from "./works.ts";

const NON_DELETE_TYPES = ["added", "modified", "resync"] as const;

/** The watches of the kinds whose foreground and orphan deletions this function completes. */
const CASCADING_WATCHES: Watch[] = [
  templateWatch,
  protectionWatch,
  namespaceWatch,
  propagationPolicyWatch,
  overridePolicyWatch,
  taintPolicyWatch,
  bindingWatch,
  workWatch,
  clusterWatch,
];

/** A binding with a hashed name has Works of that same name. */
const getWorkName = ({ ref, owner }: Change): string =>
  !owner || ref.name === getHashedName(owner) ? ref.name : getDefaultWorkName(owner);

export const collectGarbage = defineFunction({
  name: "collect-garbage",
  summary: "Deletes the bindings and Works that have lost their owner, and completes deletions on the control plane",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(templateWatch, {
      types: ["deleted"],
      step: "collect-binding",
      getObjectRef: ({ ref }) => getDefaultBindingRef(ref),
    }),
    defineTrigger(templateWatch, {
      types: ["deleted"],
      fields: [hashedBindingField],
      step: "collect-binding",
      getObjectRef: ({ ref }) => getHashedBindingRef(ref),
    }),
    ...CASCADING_WATCHES.map((watch) =>
      defineTrigger(watch, { types: NON_DELETE_TYPES, fields: [cascadingField], step: "finish-deletion" }),
    ),
    defineTrigger(protectionWatch, {
      types: NON_DELETE_TYPES,
      fields: [protectedStatusField],
      step: "remove-protection",
    }),
    defineTrigger(namespaceWatch, { types: NON_DELETE_TYPES, fields: [terminatingField], step: "finalize-namespace" }),
    defineTrigger(templateWatch, { types: NON_DELETE_TYPES, fields: [expiryField], step: "expire-job" }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [failedJobRunsField],
      step: "expire-job",
      getObjectRef: ({ owner }) => owner,
    }),
    defineTrigger(bindingWatch, { types: ["added", "resync"], step: "collect-binding" }),
    defineTrigger(bindingWatch, {
      types: ["deleted"],
      step: "sweep-works",
      getObjectRef: ({ owner, ref }) => owner && ref,
      getPayload: (change) => ({ workName: getWorkName(change) }),
    }),
    // A slow invocation may create a Work after its binding is deleted, or replaced by one of the same name.
    defineTrigger(workWatch, {
      types: ["added", "resync"],
      step: "collect-work",
      getObjectRef: ({ owner, ref }) => owner && ref,
    }),
  ].map((trigger) => ({ ...trigger, background: true })),
  steps: {
    "collect-binding": collectBinding,
    "finish-deletion": finishDeletion,
    "remove-protection": removeProtection,
    "finalize-namespace": finalizeNamespace,
    "expire-job": deleteExpiredJob,
    "collect-work": collectWork,
    "sweep-works": enqueueWorksByName,
    "check-binding": checkBindingOfWork,
  },
});
