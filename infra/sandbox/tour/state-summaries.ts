import { resourceBindings } from "../../../shared/api/binding.ts";
import { namespaces } from "../../../shared/api/builtin.ts";
import { clusters, isReady } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { etcdPlacements } from "../../../shared/api/etcd-placement.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import {
  getDefaultBindingRef,
  getDefaultWorkName,
  getWorkCluster,
  parseExecutionNamespace,
} from "../../../shared/api/names.ts";
import { type Work, works } from "../../../shared/api/work.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import type { SandboxFleet } from "../fleet.ts";
import { type Deployment, deployments } from "../readiness.ts";

// Each function summarizes a part of the fleet's current state in one line.

export const WEB = { apiVersion: deployments.apiVersion, kind: deployments.kind, namespace: "default", name: "web" };

const formatSortedList = (items: string[]): string => items.toSorted().join(", ") || "none";

export const getImage = ({ spec }: Deployment): string => spec.template.spec.containers[0]?.image ?? "";

export const formatReadyReplicas = ({ status }: Deployment): string => `${status?.readyReplicas ?? 0} ready`;

export async function describeUsableClusters({ plane }: SandboxFleet): Promise<string> {
  const namespacedClusters = (await plane.kube.list(namespaces)).map(({ metadata }) =>
    parseExecutionNamespace(metadata.name),
  );
  const usableClusters = (await plane.kube.list(clusters)).filter(
    (cluster) => isReady(cluster) && cluster.status?.resourceSummary && !cluster.spec.taints?.length,
  );
  return formatSortedList(
    usableClusters.map(({ metadata }) => metadata.name).filter((name) => namespacedClusters.includes(name)),
  );
}

export async function describeCluster({ plane }: SandboxFleet, name: string): Promise<string> {
  const cluster = await plane.kube.get(clusters, { name });
  const hasNoExecuteTaint = cluster?.spec.taints?.some(({ effect }) => effect === "NoExecute");
  return `${isReady(cluster) ? "Ready" : "not Ready"}, ${hasNoExecuteTaint ? "tainted NoExecute" : "no NoExecute taint"}`;
}

export async function describeEtcd({ plane }: SandboxFleet): Promise<string> {
  const placement = await plane.kube.get(etcdPlacements, { namespace: SYSTEM_NAMESPACE, name: "etcd" });
  const { availableNodes, quorum, faultTolerance } = placement?.status ?? {};
  const degradedSuffix = getCondition(placement, "Degraded")?.status === "True" ? ", Degraded" : "";
  return `${availableNodes} nodes available, quorum ${quorum}, can lose ${faultTolerance}${degradedSuffix}`;
}

export async function describeScheduledReplicas({ plane }: SandboxFleet): Promise<string> {
  const binding = await plane.kube.get(resourceBindings, getDefaultBindingRef(WEB));
  return formatSortedList((binding?.spec.clusters ?? []).map(({ name, replicas }) => `${name} ${replicas}`));
}

/** Reads the Deployment directly from each member, bypassing its link. */
export async function describeMemberObjects(
  { members }: SandboxFleet,
  describeObject: (memberObject: Deployment) => string,
): Promise<string> {
  const descriptions = await Promise.all(
    members.map(async ({ name, kube }) => {
      const memberObject = await kube.get(deployments, WEB);
      return memberObject ? [`${name} ${describeObject(memberObject)}`] : [];
    }),
  );
  return formatSortedList(descriptions.flat());
}

export async function describeReadyTotal({ plane }: SandboxFleet): Promise<string> {
  const template = await plane.kube.get(deployments, WEB);
  return `${template?.status?.readyReplicas ?? 0} of ${template?.spec.replicas} ready`;
}

/** The clusters whose Work for the Deployment is suspended, with the image in its manifest. */
export async function describeSuspendedWorks({ plane }: SandboxFleet): Promise<string> {
  const webWorks = await plane.kube.list(works, { fieldSelector: `metadata.name=${getDefaultWorkName(WEB)}` });
  const describeWork = (work: Work): string =>
    `${getWorkCluster(work)} ${getImage(work.spec.workload?.manifests?.[0] as Deployment)}`;
  return formatSortedList(webWorks.filter(({ spec }) => spec.suspendDispatching).map(describeWork));
}

export async function describeRolloutPhase({ plane }: SandboxFleet): Promise<string> {
  const { status } = (await plane.kube.get(workloadRollouts, getDefaultBindingRef(WEB))) ?? {};
  if (!status) return "none";
  return `revision ${status.revision.number} ${status.phase}${status.stage ? ` in stage ${status.stage}` : ""}`;
}
