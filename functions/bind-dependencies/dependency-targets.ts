import { sortBy, uniq } from "es-toolkit";
import type { Binding, TargetCluster } from "../../shared/api/binding.ts";
import { getWorkCluster } from "../../shared/api/names.ts";
import type { Work } from "../../shared/api/work.ts";
import { isSuspended } from "../../shared/domain/bindings/suspension.ts";
import type { Interpreter } from "../../shared/domain/interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../../shared/domain/interpreters/operations.ts";
import { type Dependency, getDependencyKey } from "../../shared/domain/interpreters/parts/dependency.ts";
import { mapBatchingCalls } from "../../shared/repositories/webhook-calls.ts";
import { getRecordedDependencies } from "./record.ts";

/** One dependency, and the clusters on which a parent needs it. */
export interface DependencyTargets {
  dependency: Dependency;
  clusters: TargetCluster[];
}

const buildTargets = (names: string[]): TargetCluster[] =>
  uniq(names)
    .sort()
    .map((name) => ({ name }));

/** The parent's target clusters, and those that still have an eviction task or a Work. */
function listParentClusters({ spec }: Binding, works: readonly Work[]): TargetCluster[] {
  const scheduled = new Set(spec.clusters?.map(({ name }) => name));
  const previousClusters = [
    ...(spec.gracefulEvictionTasks?.map(({ fromCluster }) => fromCluster) ?? []),
    ...works.map(getWorkCluster),
  ];
  return [...(spec.clusters ?? []), ...buildTargets(previousClusters.filter((name) => !scheduled.has(name)))];
}

/**
 * The template's dependencies target all of the parent's clusters. A removed one stays where a Work still references it
 * or is suspended, as that member may run any earlier manifest. A Work never adds one: a name that an override adds is
 * likely to be the member's own object.
 */
export function listDependencyTargets(
  interpreter: Interpreter,
  parent: Binding,
  templateDependencies: readonly Dependency[],
  works: readonly Work[],
): DependencyTargets[] {
  const clusters = listParentClusters(parent, works);
  const targetsByKey = new Map(
    templateDependencies.map((dependency) => [getDependencyKey(dependency), { dependency, clusters }]),
  );
  const removedDependencies = getRecordedDependencies(parent).filter(
    (dependency) => !targetsByKey.has(getDependencyKey(dependency)),
  );
  const workReferences = mapBatchingCalls(removedDependencies.length ? works : [], (work) => {
    const result = catchRuleError(() => interpreter.getDependencies(...(work.spec.workload?.manifests ?? [])));
    // A Work for which the rule fails may reference any of them.
    const dependencies = result instanceof RuleError ? removedDependencies : result;
    return { work, dependencyKeys: new Set(dependencies.map(getDependencyKey)) };
  });
  for (const dependency of removedDependencies) {
    const key = getDependencyKey(dependency);
    const dependentWorks = workReferences.filter(
      ({ work, dependencyKeys }) => dependencyKeys.has(key) || isSuspended(work),
    );
    if (dependentWorks.length)
      targetsByKey.set(key, {
        dependency,
        clusters: buildTargets(dependentWorks.map(({ work }) => getWorkCluster(work))),
      });
  }
  return sortBy([...targetsByKey.values()], [({ dependency }) => getDependencyKey(dependency)]);
}
