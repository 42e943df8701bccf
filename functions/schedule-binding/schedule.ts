import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef } from "../../shared/api/meta.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import {
  type Fleet,
  isAwaitingCapacity,
  isReschedulePending,
  prepareFleet,
  type ScheduleUpdate,
  visit,
  whyLeftAlone,
} from "../../shared/domain/scheduling/library/index.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { readFleet, reportUnreadableCapacityOnce } from "./fleet.ts";
import { writeScheduleUpdate } from "./write.ts";

const EMPTY_FLEET = prepareFleet([]);

/** Whether the server has a target that `fleet` lacks. Throws if Clusters are not served, which is no deletion. */
async function hasUncachedTarget(context: Context, { spec }: Binding, fleet: Fleet): Promise<boolean> {
  for (const { name } of spec.clusters ?? []) {
    if (!fleet.find(name) && (await context.kube.get(omitSchema(clusters), { name }))) return true;
  }
  return false;
}

/** Whether `update` must be computed again from a consistent read of the clusters. */
async function needsConsistentRead(
  task: Task,
  context: Context,
  binding: Binding,
  fleet: Fleet,
  update: ScheduleUpdate,
): Promise<boolean> {
  // Both depend on capacity, whose changes do not advance `task.marks`.
  if (isAwaitingCapacity(update.binding) || isReschedulePending(binding)) return true;
  if (update.binding.spec === binding.spec || !binding.spec.clusters?.length) return false;
  // A binding that was read may be newer than `task.marks`, and stale clusters would revert a newer decision.
  return !task.object || (await hasUncachedTarget(context, binding, fleet));
}

/** `expectsChange` means that the clusters may have changed since this instance cached them, despite `task.marks`. */
async function readScheduleUpdate(
  task: Task,
  context: Context,
  binding: Binding,
  expectsChange: boolean,
): Promise<ScheduleUpdate | undefined> {
  const computeUpdate = (fleet: Fleet): ScheduleUpdate | undefined =>
    visit(binding, fleet, context.settings, context.now());
  if (whyLeftAlone(binding, context.settings.schedulerName)) return computeUpdate(EMPTY_FLEET);

  if (!expectsChange || !isAwaitingCapacity(binding)) {
    const cachedFleet = await readFleet(context);
    const update = computeUpdate(cachedFleet);
    if (update ? !(await needsConsistentRead(task, context, binding, cachedFleet, update)) : !expectsChange)
      return update;
  }
  const fleet = await readFleet(context, { consistentRead: true });
  const update = computeUpdate(fleet);
  if (isAwaitingCapacity(update?.binding ?? binding)) await reportUnreadableCapacityOnce(context, fleet);
  return update;
}

async function scheduleBinding(
  task: Task,
  context: Context<"schedule" | "retry">,
  expectsChange: boolean,
): Promise<undefined> {
  const binding = await context.readObject(getBindingType(task.ref.namespace), { cache: "ordered" });
  const update = binding && (await readScheduleUpdate(task, context, binding, expectsChange));
  if (!binding || !update) return;
  await writeScheduleUpdate(task, context, binding, update);
  // `sweepWaiting` has missed this binding if capacity was freed before `AWAITING_CAPACITY_LABEL` was written.
  if (isAwaitingCapacity(update.binding) && !isAwaitingCapacity(binding))
    context.enqueue("retry", getRef(binding), { background: true });
}

export function reconcileSchedule(task: Task, context: Context<"schedule" | "retry">): Promise<undefined> {
  // A failed attempt may have written `AWAITING_CAPACITY_LABEL` without enqueuing the check that follows it.
  return scheduleBinding(task, context, task.isRetry ?? false);
}

export function retrySchedule(task: Task, context: Context<"schedule" | "retry">): Promise<undefined> {
  return scheduleBinding(task, context, true);
}
