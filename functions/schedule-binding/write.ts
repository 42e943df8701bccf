import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef } from "../../shared/api/meta.ts";
import { buildSchedulerError } from "../../shared/domain/scheduling/framework/failure.ts";
import type { ScheduleUpdate } from "../../shared/domain/scheduling/library/index.ts";
import { canDeferStatus } from "../../shared/domain/scheduling/reconcile/deferred-status.ts";
import {
  copySchedulerStatus,
  SCHEDULED_CONDITION,
  setScheduledCondition,
} from "../../shared/domain/scheduling/reconcile/status.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { ApiError, hasStatus } from "../../shared/kube/transport/errors.ts";
import type { Context } from "../../shared/runtime/function.ts";

const MAX_STATUS_ATTEMPTS = 4;

/** Other functions write this status too. A conflict is retried while the scheduler's input and output are unchanged. */
async function writeStatus({ kube }: Context, stored: Binding, desired: Binding): Promise<void> {
  const type = getBindingType(stored.metadata.namespace);
  let next: Binding = { ...stored, status: desired.status };
  for (let attemptCount = 1; ; attemptCount++) {
    try {
      return await kube.updateStatus(type, next, next.status);
    } catch (error) {
      const latest =
        hasStatus(error, 409) && attemptCount < MAX_STATUS_ATTEMPTS && (await kube.get(type, stored.metadata));
      if (!latest || !isSameJson(getSchedulerState(latest), getSchedulerState(stored))) throw error;
      next = copySchedulerStatus(latest, desired);
    }
  }
}

/** What must be unchanged for a retry: the decision's input, and the status fields that the scheduler writes. */
function getSchedulerState(binding: Binding): unknown {
  const { uid, generation } = binding.metadata;
  return [uid, generation, copySchedulerStatus({ ...binding, status: {} }, binding).status];
}

/** Records a new failure as an Event on the binding and on its template, where users look first. */
async function reportSchedulingFailure(context: Context, before: Binding, after: Binding): Promise<void> {
  const { status, reason, message = "" } = getCondition(after, SCHEDULED_CONDITION) ?? {};
  const previous = getCondition(before, SCHEDULED_CONDITION);
  if (status !== "False" || (previous?.reason === reason && previous?.message === message)) return;
  const { apiVersion, kind, namespace, name, uid } = before.spec.resource;
  const template = { apiVersion, kind, metadata: { namespace: namespace || undefined, name, uid } };
  await Promise.all(
    [before, template].map((object) => context.recordWarning(object, "ScheduleBindingFailed", message)),
  );
}

/** The caller rethrows `rejection` for a retry, so a failure to report it is only logged. */
async function reportRejection(context: Context, binding: Binding, rejection: ApiError): Promise<void> {
  const failed = setScheduledCondition(binding, context.now(), buildSchedulerError(rejection.explanation));
  if (isSameJson(failed.status, binding.status)) return;
  await writeStatus(context, binding, failed).catch(() =>
    context.log.warn("could not record a rejected update in the Scheduled condition"),
  );
  await reportSchedulingFailure(context, binding, failed);
}

/** Writes the object and then its status, each conditional on the previous resourceVersion. */
export async function writeScheduleUpdate(
  task: Task,
  context: Context<"schedule">,
  binding: Binding,
  update: ScheduleUpdate,
): Promise<void> {
  let stored = binding;
  try {
    if (update.writesObject) {
      const object = { ...update.binding, status: binding.status };
      stored = await context.kube.update(getBindingType(binding.metadata.namespace), object);
    }
    const canWait = update.writesStatus && !task.isSpeculative && canDeferStatus(stored, update);
    if (canWait && context.hasOtherTasks()) return context.enqueue("schedule", getRef(stored), { isSpeculative: true });
    if (update.writesStatus) await writeStatus(context, stored, update.binding);
  } catch (error) {
    if (hasStatus(error, 404) && error.details?.name === binding.metadata.name) return;
    const isRejected = error instanceof ApiError && !hasStatus(error, 409, 429);
    if (isRejected && update.writesObject && stored === binding) await reportRejection(context, binding, error);
    throw error;
  }
  await reportSchedulingFailure(context, binding, update.binding);
}
