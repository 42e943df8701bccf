import { LRUCache } from "lru-cache";
import { customResourceDefinitions } from "../api/builtin.ts";
import { RELISTED_AT } from "../api/messages/change.ts";
import type { Task } from "../api/messages/task.ts";
import { type GroupVersionKind, getGroup } from "../api/meta.ts";
import type { ScalePaths } from "../domain/interpreters/parts/kind-rules.ts";
import { parseScalePaths } from "../domain/interpreters/scale-paths.ts";
import type { KubeClient } from "../kube/client.ts";
import { resolveServedType } from "../kube/discovery/served-type.ts";
import { runShared } from "../kube/limits/request-scope.ts";
import { hasStatus } from "../kube/transport/errors.ts";
import { MAX_CACHE_AGE_MS } from "./collection-cache.ts";

const MAX_DEFINITION_COUNT = 1000;

/** What is kept of one CRD, whose schemas may be megabytes. */
interface Entry {
  pathsByVersion: Promise<Map<string, ScalePaths>>;
  startedAt: number;
  /** The relay had seen the CRDs' changes up to this version before the read started. */
  minResourceVersion: bigint;
}

const caches = new WeakMap<KubeClient, LRUCache<string, Entry>>();

function isCurrent({ startedAt, minResourceVersion }: Entry, { marks = {}, observedAt }: Task): boolean {
  const mark = marks[customResourceDefinitions.kind];
  if (Date.now() - Math.max(startedAt, mark === undefined ? 0 : observedAt) > MAX_CACHE_AGE_MS) return false;
  if (startedAt < Number(marks[RELISTED_AT] ?? 0)) return false;
  return mark === undefined ? startedAt > observedAt : minResourceVersion >= BigInt(mark);
}

/** Empty for an aggregated API, which has no CRD, and for credentials that cannot read CRDs. */
async function readDefinitionPaths(kube: KubeClient, name: string): Promise<Map<string, ScalePaths>> {
  const definition = await kube
    .get(customResourceDefinitions, { name })
    .catch((error) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
  return definition ? parseScalePaths(definition) : new Map();
}

/** The paths of a custom kind's scale subresource on the control plane, no older than `task.marks`. */
export async function readScalePaths(
  kube: KubeClient,
  task: Task,
  gvk: GroupVersionKind,
): Promise<ScalePaths | undefined> {
  const type = await resolveServedType(kube, gvk);
  if (!type) return undefined;
  const name = `${type.plural}.${getGroup(gvk.apiVersion)}`;
  const cache = caches.getOrInsertComputed(kube, () => new LRUCache({ max: MAX_DEFINITION_COUNT }));
  let entry = cache.get(name);
  if (!entry || !isCurrent(entry, task)) {
    entry = {
      startedAt: Date.now(),
      minResourceVersion: BigInt(task.marks?.[customResourceDefinitions.kind] ?? 0),
      pathsByVersion: runShared(() => readDefinitionPaths(kube, name)),
    };
    cache.set(name, entry);
    entry.pathsByVersion.catch(() => cache.delete(name));
  }
  return (await entry.pathsByVersion).get(gvk.apiVersion);
}
