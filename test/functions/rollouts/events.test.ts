import { uniqBy } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { handler } from "../../../docs/examples/approve-rollout.ts";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { ApiError } from "../../../shared/kube/transport/errors.ts";
import { buildNamespacedObject } from "../../support/objects.ts";
import {
  completeRollout,
  createHarnessWithDeployment,
  setReadyCondition,
  WEB,
  WEB_BINDING,
} from "../support/fixtures.ts";

const stages = [
  { name: "empty", clusterAffinity: { clusterNames: ["absent"] } },
  { name: "canary", clusterAffinity: { clusterNames: ["a"] } },
  { name: "rest", requireApproval: true },
];
const buildImagePatch = (image) => ({ spec: { template: { spec: { containers: [{ name: "web", image }] } } } });
const listImages = (harness) =>
  ["a", "b"].map((name) => harness.getMember(name).get(deployments, WEB).spec.template.spec.containers[0].image);
const listRolloutEvents = ({ events }) =>
  uniqBy(
    events.filter((event) => event["detail-type"].startsWith("Rollout")),
    ({ detail }) => detail.id,
  );
const findEvent = ({ events }, type) => events.findLast((event) => event["detail-type"] === type);

async function patchObject(harness, type, name, patch) {
  harness.plane.patch(type, name, patch);
  await harness.runFor(5000);
}

async function reportHealthy(harness, ...names) {
  for (const name of names) completeRollout(harness, name);
  await harness.runFor(5000);
}

async function startAdopted(options = {}) {
  const harness = await createHarnessWithDeployment({ deploymentChanges: buildImagePatch("v1"), ...options });
  await reportHealthy(harness, "a", "b");
  const spec = { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }], stages };
  harness.plane.create(buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, "staged", { spec }));
  await harness.runFor(5000);
  return harness;
}

async function startAwaitingApproval(options = {}) {
  const harness = await startAdopted(options);
  await patchObject(harness, deployments, WEB, buildImagePatch("v2"));
  await reportHealthy(harness, "a");
  return harness;
}

describe.each([
  ["on Lambda", {}],
  ["under run", { cachesObjects: true }],
])("rollout events %s", (_label, options) => {
  it("announce each step of a rollout, and nothing for the adopted revision", async () => {
    const harness = await startAwaitingApproval(options);
    await patchObject(harness, workloadRollouts, WEB_BINDING, { spec: { approvedRevisions: { rest: 2 } } });
    await reportHealthy(harness, "b");
    const events = listRolloutEvents(harness);
    expect(events.map(({ "detail-type": type, detail }) => [type, detail.revision, detail.stage])).toEqual([
      ["Rollout Started", 2, undefined],
      ["Rollout Stage Passed", 2, "canary"],
      ["Rollout Awaiting Approval", 2, "rest"],
      ["Rollout Stage Passed", 2, "rest"],
      ["Rollout Completed", 2, undefined],
    ]);
    const { detail } = events[2];
    expect(detail).toMatchObject({
      subject: { kind: "Deployment", ...WEB },
      rollout: { kind: "WorkloadRollout", ...WEB_BINDING },
    });
    expect(findEvent(harness, "Problem Resolved").detail.resolves).toEqual([detail.id]);
  });

  it("repeat only a failure at a resync, and resolve it when the template is reverted", async () => {
    const harness = await startAwaitingApproval(options);
    await patchObject(harness, workloadRollouts, WEB_BINDING, { spec: { abortedRevision: 2 } });
    const { detail } = findEvent(harness, "Rollout Failed");
    expect(detail).toMatchObject({ reason: "Aborted", stage: "rest", rolledBack: true });
    harness.events.length = 0;
    harness.relay.resync();
    await harness.runFor(5000);
    expect(listRolloutEvents(harness).map((event) => event.detail.id)).toEqual([detail.id]);
    await patchObject(harness, deployments, WEB, buildImagePatch("v1"));
    expect(findEvent(harness, "Rollout Completed").detail).toMatchObject({ reason: "Reverted", resolves: [detail.id] });
  });
});

describe("with a role that forbids the rollout kinds", () => {
  function forbidRolloutKinds({ plane }) {
    plane.beforeRequest = ({ method, path }) => {
      if (path.startsWith("/apis/flotilla.dev/v1alpha1/")) throw new ApiError(`${method} ${path}`, 403);
    };
  }

  it("an unstaged workload is delivered, and no task fails", async () => {
    const harness = await createHarnessWithDeployment();
    forbidRolloutKinds(harness);
    // The functions list the policies only if the relay has not seen that there are none.
    const spec = { resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap" }], stages };
    harness.plane.create(buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, "other", { spec }));
    await patchObject(harness, deployments, WEB, buildImagePatch("v2"));
    setReadyCondition(harness, "a", "False");
    await harness.runFor(1000);
    expect(listImages(harness)).toEqual(["v2", "v2"]);
    expect(harness.failures.filter(({ functionName }) => functionName === "render-work")).toEqual([]);
  });

  it("a staged workload's edit reaches no cluster", async () => {
    const harness = (await startAdopted()).clone();
    forbidRolloutKinds(harness);
    await patchObject(harness, deployments, WEB, buildImagePatch("v2"));
    expect(listImages(harness)).toEqual(["v1", "v1"]);
  });
});

describe("the approval example", () => {
  /** Returns the handler's writes. `signal` is the response of `SIGNAL_URL`. */
  async function runHandler(harness, event, signal: Response) {
    const environment = {
      CONTROL_PLANE: "default",
      KUBE_SERVER: "https://plane.invalid",
      KUBE_TOKEN: "token",
      SIGNAL_URL: "https://signal.invalid/errors",
    };
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    vi.spyOn(globalThis, "fetch").mockImplementation(async (url, { method = "GET", body, headers }) => {
      if (url.href === `${environment.SIGNAL_URL}?namespace=default&name=web`) return signal;
      expect([url.origin, headers.authorization]).toEqual([environment.KUBE_SERVER, "Bearer token"]);
      const request = {
        method,
        path: url.pathname,
        body: body && JSON.parse(body),
        contentType: headers["content-type"],
      };
      return new Response(await harness.plane.kube.connection.readText(request));
    });
    harness.requests.length = 0;
    await handler(event);
    const { writes } = harness;
    await harness.runFor(5000);
    return writes;
  }

  it.each([
    ["approves", 0.001, ["v2", "v2"]],
    ["aborts", 0.2, ["v1", "v1"]],
  ])("%s with one write at an error rate of %d, and ignores a duplicate", async (_verb, errorRate, expectedImages) => {
    const harness = await startAwaitingApproval();
    const event = findEvent(harness, "Rollout Awaiting Approval");
    expect(await runHandler(harness, event, Response.json({ errorRate }))).toHaveLength(1);
    expect(listImages(harness)).toEqual(expectedImages);
    expect(await runHandler(harness, event, Response.json({ errorRate: 1 }))).toEqual([]);
  });

  it("leaves the stage waiting if the signal fails, or the event is of another plane or revision", async () => {
    const harness = await startAwaitingApproval();
    const event = findEvent(harness, "Rollout Awaiting Approval");
    await expect(runHandler(harness, event, new Response(null, { status: 503 }))).rejects.toThrow("503");
    for (const changes of [{ controlPlane: "other" }, { revision: 1 }]) {
      const otherEvent = { ...event, detail: { ...event.detail, ...changes } };
      expect(await runHandler(harness, otherEvent, Response.json({ errorRate: 0 }))).toEqual([]);
    }
    expect(listImages(harness)).toEqual(["v2", "v1"]);
  });
});
