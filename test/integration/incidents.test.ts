import { writeFileSync } from "node:fs";
import { uniq, uniqBy } from "es-toolkit";
import { afterAll, beforeAll, expect, it } from "vitest";
import { IncidentTable } from "../../docs/examples/incident-table.ts";
import { readDocuments } from "../../infra/input/documents.ts";
import { formatKubeconfig } from "../../infra/sandbox/servers.ts";
import { leases } from "../../shared/api/builtin.ts";
import { etcdPlacements } from "../../shared/api/etcd-placement.ts";
import { overridePolicies, propagationPolicies } from "../../shared/api/policies.ts";
import { rolloutPolicies } from "../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../shared/api/workload-rollout.ts";
import { getCloudEventType } from "../../shared/outcomes/contract.ts";
import { isBadState, outcomeSchemas, parseCloudEvent } from "../../shared/outcomes/index.ts";
import { buildPlacement as buildEtcdPlacement } from "../domain/etcd/objects.ts";
import { startPostServer } from "../outcomes/receiver.ts";
import {
  buildDeployment,
  buildNamespacedName,
  buildNamespacedObject,
  buildPolicy,
  createObject,
  deployments,
  type RunningCommand,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";
import { buildPlacementSpec } from "../support/placements.ts";
import { createToken } from "../support/shipped-rbac.ts";

const SETTINGS = {
  clusterStatusUpdateFrequency: "300ms",
  clusterFailureThreshold: "1s",
  clusterSuccessThreshold: "300ms",
  workloadUnhealthyThreshold: "1s",
  hostNamespace: "karmada-system",
};

let fleet: SandboxFleet;
let webhook: Awaited<ReturnType<typeof startPostServer>>;
let runProcess: RunningCommand;
let eventsProcess: RunningCommand;

function writeConfig(...names: string[]) {
  const controlPlanes = names.map((name) => ({ name, kubeconfig: fleet.servers.getFilePath("flotilla.kubeconfig") }));
  writeFileSync(fleet.servers.getFilePath("planes.json"), JSON.stringify({ settings: SETTINGS, controlPlanes }));
}
const startCommand = (...args: string[]) =>
  spawnFlotilla([...args, `--config=${fleet.servers.getFilePath("planes.json")}`]);
const startRun = () =>
  startCommand("run", `--webhook=${webhook.url}`, "--reload-period=200ms", "--allow-loopback-members");

/** Retries `assertEvents` until it passes for the events of both the webhook and `flotilla events`. */
const waitForEvents = (assertEvents) =>
  waitForAssertion(() => {
    assertEvents(webhook.requests.map(({ body }) => parseCloudEvent(body)));
    assertEvents(eventsProcess.stdout.split("\n").slice(0, -1).map(parseCloudEvent));
  });

/** `expected` has entries such as `workload.unhealthy web`. The events are applied twice, in reverse order. */
const waitForIncidents = (expected: string[], { isSubset = false } = {}) =>
  waitForEvents((events) => {
    const table = new IncidentTable();
    for (const event of [...events, ...events].reverse()) table.applyEvent(event);
    const openIncidents = table.listOpenIncidents().map(formatEvent);
    expect(openIncidents.sort(), runProcess.stderr).toEqual(
      isSubset ? expect.arrayContaining(expected) : expected.toSorted(),
    );
    if (expected.length > 0) return;
    const resolvedIds = new Set(events.flatMap(({ data }) => data.resolves ?? []));
    expect(events.filter((event) => isBadState(event) && !resolvedIds.has(event.id))).toEqual([]);
  });

const formatEvent = ({ type, data }) => `${type.slice("dev.flotilla.".length, -".v1".length)} ${data.subject.name}`;
const editPolicy = (name: string, spec: object) =>
  updateObject(fleet.plane.kube, propagationPolicies, buildPolicy(name).metadata, (live) =>
    Object.assign(live.spec, spec),
  );
const deleteDeployment = (name: string) => fleet.plane.kube.delete(deployments, buildDeployment(name));
const waitForEvent = (expected: string) =>
  waitForEvents((events) => expect(events.map(formatEvent)).toContain(expected));

async function createWorkload(name: string, clusterName = "member1") {
  await createObject(fleet.plane.kube, buildPolicy(name, { spec: buildPlacementSpec(clusterName) }));
  await createObject(fleet.plane.kube, buildDeployment(name));
}

beforeAll(async () => {
  [fleet, webhook] = await Promise.all([startFleet({ members: 2 }), startPostServer()]);
  const { kube } = fleet.plane;
  const files = ["control-plane", "templates", "host"].map((name) => `infra/kubernetes/rbac/${name}.yaml`);
  const objects = (await readDocuments(files)).map(({ value }) => value);
  for (const object of uniqBy(objects, ({ kind, metadata }) => `${kind} ${metadata.name}`))
    await createObject(kube, object);
  const token = await createToken(kube, "flotilla");
  writeFileSync(fleet.servers.getFilePath("flotilla.kubeconfig"), formatKubeconfig({ ...fleet.plane, token }));
  writeConfig("main");
  eventsProcess = startCommand("events", "-o", "json");
  await waitUntil(() => eventsProcess.stderr.includes("following"));
  runProcess = startRun();
  for (const { name } of fleet.members) await waitForEvent(`cluster.ready ${name}`);
  await waitUntil(async () => {
    const { items } = await kube.request({ method: "GET", path: "/apis/cluster.karmada.io/v1alpha1/clusters" });
    return items.every(({ spec, status }) => !spec.taints?.length && status.apiEnablements);
  });
});

afterAll(async () => {
  await Promise.all([runProcess?.stop(), eventsProcess?.stop()]);
  webhook?.close();
  await fleet?.stop();
});

it("announces a start-up, an update and a deletion with no bad state and no record", async () => {
  const { kube } = fleet.plane;
  const { metadata } = buildDeployment("web");
  const waitForGeneration = async () => {
    const { generation } = (await kube.get(deployments, metadata)).metadata;
    await waitForEvents((events) => expect(events.map(({ data }) => data.generation)).toContain(generation));
  };
  await fleet.getMember("member1").setHealthy(metadata, false);
  await createWorkload("web");
  await waitUntil(async () => (await kube.get(deployments, metadata)).status.unavailableReplicas === 2);
  await fleet.getMember("member1").setHealthy(metadata, true);
  await waitForGeneration();
  await updateObject(kube, deployments, metadata, ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], { image: "v2" }),
  );
  await waitForGeneration();
  await deleteDeployment("web");
  await waitForEvents((events) =>
    expect(
      uniqBy(events, ({ id }) => id)
        .filter(({ data }) => data.subject.name === "web")
        .map(formatEvent),
    ).toEqual(["scheduled", "ready", "ready", "deleted"].map((type) => `workload.${type} web`)),
  );
  expect(await kube.list(leases, { labelSelector: "flotilla.dev/incidents" })).toEqual([]);
});

