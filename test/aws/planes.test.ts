import { readFileSync } from "node:fs";
import { CreateSecretCommand, GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { SINGLE_TENANT_POLICY } from "../../infra/control-planes/address-ranges.ts";
import { createTenantClient, parseTenantAccess } from "../../infra/control-planes/tenant-kubeconfig.ts";
import { findBinaries } from "../../infra/sandbox/binaries/index.ts";
import { launchFleet } from "../../infra/sandbox/fleet.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { leases, namespaces, secrets } from "../../shared/api/builtin.ts";
import { heartbeatLease } from "../../shared/api/heartbeat.ts";
import { propagationPolicies } from "../../shared/api/policies.ts";
import { clusterRoleBindings, clusterRoles } from "../../shared/api/rbac.ts";
import * as support from "../support/index.ts";
import { startMockEks } from "../support/mock-eks.ts";
import { type MockSts, startMockSts } from "../support/mock-sts.ts";
import { type Emulator, startEmulator } from "./support/emulator.ts";
import { buildAwsEnvironment } from "./support/lambdas.ts";
import { packageStack } from "./support/packaged-stack.ts";

// The tests run in order, and each continues from the state of the one before.

const ROLE_ARN = "arn:aws:iam::111122223333:role/plane";
const SecretId = "flotilla/prod/planes/payments";

const directory = createTemporaryDirectory("flotilla-planes-");
let emulator: Emulator;
let fleet: support.SandboxFleet;
let sts: MockSts;
let eks: Awaited<ReturnType<typeof startMockEks>>;
let relay: support.RunningCommand;
let operatorClient: SecretsManagerClient;

const executePlanes = (...args: string[]) =>
  support.executeFlotilla(["planes", ...args], { env: { AWS_ENDPOINT_URL: emulator.moto.endpoint, ...eks.adminEnv } });
const addPlane = (name: string, kubeconfig: string, ...flags: string[]) =>
  executePlanes("add", name, "--kubeconfig", kubeconfig, ...flags);
const listPlanes = async () => JSON.parse((await executePlanes("list", "-o", "json")).stdout);

async function readSecretValue(request = {}, client = operatorClient) {
  return JSON.parse((await client.send(new GetSecretValueCommand({ SecretId, ...request }))).SecretString);
}

const connectWithSecret = ({ kubeconfig }) =>
  createTenantClient(parseTenantAccess(kubeconfig, "secret", SINGLE_TENANT_POLICY), SINGLE_TENANT_POLICY);

beforeAll(async () => {
  sts = await startMockSts();
  const env = { AWS_ENDPOINT_URL_STS: sts.url };
  [emulator, fleet] = await Promise.all([
    packageStack(directory.path).then((stack) => startEmulator(stack, { env })),
    findBinaries({ withControllerManager: true }).then((binaries) =>
      launchFleet(binaries, { members: 1, join: false }),
    ),
  ]);
  const keyFlags = { "service-account-private-key-file": fleet.servers.getFilePath("service-accounts.key") };
  await fleet.servers.startControllers(fleet.members[0], ["serviceaccount-token"], keyFlags);
  eks = await startMockEks(fleet.servers, fleet.members[0], sts);
  operatorClient = new SecretsManagerClient({ endpoint: emulator.moto.endpoint });
  vi.stubEnv("AWS_ENDPOINT_URL_STS", sts.url);
});

afterAll(async () => {
  await relay?.stop();
  eks?.close();
  await Promise.all([emulator?.stop(), fleet?.stop()]);
  sts?.close();
  directory.remove();
});

test("add converts a secret of release 0.1.0, and names the cause while no relay serves it", async () => {
  const { plane, members } = fleet;
  const kubeconfig = readFileSync(plane.kubeconfig, "utf8");
  const SecretString = JSON.stringify({ kubeconfig, settings: { schedulerName: "custom" } });
  await operatorClient.send(new CreateSecretCommand({ Name: SecretId, SecretString }));
  const [otherName, otherServer, otherStage] = await Promise.all([
    addPlane("billing", plane.kubeconfig),
    addPlane("payments", members[0].kubeconfig),
    addPlane("payments", plane.kubeconfig, "--stage", "test"),
  ]);
  expect(otherName).toMatchObject({ code: 2, stderr: expect.stringContaining("already added as payments") });
  expect(otherServer).toMatchObject({ code: 2, stderr: expect.stringContaining("name of another control plane") });
  expect(otherStage).toMatchObject({ code: 1, stderr: expect.stringContaining("npm run deploy") });
  expect(await members[0].kube.get(namespaces, { name: "karmada-system" })).toBeUndefined();

  const { code, stderr } = await addPlane("payments", plane.kubeconfig, "--timeout", "100ms");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/no relay renews .* 127.0.0.1 is not public/)]);
  expect((await readSecretValue()).settings).toEqual({ schedulerName: "custom" });
  expect(await listPlanes()).toMatchObject([{ name: "payments", status: "NotServed", server: plane.server }]);
});

test("add waits for the relay and a function, and a rerun stores nothing", async () => {
  const { kube, kubeconfig } = fleet.plane;
  relay = emulator.startRelay(["--reload-period=300ms"]);
  const storedValue = await readSecretValue();
  expect((await addPlane("payments", kubeconfig)).stdout).toContain("payments unchanged, and served");
  expect(await readSecretValue()).toEqual(storedValue);
  expect(await kube.list(propagationPolicies)).toEqual([]);
  expect(await listPlanes()).toMatchObject([{ status: "Served" }]);
});

