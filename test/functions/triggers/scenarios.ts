import assert from "node:assert/strict";
import { catalog } from "../../../functions/catalog.ts";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { FAILBACK_AFTER } from "../../../shared/api/keys.ts";
import { clusterTaintPolicies, overridePolicies, propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { buildDeployment, buildPolicy } from "../../support/objects.ts";
import { DEPENDENCY_SCRIPTS, HEALTH_SCRIPTS, SCALE, SIZE_SCRIPTS, STATUS_SCRIPTS } from "../../support/pools.ts";
import { completeRollout } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";
import { PoolHarness } from "../support/pool-harness.ts";

/** `probe-cluster` runs on ticks, so it needs no trigger. Without it, a Cluster's status keeps a mutation. */
export const functions = catalog.filter(({ name }) => name !== "probe-cluster");

const WEB = { namespace: "default", name: "web" };
const CONVERGENCE_MS = 20_000;
const SINGLE_CLUSTER = { spreadConstraints: [{ spreadByField: "cluster", minGroups: 1, maxGroups: 1 }] };
const REGIONAL = { clusterAffinity: { labelSelector: { matchLabels: { tier: "prod" } } } };
const DIVIDED = { replicaScheduling: { replicaSchedulingType: "Divided", replicaDivisionPreference: "Weighted" } };

const API_ENABLEMENTS = [
  { groupVersion: "apps/v1", resources: [{ name: "deployments", kind: "Deployment" }] },
  { groupVersion: "batch/v1", resources: [{ name: "jobs", kind: "Job" }] },
  { groupVersion: "v1", resources: [{ name: "configmaps", kind: "ConfigMap" }] },
];

const buildObject = ({ apiVersion, kind }, metadata: object, fields: object) => ({
  apiVersion,
  kind,
  metadata,
  ...fields,
});

function getBindingCondition({ plane }: Harness, type: string) {
  return getCondition(plane.list(resourceBindings).at(-1), type);
}

async function deliverObjects(objects: object[]): Promise<Harness> {
  const harness = new Harness({ functions });
  for (const name of ["a", "b"]) {
    harness.addMember(name, { metadata: { labels: { tier: "prod" } }, status: { apiEnablements: API_ENABLEMENTS } });
  }
  for (const object of objects) harness.plane.create(object);
  await harness.runUntilIdle();
  for (const member of harness.members.values()) {
    for (const { metadata, spec } of member.list(deployments)) {
      const { replicas } = spec;
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
      member.patch(deployments, metadata, { status: { observedGeneration: metadata.generation, ...counts } });
    }
    for (const job of member.list({ kind: "Job" })) member.patch(job, job.metadata, { status: { active: 1 } });
  }
  await harness.runFor(CONVERGENCE_MS);
  return harness;
}

async function buildDeliveredScenario(): Promise<Harness> {
  const overriders = { labelsOverrider: [{ operator: "add", value: { region: "east" } }] };
  const targetCluster = { fieldSelector: { matchExpressions: [{ key: "region", operator: "In", values: ["east"] }] } };
  const addOnConditions = [{ conditionType: "Ready", operator: "NotIn", statusValues: ["True"] }];
  const taints = [{ key: "outage", effect: "NoExecute" }];
  const harness = await deliverObjects([
    buildObject(overridePolicies, WEB, { spec: { overrideRules: [{ targetCluster, overriders }] } }),
    buildObject(clusterTaintPolicies, { name: "outage" }, { spec: { addOnConditions, taints } }),
    buildPolicy("web", { spec: { placement: { ...REGIONAL, ...DIVIDED }, failover: { cluster: {} } } }),
    buildDeployment("web"),
  ]);
  assert.equal(getBindingCondition(harness, "FullyApplied")?.status, "True");
  return harness;
}

async function buildSuspendedScenario(): Promise<Harness> {
  const harness = await deliverObjects([buildPolicy("web"), buildDeployment("web")]);
  harness.plane.patch(propagationPolicies, WEB, { spec: { suspension: { dispatching: true } } });
  await harness.runUntilIdle();
  harness.plane.patch(deployments, WEB, { spec: { replicas: 3 } });
  await harness.runFor(CONVERGENCE_MS);
  assert.equal(getBindingCondition(harness, "Dispatching")?.status, "False");
  return harness;
}

async function buildEvictionScenario(): Promise<Harness> {
  const failover = { cluster: {}, application: { decisionConditions: { tolerationSeconds: 300 } } };
  const metadata = { annotations: { [FAILBACK_AFTER]: "10m" } };
  const harness = await deliverObjects([
    buildPolicy("web", { metadata, spec: { placement: SINGLE_CLUSTER, failover, propagateDeps: true } }),
    buildDeployment("web"),
  ]);
  const [source] = harness.plane.list(resourceBindings)[0].spec.clusters;
  harness.plane.patch(clusters, source, { spec: { taints: [{ key: "drain", effect: "NoExecute" }] } });
  await harness.runFor(CONVERGENCE_MS);
  assert.equal(harness.plane.list(resourceBindings)[0].spec.gracefulEvictionTasks?.length, 1);
  return harness;
}

async function buildJobScenario(): Promise<Harness> {
  const type = { apiVersion: "batch/v1", kind: "Job" };
  const template = { spec: { restartPolicy: "Never", containers: [{ name: "app", image: "busybox" }] } };
  const harness = await deliverObjects([
    buildPolicy("web", { spec: { resourceSelectors: [type], placement: DIVIDED, failover: { cluster: {} } } }),
    buildObject(type, WEB, { spec: { completions: 4, parallelism: 2, template } }),
  ]);
  assert.equal(harness.plane.get(type, WEB).status.active, 2);
  return harness;
}

async function buildDependencyScenario(): Promise<Harness> {
  const type = { apiVersion: "v1", kind: "ConfigMap" };
  const volumes = [{ name: "config", configMap: { name: "web" } }];
  const harness = await deliverObjects([
    buildPolicy("web", { spec: { propagateDeps: true, placement: { clusterAffinity: { clusterNames: ["a"] } } } }),
    buildDeployment("web", { spec: { template: { spec: { volumes } } } }),
    buildObject(type, WEB, { data: { key: "value" } }),
  ]);
  assert.ok(harness.getMember("a").get(type, WEB));
  return harness;
}

async function buildUnschedulableScenario(): Promise<Harness> {
  const replicaScheduling = { replicaSchedulingType: "Divided", replicaDivisionPreference: "Aggregated" };
  const harness = await deliverObjects([
    buildPolicy("web", { spec: { placement: { replicaScheduling } } }),
    buildDeployment("web", { spec: { replicas: 2001 } }),
  ]);
  assert.equal(getBindingCondition(harness, "Scheduled")?.status, "False");
  return harness;
}

async function buildCustomKindScenario(): Promise<Harness> {
  const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role" };
  const harness = new PoolHarness({ functions, scale: SCALE });
  harness.plane.create(buildObject(role, WEB, {}));
  const { replicaResource } = SIZE_SCRIPTS;
  await harness.setScripts({ replicaResource, ...HEALTH_SCRIPTS, ...STATUS_SCRIPTS, ...DEPENDENCY_SCRIPTS });
  await harness.propagatePool({ placement: DIVIDED, propagateDeps: true }, { size: 2, needs: [{ ...role, ...WEB }] });
  for (const name of ["a", "b"]) await harness.patchMemberPool(name, { status: { phase: "Running", ready: 1 } });
  await harness.runFor(CONVERGENCE_MS);
  assert.deepEqual(harness.sizes, { a: 1, b: 1 });
  return harness;
}

async function buildRolloutScenario(): Promise<Harness> {
  const stages = [
    { name: "canary", clusterAffinity: { clusterNames: ["a"] } },
    { name: "rest", requireApproval: true },
  ];
  const resourceSelectors = [{ apiVersion: deployments.apiVersion, kind: deployments.kind }];
  const harness = await deliverObjects([buildPolicy("web"), buildDeployment("web")]);
  harness.plane.create(buildObject(rolloutPolicies, WEB, { spec: { resourceSelectors, stages } }));
  await harness.runUntilIdle();
  harness.plane.patch(deployments, WEB, { spec: { minReadySeconds: 1 } });
  await harness.runFor(CONVERGENCE_MS);
  completeRollout(harness, "a");
  await harness.runFor(CONVERGENCE_MS);
  assert.equal(getBindingCondition(harness, "RolledOut")?.reason, "AwaitingApproval");
  return harness;
}

/** Idle control planes, by name. The functions produced every binding, Work and status in them. */
export async function buildScenarios(): Promise<Record<string, Harness>> {
  return {
    delivered: await buildDeliveredScenario(),
    suspended: await buildSuspendedScenario(),
    evicting: await buildEvictionScenario(),
    job: await buildJobScenario(),
    dependency: await buildDependencyScenario(),
    custom: await buildCustomKindScenario(),
    rollout: await buildRolloutScenario(),
    unschedulable: await buildUnschedulableScenario(),
  };
}
