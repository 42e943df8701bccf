import { bindingTypes, getBindingType } from "../../shared/api/binding.ts";
import { buildBindingRef } from "../../shared/api/names.ts";
import { clusterOverridePolicies, overridePolicies } from "../../shared/api/policies.ts";
import { clusterWorkloadRollouts, workloadRollouts } from "../../shared/api/workload-rollout.ts";
import { getDesiredClusters } from "../../shared/domain/bindings/works.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { createBindingFanOut } from "../../shared/runtime/fan-out/bindings.ts";
import { listFanOutPage } from "../../shared/runtime/fan-out/pages.ts";
import { createWorkFanOut, getClusterWorksRef } from "../../shared/runtime/fan-out/works.ts";
import { buildCollectionRef, defineFunction, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { bindingWatch, claimField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, labelsField, readyField } from "../../shared/runtime/watches/clusters.ts";
import { generationField, terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { overrideGenerationField, overridePolicyWatch } from "../../shared/runtime/watches/policies.ts";
import { rolloutPolicyWatch, rolloutWatch } from "../../shared/runtime/watches/rollouts.ts";
import { autoscalerField, workWatch } from "../../shared/runtime/watches/works.ts";
import { enqueueWaitingBindings } from "./await-dependencies.ts";
import { enqueueStagedDependencies } from "./dependent-health.ts";
import { renderBinding } from "./render-binding.ts";
import {
  awaitedDependenciesField,
  deliveryField,
  dependencyAppliedField,
  dependencyStageField,
  dependentHealthField,
  jobScheduleField,
  locationField,
  runStatusField,
  shrinkingField,
  stagedHealthField,
  stagedMarkerField,
  stagedScheduleField,
} from "./watched-fields.ts";

/** An edited or deleted policy's previous selectors are unknown, so every binding in its scope is rendered again. */
const enqueueOverrideScope: Step<"sweep"> = async ({ ref: { namespace } }, context) => {
  for (const type of namespace ? [getBindingType(namespace)] : bindingTypes) {
    context.enqueue("sweep", buildCollectionRef(type, namespace));
  }
  return undefined;
};

/** A cluster's labels and location matter to a Work only through overrides. */
const enqueueOverriddenBindings: Step<"binding"> = async (task, context) => {
  const policies = await Promise.all(
    [overridePolicies, clusterOverridePolicies].map((type) => context.readCollection(type)),
  );
  return policies.some(({ items }) => items.length > 0)
    ? createWorkFanOut("binding", "binding")(task, context)
    : undefined;
};

/** A cluster's readiness and labels decide its stage, and whether that stage waits for it. */
const enqueueOpenRollouts: Step<"binding"> = async (task, context) => {
  const type = task.ref.kind === workloadRollouts.kind ? workloadRollouts : clusterWorkloadRollouts;
  // A role from before an upgrade forbids the list, and then no rollout can advance.
  const rollouts = await listFanOutPage(task, context, type, { skipMalformed: true }).catch((error) =>
    hasStatus(error, 403) ? [] : Promise.reject(error),
  );
  for (const { metadata, status } of rollouts)
    if (status?.phase !== "Complete" || status.unavailableClusters)
      context.enqueue("binding", buildBindingRef(metadata));
  return undefined;
};

export const renderWork = defineFunction({
  name: "render-work",
  summary: "Writes a Work for each of a binding's clusters, from its template and the overrides",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(bindingWatch, {
      types: ["added", "modified", "resync"],
      fields: [deliveryField, terminatingField],
      step: "binding",
    }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [
        shrinkingField,
        claimField,
        jobScheduleField,
        stagedScheduleField,
        awaitedDependenciesField,
        stagedMarkerField,
      ],
      step: "binding",
      background: true,
    }),
    defineTrigger(workWatch, {
      types: ["deleted"],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
    defineTrigger(workWatch, {
      types: ["modified"],
      fields: [generationField, autoscalerField, runStatusField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
    defineTrigger(workWatch, {
      types: ["modified", "deleted"],
      fields: [dependencyAppliedField],
      step: "dependency",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
    defineTrigger(rolloutWatch, {
      types: ["modified"],
      fields: [dependencyStageField],
      step: "dependency",
      getObjectRef: ({ owner }) => owner,
      background: true,
    }),
    defineTrigger(workWatch, { types: ["modified"], fields: [dependentHealthField], step: "dependent" }),
    defineTrigger(overridePolicyWatch, {
      types: ["added", "modified", "deleted"],
      extraFields: [overrideGenerationField],
      step: "overrides",
      getObjectRef: ({ ref }) => ({ ...ref, name: "*" }),
    }),
    defineTrigger(rolloutPolicyWatch, {
      types: ["added", "modified", "deleted"],
      extraFields: [overrideGenerationField],
      step: "overrides",
      getObjectRef: ({ ref }) => ({ ...ref, name: "*" }),
    }),
    defineTrigger(rolloutWatch, {
      types: ["modified", "deleted"],
      fields: [generationField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
    }),
    // A slow invocation may create a Work after an abort.
    defineTrigger(workWatch, {
      types: ["added", "modified"],
      fields: [stagedHealthField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
    }),
    ...[workloadRollouts, clusterWorkloadRollouts].map((type) =>
      defineTrigger(clusterWatch, {
        types: ["modified"],
        fields: [readyField, labelsField, locationField],
        step: "rollouts",
        getObjectRef: () => buildCollectionRef(type),
      }),
    ),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [labelsField, locationField],
      step: "cluster",
      getObjectRef: getClusterWorksRef,
    }),
  ],
  cacheWatches: RULE_WATCHES,
  steps: {
    binding: renderBinding,
    dependency: enqueueWaitingBindings,
    dependent: enqueueStagedDependencies,
    overrides: enqueueOverrideScope,
    cluster: enqueueOverriddenBindings,
    rollouts: enqueueOpenRollouts,
    sweep: createBindingFanOut("binding", () => (binding) => getDesiredClusters(binding).size > 0),
  },
});
