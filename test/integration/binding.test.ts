import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { clusterResourceBindings, resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { BINDING_ID_LABEL, BINDING_NAME, BINDING_NAMESPACE } from "../../shared/api/keys.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { getBindingId, getHashedBindingRef } from "../../shared/api/names.ts";
import { clusterPropagationPolicies, type PropagationPolicy, propagationPolicies } from "../../shared/api/policies.ts";
import { works } from "../../shared/api/work.ts";
import { buildEmptyBinding } from "../../shared/domain/propagation/binding.ts";
import { getClaim } from "../../shared/domain/propagation/claim-metadata.ts";
import { getRevisionId } from "../../shared/domain/propagation/template-revision.ts";
import { buildObjectPath } from "../../shared/kube/paths.ts";
import {
  assertConsistently,
  buildCluster,
  buildDeployment,
  buildNamespace,
  buildNamespacedName,
  buildPolicy,
  buildWork,
  createObject,
  deployments,
  executeFlotilla,
  type Plane,
  RBAC_API_VERSION,
  type RunningCommand,
  spawnFlotilla,
  startPlane,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";
import { buildPlacementSpec } from "../support/placements.ts";

let plane: Plane;
let runProcess: RunningCommand;

const startRun = () =>
  spawnFlotilla(["run", "--kubeconfig", plane.kubeconfig, "--only=admit-policy,bind-resource,collect-garbage"]);
const DEPLOYMENT_SELECTOR = { apiVersion: "apps/v1", kind: "Deployment" };
const buildTeamSelectors = (team: string) => ({
  resourceSelectors: [{ ...DEPLOYMENT_SELECTOR, labelSelector: { matchLabels: { team } } }],
});

const createOnPlane = <T extends KubeObject>(object: T) => createObject(plane.kube, object);
const readBinding = (name: string) => plane.kube.get(resourceBindings, buildNamespacedName(`${name}-deployment`));
const readTemplate = async (name: string) =>
  (await plane.kube.get(deployments, buildNamespacedName(name))) as KubeObject;
const assertSpec = async (name: string, spec: object) => expect((await readBinding(name))?.spec).toMatchObject(spec);
const waitForSpec = (name: string, spec: object) => waitForAssertion(() => assertSpec(name, spec));
const scaleDeployment = (name: string, replicas: number) =>
  updateObject(plane.kube, deployments, buildNamespacedName(name), ({ spec }) => Object.assign(spec, { replicas }));
const editPolicy = (name: string, changes: object) =>
  updateObject(plane.kube, propagationPolicies, buildNamespacedName(name), ({ spec }) => Object.assign(spec, changes));

async function propagateDeployment(name: string, spec: object = {}): Promise<PropagationPolicy> {
  const createdPolicy = await createOnPlane(buildPolicy(name, { spec: { ...buildPlacementSpec("a"), ...spec } }));
  await createOnPlane(buildDeployment(name));
  await waitForSpec(name, buildPlacementSpec("a"));
  return createdPolicy;
}

const waitForEventMessage = (name: string, expectedText: string) =>
  waitForAssertion(async () => {
    const events = await plane.kube.list(kubeEvents, { fieldSelector: `involvedObject.name=${name}` });
    expect(events.map(({ message }) => message).join()).toContain(expectedText);
  });

/** Simulates render-work, which removes the finalizer of a terminating binding. */
async function removeBindingFinalizer(name: string) {
  await waitUntil(async () => Boolean((await readBinding(name))?.metadata.deletionTimestamp));
  await updateObject(plane.kube, resourceBindings, buildNamespacedName(`${name}-deployment`), ({ metadata }) =>
    metadata.finalizers?.pop(),
  );
}

function buildBoundWork(name: string, bindingId: string | undefined, clusterName = "a") {
  const annotations = { [BINDING_NAMESPACE]: "default", [BINDING_NAME]: `${name}-deployment` };
  return buildWork(clusterName, buildDeployment(name), {
    metadata: { labels: { [BINDING_ID_LABEL]: bindingId }, annotations },
  });
}

beforeAll(async () => {
  plane = await startPlane();
  for (const name of ["a", "b"])
    await Promise.all([createOnPlane(buildCluster(name)), createOnPlane(buildNamespace(`karmada-es-${name}`))]);
  runProcess = startRun();
});

afterAll(async () => {
  await runProcess?.stop();
  await plane?.stop();
});

describe.concurrent("binding", () => {
  it("applies edits of the template and the policy, and ignores status writes", async () => {
    await propagateDeployment("edits");
    await scaleDeployment("edits", 5);
    await editPolicy("edits", buildPlacementSpec("b"));
    await waitForSpec("edits", { replicas: 5, ...buildPlacementSpec("b") });
    const bindingBefore = await readBinding("edits");
    await updateObject(
      plane.kube,
      deployments,
      buildNamespacedName("edits"),
      (live) => Object.assign(live, { status: { replicas: 1 } }),
      "status",
    );
    await assertConsistently(async () => expect(await readBinding("edits")).toEqual(bindingBefore));
  });

  it("rematches a template that is relabelled out of its policy", async () => {
    await createOnPlane(buildPolicy("red", { spec: { ...buildTeamSelectors("red"), ...buildPlacementSpec("a") } }));
    await createOnPlane(buildPolicy("blue", { spec: { ...buildTeamSelectors("blue"), ...buildPlacementSpec("b") } }));
    await createOnPlane(buildDeployment("relabelled", { metadata: { labels: { team: "red" } } }));
    await waitForSpec("relabelled", buildPlacementSpec("a"));
    await updateObject(plane.kube, deployments, buildNamespacedName("relabelled"), ({ metadata }) =>
      Object.assign(metadata.labels ?? {}, { team: "blue" }),
    );
    await waitForSpec("relabelled", buildPlacementSpec("b"));
    await editPolicy("blue", buildTeamSelectors("green"));
    await waitUntil(async () => !getClaim(await readTemplate("relabelled")));
  });

  it("keeps the binding of a deleted policy for the next policy that claims the template", async () => {
    const originalPolicy = await propagateDeployment("reclaimed");
    const { metadata, spec } = (await readBinding("reclaimed")) as KubeObject;
    await plane.kube.delete(propagationPolicies, originalPolicy);
    await waitForAssertion(async () => {
      expect(await plane.kube.get(propagationPolicies, buildNamespacedName("reclaimed"))).toBeUndefined();
      expect(getClaim((await readBinding("reclaimed")) as KubeObject)).toBeUndefined();
    });
    expect((await readBinding("reclaimed"))?.spec).toEqual(spec);
    await createOnPlane(
      buildPolicy("successor", {
        spec: { resourceSelectors: originalPolicy.spec.resourceSelectors, ...buildPlacementSpec("b") },
      }),
    );
    await waitForSpec("reclaimed", buildPlacementSpec("b"));
    expect((await readBinding("reclaimed"))?.metadata.uid).toBe(metadata.uid);
  });

  it("applies template edits under an invalid policy, which keeps its claim and its last valid placement", async () => {
    const { spec } = await propagateDeployment("invalid");
    await createOnPlane(
      buildPolicy("competing", { spec: { resourceSelectors: spec.resourceSelectors, ...buildPlacementSpec("b") } }),
    );
    await editPolicy("invalid", { placement: { spreadConstraints: [{ minGroups: -1 }] } });
    await waitForEventMessage("invalid", "spec.placement.spreadConstraints[0].minGroups");
    await scaleDeployment("invalid", 4);
    await waitForSpec("invalid", { replicas: 4, ...buildPlacementSpec("a") });
  });

  it("claims again after both manifests are replaced", async () => {
    const { metadata } = await propagateDeployment("replaced", { preemption: "Always" });
    await waitForEventMessage("replaced", "spec.preemption");
    const clearMetadata = (live: KubeObject) =>
      Object.assign(live.metadata, { labels: {}, annotations: {}, finalizers: [] });
    await updateObject(plane.kube, propagationPolicies, buildNamespacedName("replaced"), clearMetadata);
    await updateObject(plane.kube, deployments, buildNamespacedName("replaced"), clearMetadata);
    await waitUntil(async () => getClaim(await readTemplate("replaced"))?.id === metadata.uid);
    await waitUntil(
      async () => (await plane.kube.get(propagationPolicies, metadata))?.metadata.finalizers?.length === 1,
    );
  });

  it("reports a misspelt kind", async () => {
    await createOnPlane(
      buildPolicy("misspelt", { spec: { resourceSelectors: [{ ...DEPLOYMENT_SELECTOR, kind: "Deploymnet" }] } }),
    );
    await waitForEventMessage("misspelt", "Deploymnet of apps/v1 is not served");
  });

  it("waits for dependent overrides", async () => {
    await createOnPlane(
      buildPolicy("dependent", { spec: { dependentOverrides: ["tuning"], ...buildPlacementSpec("a") } }),
    );
    await createOnPlane(buildDeployment("dependent"));
    await waitForEventMessage("dependent", "tuning");
    expect(await readBinding("dependent")).toBeUndefined();
    await createOnPlane({
      apiVersion: propagationPolicies.apiVersion,
      kind: "OverridePolicy",
      metadata: buildNamespacedName("tuning"),
      spec: {},
    });
    await waitForSpec("dependent", buildPlacementSpec("a"));
  });

  it("binds cluster-scoped templates, including two with the same default binding name", async () => {
    const role = { apiVersion: RBAC_API_VERSION, kind: "ClusterRole" };
    const resourceSelectors = ["x:y", "x.y"].map((name) => ({ ...role, name }));
    await createOnPlane({ ...role, metadata: { name: "x:y" } });
    const { apiVersion, kind } = clusterPropagationPolicies;
    const clusterPolicy = await createOnPlane({
      apiVersion,
      kind,
      metadata: { name: "roles" },
      spec: { resourceSelectors, ...buildPlacementSpec("a") },
    });
    const readClusterBinding = async () =>
      (await plane.kube.get(clusterResourceBindings, { name: "x.y-clusterrole" })) as KubeObject;
    await waitUntil(async () => Boolean(await readClusterBinding()));
    await createOnPlane({ ...role, metadata: { name: "x.y" } });
    await waitUntil(async () =>
      Boolean(await plane.kube.get(clusterResourceBindings, getHashedBindingRef({ ...role, name: "x.y" }))),
    );
    await plane.kube.delete(clusterPropagationPolicies, clusterPolicy);
    await waitUntil(
      async () =>
        !getClaim(await readClusterBinding()) &&
        !(await plane.kube.get(clusterPropagationPolicies, clusterPolicy.metadata)),
    );
  });

  it("updates a dependency's binding when its template changes", async () => {
    const template = await createOnPlane(buildDeployment("dependency"));
    const emptyBinding = buildEmptyBinding(template, randomUUID());
    await createOnPlane({
      ...emptyBinding,
      spec: { ...emptyBinding.spec, requiredBy: [buildNamespacedName("parent")] },
    });
    await scaleDeployment("dependency", 3);
    await waitUntil(
      async () => getRevisionId((await readBinding("dependency")) ?? emptyBinding) !== getRevisionId(emptyBinding),
    );
    expect((await readBinding("dependency"))?.spec.replicas).toBeUndefined();
  });
});

describe.concurrent("garbage collection", () => {
  it("deletes the binding and Works of a deleted template, and a Work that is created afterwards", async () => {
    await propagateDeployment("deleted");
    const bindingId = getBindingId((await readBinding("deleted")) as KubeObject);
    const existingWork = await createOnPlane(buildBoundWork("deleted", bindingId));
    await assertConsistently(async () => expect(await plane.kube.get(works, existingWork.metadata)).toBeDefined());
    await plane.kube.delete(deployments, await readTemplate("deleted"));
    await removeBindingFinalizer("deleted");
    await waitUntil(async () => !(await plane.kube.get(works, existingWork.metadata)));
    const lateWork = await createOnPlane(buildBoundWork("deleted", bindingId, "b"));
    await waitUntil(async () => !(await plane.kube.get(works, lateWork.metadata)));
  });

  it("re-creates a deleted binding", async () => {
    await propagateDeployment("recreated");
    await plane.kube.delete(resourceBindings, (await readBinding("recreated")) as KubeObject);
    await removeBindingFinalizer("recreated");
    await waitForSpec("recreated", buildPlacementSpec("a"));
  });

  it("orphans the binding when the deletion has propagationPolicy Orphan", async () => {
    await propagateDeployment("orphan");
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Orphan" };
    await plane.kube.request({
      method: "DELETE",
      path: buildObjectPath(deployments, buildNamespacedName("orphan")),
      body,
    });
    await waitUntil(async () => !(await readTemplate("orphan")));
    await assertConsistently(async () =>
      expect((await readBinding("orphan"))?.metadata).not.toHaveProperty("deletionTimestamp"),
    );
  });
});

it("suspends and resumes by policy or by workload", async () => {
  const runCommand = (...args: string[]) => executeFlotilla([...args, "--kubeconfig", plane.kubeconfig]);
  await propagateDeployment("suspended");
  expect(await runCommand("suspend", "suspended")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("all clusters"),
  });
  await waitForSpec("suspended", { suspension: { dispatching: true } });
  await runCommand("resume", "deployment/suspended", "--cluster", "a");
  await waitForSpec("suspended", { suspension: { dispatchingOnClusters: { clusterNames: ["b"] } } });
  await runCommand("resume", "pp/suspended");
  await waitUntil(async () => (await readBinding("suspended"))?.spec.suspension === undefined);
  expect(await runCommand("suspend", "nonexistent")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("nonexistent"),
  });
});

