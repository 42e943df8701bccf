import type { EtcdPlacement, EtcdPlacementSpec } from "../../../shared/api/etcd-placement.ts";
import type { Node, Pod, StatefulSet } from "../../../shared/api/node.ts";
import { buildEtcdWorkload, hasMembers } from "../../../shared/domain/etcd/members.ts";
import { computeQuorumState, indexNodes } from "../../../shared/domain/etcd/quorum-state.ts";
import { parseNodeSelection } from "../../../shared/domain/etcd/selection.ts";
import { SelectorError } from "../../../shared/domain/etcd/selector.ts";
import { computePlacementStatus } from "../../../shared/domain/etcd/status.ts";

export const NOW = Date.parse("2030-01-01T12:00:00Z");
export const MASTER = "node-role.kubernetes.io/master";
export const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
export const ARBITER = "node-role.kubernetes.io/arbiter";

export interface NodeOptions {
  labels?: Record<string, string>;
  health?: Record<string, string>;
  since?: string;
  spec?: Node["spec"];
  ip?: string;
}

/** By default, Ready and labelled `etcd=true`. */
export function buildNode(name: string, options: NodeOptions = {}): Node {
  const { labels = { etcd: "true" }, health = { Ready: "True" }, since, spec, ip } = options;
  const conditions = Object.entries(health).map(([type, status]) => ({ type, status, lastTransitionTime: since }));
  const addresses = [{ type: "Hostname", address: name }, ...(ip ? [{ type: "InternalIP", address: ip }] : [])];
  return { apiVersion: "v1", kind: "Node", metadata: { name, labels }, spec, status: { conditions, addresses } };
}

export const notReady = { health: { Ready: "False" } };
export const cordoned = { spec: { unschedulable: true } };
const containers = [{ name: "etcd", image: "etcd" }];

export function buildPod(name: string, nodeName: string | undefined, { ready = "True", labels = {} } = {}): Pod {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "default", labels: { app: "etcd", ...labels } },
    spec: { nodeName, containers },
    status: { phase: "Running", conditions: [{ type: "Ready", status: ready }] },
  };
}

/** Ready pods `etcd-0`, `etcd-1` and so on, on these nodes. */
export const buildPodsOnNodes = (...nodes: string[]): Pod[] =>
  nodes.map((name, index) => buildPod(`etcd-${index}`, name));

export function buildStatefulSet(replicas: number, podSpec = {}, spec = {}): StatefulSet {
  const labels = { app: "etcd" };
  const template = { metadata: { labels }, spec: { containers, ...podSpec } };
  return {
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata: { name: "etcd", namespace: "default" },
    spec: { replicas, serviceName: "etcd", selector: { matchLabels: labels }, template, ...spec },
  };
}

/** By default, three members with PVCs on the nodes labelled `etcd=true`. */
export function buildPlacement(spec: EtcdPlacementSpec = {}, status?: EtcdPlacement["status"]): EtcdPlacement {
  return {
    apiVersion: "flotilla.dev/v1alpha1",
    kind: "EtcdPlacement",
    metadata: { name: "etcd", namespace: "default" },
    spec: { replicas: 3, storageMode: "PVC", nodeSelectors: ["etcd=true"], ...spec },
    status,
  };
}

export interface HostObjects {
  nodes?: Node[];
  pods?: Pod[];
  set?: StatefulSet;
}

export function buildQuorumState(
  etcdPlacement: EtcdPlacement,
  { nodes = ["a", "b", "c"].map((name) => buildNode(name)), pods = [], set }: HostObjects,
) {
  const { spec = {} } = etcdPlacement;
  const selection = parseNodeSelection(spec, "");
  if (selection instanceof SelectorError) throw selection;
  const workload = hasMembers(spec) ? buildEtcdWorkload(spec, set, pods) : undefined;
  return computeQuorumState({
    spec,
    selection,
    workload,
    recordedMembers: etcdPlacement.status?.members,
    nodes: indexNodes(nodes),
  });
}

/** The status, with each condition also as `Type: "Status Reason"`, and with `riskReasons`. */
export function evaluatePlacement(etcdPlacement: EtcdPlacement, host: HostObjects, now = NOW) {
  const status = computePlacementStatus(etcdPlacement, buildQuorumState(etcdPlacement, host), now);
  const conditionsByType = Object.fromEntries(
    status.conditions?.map((condition) => [condition.type, `${condition.status} ${condition.reason}`]) ?? [],
  );
  return { ...status, ...conditionsByType, riskReasons: status.risks?.map(({ reason }) => reason) ?? [] };
}

export const buildTaintOptions = (effect: string, key = "gpu") => ({ spec: { taints: [{ key, effect }] } });
export const buildNodes = (options: NodeOptions) => [buildNode("a", options), buildNode("b"), buildNode("c")];
