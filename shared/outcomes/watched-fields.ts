import type { Binding } from "../api/binding.ts";
import type { Cluster } from "../api/cluster.ts";
import { getCondition } from "../api/conditions.ts";
import type { EtcdPlacement } from "../api/etcd-placement.ts";
import { listLatestFinished, listLatestStarted } from "../domain/bindings/eviction-history.ts";
import { listBindingStates } from "../domain/status/binding-states.ts";
import { BECAME_READY_CONDITION } from "../domain/status/health-conditions.ts";
import { defineField, KEEP_DIGEST } from "../runtime/watch.ts";

const keepDigestIfEmpty = (items: unknown[]): unknown => (items.length ? items : KEEP_DIGEST);

export const scheduledField = defineField("scheduled", (binding: Binding) => {
  const condition = getCondition(binding, "Scheduled");
  return condition && [condition.status, condition.reason, binding.status?.lastScheduledTime];
});

export const evictionStartedField = defineField("evictionStarted", (binding: Binding) =>
  keepDigestIfEmpty(
    listLatestStarted(binding).map(({ fromCluster, creationTimestamp }) => [fromCluster, creationTimestamp]),
  ),
);

export const evictionFinishedField = defineField("evictionFinished", (binding: Binding) =>
  keepDigestIfEmpty(listLatestFinished(binding)),
);

export const dispatchingField = defineField("dispatching", (binding: Binding) => getCondition(binding, "Dispatching"));

export const badStatesField = defineField("badStates", (binding: Binding) => {
  const states = listBindingStates(binding);
  return states.length
    ? states.map(({ type, condition, isTransient }) => [
        type,
        condition.reason,
        condition.lastTransitionTime,
        isTransient,
      ])
    : undefined;
});

export const rolledOutField = defineField(
  "rolledOut",
  (binding: Binding) => getCondition(binding, BECAME_READY_CONDITION)?.message,
);

export const placedField = defineField("placed", (binding: Binding) =>
  binding.status?.schedulerObservedGeneration === binding.metadata.generation
    ? [binding.spec.clusters, getCondition(binding, "Scheduled")?.status]
    : KEEP_DIGEST,
);

/** Changes with the id of `Cluster Not Ready`. */
export const notReadyField = defineField("notReady", (cluster: Cluster) => {
  const ready = getCondition(cluster, "Ready");
  return ready && ready.status !== "True" ? [ready.reason, ready.lastTransitionTime] : undefined;
});

export const availableField = defineField("available", (placement: EtcdPlacement) => {
  const available = getCondition(placement, "Available");
  return available && [available.status, available.reason];
});
