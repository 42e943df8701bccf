import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { type Cluster, clusters } from "../../shared/api/cluster.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import type { Settings } from "../../shared/api/settings.ts";
import {
  findNextFailure,
  incrementFailoverCount,
  MAX_FAILOVER_COUNT,
  updateUnhealthyClocks,
} from "../../shared/domain/eviction/application.ts";
import { evictFromCluster } from "../../shared/domain/eviction/evict.ts";
import { listPendingEvictions } from "../../shared/domain/eviction/pending.ts";
import { isUnmanaged } from "../../shared/domain/scheduling/reconcile/preconditions.ts";
import { runThrottled } from "../../shared/kube/limits/cpu-throttle.ts";
import type { Collection } from "../../shared/repositories/context.ts";
import { acquireEvictionToken } from "../../shared/repositories/eviction-tokens.ts";
import type { Step } from "../../shared/runtime/function.ts";

export function isEvictionImminent(binding: Binding, fleet: Collection<Cluster>, settings: Settings): boolean {
  return listPendingEvictions(binding, fleet.find, settings).length > 0;
}

export const evictBinding: Step = async (task, context) => {
  const { interpreter, settings } = context;
  const type = getBindingType(task.ref.namespace);
  const stored = await context.readObject(type, { cache: "ordered" });
  if (!stored || isTerminating(stored) || isUnmanaged(stored)) return;
  const now = context.now();
  let binding = updateUnhealthyClocks(interpreter, stored, now);

  let evictions = listPendingEvictions(binding, (await context.readCollection(clusters)).find, settings);
  if (evictions.some(({ dueAt }) => dueAt <= now)) {
    evictions = listPendingEvictions(
      binding,
      (await context.readCollection(clusters, { consistentRead: true })).find,
      settings,
    );
  }
  const requeueTimes = evictions.map(({ dueAt }) => dueAt).filter((dueAt) => dueAt > now);
  const dueEvictions = evictions.filter(({ dueAt }) => dueAt <= now);
  const tokens = await Promise.all(dueEvictions.map(({ since }) => acquireEvictionToken(context, since)));

  const errorMessages: string[] = [];
  const granted = dueEvictions.filter((_, index) => tokens[index]?.granted);
  for (const { cluster, cause } of granted) {
    const evicted = await runThrottled(context.kube, () =>
      evictFromCluster(binding, cluster, cause, settings, context.now()),
    );
    const updated = cause === "ApplicationFailure" ? incrementFailoverCount(evicted.binding, now) : evicted.binding;
    binding = updateUnhealthyClocks(interpreter, updated, now);
    errorMessages.push(...evicted.errorMessages);
  }
  if (binding !== stored) await context.kube.update(type, binding);

  for (const { cluster, cause } of granted) context.log.info("evicting", { cluster: cluster.metadata.name, cause });
  if (errorMessages.length) await context.recordWarning(binding, "StateNotPreserved", errorMessages.join("; "));
  const failure = findNextFailure(binding, settings);
  if (failure?.isLimitReached) {
    const message = `this revision has failed over ${MAX_FAILOVER_COUNT} times, so it stays on ${failure.cluster} until it is edited`;
    await context.recordWarning(binding, "FailoverExhausted", message);
  }
  requeueTimes.push(...tokens.flatMap(({ retryAt }) => retryAt ?? []));
  return requeueTimes.length ? { at: Math.min(...requeueTimes) } : undefined;
};
