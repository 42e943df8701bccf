import type { Binding } from "../../shared/api/binding.ts";
import { hasFinalizer } from "../../shared/api/finalizers.ts";
import type { Change } from "../../shared/api/messages/change.ts";
import type { ObjectRef } from "../../shared/api/meta.ts";
import { DEPENDENCY_KINDS, LABEL_SELECTED_KINDS } from "../../shared/domain/interpreters/default-dependencies.ts";
import { defineFunction, defineTrigger } from "../../shared/runtime/function.ts";
import { defineWatch } from "../../shared/runtime/watch.ts";
import { bindingWatch, targetsField } from "../../shared/runtime/watches/bindings.ts";
import { terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { rolloutWatch } from "../../shared/runtime/watches/rollouts.ts";
import { templateContentField, templateWatch } from "../../shared/runtime/watches/templates.ts";
import { suspendedField, workWatch } from "../../shared/runtime/watches/works.ts";
import { distributeDependencies } from "./distribute.ts";
import { enqueueAttachedParents, enqueueAwaitingParents, enqueueRecordedParents } from "./fan-out.ts";
import { PARENT_FINALIZER } from "./record.ts";
import {
  activeRevisionsField,
  bindingDependenciesField,
  customDependencyField,
  objectLabelsField,
  uninterpretedField,
  workDependenciesField,
} from "./watched-fields.ts";

/**
 * The kinds of the recorded dependencies that the triggers on `templateWatch` do not cover. Those triggers pass only
 * `DEPENDENCY_KINDS`, so that the templates of other kinds cause no request.
 */
const dependencyWatch = defineWatch({
  name: "dependency",
  server: "plane",
  types: [],
  sourceWatches: [bindingWatch],
  metadataOnly: true,
});

/** A ClusterResourceBinding has no dependencies. */
const getNamespacedRef = (ref: ObjectRef | undefined): ObjectRef | undefined => (ref?.namespace ? ref : undefined);

const getRefOfKinds = (kinds: string[], ref: ObjectRef | undefined): ObjectRef | undefined =>
  ref && kinds.includes(ref.kind) ? getNamespacedRef(ref) : undefined;

function getFinalizingParentRef({ object, ref }: Change): ObjectRef | undefined {
  return !object || hasFinalizer(object, PARENT_FINALIZER) ? getNamespacedRef(ref) : undefined;
}

function getRequiredBindingRef({ object, owner, ref, parts }: Change): ObjectRef | undefined {
  const isRequired = object
    ? (object as Binding).spec?.requiredBy?.length
    : parts.includes(customDependencyField.name) || getRefOfKinds(DEPENDENCY_KINDS, owner);
  return isRequired ? getNamespacedRef(ref) : undefined;
}

export const bindDependencies = defineFunction({
  name: "bind-dependencies",
  summary: "Sends a workload's dependencies, such as its ConfigMaps and Secrets, to its targets",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(bindingWatch, {
      fields: [bindingDependenciesField],
      step: "distribute",
      getObjectRef: ({ ref }) => getNamespacedRef(ref),
    }),
    defineTrigger(bindingWatch, {
      types: ["modified", "resync"],
      fields: [terminatingField],
      step: "distribute",
      getObjectRef: getFinalizingParentRef,
    }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [uninterpretedField],
      step: "distribute",
      getObjectRef: ({ ref }) => getNamespacedRef(ref),
    }),
    defineTrigger(workWatch, {
      types: ["modified", "deleted"],
      fields: [workDependenciesField, suspendedField],
      step: "distribute",
      getObjectRef: ({ owner }) => getNamespacedRef(owner),
      background: true,
    }),
    defineTrigger(rolloutWatch, {
      types: ["modified", "deleted"],
      fields: [activeRevisionsField],
      step: "distribute",
      getObjectRef: ({ owner }) => getNamespacedRef(owner),
      background: true,
    }),
    defineTrigger(bindingWatch, {
      types: ["resync"],
      fields: [targetsField],
      step: "wake-parents",
      getObjectRef: getRequiredBindingRef,
    }),
    // It also covers a re-created dependency, which waits for the deletion of the previous object's binding.
    defineTrigger(bindingWatch, {
      types: ["deleted"],
      step: "enqueue-recorded-parents",
      getObjectRef: ({ owner }) => getRefOfKinds(DEPENDENCY_KINDS, owner),
    }),
    defineTrigger(templateWatch, {
      types: ["added"],
      step: "wake-awaiting",
      getObjectRef: ({ ref }) => getRefOfKinds(DEPENDENCY_KINDS, ref),
    }),
    defineTrigger(templateWatch, {
      types: ["modified"],
      fields: [templateContentField],
      step: "wake-awaiting",
      getObjectRef: ({ ref }) => getRefOfKinds(LABEL_SELECTED_KINDS, ref),
    }),
    defineTrigger(templateWatch, {
      types: ["resync"],
      step: "wake-awaiting",
      getObjectRef: ({ ref }) => getRefOfKinds(DEPENDENCY_KINDS, { ...ref, name: "*" }),
    }),
    defineTrigger(bindingWatch, {
      types: ["deleted"],
      fields: [customDependencyField],
      step: "enqueue-recorded-parents",
      getObjectRef: ({ owner }) => getNamespacedRef(owner),
    }),
    defineTrigger(dependencyWatch, {
      types: ["added", "modified"],
      extraFields: [objectLabelsField],
      step: "enqueue-recorded-parents",
      getObjectRef: ({ ref }) => getNamespacedRef(ref),
    }),
    defineTrigger(dependencyWatch, {
      types: ["resync"],
      step: "wake-awaiting",
      getObjectRef: ({ ref }) => getNamespacedRef({ ...ref, name: "*" }),
    }),
  ],
  cacheWatches: RULE_WATCHES,
  steps: {
    distribute: distributeDependencies,
    "wake-awaiting": enqueueAwaitingParents,
    "wake-parents": enqueueAttachedParents,
    "enqueue-recorded-parents": enqueueRecordedParents,
  },
});
