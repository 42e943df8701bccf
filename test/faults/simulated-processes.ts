import { AsyncLocalStorage } from "node:async_hooks";
import { catalog } from "../../functions/catalog.ts";
import { MemoryBus } from "../../infra/entrypoints/process/bus/memory-bus.ts";
import { Relay } from "../../infra/relay/relay.ts";
import type { BusEvent, Change, Publish } from "../../shared/api/messages/change.ts";
import { isTriggeredBy } from "../../shared/runtime/routing.ts";
import { pollUntil } from "../support/polling.ts";
import { createWrappedFunction } from "../support/wrapped-steps.ts";
import type { Caller } from "./faulty-network.ts";
import type { Harness } from "./harness.ts";

const runInRootContext = AsyncLocalStorage.snapshot();
const IDLE_DURATION_MS = 300;

interface ProcessOptions {
  interruptedCreates: Set<string>;
  onCrash(): void;
}

/** One `flotilla run` without leader election: the real relay and in-memory bus, which share their clients. */
class SimulatedProcess {
  readonly #relay: Relay;
  readonly #bus: MemoryBus;
  /** A request belongs to the step that makes it, since the client does not identify the function. */
  readonly #stepCaller = new AsyncLocalStorage<Caller>();
  #hasCrashed = false;
  #runningStepCount = 0;
  /** When the last step ended, or the last debounced task is due. */
  #activeUntil = Date.now();
  readonly #options: ProcessOptions;

  constructor({ fixtures, network, leakDetector }: Harness, options: ProcessOptions) {
    this.#options = options;
    const { log } = leakDetector;
    const defaultCaller = this.#createCaller("run");
    const getCaller = (): Caller => this.#stepCaller.getStore() ?? defaultCaller;
    const planes = new Map(fixtures.map(({ name, access }) => [name, network.connectPlane(access, getCaller)]));
    const functions = catalog.map((fn) => createWrappedFunction(fn, (runStep) => this.#runAsCaller(fn.name, runStep)));
    const scanEvents: Publish = async (events) => leakDetector.scanText("event", JSON.stringify(events));
    this.#bus = new MemoryBus({ functions, log, loadPlane: async (name) => planes.get(name), forward: scanEvents });
    const publish: Publish = (events) => {
      void scanEvents(events);
      for (const event of events) this.#recordDebounce(event);
      return this.#bus.publish(events);
    };
    this.#relay = new Relay({ functions, log, publish, cachesObjects: true });
    for (const plane of planes.values()) this.#relay.add(plane);
  }

  /** Timers and retries are excluded, because the bus does not expose them. */
  get isIdle(): boolean {
    return this.#relay.isSynced && this.#runningStepCount === 0 && Date.now() - this.#activeUntil >= IDLE_DURATION_MS;
  }

  /** Only the requests that are already in flight still have an effect. Resolves when every task has ended. */
  kill(): Promise<void> {
    this.#hasCrashed = true;
    this.#relay.stop();
    return this.#bus.close();
  }

  #createCaller(name: string): Caller {
    const hasCrashed = (): boolean => this.#hasCrashed;
    return {
      name,
      namespacesWithCreates: [],
      get hasCrashed() {
        return hasCrashed();
      },
      crash: () => void (this.#hasCrashed || this.#options.onCrash()),
    };
  }

  #recordDebounce(event: BusEvent): void {
    const change = event.detail as Change;
    for (const { debounceMs, triggers } of catalog)
      if (debounceMs && triggers.some((trigger) => isTriggeredBy(trigger, change)))
        this.#activeUntil = Math.max(this.#activeUntil, Date.now() + debounceMs);
  }

  async #runAsCaller<T>(functionName: string, runStep: () => Promise<T>): Promise<T> {
    const caller = this.#createCaller(functionName);
    this.#runningStepCount++;
    try {
      return await this.#stepCaller.run(caller, runStep);
    } finally {
      this.#runningStepCount--;
      this.#activeUntil = Math.max(this.#activeUntil, Date.now());
      if (caller.hasCrashed)
        for (const namespace of caller.namespacesWithCreates) this.#options.interruptedCreates.add(namespace);
    }
  }
}

/** Runs `processCount` simulated processes for the same control planes, and replaces each one that crashes. */
export class SimulatedProcesses {
  /** The namespaces in which a task created a member object and crashed before it could verify the Work. */
  readonly interruptedCreates = new Set<string>();
  readonly #harness: Harness;
  readonly #processCount: number;
  readonly #processes = new Map<number, SimulatedProcess>();
  readonly #exits: (Promise<void> | undefined)[] = [];

  constructor(harness: Harness, processCount: number) {
    this.#harness = harness;
    this.#processCount = processCount;
  }

  /** Kills and starts every process, since a relay shares its process with the functions. */
  restartRelay(): void {
    for (let index = 0; index < this.#processCount; index++) this.#restartProcess(index);
  }

  restartRandomProcess(): void {
    this.#restartProcess(this.#harness.injector.random.drawInteger(0, this.#processCount - 1));
  }

  async waitUntilIdle(): Promise<void> {
    await pollUntil(() => this.#processes.values().every(({ isIdle }) => isIdle), {
      timeoutMs: 600_000,
      intervalMs: 20,
    });
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#exits, ...this.#processes.values().map((process) => process.kill())]);
    this.#processes.clear();
  }

  #restartProcess(index: number): void {
    this.#exits.push(this.#processes.get(index)?.kill());
    const options = { interruptedCreates: this.interruptedCreates, onCrash: () => this.#restartProcess(index) };
    // The new process must not inherit the asynchronous context of the request after which the old one crashed.
    this.#processes.set(
      index,
      runInRootContext(() => new SimulatedProcess(this.#harness, options)),
    );
  }
}
