import { describe, expect, it } from "vitest";
import { findNodeToLabel } from "../../../shared/domain/etcd/picked-node.ts";
import { ETCD_LABEL } from "../../../shared/domain/etcd/selection.ts";
import { buildUnevaluatedStatus } from "../../../shared/domain/etcd/status.ts";
import {
  buildNode,
  buildNodes,
  buildPlacement,
  buildPodsOnNodes,
  buildQuorumState,
  buildStatefulSet,
  buildTaintOptions,
  CONTROL_PLANE,
  evaluatePlacement,
  MASTER,
  NOW,
  notReady,
} from "./objects.ts";

describe("automatic node selection", () => {
  const buildAutomaticPlacement = (name?: string, uid?: string) =>
    buildPlacement(
      { replicas: 1, storageMode: "hostPath", nodeSelectors: undefined },
      name ? { pickedNode: { name, uid } } : undefined,
    );
  const getNodeNameToLabel = (
    etcdPlacement: ReturnType<typeof buildAutomaticPlacement>,
    nodes: ReturnType<typeof buildNodes>,
  ) =>
    findNodeToLabel(buildQuorumState(etcdPlacement, { nodes }), evaluatePlacement(etcdPlacement, { nodes }).pickedNode)
      ?.metadata.name;

  it("prefers a labelled node, even if it is unhealthy, and does not overwrite the label", () => {
    const nodes = [buildNode("a"), buildNode("b", { ...notReady, labels: { [ETCD_LABEL]: "true" } })];
    expect(evaluatePlacement(buildAutomaticPlacement(), { nodes })).toMatchObject({
      pickedNode: { name: "b" },
      Available: "False TooFewNodes",
    });
    expect(getNodeNameToLabel(buildAutomaticPlacement(), nodes)).toBeUndefined();
  });

  it.each([CONTROL_PLANE, MASTER])("picks a node with the taint %s only if there is no other", (key) => {
    const controlPlane = buildNode("a", buildTaintOptions("NoSchedule", key));
    expect([
      getNodeNameToLabel(buildAutomaticPlacement(), [controlPlane]),
      getNodeNameToLabel(buildAutomaticPlacement(), [controlPlane, buildNode("b")]),
    ]).toEqual(["a", "b"]);
  });

  it("lists every node with its reasons if none is available", () => {
    expect(
      evaluatePlacement(buildAutomaticPlacement(), {
        nodes: [buildNode("a", notReady), buildNode("b", buildTaintOptions("NoSchedule"))],
      }),
    ).toMatchObject({
      Available: "False NoMatchingNodes",
      matchingNodes: 0,
      nodes: [
        { name: "a", reasons: ["NotReady"] },
        { name: "b", reasons: ["UntoleratedTaint gpu:NoSchedule"] },
      ],
    });
  });

  it("matches only the exact label key", () => {
    expect(
      getNodeNameToLabel(buildAutomaticPlacement(), [
        buildNode("a"),
        buildNode("b", { labels: { [`${ETCD_LABEL}-backup`]: "" } }),
      ]),
    ).toBe("a");
  });

  it("is not repeated if the node is deleted or re-created with the same name", () => {
    expect(evaluatePlacement(buildAutomaticPlacement("deleted"), {})).toMatchObject({
      pickedNode: { name: "deleted" },
      Available: "False NoMatchingNodes",
    });
    expect(getNodeNameToLabel(buildAutomaticPlacement("deleted"), buildNodes({}))).toBeUndefined();
    expect(getNodeNameToLabel(buildAutomaticPlacement("b", "the-old-b"), buildNodes({}))).toBeUndefined();
    expect(getNodeNameToLabel(buildAutomaticPlacement("b"), buildNodes({}))).toBe("b");
  });

  it("picks the node on which the member already runs", () => {
    const etcdPlacement = buildPlacement({ ...buildAutomaticPlacement().spec, statefulSet: "etcd" });
    expect(
      evaluatePlacement(etcdPlacement, { set: buildStatefulSet(1), pods: buildPodsOnNodes("c") }).pickedNode?.name,
    ).toBe("c");
  });

  it("is preserved in an unevaluated status", () => {
    const invalid = { type: "Available", status: "False", reason: "InvalidSelector", message: "" } as const;
    expect(buildUnevaluatedStatus(buildAutomaticPlacement("b"), invalid, NOW).pickedNode?.name).toBe("b");
  });
});
