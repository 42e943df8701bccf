import {
  ChangeMessageVisibilityCommand,
  DeleteMessageCommand,
  type Message,
  SendMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import { attempt, noop, uniqBy } from "es-toolkit";
import { catalog } from "../../functions/catalog.ts";
import type { GroupName } from "../../functions/groups.ts";
import { describeRef } from "../../shared/api/meta.ts";
import { mapConcurrently } from "../../shared/kube/concurrency.ts";
import { getDeadLetterQueueName, getResourceName } from "./names.ts";
import { parseRecordBody } from "./parse-record.ts";
import { readQueueUrl, receiveMessages } from "./queues.ts";

/** The displayed fields of one task of a dead letter. Its body may contain an object, so it is omitted. */
export interface DeadLetter {
  group: string;
  /** Empty if the body is neither an event nor a task. */
  function: string;
  /** `failed` if its Lambda could not process it; `undelivered` if its rule could not enqueue it. */
  kind: "failed" | "undelivered";
  /** The tasks of one event share it. */
  id: string;
  sentAt: string;
  /** Both are absent when the body is neither an event nor a task. */
  controlPlane?: string;
  object?: string;
  /** Why EventBridge could not deliver it. A function's own failure is in its log. */
  error?: string;
}

export interface DeadLetterQuery {
  stage: string;
  group: GroupName;
  functionNames?: readonly string[];
  controlPlane?: string;
  /** Maximum number of messages to read from the queue. */
  limit: number;
}

const MESSAGE_CONCURRENCY = 10;
/** If the command is interrupted, the messages that it received are visible again after this long. */
const VISIBILITY_TIMEOUT_SECONDS = 300;

/** The distinct tasks of a message. An unreadable message gets one entry, so that it is listed too. */
function describeTasks(group: GroupName, body = ""): Pick<DeadLetter, "function" | "controlPlane" | "object">[] {
  const [, functionTasks] = attempt(() => parseRecordBody(body, { group, functions: catalog, onInvalidItem: noop }));
  if (!functionTasks?.length) return [{ function: "" }];
  const tasks = functionTasks.map(({ fn, task }) => ({
    function: fn.name,
    controlPlane: task.controlPlane,
    object: describeRef(task.ref),
  }));
  return uniqBy(tasks, (task) => JSON.stringify(task));
}

/**
 * The matching tasks in a group's dead-letter queue. `redrive` sends their messages to the group's queue; all other
 * messages become visible again.
 */
export async function processDeadLetters(
  sqs: SQSClient,
  action: "list" | "redrive",
  { stage, group, functionNames, controlPlane, limit }: DeadLetterQuery,
): Promise<DeadLetter[]> {
  const QueueUrl = await readQueueUrl(sqs, getDeadLetterQueueName(stage, group));
  const targetUrl = action === "redrive" ? await readQueueUrl(sqs, getResourceName(stage, group)) : undefined;

  async function processMessage({ MessageId = "", Body, ReceiptHandle, Attributes, MessageAttributes }: Message) {
    const error = MessageAttributes?.ERROR_CODE?.StringValue;
    const deadLetters = describeTasks(group, Body)
      .filter((task) => controlPlane === undefined || task.controlPlane === controlPlane)
      .filter((task) => functionNames?.includes(task.function) ?? true)
      .map(
        (task): DeadLetter => ({
          group,
          kind: error ? "undelivered" : "failed",
          id: MessageId,
          sentAt: new Date(Number(Attributes?.SentTimestamp ?? 0)).toISOString(),
          ...task,
          error,
        }),
      );
    if (deadLetters.length > 0 && targetUrl) {
      // Sent before it is deleted: a duplicate is harmless, and a loss is not.
      await sqs.send(new SendMessageCommand({ QueueUrl: targetUrl, MessageBody: Body }));
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
    } else {
      await sqs.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 }));
    }
    return deadLetters;
  }

  const messages = await receiveMessages(sqs, QueueUrl, limit, VISIBILITY_TIMEOUT_SECONDS);
  return (await mapConcurrently(messages, MESSAGE_CONCURRENCY, processMessage)).flat();
}
