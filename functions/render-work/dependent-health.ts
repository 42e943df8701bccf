/** A staged ConfigMap or Secret passes on a cluster only while the workloads that depend on it are Healthy there. */

import { compact } from "es-toolkit";
import { type Binding, resourceBindings } from "../../shared/api/binding.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { buildBindingRef, getWorkBindingRef, getWorkCluster } from "../../shared/api/names.ts";
import { type Work, works } from "../../shared/api/work.ts";
import type { RolloutStatus } from "../../shared/api/workload-rollout.ts";
import {
  applyDependentHealth,
  isConfigMapOrSecret,
  isDependentWork,
  stagedDependenciesRecord,
} from "../../shared/domain/rollouts/dependencies.ts";
import type { TargetState } from "../../shared/domain/rollouts/targets.ts";
import { mapConcurrently, runConcurrently } from "../../shared/kube/concurrency.ts";
import { isStaged } from "../../shared/repositories/rollouts.ts";
import { mapWithCalls } from "../../shared/repositories/webhook-calls.ts";
import { listWorksOfBindings } from "../../shared/repositories/works.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";

/** Past this many parents, one list is cheaper than reading each. */
const MAX_SINGLE_READS = 20;
const CONCURRENT_READS = 8;

/** Without `propagateDeps` nothing links a workload to a ConfigMap that has its own policy, so its namespace is listed. */
async function listCandidateBindings({ kube, interpreter }: Context, { metadata, spec }: Binding): Promise<Binding[]> {
  const { namespace } = metadata;
  const parentNames = new Set(spec.requiredBy?.map(({ name }) => name));
  if (!spec.placement && parentNames.size <= MAX_SINGLE_READS) {
    const readParent = (name: string) => kube.get(resourceBindings, { namespace, name }, { cache: "ordered" });
    return compact(await mapConcurrently([...parentNames], CONCURRENT_READS, readParent));
  }
  const bindings = await kube.list(resourceBindings, { namespace, skipMalformed: true });
  return bindings.filter(
    (other) => parentNames.has(other.metadata.name) || interpreter.canRunPods(other.spec.resource),
  );
}

/** The write is conditional, so a change of the health that was read either fails this task or triggers another. */
async function subscribeToWork({ kube }: Context, work: Work, bindingName: string): Promise<void> {
  const names = stagedDependenciesRecord.read(work) ?? [];
  if (!names.includes(bindingName))
    await kube.update(works, stagedDependenciesRecord.write(work, [...names, bindingName]));
}

/** `targets`, with their dependents' health. It makes no request until an open rollout has updated a cluster. */
export async function readDependentHealth(
  context: Context,
  binding: Binding,
  status: RolloutStatus | undefined,
  targets: TargetState[],
): Promise<TargetState[]> {
  const { interpreter, kube } = context;
  const { resource } = binding.spec;
  if (!isConfigMapOrSecret(resource) || !status || status.phase === "Complete") return targets;
  const updatedNames = new Set(
    targets.filter(({ work }) => work?.digest === status.revision.digest).map(({ cluster }) => cluster.metadata.name),
  );
  if (updatedNames.size === 0) return targets;
  const candidateWorks = (await listWorksOfBindings(kube, await listCandidateBindings(context, binding)))
    .flat()
    .filter((work) => updatedNames.has(getWorkCluster(work)) && !isTerminating(work));
  const dependentWorks = compact(
    await mapWithCalls(candidateWorks, (work) => (isDependentWork(interpreter, work, resource) ? work : undefined)),
  );
  await runConcurrently(dependentWorks, (work) => subscribeToWork(context, work, binding.metadata.name));
  const worksByCluster = Map.groupBy(dependentWorks, getWorkCluster);
  return mapWithCalls(targets, (target) =>
    applyDependentHealth(interpreter, target, worksByCluster.get(target.cluster.metadata.name) ?? []),
  );
}

/** `task.ref` is a dependent's Work. A dependency that is no longer staged is removed from its record. */
export const enqueueStagedDependencies: Step<"binding"> = async ({ ref }, context) => {
  const { kube } = context;
  const work = await kube.get(works, ref, { cache: "ordered" });
  if (!work) return;
  const namespace = getWorkBindingRef(work)?.namespace;
  const names = (namespace && stagedDependenciesRecord.read(work)) || [];
  const bindings = await mapConcurrently(names, CONCURRENT_READS, (name) =>
    kube.get(resourceBindings, { namespace, name }, { cache: "ordered" }),
  );
  const stagedNames = compact(bindings)
    .filter(isStaged)
    .map(({ metadata }) => metadata.name);
  for (const name of stagedNames) context.enqueue("binding", buildBindingRef({ namespace, name }));
  if (stagedNames.length < names.length)
    await kube.update(works, stagedDependenciesRecord.write(work, stagedNames.length ? stagedNames : undefined));
};
