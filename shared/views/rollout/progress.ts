import type { Binding } from "../../api/binding.ts";
import type { Cluster } from "../../api/cluster.ts";
import type { Health } from "../../api/work.ts";
import type { ClusterProgress, RolloutStatus } from "../../api/workload-rollout.ts";
import { getDesiredClusters } from "../../domain/bindings/works.ts";
import { describeRollout } from "../../domain/rollouts/condition.ts";
import { formatPreciseTime, getClusterDigest } from "../../domain/rollouts/revisions.ts";
import { buildStages, getProgressDeadlineMs } from "../../domain/rollouts/stages.ts";

export interface ClusterReport {
  name: string;
  /** The revision that it is sent. Absent if it gets none yet, or one that the history no longer has. */
  revision?: number;
  health?: Health | "Updating" | "Unavailable";
  waitsFor?: string;
  /** The end of its soak, or its progress deadline. */
  until?: string;
}

export interface StageReport {
  name: string;
  state: RolloutStatus["phase"] | "Passed" | "Pending";
  clusters: ClusterReport[];
}

export interface RolloutProgress {
  revision: number;
  phase: RolloutStatus["phase"];
  message: string;
  hasFailed: boolean;
  /** The stages that have clusters. */
  stages: StageReport[];
}

function getClusterWait(
  status: RolloutStatus,
  stageName: string,
  { name, digest, addedAt, unhealthySince }: ClusterProgress,
): Pick<ClusterReport, "waitsFor" | "until"> {
  const { revision, stage, wait, passedStages, strategy = { stages: [] } } = status;
  if (status.unavailableClusters?.includes(name)) return { waitsFor: "the cluster to be Ready and not suspended" };
  if (revision.result) return {};
  if (wait?.reason === "NoPods" && wait.clusters?.includes(name)) return { waitsFor: "pods" };
  if (unhealthySince) {
    const deadline = Date.parse(unhealthySince) + getProgressDeadlineMs(strategy);
    return { waitsFor: "health", until: formatPreciseTime(deadline) };
  }
  if (digest === revision.digest)
    return stageName === stage && wait?.until ? { waitsFor: "soak", until: wait.until } : {};
  if (wait?.reason === "InvalidPolicy") return { waitsFor: "a valid policy" };
  if (stageName !== stage && !passedStages?.includes(stageName)) return { waitsFor: stage && `stage ${stage}` };
  if (wait?.reason === "Approval") return { waitsFor: "approval" };
  if (wait?.reason === "EarlierStageUnhealthy") return { waitsFor: "an earlier stage's health" };
  return { waitsFor: addedAt ? "the stable revision's health" : "maxConcurrency" };
}

/** Until a cluster has passed, the binding's `reported` health may be that of its previous revision. */
function getClusterHealth(
  { revision, unavailableClusters }: RolloutStatus,
  { name, healthySince, unhealthySince }: ClusterProgress,
  reported: Health | undefined,
): ClusterReport["health"] {
  if (unavailableClusters?.includes(name)) return "Unavailable";
  if (revision.result) return reported;
  if (unhealthySince) return reported === "Unhealthy" ? reported : "Updating";
  return healthySince ? "Healthy" : reported;
}

/** It needs no Works, which a user of one namespace may not read. */
export function buildRolloutProgress(
  status: RolloutStatus,
  binding: Binding | undefined,
  fleet: readonly Cluster[],
): RolloutProgress {
  const { phase, revision, history = [], passedStages = [], strategy = { stages: [] } } = status;
  const targetNames = binding && getDesiredClusters(binding);
  const targets = fleet.filter(({ metadata }) => targetNames?.has(metadata.name)).map((cluster) => ({ cluster }));
  const buildClusterReport = (stageName: string, name: string): ClusterReport => {
    const progress = status.clusters?.find((each) => each.name === name) ?? { name };
    const reported = binding?.status?.aggregatedStatus?.find(({ clusterName }) => clusterName === name)?.health;
    const digest = getClusterDigest(status, name);
    return {
      name,
      revision: [revision, ...history].find((record) => record.digest === digest)?.number,
      health: getClusterHealth(status, progress, reported),
      ...getClusterWait(status, stageName, progress),
    };
  };
  const getState = (name: string): StageReport["state"] =>
    name === status.stage ? phase : phase === "Complete" || passedStages.includes(name) ? "Passed" : "Pending";
  const stages = buildStages(strategy, targets)
    .filter((stage) => stage.targets.length > 0)
    .map((stage) => ({
      name: stage.name,
      state: getState(stage.name),
      clusters: stage.targets.map(({ cluster }) => buildClusterReport(stage.name, cluster.metadata.name)),
    }));
  const hasFailed = revision.result === "Failed";
  return { revision: revision.number, phase, message: describeRollout(status), hasFailed, stages };
}
