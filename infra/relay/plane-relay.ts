import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { clusters, isPull } from "../../shared/api/cluster.ts";
import {
  type BusEvent,
  CHANGE_DETAIL_TYPE,
  type Change,
  CONTRACT_VERSION,
  type MinResourceVersions,
  type Publish,
  RELAY_SOURCE,
  RELISTED_AT,
} from "../../shared/api/messages/change.ts";
import { combineChanges } from "../../shared/api/messages/change-pages.ts";
import { getInlineObject } from "../../shared/api/messages/inline-object.ts";
import type { GroupVersionKind, KubeObject } from "../../shared/api/meta.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { computeBackoffMs } from "../../shared/kube/backoff.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { findServedVersion } from "../../shared/kube/discovery/served-versions.ts";
import { MAX_MEMBER_KIND_BYTES, MAX_REFERENCE_LENGTH, WATCH_BYTES } from "../../shared/kube/limits/limits.ts";
import { MemoryPool } from "../../shared/kube/limits/memory-pool.ts";
import { runInScope } from "../../shared/kube/limits/request-scope.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import type { Logger, Plane } from "../../shared/repositories/context.ts";
import type { Trigger } from "../../shared/runtime/function.ts";
import { isTriggeredBy } from "../../shared/runtime/routing.ts";
import type { Watch, WatchRequest } from "../../shared/runtime/watch.ts";
import { clusterWatch, endpointField, readyField } from "../../shared/runtime/watches/clusters.ts";
import type { AssembledWatch } from "./assemble-watches.ts";
import { ignoreErrors } from "./digests.ts";
import type { WatchSource } from "./list-watch.ts";
import { MemberMonitor } from "./member-monitor.ts";
import { SharedWatch, type Subscriber } from "./shared-watch.ts";
import { createWatchCache, type ObservedChange, Tracker } from "./tracker.ts";

export interface PlaneRelayOptions {
  watches: readonly AssembledWatch[];
  triggers: readonly Trigger[];
  publish: Publish;
  log: Logger;
  cachesObjects: boolean | undefined;
  /** The watches on this plane's host, which other planes may share. */
  hostWatches: Map<string, SharedWatch>;
}

interface Subscription {
  sharedWatch: SharedWatch;
  watch: Watch;
  unsubscribe(): void;
}

interface DynamicSubscription extends Subscription {
  cluster: string | undefined;
  referenceCount: number;
  release(): void;
}

/** How long a dynamic watch keeps running after its last release, since it is often requested again. */
const LINGER_MS = 10_000;
const FIRST_BACKOFF_MS = 400;
const MAX_BACKOFF_MS = 5000;

/** The watches of one control plane: the static ones, and the dynamic ones that its objects request. */
export class PlaneRelay {
  readonly #plane: Plane;
  readonly #options: PlaneRelayOptions;
  readonly #stopController = new AbortController();
  readonly #requiredSubscriptions: Subscription[] = [];
  readonly #optionalSubscriptions: Subscription[] = [];
  readonly #cacheWatchesByKind = new Map<string, SharedWatch>();
  readonly #dynamicSubscriptions = new Map<string, DynamicSubscription>();
  readonly #monitor: MemberMonitor | undefined;
  #isPublishFailing = false;
  #rejectedRequestCount = 0;
  #rejectionError: string | undefined;

