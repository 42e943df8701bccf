/**
 * The upgrade from release 0.1.0, which has three queues for each function. Deleting a queue deletes its messages, so
 * it takes two stack updates. The first replaces everything but those queues, which then have no producer and no
 * consumer. The second moves their messages, and then removes them. All progress is derived from the deployed template.
 */
import { setTimeout as sleep } from "node:timers/promises";
import {
  DeleteMessageCommand,
  GetQueueAttributesCommand,
  type Message,
  type QueueAttributeName,
  SendMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import { memoize, sum } from "es-toolkit";
import { catalog } from "../../../functions/catalog.ts";
import { mapConcurrently } from "../../../shared/kube/concurrency.ts";
import { convertLegacyMessage } from "../../aws/group-messages.ts";
import { getDeadLetterQueueName, getResourceName } from "../../aws/names.ts";
import { readQueueUrl, receiveMessages } from "../../aws/queues.ts";
import type { Resources } from "./stack/cloudformation.ts";

export interface LegacyQueue {
  queueName: string;
  functionName: string;
  isDeadLetterQueue: boolean;
}

export interface UpgradePlan {
  /** Resources of the deployed template that this update must keep. If there are any, another update follows. */
  retainedResources: Resources;
  /** The queues that this update removes, which must be drained before it. */
  queuesToDrain: LegacyQueue[];
}

export interface DrainOptions {
  sqs: SQSClient;
  stage: string;
  /** How long all queues must report no message. SQS's counts can lag by a minute. */
  confirmationMs: number;
  logProgress(message: string): void;
}

const POLL_PERIOD_MS = 5000;
const QUEUE_CONCURRENCY = 4;
const PAGE_SIZE = 10;
/** After an interruption, the messages that were being moved are visible again in this time. */
const VISIBILITY_TIMEOUT_SECONDS = 30;
const COUNT_ATTRIBUTES: QueueAttributeName[] = [
  "ApproximateNumberOfMessages",
  "ApproximateNumberOfMessagesNotVisible",
  "ApproximateNumberOfMessagesDelayed",
];

export function planUpgrade(deployedResources: Resources, stage: string): UpgradePlan {
  const plan: UpgradePlan = { retainedResources: {}, queuesToDrain: [] };
  let hasLegacyLambdas = false;
  for (const [id, resource] of Object.entries(deployedResources)) {
    const { QueueName, LogGroupName, FunctionName }: Record<string, unknown> = { ...resource.Properties };
    for (const { name: functionName } of catalog) {
      const name = getResourceName(stage, functionName);
      const queueName = [name, `${name}-failed`, `${name}-undelivered`].find((candidate) => candidate === QueueName);
      hasLegacyLambdas ||= FunctionName === name;
      if (queueName) {
        plan.retainedResources[id] = resource;
        plan.queuesToDrain.push({ queueName, functionName, isDeadLetterQueue: queueName !== name });
      } else if (LogGroupName === `/aws/lambda/${name}`) {
        // It explains the dead letters, so it outlives the second update. Its entries still expire.
        plan.retainedResources[id] = { ...resource, DeletionPolicy: "Retain", UpdateReplacePolicy: "Retain" };
      }
    }
  }
  return hasLegacyLambdas ? { ...plan, queuesToDrain: [] } : { ...plan, retainedResources: {} };
}

/** A dead letter stays one, and a message that cannot be converted becomes one, unchanged. */
function buildReplacements({ functionName, isDeadLetterQueue }: LegacyQueue, body: string, stage: string) {
  const getQueueName = isDeadLetterQueue ? getDeadLetterQueueName : getResourceName;
  try {
    return convertLegacyMessage(functionName, body).map((message) => ({
      queueName: getQueueName(stage, message.group),
      MessageBody: message.body,
      MessageGroupId: message.controlPlane,
    }));
  } catch {
    return [{ queueName: getDeadLetterQueueName(stage, "background"), MessageBody: body }];
  }
}

/** Moves every message to the groups' queues. It waits for those that are delayed or in flight: up to 15 minutes. */
export async function drainLegacyQueues(queues: readonly LegacyQueue[], options: DrainOptions): Promise<void> {
  const { sqs, stage, confirmationMs, logProgress } = options;
  const readCachedUrl = memoize((queueName: string) => readQueueUrl(sqs, queueName));

  async function moveMessage(queue: LegacyQueue, { Body = "", ReceiptHandle, MessageAttributes }: Message) {
    for (const { queueName, ...message } of buildReplacements(queue, Body, stage)) {
      const QueueUrl = await readCachedUrl(queueName);
      await sqs.send(new SendMessageCommand({ QueueUrl, ...message, MessageAttributes }));
    }
    // Deleted last: an interruption then causes a duplicate, which is harmless.
    await sqs.send(new DeleteMessageCommand({ QueueUrl: await readCachedUrl(queue.queueName), ReceiptHandle }));
  }

  /** Resolves with the number of messages that the queue reported before. */
  async function moveVisibleMessages(queue: LegacyQueue): Promise<number> {
    const QueueUrl = await readCachedUrl(queue.queueName);
    const { Attributes } = await sqs.send(
      new GetQueueAttributesCommand({ QueueUrl, AttributeNames: COUNT_ATTRIBUTES }),
    );
    const messageCount = sum(COUNT_ATTRIBUTES.map((name) => Number(Attributes?.[name])));
    for (let hasMessages = messageCount > 0; hasMessages;) {
      const messages = await receiveMessages(sqs, QueueUrl, PAGE_SIZE, VISIBILITY_TIMEOUT_SECONDS);
      await Promise.all(messages.map((message) => moveMessage(queue, message)));
      hasMessages = messages.length === PAGE_SIZE;
    }
    return messageCount;
  }

  for (let emptySince: number | undefined, lastCount: number | undefined; ;) {
    const messageCount = sum(await mapConcurrently(queues, QUEUE_CONCURRENCY, moveVisibleMessages));
    if (messageCount !== lastCount) logProgress(`Messages in the queues of release 0.1.0: ${messageCount}`);
    lastCount = messageCount;
    emptySince = messageCount === 0 ? (emptySince ?? performance.now()) : undefined;
    if (emptySince !== undefined && performance.now() - emptySince >= confirmationMs) return;
    await sleep(Math.min(POLL_PERIOD_MS, confirmationMs));
  }
}
