import type { KubeObject } from "../../../api/meta.ts";
import { copyPathValues, getPathValue, removeKeys, setPathValue } from "../../../json/tree.ts";
import type { KindRules, TypedObject } from "../parts/kind-rules.ts";
import { checkAddress, type LoadBalancerStatus, mergeAddresses } from "../parts/load-balancer.ts";

interface ServiceSpec {
  type?: string;
  clusterIP?: string;
  healthCheckNodePort?: number;
  ports?: { port?: number; protocol?: string; nodePort?: number }[];
}

type Service = TypedObject<ServiceSpec, LoadBalancerStatus>;

const CLUSTER_IP_FIELDS = ["clusterIP", "clusterIPs"];
const RETAINED_PATHS = [...CLUSTER_IP_FIELDS, "healthCheckNodePort"].map((field) => ["spec", field]);

const isLoadBalancer = ({ spec }: { spec?: ServiceSpec }): boolean => spec?.type === "LoadBalancer";

/** The server allocates node ports after it has recorded the request's fields, so no manager owns an allocated one. */
function getAllocatedPorts({ metadata: { managedFields }, spec }: Service): Set<number | undefined> {
  if (!managedFields?.length) return new Set();
  const ownedPortKeys = new Set(
    managedFields.flatMap(({ fieldsV1 }) =>
      Object.entries(fieldsV1?.["f:spec"]?.["f:ports"] ?? {}).flatMap(([key, fields]) =>
        fields?.["f:nodePort"] ? key : [],
      ),
    ),
  );
  const isHealthPortOwned = managedFields.some(({ fieldsV1 }) => fieldsV1?.["f:spec"]?.["f:healthCheckNodePort"]);
  const allocatedPorts = spec?.ports
    ?.filter(({ port, protocol }) => !ownedPortKeys.has(`k:${JSON.stringify({ port, protocol })}`))
    .map(({ nodePort }) => nodePort);
  return new Set([...(allocatedPorts ?? []), isHealthPortOwned ? undefined : spec?.healthCheckNodePort]);
}

/** Compares by value, so that a port that an override sets is kept. */
function pruneAllocatedPorts(manifest: Service, template: Service): KubeObject {
  const allocatedPorts = getAllocatedPorts(template);
  const portPaths = Array.from(manifest.spec?.ports ?? [], (_, index) => ["spec", "ports", index, "nodePort"]);
  return [...portPaths, ["spec", "healthCheckNodePort"]]
    .filter((path) => allocatedPorts.has(getPathValue(manifest, path) as number | undefined))
    .reduce((result, path) => setPathValue(result, path, undefined), manifest);
}

export const service: KindRules<ServiceSpec, LoadBalancerStatus> = {
  group: "",
  kind: "Service",
  pruneManifest(manifest, template) {
    const pruned = pruneAllocatedPorts(manifest, template);
    const address = manifest.spec?.clusterIP;
    return address && address !== "None" ? removeKeys(pruned, ["spec"], CLUSTER_IP_FIELDS) : pruned;
  },
  retainFields: (desired, live) => copyPathValues(desired, live, RETAINED_PATHS),
  reflectStatus: (live) =>
    isLoadBalancer(live) && live.status ? { loadBalancer: live.status.loadBalancer ?? {} } : undefined,
  conditions: { trueOnAny: ["LoadBalancerPortsError"] },
  getHealthCause: (live) => (isLoadBalancer(live) ? checkAddress(live) : undefined),
  aggregateStatus: (template, members) =>
    isLoadBalancer(template)
      ? mergeAddresses(template, members, (entry) => (entry.ip ? { ipMode: "VIP", ...entry } : entry))
      : undefined,
};
