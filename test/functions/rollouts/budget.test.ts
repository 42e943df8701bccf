import { expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { buildDeployment, buildNamespacedObject, buildPolicy } from "../../support/objects.ts";
import { completeRollout, createHarnessWithDeployment, WEB } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";

const MEMBER_NAMES = ["a", "b", "c"];
const EDIT = { spec: { template: { spec: { containers: [{ name: "web", image: "v2" }] } } } };

/** The control plane's writes for one edit, with a stage for each member if `isStaged`. */
async function countEditWrites(cachesObjects: boolean, isStaged: boolean): Promise<number> {
  const harness = new Harness({ cachesObjects });
  const { plane } = harness;
  for (const name of MEMBER_NAMES) harness.addMember(name);
  plane.create(buildPolicy("web"));
  plane.create(buildDeployment("web"));
  async function completeMemberRollouts(): Promise<void> {
    await harness.runFor(5000);
    for (const name of MEMBER_NAMES) {
      completeRollout(harness, name);
      await harness.runFor(5000);
    }
  }
  await completeMemberRollouts();
  const stages = MEMBER_NAMES.map((name) => ({ name, clusterAffinity: { clusterNames: [name] } }));
  const spec = { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }], stages };
  if (isStaged) plane.create(buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, "web", { spec }));
  await harness.runFor(5000);
  harness.requests.length = 0;
  plane.patch(deployments, WEB, EDIT);
  await completeMemberRollouts();
  expect(plane.get(deployments, WEB).status.observedGeneration).toBe(2);
  return harness.writes.filter(({ server }) => server === "plane").length;
}

it.each([
  ["on Lambda", false],
  ["under run", true],
])("three stages take at most twice the writes of an unstaged edit %s", async (_label, cachesObjects) => {
  const unstagedCount = await countEditWrites(cachesObjects, false);
  expect(await countEditWrites(cachesObjects, true)).toBeLessThanOrEqual(2 * unstagedCount);
});

it("a plane with no rollout policy gets no request for a rollout kind, even from a cold Lambda", async () => {
  const harness = (await createHarnessWithDeployment()).clone();
  harness.plane.patch(deployments, WEB, EDIT);
  await harness.runFor(5000);
  expect(harness.getMember("a").get(deployments, WEB)).toMatchObject(EDIT);
  expect(harness.requests.filter(({ path }) => /rollout|revisions/.test(path))).toEqual([]);
});
