import { afterAll, beforeAll, expect, test } from "vitest";
import { readDocuments } from "../../infra/input/documents.ts";
import { leases } from "../../shared/api/builtin.ts";
import { getHeartbeatIssue, heartbeatLease } from "../../shared/api/heartbeat.ts";
import { workloadRevisions } from "../../shared/api/workload-revision.ts";
import { workloadRollouts } from "../../shared/api/workload-rollout.ts";
import {
  buildDeployment,
  buildNamespacedName,
  buildPolicy,
  createObject,
  deployments,
  RBAC_API_VERSION,
  type RunningCommand,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  updateObject,
  waitForAssertion,
} from "../support/index.ts";
import { applyShippedRbac } from "../support/shipped-rbac.ts";

const [WEB, WEB_ROLLOUT, UNSTAGED] = ["web", "web-deployment", "unstaged"].map((name) => buildNamespacedName(name));
const APPROVER = "system:serviceaccount:default:approver";
const RELAY = "system:serviceaccount:karmada-system:flotilla-relay";

let fleet: SandboxFleet;
let runProcess: RunningCommand;
let kubeconfig: string;

const startRun = () => spawnFlotilla(["run", "--kubeconfig", kubeconfig]);
const readImage = async (name) =>
  (await fleet.members[0].kube.get(deployments, name))?.spec.template.spec.containers[0].image;
const setImage = (name, image: string) =>
  updateObject(fleet.plane.kube, deployments, name, ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], { image }),
  );
const waitForPhase = (phase: string, number: number) =>
  waitForAssertion(async () =>
    expect((await fleet.plane.kube.get(workloadRollouts, WEB_ROLLOUT))?.status).toMatchObject({
      phase,
      revision: { number },
    }),
  );
const approveRevision = (number: number) =>
  updateObject(fleet.plane.kube, workloadRollouts, WEB_ROLLOUT, (rollout) =>
    Object.assign(rollout, { spec: { approvedRevisions: { all: number } } }),
  );

beforeAll(async () => {
  fleet = await startFleet({ members: 1 });
  kubeconfig = await applyShippedRbac(fleet);
  for (const { value } of await readDocuments(["docs/examples/rollout-approver.yaml"]))
    await createObject(fleet.plane.kube, value);
  runProcess = startRun();
});

afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

test.each([
  [APPROVER, "patch", workloadRollouts, true],
  [APPROVER, "patch", deployments, false],
  [APPROVER, "get", workloadRevisions, false],
  [RELAY, "watch", workloadRollouts, true],
  [RELAY, "get", workloadRevisions, false],
])("%s may %s only what it needs (%#)", async (user, verb, { apiVersion, plural: resource }, isAllowed) => {
  const resourceAttributes = { namespace: "default", verb, group: apiVersion.split("/")[0], resource };
  const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
  await waitForAssertion(async () => {
    const body = { spec: { user, resourceAttributes } };
    expect((await fleet.plane.kube.request({ method: "POST", path, body })).status.allowed).toBe(isAllowed);
  });
});

test("the shipped role completes a rollout; one without its kinds holds it, and delivers other workloads", async () => {
  const { kube } = fleet.plane;
  await createObject(kube, {
    apiVersion: workloadRollouts.apiVersion,
    kind: "RolloutPolicy",
    metadata: WEB,
    spec: {
      resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment", name: WEB.name }],
      stages: [{ name: "all", requireApproval: true }],
    },
  });
  for (const { name } of [WEB, UNSTAGED])
    for (const object of [buildPolicy(name), buildDeployment(name)]) await createObject(kube, object);
  await waitForPhase("AwaitingApproval", 1);
  await approveRevision(1);
  await waitForPhase("Complete", 1);
  const stableImage = await readImage(WEB);

  await runProcess.stop();
  const clusterRoles = await kube.resolve({ apiVersion: RBAC_API_VERSION, kind: "ClusterRole" });
  for (const name of ["flotilla-observe", "flotilla-reconcile"]) {
    await updateObject(kube, clusterRoles, { name }, (role) => {
      role.rules = role.rules.filter(({ apiGroups }) => !apiGroups.includes("flotilla.dev"));
    });
  }
  for (const name of [WEB, UNSTAGED]) await setImage(name, "edited");
  runProcess = startRun();
  await waitForAssertion(async () => {
    expect(runProcess.output).toMatch(/render-work.*forbidden|forbidden.*render-work/);
    expect(await readImage(UNSTAGED)).toBe("edited");
    expect(getHeartbeatIssue(await kube.get(leases, heartbeatLease), Date.now())).toBeUndefined();
  });
  expect(await readImage(WEB)).toBe(stableImage);
});
