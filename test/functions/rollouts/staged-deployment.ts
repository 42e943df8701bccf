/** The Deployment `web` at the image `v1` on the members `a` and `b`, with the RolloutPolicy `careful`. */

import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { buildNamespacedObject } from "../../support/objects.ts";
import { completeRollout, createHarnessWithDeployment, WEB, WEB_BINDING } from "../support/fixtures.ts";
import type { Harness } from "../support/harness.ts";

export const CAREFUL = { namespace: "default", name: "careful" };
export const resourceSelectors = [{ apiVersion: "apps/v1", kind: "Deployment" }];
export const canary = { name: "canary", clusterAffinity: { clusterNames: ["a"] } };
export const gated = { stages: [canary, { name: "rest", requireApproval: true }] };

export const getMemberObject = (harness, name) => harness.getMember(name).get(deployments, WEB);
export const listImages = (harness) =>
  [...harness.members.keys()]
    .map((name) => getMemberObject(harness, name)?.spec.template.spec.containers[0].image)
    .join(" ");
export const getReason = ({ plane }) => getCondition(plane.get(resourceBindings, WEB_BINDING), "RolledOut")?.reason;
export const getRolloutStatus = ({ plane }) => plane.list(workloadRollouts)[0]?.status;
export const describeState = (harness) => `${getReason(harness)}: ${listImages(harness)}`;
export const buildImagePatch = (image) => ({ spec: { template: { spec: { containers: [{ name: "web", image }] } } } });
export const buildRolloutPolicy = (spec) =>
  buildNamespacedObject(rolloutPolicies.apiVersion, "RolloutPolicy", CAREFUL.name, {
    spec: { resourceSelectors, ...spec },
  });

export async function reportHealthy(harness, ...names) {
  for (const name of names) completeRollout(harness, name);
  await harness.runFor(5000);
}

export async function applyPatch(harness, type, name, patch) {
  harness.plane.patch(type, name, patch);
  await harness.runFor(5000);
}

export const setImage = (harness, image) => applyPatch(harness, deployments, WEB, buildImagePatch(image));
export const sendCommand = (harness, spec) => applyPatch(harness, workloadRollouts, WEB_BINDING, { spec });

const healthyHarnesses = new Map<boolean, Harness>();

/** Before the policy is created. */
export async function startHealthy(cachesObjects: boolean): Promise<Harness> {
  if (!healthyHarnesses.has(cachesObjects)) {
    const harness = await createHarnessWithDeployment({ deploymentChanges: buildImagePatch("v1"), cachesObjects });
    await reportHealthy(harness, "a", "b");
    healthyHarnesses.set(cachesObjects, harness);
  }
  return healthyHarnesses.get(cachesObjects).clone();
}

export async function startStaged(cachesObjects: boolean, spec: object): Promise<Harness> {
  const harness = await startHealthy(cachesObjects);
  harness.plane.create(buildRolloutPolicy(spec));
  await harness.runFor(5000);
  return harness;
}

/** `a` is Healthy at `v2`, which is revision 2. */
export async function startAwaitingApproval(cachesObjects: boolean): Promise<Harness> {
  const harness = await startStaged(cachesObjects, gated);
  await setImage(harness, "v2");
  await reportHealthy(harness, "a");
  return harness;
}
