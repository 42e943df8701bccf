import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { isAffectedByNode } from "../../../shared/domain/etcd/node-change.ts";
import { ETCD_LABEL } from "../../../shared/domain/etcd/selection.ts";
import { computePlacementStatus } from "../../../shared/domain/etcd/status.ts";
import {
  buildNode,
  buildNodes,
  buildPlacement,
  buildPodsOnNodes,
  buildQuorumState,
  buildStatefulSet,
  MASTER,
  NOW,
  notReady,
} from "./objects.ts";

describe("a node's change", () => {
  const addComputedStatus = (
    etcdPlacement: ReturnType<typeof buildPlacement>,
    host: Parameters<typeof buildQuorumState>[1],
  ) => ({
    ...etcdPlacement,
    status: computePlacementStatus(etcdPlacement, buildQuorumState(etcdPlacement, host), NOW),
  });

  it("does not affect a placement that neither selects the node nor uses its address", () => {
    const nodes = [
      ...buildNodes({ ip: "192.0.2.1", labels: { [MASTER]: "" } }),
      buildNode("w", { labels: {}, ip: "192.0.2.2" }),
    ];
    const change = {
      name: "w",
      node: buildNode("w", { ...notReady, labels: {}, ip: "192.0.2.2" }),
      hasLabelChange: true,
    };
    expect(isAffectedByNode(addComputedStatus(buildPlacement(), { nodes }), "", change)).toBe(false);
  });

  it("affects every placement whose status it alters", async () => {
    const labels = fc.dictionary(fc.constantFrom("etcd", "here", MASTER, ETCD_LABEL), fc.constant("true"), {
      maxKeys: 2,
    });
    const health = fc.constantFrom({ Ready: "True" }, { Ready: "True" }, { Ready: "False" });
    const options = fc.option(fc.record({ labels, health, addressed: fc.boolean() }), { nil: undefined });
    const specs = fc.constantFrom(
      {},
      { nodeSelectors: [], storageMode: "hostPath" },
      { statefulSet: "etcd", storageMode: "hostPath" },
    );
    const property = fc.property(
      specs,
      fc.array(options, { minLength: 6, maxLength: 6 }),
      fc.nat(5),
      options,
      (spec, nodeOptions, i, next) => {
        const buildHost = (optionList: typeof nodeOptions) => ({
          nodes: optionList.flatMap((option, nodeIndex) =>
            option
              ? [buildNode(`n${nodeIndex}`, { ...option, ip: option.addressed ? `192.0.2.${nodeIndex}` : undefined })]
              : [],
          ),
          set: buildStatefulSet(1, { nodeSelector: { here: "true" } }),
          pods: buildPodsOnNodes("n0"),
        });
        const before = addComputedStatus(buildPlacement(spec as object), buildHost(nodeOptions));
        const after = buildHost(nodeOptions.map((option, nodeIndex) => (nodeIndex === i ? next : option)));
        const hasLabelChange =
          !nodeOptions[i] || !next || JSON.stringify(nodeOptions[i].labels) !== JSON.stringify(next.labels);
        const change = {
          name: `n${i}`,
          node: after.nodes.find(({ metadata }) => metadata.name === `n${i}`),
          hasLabelChange,
        };
        if (!isAffectedByNode(before, "", change)) expect(addComputedStatus(before, after)).toEqual(before);
      },
    );
    await fc.assert(property, { seed: 6, numRuns: 600 });
  });
});
