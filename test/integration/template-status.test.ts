import { afterAll, beforeAll, expect, test } from "vitest";
import { resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { getRef } from "../../shared/api/meta.ts";
import { getDefaultWorkName } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { buildObjectPath } from "../../shared/kube/paths.ts";
import { isReadyForKstatus, isReadyForKubectl } from "../domain/interpreters/readiness-oracles.ts";
import { createDenyPolicy } from "../support/admission.ts";
import {
  assertConsistently,
  buildCluster,
  buildDefinition,
  buildDeployment,
  buildNamespacedObject,
  buildPolicy,
  createObject,
  editObject,
  RBAC_API_VERSION,
  type RunningCommand,
  readObject,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";

const MEMBER_NAMES = ["member1", "member2"];
let fleet: SandboxFleet;
let plane: KubeClient;
let runProcess: RunningCommand;

async function propagateObject(object, clusterNames = MEMBER_NAMES) {
  const { name, namespace } = object.metadata;
  const spec = { resourceSelectors: [getRef(object)], placement: { clusterAffinity: { clusterNames } } };
  const kind = namespace ? "PropagationPolicy" : "ClusterPropagationPolicy";
  await createObject(plane, { ...buildPolicy(name, { metadata: { namespace }, spec }), kind });
  return createObject(plane, object);
}

async function listWarnings({ metadata }, reason: string) {
  const events = await plane.list(kubeEvents, { fieldSelector: `involvedObject.uid=${metadata.uid},type=Warning` });
  return events.filter((event) => event.reason === reason).map(({ message }) => message);
}

const waitForWarning = (template, reason: string, pattern: RegExp) =>
  waitForAssertion(async () => expect(await listWarnings(template, reason)).toEqual([expect.stringMatching(pattern)]));

function createOverride(object, path: string) {
  const plaintext = [{ operator: "replace", path, value: 5 }];
  const overrideRules = [{ targetCluster: { clusterNames: ["member2"] }, overriders: { plaintext } }];
  const spec = { resourceSelectors: [getRef(object)], overrideRules };
  return createObject(
    plane,
    buildNamespacedObject("policy.karmada.io/v1alpha1", "OverridePolicy", object.metadata.name, { spec }),
  );
}

/** Makes member1 reject `operation` on objects labelled `rejected: <name>`. `sendDryRun` sends such a request. */
async function rejectOperation(name: string, operation: string, sendDryRun: () => Promise<unknown>) {
  const { kube } = fleet.getMember("member1");
  const resourceRules = [{ apiGroups: ["*"], apiVersions: ["*"], operations: [operation], resources: ["*"] }];
  const matchConstraints = { objectSelector: { matchLabels: { rejected: name } }, resourceRules };
  const validations = [{ expression: "false", message: "change freeze" }];
  await createDenyPolicy(kube, name, { matchConstraints, validations });
  await waitForAssertion(() => expect(sendDryRun()).rejects.toMatchObject({ status: 422 }));
}

/** As in Argo's CRD, the generation is a string. */
const rolloutSchema = {
  type: "object",
  properties: {
    spec: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
    status: {
      type: "object",
      properties: { observedGeneration: { type: "string" }, phase: { type: "string" }, replicas: { type: "integer" } },
    },
  },
};

beforeAll(async () => {
  fleet = await startFleet({ members: 2 });
  plane = fleet.plane.kube;
  for (const definition of [
    buildDefinition("Widget", { subresources: { status: {} } }),
    buildDefinition("Gadget", { subresources: {} }),
    buildDefinition(
      "Rollout",
      { subresources: { status: {} }, schema: { openAPIV3Schema: rolloutSchema } },
      "argoproj.io",
    ),
    buildDefinition("HelmRelease", { subresources: { status: {} } }, "helm.toolkit.fluxcd.io"),
  ]) {
    for (const { kube } of [fleet.plane, ...fleet.members]) {
      await createObject(kube, definition);
      await waitUntil(() =>
        kube.resolve({ apiVersion: `${definition.spec.group}/v1`, kind: definition.spec.names.kind }),
      );
    }
  }
  runProcess = spawnFlotilla(["run", "--kubeconfig", fleet.plane.kubeconfig]);
});
afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

test.concurrent("a Duplicated Deployment is ready once every target is, and its binding keeps each target's count", async () => {
  const webDeployment = buildDeployment("web");
  await fleet.getMember("member2").setHealthy(webDeployment.metadata, false);
  await createOverride(webDeployment, "/spec/replicas");
  await propagateObject(webDeployment);
  const waitForStatus = (readyCounts: number[], isReady: boolean) =>
    waitForAssertion(async () => {
      const { status } = await plane.get(resourceBindings, { namespace: "default", name: "web-deployment" });
      expect(status.aggregatedStatus.map(({ status }) => status.readyReplicas ?? 0)).toEqual(readyCounts);
      const template = await readObject(plane, webDeployment);
      expect(template.status).toMatchObject({ replicas: 2, observedGeneration: template.metadata.generation });
      expect([isReadyForKubectl(template), isReadyForKstatus(template)]).toEqual([isReady, isReady]);
    });
  await waitForStatus([2, 0], false);
  await fleet.getMember("member2").setHealthy(webDeployment.metadata, true);
  await waitForStatus([2, 5], true);
});

test.concurrent("a custom resource is ready once every target has observed its generation", async () => {
  const widget = await propagateObject(
    buildNamespacedObject("example.com/v1", "Widget", "sized", { spec: { size: 1 } }),
  );
  const reportReady = async (member: string, size: number) => {
    const { kube } = fleet.getMember(member);
    await waitUntil(async () => (await readObject(kube, widget))?.spec.size === size);
    const conditions = [{ type: "Ready", status: "True" }];
    const setStatus = (live) =>
      Object.assign(live, { status: { observedGeneration: live.metadata.generation, size, conditions } });
    await editObject(kube, widget, setStatus, "status");
  };
  const isReady = async () => isReadyForKstatus(await readObject(plane, widget));
  for (const size of [1, 2]) {
    await editObject(plane, widget, ({ spec }) => Object.assign(spec, { size }));
    await reportReady("member1", size);
    // A status from before the first scheduling is not ready either, and is removed until a member reports.
    await waitUntil(async () => (await readObject(plane, widget)).status?.conditions && !(await isReady()));
    await assertConsistently(async () => expect(await isReady()).toBeFalsy());
    await reportReady("member2", size);
    await waitUntil(isReady);
    expect((await readObject(plane, widget)).status).toMatchObject({ observedGeneration: size, size });
  }
});

test.concurrent("a Rollout has its targets' sum and least advanced phase, with a generation that its CRD accepts", async () => {
  const rollout = buildNamespacedObject("argoproj.io/v1", "Rollout", "canary", { spec: { replicas: 2 } });
  await propagateObject(rollout);
  for (const [member, phase] of Object.entries({ member1: "Healthy", member2: "Degraded" })) {
    const { kube } = fleet.getMember(member);
    await waitUntil(() => readObject(kube, rollout));
    const setStatus = (live) =>
      Object.assign(live, { status: { observedGeneration: String(live.metadata.generation), phase, replicas: 2 } });
    await editObject(kube, rollout, setStatus, "status");
  }
  const expectedStatus = { observedGeneration: "1", phase: "Degraded", replicas: 4 };
  await waitForAssertion(async () => expect((await readObject(plane, rollout)).status).toEqual(expectedStatus));
  expect(await listWarnings(await readObject(plane, rollout), "StatusUpdateFailed")).toEqual([]);
});

test.concurrent("a HelmRelease's suspend follows the template until a client sets it on the member", async () => {
  const spec = { suspend: true, revision: 1 };
  const release = buildNamespacedObject("helm.toolkit.fluxcd.io/v1", "HelmRelease", "chart", { spec });
  const { kube } = fleet.getMember("member1");
  const waitForSpec = (expectedSpec) =>
    waitForAssertion(async () => expect((await readObject(kube, release))?.spec).toEqual(expectedSpec));
  await propagateObject(release, ["member1"]);
  await waitForSpec(spec);
  await editObject(plane, release, (template) => Object.assign(template.spec, { suspend: false }));
  await waitForSpec({ suspend: false, revision: 1 });
  const path = `${buildObjectPath(await kube.resolve(release), release.metadata)}?fieldManager=flux`;
  await kube.request({
    method: "PATCH",
    path,
    contentType: "application/merge-patch+json",
    body: { spec: { suspend: true } },
  });
  await editObject(plane, release, (template) => Object.assign(template.spec, { revision: 2 }));
  await waitForSpec({ suspend: true, revision: 2 });
});

test.concurrent("a custom resource is not ready until its CRD is applied to every selected cluster", async () => {
  const definition = buildDefinition("Sprocket", { subresources: { status: {} } });
  const metadata = { ...definition.metadata, labels: { rejected: "definition" } };
  const { kube } = fleet.getMember("member1");
  const path = `/apis/${definition.apiVersion}/customresourcedefinitions?dryRun=All`;
  await rejectOperation("definition", "CREATE", () =>
    kube.request({ method: "POST", path, body: { ...definition, metadata } }),
  );
  await propagateObject({ ...definition, metadata });
  await waitUntil(() => plane.resolve({ apiVersion: "example.com/v1", kind: "Sprocket" }));
  const sprocket = await propagateObject(buildNamespacedObject("example.com/v1", "Sprocket", "early"));
  const reportReady = (member: string) => {
    const status = { conditions: [{ type: "Ready", status: "True" }] };
    return waitUntil(() =>
      editObject(fleet.getMember(member).kube, sprocket, (live) => Object.assign(live, { status }), "status"),
    );
  };
  await reportReady("member2");
  await waitForAssertion(async () =>
    expect((await readObject(plane, sprocket)).status.conditions).toMatchObject([{ type: "Ready", status: "Unknown" }]),
  );
  await editObject(plane, definition, (live) => delete live.metadata.labels.rejected);
  await reportReady("member1");
  await waitUntil(async () => isReadyForKstatus(await readObject(plane, sprocket)));
});

test.concurrent("a custom resource without a status subresource is not written", async () => {
  const gadget = await propagateObject(buildNamespacedObject("example.com/v1", "Gadget", "plain"), ["member1"]);
  const { kube } = fleet.getMember("member1");
  await waitUntil(() => editObject(kube, gadget, (live) => Object.assign(live, { status: { phase: "Done" } })));
  await waitForAssertion(async () => {
    const { status } = await plane.get(resourceBindings, { namespace: "default", name: "plain-gadget" });
    expect(status.aggregatedStatus).toMatchObject([{ status: { phase: "Done" } }]);
  });
  await assertConsistently(async () => expect(await readObject(plane, gadget)).not.toHaveProperty("status"));
});

test.concurrent("a rejected apply records one Warning on a cluster-scoped template", async () => {
  const metadata = { name: "reader", labels: { rejected: "create" } };
  const role = { apiVersion: RBAC_API_VERSION, kind: "ClusterRole", metadata };
  const path = `/apis/${role.apiVersion}/clusterroles?dryRun=All`;
  await rejectOperation("create", "CREATE", () =>
    fleet.getMember("member1").kube.request({ method: "POST", path, body: role }),
  );
  const template = await propagateObject(role);
  await waitForWarning(template, "SyncFailed", /^Cannot apply ClusterRole reader on cluster member1: .*change freeze/);
  await assertConsistently(async () => expect(await listWarnings(template, "SyncFailed")).toHaveLength(1), {
    durationMs: 4000,
  });
});

test.concurrent("a rejected deletion records one Warning on the deleted template", async () => {
  const metadata = { namespace: "default", name: "frozen", labels: { rejected: "delete" } };
  const template = await propagateObject({ apiVersion: "v1", kind: "ConfigMap", metadata });
  const { kube } = fleet.getMember("member1");
  await waitUntil(async () => Boolean(await readObject(kube, template)));
  const path = "/api/v1/namespaces/default/configmaps/frozen?dryRun=All";
  await rejectOperation("delete", "DELETE", () => kube.request({ method: "DELETE", path }));
  await plane.delete(await plane.resolve(template), template);
  await waitForWarning(template, "DeletionBlocked", /^Cannot delete .*frozen on cluster member1: .*change freeze/);
  await assertConsistently(async () => expect(await listWarnings(template, "DeletionBlocked")).toHaveLength(1));
});

test.concurrent("a failed override records a Warning on the template, which is then not ready", async () => {
  const widget = buildNamespacedObject("example.com/v1", "Widget", "overridden");
  await createOverride(widget, "/spec/absent/field");
  const template = await propagateObject(widget, ["member2"]);
  await waitForWarning(template, "SyncWorkFailed", /^member2: /);
  await waitUntil(async () => !isReadyForKstatus(await readObject(plane, widget)));
});

test.concurrent.each([
  ["ConfigMap", /on cluster agent-\w+: denied: 804613$/],
  ["Secret", /on cluster agent-\w+: see the Applied condition of Work [^:]*$/],
])("karmada-agent's failure to apply a %s records a Warning on the template", async (kind, expected) => {
  const apiEnablements = [{ groupVersion: "v1", resources: [{ name: `${kind.toLowerCase()}s`, kind }] }];
  const name = `agent-${kind.toLowerCase()}`;
  await createObject(plane, buildCluster(name, { spec: { syncMode: "Pull" }, status: { apiEnablements } }));
  const template = await propagateObject(buildNamespacedObject("v1", kind, name), [name]);
  const failure = { status: "False", reason: "AppliedFailed", message: "denied: 804613" };
  const conditions = [{ type: "Applied", ...failure, lastTransitionTime: "2026-01-01T00:00:00Z" }];
  const workName = { namespace: `karmada-es-${name}`, name: getDefaultWorkName(getRef(template)) };
  await waitUntil(() =>
    updateObject(plane, works, workName, (work) => Object.assign(work, { status: { conditions } }), "status"),
  );
  await waitForWarning(template, "SyncFailed", expected);
});
