import { bindingTypes } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { listNoExecuteTaints, setTaintTimestamps } from "../../shared/domain/eviction/taints.ts";
import { reserveEvictionTokens } from "../../shared/repositories/eviction-tokens.ts";
import { createBindingFanOut } from "../../shared/runtime/fan-out/bindings.ts";
import {
  buildCollectionRef,
  type Context,
  defineFunction,
  defineTrigger,
  type Step,
} from "../../shared/runtime/function.ts";
import { bindingWatch, claimField, targetsField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, noExecuteField, unavailableField } from "../../shared/runtime/watches/clusters.ts";
import { interpreterWatch } from "../../shared/runtime/watches/interpreters.ts";
import { evictBinding, isEvictionImminent } from "./evict-binding.ts";
import { applicationHealthField, jobTraitsField } from "./watched-fields.ts";

function enqueueBindingFanOut(context: Context<"sweep">): void {
  for (const type of bindingTypes) context.enqueue("sweep", buildCollectionRef(type));
}

/** Writing `timeAdded` triggers this step again, which then starts the fan-out. */
const recordTaintTimes: Step<"sweep"> = async (_task, context) => {
  const cluster = await context.readObject(clusters);
  if (!cluster || listNoExecuteTaints(cluster).length === 0) return;
  const timestamped = setTaintTimestamps(cluster, context.now());
  if (timestamped === cluster) enqueueBindingFanOut(context);
  else await context.kube.update(clusters, timestamped);
};

/** Stores the eviction throttle's state, and enqueues the evictions that it may have blocked. */
const updateThrottle: Step<"sweep"> = async (task, context) => {
  await reserveEvictionTokens(context, []);
  if (task.hints?.includes("modified") || task.hints?.includes("deleted")) enqueueBindingFanOut(context);
  return undefined;
};

export const enqueueEviction = defineFunction({
  name: "enqueue-eviction",
  summary: "Turns NoExecute taints and failing applications into eviction tasks, at the eviction rate",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(clusterWatch, { types: ["added", "modified", "resync"], fields: [noExecuteField], step: "taints" }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [unavailableField],
      step: "brake",
      getObjectRef: () => buildCollectionRef(clusters),
    }),
    defineTrigger(clusterWatch, {
      types: ["added", "deleted", "resync"],
      step: "brake",
      getObjectRef: () => buildCollectionRef(clusters),
    }),
    defineTrigger(bindingWatch, {
      types: ["added", "modified", "resync"],
      fields: [targetsField, applicationHealthField],
      step: "binding",
      background: true,
    }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [claimField, jobTraitsField],
      step: "binding",
      background: true,
    }),
  ],
  cacheWatches: [interpreterWatch],
  steps: {
    taints: recordTaintTimes,
    brake: updateThrottle,
    binding: evictBinding,
    sweep: createBindingFanOut("binding", async (context) => {
      const fleet = await context.readCollection(clusters);
      return (binding) => isEvictionImminent(binding, fleet, context.settings);
    }),
  },
});
