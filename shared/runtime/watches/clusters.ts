import { type Lease, leases } from "../../api/builtin.ts";
import { type Cluster, clusters, isPull, isUnavailable } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { CLUSTER_NAMESPACE } from "../../api/keys.ts";
import { stableSinceRecord } from "../../api/records.ts";
import { READINESS_CONDITIONS } from "../../domain/clusters/access-denial.ts";
import { getLeaseRenewalMs } from "../../domain/clusters/pull-readiness.ts";
import { defineField, defineWatch } from "../watch.ts";
import { terminatingField } from "./common-fields.ts";

export const labelsField = defineField("labels", ({ metadata }: Cluster) => metadata.labels);

export const clusterSpecField = defineField("spec", ({ spec }: Cluster) => spec);

export const noExecuteField = defineField("noExecute", ({ spec }: Cluster) => {
  const taints = spec.taints?.filter(({ effect }) => effect === "NoExecute");
  return taints?.length ? taints : undefined;
});

export const endpointField = defineField(
  "endpoint",
  ({ spec: { taints, resourceModels, provider, region, zones, ...connection } }: Cluster) => connection,
);

export const apisField = defineField("apis", ({ status }: Cluster) => status?.apiEnablements);

export const readyField = defineField("ready", (cluster: Cluster) => getCondition(cluster, "Ready")?.status);

export const unavailableField = defineField("down", (cluster: Cluster) => isUnavailable(cluster) || undefined);

export const stableSinceField = defineField(
  "steady",
  ({ metadata }: Cluster) => metadata.annotations?.[stableSinceRecord.key],
);

/** No trigger names it. The relay compares it with its own probes. */
const readinessField = defineField("readiness", (cluster: Cluster) =>
  READINESS_CONDITIONS.map((type) => getCondition(cluster, type)),
);

/** No Cluster has a value for it. It is the part of a `tick` that asks for a collection of status. */
export const statusDueField = defineField<Cluster>("statusDue", () => undefined);

export const clusterWatch = defineWatch({
  name: "cluster",
  server: "plane",
  types: [clusters],
  // A proxy's URL and headers may hold credentials.
  inline: ({ spec }) => !spec.proxyURL && !spec.proxyHeader,
  // Capacity is a sample that changes all the time, so it does not make every cache stale.
  invalidatesCaches: [
    labelsField,
    clusterSpecField,
    terminatingField,
    apisField,
    readyField,
    unavailableField,
    stableSinceField,
  ],
  ownFields: [readinessField],
  listWatchRequests: (cluster: Cluster) =>
    isPull(cluster) ? [{ watch: "cluster-lease", apiVersion: leases.apiVersion, kind: leases.kind }] : [],
});

/** The Leases that Pull members' agents renew. No trigger names it, so a renewal is never published. */
export const clusterLeaseWatch = defineWatch<Lease>({
  name: "cluster-lease",
  server: "plane",
  types: [],
  sourceWatches: [clusterWatch],
  getNamespace: () => CLUSTER_NAMESPACE,
  inline: true,
  ownFields: [defineField("renewal", getLeaseRenewalMs)],
});
