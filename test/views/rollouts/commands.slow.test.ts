import { expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { secrets } from "../../../shared/api/builtin.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { injectConcurrentWrite, WEB, WEB_BINDING } from "../../functions/support/fixtures.ts";
import { buildNamespacedObject, buildPolicy } from "../../support/objects.ts";
import {
  buildImagePatch,
  buildRolloutPolicy,
  createAwaitingHarness,
  createStagedHarness,
  reportHealthy,
  runCommand,
  setImage,
} from "./fixtures.ts";

const getRollout = ({ plane }) => plane.get(workloadRollouts, WEB_BINDING);

async function runVerb(harness, verb: string, ...flags: string[]) {
  const result = await runCommand(harness, ["rollout", verb, "deployment/web", ...flags]);
  await harness.runFor(2000);
  return result;
}

it("aborts, retries and promotes, and rejects a verb that does not apply", async () => {
  const harness = await createAwaitingHarness();
  const steps = [
    [["retry"], 1, "has not failed", "AwaitingApproval"],
    [["approve", "--revision", "1"], 1, "is not the current one, which is 2", "AwaitingApproval"],
    [["abort"], 0, "aborted revision 2", "RolledBack"],
    [["status"], 1, "was aborted, and is rolled back", "RolledBack"],
    [["promote"], 1, "retry it first", "RolledBack"],
    [["retry"], 0, "retried revision 2", "Progressing"],
    [["approve"], 1, "waits for no approval", "Progressing"],
    [["promote"], 0, "promoted revision 3", "Complete"],
    [["abort"], 1, "is complete", "Complete"],
  ];
  for (const [args, expectedCode, expectedText, expectedPhase] of steps) {
    const { code, stdout, stderr } = await runVerb(harness, ...args);
    expect([args, code, stdout + stderr, getRollout(harness).status.phase]).toEqual([
      args,
      expectedCode,
      expect.stringContaining(expectedText),
      expectedPhase,
    ]);
  }
});

it("rejects the promotion of a revision that was aborted after its deadline", async () => {
  const harness = await createStagedHarness();
  await setImage(harness, "v2");
  await harness.runFor(601_000);
  expect(await runVerb(harness, "abort")).toMatchObject({ code: 0, stderr: expect.stringContaining("already failed") });
  expect(await runVerb(harness, "promote")).toMatchObject({ code: 1, stderr: expect.stringContaining("retry it") });
});

it("names `flotilla install` if WorkloadRollouts are not served", async () => {
  const getStatusCode = ({ path }) => (path.includes("workloadrollouts") ? 404 : undefined);
  const harness = await createStagedHarness();
  expect(await runCommand(harness, ["rollout", "status", "deploy/web", "-w"], { getStatusCode })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("flotilla install"),
  });
});

it("serves an approver who may only list and patch WorkloadRollouts", async () => {
  const harness = await createAwaitingHarness();
  const getStatusCode = ({ method, path }) => {
    const isDiscovery = /^\/(api|apis|api\/v1|apis\/[^/]+\/[^/]+)$/.test(path);
    return isDiscovery || path.includes(method === "PATCH" ? "/workloadrollouts/" : "/workloadrollouts?")
      ? undefined
      : 403;
  };
  const runAsApprover = (verb) => runCommand(harness, ["rollout", verb, "deploy/web"], { getStatusCode });
  expect(await runAsApprover("status")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("waits for approval"),
  });
  expect(await runAsApprover("approve")).toMatchObject({ code: 0, stderr: "" });
  expect(getRollout(harness).spec).toEqual({ approvedRevisions: { rest: 2 } });
});

it.each([{ stage: "later" }, { revision: { number: 3 } }])(
  "does not approve after the concurrent change %j",
  async (status) => {
    const harness = await createAwaitingHarness();
    injectConcurrentWrite(harness.plane, "workloadrollouts", () =>
      harness.plane.patch(workloadRollouts, WEB_BINDING, { status }),
    );
    expect((await runCommand(harness, ["rollout", "approve", "deploy/web"])).code).toBe(1);
    expect(getRollout(harness).spec).toBeUndefined();
  },
);

it("undoes an edit, keeps the replica count, and names the annotations that it removes", async () => {
  const harness = await createStagedHarness();
  expect((await runVerb(harness, "undo")).stderr).toContain("no earlier revision has completed");
  const annotations = { owner: "shop", "flotilla.dev/reclaim-policy": "Retain" };
  harness.plane.patch(deployments, WEB, { metadata: { annotations }, spec: { replicas: 7 } });
  await setImage(harness, "v2");
  await reportHealthy(harness, "a");
  expect((await runVerb(harness, "history")).stdout).toMatch(/^-.*image: v1\n\+.*image: v2/m);
  expect(await runVerb(harness, "undo", "--to-revision", "9")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("revision 9 is not in the history; --to-revision accepts 1"),
  });

  expect(await runVerb(harness, "undo")).toMatchObject({ code: 0, stderr: expect.stringMatching(/lacks: owner\n$/) });
  const template = harness.plane.get(deployments, WEB);
  expect(template).toMatchObject(buildImagePatch("v1"));
  expect([template.spec.replicas, template.metadata.annotations["flotilla.dev/reclaim-policy"]]).toEqual([7, "Retain"]);
  expect(getRollout(harness).status).toMatchObject({ phase: "Complete", revision: { number: 3 } });
});

it("does not choose a revision to undo while an edit is unprocessed", async () => {
  const harness = await createAwaitingHarness();
  harness.plane.patch(deployments, WEB, buildImagePatch("v3"));
  expect((await runVerb(harness, "undo")).stderr).toContain("has an edit that is not a revision yet");
});

it("shows which keys of a Secret changed, and none of its data", async () => {
  const resourceSelectors = [{ apiVersion: "v1", kind: "Secret" }];
  const harness = await createStagedHarness(buildRolloutPolicy({ resourceSelectors }));
  const buildContent = (password) => ({ metadata: { annotations: { original: password } }, data: { password } });
  const passwords = [btoa("first-password"), btoa("second-password")];
  harness.plane.create(buildPolicy("secrets", { spec: { resourceSelectors } }));
  harness.plane.create(buildNamespacedObject("v1", "Secret", "web", { data: { password: passwords[0] } }));
  await harness.runFor(2000);
  harness.plane.patch(secrets, WEB, buildContent(passwords[1]));
  await harness.runFor(2000);
  for (const flags of [[], ["-o", "json"]]) {
    const { stdout } = await runCommand(harness, ["rollout", "history", "secret/web", ...flags]);
    expect(stdout).toMatch(/\+ +password: .?\(hidden/);
    for (const password of passwords) expect(stdout).not.toContain(password);
  }
});
