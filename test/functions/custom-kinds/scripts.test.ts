import { pick } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { secrets } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import {
  buildDeployment,
  buildNamespace,
  buildNamespacedObject,
  buildObject,
  buildPolicy,
} from "../../support/objects.ts";
import { buildPlacementSpec, buildWeightedPlacement } from "../../support/placements.ts";
import {
  buildCustomization,
  DEPENDENCY_SCRIPTS,
  HEALTH_SCRIPTS,
  POOL,
  pools,
  SIZE_SCRIPTS,
  STATUS_SCRIPTS,
} from "../../support/pools.ts";
import { PREFER_A, WEB } from "../support/fixtures.ts";
import { HOSTS, PoolHarness, RUN_HOST } from "../support/pool-harness.ts";

const WEIGHTED = { placement: buildWeightedPlacement({ a: 2, b: 1 }) };
const FAILOVER = {
  ...PREFER_A.spec,
  propagateDeps: true,
  failover: { application: { decisionConditions: { tolerationSeconds: 6 } } },
};

async function createHarness({ cachesObjects }, scripts: object, policySpec: object, poolSpec?: object) {
  const harness = new PoolHarness({ cachesObjects });
  await harness.setScripts(scripts);
  await harness.propagatePool(policySpec, poolSpec);
  return harness;
}

describe.for(HOSTS)("under $host, scripts", (host) => {
  it("divide a custom resource, follow its size, and sum its status", async () => {
    const harness = await createHarness(host, { ...SIZE_SCRIPTS, ...STATUS_SCRIPTS }, WEIGHTED);
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    await harness.patchPool({ size: 9 });
    expect(harness.sizes).toEqual({ a: 6, b: 3 });
    await harness.patchMemberPool("a", { status: { ready: 2 } });
    await harness.patchMemberPool("b", { status: { ready: 3 } });
    expect(harness.plane.get(pools, POOL).status).toEqual({ ready: 5 });
    expect(harness.failures).toEqual([]);
  });

  it("retain a member's value through an edit", async () => {
    const retention = "function Retain(desired, live) desired.spec.paused = live.spec.paused return desired end";
    const harness = await createHarness(host, { retention }, buildPlacementSpec("a"), { size: 1, paused: false });
    await harness.patchMemberPool("a", { spec: { paused: true } });
    await harness.patchPool({ size: 2 });
    expect(harness.getMember("a").get(pools, POOL).spec).toEqual({ size: 2, paused: true });
    await harness.setScripts({ retention: null });
    expect(harness.getMember("a").get(pools, POOL).spec).toEqual({ size: 2, paused: false });
  });

  it("name dependencies of any kind, by name or by labels, also before they exist", async () => {
    const role = buildNamespacedObject("rbac.authorization.k8s.io/v1", "Role", "reader");
    const secret = buildNamespacedObject("v1", "Secret", "login");
    const needs = [
      { apiVersion: role.apiVersion, kind: "Role", name: "reader" },
      { apiVersion: "v1", kind: "Secret", labelSelector: { matchLabels: { pool: "main" } } },
      { apiVersion: "v1", kind: "ConfigMap", namespace: "kube-system", name: "foreign" },
    ];
    const harness = await createHarness(
      host,
      DEPENDENCY_SCRIPTS,
      { ...buildPlacementSpec("b"), propagateDeps: true },
      { needs },
    );
    const listDelivered = () =>
      [role, secret].flatMap((object) => harness.getMember("b").get(object, object.metadata)?.kind ?? []);
    await harness.applyChange(() => [role, secret].map((object) => harness.plane.create(object)));
    expect(listDelivered()).toEqual(["Role"]);
    await harness.applyChange(() =>
      harness.plane.patch(secrets, secret.metadata, { metadata: { labels: { pool: "main" } } }),
    );
    expect(listDelivered()).toEqual(["Role", "Secret"]);
    expect(harness.listWarnings("ResourceBinding", "DependencySkipped")).toEqual([
      expect.stringContaining("another namespace"),
    ]);
    await harness.patchPool({ needs: needs.slice(1) });
    expect(listDelivered()).toEqual(["Secret"]);
  });

  it("fail a custom resource over, despite its operator's finalizer", async () => {
    const harness = await createHarness(host, { ...SIZE_SCRIPTS, ...HEALTH_SCRIPTS }, FAILOVER);
    await harness.patchMemberPool("a", {
      metadata: { finalizers: ["example.com/cleanup"] },
      status: { phase: "Running" },
    });
    await harness.runFor(10_000);
    expect(harness.sizes).toEqual({ a: 6 });
    await harness.patchMemberPool("a", { status: { phase: "Failed" } });
    await harness.runFor(5000);
    expect(harness.sizes).toEqual({ a: 6, b: 6 });
    await harness.patchMemberPool("b", { status: { phase: "Running" } });
    await harness.patchMemberPool("a", { metadata: { finalizers: null } });
    expect(harness.sizes).toEqual({ b: 6 });
  });

  it("that are added re-evaluate their kind, and no other", async () => {
    const harness = new PoolHarness(host);
    for (const object of [buildPolicy("web"), buildDeployment("web")]) harness.plane.create(object);
    await harness.propagatePool(WEIGHTED);
    expect(harness.sizes).toEqual({ a: 6, b: 6 });
    harness.completedTasks.length = 0;
    await harness.setScripts(SIZE_SCRIPTS);
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    await harness.setScripts(HEALTH_SCRIPTS);
    expect(harness.binding.status.aggregatedStatus.map(({ health }) => health)).toEqual(["Unhealthy", "Unhealthy"]);
    expect(harness.completedTasks.filter(({ task }) => task.ref.name.startsWith("web"))).toEqual([]);
  });

  it("replace a built-in rule until they are deleted", async () => {
    const harness = new PoolHarness(host);
    const replicaResource = "function GetReplicas(deployment) return 3 * deployment.spec.replicas end";
    const customization = buildCustomization({ replicaResource }, deployments);
    const listReplicas = () =>
      [...harness.members.values()].map((member) => member.get(deployments, WEB).spec.replicas);
    const objects = [
      customization,
      buildPolicy("web", { spec: WEIGHTED }),
      buildDeployment("web", { spec: { replicas: 3 } }),
    ];
    await harness.applyChange(() => objects.map((object) => harness.plane.create(object)));
    expect(listReplicas()).toEqual([6, 3]);
    await harness.applyChange(() => harness.plane.delete(interpreterCustomizations, customization.metadata));
    expect(listReplicas()).toEqual([2, 1]);
  });
});

