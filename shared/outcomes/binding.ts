import type { Binding } from "../api/binding.ts";
import { getCondition } from "../api/conditions.ts";
import { getRef, type ObjectRef } from "../api/meta.ts";
import { listLatestFinished, listLatestStarted } from "../domain/bindings/eviction-history.ts";
import { RETAINED_CONDITION } from "../domain/bindings/migration-state.ts";
import { getTemplateRef } from "../domain/bindings/ownership.ts";
import { computeStateStartTime, listBindingStates } from "../domain/status/binding-states.ts";
import { BECAME_READY_CONDITION, getReadyGeneration } from "../domain/status/health-conditions.ts";
import { getConditionDetails } from "./condition.ts";
import type { Occurrence } from "./occurrence.ts";

type Refs = { subject: ObjectRef; binding: ObjectRef };

function* listScheduleOccurrences(binding: Binding, refs: Refs): Generator<Occurrence> {
  const { metadata, spec, status } = binding;
  const condition = getCondition(binding, "Scheduled");
  // An eviction removes a target before the scheduler has processed that generation.
  const isCurrent = status?.schedulerObservedGeneration === metadata.generation || !spec.gracefulEvictionTasks?.length;
  if (condition?.status !== "True" || !isCurrent) return;
  // These keys are hashed into the event's `id`, which consumers store.
  const clusters = (spec.clusters ?? []).map(({ name, replicas }) => ({ name, replicas }));
  const targetLabels = clusters.map(({ name, replicas }) => (replicas ? `${name}:${replicas}` : name));
  const details = {
    since: status?.lastScheduledTime,
    reason: "Success",
    message: `on ${targetLabels.join(", ") || "no cluster"}`,
  };
  const identity = [clusters, condition.lastTransitionTime];
  yield { type: "Workload Scheduled", fieldName: "placed", identity, detail: { ...refs, ...details, clusters } };
}

function* listEvictionOccurrences(binding: Binding, refs: Refs): Generator<Occurrence> {
  for (const { fromCluster, reason, replicas, creationTimestamp: since } of listLatestStarted(binding)) {
    const detail = { ...refs, since, reason, message: `leaving ${fromCluster}`, fromCluster, replicas };
    yield { type: "Eviction Started", fieldName: "evictionStarted", identity: fromCluster, detail };
  }
  for (const { cluster: fromCluster, reason, at: since, cancelled = false } of listLatestFinished(binding)) {
    const message = `${cancelled ? "stays on" : "has left"} ${fromCluster}`;
    const detail = { ...refs, since, reason, message, fromCluster, cancelled };
    yield { type: "Eviction Finished", fieldName: "evictionFinished", identity: fromCluster, detail };
  }
}

function* listBadStates(binding: Binding, refs: Refs): Generator<Occurrence> {
  const fieldName = "badStates";
  for (const state of listBindingStates(binding)) {
    const { type, condition } = state;
    const notBefore = computeStateStartTime(state);
    const detail = { ...refs, ...getConditionDetails(condition) };
    if (type === "Eviction Held") {
      const fromClusters = binding.spec.gracefulEvictionTasks?.map(({ fromCluster }) => fromCluster) ?? [];
      yield { type, fieldName, notBefore, detail: { ...detail, fromClusters } };
    } else yield { type, fieldName, notBefore, detail };
  }
}

function* listReadyOccurrences(binding: Binding, refs: Refs): Generator<Occurrence> {
  const condition = getCondition(binding, BECAME_READY_CONDITION);
  if (!condition) return;
  const generation = getReadyGeneration(condition);
  const message = `${generation ? `generation ${generation} is ` : ""}healthy on every target`;
  const detail = { ...refs, ...getConditionDetails(condition), message, generation };
  yield { type: "Workload Ready", fieldName: "rolledOut", identity: generation, detail };
}

export function listBindingOccurrences(binding: Binding): Occurrence[] {
  const refs = { subject: getTemplateRef(binding), binding: getRef(binding) };
  const occurrences = [listEvictionOccurrences, listScheduleOccurrences, listReadyOccurrences, listBadStates].flatMap(
    (list) => [...list(binding, refs)],
  );
  const dispatching = getCondition(binding, "Dispatching");
  const retained = getCondition(binding, RETAINED_CONDITION);
  if (retained) {
    occurrences.push({
      type: "Data Retained",
      fieldName: "retained",
      identity: retained.message,
      detail: { ...refs, ...getConditionDetails(retained) },
    });
  }
  if (dispatching?.status === "True") {
    occurrences.push({
      type: "Dispatch Resumed",
      fieldName: "dispatching",
      detail: { ...refs, ...getConditionDetails(dispatching) },
    });
  }
  return occurrences;
}
