import type { Binding } from "../../api/binding.ts";
import type { Placement } from "../../api/placement.ts";
import { getRunMode, jobTraits } from "./job-traits.ts";

/** `Unspecified` is Divided without `replicaDivisionPreference`, which cannot be scheduled. */
export type Strategy = "Duplicated" | "StaticWeight" | "DynamicWeight" | "Aggregated" | "Unspecified";

export function getStrategy(placement: Placement | undefined): Strategy {
  const scheduling = placement?.replicaScheduling;
  if (!scheduling || scheduling.replicaSchedulingType === "Duplicated") return "Duplicated";
  if (scheduling.replicaDivisionPreference === "Aggregated") return "Aggregated";
  if (scheduling.replicaDivisionPreference !== "Weighted") return "Unspecified";
  return scheduling.weightPreference?.dynamicWeight ? "DynamicWeight" : "StaticWeight";
}

/** The placement's strategy, unless the run mode of a Job or Pod replaces it. */
export function getEffectiveStrategy(binding: Binding): Strategy {
  const [strategy, runMode] = [getStrategy(binding.spec.placement), getRunMode(binding)];
  if (runMode === "Hook") return "Duplicated";
  // Like Duplicated, static weights ignore capacity.
  return runMode === "RunOnce" && strategy === "Duplicated" ? "StaticWeight" : strategy;
}

/** Whether a Job or Pod runs undivided on exactly one cluster. */
export function isSingleCluster(binding: Binding): boolean {
  const { indexed, runMode } = jobTraits.read(binding) ?? {};
  // Each member of a divided Indexed Job would count from index 0.
  return runMode === "RunOnce" || (Boolean(indexed) && getEffectiveStrategy(binding) !== "Duplicated");
}

/** Whether the binding has a replica count. With several `components` it has no single count, and is never divided. */
export function isWorkload({ spec: { replicas = 0, replicaRequirements, components = [] } }: Binding): boolean {
  return (replicas > 0 || replicaRequirements !== undefined) && components.length < 2;
}

export function isDivided(binding: Binding): boolean {
  return isWorkload(binding) && getEffectiveStrategy(binding) !== "Duplicated";
}

/** Whether the clusters' free capacity decides which of them a workload gets, or how its replicas are divided. */
export function isPlacedByCapacity(binding: Binding): boolean {
  const strategy = getEffectiveStrategy(binding);
  const hasSpreadConstraints = Boolean(binding.spec.placement?.spreadConstraints?.length);
  return isWorkload(binding) && (strategy === "DynamicWeight" || strategy === "Aggregated" || hasSpreadConstraints);
}