it("scripts that define no pods leave an object with a finalizer retained", async () => {
  const harness = await createHarness(RUN_HOST, HEALTH_SCRIPTS, buildPlacementSpec("a"));
  await harness.patchMemberPool("a", { metadata: { finalizers: ["example.com/drop-database"] } });
  await harness.patchPolicy({ spec: buildPlacementSpec("b") });
  await harness.patchMemberPool("b", { status: { phase: "Running" } });
  expect(getCondition(harness.binding, "Retained")?.reason).toBe("RetainedByMember");
  expect(harness.getMember("a").get(pools, POOL).metadata.deletionTimestamp).toBeUndefined();
});

it("scripts record components, which are never divided", async () => {
  const componentResource = `function GetComponents(pool) return {{name = "leader", replicas = 1}, {name = "worker", replicas = pool.spec.size}} end`;
  const harness = await createHarness(RUN_HOST, { componentResource }, WEIGHTED);
  expect(harness.binding.spec.components).toEqual([
    { name: "leader", replicas: 1 },
    { name: "worker", replicas: 6 },
  ]);
  expect(harness.sizes).toEqual({ a: 6, b: 6 });
});

it("scripts that read replicas and cannot set them are reported", async () => {
  const harness = await createHarness(RUN_HOST, { replicaResource: SIZE_SCRIPTS.replicaResource }, WEIGHTED);
  expect(harness.sizes).toEqual({ a: 6, b: 6 });
  expect(harness.listWarnings("Pool", "ReplicasNotDivided")).toEqual([
    expect.stringContaining("no ReviseReplica rule"),
  ]);
});

it("scripts that replace the metadata leave a member object its template and its Work", async () => {
  const clearMetadata = "pool.metadata = { name = pool.metadata.name, namespace = pool.metadata.namespace }";
  const replicaRevision = `function ReviseReplica(pool, size) ${clearMetadata} pool.spec.size = size return pool end`;
  const harness = await createHarness(RUN_HOST, SIZE_SCRIPTS, WEIGHTED);
  const getMetadata = () => pick(harness.getMember("a").get(pools, POOL).metadata, ["labels", "annotations"]);
  const expectedMetadata = getMetadata();
  await harness.setScripts({ replicaRevision, retention: `function Retain(pool) ${clearMetadata} return pool end` });
  expect(getMetadata()).toEqual(expectedMetadata);
});

it("scripts keep a dependency on its cluster by labels, in another namespace and with no namespace", async () => {
  const objects = [
    buildObject("v1", "ConfigMap", { ...WEB, labels: { pool: "main" } }),
    buildObject("v1", "ConfigMap", { namespace: "shared", name: "settings" }),
    buildObject("rbac.authorization.k8s.io/v1", "ClusterRole", { name: "reader" }),
    buildObject("v1", "ConfigMap", { ...WEB, name: "unused" }),
  ];
  const dependencyInterpretation = `function GetDependencies() return {
    { apiVersion = "v1", kind = "ConfigMap", labelSelector = { matchLabels = { pool = "main" } } },
    { apiVersion = "v1", kind = "ConfigMap", namespace = "shared", name = "settings" },
    { apiVersion = "rbac.authorization.k8s.io/v1", kind = "ClusterRole", name = "reader" },
  } end`;
  const harness = await createHarness(RUN_HOST, { dependencyInterpretation }, buildPlacementSpec("a"));
  const apiEnablements = [...objects, pools].map(({ apiVersion, kind }) => ({
    groupVersion: apiVersion,
    resources: [{ name: `${kind.toLowerCase()}s`, kind }],
  }));
  for (const name of harness.members.keys()) harness.plane.patch(clusters, { name }, { status: { apiEnablements } });
  const policies = objects.map(({ apiVersion, kind, metadata: { namespace, name } }) => {
    const spec = { ...buildPlacementSpec("a"), resourceSelectors: [{ apiVersion, kind, name }] };
    const policyKind = namespace ? "PropagationPolicy" : "ClusterPropagationPolicy";
    return buildObject("policy.karmada.io/v1alpha1", policyKind, { namespace, name }, { spec });
  });
  await harness.applyChange(() =>
    [buildNamespace("shared"), ...objects, ...policies].map((object) => harness.plane.create(object)),
  );
  const listPresence = () => objects.map((object) => Boolean(harness.getMember("a").get(object, object.metadata)));
  // One at a time, since the deletions on a cluster share one inventory.
  for (const policy of policies)
    await harness.applyChange(() => harness.plane.patch(policy, policy.metadata, { spec: buildPlacementSpec("b") }));
  await harness.runFor(20_000);
  expect(listPresence()).toEqual([true, true, true, false]);
  await harness.patchPolicy({ spec: buildPlacementSpec("b") });
  await harness.runFor(20_000);
  expect(listPresence()).toEqual([false, false, false, false]);
});
