import { deployments } from "../../../infra/sandbox/readiness.ts";
import { kubeEvents } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { formatTimestamp } from "../../../shared/api/meta.ts";
import { type Work, works } from "../../../shared/api/work.ts";
import { buildDeployment, buildPolicy } from "../../support/objects.ts";
import { Harness, type HarnessOptions } from "./harness.ts";
import type { MemoryServer } from "./memory-server.ts";

/** The name of the Deployment, and of its policy. */
export const WEB = { namespace: "default", name: "web" };
export const WEB_BINDING = { namespace: "default", name: "web-deployment" };

interface DeploymentOptions extends HarnessOptions {
  policyChanges?: object;
  deploymentChanges?: object;
}

/** Members `a` and `b`, the Deployment `web` and a policy that selects it, after all resulting tasks have run. */
export async function createHarnessWithDeployment({
  policyChanges,
  deploymentChanges,
  ...options
}: DeploymentOptions = {}) {
  const harness = new Harness(options);
  for (const name of ["a", "b"]) harness.addMember(name);
  harness.plane.create(buildPolicy("web", policyChanges));
  harness.plane.create(buildDeployment("web", deploymentChanges));
  await harness.runFor(1000);
  return harness;
}

/** `policyChanges` for a placement that prefers `a` and falls back to `b`. */
export const PREFER_A = {
  spec: { placement: { clusterAffinities: ["a", "b"].map((name) => ({ affinityName: name, clusterNames: [name] })) } },
};
export const NO_EXECUTE_TAINT = { key: "maintenance", effect: "NoExecute" };

export function findWork({ plane }: Harness, clusterName: string, kind = "Deployment"): Work | undefined {
  return plane
    .list(works)
    .find(
      ({ metadata, spec }) =>
        metadata.namespace === `karmada-es-${clusterName}` && spec.workload.manifests[0].kind === kind,
    );
}

export function listEventReasons({ plane }: Harness): string[] {
  return plane.list(kubeEvents).map(({ reason }) => reason);
}

/** Writes the status that a member's Deployment controller writes once every replica is available. */
export function completeRollout(harness: Harness, clusterName: string, name = WEB): void {
  const member = harness.getMember(clusterName);
  const { metadata, spec } = member.get(deployments, name);
  const { replicas } = spec;
  const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
  member.patch(deployments, name, { status: { observedGeneration: metadata.generation, ...counts } });
}

export function setReadyCondition(harness: Harness, name: string, status: string): void {
  const reason = status === "True" ? "ClusterReady" : "ClusterNotReachable";
  const condition = { type: "Ready", status, reason, message: "", lastTransitionTime: formatTimestamp(harness.now) };
  harness.plane.patch(clusters, { name }, { status: { conditions: [condition] } });
}

/** Calls `write` once, just before the next write request for `plural` arrives, so that this request is stale. */
export function injectConcurrentWrite(server: MemoryServer, plural: string, write: () => unknown): void {
  server.beforeRequest = ({ method, path }) => {
    if (method === "GET" || !path.includes(`/${plural}`)) return;
    server.beforeRequest = () => {};
    write();
  };
}
