import { describe, expect, it } from "vitest";
import { LEARNER_LABEL } from "../../../shared/domain/etcd/members.ts";
import {
  buildNode,
  buildNodes,
  buildPlacement,
  buildPod,
  buildPodsOnNodes,
  buildStatefulSet,
  buildTaintOptions,
  cordoned,
  evaluatePlacement,
  notReady,
} from "./objects.ts";

describe("members", () => {
  const statefulSetPlacement = buildPlacement({ statefulSet: "etcd" });
  const set = buildStatefulSet(3);
  const learner = { labels: { [LEARNER_LABEL]: "true" } };

  it.each([
    ["an unready pod", { pods: [buildPod("etcd-0", "a", { ready: "False" })] }, ["PodNotReady"]],
    ["a pod of unknown readiness", { pods: [buildPod("etcd-0", "a", { ready: "Unknown" })] }, ["PodNotReady"]],
    ["a Ready pod on a NotReady node", { pods: buildPodsOnNodes("a"), nodes: buildNodes(notReady) }, ["NotReady"]],
    ["a pod on a deleted node", { pods: buildPodsOnNodes("z") }, ["NodeNotFound"]],
    ["a learner", { pods: [buildPod("etcd-0", "a", learner)] }, ["Learner"]],
    ["a pod beyond the declared size", { pods: [buildPod("etcd-3", "a")] }, ["Undeclared"]],
  ])("do not include %s", (_, host, reasons) => {
    expect(evaluatePlacement(statefulSetPlacement, { set, ...host })).toMatchObject({
      readyMembers: 0,
      members: [{ ready: false, reasons }],
    });
  });

  it("include one under a NoSchedule taint, but not another StatefulSet's pod", () => {
    const pods = [...buildPodsOnNodes("a"), buildPod("etcd-events-1", "b")];
    expect(
      evaluatePlacement(statefulSetPlacement, { set, pods, nodes: buildNodes(buildTaintOptions("NoSchedule")) })
        .readyMembers,
    ).toBe(1);
  });

  it.each([1, 2, 3])("keep quorum while %i of their nodes are cordoned, with no fault tolerance", (cordonCount) => {
    const nodes = ["a", "b", "c"].map((name, index) => buildNode(name, index < cordonCount ? cordoned : {}));
    expect(
      evaluatePlacement(statefulSetPlacement, { set, nodes, pods: buildPodsOnNodes("a", "b", "c") }),
    ).toMatchObject({
      Available: "True QuorumAvailable",
      Degraded: "True NodesUnavailable",
      readyMembers: 3,
      faultTolerance: 0,
    });
  });

  it("lose their vote with their k3s node as static pods, but not as a StatefulSet", () => {
    const host = {
      set,
      pods: buildPodsOnNodes("a", "b", "c"),
      nodes: buildNodes({ health: { Ready: "True", EtcdIsVoter: "False" } }),
    };
    expect(evaluatePlacement(buildPlacement({ podSelector: "app=etcd" }), host).readyMembers).toBe(2);
    expect(evaluatePlacement(statefulSetPlacement, host).readyMembers).toBe(3);
  });

  it.each([
    ["hostPath", [{ name: "etcd-0", node: "b", ready: false, reasons: ["PodNotFound"] }], ["MemberNotPinned"]],
    ["PVC", [], []],
  ] as const)("on %s whose pod is deleted are reported as %j", (storageMode, members, riskReasons) => {
    const spec = { statefulSet: "etcd", replicas: 1, storageMode };
    const before = evaluatePlacement(buildPlacement(spec), {
      set: buildStatefulSet(1),
      pods: buildPodsOnNodes("b", "c"),
    });
    expect(evaluatePlacement(buildPlacement(spec, before), { set: buildStatefulSet(1) })).toMatchObject({
      members,
      riskReasons,
    });
  });

  it("use the declared size for quorum, regardless of the number of pods", () => {
    expect(
      evaluatePlacement(buildPlacement({ podSelector: "app=etcd" }), { pods: buildPodsOnNodes("a") }),
    ).toMatchObject({
      quorum: 2,
      Available: "False QuorumLost",
      Degraded: "True MembersUnavailable",
    });
  });

  it("report a StatefulSet that is missing or has not rolled out", () => {
    expect(evaluatePlacement(statefulSetPlacement, {})).toMatchObject({ Available: "False StatefulSetNotFound" });
    expect(
      evaluatePlacement(statefulSetPlacement, { set, pods: [buildPod("etcd-0", undefined, { ready: "False" })] }),
    ).toMatchObject({
      Available: "False QuorumLost",
      members: [{ reasons: ["PodNotReady", "Unscheduled"] }],
    });
  });

  const zonedNodes = ["a", "b", "c"].map((name, i) =>
    buildNode(name, { labels: { etcd: "true", "topology.kubernetes.io/zone": `z${i % 2}` } }),
  );
  const hostPath = { replicas: 1, storageMode: "hostPath" } as const;
  it.each([
    [[], {}, { set, pods: buildPodsOnNodes("a", "b", "c") }],
    [["MembersShareNode"], {}, { set, pods: buildPodsOnNodes("a", "a", "c") }],
    [["MembersShareZone"], {}, { set, pods: buildPodsOnNodes("a", "b", "c"), nodes: zonedNodes }],
    [["EvenReplicas"], { replicas: 2 }, { set: buildStatefulSet(2), pods: buildPodsOnNodes("a", "b") }],
    [["ReplicasDiffer"], { replicas: 5 }, { set }],
    [["InvalidGracePeriod"], { rebootGracePeriod: "ten" }, { set }],
    [
      ["MemberNotPinned"],
      hostPath,
      { set: buildStatefulSet(1, { nodeSelector: { etcd: "true" } }), pods: buildPodsOnNodes("a") },
    ],
    [
      [],
      hostPath,
      {
        set: buildStatefulSet(1, { nodeSelector: { here: "" } }),
        pods: buildPodsOnNodes("a"),
        nodes: buildNodes({ labels: { here: "" } }),
      },
    ],
  ])("have the risks %j in case %#", (riskReasons, spec, host) => {
    expect(evaluatePlacement(buildPlacement({ statefulSet: "etcd", ...spec }), host).riskReasons).toEqual(riskReasons);
  });
});
