import { sumBy, uniq } from "es-toolkit";
import type { ObjectRef } from "../../api/meta.ts";
import { getReplicasByCluster, type SimulationContext } from "../../domain/eviction/simulation.ts";
import { computeEvictionThrottle } from "../../domain/eviction/throttle.ts";
import { describeThrottle } from "../../outcomes/fleet.ts";
import { InputError } from "../../text/input-error.ts";
import { formatShortList } from "../names.ts";
import type { Reporter } from "../reporter.ts";
import {
  addAbandonedData,
  computeBaseline,
  countStartedReplicas,
  hasChanges,
  isAffectedByFailure,
  type PlanEntry,
  type Simulation,
  simulateFailure,
} from "./entry.ts";
import { buildSimulationContext, prepareClusters, selectFailingClusters, simulateClusterFailures } from "./fleet.ts";
import type { PlanInputs } from "./inputs.ts";
import { listPlannedRollouts, type PlannedRollout } from "./rollouts.ts";
import { listWorkloads } from "./workloads.ts";

/** What to simulate. With no failure, the plan is the result of applying the manifests. */
export interface Scenario {
  /** Restricts the plan to this namespace and to cluster-scoped objects. */
  namespace?: string;
  failCluster?: string[];
  failRegion?: string[];
  /** Also simulates the failure of each cluster separately. */
  eachCluster?: boolean;
}

/** The simulated result of one cluster's failure. */
export interface SingleFailure {
  cluster: string;
  /** The number of workloads whose targets or assigned replicas change. */
  moved: number;
  replicasStarted: number;
  /** The workloads that are placed now and would not be. */
  unplaced: PlanEntry[];
  /** The workloads that would migrate without their data. */
  leavingData: PlanEntry[];
}

export interface Plan {
  workloads: PlanEntry[];
  /** The edits in the manifests that a rollout policy would stage. */
  rollouts: PlannedRollout[];
  /** The clusters that `failCluster` and `failRegion` select. */
  failedClusters: string[];
  /** Set only with `eachCluster`. */
  failures?: SingleFailure[];
  /** Whether every workload is placed, under every simulated failure. */
  isAllPlaced: boolean;
}

const PROGRESS_INTERVAL = 500;

function mapWithProgress<T, R>(
  { progress }: Reporter,
  label: string,
  items: readonly T[],
  mapItem: (item: T) => R,
  interval = PROGRESS_INTERVAL,
): R[] {
  const results = items.map((item, index) => {
    if (index % interval === 0) progress(`${label}: ${index} of ${items.length}`);
    return mapItem(item);
  });
  progress();
  return results;
}

function simulateCombinedFailure(
  inputs: PlanInputs,
  context: SimulationContext,
  simulations: readonly Simulation[],
  failingNames: readonly string[],
): PlanEntry[] {
  const { clusters, manuallyTaintedNames } = simulateClusterFailures(
    inputs,
    context.clusters,
    failingNames,
    context.now,
  );
  if (manuallyTaintedNames.length > 0) {
    inputs.reporter.note(
      `assumed to be given a NoExecute taint, which no ClusterTaintPolicy would do: ${formatShortList(manuallyTaintedNames)}`,
    );
  }
  const throttle = computeEvictionThrottle(clusters, context.settings);
  if (throttle.state !== "Off") inputs.reporter.note(`the brake would engage: ${describeThrottle(throttle)}`);
  const failureContext = buildSimulationContext(inputs, clusters, context.now);
  return mapWithProgress(inputs.reporter, "Moving workloads", simulations, (simulation) =>
    simulateFailure(simulation, failingNames, failureContext),
  );
}

function simulateSingleFailure(
  inputs: PlanInputs,
  context: SimulationContext,
  simulations: readonly Simulation[],
  cluster: string,
): SingleFailure {
  const failingNames = [cluster];
  const failureContext = buildSimulationContext(
    inputs,
    simulateClusterFailures(inputs, context.clusters, failingNames, context.now).clusters,
    context.now,
  );
  const affected = simulations.filter(
    (simulation) => simulation.entry.placed && isAffectedByFailure(simulation, failingNames),
  );
  const entries = affected.map((simulation) =>
    addAbandonedData(
      simulateFailure(simulation, failingNames, failureContext),
      simulation.binding,
      inputs.inventory,
      failureContext,
    ),
  );
  const migrated = entries.filter((entry) => entry.placed && hasChanges(entry));
  const unplaced = entries.filter(({ placed }) => !placed);
  return {
    cluster,
    moved: migrated.length,
    replicasStarted: sumBy(migrated, countStartedReplicas),
    unplaced,
    leavingData: migrated.filter(({ leftBehind }) => leftBehind),
  };
}

function isInNamespace(ref: ObjectRef, namespace: string | undefined): boolean {
  return !namespace || (ref.namespace ?? namespace) === namespace;
}

/** Throws if `namespace` excludes every workload, so that a mistyped namespace cannot pass a CI check. */
function filterByNamespace<T extends { ref: ObjectRef }>(workloads: T[], namespace: string | undefined): T[] {
  const matching = workloads.filter(({ ref }) => isInNamespace(ref, namespace));
  if (matching.length > 0 || workloads.length === 0) return matching;
  const otherNamespaces = uniq(workloads.map(({ ref }) => ref.namespace ?? ""));
  throw new InputError(
    `no workload is in the namespace ${namespace}; the files have some in ${formatShortList(otherNamespaces)}`,
  );
}

export async function computePlan(inputs: PlanInputs, scenario: Scenario, now: number): Promise<Plan> {
  const { inventory, reporter } = inputs;
  const workloads = filterByNamespace(await listWorkloads(inputs), scenario.namespace);
  const context = buildSimulationContext(inputs, prepareClusters(inputs, workloads, now), now);
  const failedClusters = selectFailingClusters(context.clusters, scenario.failCluster, scenario.failRegion);
  const simulations = mapWithProgress(reporter, "Scheduling", workloads, (workload) =>
    computeBaseline(workload, context),
  );

  const placements =
    failedClusters.length === 0
      ? simulations.map(({ entry }) => entry)
      : simulateCombinedFailure(inputs, context, simulations, failedClusters).map((entry, index) => {
          // A workload with stored targets starts from those. Any other starts from its first placement.
          const stored = workloads[index]?.stored;
          return stored?.spec.clusters?.length ? { ...entry, before: getReplicasByCluster(stored) } : entry;
        });
  const entries = placements.map((entry, index) =>
    addAbandonedData(entry, simulations[index]?.binding, inventory, context),
  );
  const clusterNames = context.clusters.map(({ metadata }) => metadata.name).toSorted();
  const failures = scenario.eachCluster
    ? mapWithProgress(
        reporter,
        "Failing clusters",
        clusterNames,
        (name) => simulateSingleFailure(inputs, context, simulations, name),
        1,
      )
    : undefined;
  const isAllPlaced = entries.every(({ placed }) => placed) && !failures?.some(({ unplaced }) => unplaced.length > 0);
  const rollouts = await listPlannedRollouts(inputs, entries, context);
  return {
    workloads: entries,
    rollouts: rollouts.filter(({ workload }) => isInNamespace(workload, scenario.namespace)),
    failedClusters,
    failures,
    isAllPlaced,
  };
}
