import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { applyRbac, readPlaneManifests } from "../../infra/deploy/planes/rbac.ts";
import { secrets } from "../../shared/api/builtin.ts";
import { clusters, isReady } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { clusterRoleBindings } from "../../shared/api/rbac.ts";
import * as support from "../support/index.ts";
import { startMockEks } from "../support/mock-eks.ts";
import { type MockSts, startMockSts } from "../support/mock-sts.ts";

const EXTERNAL_ID = "0b9f6c1e-5a57-4f0e-9d53-6f1f2f0c7a11";
const PLANE_ROLE = "arn:aws:iam::111122223333:role/plane";
const MEMBER_ROLE = "arn:aws:iam::111122223333:role/member";

let fleet: support.SandboxFleet;
let sts: MockSts;

beforeAll(async () => {
  [fleet, sts] = await Promise.all([support.startFleet({ members: 1, join: false }), startMockSts()]);
});

afterAll(async () => {
  sts?.close();
  await fleet?.stop();
});

test("run reaches a control plane and a member on EKS with IAM roles, and with no aws command", async () => {
  const { plane, members, servers } = fleet;
  const [member] = members;
  const [planeEks, memberEks] = await Promise.all([plane, member].map((server) => startMockEks(servers, server, sts)));
  onTestFinished(() => [planeEks, memberEks].forEach((eks) => void eks.close()));
  const executeCommand = (...args: string[]) =>
    support.executeFlotilla([...args, "--kubeconfig", plane.kubeconfig, "--cluster-kubeconfig", memberEks.kubeconfig], {
      env: memberEks.adminEnv,
    });

  expect(await executeCommand("join", "east", "--role-arn", MEMBER_ROLE)).toMatchObject({
    stdout: "Cluster east joined\n",
  });
  expect(await executeCommand("join", "east")).toMatchObject({ stdout: "Cluster east unchanged\n" });
  const { data } = await plane.kube.get(secrets, { namespace: "karmada-cluster", name: "east" });
  expect(Object.keys(data).sort()).toEqual(["caBundle", "clusterName", "roleArn"]);

  await applyRbac(plane.kube, await readPlaneManifests(plane.kube), { roleArn: PLANE_ROLE });
  sts.trustPolicies.set(PLANE_ROLE, (externalId) => externalId === EXTERNAL_ID).set(MEMBER_ROLE, () => true);
  const startProcess = () => {
    const roleFlags = ["--role-arn", PLANE_ROLE, "--external-id", EXTERNAL_ID];
    const command = support.spawnFlotilla(
      [
        "run",
        "--kubeconfig",
        planeEks.kubeconfig,
        ...roleFlags,
        "--cluster-status-update-frequency=300ms",
        "--cluster-success-threshold=0s",
      ],
      {
        env: { AWS_ENDPOINT_URL_STS: sts.url, PATH: "" },
      },
    );
    onTestFinished(() => void command.stop());
    return command;
  };
  const readCluster = () => plane.kube.get(clusters, { name: "east" });
  const firstProcess = startProcess();
  await support.waitForAssertion(async () =>
    expect(getCondition(await readCluster(), "Ready").message).toContain("accepts other external IDs"),
  );
  expect(memberEks.userNames.size).toBe(0);
  await firstProcess.stop();

  sts.trustPolicies.set(MEMBER_ROLE, (externalId) => externalId === EXTERNAL_ID);
  startProcess();
  await support.waitUntil(async () => isReady(await readCluster()));
  const deployment = await support.createObject(plane.kube, support.buildDeployment("web"));
  await support.createObject(plane.kube, support.buildPolicy("web"));
  await support.waitUntil(() => support.readObject(member.kube, deployment));
  expect([...planeEks.userNames, ...memberEks.userNames]).toEqual([
    "arn:aws:sts::111122223333:assumed-role/plane/flotilla",
    "arn:aws:sts::111122223333:assumed-role/member/flotilla",
  ]);

  expect(await executeCommand("unjoin", "east")).toMatchObject({ code: 0 });
  expect(JSON.stringify(await member.kube.list(clusterRoleBindings))).not.toContain("assumed-role");
});
