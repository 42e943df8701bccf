import type { KubeObject } from "../../shared/api/meta.ts";
import type { OwnWrite } from "../../shared/kube/cache/watch-cache.ts";
import { LimitError } from "../../shared/kube/limits/limits.ts";
import type { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { runInScope } from "../../shared/kube/limits/request-scope.ts";
import { getErrorMessage, hasStatus, UnservedError } from "../../shared/kube/transport/errors.ts";
import type { LogFields, Logger } from "../../shared/repositories/context.ts";
import { ignoreErrors } from "./digests.ts";
import { listAndWatch, type WatchSource } from "./list-watch.ts";
import type { ObservedChange, Tracker } from "./tracker.ts";

export type Subscriber = (changes: ObservedChange[]) => Promise<void>;

export interface SharedWatchOptions {
  resolveSource(): Promise<WatchSource | undefined>;
  tracker: Tracker;
  budget: PlaneBudget | undefined;
  resyncMs: number;
  usesLongWatches?: boolean;
  /** Whether this process's own writes are published from their responses. */
  isChained?: boolean;
  log: Logger;
  logFields: LogFields;
}

/** One watched collection, and the subscribers to its changes. */
export class SharedWatch {
  readonly subscribers = new Set<Subscriber>();
  readonly #options: SharedWatchOptions;
  #controller = new AbortController();
  #running: Promise<unknown> = Promise.resolve();
  #errorMessage: string | undefined;
  #isBlocked = false;
  #isInterrupted = false;
  #pendingNotificationCount = 0;
  #detachCache: (() => void) | undefined;

  constructor(options: SharedWatchOptions) {
    this.#options = options;
    const { cache } = options.tracker;
    if (cache && options.isChained) cache.onOwnWrite = (write) => this.#chainWrite(write);
  }

  /** Undefined until the first list is done, or the kind is found not to be served. */
  get minResourceVersion(): string | undefined {
    return this.#options.tracker.minResourceVersion;
  }

  /** Undefined during an interruption, since the server may return from an etcd restore with lower versions. */
  get currentMinResourceVersion(): string | undefined {
    return this.#isInterrupted ? undefined : this.minResourceVersion;
  }

  get relistedAt(): number {
    return this.#options.tracker.relistedAt;
  }

  get hasError(): boolean {
    return this.#errorMessage !== undefined;
  }

  /** The error while the server rejects this watch with 403, or the watch exceeds a limit. */
  get blockingError(): string | undefined {
    return this.#isBlocked ? this.#errorMessage : undefined;
  }

  expectOwner(owner: KubeObject): void {
    this.#options.tracker.expectOwner(owner);
  }

  /** Starts or restarts the watch, with a full list. */
  start(): void {
    this.#controller.abort();
    this.#detachCache?.();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const run = (): Promise<void> => this.#runWatch(signal);
    this.#running = this.#running.then(() => runInScope({ budget: this.#options.budget }, run));
  }

  async stop(): Promise<void> {
    this.#controller.abort();
    this.#detachCache?.();
    this.subscribers.clear();
    await this.#running;
    this.#options.tracker.removeAll();
  }

  #runWatch(signal: AbortSignal): Promise<void> {
    const { resolveSource, tracker, resyncMs, usesLongWatches } = this.#options;
    return listAndWatch({
      resolveSource: () => resolveSource().then((source) => (signal.aborted ? undefined : this.#attachCache(source))),
      signal,
      resyncMs,
      usesLongWatches,
      startsFromCache: tracker.minResourceVersion === undefined,
      onListStart: () => tracker.startListing(),
      onPage: (objects, isResync) =>
        this.#trackItems(objects, (object) => tracker.recordListedObject(object, isResync)),
      onListed: (resourceVersion) => this.#notifySubscribers(tracker.finishListing(resourceVersion)),
      onEvents: (events) => {
        const trackEvents = (): Promise<void> =>
          this.#trackItems(events, ({ type, object }) => tracker.recordWatchEvent(object, type === "DELETED"));
        return tracker.cache?.waitForWrites(events.map(({ object }) => object))?.then(trackEvents) ?? trackEvents();
      },
      onConnected: () => {
        this.#setInterrupted(false);
        this.#logStateChange(undefined);
      },
      onError: (error) => {
        this.#isBlocked = hasStatus(error, 403) || error instanceof LimitError;
        const isUnserved = error instanceof UnservedError || hasStatus(error, 404);
        if (isUnserved) tracker.minResourceVersion ??= "0";
        this.#setInterrupted(!isUnserved);
        if (isUnserved) this.#detachCache?.();
        this.#logStateChange(
          isUnserved ? "waiting for the kind to be served" : getErrorMessage(error),
          isUnserved ? "info" : "warn",
        );
        // These deletions are hints: the functions find out whether the CRD was deleted.
        return error instanceof UnservedError && this.#notifySubscribers(tracker.removeAll());
      },
    });
  }

  #attachCache(source: WatchSource | undefined): WatchSource | undefined {
    const { cache } = this.#options.tracker;
    this.#detachCache?.();
    this.#detachCache = cache && source?.kube.attachCache(source.type, cache);
    return source;
  }

  #setInterrupted(isInterrupted: boolean): void {
    this.#isInterrupted = isInterrupted;
    const { cache } = this.#options.tracker;
    if (cache) cache.isInterrupted = isInterrupted;
  }

  /** A write that is not chained, as while the bus applies backpressure, is published when the watch delivers it. */
  #chainWrite(write: OwnWrite): void {
    if (this.#pendingNotificationCount > 0) return;
    const { tracker, budget } = this.#options;
    runInScope({ budget }, () => void this.#notifySubscribers(ignoreErrors(() => tracker.recordOwnWrite(write)) ?? []));
  }

  /** What the tracker has recorded is published even if a later item throws, since a retry would show no change. */
  #trackItems<T>(items: T[], track: (item: T) => ObservedChange[]): Promise<void> {
    const changes: ObservedChange[] = [];
    try {
      for (const item of items) changes.push(...track(item));
    } catch (error) {
      return this.#notifySubscribers(changes).then(() => Promise.reject(error));
    }
    return this.#notifySubscribers(changes);
  }

  async #notifySubscribers(changes: ObservedChange[]): Promise<void> {
    if (changes.length === 0) return;
    this.#pendingNotificationCount++;
    try {
      await Promise.all([...this.subscribers].map((subscriber) => subscriber(changes)));
    } finally {
      this.#pendingNotificationCount--;
    }
  }

  /** Logs an error once, and then the recovery from it. */
  #logStateChange(errorMessage: string | undefined, level: "info" | "warn" = "info"): void {
    if (errorMessage !== this.#errorMessage)
      this.#options.log[level](errorMessage ?? "the watch has recovered", this.#options.logFields);
    this.#errorMessage = errorMessage;
  }
}
