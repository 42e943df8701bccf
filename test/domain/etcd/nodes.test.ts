import { describe, expect, it } from "vitest";
import {
  ARBITER,
  buildNode,
  buildNodes,
  buildPlacement,
  buildStatefulSet,
  buildTaintOptions,
  CONTROL_PLANE,
  cordoned,
  evaluatePlacement,
  MASTER,
  type NodeOptions,
  notReady,
} from "./objects.ts";

describe("nodes", () => {
  it("must match every term of a selector, and no match is reported as NoMatchingNodes", () => {
    const nodes = [buildNode("x", { labels: { a: "1" } }), buildNode("y", { labels: { b: "2" } })];
    expect(evaluatePlacement(buildPlacement({ nodeSelectors: ["a=1,b=2"] }), { nodes })).toMatchObject({
      nodes: [],
      Available: "False NoMatchingNodes",
      Degraded: "True NodesUnavailable",
    });
  });

  it.each<[string, NodeOptions, string[] | undefined]>([
    ["no Ready condition", { health: {} }, ["NotReady"]],
    ["Ready unknown", { health: { Ready: "Unknown" } }, ["NotReady"]],
    ["pressure", { health: { Ready: "True", DiskPressure: "True" } }, ["DiskPressure"]],
    ["unknown pressure", { health: { Ready: "True", PIDPressure: "Unknown" } }, ["PIDPressure"]],
    ["a kernel deadlock", { health: { Ready: "True", KernelDeadlock: "True" } }, ["KernelDeadlock"]],
    ["a read-only filesystem", { health: { Ready: "True", ReadonlyFilesystem: "True" } }, ["ReadonlyFilesystem"]],
    ["a failed problem detector", { health: { Ready: "True", KernelDeadlock: "Unknown" } }, undefined],
    ["another condition", { health: { Ready: "True", FrequentKubeletRestart: "True" } }, undefined],
    ["no vote in k3s", { health: { Ready: "True", EtcdIsVoter: "False" } }, ["NotVoter"]],
    ["a vote in k3s", { health: { Ready: "True", EtcdIsVoter: "True" } }, undefined],
    ["a cordon", cordoned, ["Cordoned"]],
    ["a cordon's taint", buildTaintOptions("NoSchedule", "node.kubernetes.io/unschedulable"), ["Cordoned"]],
    ["a hard taint", buildTaintOptions("NoSchedule"), ["UntoleratedTaint gpu:NoSchedule"]],
    ["a soft taint", buildTaintOptions("PreferNoSchedule"), undefined],
    ["a tolerated taint", buildTaintOptions("NoExecute", "ok"), undefined],
  ])("with %s have the same availability for a selector and for automatic selection", (_, options, reasons) => {
    const tolerations = [{ key: "ok", operator: "Exists" }];
    const nodes = buildNodes(options);
    expect(evaluatePlacement(buildPlacement({ tolerations }), { nodes }).nodes?.[0]).toEqual({
      name: "a",
      available: !reasons,
      reasons,
    });
    const automaticPlacement = buildPlacement({ tolerations, storageMode: "hostPath", nodeSelectors: [] });
    expect(evaluatePlacement(automaticPlacement, { nodes }).pickedNode?.name).toBe(reasons ? "b" : "a");
  });

  it("are counted once if two selectors match, regardless of the role label's value", () => {
    const nodes = [
      buildNode("m1", { labels: { [MASTER]: "true" } }),
      buildNode("m2", { labels: { [MASTER]: "", [ARBITER]: "" } }),
    ];
    expect(evaluatePlacement(buildPlacement({ nodeSelectors: [MASTER, ARBITER] }), { nodes })).toMatchObject({
      matchingNodes: 2,
      faultTolerance: 0,
    });
  });

  it.each(["hostPath", "PVC", "emptyDir"] as const)("are selected in %s mode", (storageMode) => {
    expect(
      evaluatePlacement(buildPlacement({ storageMode }), { nodes: buildNodes({ labels: {} }) }).matchingNodes,
    ).toBe(2);
  });

  it("distinguish one unavailable node from quorum loss", () => {
    expect(evaluatePlacement(buildPlacement(), {})).toMatchObject({
      Available: "True QuorumAvailable",
      Degraded: "False AsExpected",
      faultTolerance: 1,
    });
    expect(evaluatePlacement(buildPlacement(), { nodes: buildNodes(notReady) })).toMatchObject({
      Available: "True QuorumAvailable",
      Degraded: "True NodesUnavailable",
    });
    expect(evaluatePlacement(buildPlacement(), { nodes: [buildNode("a")] })).toMatchObject({
      Available: "False TooFewNodes",
      faultTolerance: 0,
    });
  });

  it.each([
    [["z1", "z1", "z1"], 3, ["MembersShareZone"]],
    [["z1", "z1", "z2", "z2"], 3, ["MembersShareZone"]],
    [["z1", "z1", "z2", "z3"], 3, []],
    [["z1", undefined, undefined], 3, []],
    [["z1", "z1", "z1"], 1, []],
  ])("in the zones %j for %i members have the risks %j", (zones, replicas, riskReasons) => {
    const nodes = zones.map((zone, index) =>
      buildNode(`n${index}`, { labels: { etcd: "true", ...(zone && { "topology.kubernetes.io/zone": zone }) } }),
    );
    expect(evaluatePlacement(buildPlacement({ replicas }), { nodes }).riskReasons).toEqual(riskReasons);
  });

  const toleratingSet = buildStatefulSet(1, { tolerations: [{ key: CONTROL_PLANE, operator: "Exists" }] });
  it.each([
    ["by default", {}, undefined, true],
    ["with other tolerations in the spec", { tolerations: [{ key: "gpu", operator: "Exists" }] }, undefined, false],
    ["for a pod template that tolerates it", { statefulSet: "etcd" }, toleratingSet, true],
    ["for a pod template that does not", { statefulSet: "etcd" }, buildStatefulSet(1), false],
    ["for a managed pod template", { statefulSet: "etcd", manageStatefulSet: true }, buildStatefulSet(1), true],
  ])("with the control-plane taint are available or not %s", (_, spec, set, available) => {
    const nodes = [buildNode("a", buildTaintOptions("NoSchedule", CONTROL_PLANE))];
    expect(evaluatePlacement(buildPlacement({ replicas: 1, ...spec }), { nodes, set }).nodes).toMatchObject([
      { available },
    ]);
  });

  it("produce a bounded status for 5,000 nodes, which lists the unavailable ones and counts all", () => {
    const nodes = Array.from({ length: 5000 }, (_, i) => buildNode(`node-${1000 + i}`, i === 4999 ? notReady : {}));
    const status = evaluatePlacement(buildPlacement(), { nodes });
    expect(status).toMatchObject({ matchingNodes: 5000, availableNodes: 4999, faultTolerance: 1 });
    expect(status.nodes?.at(-1)).toMatchObject({ name: "node-5999", available: false });
    expect(JSON.stringify(status).length).toBeLessThan(8000);
  });
});
