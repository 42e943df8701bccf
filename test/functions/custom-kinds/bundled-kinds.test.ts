import { describe, expect, it } from "vitest";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { secrets } from "../../../shared/api/builtin.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import { buildObject, buildPolicy } from "../../support/objects.ts";
import { buildPlacementSpec, buildWeightedPlacement } from "../../support/placements.ts";
import { WEB } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";
import { HOSTS, RUN_HOST } from "../support/pool-harness.ts";

const rollouts = { apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", plural: "rollouts", namespaced: true };
const cloneSets = { apiVersion: "apps.kruise.io/v1alpha1", kind: "CloneSet", plural: "clonesets", namespaced: true };
const LOGIN = { ...WEB, name: "login" };
const container = { name: "web", envFrom: [{ secretRef: { name: "login" } }], resources: { requests: { cpu: "1m" } } };
const template = { spec: { containers: [container] } };

async function createHarness({ cachesObjects }, type, policySpec: object, spec = {}) {
  const { apiVersion, kind, plural } = type;
  const harness = new Harness({ cachesObjects });
  const apiEnablements = [{ groupVersion: apiVersion, resources: [{ name: plural, kind }] }];
  const members = ["a", "b"].map((name) => harness.addMember(name, { status: { apiEnablements } }));
  for (const server of [harness.plane, ...members]) server.types.push(type);
  harness.plane.create(buildObject("v1", "Secret", LOGIN));
  harness.plane.create(buildPolicy(WEB.name, { spec: { resourceSelectors: [{ apiVersion, kind }], ...policySpec } }));
  harness.plane.create(buildObject(apiVersion, kind, WEB, { spec: { replicas: 6, template, ...spec } }));
  await harness.runFor(3000);
  return harness;
}

const listReplicas = (harness: Harness, type) =>
  ["a", "b"].map((name) => harness.getMember(name).get(type, WEB)?.spec.replicas);

async function reportPhase(harness: Harness, clusterName: string, phase: string) {
  const member = harness.getMember(clusterName);
  const { metadata, spec } = member.get(rollouts, WEB);
  const availableReplicas = phase === "Healthy" ? spec.replicas : 0;
  member.patch(rollouts, WEB, {
    status: { observedGeneration: String(metadata.generation), phase, availableReplicas },
  });
  await harness.runFor(3000);
}

describe.for(HOSTS)("under $host", (host) => {
  it("a Rollout is divided with its Secret, summed, and scaled to zero", async () => {
    const policySpec = { propagateDeps: true, placement: buildWeightedPlacement({ a: 2, b: 1 }) };
    const harness = await createHarness(host, rollouts, policySpec);
    expect(listReplicas(harness, rollouts)).toEqual([4, 2]);
    expect(harness.getMember("b").get(secrets, LOGIN)).toBeDefined();
    await reportPhase(harness, "a", "Healthy");
    await reportPhase(harness, "b", "Progressing");
    const getStatus = () => harness.plane.get(rollouts, WEB).status;
    expect(getStatus()).toEqual({ observedGeneration: "1", phase: "Progressing", availableReplicas: 4 });
    harness.plane.patch(rollouts, WEB, { spec: { replicas: 0 } });
    await harness.runFor(10_000);
    expect(listReplicas(harness, rollouts)).toEqual([undefined, undefined]);
    expect(getStatus()).toMatchObject({ observedGeneration: "2", availableReplicas: 0 });
    expect(harness.failures).toEqual([]);
  });
});

it("a Rollout leaves a cluster once its replacement is Healthy", async () => {
  const harness = await createHarness(RUN_HOST, rollouts, buildPlacementSpec("a"));
  await reportPhase(harness, "a", "Healthy");
  harness.plane.patch(propagationPolicies, WEB, { spec: buildPlacementSpec("b") });
  await harness.runFor(3000);
  await reportPhase(harness, "b", "Degraded");
  expect(listReplicas(harness, rollouts)).toEqual([6, 6]);
  await reportPhase(harness, "b", "Healthy");
  expect(listReplicas(harness, rollouts)).toEqual([undefined, 6]);
});

it("a CloneSet's replicas stay with their volumes", async () => {
  const placement = buildWeightedPlacement({ a: 2, b: 1 });
  const harness = await createHarness(RUN_HOST, cloneSets, { placement }, { volumeClaimTemplates: [{}] });
  harness.plane.patch(propagationPolicies, WEB, { spec: { placement: buildWeightedPlacement({ a: 1, b: 2 }) } });
  await harness.runFor(3000);
  expect(listReplicas(harness, cloneSets)).toEqual([4, 4]);
  const binding = harness.plane.get(resourceBindings, { ...WEB, name: "web-cloneset" });
  expect(getCondition(binding, "Moving")?.reason).toBe("ReplicasHoldData");
});
