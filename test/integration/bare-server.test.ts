import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findBinaries } from "../../infra/sandbox/binaries/index.ts";
import { launchFleet } from "../../infra/sandbox/fleet.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { EXECUTION_FINALIZER, HASHED_BINDING_NAME, SELECTOR_ERROR } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import { getDefaultWorkName } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { buildObjectPath } from "../../shared/kube/paths.ts";
import {
  assertConsistently,
  buildDefinition,
  buildDeployment,
  buildNamespace,
  buildObject,
  buildPolicy,
  createObject,
  editObject,
  executeFlotilla,
  LIFECYCLE_CONTROLLERS,
  RBAC_API_VERSION,
  type RunningCommand,
  readObject,
  type SandboxFleet,
  spawnFlotilla,
  waitUntil,
} from "../support/index.ts";
import { applyShippedRbac } from "../support/shipped-rbac.ts";

const TEST_FINALIZER = "example.com/test";
/** Karmada's hash of `NAMESPACE-web-configmap` is the same for both. */
const COLLIDING_NAMESPACES = ["team-123zx", "team-1dpad"];
const STORAGE = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const CONTAINERS = [{ name: "app", image: "nginx:1.27" }];

let fleet: SandboxFleet;
let plane: KubeClient;
let member: KubeClient;
let runProcess: RunningCommand;

const buildCoreObject = (kind, name, fields = {}, metadata = {}) =>
  buildObject("v1", kind, { namespace: "default", name, ...metadata }, fields);
const buildOwnerReferences = (owner) => [{ ...getRef(owner), uid: owner.metadata.uid, blockOwnerDeletion: true }];

const waitForObject = (kube, object) => waitUntil(async () => (await readObject(kube, object)) ?? false);
const waitForDeletion = (kube, object) => waitUntil(async () => !(await readObject(kube, object)));
const assertExists = (kube, object) =>
  assertConsistently(async () => expect(await readObject(kube, object)).toBeDefined());
const removeFinalizers = (object) => editObject(plane, object, ({ metadata }) => metadata.finalizers.splice(0));
const runCommand = (...args) => executeFlotilla([...args, "--kubeconfig", fleet.plane.kubeconfig]);

async function deleteWithPropagation(object, propagationPolicy = "Background", options = {}) {
  const path = buildObjectPath(await plane.resolve(object), object.metadata);
  await plane.request({ method: "DELETE", path, body: { propagationPolicy, ...options } });
}

function buildSelectorPolicy(name, selectors, metadata = { namespace: "default" }) {
  const kind = metadata.namespace ? "PropagationPolicy" : "ClusterPropagationPolicy";
  return { ...buildPolicy(name, { metadata, spec: { resourceSelectors: selectors } }), kind };
}

function buildOwnedPolicy(owner) {
  const metadata = { namespace: "default", ownerReferences: buildOwnerReferences(owner) };
  return buildSelectorPolicy(
    `${owner.metadata.name}-owned`,
    [{ apiVersion: "v1", kind: "ConfigMap", name: "none" }],
    metadata,
  );
}

/** Creates `template` and a policy for it, and returns the stored template once the member has the object. */
async function propagateTemplate(policyName, template) {
  await createObject(
    plane,
    buildSelectorPolicy(policyName, [getRef(template)], { namespace: template.metadata.namespace }),
  );
  const storedTemplate = await createObject(plane, template);
  await waitForObject(member, template);
  return storedTemplate;
}

async function grantAccess(name, apiGroup, resource) {
  const rules = [{ apiGroups: [apiGroup], resources: [resource], verbs: ["get", "list", "watch", "update"] }];
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name };
  const subjects = [{ kind: "ServiceAccount", namespace: "karmada-system", name: "flotilla" }];
  await createObject(plane, buildObject(RBAC_API_VERSION, "ClusterRole", { name }, { rules }));
  await createObject(plane, buildObject(RBAC_API_VERSION, "ClusterRoleBinding", { name }, { roleRef, subjects }));
}

beforeAll(async () => {
  fleet = await launchFleet(await findBinaries({ withControllerManager: true }), { members: 1 });
  plane = fleet.plane.kube;
  member = fleet.getMember("member1").kube;
  const kubeconfig = await applyShippedRbac(fleet);
  const definition = buildDefinition("Service");
  await Promise.all([plane, member].map((kube) => createObject(kube, definition)));
  await grantAccess("custom-services", "example.com", "services");
  await grantAccess("roles", "rbac.authorization.k8s.io", "clusterroles");
  runProcess = spawnFlotilla(["run", "--kubeconfig", kubeconfig]);
});

afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

/** Defines the deletion tests, which must pass with and without a kube-controller-manager. */
function defineDeletionTests(prefix: string) {
  test.concurrent("a PersistentVolumeClaim is deleted once no scheduled pod uses it", async () => {
    const pvc = await createObject(
      plane,
      buildCoreObject("PersistentVolumeClaim", `${prefix}-data`, { spec: STORAGE }),
    );
    const spec = {
      containers: CONTAINERS,
      volumes: [{ name: "data", persistentVolumeClaim: { claimName: pvc.metadata.name } }],
    };
    await createObject(plane, buildCoreObject("Pod", `${prefix}-unscheduled`, { spec }));
    const scheduledPod = await createObject(
      plane,
      buildCoreObject("Pod", `${prefix}-user`, { spec: { ...spec, nodeName: "node" } }),
    );
    await deleteWithPropagation(pvc);
    await assertExists(plane, pvc);
    await deleteWithPropagation(scheduledPod, "Background", { gracePeriodSeconds: 0 });
    await waitForDeletion(plane, pvc);
  });

  test.concurrent("a namespace is emptied, and is not deleted while an object in it has a finalizer", async () => {
    const name = `${prefix}-shop`;
    const createdNamespace = await createObject(plane, buildNamespace(name));
    const template = await propagateTemplate("web", buildDeployment("web", { metadata: { namespace: name } }));
    const namespacedObjects = await Promise.all(
      [
        buildCoreObject("PersistentVolumeClaim", "data", { spec: STORAGE }, { namespace: name }),
        buildObject(RBAC_API_VERSION, "Role", { namespace: name, name: "reader" }),
        buildObject("example.com/v1", "Service", { namespace: name, name: "custom" }),
      ].map((object) => createObject(plane, object)),
    );
    const blockingSecret = await createObject(
      plane,
      buildCoreObject("Secret", "blocker", {}, { namespace: name, finalizers: [TEST_FINALIZER] }),
    );
    await deleteWithPropagation(createdNamespace);
    for (const object of [template, ...namespacedObjects]) await waitForDeletion(plane, object);
    await waitForDeletion(member, template);
    await assertExists(plane, createdNamespace);
    await removeFinalizers(blockingSecret);
    await waitForDeletion(plane, createdNamespace);
    expect(await plane.list(resourceBindings, { namespace: name })).toEqual([]);
  });

  test.concurrent("an orphaning deletion of a Job preserves its member object and its dependents", async () => {
    const spec = { template: { spec: { containers: CONTAINERS, restartPolicy: "Never" } } };
    const job = await propagateTemplate(
      `${prefix}-job`,
      buildObject("batch/v1", "Job", { namespace: "default", name: `${prefix}-job` }, { spec }),
    );
    const dependents = [
      await createObject(
        plane,
        buildCoreObject("Secret", `${prefix}-result`, {}, { ownerReferences: buildOwnerReferences(job) }),
      ),
      await createObject(plane, buildOwnedPolicy(job)),
    ];
    await deleteWithPropagation(job, "Orphan");
    await waitForDeletion(plane, job);
    for (const dependent of dependents) {
      expect((await readObject(plane, dependent)).metadata.ownerReferences).toBeUndefined();
    }
    await assertExists(member, job);
  });

  test.concurrent("a foreground deletion waits for the Works", async () => {
    const template = await propagateTemplate(`${prefix}-foreground`, buildDeployment(`${prefix}-foreground`));
    const work = {
      ...works,
      metadata: { namespace: "karmada-es-member1", name: getDefaultWorkName(getRef(template)) },
    };
    await editObject(plane, work, ({ metadata }) => metadata.finalizers.push(TEST_FINALIZER));
    await deleteWithPropagation(template, "Foreground");
    await waitUntil(async () => !(await readObject(plane, work)).metadata.finalizers.includes(EXECUTION_FINALIZER));
    await assertExists(plane, template);
    await removeFinalizers(work);
    await waitForDeletion(plane, template);
  });

  test.concurrent("a foreground deletion waits for a blocking dependent", async () => {
    const owner = await propagateTemplate(`${prefix}-owner`, buildDeployment(`${prefix}-owner`));
    const metadata = { ownerReferences: buildOwnerReferences(owner), finalizers: [TEST_FINALIZER] };
    const dependent = await createObject(plane, buildCoreObject("Secret", `${prefix}-dependent`, {}, metadata));
    const ownedPolicy = await createObject(plane, buildOwnedPolicy(owner));
    await deleteWithPropagation(owner, "Foreground");
    await waitUntil(async () => Boolean((await readObject(plane, dependent)).metadata.deletionTimestamp));
    await assertExists(plane, owner);
    await removeFinalizers(dependent);
    await waitForDeletion(plane, owner);
    await waitForDeletion(member, owner);
    expect(await readObject(plane, ownedPolicy)).toBeUndefined();
  });
}

