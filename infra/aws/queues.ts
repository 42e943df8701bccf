import { GetQueueUrlCommand, type Message, ReceiveMessageCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { MAX_BATCH_ENTRIES } from "./batches.ts";

export async function readQueueUrl(sqs: SQSClient, QueueName: string): Promise<string | undefined> {
  const { QueueUrl } = await sqs.send(new GetQueueUrlCommand({ QueueName })).catch((error: Error) => {
    if (error.name !== "QueueDoesNotExist") throw error;
    throw new Error(`there is no queue ${QueueName}; check --stage and the region`);
  });
  return QueueUrl;
}

/** Receives until it has `limit` messages, or no other is visible. */
export async function receiveMessages(
  sqs: SQSClient,
  QueueUrl: string | undefined,
  limit: number,
  visibilityTimeoutSeconds: number,
): Promise<Message[]> {
  const messages = new Map<string | undefined, Message>();
  while (messages.size < limit) {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: Math.min(MAX_BATCH_ENTRIES, limit - messages.size),
        VisibilityTimeout: visibilityTimeoutSeconds,
        // Without long polling, SQS samples only some of its servers.
        WaitTimeSeconds: 1,
        MessageSystemAttributeNames: ["SentTimestamp"],
        MessageAttributeNames: ["ERROR_CODE"],
      }),
    );
    const previousCount = messages.size;
    for (const message of Messages) messages.set(message.MessageId, message);
    if (messages.size === previousCount) break;
  }
  return [...messages.values()];
}
