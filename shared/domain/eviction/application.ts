import * as z from "zod";
import type { Binding, EvictionTask } from "../../api/binding.ts";
import { UNINTERPRETED } from "../../api/keys.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import type { Settings } from "../../api/settings.ts";
import { isRollingOut } from "../bindings/rollout-state.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { getRevisionId } from "../propagation/template-revision.ts";
import { computeEvictionDeadline } from "./evict.ts";

/** When each target was first seen Unhealthy (epoch ms). An annotation, since a `spec` write triggers scheduling. */
const unhealthySinceRecord = defineAnnotationRecord(
  "flotilla.dev/unhealthy-since",
  z.array(z.object({ cluster: z.string(), since: z.number() })),
);

/** The number of failovers of one template revision, and the time of the last one (epoch ms). */
const failoverCountRecord = defineAnnotationRecord(
  "flotilla.dev/application-failovers",
  z.object({ revision: z.string(), count: z.number(), at: z.number() }),
);

/** A revision that fails on this many clusters in succession is itself faulty, and is not failed over again. */
export const MAX_FAILOVER_COUNT = 3;
const FAILOVER_COUNT_RESET_MS = 3_600_000;
/** The time allowed for an eviction task to finish after its deadline. */
const TASK_COMPLETION_MS = 10_000;
const DEFAULT_TOLERATION_SECONDS = 300;

function hasApplicationFailover(interpreter: Interpreter, binding: Binding): boolean {
  const { metadata, spec } = binding;
  return (
    Boolean(spec.failover?.application && (spec.propagateDeps || !metadata.namespace)) &&
    interpreter.hasHealthRule(spec.resource) &&
    // Another cluster cannot mend a revision, and the rollout has its own deadline.
    !isRollingOut(binding) &&
    // No replacement could be rendered.
    !metadata.annotations?.[UNINTERPRETED]
  );
}

function getHealthByCluster({ status }: Binding): Map<string, string | undefined> {
  return new Map(status?.aggregatedStatus?.map(({ clusterName, health }) => [clusterName, health]));
}

function getFailoverCount(binding: Binding): number {
  const failovers = failoverCountRecord.read(binding);
  return failovers?.revision === getRevisionId(binding) ? failovers.count : 0;
}

/** Whether the template has been edited since its last application failover. */
export function isRevisedSinceFailover(binding: Binding): boolean {
  return failoverCountRecord.read(binding) !== undefined && getFailoverCount(binding) === 0;
}

/** Starts and clears each target's unhealthy clock. Only `Healthy` clears one; `Unknown` does not. */
export function updateUnhealthyClocks(interpreter: Interpreter, binding: Binding, now: number): Binding {
  const health = getHealthByCluster(binding);
  const sinceByCluster = new Map(unhealthySinceRecord.read(binding)?.map(({ cluster, since }) => [cluster, since]));
  const targets = hasApplicationFailover(interpreter, binding) ? (binding.spec.clusters ?? []) : [];
  const clocks = targets.flatMap(({ name: cluster }) => {
    const since = sinceByCluster.get(cluster) ?? (health.get(cluster) === "Unhealthy" ? now : undefined);
    return since === undefined || health.get(cluster) === "Healthy" ? [] : { cluster, since };
  });
  const failovers = failoverCountRecord.read(binding);
  const wasHealthy = sinceByCluster.size === 0 && !binding.spec.gracefulEvictionTasks?.length;
  const shouldResetCount = failovers && wasHealthy && now - failovers.at > FAILOVER_COUNT_RESET_MS && clocks.length > 0;
  return unhealthySinceRecord.write(
    shouldResetCount ? failoverCountRecord.write(binding, undefined) : binding,
    clocks.length ? clocks : undefined,
  );
}

export interface ApplicationFailure {
  cluster: string;
  since: number;
  dueAt: number;
  /** The revision has reached `MAX_FAILOVER_COUNT`. */
  isLimitReached: boolean;
}

/**
 * Until when (epoch ms) `task` delays the next failover. Past its deadline it is stalled, for example by an unreachable
 * cluster, and must not keep the workload on an unhealthy target.
 */
function computeTaskEndTime(binding: Binding, task: EvictionTask, settings: Settings): number {
  // With `suppressDeletion`, the replacement is complete once every target has reported its health.
  const health = getHealthByCluster(binding);
  if (task.suppressDeletion && binding.spec.clusters?.every(({ name }) => health.has(name))) return 0;
  return computeEvictionDeadline(binding, task, settings) + TASK_COMPLETION_MS || Number.POSITIVE_INFINITY;
}

/** The target that has been Unhealthy longest. `dueAt` waits for open tasks, which serializes evictions. */
export function findNextFailure(binding: Binding, settings: Settings): ApplicationFailure | undefined {
  const { gracefulEvictionTasks: tasks = [], failover } = binding.spec;
  const health = getHealthByCluster(binding);
  const [clock] = (unhealthySinceRecord.read(binding) ?? [])
    .filter(({ cluster }) => health.get(cluster) === "Unhealthy")
    .sort((a, b) => a.since - b.since);
  const tolerationSeconds = failover?.application?.decisionConditions.tolerationSeconds ?? DEFAULT_TOLERATION_SECONDS;
  if (!clock) return undefined;
  const dueAt = Math.max(
    clock.since + tolerationSeconds * 1000,
    ...tasks.map((task) => computeTaskEndTime(binding, task, settings)),
  );
  return Number.isFinite(dueAt) ? { ...clock, dueAt, isLimitReached: !hasRemainingFailovers(binding) } : undefined;
}

export function incrementFailoverCount(binding: Binding, now: number): Binding {
  return failoverCountRecord.write(binding, {
    revision: getRevisionId(binding),
    count: getFailoverCount(binding) + 1,
    at: now,
  });
}

/** Whether the revision could fail over again after a failback to a cluster where it has failed. */
export function hasRemainingFailovers(binding: Binding): boolean {
  return getFailoverCount(binding) < MAX_FAILOVER_COUNT;
}
