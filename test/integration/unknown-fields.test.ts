import { afterAll, beforeAll, expect, it } from "vitest";
import {
  ADMISSION_POLICY_NAME,
  admissionPolicies,
  admissionPolicyBindings,
} from "../../infra/deploy/install/admission-policy.ts";
import { crds } from "../../infra/deploy/install/crd.ts";
import { installApis } from "../../infra/deploy/install/install.ts";
import { buildStructuralSchema } from "../../infra/deploy/install/structural-schema.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getGroup } from "../../shared/api/meta.ts";
import { clusterTaintPolicies, overridePolicies, propagationPolicies } from "../../shared/api/policies.ts";
import { rolloutPolicies, rolloutPolicyTypes } from "../../shared/api/rollout-policies.ts";
import { getPolicyError, POLICY_TYPES } from "../../shared/domain/admission/policies.ts";
import { buildCollectionPath } from "../../shared/kube/paths.ts";
import {
  assertConsistently,
  buildCluster,
  buildDeployment,
  buildPolicy,
  createObject,
  executeFlotilla,
  type Plane,
  type RunningCommand,
  spawnFlotilla,
  startPlane,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";

let plane: Plane;
let runProcess: RunningCommand | undefined;

beforeAll(async () => {
  plane = await startPlane();
});

afterAll(async () => {
  await runProcess?.stop();
  await plane?.stop();
});

const runCommand = (...args: string[]) => executeFlotilla([...args, "--kubeconfig", plane.kubeconfig]);
const createDryRun = (type, body) =>
  plane.kube.request({ method: "POST", path: `${buildCollectionPath(type, "default")}?dryRun=All`, body });

/** A value that sets every field of `schema`. Each object with declared fields is appended to `objects`. */
function buildCompleteValue(schema, objects: object[]) {
  if (schema.items) return [buildCompleteValue(schema.items, objects)];
  if (schema.additionalProperties) return { anyKey: "text" };
  if (schema["x-kubernetes-int-or-string"]) return 1;
  if (!schema.properties) {
    return schema.enum?.[0] ?? { string: "text", integer: 1, boolean: true }[schema.type] ?? { anyKey: 1 };
  }
  const entries = Object.entries(schema.properties).map(([name, child]) => [name, buildCompleteValue(child, objects)]);
  objects.push(Object.fromEntries(entries));
  return objects.at(-1);
}

it.each(POLICY_TYPES)("accepts every known field of a $kind, and rejects an unknown one at any depth", async (type) => {
  const objects: Record<string, unknown>[] = [];
  const manifest = Object.assign(buildCompleteValue(buildStructuralSchema(type.schema), objects), {
    apiVersion: type.apiVersion,
    kind: type.kind,
    metadata: { name: "complete" },
    status: {},
  });
  await createDryRun(type, manifest);
  expect(getPolicyError({ ...manifest }) ?? "").not.toContain("unknown field");

  expect(objects.length).toBeGreaterThan(5);
  for (const object of objects) {
    object.misspelt = ["member1"];
    await expect(createDryRun(type, manifest)).rejects.toMatchObject({
      status: 422,
      explanation: expect.stringContaining("unknown field misspelt; expected one of: "),
    });
    expect(getPolicyError({ ...manifest })).toContain("misspelt: unknown field");
    delete object.misspelt;
  }
});

it("accepts an unknown field that is null, and the longest permitted list of selectors", async () => {
  const resourceSelectors = Array.from({ length: 5000 }, (_, index) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    name: `name-${index}`,
  }));
  const manifest = buildPolicy("large", { spec: { resourceSelectors, placement: { misspelt: null } } });
  await createDryRun(propagationPolicies, manifest);
  expect(getPolicyError(manifest)).toBeUndefined();
});

it("rejects a patch that adds an unknown field", async () => {
  const storedPolicy = await createObject(plane.kube, buildPolicy("patched"));
  const patch = { spec: { placement: { clusterAffinity: { clusterName: ["a"] } } } };
  await expect(plane.kube.patch(propagationPolicies, storedPolicy, patch)).rejects.toMatchObject({
    explanation: expect.stringContaining("spec.placement.clusterAffinity: unknown field clusterName;"),
  });
});

