import * as z from "zod";
import { type Change, refSchema } from "../../shared/api/messages/change.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { addObservedAt } from "../../shared/outcomes/build-event.ts";
import { isBadState } from "../../shared/outcomes/contract.ts";
import { readDeletionEvents } from "../../shared/outcomes/deleted-workload.ts";
import { recordWatches } from "../../shared/outcomes/incident-record.ts";
import { origins } from "../../shared/outcomes/origins.ts";
import { rolloutProgressFields } from "../../shared/outcomes/rollout.ts";
import {
  evictionFinishedField,
  evictionStartedField,
  rolledOutField,
  scheduledField,
} from "../../shared/outcomes/watched-fields.ts";
import { defineFunction, defineStep, defineTrigger, type Step } from "../../shared/runtime/function.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import { announceIncidents, findTarget, getClient, listEvents } from "./announce.ts";

const isTimer = ({ hints }: Task): boolean => !hints?.length;

/** The record is read only if a bad state is to be announced or may have ended, so an ordinary delivery makes no request. */
const announceChange: Step = async (task, context) => {
  const target = findTarget(task.ref);
  if (!target) return;
  const object = await context.readObject(target.type, { client: getClient(target, context) });
  const { changeEvents, nextAt } = listEvents(target, object, task, context);
  const { hints = [] } = task;
  const hasStateChanged = hints.includes("modified") && hints.includes(target.origin.badStateField.name);
  if (hasStateChanged || isTimer(task) || changeEvents.some((event) => isBadState(event["detail-type"]))) {
    return announceIncidents(target, changeEvents, task, context);
  }
  for (const event of changeEvents) context.publish(addObservedAt(event, context.now()));
  return nextAt === undefined ? undefined : { at: nextAt };
};

/**
 * Runs after each write and resync of a record, to find resolutions that a race, a lost event or a restart has hidden.
 */
const checkRecord: Step = async (task, context) => {
  const target = findTarget(task.ref);
  return target && announceIncidents(target, [], task, context);
};

const templateIdentitySchema = z.object({ subject: refSchema, templateUid: z.string() });

/** The payload identifies the template, if the object was the binding of a scheduled workload. */
const announceDeletion = defineStep({
  payloadSchema: templateIdentitySchema.optional(),
  // `cursor` was the payload as JSON text.
  migrateTask: ({ cursor, ...task }) => (cursor ? { ...task, payload: JSON.parse(cursor) } : task),
  async run(task, context, template) {
    const target = findTarget(task.ref);
    if (!target) return;
    const changeEvents =
      template && !isTimer(task) ? await readDeletionEvents(context, { ...template, binding: task.ref }) : [];
    if (isTimer(task) || task.hints?.includes(target.origin.badStateField.name))
      return announceIncidents(target, changeEvents, task, context);
    for (const event of changeEvents) context.publish(addObservedAt(event, context.now()));
  },
});

/**
 * A resync lists every watched field, so merged with a modification it would repeat every outcome. A binding has only its
 * latest eviction's start and end, and its latest ready generation, and a rollout only its latest stage. So each
 * of those events keeps its own inline object.
 */
function getMergeKey({ type, parts, object }: Change): string | undefined {
  if (type !== "modified") return undefined;
  const isOverwritten = [evictionStartedField, evictionFinishedField, rolledOutField, ...rolloutProgressFields].some(
    ({ name }) => parts.includes(name),
  );
  return (isOverwritten && object?.metadata.resourceVersion) || type;
}

function getTemplateIdentity({ owner, ownerUid }: Change): z.infer<typeof templateIdentitySchema> | undefined {
  return owner && ownerUid ? { subject: owner, templateUid: ownerUid } : undefined;
}

const background = true;

export const announceOutcomes = defineFunction({
  name: "announce-outcomes",
  summary: "Publishes outcome events",
  canPublish: true,
  triggers: [
    ...origins.flatMap(({ step, watch, fields, badStateField, resyncFields }) => [
      defineTrigger(watch, {
        fields,
        types: resyncFields ? ["modified"] : ["added", "modified", "resync"],
        step,
        getMergeKey,
        background,
      }),
      ...(resyncFields
        ? [defineTrigger(watch, { fields: resyncFields, types: ["added", "resync"], step, background })]
        : []),
      defineTrigger(watch, {
        fields: watch.name === bindingWatch.name ? [badStateField, scheduledField] : [badStateField],
        types: ["deleted"],
        step: "deletion",
        getPayload: getTemplateIdentity,
        background,
      }),
    ]),
    ...recordWatches.map((watch) =>
      defineTrigger(watch, { step: "record", getObjectRef: ({ owner }) => owner, background }),
    ),
  ],
  steps: {
    binding: announceChange,
    rollout: announceChange,
    cluster: announceChange,
    brake: announceChange,
    "etcd-placement": announceChange,
    deletion: announceDeletion,
    record: checkRecord,
  },
});
