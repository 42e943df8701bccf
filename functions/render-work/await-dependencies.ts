import { compact } from "es-toolkit";
import { UNINTERPRETED } from "../../shared/api/keys.ts";
import { describeRef, getRef, isTerminating } from "../../shared/api/meta.ts";
import { getExecutionNamespace, getWorkCluster, getWorkName } from "../../shared/api/names.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { getNameConflict } from "../../shared/domain/bindings/ownership.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import { type Dependency, getDependencyKey } from "../../shared/domain/interpreters/parts/dependency.ts";
import { isSkipped } from "../../shared/domain/matching/skipped.ts";
import type { OverridePolicies } from "../../shared/domain/overrides/index.ts";
import {
  canDependenciesBeMissing,
  type DependencyState,
  type DependencyWait,
  getAwaitedLabel,
  getDependencyBlocker,
  listRequiredDependencies,
} from "../../shared/domain/rendering/dependency-wait.ts";
import { computeStagedState } from "../../shared/domain/rollouts/dependencies.ts";
import { mapConcurrently } from "../../shared/kube/concurrency.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { readBinding } from "../../shared/repositories/binding-lookup.ts";
import { readRolloutStatus } from "../../shared/repositories/rollouts.ts";
import { mapWithCalls } from "../../shared/repositories/webhook-calls.ts";
import { listLabelledBindings } from "../../shared/runtime/fan-out/bindings.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import type { GetRenderSource } from "./desired-works.ts";

const CONCURRENCY = 4;

type Destination = Pick<DependencyState, "cluster" | "canBeMissing"> & { isRestored?: boolean };

/** A dependency that does not exist, or that is never sent, causes no wait. */
async function readWaitsForDependency(
  { interpreter, kube, settings, now }: Context,
  { name = "", namespace, ...gvk }: Dependency,
  destinations: readonly Destination[],
  overrides: OverridePolicies,
): Promise<DependencyWait[]> {
  const ref = { ...gvk, namespace, name };
  const mayBeHashed = destinations.some(({ canBeMissing }) => !canBeMissing);
  const { name: bindingName, binding } = await readBinding(kube, ref, { mayBeHashed });
  // This read is the only one in an ordinary first delivery.
  const reportedClusters = new Set(binding?.status?.aggregatedStatus?.map(({ clusterName }) => clusterName));
  const checked = destinations.filter(
    ({ cluster, canBeMissing }) => !canBeMissing || reportedClusters.has(cluster.metadata.name),
  );
  if (checked.length === 0) return [];
  const type = await resolveServedType(kube, gvk);
  const template = type && (await kube.get(type, { namespace, name }));
  if (!template || isTerminating(template) || isSkipped(template, settings)) return [];
  if (getNameConflict(ref, binding) || binding?.metadata.annotations?.[UNINTERPRETED]) return [];
  const rollout = binding && (await readRolloutStatus(kube, binding));
  const waits = await mapConcurrently(checked, CONCURRENCY, async ({ cluster, canBeMissing, isRestored }) => {
    const workNamespace = getExecutionNamespace(cluster.metadata.name);
    const work = binding && (await kube.get(works, { namespace: workNamespace, name: getWorkName(binding) }));
    const state = { interpreter, template, binding, cluster, work, overrides, canBeMissing };
    const stagedState = rollout && computeStagedState(state, rollout, { isRestored, now: now() });
    const blocker = getDependencyBlocker({ ...state, stagedState }, now());
    return blocker && { ...blocker, cluster: cluster.metadata.name, dependency: describeRef(ref), bindingName };
  });
  return compact(waits);
}

/** What the `changed` Works wait for. It makes no request unless one has dependencies and a new pod template. */
export async function readDependencyWaits(
  context: Context,
  { binding, activeWorks, findCluster }: Workload,
  getSource: GetRenderSource,
  changed: readonly Work[],
  overrides: OverridePolicies,
): Promise<DependencyWait[]> {
  const required = new Map<string, { dependency: Dependency; destinations: Destination[] }>();
  // A new Work's manifest has a random ID, so a rerun of the step would need other calls.
  const requirements = await mapWithCalls(changed, (work) => {
    const [target, existing] = [findCluster(getWorkCluster(work)), activeWorks.get(getWorkCluster(work))];
    const source = binding.spec.propagateDeps && target && getSource(target.metadata.name);
    if (!source) return undefined;
    const { template, isRestored } = source;
    return {
      destination: { cluster: target, canBeMissing: canDependenciesBeMissing(binding, template, existing), isRestored },
      dependencies: listRequiredDependencies(context.interpreter, binding, template, work, existing),
    };
  });
  for (const { destination, dependencies } of compact(requirements)) {
    for (const dependency of dependencies) {
      const { destinations } = required.getOrInsert(getDependencyKey(dependency), { dependency, destinations: [] });
      destinations.push(destination);
    }
  }
  const waits = await mapConcurrently([...required.values()], CONCURRENCY, ({ dependency, destinations }) =>
    readWaitsForDependency(context, dependency, destinations, overrides),
  );
  return waits.flat();
}

/** `task.ref` is a dependency's binding, whose rollout or one of whose Works has changed. */
export const enqueueWaitingBindings: Step<"binding"> = async (task, context) => {
  for (const binding of await listLabelledBindings(task, context, [getAwaitedLabel(task.ref.name)])) {
    context.enqueue("binding", getRef(binding));
  }
};
