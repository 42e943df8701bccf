import type { Publish } from "../../shared/api/messages/change.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import type { Logger, Plane } from "../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../shared/runtime/function.ts";
import { type AssembledWatch, assembleWatches } from "./assemble-watches.ts";
import { PlaneRelay } from "./plane-relay.ts";
import type { SharedWatch } from "./shared-watch.ts";

export interface RelayOptions {
  functions: readonly FunctionDefinition[];
  publish: Publish;
  log: Logger;
  /** Set if the functions run in this process with the same clients, which then get a cache of the watched objects. */
  cachesObjects?: boolean;
}

/** Watches any number of control planes, and publishes their changes. It only observes. */
export class Relay {
  readonly #options: RelayOptions;
  readonly #watches: AssembledWatch[];
  readonly #planes = new Map<string, PlaneRelay>();
  readonly #hostWatches = new WeakMap<KubeClient, Map<string, SharedWatch>>();

  constructor(options: RelayOptions) {
    this.#options = options;
    this.#watches = assembleWatches(options.functions);
  }

  /** Whether every plane's required watches have finished their first list. */
  get isSynced(): boolean {
    return [...this.#planes.values()].every(({ isSynced }) => isSynced);
  }

  getServingError(name: string): string | undefined {
    return this.#planes.get(name)?.servingError;
  }

  /** Adds a plane, or replaces the one of that name. */
  add(plane: Plane): void {
    this.remove(plane.name);
    const { functions, publish, log, cachesObjects } = this.#options;
    const hostWatches = this.#hostWatches.getOrInsert(plane.host, new Map());
    const triggers = functions.flatMap((fn) => fn.triggers);
    this.#planes.set(
      plane.name,
      new PlaneRelay(plane, { watches: this.#watches, triggers, publish, log, cachesObjects, hostWatches }),
    );
  }

  remove(name: string): void {
    this.#planes.get(name)?.stop();
    this.#planes.delete(name);
  }

  stop(): void {
    for (const name of this.#planes.keys()) this.remove(name);
  }
}
