import type { KubeObject } from "../../../shared/api/meta.ts";
import type { ResourceType } from "../../../shared/api/resource-type.ts";
import { getErrorMessage, hasStatus } from "../../../shared/kube/transport/errors.ts";
import type { Watch } from "../../../shared/runtime/watch.ts";
import { getWatchSource, type WatchedPlane, type WatchListener } from "../../../shared/views/sources/watched-plane.ts";
import { listAndWatch } from "../../relay/list-watch.ts";

/** Lists and watches `type`, one of the kinds of `watch`, directly on its API server. */
export function followWatch(
  plane: WatchedPlane,
  watch: Watch,
  type: ResourceType,
  namespace: string | undefined,
  follower: WatchListener,
): Promise<void> {
  const source = { ...getWatchSource(plane, watch, namespace), type };
  const knownUids = new Set<string>();
  let unlistedUids = new Set<string>();
  let isInitial = true;
  let lastErrorMessage: string | undefined;

  const reportError = (errorMessage?: string): void => {
    if (errorMessage !== lastErrorMessage) follower.onErrorChange(errorMessage);
    lastErrorMessage = errorMessage;
  };
  const finishInitialList = (): void => {
    if (isInitial) follower.onReady?.();
    isInitial = false;
  };
  const handleObject = (object: KubeObject): void => {
    if (watch.isIgnored?.(object, plane.settings)) return;
    const { uid = "" } = object.metadata;
    knownUids.add(uid);
    unlistedUids.delete(uid);
    object.metadata.managedFields = undefined;
    follower.onObject(object, type, isInitial);
  };
  const handleDeletion = (uid = ""): void => {
    if (knownUids.delete(uid)) follower.onDelete(uid);
  };

  return listAndWatch({
    resolveSource: async () => source,
    signal: follower.signal ?? new AbortController().signal,
    onListStart: () => {
      unlistedUids = new Set(knownUids);
    },
    onPage: async (objects) => objects.forEach(handleObject),
    onListed: async () => {
      unlistedUids.forEach(handleDeletion);
      finishInitialList();
    },
    onEvents: async (events) => {
      for (const { type: eventType, object } of events)
        eventType === "DELETED" ? handleDeletion(object.metadata.uid) : handleObject(object);
    },
    onConnected: () => reportError(),
    onError: (error) => {
      const isUnserved = hasStatus(error, 404);
      if (!isUnserved) reportError(`cannot watch ${type.plural}: ${getErrorMessage(error)}`);
      if (isUnserved || (watch.isOptional && hasStatus(error, 403))) finishInitialList();
    },
  });
}
