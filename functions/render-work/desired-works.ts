import { randomUUID } from "node:crypto";
import type { Binding } from "../../shared/api/binding.ts";
import type { Cluster } from "../../shared/api/cluster.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { getWorkCluster } from "../../shared/api/names.ts";
import type { Work } from "../../shared/api/work.ts";
import { jobProgress } from "../../shared/domain/bindings/job-progress.ts";
import { replicaRuleRecord } from "../../shared/domain/bindings/replica-rule.ts";
import { isWorkload } from "../../shared/domain/bindings/strategy.ts";
import {
  assignedReplicasRecord,
  getDesiredClusters,
  getManifests,
  getRenderedReplicas,
  getTotalReplicas,
  sumAssignedReplicas,
} from "../../shared/domain/bindings/works.ts";
import { isDirect, isDirectMigration } from "../../shared/domain/eviction/evict.ts";
import { computeMigratingReplicas, type Workload } from "../../shared/domain/eviction/replacement.ts";
import { renderRunWork, suspendLeavingWorks } from "../../shared/domain/jobs/render-run.ts";
import { listBlockingWorks } from "../../shared/domain/migration/purge-mode.ts";
import { OverrideError } from "../../shared/domain/overrides/index.ts";
import { renderWork } from "../../shared/domain/rendering/render.ts";
import { renderRetainedWork } from "../../shared/domain/rendering/retained-work.ts";
import type { RevisionContent } from "../../shared/domain/rollouts/content.ts";
import { getWorkDigest, setWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { type Call, PendingCallError } from "../../shared/kube/session/call-session.ts";
import { BindingTooLargeError, WorkMemory } from "./work-memory.ts";

export interface RenderResult {
  /** The Works to create or update. */
  changed: Work[];
  /** Why a cluster's Work could not be rendered. */
  errorMessages: string[];
}

interface RenderSource extends RevisionContent {
  digest?: string;
  /** Set for a stored revision, which is not the template's. */
  isRestored?: boolean;
}

/** What one cluster's Work is rendered from. Undefined leaves the cluster with the content that it has, or with none. */
export type GetRenderSource = (clusterName: string) => RenderSource | undefined;

/** An evicted member object's state goes to its single replacement, and never to one that was already running. */
function getPreservedLabels({ spec }: Binding, cluster: string): Record<string, string> | undefined {
  const task = spec.gracefulEvictionTasks?.at(-1);
  const isSuccessor = spec.clusters?.length === 1 && !task?.clustersBeforeFailover?.includes(cluster);
  return task && isDirect(task) && isSuccessor ? task.preservedLabelState : undefined;
}

/** Whether the targets were chosen before the binding had replicas, so that a target without any does not mean 0. */
function hasUnassignedTargets(binding: Binding): boolean {
  return Boolean(replicaRuleRecord.read(binding) && binding.spec.replicas) && sumAssignedReplicas(binding) === 0;
}

/**
 * Renders the binding's target clusters, one in each iteration. Old Works stay as they are until they are deleted.
 * `waitingClusters` keep their pod template, and get no first Work. Throws `RuleError`.
 */
export function* renderTargets(
  workload: Workload,
  getSource: GetRenderSource,
  memory = new WorkMemory(),
  waitingClusters: ReadonlySet<string> = new Set(),
): Generator<RenderResult> {
  const { interpreter, binding, works, activeWorks } = workload;
  const clustersWithWork = new Set(works.map(getWorkCluster));
  const replicasByCluster = new Map(
    isWorkload(binding) ? binding.spec.clusters?.map(({ name, replicas = 0 }) => [name, replicas]) : [],
  );
  const progress = jobProgress.read(binding);
  const isUnassigned = hasUnassignedTargets(binding);
  const totalReplicas = getTotalReplicas(binding);
  const { previousReplicas, blocker } = computeMigratingReplicas(workload);
  // With purgeMode Directly, no new member object or replica starts while the old one may still run.
  const canScaleUp =
    listBlockingWorks(workload).length === 0 &&
    !(previousReplicas.size && isDirectMigration(interpreter, binding, undefined));

  function renderSource(
    cluster: Cluster,
    { template, overrides, digest }: RenderSource,
    replicas: number | undefined,
  ): Work | undefined {
    const { name } = cluster.metadata;
    const existing = activeWorks.get(name);
    const podTemplateSource = existing && waitingClusters.has(name) ? getManifests(existing)[0] : undefined;
    const input = {
      interpreter,
      binding,
      template,
      cluster,
      overrides,
      replicas,
      extraLabels: getPreservedLabels(binding, name),
      existing,
      newWorkId: randomUUID(),
      podTemplateSource,
    };
    const rendered = progress ? renderRunWork(input, progress) : renderWork(input);
    // The health of the previous pod template is no proof of this revision.
    return rendered && setWorkDigest(rendered, podTemplateSource && existing ? getWorkDigest(existing) : digest);
  }

  // They are thrown together, so that one rerun serves all clusters.
  const pendingCalls: Call[] = [];
  for (const name of getDesiredClusters(binding)) {
    const [cluster, existing] = [workload.findCluster(name), activeWorks.get(name)];
    // A terminating Work is created again after its deletion.
    if (!cluster || isTerminating(cluster) || (clustersWithWork.has(name) && !existing)) continue;
    if (!existing && (!canScaleUp || waitingClusters.has(name))) continue;
    if (isUnassigned && replicasByCluster.has(name)) continue;
    const assignedReplicas = (blocker && previousReplicas.get(name)) ?? replicasByCluster.get(name);
    const maxReplicas = existing && !canScaleUp ? getRenderedReplicas(interpreter, existing) : undefined;
    const replicas =
      assignedReplicas === undefined ? undefined : Math.min(assignedReplicas, maxReplicas ?? assignedReplicas);
    try {
      const source = getSource(name);
      const labelled = source
        ? renderSource(cluster, source, replicas)
        : existing && !progress && renderRetainedWork(interpreter, binding, existing, replicas);
      if (!labelled) continue;
      const work = memory.retainWork(
        assignedReplicasRecord.write(labelled, replicas === undefined ? undefined : { replicas, of: totalReplicas }),
      );
      yield { changed: isSameJson(work, existing) ? [] : [work], errorMessages: [] };
    } catch (error) {
      if (error instanceof BindingTooLargeError) {
        yield { changed: [], errorMessages: [`${name} and the clusters after it: ${error.message}`] };
        break;
      }
      if (error instanceof PendingCallError) pendingCalls.push(...error.calls);
      else if (error instanceof OverrideError) yield { changed: [], errorMessages: [`${name}: ${error.message}`] };
      else throw error;
    }
  }
  if (pendingCalls.length > 0) throw new PendingCallError(pendingCalls);
  if (progress)
    yield { changed: suspendLeavingWorks(workload, progress, getDesiredClusters(binding)), errorMessages: [] };
}
