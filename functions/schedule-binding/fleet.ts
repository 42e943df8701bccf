import { type Cluster, clusters } from "../../shared/api/cluster.ts";
import type { Fleet } from "../../shared/domain/scheduling/library/index.ts";
import { prepareStoredFleet } from "../../shared/domain/scheduling/stored-fleet.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import type { Collection } from "../../shared/repositories/context.ts";
import type { Context } from "../../shared/runtime/function.ts";

/** The interval between capacity reads grows with the fleet, since changes get more frequent and reads cost more. */
const REREAD_MS_PER_CLUSTER = 10;

const fleets = new WeakMap<Collection<Cluster>, Fleet>();
const reportedFleets = new WeakSet<Fleet>();
const capacityChangedAt = new WeakMap<KubeClient, number>();
const capacityReadAt = new WeakMap<KubeClient, number>();

function getPreparedFleet(collection: Collection<Cluster>): Fleet {
  return fleets.getOrInsertComputed(collection, prepareStoredFleet);
}

/** A capacity change does not advance `task.marks`, so it is recorded here for the next `readFleet` of this instance. */
export function recordCapacityChange({ kube, now }: Context): void {
  capacityChangedAt.set(kube, now());
}

export async function readFleet(context: Context, { consistentRead = false } = {}): Promise<Fleet> {
  const { kube } = context;
  const startedAt = context.now();
  if (!consistentRead) {
    const fleet = getPreparedFleet(await context.readCollection(clusters));
    const readAt = capacityReadAt.get(kube) ?? 0;
    const isOutdated = (capacityChangedAt.get(kube) ?? -1) >= readAt;
    if (!isOutdated || startedAt - readAt < fleet.members.length * REREAD_MS_PER_CLUSTER) return fleet;
  }
  const fleet = getPreparedFleet(await context.readCollection(clusters, { consistentRead: true }));
  capacityReadAt.set(kube, startedAt);
  return fleet;
}

export async function reportUnreadableCapacity(context: Context, fleet: Fleet): Promise<void> {
  for (const { cluster, supply } of fleet.members) {
    if (supply.problem)
      await context.recordWarning(cluster, "UnreadableCapacity", `It counts as full: ${supply.problem}`);
  }
}

/** As `reportUnreadableCapacity`, but the bindings that are scheduled against one `fleet` share one report. */
export async function reportUnreadableCapacityOnce(context: Context, fleet: Fleet): Promise<void> {
  if (reportedFleets.has(fleet)) return;
  reportedFleets.add(fleet);
  await reportUnreadableCapacity(context, fleet);
}