describe("with no kube-controller-manager, under the shipped RBAC", () => {
  defineDeletionTests("bare");

  test.concurrent.each([
    [buildSelectorPolicy("deleted", [{ apiVersion: "v1", kind: "ConfigMap", name: "none" }]), "Foreground"],
    [
      buildObject(
        "policy.karmada.io/v1alpha1",
        "OverridePolicy",
        { namespace: "default", name: "deleted" },
        { spec: {} },
      ),
      "Orphan",
    ],
    [buildNamespace("kube-skipped"), "Foreground"],
    [buildCoreObject("PersistentVolumeClaim", "unselected", { spec: STORAGE }), "Foreground"],
    [
      buildObject(
        "storage.k8s.io/v1",
        "VolumeAttributesClass",
        { name: "fast" },
        { driverName: "example.com", parameters: { a: "b" } },
      ),
      "Background",
    ],
  ])("a deletion completes although no policy selects its object: %#", async (object, propagationPolicy) => {
    await deleteWithPropagation(await createObject(plane, object), propagationPolicy);
    await waitForDeletion(plane, object);
  });

  test.concurrent("a PersistentVolume is deleted once it is not Bound", async () => {
    const claimRef = { namespace: "default", name: "data", uid: "uid" };
    const spec = {
      accessModes: STORAGE.accessModes,
      capacity: { storage: "1Gi" },
      hostPath: { path: "/data" },
      claimRef,
    };
    const volume = await createObject(
      plane,
      buildObject("v1", "PersistentVolume", { name: "volume" }, { spec, status: { phase: "Bound" } }),
    );
    await deleteWithPropagation(volume);
    await assertExists(plane, volume);
    await editObject(plane, volume, (live) => Object.assign(live.status, { phase: "Released" }), "status");
    await waitForDeletion(plane, volume);
  });

  test.concurrent("a member's conditions reach the template, and their timestamps cause no write", async () => {
    const template = await propagateTemplate("conditions", buildDeployment("conditions"));
    await waitUntil(async () => getCondition(await readObject(plane, template), "Available")?.status === "True");
    const writeConditions = (lastUpdateTime) => {
      const conditions = [
        { type: "Available", status: "True", reason: "MinimumReplicasAvailable", lastUpdateTime },
        { type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded", lastUpdateTime },
      ];
      return editObject(member, template, (live) => Object.assign(live.status, { conditions }), "status");
    };
    await writeConditions("2026-01-01T00:00:00Z");
    await waitUntil(async () => getCondition(await readObject(plane, template), "Progressing").status === "False");
    const templateBefore = await readObject(plane, template);
    expect(getCondition(templateBefore, "Progressing").reason).toBe("ProgressDeadlineExceeded");
    expect(templateBefore.status.observedGeneration).toBe(templateBefore.metadata.generation);
    await writeConditions("2026-01-01T00:01:00Z");
    await assertConsistently(async () => expect(await readObject(plane, template)).toEqual(templateBefore));
  });

  test.concurrent.each([
    ["long", buildCoreObject("ConfigMap", "n".repeat(253))],
    ["symbols", buildObject(RBAC_API_VERSION, "ClusterRole", { name: "Team_A::read only" })],
  ])("a name that is invalid for a binding propagates: %s", async (policyName, template) => {
    await propagateTemplate(policyName, template);
    const { stdout } = await runCommand("explain", `${template.kind}/${template.metadata.name}`);
    expect(stdout).toContain("member1");
    await deleteWithPropagation(template);
    await waitForDeletion(member, template);
  });

  test.concurrent("a core and a custom Service with the same name each keep one binding", async () => {
    const coreService = await propagateTemplate(
      "core",
      buildCoreObject("Service", "same-name", { spec: { ports: [{ port: 80 }] } }),
    );
    const customService = buildObject(
      "example.com/v1",
      "Service",
      { namespace: "default", name: "same-name" },
      { spec: { size: 1 } },
    );
    await propagateTemplate("custom", customService);
    const listBindings = async () =>
      (await plane.list(resourceBindings, { namespace: "default" })).filter(
        ({ spec }) => spec.resource.name === "same-name",
      );
    expect((await runCommand("explain", "service.example.com/same-name")).stdout).toContain("default/custom");
    expect((await runCommand("explain", "service/same-name")).stdout).toContain("default/core");

    await deleteWithPropagation(coreService);
    await waitUntil(async () => (await listBindings()).length === 1);
    // Drops the labels and annotations, as `kubectl replace` does.
    await editObject(plane, customService, (live) => {
      Object.assign(live.metadata, { labels: {}, annotations: {} });
      live.spec.size = 2;
    });
    await waitUntil(async () => (await readObject(member, customService)).spec.size === 2);
    const { annotations } = (await readObject(plane, customService)).metadata;
    expect((await listBindings()).map(({ metadata }) => metadata.name)).toEqual([annotations[HASHED_BINDING_NAME]]);
    await deleteWithPropagation(customService);
    await waitForDeletion(member, customService);
  });

  test.concurrent("two templates whose default Work names collide both propagate", async () => {
    const templates = COLLIDING_NAMESPACES.map((name) => buildCoreObject("ConfigMap", "web", {}, { namespace: name }));
    expect(new Set(templates.map((template) => getDefaultWorkName(getRef(template)))).size).toBe(1);
    for (const template of templates) {
      await createObject(plane, buildNamespace(template.metadata.namespace));
      await propagateTemplate("web", template);
    }
    await deleteWithPropagation(templates[1]);
    await waitForDeletion(member, templates[1]);
    expect(await readObject(member, templates[0])).toBeDefined();
  });

  test.concurrent("a policy that can select nothing has an Event and a row in status, until the error is fixed", async () => {
    const cases = [
      [
        buildSelectorPolicy("skipped", [{ apiVersion: "v1", kind: "ConfigMap" }], { namespace: "kube-system" }),
        "kube-system is never propagated",
      ],
      [buildSelectorPolicy("forbidden", [{ apiVersion: "v1", kind: "LimitRange" }]), "LimitRange of v1 is forbidden"],
      [
        buildSelectorPolicy("unserved", [{ apiVersion: "example.org/v1", kind: "Widget" }]),
        "Widget of example.org/v1 is not served",
      ],
      [buildSelectorPolicy("scope", [{ apiVersion: "v1", kind: "PersistentVolume" }]), "is cluster-scoped"],
    ];
    const readSelectorError = async (object) =>
      (await readObject(plane, object)).metadata.annotations?.[SELECTOR_ERROR];
    for (const [object] of cases) await createObject(plane, object);
    for (const [object] of cases) await waitUntil(async () => Boolean(await readSelectorError(object)));
    const spec = {
      target: { apiVersion: "example.org/v1", kind: "Widget" },
      customizations: { retention: { luaScript: "function (" } },
    };
    await createObject(
      plane,
      buildObject("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", { name: "widget" }, { spec }),
    );
    const events = await plane.list(kubeEvents, { fieldSelector: "reason=SelectsNothing" });
    const { stdout } = await runCommand("status", "-o", "wide");
    for (const [, expected] of cases) {
      expect(events.map(({ message }) => message).join()).toContain(expected);
      expect(stdout).toContain(expected);
    }
    expect(stdout).toMatch(/Invalid +ResourceInterpreterCustomization widget/);
    await grantAccess("limit-ranges", "", "limitranges");
    await waitUntil(async () => !(await readSelectorError(cases[1][0])));
  });
});

describe("with a kube-controller-manager", () => {
  beforeAll(() => fleet.servers.startControllers(fleet.plane, LIFECYCLE_CONTROLLERS));
  defineDeletionTests("managed");
});
