import { EventEmitter, on } from "node:events";
import { listAndWatch } from "../../infra/relay/list-watch.ts";
import { ARRIVAL_TIMEOUT_MS } from "./measure.ts";

/** Keeps the latest version of each object in `namespace`, by name, until `signal` aborts. Resolves after the list. */
export async function watchObjects({ kube }, type, signal: AbortSignal, namespace = "default") {
  const objects = new Map();
  /** Emits `change` with a name and its object, which is undefined after a deletion. */
  const changes = new EventEmitter().setMaxListeners(0);
  const listed = Promise.withResolvers<void>();
  let unlistedNames = new Set<string>();

  function recordChange(name: string, object?): void {
    unlistedNames.delete(name);
    if (object) objects.set(name, object);
    else objects.delete(name);
    changes.emit("change", name, object);
  }

  void listAndWatch({
    resolveSource: async () => ({ kube, type, namespace }),
    signal,
    onListStart() {
      unlistedNames = new Set(objects.keys());
    },
    async onPage(page) {
      for (const object of page) recordChange(object.metadata.name, object);
    },
    async onListed() {
      for (const name of unlistedNames) recordChange(name);
      listed.resolve();
    },
    async onEvents(events) {
      for (const event of events)
        recordChange(event.object.metadata.name, event.type === "DELETED" ? undefined : event.object);
    },
  });
  await listed.promise;

  /** Resolves with `performance.now()` once each of `names` has satisfied `isMatch`. By default, once each exists. */
  async function waitForAll(names: string[], isMatch: (object) => unknown = Boolean): Promise<number> {
    const pendingNames = new Set(names.filter((name) => !isMatch(objects.get(name))));
    if (pendingNames.size === 0) return performance.now();
    try {
      for await (const [name, object] of on(changes, "change", { signal: AbortSignal.timeout(ARRIVAL_TIMEOUT_MS) })) {
        if (isMatch(object)) pendingNames.delete(name);
        if (pendingNames.size === 0) break;
      }
    } catch (cause) {
      const message = `${pendingNames.size} of ${names.length} ${type.plural} did not satisfy ${isMatch}`;
      throw new Error(`${message} within timeoutMs=${ARRIVAL_TIMEOUT_MS}`, { cause });
    }
    return performance.now();
  }

  return { objects, changes, waitForAll };
}

export const isDeleted = (object): boolean => object === undefined;