it("writes nothing on a restart, even with a Lazy change pending, but deletes a stale Work", async () => {
  await propagateDeployment("lazy", { activationPreference: "Lazy" });
  await createOnPlane(buildDeployment("earlier"));
  await createOnPlane(buildPolicy("earlier", { spec: { activationPreference: "Lazy", ...buildPlacementSpec("a") } }));
  await waitUntil(async () => Boolean(getClaim(await readTemplate("earlier"))));
  await editPolicy("lazy", buildPlacementSpec("b"));
  await runProcess.stop();
  const staleWork = await createOnPlane(buildBoundWork("lazy", "an-earlier-binding"));
  const listObjects = () => Promise.all([plane.kube.list(resourceBindings), plane.kube.list(deployments)]);
  const objectsBefore = await listObjects();

  runProcess = startRun();
  await waitUntil(async () => !(await plane.kube.get(works, staleWork.metadata)));
  await assertConsistently(async () => expect(await listObjects()).toEqual(objectsBefore));
  await assertSpec("lazy", buildPlacementSpec("a"));
  expect(await readBinding("earlier")).toBeUndefined();

  await Promise.all([scaleDeployment("lazy", 3), scaleDeployment("earlier", 3)]);
  await waitForSpec("lazy", buildPlacementSpec("b"));
  await waitForSpec("earlier", buildPlacementSpec("a"));
});
