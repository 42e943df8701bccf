import { chunk, uniq } from "es-toolkit";
import type { Binding } from "../api/binding.ts";
import type { Task } from "../api/messages/task.ts";
import { getRef, isTerminating, type KubeObject, type ObjectName } from "../api/meta.ts";
import {
  buildNameSelector,
  getBindingId,
  getBindingIdLabel,
  getExecutionNamespace,
  getHashedBindingRef,
  getWorkBindingRef,
  getWorkName,
} from "../api/names.ts";
import { omitSchema } from "../api/resource-type.ts";
import { type Work, works } from "../api/work.ts";
import { isLabelValue } from "../domain/matching/labels.ts";
import { isSameJson } from "../json/digest.ts";
import type { KubeClient } from "../kube/client.ts";
import { mapConcurrently } from "../kube/concurrency.ts";
import { Interner } from "../kube/limits/interner.ts";
import { ResponseTooLargeError } from "../kube/limits/limits.ts";
import { getRequestScope } from "../kube/limits/request-scope.ts";
import { validateObject } from "../kube/validation.ts";
import { createBatcher } from "./batcher.ts";
import type { RepositoryContext } from "./context.ts";

interface Query {
  label: string;
  id: string;
  minResourceVersion: bigint;
}

/** Past this many Works, one consistent list is cheaper than reading each. */
const MAX_SINGLE_READS = 100;
const CONCURRENT_READS = 8;
const MAX_BATCH_SIZE = 50;
/** Past this average, each binding lists its own Works, so that they count against its own task. */
const MAX_SHARED_BYTES_PER_BINDING = 1024 * 1024;

/** Each binding validates its own Works, so that a malformed one fails no other binding in a shared list. */
const storedWorks = omitSchema(works);

function getSelectableId(binding: Binding): string | undefined {
  const id = getBindingId(binding);
  return id && isLabelValue(id) ? id : undefined;
}

async function listByIds(
  kube: KubeClient,
  queries: readonly Omit<Query, "minResourceVersion">[],
  options: { notOlderThan?: string; maxBytes?: number; interner?: Interner } = {},
): Promise<KubeObject[][]> {
  const lists = [...Map.groupBy(queries, ({ label }) => label)].map(([label, group]) =>
    kube.list(storedWorks, { labelSelector: `${label} in (${group.map(({ id }) => id)})`, ...options }),
  );
  const found = (await Promise.all(lists)).flat();
  return queries.map(({ label, id }) => found.filter(({ metadata }) => metadata.labels?.[label] === id));
}

/** One request to the server's watch cache serves all concurrent `queries`. */
function listBatch(kube: KubeClient, queries: readonly Query[]): Promise<KubeObject[][]> {
  const notOlderThan = String(
    queries.map(({ minResourceVersion }) => minResourceVersion).sort((a, b) => Number(b - a))[0],
  );
  return listByIds(kube, queries, { notOlderThan, maxBytes: queries.length * MAX_SHARED_BYTES_PER_BINDING });
}

/** The Works of each binding, from lists that many bindings share. They are consistent unless `notOlderThan` is set. */
export async function listWorksOfBindings(
  kube: KubeClient,
  bindings: readonly Binding[],
  notOlderThan?: string,
): Promise<Work[][]> {
  const queries = bindings.map((binding) => ({
    label: getBindingIdLabel(binding),
    id: getSelectableId(binding) ?? "none",
  }));
  const batches = await mapConcurrently(chunk(queries, MAX_BATCH_SIZE), CONCURRENT_READS, (batch) =>
    listByIds(kube, batch, { notOlderThan, interner: new Interner() }),
  );
  return batches.flat().map((ownedWorks) => ownedWorks.map((work) => validateObject(works, work)));
}

/** The watch cache scans every Work for each request, so batches grow with its latency. */
const listBatched = createBatcher(listBatch, { maxBatchSize: MAX_BATCH_SIZE });

/** The Works may have changes that no cache has shown, so the task's later reads must be newer than this one. */
function recordUncachedRead(read: Promise<KubeObject[]>): Promise<KubeObject[]> {
  return read.finally(() => getRequestScope().session?.recordChange());
}

