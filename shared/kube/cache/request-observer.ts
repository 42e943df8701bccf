import { AsyncLocalStorage } from "node:async_hooks";
import type { GroupVersionKind, KubeObject } from "../../api/meta.ts";
import type { OwnWrite, WatchCache } from "./watch-cache.ts";

/** Takes the place of the relay's watches for one task on Lambda. `client` identifies the API server. */
export interface RequestObserver {
  getCache(client: object, kind: GroupVersionKind): WatchCache;
  /** For whole objects that a GET or a list has returned. */
  recordRead(client: object, kind: GroupVersionKind, objects: readonly KubeObject[]): void;
  /** Called before each write is sent. */
  recordWriteAttempt(): void;
  /** For a conditional write that has succeeded. */
  recordWrite(client: object, kind: GroupVersionKind, write: OwnWrite): void;
}

const storage = new AsyncLocalStorage<RequestObserver | undefined>();

/** Defined on Lambda only, where a slow task is cancelled unless it has begun a write. */
export const getRequestObserver = (): RequestObserver | undefined => storage.getStore();

export function runWithObserver<T>(observer: RequestObserver | undefined, run: () => T): T {
  return storage.run(observer, run);
}
