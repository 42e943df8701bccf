/** The scheduler's status can wait for `aggregate-status`, which saves a write of the binding. */
import type { Binding } from "../../../api/binding.ts";
import { getCondition } from "../../../api/conditions.ts";
import type { Fleet } from "../framework/fleet.ts";
import { decisionRecord, isReschedulePending } from "./decision-record.ts";
import { type ScheduleSettings, type ScheduleUpdate, visit } from "./index.ts";
import { SCHEDULED_CONDITION } from "./status.ts";

/** Whether `update` only reports the success of a recorded decision, from which any later task derives the same status. */
export function canDeferStatus(stored: Binding, { binding, decision }: ScheduleUpdate): boolean {
  const record = decisionRecord.read(stored);
  return (
    record !== undefined &&
    (record.generation === stored.metadata.generation || !isReschedulePending(stored)) &&
    decision?.outcome.scheduled !== false &&
    getCondition(binding, SCHEDULED_CONDITION)?.status === "True"
  );
}

/** `binding` with the status that the scheduler may have deferred. */
export function addDeferredStatus(binding: Binding, fleet: Fleet, settings: ScheduleSettings, now: number): Binding {
  if (binding.status?.schedulerObservedGeneration === binding.metadata.generation) return binding;
  const update = visit(binding, fleet, settings, now);
  return update && !update.writesObject && canDeferStatus(binding, update) ? update.binding : binding;
}