test("the relay can write only its Lease, and cannot read the functions' token", async () => {
  const relayValue = await readSecretValue();
  const relayKube = connectWithSecret(relayValue);
  for (const { metadata } of await fleet.plane.kube.list(namespaces)) {
    const path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
    const { status } = await relayKube.request({ method: "POST", path, body: { spec: { namespace: metadata.name } } });
    const writeRules = status.resourceRules.filter(
      ({ verbs, resources }) =>
        verbs.some((verb) => !["get", "list", "watch"].includes(verb)) && !resources[0].startsWith("selfsubject"),
    );
    const leaseRule = { resources: ["leases"], resourceNames: [heartbeatLease.name] };
    expect(writeRules).toMatchObject(metadata.name === heartbeatLease.namespace ? [leaseRule] : []);
  }
  const otherLease = support.buildObject(leases.apiVersion, leases.kind, {
    ...heartbeatLease,
    name: "flotilla-eviction",
  });
  await expect(relayKube.create(leases, otherLease)).rejects.toMatchObject({ status: 403 });
  expect((await relayKube.list(secrets)).filter(({ data }) => data)).toEqual([]);

  const { AWS_ACCESS_KEY_ID: accessKeyId } = buildAwsEnvironment("", "RelayRole");
  const credentials = { accessKeyId, secretAccessKey: "testing" };
  const relayClient = new SecretsManagerClient({ endpoint: emulator.iamProxy.endpoint, credentials });
  expect(emulator.iamProxy.denied).toEqual([]);
  expect(await readSecretValue({}, relayClient)).toEqual(relayValue);
  const otherVersions = [
    { VersionId: relayValue.functionsVersionId },
    { VersionStage: "FLOTILLA_FUNCTIONS" },
    { VersionStage: "AWSPREVIOUS" },
  ];
  for (const request of otherVersions)
    await expect(readSecretValue(request, relayClient)).rejects.toMatchObject({ name: "AccessDeniedException" });
});

test("--rotate revokes the earlier tokens, and keeps the settings and the operator's kinds", async () => {
  const { kube, kubeconfig } = fleet.plane;
  const rule = { apiGroups: ["example.com"], resources: ["widgets"], verbs: ["get"] };
  await support.updateObject(kube, clusterRoles, { name: "flotilla-read-templates" }, ({ rules }) => rules.push(rule));
  const listTokenSecretNames = async () => (await kube.list(secrets)).map(({ metadata }) => metadata.name);
  const earlierNames = await listTokenSecretNames();
  const { stdout } = await addPlane(
    "payments",
    kubeconfig,
    "--rotate",
    "--resource-eviction-rate=2",
    "--host-namespace=default",
    "--host-kubeconfig",
    eks.kubeconfig,
  );
  expect(stdout).toContain("payments updated, and served");
  expect(new Set([...earlierNames, ...(await listTokenSecretNames())]).size).toBe(4);
  expect(await listTokenSecretNames()).toHaveLength(2);
  expect((await readSecretValue()).settings).toEqual({
    schedulerName: "custom",
    resourceEvictionRate: "2",
    hostNamespace: "default",
  });
  expect((await kube.get(clusterRoles, { name: "flotilla-read-templates" })).rules).toContainEqual(rule);
});

test("remove stops the relay, add restores the plane, and another plane does not inherit its external ID", async () => {
  const { plane } = fleet;
  const [{ externalId }] = await listPlanes();
  const storedValue = await readSecretValue();
  expect(await executePlanes("remove", "payments")).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("confirm"),
  });
  expect((await plane.kube.get(leases, heartbeatLease)).spec.holderIdentity).toBe("");
  expect(await listPlanes()).toMatchObject([{ status: "Removed" }]);
  expect((await addPlane("payments", plane.kubeconfig)).stdout).toContain(
    `restored, and served\nExternal ID for IAM roles: ${externalId}`,
  );
  expect(await readSecretValue()).toEqual(storedValue);

  await executePlanes("remove", "payments");
  expect((await addPlane("payments", eks.kubeconfig)).stderr).toContain("--replace");
  // The new external ID is known only once the relay has sent it.
  sts.trustPolicies.set(ROLE_ARN, (id) => id === sts.requests[0].ExternalId);
  const { stdout } = await addPlane("payments", eks.kubeconfig, "--replace", "--role-arn", ROLE_ARN);
  expect(stdout).toContain(`added, and served\nExternal ID for IAM roles: ${sts.requests[0].ExternalId}\n`);
  expect(stdout).not.toContain(externalId);
});

test("the relay and the functions reach a control plane on EKS, each as its own session of the role", async () => {
  expect(JSON.stringify(await readSecretValue())).not.toMatch(/token|exec/);
  expect([...eks.userNames].map((name) => name.split("/").at(-1))).toEqual(["flotilla-relay", "flotilla"]);
});

test("a server that limits requested tokens to 24 hours gets one that does not expire", async () => {
  const { stdout, stderr } = await addPlane("payments", eks.kubeconfig, "--no-role-arn");
  expect([stdout, stderr]).toEqual([
    expect.stringContaining("updated, and served"),
    expect.stringContaining("the relay can read"),
  ]);
  const [, claims] = (await readSecretValue()).kubeconfig.users[0].user.token.split(".");
  expect(JSON.parse(Buffer.from(claims, "base64url").toString())).not.toHaveProperty("exp");
  expect(JSON.stringify(await fleet.members[0].kube.list(clusterRoleBindings))).not.toContain("assumed-role");
});
