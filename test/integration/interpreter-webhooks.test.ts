import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { formatKubeconfig } from "../../infra/sandbox/servers.ts";
import { RECLAIM_POLICY } from "../../shared/api/keys.ts";
import { works } from "../../shared/api/work.ts";
import { isRetained } from "../../shared/domain/bindings/work-state.ts";
import {
  buildConfigMap,
  buildDeployment,
  buildNamespacedObject,
  buildObject,
  buildPolicy,
  createObject,
  deleteObject,
  deployments,
  editObject,
  executeFlotilla,
  RBAC_API_VERSION,
  type RunningCommand,
  readObject,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";
import { buildWebhookConfiguration, startInterpreterWebhook } from "../support/interpreter-webhook.ts";
import { buildPlacementSpec } from "../support/placements.ts";
import { buildCustomization } from "../support/pools.ts";
import { applyShippedRbac, createToken } from "../support/shipped-rbac.ts";

let fleet: SandboxFleet;
let runProcess: RunningCommand;

const web = buildDeployment("web");
const runCommand = (kubeconfig: string, ...args: string[]) => executeFlotilla([...args, "--kubeconfig", kubeconfig]);

/** A user who may read and write Karmada's kinds, except for the interpreter configurations. */
async function createRestrictedKubeconfig(): Promise<string> {
  const { plane, servers } = fleet;
  const metadata = { name: "restricted" };
  const apiGroups = ["apps", "cluster.karmada.io", "policy.karmada.io", "work.karmada.io"];
  for (const object of [
    buildNamespacedObject("v1", "ServiceAccount", metadata.name),
    buildObject(RBAC_API_VERSION, "ClusterRole", metadata, { rules: [{ apiGroups, resources: ["*"], verbs: ["*"] }] }),
    buildObject(RBAC_API_VERSION, "ClusterRoleBinding", metadata, {
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", ...metadata },
      subjects: [{ kind: "ServiceAccount", namespace: "default", ...metadata }],
    }),
  ])
    await createObject(plane.kube, object);
  const kubeconfig = servers.getFilePath("restricted.kubeconfig");
  writeFileSync(
    kubeconfig,
    formatKubeconfig({ ...plane, token: await createToken(plane.kube, metadata.name, "default") }),
  );
  return kubeconfig;
}

beforeAll(async () => {
  fleet = await startFleet({ members: 2 });
  const kubeconfig = await applyShippedRbac(fleet);
  runProcess = spawnFlotilla(["run", "--kubeconfig", kubeconfig, "--allowed-interpreter-cidrs", "127.0.0.1/32"]);
  for (const object of [web, buildPolicy("web", { spec: buildPlacementSpec("member1") })])
    await createObject(fleet.plane.kube, object);
});

afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

test("`run` calls a webhook in an allowed range, and `explain` names it", async () => {
  using server = await startInterpreterWebhook(() => ({ healthy: false }));
  const { kube, kubeconfig } = fleet.plane;
  const configuration = buildWebhookConfiguration("Deployment", ["InterpretHealth"], {
    clientConfig: server.clientConfig,
  });
  await createObject(kube, configuration);
  await waitUntil(() => server.requests.length > 0);
  await waitForAssertion(async () => {
    const { stdout } = await runCommand(kubeconfig, "explain", "deploy/web");
    expect(stdout).toContain("health: interpreter webhook rules/hook.example.com");
    expect(stdout).toMatch(/Health: +member1: Unhealthy/);
  });
  await deleteObject(kube, configuration);
});

test("`prune` keeps an object that a script names, even for a user who may not read the script", async () => {
  const { kube, kubeconfig } = fleet.plane;
  const member = fleet.getMember("member1").kube;
  const data = buildConfigMap("data");
  data.metadata.annotations = { [RECLAIM_POLICY]: "Retain" };
  const resourceSelectors = [{ apiVersion: "v1", kind: "ConfigMap", name: "data" }];
  const policy = buildPolicy("data", { spec: { resourceSelectors, ...buildPlacementSpec("member1") } });
  for (const object of [data, policy]) await createObject(kube, object);
  await waitUntil(() => readObject(member, data));
  await editObject(kube, policy, ({ spec }) => void Object.assign(spec, buildPlacementSpec("member2")));
  await waitUntil(async () => (await kube.list(works)).some(isRetained));

  const dependencyInterpretation = `function GetDependencies() return {{apiVersion = "v1", kind = "ConfigMap", name = "data"}} end`;
  const customization = await createObject(kube, buildCustomization({ dependencyInterpretation }, deployments));
  const restrictedKubeconfig = await createRestrictedKubeconfig();
  const readHealthOrigin = async () =>
    JSON.parse((await runCommand(restrictedKubeconfig, "explain", "deploy/web", "-o", "json")).stdout).rules.health
      .type;
  await waitUntil(async () => (await readHealthOrigin()) === "unknown");
  const pruneData = (file: string) => runCommand(file, "prune", "configmap/data", "--cluster", "member1", "--yes");
  expect(await Promise.all([kubeconfig, restrictedKubeconfig].map(pruneData))).toMatchObject([
    { code: 1, stderr: expect.stringContaining("Deployment default/web") },
    { code: 1, stderr: expect.stringContaining("may be used by Deployment default/web") },
  ]);

  await deleteObject(kube, customization);
  await waitUntil(async () => (await readHealthOrigin()) === "built-in");
  expect(await pruneData(restrictedKubeconfig)).toMatchObject({ code: 0 });
  await waitUntil(async () => (await readObject(member, data)) === undefined);
});
