import { AsyncLocalStorage } from "node:async_hooks";
import type { EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import type { SQSBatchResponse } from "aws-lambda";
import { memoize } from "es-toolkit";
import { catalog } from "../../functions/catalog.ts";
import { type GroupName, getBatchDelayMs, groups } from "../../functions/groups.ts";
import { ChangeBatcher } from "../../infra/aws/change-batcher.ts";
import { buildTaskMessages, serializeTasks } from "../../infra/aws/group-messages.ts";
import { createPublisher } from "../../infra/aws/publisher.ts";
import { createSqsHandler, type GroupHost } from "../../infra/entrypoints/lambda/sqs-handler.ts";
import { Relay } from "../../infra/relay/relay.ts";
import type { Change, Publish } from "../../shared/api/messages/change.ts";
import { matchesPattern } from "../support/event-pattern.ts";
import { pollUntil } from "../support/polling.ts";
import { createWrappedFunction } from "../support/wrapped-steps.ts";
import type { Caller } from "./faulty-network.ts";
import { type Batch, FaultyQueue } from "./faulty-queue.ts";
import type { Harness } from "./harness.ts";

type FunctionInstance = Caller & { handler: ReturnType<typeof createSqsHandler> };

const INVOCATION_TIMEOUT_MS = 60_000;
/** Shorter than in production, since every wait for idleness includes it. The queues add longer delays. */
const BATCH_DELAY_MS = 250;

const getDelayMs: typeof getBatchDelayMs = (change) => getBatchDelayMs(change) && BATCH_DELAY_MS;

/** Runs the real relay, publisher, rules and handlers on a simulated AWS that injects faults. */
export class SimulatedCloud {
  /** The namespaces in which an invocation created a member object and crashed before it could verify the Work. */
  readonly interruptedCreates = new Set<string>();
  readonly #harness: Harness;
  readonly #queues = new Map<GroupName, FaultyQueue>();
  readonly #publish: Publish;
  /** When the last change that the relay may keep in a batch is due. */
  #batchDueAt = 0;
  #relay: { relay: Relay; caller: Caller } | undefined;

  constructor(harness: Harness) {
    this.#harness = harness;
    for (const { name } of groups) {
      const warmInstances: FunctionInstance[] = [];
      this.#queues.set(
        name,
        new FaultyQueue(harness.injector, (batch) => this.#invokeGroup(name, warmInstances, batch)),
      );
    }
    const client = { send: async (command: PutEventsCommand) => this.#putEvents(command) };
    this.#publish = createPublisher({
      client: client as unknown as EventBridgeClient,
      bus: "faults",
      log: harness.leakDetector.log,
      maxAttempts: 2,
    });
  }

  /** Kills the relay if one is running and starts another, which publishes every object again. */
  restartRelay(): void {
    this.#killRelay();
    const caller = { name: "relay", hasCrashed: false, namespacesWithCreates: [] };
    const batcher = new ChangeBatcher(
      async (events) => (caller.hasCrashed ? undefined : this.#publish(events)),
      getDelayMs,
    );
    const publish: Publish = (events) => {
      if (events.some(({ detail }) => getDelayMs(detail as Change))) this.#batchDueAt = Date.now() + BATCH_DELAY_MS;
      return batcher.publish(events);
    };
    const relay = new Relay({ functions: catalog, publish, log: this.#harness.leakDetector.log });
    for (const { access } of this.#harness.fixtures)
      relay.add(this.#harness.network.connectPlane(access, () => caller));
    this.#relay = { relay, caller };
  }

  /** Waits until the relay has been synced and every queue idle for 300 ms. */
  async waitUntilIdle(): Promise<void> {
    let idleSinceMs = Date.now();
    const isIdle = (): boolean => {
      const busyNames: string[] = [...this.#queues].filter(([, queue]) => queue.isBusy).map(([name]) => name);
      if (this.#relay && (!this.#relay.relay.isSynced || Date.now() < this.#batchDueAt)) busyNames.push("relay");
      if (busyNames.length === 0) return Date.now() - idleSinceMs >= 300;
      idleSinceMs = Date.now();
      throw new Error(`not idle: ${busyNames.join(", ")}`);
    };
    await pollUntil(isIdle, { timeoutMs: 600_000, intervalMs: 20 });
  }

  async stop(): Promise<void> {
    this.#killRelay();
    for (const queue of this.#queues.values()) queue.close();
    await this.waitUntilIdle();
  }

  #killRelay(): void {
    if (this.#relay) this.#relay.caller.hasCrashed = true;
    this.#relay?.relay.stop();
    this.#relay = undefined;
  }

  #putEvents({ input }: PutEventsCommand): { Entries: { ErrorCode?: string }[] } {
    const { injector, leakDetector } = this.#harness;
    const Entries = (input.Entries ?? []).map(({ Source, DetailType, Detail = "" }) => {
      leakDetector.scanText("event", Detail);
      if (injector.shouldInject("entry rejected by PutEvents")) return { ErrorCode: "ThrottlingException" };
      if (injector.shouldInject("event dropped")) return {};
      const event = { source: Source, "detail-type": DetailType, detail: JSON.parse(Detail) };
      for (const { name, patterns } of groups)
        if (patterns.some((pattern) => matchesPattern(pattern, event)))
          this.#queues.get(name).send(JSON.stringify(event), {});
      return {};
    });
    return { Entries };
  }

  async #invokeGroup(group: GroupName, warmInstances: FunctionInstance[], batch: Batch): Promise<SQSBatchResponse> {
    const warmInstance = warmInstances.shift();
    const instance =
      warmInstance && !this.#harness.injector.shouldInject("cold invocation")
        ? warmInstance
        : this.#createInstance(group);
    instance.namespacesWithCreates = [];
    const result = await instance.handler(batch, { getRemainingTimeInMillis: () => INVOCATION_TIMEOUT_MS });
    if (!instance.hasCrashed) {
      warmInstances.push(instance);
      return result;
    }
    for (const namespace of instance.namespacesWithCreates) this.interruptedCreates.add(namespace);
    return { batchItemFailures: batch.Records.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  }

  /** Caches are keyed by client, so an instance with new clients is cold. */
  #createInstance(group: GroupName): FunctionInstance {
    const { injector, leakDetector, network, getFixture } = this.#harness;
    const sendTasks: GroupHost["send"] = async (tasks) => {
      const sentCount = injector.shouldInject("partial task batch failure")
        ? injector.random.drawInteger(0, tasks.length - 1)
        : tasks.length;
      for (const message of buildTaskMessages(instance.hasCrashed ? [] : tasks.slice(0, sentCount), Date.now())) {
        const [body, delayMs] = [serializeTasks(message.tasks), 1000 * message.delaySeconds];
        leakDetector.scanText("task", body);
        this.#queues.get(message.group).send(body, { delayMs, isTimer: delayMs > 0 });
      }
      if (sentCount < tasks.length)
        throw new Error(`SQS rejected ${tasks.length - sentCount} of ${tasks.length} entries`);
    };
    // A request belongs to the step that makes it, since the client does not identify the function.
    const functionName = new AsyncLocalStorage<string>();
    const functions = catalog.map((fn) => createWrappedFunction(fn, (runStep) => functionName.run(fn.name, runStep)));
    const host: GroupHost = {
      loadPlane: memoize(async (name: string) => network.connectPlane(getFixture(name).access, () => instance)),
      send: sendTasks,
      publish: async (events) => (instance.hasCrashed ? undefined : this.#publish(events)),
      log: leakDetector.log,
    };
    const instance: FunctionInstance = {
      get name() {
        return functionName.getStore() ?? group;
      },
      hasCrashed: false,
      crash() {
        instance.hasCrashed = true;
      },
      namespacesWithCreates: [],
      handler: createSqsHandler({ group, functions, host }),
    };
    return instance;
  }
}
