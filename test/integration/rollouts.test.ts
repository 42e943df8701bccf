import { afterAll, beforeAll, expect, test } from "vitest";
import { resourceBindings } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { rolloutPolicies } from "../../shared/api/rollout-policies.ts";
import { isReadyForKubectl } from "../domain/interpreters/readiness-oracles.ts";
import {
  buildConfigMap,
  buildDeployment,
  buildNamespacedName,
  buildNamespacedObject,
  buildPolicy,
  configMaps,
  createObject,
  deployments,
  executeFlotilla,
  type RunningCommand,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  updateObject,
  waitForAssertion,
  waitForUsableClusters,
} from "../support/index.ts";

const WEB = buildNamespacedName("web");
const WEB_BINDING = buildNamespacedName("web-deployment");

let fleet: SandboxFleet;
let runProcess: RunningCommand;

const buildContainers = (version: string) => [
  { name: "web", image: `web:${version}`, envFrom: [{ configMapRef: { name: `config-${version}` } }] },
];

/** As Kustomize does, each release has a ConfigMap of its own. */
async function applyRelease(version: string): Promise<void> {
  await createObject(fleet.plane.kube, buildConfigMap(`config-${version}`, { version }));
  await updateObject(fleet.plane.kube, deployments, WEB, ({ spec }) => {
    spec.template.spec.containers = buildContainers(version);
  });
}

async function runRolloutCommand(command: string): Promise<void> {
  const args = ["rollout", command, "deployment/web", "-n", WEB.namespace, "--kubeconfig", fleet.plane.kubeconfig];
  const { code, stderr } = await executeFlotilla(args);
  expect(code, stderr).toBe(0);
}

/** The image tag, and in brackets the versions of the ConfigMaps. */
async function readMemberState({ kube }): Promise<string> {
  const image = (await kube.get(deployments, WEB))?.spec.template.spec.containers[0].image ?? "web:none";
  const versions = (await kube.list(configMaps, { namespace: WEB.namespace })).flatMap(
    ({ data }) => data?.version ?? [],
  );
  return `${image.slice("web:".length)}[${versions}]`;
}

const readBinding = () => fleet.plane.kube.get(resourceBindings, WEB_BINDING);

const waitForState = (expected: string) =>
  waitForAssertion(async () => {
    const memberStates = await Promise.all(fleet.members.map(readMemberState));
    expect(`${getCondition(await readBinding(), "RolledOut")?.reason}: ${memberStates.join(" ")}`).toBe(expected);
  });

const isTemplateReady = async () => isReadyForKubectl(await fleet.plane.kube.get(deployments, WEB));

beforeAll(async () => {
  fleet = await startFleet({ members: 3 });
  runProcess = spawnFlotilla(["run", `--kubeconfig=${fleet.plane.kubeconfig}`, "--resource-eviction-rate=100"]);
  await waitForUsableClusters(fleet.plane.kube);
});
afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

test("an application passes a staged release, and a failover and a rollback in the next one", async () => {
  const { kube } = fleet.plane;
  const clusterAffinities = ["member2", "member3"].map((name) => ({
    affinityName: name,
    clusterNames: ["member1", name],
  }));
  const spreadConstraints = [{ spreadByField: "cluster", minGroups: 2, maxGroups: 2 }];
  const stages = [
    { name: "canary", clusterAffinity: { clusterNames: ["member1"] } },
    { name: "rest", requireApproval: true },
  ];
  const resourceSelectors = [{ apiVersion: "apps/v1", kind: "Deployment" }];
  await createObject(
    kube,
    buildPolicy("web", { spec: { propagateDeps: true, placement: { clusterAffinities, spreadConstraints } } }),
  );
  await createObject(kube, buildConfigMap("config-v1", { version: "v1" }));
  await createObject(
    kube,
    buildDeployment("web", { spec: { template: { spec: { containers: buildContainers("v1") } } } }),
  );
  await waitForAssertion(async () => expect(await isTemplateReady()).toBe(true));
  const { apiVersion, kind } = rolloutPolicies;
  await createObject(kube, buildNamespacedObject(apiVersion, kind, "careful", { spec: { resourceSelectors, stages } }));
  await waitForState("Complete: v1[v1] v1[v1] none[]");

  await applyRelease("v2");
  await waitForState("AwaitingApproval: v2[v1,v2] v1[v1,v2] none[]");
  expect(await isTemplateReady()).toBe(false);
  await runRolloutCommand("approve");
  await waitForState("Complete: v2[v2] v2[v2] none[]");
  await waitForAssertion(async () => expect(await isTemplateReady()).toBe(true));

  await applyRelease("v3");
  await waitForState("AwaitingApproval: v3[v2,v3] v2[v2,v3] none[]");
  await updateObject(kube, clusters, { name: "member2" }, ({ spec }) => {
    spec.taints = [{ key: "maintenance", effect: "NoExecute" }];
  });
  await waitForState("AwaitingApproval: v3[v2,v3] none[] v2[v2,v3]");
  await runRolloutCommand("abort");
  await waitForState("RolledBack: v2[v2,v3] none[] v2[v2,v3]");
  expect(await isTemplateReady()).toBe(false);
});

test("the commands report the rollback, undo it, and plan no stages for the server's defaults", async () => {
  const runCommand = (args: string[], manifest?: object) =>
    executeFlotilla([...args, "--kubeconfig", fleet.plane.kubeconfig], { input: JSON.stringify(manifest) });
  const watchRollout = () => runCommand(["rollout", "status", "deployment/web", "-w"]);
  expect(await watchRollout()).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/rest +RolledBack +member3 +2/),
  });
  await runRolloutCommand("undo");
  expect(await watchRollout()).toMatchObject({ code: 0, stdout: expect.stringContaining("Revision 4 is complete") });

  const countPlannedRollouts = async (version: string) => {
    const manifest = buildDeployment("web", { spec: { template: { spec: { containers: buildContainers(version) } } } });
    return JSON.parse((await runCommand(["plan", "-f", "-", "-o", "json"], manifest)).stdout).rollouts?.length;
  };
  expect(await Promise.all(["v2", "v4"].map(countPlannedRollouts))).toEqual([undefined, 1]);
});
