import { LRUCache } from "lru-cache";
import { customResourceDefinitions } from "../api/builtin.ts";
import { getGroup, type KubeObject } from "../api/meta.ts";
import type { ResourceLocation } from "../api/resource-type.ts";
import { isBuiltIn } from "../domain/interpreters/built-in-kinds.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import { parseScalePaths } from "../domain/interpreters/scale-paths.ts";
import type { Path } from "../json/tree.ts";
import type { KubeClient } from "../kube/client.ts";
import { hasStatus } from "../kube/transport/errors.ts";

const DEFAULT_PATH = ["spec", "replicas"];

const caches = new WeakMap<KubeClient, LRUCache<string, Path, ResourceLocation>>();

function createCache(member: KubeClient): LRUCache<string, Path, ResourceLocation> {
  return new LRUCache({
    max: 500,
    ttl: 60_000,
    async fetchMethod(_key, _stale, { context: { apiVersion, plural } }) {
      const group = getGroup(apiVersion);
      const definition = await member
        .get(customResourceDefinitions, { name: `${plural}.${group}` })
        .catch((error) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
      return (definition && parseScalePaths(definition).get(apiVersion)?.specReplicasPath) ?? DEFAULT_PATH;
    },
  });
}

/** The field that holds a kind's replica count. For a custom resource with no rule, the member's CRD names it. */
export async function readReplicasPath(
  interpreter: Interpreter,
  member: KubeClient,
  manifest: KubeObject,
): Promise<Path> {
  const path = interpreter.getReplicasPath(manifest);
  if (path || isBuiltIn(manifest)) return path ?? DEFAULT_PATH;
  const type = await member.resolve(manifest);
  return caches
    .getOrInsertComputed(member, createCache)
    .forceFetch(`${type.apiVersion}/${type.plural}`, { context: type });
}
