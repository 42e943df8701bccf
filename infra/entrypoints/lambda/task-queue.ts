import {
  ChangeMessageVisibilityBatchCommand,
  SendMessageBatchCommand,
  SendMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import type { MiddlewareObj, Request } from "@middy/core";
import type { SQSBatchItemFailure, SQSBatchResponse, SQSEvent, SQSRecord } from "aws-lambda";
import { chunk, remove } from "es-toolkit";
import pLimit from "p-limit";
import type { GroupName } from "../../../functions/groups.ts";
import { describeRef } from "../../../shared/api/meta.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import type { Logger } from "../../../shared/repositories/context.ts";
import { MAX_RETRY_DELAY_MS } from "../../../shared/runtime/retry-task.ts";
import { type EntryRejection, MAX_BATCH_ENTRIES, sendBatch, splitIntoBatches } from "../../aws/batches.ts";
import { buildTaskMessages, type QueuedTask, serializeTasks, type TaskMessage } from "../../aws/group-messages.ts";

type Entry = TaskMessage & { text: string };

export interface TaskQueueOptions {
  client: SQSClient;
  /** The group whose records this instance receives. */
  group: GroupName;
  getQueueUrl(group: GroupName): string;
  deadLetterQueueUrl: string;
  log: Logger;
}

const SEND_ATTEMPTS = 4;
/** The queue's own limit is far higher, since it also counts the receives of a throttled batch. */
const DEAD_LETTER_RECEIVE_COUNT = 10;
const SEND_CONCURRENCY = 8;
const CONTENT_CODES = new Set(["InvalidMessageContents", "InvalidParameterValue"]);

function getRejectionCause(code: string, isSenderFault: boolean | undefined): EntryRejection<Entry>["cause"] {
  if (!isSenderFault) return "transient";
  return CONTENT_CODES.has(code) ? "content" : "configuration";
}

/** The groups' queues, which carry timers, retries, fan-outs and the tasks that an invocation hands over. */
export class TaskQueue {
  readonly #options: TaskQueueOptions;

  constructor(options: TaskQueueOptions) {
    this.#options = options;
  }

  async send(tasks: readonly QueuedTask[]): Promise<void> {
    const limit = pLimit(SEND_CONCURRENCY);
    const entries = buildTaskMessages(tasks, Date.now()).map((message) => ({
      ...message,
      text: serializeTasks(message.tasks),
    }));
    const sends = [...Map.groupBy(entries, ({ group }) => group)].flatMap(([group, groupEntries]) =>
      splitIntoBatches(groupEntries, ({ text }) => Buffer.byteLength(text)).map((batch) =>
        limit(() =>
          sendBatch(batch, {
            maxAttempts: SEND_ATTEMPTS,
            send: (pending) => this.#sendBatch(group, pending),
            shrink: (entry) =>
              serializeTasks(entry.tasks.map(({ fn, task }) => ({ fn, task: { ...task, object: undefined } }))),
            onDropped: (entry, code) => this.#reportDropped(entry, code),
          }),
        ),
      ),
    );
    await Promise.all(sends);
  }

  /** Makes failed records visible after 2, 4, 8... seconds, rather than after the whole visibility timeout. */
  async shortenVisibilityTimeout(records: readonly SQSRecord[]): Promise<void> {
    const entries = records.map(({ receiptHandle, attributes }, index) => ({
      Id: String(index),
      ReceiptHandle: receiptHandle,
      VisibilityTimeout: Math.min(MAX_RETRY_DELAY_MS / 1000, 2 ** Number(attributes.ApproximateReceiveCount)),
    }));
    const { client, group, getQueueUrl } = this.#options;
    for (const Entries of chunk(entries, MAX_BATCH_ENTRIES))
      await client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: getQueueUrl(group), Entries }));
  }

  async sendDeadLetter({ body }: SQSRecord): Promise<void> {
    const { client, deadLetterQueueUrl } = this.#options;
    await client.send(new SendMessageCommand({ QueueUrl: deadLetterQueueUrl, MessageBody: body }));
  }

  async #sendBatch(group: GroupName, entries: Entry[]): Promise<EntryRejection<Entry>[]> {
    const { client, getQueueUrl } = this.#options;
    const Entries = entries.map(({ controlPlane, delaySeconds, text }, index) => ({
      Id: String(index),
      MessageBody: text,
      DelaySeconds: delaySeconds,
      // On a standard queue this orders nothing. It keeps one plane's backlog from delaying the others.
      MessageGroupId: controlPlane,
    }));
    const { Failed = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl: getQueueUrl(group), Entries }));
    return Failed.map(({ Id, Code = "", SenderFault }) => ({
      entry: entries[Number(Id)] as Entry,
      code: Code,
      cause: getRejectionCause(Code, SenderFault),
    }));
  }

  #reportDropped({ controlPlane, tasks }: Entry, code: string): void {
    const objects = tasks.map(({ fn, task }) => `${fn.name}: ${describeRef(task.ref)}`);
    this.#options.log.error("dropped a message that the queue refuses", { controlPlane, objects, code });
  }
}

/** Sends the records that have failed too often to the dead-letter queue, and then reports them as processed. */
export function sendDeadLetters(queue: TaskQueue, log: Logger): MiddlewareObj<SQSEvent, SQSBatchResponse> {
  const moveRecords = async ({ event, response }: Request<SQSEvent, SQSBatchResponse>): Promise<void> => {
    const failures = response?.batchItemFailures ?? [];
    for (const record of event.Records) {
      const isFailureOfRecord = ({ itemIdentifier }: SQSBatchItemFailure) => itemIdentifier === record.messageId;
      if (Number(record.attributes.ApproximateReceiveCount) < DEAD_LETTER_RECEIVE_COUNT) continue;
      if (!failures.some(isFailureOfRecord)) continue;
      await queue.sendDeadLetter(record).then(
        () => remove(failures, isFailureOfRecord),
        (error) => log.warn("cannot send a dead letter", { error: getErrorMessage(error) }),
      );
    }
  };
  return { after: moveRecords, onError: moveRecords };
}

/** Shortens the visibility timeout of the records that the response lists as failed. */
export function retryFailedRecords(queue: TaskQueue, log: Logger): MiddlewareObj<SQSEvent, SQSBatchResponse> {
  const retryRecords = async ({ event, response }: Request<SQSEvent, SQSBatchResponse>): Promise<void> => {
    const failedIds = new Set(response?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
    await queue
      .shortenVisibilityTimeout(event.Records.filter(({ messageId }) => failedIds.has(messageId)))
      .catch((error) =>
        log.warn("cannot shorten the visibility timeout of failed records", { error: getErrorMessage(error) }),
      );
  };
  return { after: retryRecords, onError: retryRecords };
}
