import { toMerged } from "es-toolkit";
import { expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { overridePolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicyTypes } from "../../../shared/api/rollout-policies.ts";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { clusterWorkloadRevisions, workloadRevisions } from "../../../shared/api/workload-revision.ts";
import { clusterWorkloadRollouts, workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { isSkippedApi } from "../../../shared/domain/matching/skipped.ts";
import { listEventReasons, WEB } from "../../functions/support/fixtures.ts";
import { buildCluster, buildDeployment, buildNamespacedObject, buildPolicy } from "../../support/objects.ts";
import { runOffline } from "../offline.ts";
import {
  buildImagePatch,
  buildRolloutPolicy,
  CANARY,
  createAwaitingHarness,
  createStagedHarness,
  runCommand,
  setImage,
} from "./fixtures.ts";

const readJson = async (harness, args, options?) =>
  JSON.parse((await runCommand(harness, [...args, "-o", "json"], options)).stdout);

async function listIssues(harness, options?) {
  const { controlPlanes } = await readJson(harness, ["status"], options);
  return controlPlanes[0].attention
    .filter(({ concern }) => concern !== "NotServed")
    .map(({ concern, message }) => `${concern}: ${message}`);
}

it("shows a waiting and a failed rollout in status, and each cluster's stage in explain", async () => {
  const harness = await createAwaitingHarness();
  expect(await listIssues(harness)).toEqual(["AwaitingApproval: Revision 2, in stage rest, waits for approval"]);
  const { stdout } = await runCommand(harness, ["explain", "deploy/web"]);
  expect(stdout).toMatch(/canary +Passed +a +2 +Healthy +- +-\nrest +AwaitingApproval +b +1 +Healthy +approval/);

  await setImage(harness, "v3");
  expect((await readJson(harness, ["explain", "deploy/web"])).rollout.stages).toMatchObject([
    { state: "Progressing", clusters: [{ name: "a", revision: 3, waitsFor: "health", until: expect.any(String) }] },
    { state: "Pending", clusters: [{ name: "b", revision: 1, waitsFor: "stage canary" }] },
  ]);
  await harness.runFor(601_000);
  expect(await listIssues(harness)).toContainEqual(expect.stringMatching(/^RolledBack: Revision 3/));
});

it.each([403, 404])("reports from the binding if the rollout kinds answer %i", async (statusCode) => {
  const harness = await createAwaitingHarness();
  const options = {
    getStatusCode: ({ path }) => (/rolloutpolicies|workloadrollouts/.test(path) ? statusCode : undefined),
  };
  expect(await listIssues(harness, options)).toEqual([expect.stringMatching(/^AwaitingApproval/)]);
  expect((await readJson(harness, ["explain", "deploy/web"], options)).waitsFor).toEqual([
    expect.stringMatching(/^AwaitingApproval/),
  ]);
  expect((await readJson(harness, ["plan"], options)).workloads).toHaveLength(1);
});

it("plans stages only for a change of content or overrides", async () => {
  const harness = await createStagedHarness();
  const manifest = buildDeployment("web", buildImagePatch("v1"));
  const resourceSelectors = [{ apiVersion: "apps/v1", kind: "Deployment" }];
  const overrideRules = [{ overriders: { imageOverrider: [{ component: "Tag", operator: "replace", value: "v2" }] } }];
  const countRollouts = async (object) =>
    (await readJson(harness, ["plan", "-f", "-"], { input: JSON.stringify(object) })).rollouts?.length;
  // The server's default.
  harness.plane.patch(deployments, WEB, { spec: { revisionHistoryLimit: 10 } });
  expect(await countRollouts(toMerged(manifest, { spec: { replicas: 9 } }))).toBeUndefined();
  expect(await countRollouts(toMerged(manifest, buildImagePatch("v2")))).toBe(1);
  const spec = { resourceSelectors, overrideRules };
  expect(
    await countRollouts(buildNamespacedObject(overridePolicies.apiVersion, "OverridePolicy", "tag", { spec })),
  ).toBe(1);

  const lastApplied = JSON.stringify(toMerged(manifest, { spec: { revisionHistoryLimit: 10 } }));
  harness.plane.patch(deployments, WEB, {
    metadata: { annotations: { "kubectl.kubernetes.io/last-applied-configuration": lastApplied } },
  });
  expect(await countRollouts(manifest)).toBe(1);
});

it("plans stages from files, and rejects a misspelt field", async () => {
  const objects = [...["a", "b", "c"].map((name) => buildCluster(name)), buildPolicy("web"), buildDeployment("web")];
  const stages = [
    { ...CANARY, soakDuration: "5m" },
    { name: "empty", clusterAffinity: { clusterNames: ["z"] }, requireApproval: true },
    { name: "rest", maxConcurrency: "50%" },
  ];
  const { stdout, stderr } = await runOffline(["plan"], [...objects, buildRolloutPolicy({ stages })]);
  expect(stderr.match(/the stage .* matches no cluster/g)).toEqual(["the stage empty matches no cluster"]);
  expect(stdout).toMatch(/careful +canary +a +soaks for 5m\n +rest +b, c +after approval, 1 at a time\n/);
  const misspelt = buildRolloutPolicy({ stages: [{ name: "all", requiresApproval: true }] });
  expect(await runOffline(["plan"], [...objects, misspelt])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean "requireApproval"'),
  });
});

const labelSelector = { matchExpressions: [{ key: "tier", operator: "Equals", values: ["web"] }] };

it.each([
  ["an unknown field", { stages: [{ name: "all", requiresApproval: true }] }, "InvalidPolicy"],
  [
    "an invalid selector",
    { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment", labelSelector }] },
    "InvalidPolicy",
  ],
  ["stages that fail the schema", { stages: "all" }, "Malformed"],
  ["selectors that fail the schema", { resourceSelectors: "all" }, "Malformed"],
])("reports a policy with %s, which blocks its workload's edits", async (_label, changes, eventReason) => {
  const harness = await createStagedHarness(buildRolloutPolicy(changes));
  await setImage(harness, "v2");
  for (const name of ["a", "b"])
    expect(harness.getMember(name).get(deployments, WEB)).toMatchObject(buildImagePatch("v1"));
  expect(await listIssues(harness)).toEqual([
    expect.stringMatching(/^Paused: .*invalid policy/),
    expect.stringMatching(/^Invalid: spec\./),
  ]);
  expect(listEventReasons(harness)).toContainEqual(expect.stringContaining(eventReason));
});

it.each([
  ...rolloutPolicyTypes,
  workloadRollouts,
  clusterWorkloadRollouts,
  workloadRevisions,
  clusterWorkloadRevisions,
])("never propagates a $kind", (type) => {
  expect(isSkippedApi(type, defaultSettings)).toBe(true);
});