it("keeps, reports and does not apply policies that were stored with an unknown field", async () => {
  const { kube } = plane;
  await kube.delete(admissionPolicyBindings, await kube.get(admissionPolicyBindings, { name: ADMISSION_POLICY_NAME }));
  const placement = { clusterAffinity: { clusterName: ["a"] } };
  const storedPolicy = await waitUntil(() => createObject(kube, buildPolicy("web", { spec: { placement } })));
  const { apiVersion } = overridePolicies;
  await createObject(kube, {
    apiVersion,
    kind: overridePolicies.kind,
    metadata: { namespace: "default", name: "override" },
    spec: { resourceSelector: [] },
  });
  await createObject(kube, {
    apiVersion,
    kind: clusterTaintPolicies.kind,
    metadata: { name: "taint" },
    spec: {
      targetCluster: { clusterNames: ["other"] },
      addOnConditions: [{ conditionType: "Ready", operator: "In", statusValues: ["True"] }],
      taints: [{ key: "drain", effect: "NoExecute" }],
    },
  });
  await createObject(kube, buildCluster("a"));
  await createObject(kube, buildDeployment("web"));

  expect((await runCommand("install")).stdout).toContain(`Binding ${ADMISSION_POLICY_NAME} created`);
  expect(await kube.get(propagationPolicies, storedPolicy.metadata)).toEqual(storedPolicy);

  runProcess = spawnFlotilla([
    "run",
    "--only=admit-policy,bind-resource,taint-cluster",
    "--kubeconfig",
    plane.kubeconfig,
  ]);
  await waitForAssertion(async () => {
    const events = (await kube.list(kubeEvents)).filter(({ reason }) => reason === "InvalidPolicy");
    expect(events.map(({ involvedObject }) => involvedObject.name).sort()).toEqual(["override", "taint", "web"]);
  });
  await assertConsistently(async () => {
    expect(await kube.list(resourceBindings)).toEqual([]);
    expect((await kube.get(clusters, { name: "a" })).spec.taints).toBeUndefined();
  });
  const [status, plan, explain] = await Promise.all([
    runCommand("status", "-o", "json"),
    runCommand("plan"),
    runCommand("explain", "deployment/web"),
  ]);
  for (const field of ["clusterAffinity.clusterName", "spec.resourceSelector", "spec.targetCluster"]) {
    expect(status.stdout).toContain(`${field}: unknown field`);
    expect(plan.stderr).toContain(`${field}: unknown field`);
  }
  expect(explain.stdout).toMatch(/it is invalid: .*clusterName: unknown field/);
});

it("allows the deletion of a stored policy with an unknown field", async () => {
  const storedPolicy = await plane.kube.get(propagationPolicies, { namespace: "default", name: "web" });
  expect(storedPolicy.metadata.finalizers).toHaveLength(1);
  await plane.kube.delete(propagationPolicies, storedPolicy);
  await waitUntil(async () => !(await plane.kube.get(propagationPolicies, storedPolicy.metadata)));
});

async function replaceCrds(types) {
  for (const { plural, apiVersion } of types) {
    await updateObject(plane.kube, crds, { name: `${plural}.${getGroup(apiVersion)}` }, ({ metadata }) => {
      metadata.annotations = { "controller-gen.kubebuilder.io/version": "v0.19.0" };
    });
  }
  return installApis(plane.kube);
}

const buildRolloutPolicy = (stage: object) => ({
  apiVersion: rolloutPolicies.apiVersion,
  kind: rolloutPolicies.kind,
  metadata: { name: "careful" },
  spec: { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }], stages: [{ name: "all", ...stage }] },
});

it.each([2, "25%"])("defaults a RolloutPolicy with maxConcurrency=%s", async (maxConcurrency) => {
  expect(await createDryRun(rolloutPolicies, buildRolloutPolicy({ maxConcurrency }))).toMatchObject({
    spec: { progressDeadline: "10m", onFailure: "Rollback", priority: 0, stages: [{ maxConcurrency }] },
  });
});

it("still rejects a misspelt requireApproval once Karmada's CRDs have replaced Flotilla's", async () => {
  const results = await replaceCrds(POLICY_TYPES.filter((type) => !rolloutPolicyTypes.includes(type)));
  expect(results).toContainEqual({ kind: admissionPolicies.kind, name: ADMISSION_POLICY_NAME, outcome: "upgraded" });
  await expect(createDryRun(rolloutPolicies, buildRolloutPolicy({ requiresApproval: true }))).rejects.toMatchObject({
    explanation: expect.stringContaining("spec.stages[]: unknown field requiresApproval;"),
  });
});

it("deletes the admission policy once Flotilla owns no policy CRD", async () => {
  await replaceCrds(rolloutPolicyTypes);
  for (const type of [admissionPolicies, admissionPolicyBindings]) {
    expect(await plane.kube.get(type, { name: ADMISSION_POLICY_NAME })).toBeUndefined();
  }
});