it("resolves every type of bad state once its object has recovered or been deleted", async () => {
  const { kube } = fleet.plane;
  const names = ["unhealthy", "suspended", "migrated", "overridden"];
  await Promise.all(names.map((name) => createWorkload(name)));
  for (const name of names) await waitForEvent(`workload.ready ${name}`);

  await createWorkload("unplaced", "absent");
  await fleet.getMember("member1").setHealthy(buildDeployment("unhealthy").metadata, false);
  await editPolicy("suspended", { suspension: { dispatching: true } });
  // Flotilla does not overwrite an object that it does not own.
  await createObject(fleet.getMember("member2").kube, buildDeployment("migrated"));
  await editPolicy("migrated", buildPlacementSpec("member2"));
  const plaintext = [{ path: "/spec/missing/field", operator: "replace", value: 1 }];
  const override = await createObject(kube, {
    apiVersion: overridePolicies.apiVersion,
    kind: overridePolicies.kind,
    metadata: { namespace: "default", name: "broken" },
    spec: {
      resourceSelectors: buildPolicy("overridden").spec.resourceSelectors,
      overrideRules: [{ overriders: { plaintext } }],
    },
  });
  const metadata = { namespace: "karmada-system", name: "etcd" };
  const etcdPlacement = await createObject(kube, { ...buildEtcdPlacement(), metadata });
  const { resourceSelectors } = buildPolicy("gated").spec;
  const rolloutSpec = { resourceSelectors, stages: [{ name: "all", requireApproval: true }] };
  await createObject(
    kube,
    buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, "gated", { spec: rolloutSpec }),
  );
  await createWorkload("gated");
  await waitForIncidents(["rollout.awaiting-approval gated"], { isSubset: true });
  await updateObject(kube, workloadRollouts, buildNamespacedName("gated-deployment"), (rollout) =>
    Object.assign(rollout, { spec: { abortedRevision: 1 } }),
  );
  await waitForIncidents([
    "rollout.failed gated",
    "workload.unschedulable unplaced",
    "workload.unhealthy unhealthy",
    "dispatch.suspended suspended",
    "dispatch.failed migrated",
    "eviction.held migrated",
    "dispatch.failed overridden",
    "etcd.unavailable etcd",
  ]);

  for (const { link } of fleet.members) link.disconnect();
  const outageIncidents = [
    "cluster.not-ready member1",
    "brake.engaged flotilla-eviction",
    "workload.stranded unhealthy",
  ];
  await waitForIncidents(outageIncidents, { isSubset: true });
  for (const { link } of fleet.members) link.restore();
  await editPolicy("unplaced", buildPlacementSpec("member2"));
  await fleet.getMember("member1").setHealthy(buildDeployment("unhealthy").metadata, true);
  await editPolicy("suspended", { suspension: undefined });
  for (const name of ["migrated", "gated"]) await deleteDeployment(name);
  await kube.delete(overridePolicies, override);
  await kube.delete(etcdPlacements, etcdPlacement);
  await waitForIncidents([]);

  await waitForEvents((events) => {
    const badStateTypes = Object.keys(outcomeSchemas).filter(isBadState).map(getCloudEventType);
    expect(uniq(events.filter(isBadState).map(({ type }) => type)).sort()).toEqual(badStateTypes.sort());
    const readyEvents = events.filter((event) => formatEvent(event) === "workload.ready unhealthy");
    expect(uniqBy(readyEvents, ({ id }) => id)).toHaveLength(1);
  });
  expect(runProcess.stderr).not.toMatch(/incidents|record of bad states/);
});

it("resolves the bad state of a workload that is deleted and re-created while Flotilla is stopped", async () => {
  await createWorkload("recreated", "absent");
  await waitForIncidents(["workload.unschedulable recreated"]);
  await runProcess.stop("SIGKILL");
  await deleteDeployment("recreated");
  await editPolicy("recreated", buildPlacementSpec("member1"));
  await createObject(fleet.plane.kube, buildDeployment("recreated"));
  runProcess = startRun();
  await waitForEvent("workload.deleted recreated");
  await waitForEvent("workload.ready recreated");
  await waitForIncidents([]);
});

it("resolves a removed control plane's bad states, and opens them again when it is added", async () => {
  await createWorkload("pending", "absent");
  await waitForIncidents(["workload.unschedulable pending"]);
  // Once the relay has published a later change, it has also observed the incident record.
  await deleteDeployment("unplaced");
  await waitForEvent("workload.deleted unplaced");
  writeConfig();
  await waitForIncidents([]);
  writeConfig("main");
  await waitForIncidents(["workload.unschedulable pending"]);
  await waitForEvents((events) =>
    expect(events.map(formatEvent).filter((text) => text.startsWith("control-plane"))).toEqual([
      "control-plane.removed main",
      "control-plane.added main",
    ]),
  );
});