async function listCached(kube: KubeClient, query: Query): Promise<KubeObject[]> {
  const indexed = await kube.listCached(works, query.id);
  if (indexed) return indexed.filter(({ metadata }) => metadata.labels?.[query.label] === query.id);
  return recordUncachedRead(listFromServerCache(kube, query));
}

async function listFromServerCache(kube: KubeClient, query: Query): Promise<KubeObject[]> {
  try {
    return await listBatched(kube, query);
  } catch (error) {
    if (!(error instanceof ResponseTooLargeError)) throw error;
    return (
      await listByIds(kube, [query], { notOlderThan: String(query.minResourceVersion), interner: new Interner() })
    ).flat();
  }
}

/** Reads each Work that the watch cache lists, and each one on a cluster that the binding references. */
async function readConsistently(kube: KubeClient, binding: Binding, query: Query): Promise<KubeObject[]> {
  const { spec, status } = binding;
  const clusters = [
    ...[spec, ...(spec.requiredBy ?? [])].flatMap((targetList) => targetList.clusters?.map(({ name }) => name) ?? []),
    ...(spec.gracefulEvictionTasks?.map(({ fromCluster }) => fromCluster) ?? []),
    ...(status?.aggregatedStatus?.map(({ clusterName }) => clusterName) ?? []),
  ];
  const name = getWorkName(binding);
  const cached = await listCached(kube, { ...query, minResourceVersion: 0n });
  const candidates: ObjectName[] = [
    ...clusters.map((cluster) => ({ namespace: getExecutionNamespace(cluster), name })),
    ...cached.map(({ metadata }) => metadata),
  ];
  const distinct = new Map(candidates.map((candidate) => [`${candidate.namespace}/${candidate.name}`, candidate]));
  const interner = new Interner();
  if (distinct.size > MAX_SINGLE_READS)
    return recordUncachedRead(kube.list(storedWorks, { labelSelector: `${query.label}=${query.id}`, interner }));
  const found = await mapConcurrently([...distinct.values()], CONCURRENT_READS, (candidate) =>
    kube.get(storedWorks, candidate, { interner }),
  );
  return found.filter((work): work is KubeObject => work?.metadata.labels?.[query.label] === query.id);
}

/** When a list from the watch cache last failed. Older `task.marks` may predate an etcd restore and time out. */
const cacheFailureTimes = new WeakMap<KubeClient, number>();

/** A binding's Works, terminating ones included: no older than `task.marks` or, with `consistentRead`, this call. */
export async function listBindingWorks(
  { kube }: RepositoryContext,
  task: Task,
  binding: Binding,
  { consistentRead = false } = {},
): Promise<Work[]> {
  const id = getSelectableId(binding);
  if (!id) return [];
  const minResourceVersion = task.marks?.[works.kind];
  const query = { label: getBindingIdLabel(binding), id, minResourceVersion: BigInt(minResourceVersion ?? 0) };
  const canUseCache =
    !consistentRead && minResourceVersion !== undefined && task.observedAt > (cacheFailureTimes.get(kube) ?? 0);
  const cached = canUseCache
    ? await listCached(kube, query).catch(() => void cacheFailureTimes.set(kube, Date.now()))
    : undefined;
  return (cached ?? (await readConsistently(kube, binding, query))).map((work) => validateObject(works, work));
}

/** The permanent ID on the Works of a binding that has lost its ID label, for example to `kubectl replace`. */
export async function readLostBindingId(kube: KubeClient, binding: Binding): Promise<string | undefined> {
  // The annotation that selects the hashed name may be lost too.
  const names = uniq([getWorkName(binding), getHashedBindingRef(binding.spec.resource).name]);
  const lists = names.map((name) =>
    kube.list(storedWorks, { fieldSelector: buildNameSelector(name), metadataOnly: true }),
  );
  const candidates = (await Promise.all(lists)).flat();
  const work = candidates.find(
    (candidate) => !isTerminating(candidate) && isSameJson(getWorkBindingRef(candidate), getRef(binding)),
  );
  return work && getBindingId(work);
}
