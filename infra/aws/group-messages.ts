/** What the stack and the Lambdas agree on: where a group's queue is, and what its messages hold. */
import { clamp } from "es-toolkit";
import { catalog } from "../../functions/catalog.ts";
import { type GroupName, getTaskGroup } from "../../functions/groups.ts";
import { parseMessage } from "../../shared/runtime/parse-message.ts";
import { MAX_INLINE_BYTES, serializeMessage, splitIntoBatches } from "./batches.ts";
import type { FunctionTask } from "./parse-record.ts";

export interface QueuedTask extends FunctionTask {
  group: GroupName;
}

export interface TaskMessage {
  group: GroupName;
  controlPlane: string;
  delaySeconds: number;
  tasks: QueuedTask[];
}

/** SQS's limit. The handler requeues a task that arrives early, so a longer timer is a chain of messages. */
const MAX_DELAY_SECONDS = 900;
const MESSAGE_LIMITS = { maxEntryCount: 25, maxBytes: MAX_INLINE_BYTES };

/** The environment variable that holds the URL of a group's queue. Every Lambda has one for each group. */
export const getQueueUrlVariable = (group: GroupName): string => `FLOTILLA_QUEUE_URL_${group.toUpperCase()}`;

/** A message body: a task, or an array of several. */
export function serializeTasks(tasks: readonly FunctionTask[]): string {
  const texts = tasks.map(({ fn, task }) => serializeMessage({ function: fn.name, ...task, changedAt: undefined }));
  const body = texts.length === 1 ? texts.join() : `[${texts}]`;
  // `JSON.stringify` emits these two characters literally, and SQS rejects them.
  return body.replaceAll("\ufffe", "\\ufffe").replaceAll("\uffff", "\\uffff");
}

/**
 * Tasks with the same group, control plane and delay share messages, so that a backlog needs few invocations. A retry
 * is alone in its message, which may become a dead letter.
 */
export function buildTaskMessages(tasks: readonly QueuedTask[], now: number): TaskMessage[] {
  const messages = new Map<string, TaskMessage>();
  for (const [index, queued] of tasks.entries()) {
    const { controlPlane, notBefore = 0, failureCount } = queued.task;
    const delaySeconds = clamp(Math.ceil((notBefore - now) / 1000), 0, MAX_DELAY_SECONDS);
    const key = failureCount ? String(index) : `${queued.group} ${delaySeconds} ${controlPlane}`;
    messages.getOrInsert(key, { group: queued.group, controlPlane, delaySeconds, tasks: [] }).tasks.push(queued);
  }
  const getByteCount = (queued: QueuedTask): number => Buffer.byteLength(serializeTasks([queued]));
  return [...messages.values()].flatMap((message) =>
    splitIntoBatches(message.tasks, getByteCount, MESSAGE_LIMITS).map((batch) => ({ ...message, tasks: batch })),
  );
}

export interface GroupMessage {
  group: GroupName;
  controlPlane: string;
  body: string;
}

/**
 * The messages that replace one from the queue that `functionName` had in release 0.1.0. They need no delay, since the
 * handler queues a timer again until it is due. It throws if `functionName` or `body` is invalid.
 */
export function convertLegacyMessage(functionName: string, body: string): GroupMessage[] {
  const fn = catalog.find(({ name }) => name === functionName);
  if (!fn) throw new Error(`there is no function ${JSON.stringify(functionName)}`);
  return parseMessage(fn, body).map((task) => ({
    group: getTaskGroup(fn, task),
    controlPlane: task.controlPlane,
    body: serializeTasks([{ fn, task }]),
  }));
}
