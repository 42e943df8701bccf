import type { SQSBatchResponse } from "aws-lambda";
import type { FaultInjector } from "./fault-injector.ts";

interface Message {
  messageId: string;
  body: string;
  receiveCount: number;
  isTimer: boolean;
}

export interface Batch {
  Records: (Message & { attributes: { ApproximateReceiveCount: string } })[];
}

const BATCH_SIZE = 10;
const MAX_INVOCATIONS = 8;
const MAX_RECEIVE_COUNT = 10;
const MAX_BACKOFF_MS = 2000;

/** A worst-case standard SQS queue: no deduplication, no ordering, and concurrent invocations for one object. */
export class FaultyQueue {
  readonly #injector: FaultInjector;
  readonly #invokeHandler: (batch: Batch) => Promise<SQSBatchResponse>;
  readonly #visibleMessages: Message[] = [];
  #sentCount = 0;
  #invocationCount = 0;
  /** The number of messages that are delayed, visible or in flight, excluding timers. */
  #pendingCount = 0;
  #isClosed = false;

  constructor(injector: FaultInjector, invokeHandler: (batch: Batch) => Promise<SQSBatchResponse>) {
    this.#injector = injector;
    this.#invokeHandler = invokeHandler;
  }

  /** Timers are excluded, because some are always pending. */
  get isBusy(): boolean {
    return (this.#isClosed ? this.#invocationCount : this.#pendingCount) > 0;
  }

  send(body: string, { delayMs = 0, isTimer = false }): void {
    const injector = this.#injector;
    for (let deliveryCount = injector.shouldInject("message duplicated") ? 2 : 1; deliveryCount > 0; deliveryCount--) {
      const extraDelayMs = injector.shouldInject("message delayed") ? injector.random.drawInteger(100, 4000) : 0;
      if (!isTimer) this.#pendingCount++;
      this.#scheduleDelivery(
        { messageId: String(this.#sentCount++), body, receiveCount: 0, isTimer },
        delayMs + extraDelayMs,
      );
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#visibleMessages.length = 0;
  }

  #scheduleDelivery(message: Message, delayMs: number): void {
    const enqueueMessage = (): void => {
      if (this.#isClosed) return;
      this.#visibleMessages.splice(this.#injector.random.drawInteger(0, this.#visibleMessages.length), 0, message);
      setImmediate(() => void this.#pollMessages());
    };
    setTimeout(enqueueMessage, Math.max(0, delayMs)).unref();
  }

  async #pollMessages(): Promise<void> {
    if (this.#invocationCount === MAX_INVOCATIONS) return;
    this.#invocationCount++;
    while (this.#visibleMessages.length) {
      const messages = this.#visibleMessages.splice(0, BATCH_SIZE);
      const Records = messages.map((message) => ({
        ...message,
        attributes: { ApproximateReceiveCount: String(message.receiveCount + 1) },
      }));
      const { batchItemFailures } = await this.#invokeHandler({ Records });
      const failedIds = new Set(batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
      for (const message of messages) {
        const hasFailed = failedIds.has(message.messageId);
        if (hasFailed && ++message.receiveCount < MAX_RECEIVE_COUNT) {
          this.#scheduleDelivery(message, Math.min(100 * 2 ** message.receiveCount, MAX_BACKOFF_MS));
          continue;
        }
        if (hasFailed) this.#injector.incrementCount("dead letter");
        if (!message.isTimer) this.#pendingCount--;
      }
    }
    this.#invocationCount--;
  }
}
