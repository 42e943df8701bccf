/** Clients that wait for a template's `observedGeneration` must also wait for its rollout's approvals and soaks. */

import type { KubeObject } from "../../api/meta.ts";
import type { RolloutStatus } from "../../api/workload-rollout.ts";
import { getDesiredClusters, getManifests } from "../bindings/works.ts";
import type { Workload } from "../eviction/replacement.ts";
import { computeObservedGeneration, getTemplateGeneration } from "../interpreters/parts/generation.ts";
import { getWorkDigest } from "./observe.ts";

/** Whether the template must not be reported as ready, whatever its member objects report. */
export function isRolloutPending(
  { binding, activeWorks }: Workload,
  template: KubeObject | undefined,
  status: RolloutStatus | undefined,
): boolean {
  if (!status || status.phase === "Complete") return false;
  if (status.phase !== "RolledBack") return true;
  // If only an override has failed, the stable revision has the template's generation.
  return [...getDesiredClusters(binding)].some((name) => {
    const work = activeWorks.get(name);
    if (!work || getWorkDigest(work) !== status.stableDigest) return true;
    return getManifests(work).some((manifest) => getTemplateGeneration(manifest) !== template?.metadata.generation);
  });
}

/** A script or a webhook aggregates with no knowledge of the rollout, so its result is limited afterwards. */
export function retainObservedGeneration(
  next: Record<string, unknown> | undefined,
  template: KubeObject,
): Record<string, unknown> | undefined {
  const maxGeneration = computeObservedGeneration(template, false);
  if (!(Number(next?.observedGeneration) > maxGeneration)) return next;
  const isString = typeof next?.observedGeneration === "string";
  return { ...next, observedGeneration: isString ? String(maxGeneration) : maxGeneration };
}
