import { range } from "es-toolkit";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { buildBinding, buildCluster, buildPolicy, pollUntil, updateObject } from "../support/index.ts";

const REGION_COUNT = 30;
const dividedScheduling = { replicaSchedulingType: "Divided", replicaDivisionPreference: "Weighted" };

export const byAvailableReplicas = {
  replicaScheduling: { ...dividedScheduling, weightPreference: { dynamicWeight: "AvailableReplicas" } },
};
export const buildSpreadConstraint = (field: string, groupCount: number) => ({
  spreadByField: field,
  minGroups: groupCount,
  maxGroups: groupCount,
});

/** Clusters of differing sizes, in ten tiers and thirty regions. */
export function buildNthCluster(index: number, syncMode = "Push") {
  const coreCount = 200 + ((index * 37) % 800);
  return buildCluster(`cluster-${index}`, {
    metadata: { labels: { tier: `t${index % 10}` } },
    spec: { syncMode, region: `region-${index % REGION_COUNT}` },
    status: {
      resourceSummary: {
        allocatable: { cpu: `${coreCount}`, memory: `${coreCount * 4}Gi`, pods: `${coreCount * 10}` },
      },
    },
  });
}

export function buildNthNode(index: number) {
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: `node-${index}`, labels: { etcd: "true" } },
    status: {
      addresses: [{ type: "InternalIP", address: `10.0.${(index >> 8) % 256}.${index % 256}` }],
      conditions: [{ type: "Ready", status: "True" }],
    },
  };
}

const PLACEMENTS = [
  {
    clusterAffinity: { labelSelector: { matchLabels: { tier: "t0" } } },
    replicaScheduling: { replicaSchedulingType: "Duplicated" },
    spreadConstraints: [buildSpreadConstraint("cluster", 1)],
  },
  { clusterAffinity: { labelSelector: { matchLabels: { tier: "t1" } } }, replicaScheduling: dividedScheduling },
  { ...byAvailableReplicas, spreadConstraints: [buildSpreadConstraint("cluster", 3)] },
  { replicaScheduling: { ...dividedScheduling, replicaDivisionPreference: "Aggregated" } },
];

/** Bindings rotate through the four `PLACEMENTS`. */
export function buildNthBinding(index: number, changes = {}) {
  const replicaRequirements = { resourceRequest: { cpu: "250m", memory: "256Mi" } };
  const placement = PLACEMENTS[index % PLACEMENTS.length];
  // A scheduler ignores a binding that no policy owns.
  const metadata = { labels: { [POLICY_ID_LABEL]: "bench" } };
  return buildBinding(`app-${index}`, {
    metadata,
    spec: { replicas: 1 + (index % 12), replicaRequirements, placement, ...changes },
  });
}

/** Propagates every Deployment to member1, or to member2 when member1 is tainted. */
export const primaryAndBackupPolicy = buildPolicy("all", {
  spec: {
    resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }],
    placement: {
      clusterAffinities: ["member1", "member2"].map((name) => ({ affinityName: name, clusterNames: [name] })),
      replicaScheduling: dividedScheduling,
    },
  },
});

export const waitForReadyMembers = (kube) =>
  pollUntil(async () =>
    (await kube.list(clusters)).every(
      (member) =>
        getCondition(member, "Ready")?.status === "True" && member.status.apiEnablements && !member.spec.taints?.length,
    ),
  );

export function taintPrimaryCluster(kube) {
  const taint = { key: "bench", effect: "NoExecute", timeAdded: new Date().toISOString().replace(/\.\d+/, "") };
  return updateObject(kube, clusters, { name: "member1" }, ({ spec }) => Object.assign(spec, { taints: [taint] }));
}

export const buildNames = (prefix: string, count: number): string[] =>
  range(count).map((index) => `${prefix}-${index}`);

export const isTemplateReady = (template): boolean => template?.status?.readyReplicas > 0;
