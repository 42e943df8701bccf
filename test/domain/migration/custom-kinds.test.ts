import { expect, test } from "vitest";
import { getRef } from "../../../shared/api/meta.ts";
import { hasDataFinalizer, isDeletingVolumeClaims } from "../../../shared/domain/bindings/retention.ts";
import { isApplied } from "../../../shared/domain/bindings/works.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { MemberInventory } from "../../../shared/domain/migration/inventory.ts";
import { setPathValue } from "../../../shared/json/tree.ts";
import { buildEvictionTask, buildScheduledBinding, evaluateWorks } from "../eviction/fixtures.ts";
import { buildConditions } from "../interpreters/bundled-cases.ts";
import { buildReflectedWork, buildTypedObject } from "../interpreters/health-summary.ts";

const POOL = "example.com/v1 Pool";
const SPARK = "sparkoperator.k8s.io/v1beta2 SparkApplication";
const FLINK = "flink.apache.org/v1beta1 FlinkDeployment";
const RAY_SERVICE = "ray.io/v1 RayService";
const ROLLOUT = "argoproj.io/v1alpha1 Rollout";
const AFTER_TIMEOUT_SECONDS = 601;

const [ready, notReady] = ["True", "False"].map((status) => buildConditions({ Ready: status }));
const buildSparkStatus = (state) => ({ applicationState: { state } });
const buildFlinkStatus = (state) => ({ jobStatus: { state } });
const buildDegradedStatus = (availableReplicas) => ({ observedGeneration: "2", phase: "Degraded", availableReplicas });

/** The decision on cluster `a` after its eviction has timed out. `newHealth` stands for karmada-agent's result. */
function summarizeDecision(type, oldStatus, newStatus, newHealth?) {
  const [oldWork, newWork] = Object.entries({ a: oldStatus, b: newStatus }).map(([name, status]) =>
    buildReflectedWork(builtInInterpreter, buildTypedObject(type, {}, status), name),
  );
  if (newHealth) newWork.status.manifestStatuses[0].health = newHealth;
  const spec = {
    resource: getRef(buildTypedObject(type)),
    replicas: 1,
    gracefulEvictionTasks: [buildEvictionTask("a")],
  };
  const [{ action, reason }] = evaluateWorks(buildScheduledBinding({ b: 1 }, spec), [oldWork, newWork], {
    seconds: AFTER_TIMEOUT_SECONDS,
    inventories: new Map([["a", new MemberInventory([])]]),
  });
  return `${action} ${reason}`;
}

test.each([
  [POOL, ready, ready, "delete Replaced"],
  [POOL, ready, notReady, "keep ReplacementUnhealthy"],
  [POOL, ready, undefined, "keep ReplacementUnhealthy"],
  [POOL, { phase: "Running" }, undefined, "delete Replaced"],
  [RAY_SERVICE, { ...notReady, readyReplicas: 5 }, notReady, "keep ReplacementUnhealthy"],
  [RAY_SERVICE, { ...notReady, readyReplicas: 0 }, notReady, "delete TimedOut"],
  [POOL, notReady, notReady, "keep ReplacementUnhealthy"],
  [SPARK, buildSparkStatus("RUNNING"), buildSparkStatus("SUBMITTED"), "keep ReplacementNotServing"],
  [SPARK, buildSparkStatus("RUNNING"), buildSparkStatus("RUNNING"), "delete Replaced"],
  [FLINK, buildFlinkStatus("RUNNING"), buildFlinkStatus("FAILED"), "keep ReplacementUnhealthy"],
  [ROLLOUT, buildDegradedStatus(1), buildDegradedStatus(0), "keep ReplacementUnhealthy"],
  [ROLLOUT, buildDegradedStatus(0), buildDegradedStatus(0), "delete TimedOut"],
])("%s with the old status %j and the new status %j: %s", (type, oldStatus, newStatus, expected) => {
  expect(summarizeDecision(type, oldStatus, newStatus)).toBe(expected);
});

test.each([
  [POOL, ready, notReady],
  [FLINK, buildFlinkStatus("RUNNING"), buildFlinkStatus("FAILED")],
  ["kubeflow.org/v1 Notebook", { containerState: { running: {} } }, { containerState: { waiting: {} } }],
])("%s is not replaced by an object that only karmada-agent reports as Healthy", (type, oldStatus, newStatus) => {
  expect(summarizeDecision(type, oldStatus, newStatus, "Healthy")).toBe("keep ReplacementNotServing");
});

test("karmada-agent has applied a kind that has replicas but no status.replicas", () => {
  const work = buildReflectedWork(builtInInterpreter, buildTypedObject(FLINK, {}, { resourceTemplateGeneration: 4 }));
  work.spec.workload.manifests[0].metadata.annotations = { "resourcetemplate.karmada.io/generation": "4" };
  const agentWork = setPathValue(work, ["status", "conditions"], [{ type: "Applied", status: "True" }]);
  expect(isApplied(builtInInterpreter, agentWork)).toBe(true);
});

test.each([
  ["argoproj.io/v1alpha1 Workflow", "workflows.argoproj.io/artifact-gc", true],
  ["ray.io/v1 RayCluster", "ray.io/gcs-ft-redis-cleanup-finalizer", true],
  ["helm.toolkit.fluxcd.io/v2 HelmRelease", "finalizers.fluxcd.io", true],
  [FLINK, "flinkdeployments.flink.apache.org/finalizer", false],
])("%s with the finalizer %s holds data: %s", (type, finalizer, expected) => {
  const live = setPathValue(buildTypedObject(type), ["metadata", "finalizers"], [finalizer]);
  expect(hasDataFinalizer(builtInInterpreter, live)).toBe(expected);
});

const volumes = { volumeClaimTemplates: [{}] };
const deletedWhenScaled = { ...volumes, persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } };
const UNITED_DEPLOYMENT = "apps.kruise.io/v1alpha1 UnitedDeployment";

test.each([
  ["apps.kruise.io/v1alpha1 CloneSet", {}, []],
  ["apps.kruise.io/v1alpha1 CloneSet", volumes, ["whenDeleted", "whenScaled"]],
  ["apps.kruise.io/v1beta1 StatefulSet", volumes, []],
  ["apps.kruise.io/v1beta1 StatefulSet", deletedWhenScaled, ["whenScaled"]],
  [UNITED_DEPLOYMENT, { template: { cloneSetTemplate: { spec: volumes } } }, ["whenDeleted", "whenScaled"]],
  [UNITED_DEPLOYMENT, { template: { statefulSetTemplate: { spec: volumes } } }, []],
  [UNITED_DEPLOYMENT, { template: { statefulSetTemplate: { spec: deletedWhenScaled } } }, ["whenScaled"]],
  [POOL, { size: 3 }, []],
  [POOL, { storage: { size: "1Gi" } }, ["whenScaled"]],
  [POOL, { nodeSets: [volumes] }, ["whenScaled"]],
  [POOL, { template: { spec: { volumes: [{ ephemeral: { volumeClaimTemplate: {} } }] } } }, []],
])("%s with the spec %j may delete its volumes on %j", (type, spec, expected) => {
  const manifest = buildTypedObject(type, spec);
  expect(["whenDeleted", "whenScaled"].filter((trigger) => isDeletingVolumeClaims(manifest, trigger))).toEqual(
    expected,
  );
});
