import type { Binding } from "../../api/binding.ts";
import { isReady } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { isTerminating } from "../../api/meta.ts";
import type { Health, Work } from "../../api/work.ts";
import { REVISION_LABEL } from "../../api/workload-rollout.ts";
import { getPathValue, setPathValue } from "../../json/tree.ts";
import { isIdleTarget } from "../bindings/job-progress.ts";
import { getJobSpec, isJob } from "../bindings/job-traits.ts";
import { hasLegacyMarker, isDispatchSuspended } from "../bindings/suspension.ts";
import {
  getDesiredClusters,
  getManifestReplicas,
  getManifests,
  getReflectedStatus,
  hasAvailablePods,
} from "../bindings/works.ts";
import { getScheduleBlocker, type Workload } from "../eviction/replacement.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { GENERATION_NOT_REPORTED, getManifestHealth, HEALTHY_CONDITION } from "../members/work-health.ts";
import type { TargetState } from "./targets.ts";

/** How long a controller gets to replace a status that names no generation. */
const CONTROLLER_DELAY_MS = 10_000;

export function getWorkDigest({ metadata }: Work): string | undefined {
  return metadata.labels?.[REVISION_LABEL];
}

export function setWorkDigest(work: Work, digest: string | undefined): Work {
  return getWorkDigest(work) === digest ? work : setPathValue(work, ["metadata", "labels", REVISION_LABEL], digest);
}

function isInactive(interpreter: Interpreter, work: Work, health: Health): boolean {
  // A DaemonSet that selects no node is Healthy. Any other health may come with an earlier manifest's count.
  if (health === "Healthy" && getReflectedStatus(work)?.desiredNumberScheduled === 0) return true;
  return getManifests(work).some(
    (manifest) =>
      (interpreter.hasPodSpec(manifest) && getPathValue(manifest, ["spec", "paused"]) === true) ||
      (isJob(manifest) && Boolean(getJobSpec(manifest).suspend)) ||
      // A member's autoscaler may run more replicas than the manifest has.
      (getManifestReplicas(interpreter, manifest) === 0 && !hasAvailablePods(interpreter, work)),
  );
}

function observeWork(interpreter: Interpreter, work: Work, agentTimeoutMs: number): TargetState["work"] {
  const health = getManifestHealth(interpreter, work);
  const state = { digest: getWorkDigest(work), health, isInactive: isInactive(interpreter, work, health) };
  if (getCondition(work, "Applied")?.observedGeneration === undefined) {
    const generation = getReflectedStatus(work)?.generation;
    return {
      ...state,
      // After this time, an agent that has not read the Work has made its cluster unavailable.
      confirmationMs: work.metadata.generation === 1 ? 0 : agentTimeoutMs + CONTROLLER_DELAY_MS,
      memberGeneration: Number.isSafeInteger(generation) ? Number(generation) : undefined,
    };
  }
  const condition = getCondition(work, HEALTHY_CONDITION);
  return {
    ...state,
    healthChangedAt: Date.parse(condition?.lastTransitionTime ?? "") || undefined,
    confirmationMs: condition?.reason === GENERATION_NOT_REPORTED ? CONTROLLER_DELAY_MS : 0,
  };
}

/** An eviction removes a target before the scheduler replaces it. Its stage must not pass as an empty one in between. */
function listUnreplacedClusters(binding: Binding): string[] {
  const tasks = binding.spec.gracefulEvictionTasks ?? [];
  return tasks.length > 0 && getScheduleBlocker(binding) ? tasks.map(({ fromCluster }) => fromCluster) : [];
}

/** The state of each cluster that needs a member object. A Pull member that is silent for `agentTimeoutMs` is not Ready. */
export function observeTargets(
  { interpreter, binding, activeWorks, findCluster }: Workload,
  agentTimeoutMs = 0,
): TargetState[] {
  const desiredNames = getDesiredClusters(binding);
  return [...desiredNames.union(new Set(listUnreplacedClusters(binding)))].flatMap((name) => {
    const [cluster, work] = [findCluster(name), activeWorks.get(name)];
    if (!cluster || isTerminating(cluster) || (!work && isIdleTarget(binding, name))) return [];
    const isSuspended = isDispatchSuspended(binding, name) || (work !== undefined && hasLegacyMarker(work));
    return {
      cluster,
      isAvailable: desiredNames.has(name) && isReady(cluster) && !isSuspended,
      work: work && observeWork(interpreter, work, agentTimeoutMs),
    };
  });
}
