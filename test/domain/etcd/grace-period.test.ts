import { describe, expect, it } from "vitest";
import { computeGracePeriod } from "../../../shared/domain/etcd/grace-period.ts";
import {
  buildNode,
  buildNodes,
  buildPlacement,
  buildPodsOnNodes,
  buildQuorumState,
  cordoned,
  evaluatePlacement,
  NOW,
  notReady,
} from "./objects.ts";

describe("the grace period", () => {
  const placementWithGracePeriod = buildPlacement({ rebootGracePeriod: "10m", podSelector: "app=etcd" });
  const pods = buildPodsOnNodes("a", "b", "c");
  const rebooting = {
    ...cordoned,
    health: { Ready: "Unknown", DiskPressure: "Unknown" },
    since: "2030-01-01T11:55:00Z",
  };

  it("keeps Degraded False until its deadline, and does not increase any count", () => {
    const host = { pods, nodes: buildNodes(rebooting) };
    const counts = { availableNodes: 2, readyMembers: 2, faultTolerance: 0 };
    expect(evaluatePlacement(placementWithGracePeriod, host)).toMatchObject({
      ...counts,
      Degraded: "False WithinGracePeriod",
    });
    expect(computeGracePeriod(buildQuorumState(placementWithGracePeriod, host), NOW)?.endsAt).toBe(NOW + 300_000);
    expect(evaluatePlacement(placementWithGracePeriod, host, NOW + 300_000)).toMatchObject({
      ...counts,
      Degraded: "True NodesUnavailable",
    });
  });

  it.each([
    ["lost quorum", { pods, nodes: [buildNode("a", rebooting), buildNode("b", rebooting), buildNode("c")] }],
    ["a node with no transition time", { pods, nodes: buildNodes(notReady) }],
    [
      "a transition time far in the future",
      { pods, nodes: buildNodes({ ...notReady, since: "2031-01-01T00:00:00Z" }) },
    ],
    ["a full disk", { pods, nodes: buildNodes({ ...rebooting, health: { Ready: "False", DiskPressure: "True" } }) }],
    ["a member missing elsewhere", { pods: buildPodsOnNodes("b", "c"), nodes: buildNodes(rebooting) }],
  ])("does not apply to %s", (_, host) => {
    expect(evaluatePlacement(placementWithGracePeriod, host)).toMatchObject({ Degraded: "True NodesUnavailable" });
  });
});
