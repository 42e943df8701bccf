import { remove } from "es-toolkit";
import { type GroupName, getBatchDelayMs, getTriggerGroup } from "../../../functions/groups.ts";
import { buildTaskMessages, serializeTasks } from "../../../infra/aws/group-messages.ts";
import { createSqsHandler, type GroupHost } from "../../../infra/entrypoints/lambda/sqs-handler.ts";
import { BATCH_DETAIL_TYPE, type Change } from "../../../shared/api/messages/change.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { isTriggeredBy } from "../../../shared/runtime/routing.ts";

export interface Message {
  group: GroupName;
  body: string;
  dueAt: number;
  receiveCount: number;
}

interface CloudOptions {
  functions: readonly FunctionDefinition[];
  /** Its `send` is called for the tasks that this cloud queues. */
  host: GroupHost;
  /** Without it, a batch of changes is published as soon as no message is due. */
  hasBatchDelays: boolean;
  getTime(): number;
}

const BATCH_SIZE = 10;
const MAX_RECEIVE_COUNT = 10;
const VISIBILITY_TIMEOUT_MS = 35_000;
/** So that no task is handed over because the machine is slow. */
const INVOCATION_TIMEOUT_MS = 600_000;

/** The groups' queues and their real handlers, in virtual time and with one invocation at a time. */
export class MemoryCloud {
  messages: Message[] = [];
  /** The changes that the relay has not published yet. */
  openBatch: { changes: Change[]; dueAt: number } | undefined;
  readonly invocations: { group: GroupName; recordCount: number }[] = [];
  sentMessageCount = 0;
  /** Set by a test: the running invocation then sends nothing, and its records are delivered again. */
  hasCrashed = false;
  readonly #options: CloudOptions;
  readonly #handlers = new Map<GroupName, ReturnType<typeof createSqsHandler>>();

  constructor(options: CloudOptions) {
    this.#options = options;
  }

  /** When the next message or batch is due. */
  get nextDueTime(): number {
    return Math.min(this.openBatch?.dueAt ?? Infinity, ...this.messages.map(({ dueAt }) => dueAt));
  }

  publishChange(change: Change): void {
    const { functions, hasBatchDelays, getTime } = this.#options;
    const groupNames = functions.flatMap((fn) =>
      fn.triggers
        .filter((trigger) => isTriggeredBy(trigger, change))
        .map((trigger) => getTriggerGroup(fn, trigger, change.type)),
    );
    const delayMs = getBatchDelayMs(change);
    if (delayMs === undefined) {
      for (const group of new Set(groupNames)) this.#sendMessage(group, JSON.stringify({ detail: change }));
    } else if (groupNames.length > 0) {
      this.openBatch ??= { changes: [], dueAt: Infinity };
      this.openBatch.changes.push(change);
      this.openBatch.dueAt = Math.min(this.openBatch.dueAt, getTime() + (hasBatchDelays ? delayMs : 0));
    }
  }

  /** Runs one invocation, or else publishes the open batch. One of them must be due. */
  async runNext(): Promise<void> {
    const now = this.#options.getTime();
    const dueMessages = this.messages.filter(({ dueAt }) => dueAt <= now);
    if (dueMessages.length === 0) {
      const detail = { changes: this.openBatch.changes };
      this.openBatch = undefined;
      return this.#sendMessage("background", JSON.stringify({ "detail-type": BATCH_DETAIL_TYPE, detail }));
    }
    const [{ group }] = dueMessages;
    const batch = dueMessages.filter((message) => message.group === group).slice(0, BATCH_SIZE);
    remove(this.messages, (message) => batch.includes(message));
    this.invocations.push({ group, recordCount: batch.length });
    const Records = batch.map(({ body, receiveCount }, index) => ({
      messageId: String(index),
      body,
      attributes: { ApproximateReceiveCount: String(receiveCount + 1) },
    }));
    const context = { getRemainingTimeInMillis: () => INVOCATION_TIMEOUT_MS };
    const { batchItemFailures } = await this.#getHandler(group)({ Records }, context);
    const failed = this.hasCrashed ? batch : batchItemFailures.map(({ itemIdentifier }) => batch[itemIdentifier]);
    this.hasCrashed = false;
    for (const message of failed.filter(({ receiveCount }) => receiveCount + 1 < MAX_RECEIVE_COUNT))
      this.messages.push({ ...message, dueAt: now + VISIBILITY_TIMEOUT_MS, receiveCount: message.receiveCount + 1 });
  }

  #sendMessage(group: GroupName, body: string, dueAt = this.#options.getTime()): void {
    this.sentMessageCount++;
    this.messages.push({ group, body, dueAt, receiveCount: 0 });
  }

  #getHandler(group: GroupName): ReturnType<typeof createSqsHandler> {
    const { functions, host, getTime } = this.#options;
    const send: GroupHost["send"] = async (tasks) => {
      if (this.hasCrashed) return;
      await host.send(tasks);
      for (const message of buildTaskMessages(tasks, getTime())) {
        // Unlike SQS's delay, it is exact and unlimited, so that tests can state when a timer fires.
        const dueAt = Math.min(...message.tasks.map(({ task }) => task.notBefore ?? getTime()));
        this.#sendMessage(message.group, serializeTasks(message.tasks), dueAt);
      }
    };
    const publish: GroupHost["publish"] = async (events) => (this.hasCrashed ? undefined : host.publish(events));
    return this.#handlers.getOrInsertComputed(group, () =>
      createSqsHandler({ group, functions, host: { ...host, send, publish } }),
    );
  }
}
