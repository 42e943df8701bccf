import { describe, expect, it } from "vitest";
import { clusters } from "../../../shared/api/cluster.ts";
import { clusterPropagationPolicies } from "../../../shared/api/policies.ts";
import { clusterRolloutPolicies, rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { clusterWorkloadRevisions } from "../../../shared/api/workload-revision.ts";
import { clusterWorkloadRollouts, workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { buildDeployment, buildNamespacedObject, buildObject, buildPolicy } from "../../support/objects.ts";
import { WEB } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";
import { memberTypes } from "../support/served-types.ts";
import {
  applyPatch,
  buildImagePatch,
  buildRolloutPolicy,
  CAREFUL,
  canary,
  describeState,
  gated,
  listImages,
  reportHealthy,
  resourceSelectors,
  setImage,
  startHealthy,
} from "./staged-deployment.ts";

const buildClusterPolicy = ({ apiVersion, kind }, spec) => buildObject(apiVersion, kind, { name: "all" }, { spec });

function createHarness(cachesObjects: boolean, names = ["a", "b"]): Harness {
  const harness = new Harness({ cachesObjects });
  for (const name of names) harness.addMember(name);
  return harness;
}

describe.each([
  ["on Lambda", false],
  ["under run", true],
])("rollout policies %s", (_host, cachesObjects) => {
  it("follow a ClusterRolloutPolicy once the namespace's own is deleted", async () => {
    const harness = await startHealthy(cachesObjects);
    harness.plane.create(buildClusterPolicy(clusterRolloutPolicies, { resourceSelectors, stages: [canary] }));
    harness.plane.create(buildRolloutPolicy(gated));
    await harness.runFor(5000);
    await setImage(harness, "v2");
    await reportHealthy(harness, "a");
    expect(describeState(harness)).toBe("AwaitingApproval: v2 v1");
    harness.plane.delete(rolloutPolicies, CAREFUL);
    await harness.runFor(5000);
    expect(describeState(harness)).toBe("Progressing: v2 v2");
  });

  it("assign clusters to stages by their current labels", async () => {
    const harness = createHarness(cachesObjects, ["a", "b", "c", "d", "e"]);
    const setRegion = (name, region) => harness.plane.patch(clusters, { name }, { metadata: { labels: { region } } });
    for (const name of ["b", "c", "d"]) setRegion(name, "eu");
    harness.plane.create(buildPolicy("web"));
    harness.plane.create(buildDeployment("web", buildImagePatch("v1")));
    await harness.runFor(5000);
    await reportHealthy(harness, ...harness.members.keys());
    const clusterAffinity = { labelSelector: { matchLabels: { region: "eu" } } };
    harness.plane.create(
      buildRolloutPolicy({ stages: [canary, { name: "eu", clusterAffinity, maxConcurrency: "50%" }] }),
    );
    await harness.runFor(5000);
    await setImage(harness, "v2");
    await reportHealthy(harness, "a");
    expect(listImages(harness)).toBe("v2 v2 v1 v1 v1");
    setRegion("e", "eu");
    await harness.runFor(5000);
    expect(listImages(harness)).toBe("v2 v2 v2 v1 v1");
  });

  it.each([
    ["ClusterRole", { rules: [] }],
    ["Service", { spec: { ports: [{ port: 80 }] } }],
    ["CronJob", { spec: { schedule: "@daily", jobTemplate: { spec: { template: { spec: { containers: [] } } } } } }],
  ])("stage a %s, roll it back, and delete its rollout with it", async (kind, fields) => {
    const harness = createHarness(cachesObjects);
    const type = memberTypes.find((candidate) => candidate.kind === kind);
    const name = type.namespaced ? WEB : { name: WEB.name };
    const rolloutType = type.namespaced ? workloadRollouts : clusterWorkloadRollouts;
    const selection = { resourceSelectors: [{ apiVersion: type.apiVersion, kind, name: WEB.name }] };
    const listVersions = () =>
      [...harness.members.values()].map((member) => member.get(type, name)?.metadata.labels.version).join(" ");
    harness.plane.create(buildClusterPolicy(clusterPropagationPolicies, selection));
    harness.plane.create(buildObject(type.apiVersion, kind, { ...name, labels: { version: "v1" } }, fields));
    await harness.runFor(5000);
    harness.plane.create(buildClusterPolicy(clusterRolloutPolicies, { ...selection, ...gated }));
    await harness.runFor(5000);
    await applyPatch(harness, type, name, { metadata: { labels: { version: "v2" } } });
    await harness.runFor(15_000);
    const [{ metadata, status }] = harness.plane.list(rolloutType);
    expect([status.phase, listVersions()]).toEqual(["AwaitingApproval", "v2 v1"]);
    await applyPatch(harness, rolloutType, metadata, { spec: { abortedRevision: 2 } });
    expect(listVersions()).toBe("v1 v1");
    harness.plane.delete(type, name);
    await harness.runFor(60_000);
    expect([rolloutType, clusterWorkloadRevisions].flatMap((stored) => harness.plane.list(stored))).toEqual([]);
  });

  it("stage a StatefulSet on the health of its updated pods", async () => {
    const harness = createHarness(cachesObjects);
    const type = memberTypes.find(({ kind }) => kind === "StatefulSet");
    const selection = { resourceSelectors: [{ apiVersion: type.apiVersion, kind: type.kind }] };
    const listSetImages = () =>
      [...harness.members.values()].map((member) => member.get(type, WEB)?.spec.template.spec.containers[0].image);
    async function reportUpdatedReplicas(updatedReplicas: number) {
      const member = harness.getMember("a");
      const observedGeneration = member.get(type, WEB).metadata.generation;
      const counts = { replicas: 2, readyReplicas: 2, availableReplicas: 2, updatedReplicas };
      member.patch(type, WEB, { status: { observedGeneration, ...counts } });
      await harness.runFor(5000);
    }
    harness.plane.create(buildPolicy("web", { spec: selection }));
    const spec = { ...buildImagePatch("v1").spec, replicas: 2 };
    harness.plane.create(buildNamespacedObject(type.apiVersion, type.kind, WEB.name, { spec }));
    await harness.runFor(5000);
    harness.plane.create(buildRolloutPolicy({ ...selection, stages: [canary] }));
    await harness.runFor(5000);
    await applyPatch(harness, type, WEB, buildImagePatch("v2"));
    await reportUpdatedReplicas(1);
    expect(listSetImages()).toEqual(["v2", "v1"]);
    await reportUpdatedReplicas(2);
    expect(listSetImages()).toEqual(["v2", "v2"]);
  });
});
