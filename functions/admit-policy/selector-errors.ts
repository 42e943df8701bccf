import { clamp, uniqBy } from "es-toolkit";
import { LRUCache } from "lru-cache";
import { SELECTOR_ERROR } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import type { ResourceSelector } from "../../shared/api/policies.ts";
import { setAnnotation } from "../../shared/api/records.ts";
import type { ResourceLocation, ResourceType } from "../../shared/api/resource-type.ts";
import { isSkippedApi, isSkippedNamespace } from "../../shared/domain/matching/skipped.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import type { Context, RequeueResult } from "../../shared/runtime/function.ts";

const MIN_RECHECK_DELAY_MS = 2000;
const MAX_RECHECK_DELAY_MS = 5 * 60_000;
/** Only a granted access is cached, so that many policies of one kind share one check. */
const ACCESS_TTL_MS = 60_000;

export type Policy = KubeObject & { spec: { resourceSelectors?: ResourceSelector[] } };

interface SelectorError {
  message: string;
  /** Whether the error can clear without a change to the policy or the settings. */
  isTransient?: boolean;
}

const accessChecks = new WeakMap<KubeClient, LRUCache<string, true, ResourceLocation>>();

/** A `get` is authorized before the object is looked up, so a name that does not exist is enough. */
async function checkAccess(kube: KubeClient, type: ResourceType): Promise<true> {
  await Promise.all([
    kube.get(type, { namespace: "default", name: "flotilla-access-check" }),
    kube.readPage(type, { limit: 1, metadataOnly: true }),
  ]);
  return true;
}

async function isForbidden(kube: KubeClient, type: ResourceType): Promise<boolean> {
  const checks = accessChecks.getOrInsertComputed(
    kube,
    () =>
      new LRUCache({
        max: 500,
        ttl: ACCESS_TTL_MS,
        fetchMethod: (_key, _stale, { context }) => checkAccess(kube, context),
      }),
  );
  return checks.fetch(`${type.apiVersion}/${type.plural}`, { context: type }).then(
    () => false,
    // Discovery is cached, so a kind that has since been removed returns 404.
    (error) => (hasStatus(error, 403, 404, 405) ? error.status === 403 : Promise.reject(error)),
  );
}

async function findSelectorError(context: Context, { metadata, spec }: Policy): Promise<SelectorError | undefined> {
  const { kube, settings } = context;
  const selectors = spec.resourceSelectors ?? [];
  const skipped = [metadata, ...selectors].find(({ namespace }) => isSkippedNamespace(namespace, settings));
  if (skipped) return { message: `the namespace ${skipped.namespace} is never propagated` };
  for (const selector of uniqBy(selectors, ({ apiVersion, kind }) => `${apiVersion}/${kind}`)) {
    const prefix = `spec.resourceSelectors: ${selector.kind} of ${selector.apiVersion}`;
    if (isSkippedApi(selector, settings)) return { message: `${prefix} is never propagated` };
    // Each kind that is not served costs a request, so only the first error is reported.
    const type = await resolveServedType(kube, selector);
    if (!type) return { message: `${prefix} is not served, so it selects nothing yet`, isTransient: true };
    if (metadata.namespace && !type.namespaced) {
      return { message: `${prefix} is cluster-scoped, so only a cluster-wide policy can select it` };
    }
    if (await isForbidden(kube, type)) {
      const message = `${prefix} is forbidden to Flotilla; grant it get, list, watch and update on ${type.plural}`;
      return { message, isTransient: true };
    }
  }
  return undefined;
}

/** Reports a selector that can match nothing, as an Event and in SELECTOR_ERROR, which `flotilla status` reads. */
export async function reportSelectorError(
  { observedAt }: Task,
  context: Context,
  type: ResourceType,
  policy: Policy,
): Promise<RequeueResult | undefined> {
  const error = await findSelectorError(context, policy);
  if (error) await context.recordWarning(policy, "SelectsNothing", error.message);
  const annotated = setAnnotation(policy, SELECTOR_ERROR, error?.message);
  if (annotated !== policy) await context.kube.update(type, annotated);
  const now = context.now();
  return error?.isTransient
    ? { at: now + clamp((now - observedAt) / 4, MIN_RECHECK_DELAY_MS, MAX_RECHECK_DELAY_MS) }
    : undefined;
}
