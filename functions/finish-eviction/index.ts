import { getBindingType } from "../../shared/api/binding.ts";
import type { Change } from "../../shared/api/messages/change.ts";
import type { ObjectRef } from "../../shared/api/meta.ts";
import { getExecutionNamespace } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import { hasOpenMigration } from "../../shared/domain/bindings/migration-state.ts";
import { createBindingFanOut, defineBindingFanOutTriggers } from "../../shared/runtime/fan-out/bindings.ts";
import { getClusterWorksRef } from "../../shared/runtime/fan-out/works.ts";
import { buildCollectionRef, defineFunction, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { bindingWatch, deletionMarksField, retainedField, rulesField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, noExecuteField, unavailableField } from "../../shared/runtime/watches/clusters.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { inactiveField, workWatch } from "../../shared/runtime/watches/works.ts";
import { reconcileBinding } from "./binding.ts";
import { reconcileCluster } from "./cluster.ts";
import { migrationField, pendingField, usageField } from "./watched-fields.ts";

const getNamespaceWorksRef = ({ ref }: Change): ObjectRef => buildCollectionRef(works, ref.namespace);

/** Other rules may name other dependencies, whose deletion on the binding's clusters is then no longer blocked. */
const enqueueReportingClusters: Step<"cluster"> = async ({ ref }, context) => {
  const binding = await context.readObject(getBindingType(ref.namespace), { cache: "ordered" });
  for (const { clusterName } of binding?.status?.aggregatedStatus ?? [])
    context.enqueue("cluster", buildCollectionRef(works, getExecutionNamespace(clusterName)));
  return undefined;
};

export const finishEviction = defineFunction({
  name: "finish-eviction",
  summary: "Ends eviction tasks and deletes old member objects, once that is safe",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(bindingWatch, {
      types: ["added", "modified", "resync"],
      fields: [migrationField, retainedField],
      step: "binding",
    }),
    defineTrigger(bindingWatch, { types: ["resync"], fields: [deletionMarksField], step: "binding" }),
    defineTrigger(bindingWatch, { types: ["modified"], fields: [rulesField], step: "rules" }),
    // A late task may have set or removed a label from a stale binding, so each change of one is checked.
    defineTrigger(workWatch, {
      types: ["modified"],
      fields: [pendingField, inactiveField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
    }),
    defineTrigger(workWatch, {
      types: ["modified"],
      fields: [pendingField, inactiveField, usageField],
      step: "cluster",
      getObjectRef: getNamespaceWorksRef,
    }),
    defineTrigger(workWatch, {
      types: ["resync"],
      fields: [pendingField],
      step: "cluster",
      getObjectRef: getNamespaceWorksRef,
    }),
    defineTrigger(workWatch, { types: ["deleted"], step: "cluster", getObjectRef: getNamespaceWorksRef }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [noExecuteField, unavailableField],
      step: "cluster",
      getObjectRef: getClusterWorksRef,
    }),
    ...defineBindingFanOutTriggers(
      defineTrigger(clusterWatch, { types: ["modified"], fields: [noExecuteField, unavailableField], step: "sweep" }),
    ),
  ].map((trigger) => ({ ...trigger, background: true })),
  cacheWatches: RULE_WATCHES,
  steps: {
    rules: enqueueReportingClusters,
    binding: reconcileBinding,
    cluster: reconcileCluster,
    sweep: createBindingFanOut("binding", () => hasOpenMigration),
  },
});
