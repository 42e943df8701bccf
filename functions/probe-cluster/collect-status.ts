import * as z from "zod";
import type { Cluster } from "../../shared/api/cluster.ts";
import { setCondition } from "../../shared/api/conditions.ts";
import type { ServedVersion } from "../../shared/api/discovery.ts";
import { objectFields, resourceListSchema } from "../../shared/api/meta.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { computeApiEnablements } from "../../shared/domain/clusters/api-enablements.ts";
import { type Capacity, CapacityAccumulator } from "../../shared/domain/clusters/capacity.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { discoverApis } from "../../shared/kube/discovery/discover-apis.ts";
import { LimitError, MAX_MEMBER_KIND_BYTES, MAX_PROBE_BYTES } from "../../shared/kube/limits/limits.ts";
import { MemoryPool } from "../../shared/kube/limits/memory-pool.ts";
import { getRequestScope } from "../../shared/kube/limits/request-scope.ts";
import { getErrorMessage, hasStatus } from "../../shared/kube/transport/errors.ts";
import { requestDocument } from "../../shared/kube/validation.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { hasRevokedPermissions } from "./permissions.ts";

/** The status that a member reports. A field that could not be collected is absent. */
export interface CollectedStatus {
  version?: string;
  apis?: ServedVersion[];
  capacity?: Capacity;
  isRevoked?: boolean;
  /** Whether a request failed for another reason than a missing permission or a limit. */
  hasTransientFailure?: boolean;
}

const nodeSchema = z.looseObject({
  ...objectFields,
  spec: z.object({ unschedulable: z.boolean().optional() }).optional(),
  status: z
    .object({
      allocatable: resourceListSchema.optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
    })
    .optional(),
});

const resourcesSchema = z.object({ requests: resourceListSchema.optional(), limits: resourceListSchema.optional() });
const containerSchema = z.object({ restartPolicy: z.string().optional(), resources: resourcesSchema.optional() });

const podSchema = z.looseObject({
  ...objectFields,
  spec: z
    .object({
      nodeName: z.string().optional(),
      containers: z.array(containerSchema).optional(),
      initContainers: z.array(containerSchema).optional(),
      resources: resourcesSchema.optional(),
      overhead: resourceListSchema.optional(),
    })
    .optional(),
  status: z.object({ phase: z.string().optional() }).optional(),
});

const nodes: ResourceType<z.infer<typeof nodeSchema>> = {
  apiVersion: "v1",
  kind: "Node",
  plural: "nodes",
  namespaced: false,
  schema: nodeSchema,
};
const pods: ResourceType<z.infer<typeof podSchema>> = {
  apiVersion: "v1",
  kind: "Pod",
  plural: "pods",
  namespaced: true,
  schema: podSchema,
};
const UNFINISHED_POD_SELECTOR = "status.phase!=Succeeded,status.phase!=Failed";
const versionSchema = z.object({ gitVersion: z.string().max(256) });

async function readVersion(member: KubeClient, signal: AbortSignal): Promise<string> {
  const request = { method: "GET", path: "/version", maxBytes: MAX_PROBE_BYTES, signal } as const;
  return (await requestDocument(member.connection, versionSchema, request)).gitVersion;
}

async function readCapacity(member: KubeClient, cluster: Cluster, signal: AbortSignal): Promise<Capacity> {
  const memory = new MemoryPool("the member's nodes", () => MAX_MEMBER_KIND_BYTES, getRequestScope().account);
  const tally = new CapacityAccumulator((bytes) => memory.reserve(bytes));
  const listOptions = { signal, skipMalformed: true, acceptsGzip: true };
  for await (const { items } of member.readPages(nodes, listOptions)) {
    for (const node of items) tally.addNode(node);
  }
  for await (const { items } of member.readPages(pods, { ...listOptions, fieldSelector: UNFINISHED_POD_SELECTOR })) {
    for (const pod of items) tally.addPod(pod);
  }
  return tally.summarize(cluster.spec.resourceModels);
}

/** Collects what it can within `timeoutMs`, and reports each failure as an Event on the Cluster. */
export async function collectClusterStatus(
  cluster: Cluster,
  context: Context,
  timeoutMs: number,
): Promise<CollectedStatus> {
  const member = await context.connectMember(cluster);
  const signal = AbortSignal.timeout(timeoutMs);
  let isForbidden = false;
  let hasTransientFailure = false;
  const reportOnFailure = <T>(description: string, result: Promise<T>): Promise<T | undefined> =>
    result.catch(async (error) => {
      isForbidden ||= hasStatus(error, 403);
      hasTransientFailure ||= !hasStatus(error, 403) && !(error instanceof LimitError);
      const reason = getErrorMessage(error);
      await context.recordWarning(cluster, "StatusCollectionFailed", `cannot collect ${description}: ${reason}`);
      return undefined;
    });
  const [version, apis, capacity] = await Promise.all([
    reportOnFailure("the version", readVersion(member, signal)),
    reportOnFailure("the APIs", discoverApis(member, signal)),
    reportOnFailure("the capacity", readCapacity(member, cluster, signal)),
  ]);
  const isRevoked = isForbidden && (await hasRevokedPermissions(member, signal));
  return { version, apis, capacity, isRevoked, hasTransientFailure };
}

/** A field that was not collected keeps its previous value. */
export function applyCollectedStatus(
  cluster: Cluster,
  { version, apis, capacity }: CollectedStatus,
  now: number,
): Cluster {
  const { enablements, condition } = computeApiEnablements(cluster, apis);
  const status = {
    ...cluster.status,
    ...capacity,
    kubernetesVersion: version ?? cluster.status?.kubernetesVersion,
    apiEnablements: enablements,
    conditions: setCondition(cluster.status?.conditions, condition, now),
  };
  return { ...cluster, status };
}
