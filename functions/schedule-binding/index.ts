import { type Binding, resourceBindings } from "../../shared/api/binding.ts";
import type { Cluster } from "../../shared/api/cluster.ts";
import type { ObjectRef } from "../../shared/api/meta.ts";
import { decisionRecord } from "../../shared/domain/scheduling/reconcile/decision-record.ts";
import { buildCollectionRef, defineFunction, defineTrigger } from "../../shared/runtime/function.ts";
import { defineField, KEEP_DIGEST } from "../../shared/runtime/watch.ts";
import { bindingWatch, claimField } from "../../shared/runtime/watches/bindings.ts";
import { apisField, clusterSpecField, clusterWatch, labelsField } from "../../shared/runtime/watches/clusters.ts";
import { terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { enqueueChangedBindings, enqueueUnschedulableBindings } from "./fan-out.ts";
import { reconcileSchedule, retrySchedule } from "./schedule.ts";

const getAllBindingsRef = (): ObjectRef => buildCollectionRef(resourceBindings);

/** Any change of the spec but the scheduler's own, except on a binding that only its parents place. */
const toScheduleField = defineField("toSchedule", (binding: Binding) => {
  const { generation } = binding.metadata;
  const record = decisionRecord.read(binding);
  if (!record && !binding.spec.placement) return undefined;
  return record?.generation === generation ? KEEP_DIGEST : generation;
});

const capacityField = defineField("capacity", ({ status }: Cluster) => status?.resourceSummary);

export const scheduleBinding = defineFunction({
  name: "schedule-binding",
  summary: "Chooses a binding's clusters and divides its replicas among them",
  replaces: "karmada-scheduler",
  triggers: [
    defineTrigger(bindingWatch, {
      types: ["added", "modified", "resync"],
      fields: [toScheduleField, claimField],
      step: "schedule",
    }),
    // A resync of clusters needs no fan-out, as every binding has a resync of its own.
    defineTrigger(clusterWatch, { types: ["added", "deleted"], step: "sweep", getObjectRef: getAllBindingsRef }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [labelsField, clusterSpecField, terminatingField, apisField],
      step: "sweep",
      getObjectRef: getAllBindingsRef,
    }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [capacityField],
      step: "sweepWaiting",
      getObjectRef: getAllBindingsRef,
      background: true,
    }),
  ],
  steps: {
    schedule: reconcileSchedule,
    retry: retrySchedule,
    sweep: enqueueChangedBindings,
    sweepWaiting: enqueueUnschedulableBindings,
  },
});
