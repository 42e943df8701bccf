import { setTimeout as sleep } from "node:timers/promises";
import { type Binding, getBindingType } from "../../api/binding.ts";
import { leases } from "../../api/builtin.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import { hasOpenMigration } from "../../domain/bindings/migration-state.ts";
import { isValidObject } from "../../kube/validation.ts";
import { isOtherNamespaceEvent } from "../../runtime/blocked-tasks.ts";
import type { Watch } from "../../runtime/watch.ts";
import { Inventory } from "../inventory.ts";
import type { Reporter } from "../reporter.ts";
import type { WatchedPlane, WatchListener } from "../sources/watched-plane.ts";
import { startBackoffPolling } from "./polling.ts";
import { getHeartbeatIssues, readNamedBlockers, readReleaseIssues, statusWatches } from "./read-report.ts";
import { buildStatusReport, buildUnreachableReport, type StatusIssueRow, type StatusReport } from "./report.ts";

const RELEASE_POLL_MS = 30_000;

interface FollowOptions {
  /** Starts a watch of `type` that lasts as long as the process. */
  startWatch(
    plane: WatchedPlane,
    watch: Watch,
    type: ResourceType,
    namespace: string | undefined,
    listener: WatchListener,
  ): Promise<void>;
  onChange(): void;
  reporter: Reporter;
}

function isMigratingBinding(object: KubeObject | undefined): boolean {
  const type = getBindingType(object?.metadata.namespace);
  return object?.kind === type.kind && isValidObject(type, object) && hasOpenMigration(object);
}

/** Watches a plane's objects. Returns a getter for its report, which is undefined until every list is complete. */
export function followReport(
  plane: WatchedPlane,
  namespace: string | undefined,
  { startWatch, onChange, reporter }: FollowOptions,
): () => StatusReport | undefined {
  const objects = new Map<string | undefined, KubeObject>();
  const inventory = new Inventory();
  let resetBlockerPolling: (() => void) | undefined;
  const deleteObject = (uid: string | undefined): void => {
    const object = objects.get(uid);
    if (object) inventory.delete(object);
    objects.delete(uid);
    if (isMigratingBinding(object)) resetBlockerPolling?.();
  };
  const putObject = (object: KubeObject): void => {
    if (isOtherNamespaceEvent(object, namespace)) deleteObject(object.metadata.uid);
    else {
      if (resetBlockerPolling && [object, objects.get(object.metadata.uid)].some(isMigratingBinding))
        resetBlockerPolling();
      objects.set(object.metadata.uid, object);
      inventory.put(object);
    }
  };
  const errorsByKind = new Map<string, string | undefined>();
  const pendingWatches = new Set(statusWatches);
  const initialList = Promise.withResolvers<void>();
  const wrapHandler =
    <T>(handler: (argument: T) => unknown) =>
    (argument: T): void => {
      handler(argument);
      if (pendingWatches.size > 0) return;
      initialList.resolve();
      onChange();
    };
  for (const statusWatch of statusWatches) {
    void startWatch(plane, statusWatch.watch, statusWatch.type, namespace, {
      onObject: wrapHandler(putObject),
      onDelete: wrapHandler(deleteObject),
      onErrorChange: wrapHandler((errorMessage) => {
        if (!statusWatch.watch.isOptional) errorsByKind.set(statusWatch.type.kind, errorMessage);
        inventory.setUnread(statusWatch.type, errorMessage !== undefined);
        pendingWatches.delete(statusWatch);
      }),
      onReady: wrapHandler<void>(() => pendingWatches.delete(statusWatch)),
    });
  }
  let bindingsWithBlockers: Binding[] = [];
  // Works are not watched, so blockers are polled, and most often after a migrating binding has changed. That makes no
  // request while no binding waits for others.
  const pollBlockers = async (): Promise<void> => {
    const previous = bindingsWithBlockers;
    bindingsWithBlockers = await readNamedBlockers(plane, inventory, reporter).then(
      (namedBlockers) => [...namedBlockers.values()],
      () => [],
    );
    if (bindingsWithBlockers.length + previous.length > 0) onChange();
  };
  void initialList.promise.then(() => {
    resetBlockerPolling = startBackoffPolling(pollBlockers);
  });
  let releaseIssues: StatusIssueRow[] = [];
  const pollReleases = async (): Promise<void> => {
    await initialList.promise;
    for (; ; await sleep(RELEASE_POLL_MS, undefined, { ref: false })) {
      releaseIssues = await readReleaseIssues(plane, inventory, namespace, reporter);
      onChange();
    }
  };
  void pollReleases();
  return () => {
    if (pendingWatches.size > 0) return undefined;
    const namedBlockers = new Map<KubeObject, Binding>();
    for (const binding of bindingsWithBlockers) {
      const stored = objects.get(binding.metadata.uid);
      if (stored && stored.metadata.resourceVersion === binding.metadata.resourceVersion)
        namedBlockers.set(stored, binding);
    }
    const issues = errorsByKind.get(leases.kind) ? [] : getHeartbeatIssues(inventory);
    const current = buildStatusReport(
      plane.name,
      inventory,
      plane.settings,
      [...issues, ...releaseIssues],
      namedBlockers,
    );
    const errorMessage = [...errorsByKind.values()].find(Boolean);
    // The last observed state is still shown, below an `Unreachable` issue.
    return errorMessage
      ? { ...current, attention: [...buildUnreachableReport(plane.name, errorMessage).attention, ...current.attention] }
      : current;
  };
}
