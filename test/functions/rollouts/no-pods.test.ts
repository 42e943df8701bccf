import { describe, expect, it } from "vitest";
import { buildNamespacedObject, buildPolicy } from "../../support/objects.ts";
import { WEB } from "../support/fixtures.ts";
import { HOSTS } from "../support/pool-harness.ts";
import { ApplicationHarness, buildPodPatch, buildRolloutPolicy, CANARY } from "./application-harness.ts";
import { getRolloutStatus } from "./staged-deployment.ts";

const daemonSets = { apiVersion: "apps/v1", kind: "DaemonSet", plural: "daemonsets", namespaced: true };

describe.each(HOSTS)("a workload without pods under $host", ({ cachesObjects }) => {
  it("keeps maxConcurrency for the scale-up", async () => {
    const harness = await new ApplicationHarness({ cachesObjects }).deploy({
      stages: [{ name: "all", maxConcurrency: 1 }],
    });
    await harness.setReplicas(0);
    await harness.setImage("broken");
    expect([harness.state, getRolloutStatus(harness).wait.reason]).toEqual(["Progressing: broken v1 -", "NoPods"]);
    await harness.setReplicas(2);
    expect(harness.state).toBe("Progressing: broken v1 -");
    await harness.setImage("v2");
    expect(harness.state).toBe("Complete: v2 v2 -");
  });

  it("does not pass as a DaemonSet that selects no node", async () => {
    const harness = new ApplicationHarness({ cachesObjects });
    for (const name of ["a", "b", "c"]) harness.addMember(name);
    const resourceSelectors = [{ apiVersion: "apps/v1", kind: "DaemonSet" }];
    const placement = { clusterAffinity: { clusterNames: ["a", "b"] } };
    const getImages = () =>
      harness.formatMembers(daemonSets, WEB, ({ spec }) => spec.template.spec.containers[0].image);
    const reportPodCount = (count: number) =>
      harness.applyChange(() => {
        const member = harness.getMember("a");
        const observedGeneration = member.get(daemonSets, WEB).metadata.generation;
        const counts = { desiredNumberScheduled: count, updatedNumberScheduled: count, numberAvailable: count };
        member.patch(daemonSets, WEB, { status: { observedGeneration, ...counts } });
      });
    harness.plane.create(buildPolicy("web", { spec: { resourceSelectors, placement } }));
    await harness.applyChange(() =>
      harness.plane.create(buildNamespacedObject("apps/v1", "DaemonSet", "web", buildPodPatch("v1"))),
    );
    await harness.applyChange(() => harness.plane.create(buildRolloutPolicy({ resourceSelectors, stages: [CANARY] })));
    await harness.patchObject(daemonSets, WEB, buildPodPatch("v2"));
    await reportPodCount(0);
    expect([getImages(), getRolloutStatus(harness).wait.reason]).toEqual(["v2 v1 -", "NoPods"]);
    await reportPodCount(1);
    expect(getImages()).toBe("v2 v2 -");
  });
});