  constructor(plane: Plane, options: PlaneRelayOptions) {
    this.#plane = plane;
    this.#options = options;
    setMaxListeners(0, this.#stopController.signal);
    for (const watch of options.watches) {
      for (const type of watch.types) {
        const subscription = this.#subscribe(watch, type);
        (watch.isOptional ? this.#optionalSubscriptions : this.#requiredSubscriptions).push(subscription);
        if (watch.invalidatesCaches) this.#cacheWatchesByKind.set(type.kind, subscription.sharedWatch);
      }
    }
    this.#monitor = this.#startMonitor();
  }

  get isSynced(): boolean {
    return this.#requiredSubscriptions.every(({ sharedWatch }) => sharedWatch.minResourceVersion !== undefined);
  }

  /** Why changes on the control plane do not reach the bus. Tenants read it, so it quotes no error of the bus. */
  get servingError(): string | undefined {
    if (this.#isPublishFailing) return "the event bus rejects its events";
    const blocked = this.#requiredSubscriptions.find(
      ({ sharedWatch, watch }) => watch.server === "plane" && sharedWatch.blockingError,
    );
    return blocked?.sharedWatch.blockingError ?? (this.#rejectedRequestCount > 0 ? this.#rejectionError : undefined);
  }

  stop(): void {
    this.#stopController.abort();
    const staticSubscriptions = [...this.#requiredSubscriptions, ...this.#optionalSubscriptions];
    for (const { unsubscribe } of [...staticSubscriptions, ...this.#dynamicSubscriptions.values()]) unsubscribe();
  }

  /** Undefined if no function of this relay takes ticks. */
  #startMonitor(): MemberMonitor | undefined {
    const triggers = this.#options.triggers.filter(({ types }) => types?.includes("tick"));
    if (triggers.length === 0) return undefined;
    const monitor = new MemberMonitor(this.#plane, this.#options.log, (ticks) =>
      this.#publishChanges(clusterWatch, triggers, undefined, ticks),
    );
    const timer = setInterval(() => {
      // Without its control plane no function can decide anything.
      if (this.#cacheWatchesByKind.get(clusters.kind)?.hasError) return;
      void runInScope({ budget: this.#plane.budget }, () => monitor.runCycle());
    }, monitor.cycleMs);
    this.#stopController.signal.addEventListener("abort", () => {
      clearInterval(timer);
      monitor.stop();
    });
    return monitor;
  }

  #subscribe(watch: AssembledWatch, kind: GroupVersionKind | ResourceType, cluster?: string): Subscription {
    const { name: controlPlane, settings, budget } = this.#plane;
    const triggers = this.#options.triggers.filter((trigger) => trigger.watch.name === watch.name);
    const namespace = watch.getNamespace?.(settings) || undefined;
    const sharedWatches = watch.server === "host" ? this.#options.hostWatches : new Map<string, SharedWatch>();
    const key = `${watch.name} ${kind.kind} ${namespace}`;
    const memory =
      watch.server === "member"
        ? new MemoryPool("the objects of this kind on this member", () => MAX_MEMBER_KIND_BYTES, budget?.watchMemory)
        : budget?.watchMemory;
    const sharedWatch =
      sharedWatches.get(key) ??
      new SharedWatch({
        resolveSource: () => this.#resolveSource(watch, kind, namespace, cluster),
        tracker: new Tracker(watch, kind, settings, (request, object) => this.#acquireWatch(request, object), {
          memory,
          cache: this.#options.cachesObjects ? createWatchCache(watch) : undefined,
        }),
        isChained: watch.cache?.isChained,
        budget,
        resyncMs: settings.resyncPeriod,
        // A cache is only as current as its watch, which must then prove more often that it is alive.
        usesLongWatches: !this.#options.cachesObjects,
        log: this.#options.log,
        logFields: { controlPlane, cluster, watch: watch.name, kind: kind.kind },
      });
    const subscriber: Subscriber = (changes) => {
      if (watch.name === clusterWatch.name) this.#reconnectMembers(changes);
      this.#monitor?.recordChanges(watch.name, changes);
      return this.#publishChanges(watch, triggers, cluster, changes);
    };
    sharedWatches.set(key, sharedWatch);
    sharedWatch.subscribers.add(subscriber);
    // A new subscriber to a running watch needs a relist, if one of its triggers matches `resync`.
    if (sharedWatch.subscribers.size === 1 || triggers.some(({ types }) => types?.includes("resync") ?? true))
      sharedWatch.start();
    const unsubscribe = (): void => {
      sharedWatch.subscribers.delete(subscriber);
      if (sharedWatch.subscribers.size === 0 && sharedWatches.delete(key)) void sharedWatch.stop();
    };
    return { sharedWatch, watch, unsubscribe };
  }

  async #resolveSource(
    { server, labelSelector, metadataOnly }: Watch,
    kind: GroupVersionKind | ResourceType,
    namespace: string | undefined,
    cluster: string | undefined,
  ): Promise<WatchSource | undefined> {
    const kube =
      server === "member" ? await this.#connectMember(cluster) : this.#plane[server === "host" ? "host" : "kube"];
    if (!kube || "plural" in kind)
      return kube && { kube, type: kind as ResourceType, namespace, labelSelector, metadataOnly };
    // Objects outlive their API version, and their deletions must still be seen.
    const type = (await findServedVersion(kube, kind)) ?? (await kube.resolve(kind));
    return { kube, type, namespace, labelSelector, metadataOnly, isFallback: type.apiVersion !== kind.apiVersion };
  }

  async #connectMember(name: string | undefined): Promise<KubeClient | undefined> {
    const cluster = name ? await this.#plane.kube.getSalvaged(clusters, { name }) : undefined;
    return cluster && !isPull(cluster) ? this.#plane.connectMember(cluster) : undefined;
  }

  #acquireWatch({ watch: name, apiVersion, kind, cluster }: WatchRequest, object: KubeObject): () => void {
    const watch = this.#options.watches.find((candidate) => candidate.name === name);
    if (!watch || this.#stopController.signal.aborted || typeof apiVersion !== "string" || typeof kind !== "string")
      return releaseNothing;
    const key = `${name} ${cluster} ${apiVersion} ${kind}`;
    if (key.length > MAX_REFERENCE_LENGTH) return releaseNothing;
    if (!this.#dynamicSubscriptions.has(key) && !this.#reserveWatch()) {
      this.#rejectedRequestCount++;
      return () => void this.#rejectedRequestCount--;
    }
    const subscription: DynamicSubscription = this.#dynamicSubscriptions.get(key) ?? {
      ...this.#subscribe(watch, { apiVersion, kind }, cluster),
      cluster,
      referenceCount: 0,
      release: () => {
        if (--subscription.referenceCount > 0) return;
        setTimeout(() => {
          if (subscription.referenceCount > 0 || this.#dynamicSubscriptions.get(key) !== subscription) return;
          this.#dynamicSubscriptions.delete(key);
          this.#plane.budget?.watchMemory.release(WATCH_BYTES);
          subscription.unsubscribe();
        }, LINGER_MS).unref();
      },
    };
    subscription.referenceCount++;
    subscription.sharedWatch.expectOwner(object);
    this.#dynamicSubscriptions.set(key, subscription);
    return subscription.release;
  }

  /** A rejected watch is requested again at its object's next change or resync. */
  #reserveWatch(): boolean {
    try {
      this.#plane.budget?.watchMemory.reserve(WATCH_BYTES);
      return true;
    } catch (error) {
      const fields = { controlPlane: this.#plane.name, error: getErrorMessage(error) };
      if (this.#rejectedRequestCount === 0) this.#options.log.error("cannot start another watch", fields);
      this.#rejectionError = `some kinds are not watched, because ${fields.error}`;
      return false;
    }
  }

  async #publishChanges(
    watch: Watch,
    triggers: Trigger[],
    cluster: string | undefined,
    changes: ObservedChange[],
  ): Promise<void> {
    const marks: MinResourceVersions = {};
    for (const [kind, { currentMinResourceVersion: version }] of this.#cacheWatchesByKind)
      if (version !== undefined) marks[kind] = version;
    const relistedAt = Math.max(0, ...this.#cacheWatchesByKind.values().map((sharedWatch) => sharedWatch.relistedAt));
    if (relistedAt > 0) marks[RELISTED_AT] = String(relistedAt);
    const commonFields = {
      version: CONTRACT_VERSION,
      controlPlane: this.#plane.name,
      secretVersion: this.#plane.secretVersion,
      watch: watch.name,
      cluster,
    } as const;
    // Publishing is billed for each event, so those that no rule would match are dropped.
    const details = changes
      .filter(({ type, parts }) =>
        triggers.some((trigger) => isTriggeredBy(trigger, { watch: watch.name, type, parts })),
      )
      .map(
        ({ isMissed, object, ...change }): Change => ({
          ...commonFields,
          ...change,
          observedAt: change.observedAt ?? Date.now(),
          marks: isMissed ? {} : marks,
          object: object && canInline(watch, object) ? ignoreErrors(() => getInlineObject(object)) : undefined,
        }),
      );
    // Within one process an event costs nothing, and its inline object saves a read.
    const events = (this.#options.cachesObjects ? details : combineChanges(details)).map(
      (detail): BusEvent<Change> => ({ source: RELAY_SOURCE, "detail-type": CHANGE_DETAIL_TYPE, detail }),
    );
    if (events.length) await this.#publishWithRetry(events);
  }

  /** Retries until the bus accepts `events`. Meanwhile their watch is paused, so no event is lost. */
  async #publishWithRetry(events: BusEvent[]): Promise<void> {
    const { publish, log } = this.#options;
    const { signal } = this.#stopController;
    const controlPlane = this.#plane.name;
    for (let failureCount = 1; !signal.aborted; failureCount++) {
      try {
        await publish(events);
        this.#isPublishFailing = false;
        return;
      } catch (error) {
        this.#isPublishFailing = true;
        log.warn("publishing failed and will be retried", { controlPlane, error: getErrorMessage(error) });
        await sleep(computeBackoffMs(failureCount, FIRST_BACKOFF_MS, MAX_BACKOFF_MS));
      }
    }
  }

  /** Restarts a member's watches when it joins, is removed, or changes its endpoint or its Ready status. */
  #reconnectMembers(changes: ObservedChange[]): void {
    const isReconnectRequired = ({ type, parts }: ObservedChange): boolean =>
      type === "added" ||
      type === "deleted" ||
      (type === "modified" && (parts.includes(endpointField.name) || parts.includes(readyField.name)));
    const names = new Set(changes.filter(isReconnectRequired).map(({ ref }) => ref.name));
    if (names.size === 0) return;
    for (const { cluster, sharedWatch } of this.#dynamicSubscriptions.values())
      if (cluster && names.has(cluster)) sharedWatch.start();
  }
}

function canInline({ inline }: Watch, object: KubeObject): boolean | undefined {
  return typeof inline === "function" ? ignoreErrors(() => inline(object)) : inline;
}

/** The release function of a request that started no watch. */
function releaseNothing(): void {}
