import { getObjectKey, type ObjectName } from "../api/meta.ts";
import type { KubeClient } from "../kube/client.ts";
import { createBatcher } from "./batcher.ts";

/** As `createBatcher`, with separate batches for each object, so that a slow or failing object delays no other. */
export function createObjectBatcher<Query, Result>(
  loadBatch: (kube: KubeClient, name: ObjectName, queries: readonly Query[]) => Promise<Result[]>,
): (kube: KubeClient, name: ObjectName, query: Query) => Promise<Result> {
  const batchers = new Map<
    string,
    { load: (kube: KubeClient, query: Query) => Promise<Result>; callerCount: number }
  >();
  return async (kube, { namespace, name }, query) => {
    const key = getObjectKey({ namespace, name });
    const batcher = batchers.getOrInsertComputed(key, () => ({
      load: createBatcher((client, queries: readonly Query[]) => loadBatch(client, { namespace, name }, queries), {}),
      callerCount: 0,
    }));
    batcher.callerCount++;
    try {
      return await batcher.load(kube, query);
    } finally {
      if (--batcher.callerCount === 0) batchers.delete(key);
    }
  };
}

/** Concurrent callers share one `read` of an object, which starts after their calls. They must not mutate its result. */
export function createSharedRead<Result>(
  read: (kube: KubeClient, name: ObjectName) => Promise<Result>,
): (kube: KubeClient, name: ObjectName) => Promise<Result> {
  const load = createObjectBatcher(async (kube, name, queries: readonly ObjectName[]) => {
    const result = await read(kube, name);
    return queries.map(() => result);
  });
  return (kube, name) => load(kube, name, name);
}
