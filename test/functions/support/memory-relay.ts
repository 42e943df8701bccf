import { partition, remove } from "es-toolkit";
import { assembleWatches } from "../../../infra/relay/assemble-watches.ts";
import { MemberMonitor } from "../../../infra/relay/member-monitor.ts";
import { createWatchCache, type ObservedChange, Tracker } from "../../../infra/relay/tracker.ts";
import { type Change, CONTRACT_VERSION } from "../../../shared/api/messages/change.ts";
import { combineChanges } from "../../../shared/api/messages/change-pages.ts";
import { getInlineObject } from "../../../shared/api/messages/inline-object.ts";
import type { GroupVersionKind, KubeObject } from "../../../shared/api/meta.ts";
import type { Plane } from "../../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { isTriggeredBy } from "../../../shared/runtime/routing.ts";
import type { Watch, WatchRequest } from "../../../shared/runtime/watch.ts";
import { clusterWatch } from "../../../shared/runtime/watches/clusters.ts";
import { type MemoryServer, matchesLabelSelector } from "./memory-server.ts";

interface Subscription {
  watch: Watch;
  kind: GroupVersionKind;
  cluster: string | undefined;
  server: MemoryServer;
  tracker: Tracker;
  listedVersion: number;
}

interface RelayOptions {
  plane: Plane;
  functions: readonly FunctionDefinition[];
  /** The plane's server if `cluster` is undefined. */
  getServer(cluster?: string): MemoryServer;
  cachesObjects: boolean;
  getTime(): number;
  onChange(change: Change): void;
}

interface WatchEvent {
  server: MemoryServer;
  object: KubeObject;
  isDeleted: boolean;
}

/**
 * Feeds the relay's real trackers. A dynamic watch starts when it is requested, and never stops. Writes are observed
 * synchronously or, with `cachesObjects`, at `deliverEvents`, so that a response precedes its watch event.
 */
export class MemoryRelay {
  /** With `cachesObjects`: the kinds whose watches lag. */
  readonly pausedKinds = new Set<string>();
  /** The `detail` of each event on the bus. */
  readonly publishedChanges: Change[] = [];
  readonly monitor: MemberMonitor;
  #undeliveredEvents: WatchEvent[] = [];
  readonly #options: RelayOptions;
  readonly #watches: Watch[];
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #unlisted: Subscription[] = [];

  constructor(options: RelayOptions) {
    this.#options = options;
    this.#watches = assembleWatches(options.functions);
    this.monitor = new MemberMonitor(options.plane, { debug() {} } as never, async (ticks) =>
      this.#publishEvents(clusterWatch, undefined, ticks),
    );
    for (const watch of this.#watches) for (const type of watch.types) this.#subscribe(watch, type);
    this.#listUnlisted();
  }

  observeWrite(server: MemoryServer, object: KubeObject, isDeleted: boolean): void {
    this.#undeliveredEvents.push({ server, object, isDeleted });
    if (!this.#options.cachesObjects) this.deliverEvents();
  }

  deliverEvents(): void {
    const [paused, due] = partition(this.#undeliveredEvents, ({ object }) => this.pausedKinds.has(object.kind));
    this.#undeliveredEvents = paused;
    for (const event of due) this.#deliverEvent(event);
    this.#listUnlisted();
  }

  /** Delivers only the event of this version, which must be the oldest of its paused watch. */
  deliverPausedEvent(object: KubeObject): void {
    for (const event of remove(this.#undeliveredEvents, (paused) => paused.object === object))
      this.#deliverEvent(event);
  }

  #deliverEvent({ server, object, isDeleted }: WatchEvent): void {
    for (const subscription of this.#subscriptions.values().toArray()) {
      if (subscription.server !== server || subscription.kind.kind !== object.kind) continue;
      if (Number(object.metadata.resourceVersion) <= subscription.listedVersion) continue;
      const isRemoved = isDeleted || !this.#isSelected(subscription.watch, object);
      this.#publish(subscription, subscription.tracker.recordWatchEvent(object, isRemoved));
    }
    this.#listUnlisted();
  }

  resync(): void {
    this.#unlisted.push(...this.#subscriptions.values());
    this.#listUnlisted();
  }

  #subscribe(watch: Watch, kind: GroupVersionKind, cluster?: string): void {
    const { plane, getServer, cachesObjects } = this.#options;
    const key = `${watch.name} ${cluster} ${kind.apiVersion} ${kind.kind}`;
    if (this.#subscriptions.has(key)) return;
    const acquireWatch = (request: WatchRequest) => {
      const requested = this.#watches.find(({ name }) => name === request.watch);
      if (requested) this.#subscribe(requested, request, request.cluster);
      return () => {};
    };
    const cache = cachesObjects ? createWatchCache(watch) : undefined;
    const tracker = new Tracker(watch, kind, plane.settings, acquireWatch, { cache });
    const subscription = { watch, kind, cluster, tracker, server: getServer(cluster), listedVersion: 0 };
    if (cache) subscription.server.kube.attachCache(kind, cache);
    if (cache && watch.cache.isChained) {
      cache.onOwnWrite = (write) => this.#publish(subscription, tracker.recordOwnWrite(write));
    }
    this.#subscriptions.set(key, subscription);
    this.#unlisted.push(subscription);
  }

  #isSelected(watch: Watch, object: KubeObject): boolean {
    const namespace = watch.getNamespace?.(this.#options.plane.settings);
    return (!namespace || namespace === object.metadata.namespace) && matchesLabelSelector(object, watch.labelSelector);
  }

  #listUnlisted(): void {
    while (this.#unlisted.length) this.#list(this.#unlisted.shift());
  }

  #list(subscription: Subscription): void {
    const { watch, kind, server, tracker } = subscription;
    const objects = server.list(kind).filter((object) => this.#isSelected(watch, object));
    subscription.listedVersion = server.resourceVersion;
    tracker.startListing();
    const changes = objects.flatMap((object) => tracker.recordListedObject(object, true));
    this.#publish(subscription, [...changes, ...tracker.finishListing(String(server.resourceVersion))]);
  }

  #publish({ watch, cluster }: Subscription, changes: ObservedChange[]): void {
    this.monitor.recordChanges(watch.name, changes);
    this.#publishEvents(watch, cluster, changes);
  }

  #publishEvents(watch: Watch, cluster: string | undefined, changes: ObservedChange[]): void {
    if (changes.length === 0) return;
    const { plane, functions, cachesObjects, getTime, onChange } = this.#options;
    const marks = {};
    for (const { watch, kind, tracker } of this.#subscriptions.values()) {
      if (watch.invalidatesCaches && tracker.minResourceVersion !== undefined)
        marks[kind.kind] = tracker.minResourceVersion;
    }
    const common = { version: CONTRACT_VERSION, controlPlane: plane.name, watch: watch.name, cluster, marks } as const;
    const triggers = functions.flatMap((fn) => fn.triggers);
    const details = changes
      .map(({ object, isMissed, ...change }) => {
        const isInline = object && (typeof watch.inline === "function" ? watch.inline(object) : watch.inline);
        return { ...common, ...change, observedAt: getTime(), object: isInline ? getInlineObject(object) : undefined };
      })
      .filter((change) => triggers.some((trigger) => isTriggeredBy(trigger, change)));
    const events = cachesObjects ? details : combineChanges(details);
    this.publishedChanges.push(...events);
    for (const event of events) onChange(event);
  }
}
