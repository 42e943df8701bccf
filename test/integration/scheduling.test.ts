import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { scheduleBinding } from "../../functions/schedule-binding/index.ts";
import { writeScheduleUpdate } from "../../functions/schedule-binding/write.ts";
import { type Binding, clusterResourceBindings, resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { getRef } from "../../shared/api/meta.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { isAwaitingCapacity, prepareFleet, visit } from "../../shared/domain/scheduling/library/index.ts";
import { startDeadline } from "../../shared/runtime/deadline.ts";
import { createHandler } from "../../shared/runtime/handler.ts";
import { buildClaimedBinding, buildMember, dynamic, getAssignedReplicas } from "../domain/scheduling/samples.ts";
import { createDenyPolicy } from "../support/admission.ts";
import {
  assertConsistently,
  createObject,
  type Plane,
  type RunningCommand,
  spawnFlotilla,
  startPlane,
  updateObject,
  waitForAssertion,
} from "../support/index.ts";

let plane: Plane;
let runProcess: RunningCommand;
let interruptedBinding: Binding;

const createCluster = (name, podCapacity, pool) =>
  createObject(plane.kube, buildMember(name, podCapacity, {}, { labels: { pool } }));
const buildPoolPlacement = (pool, replicaScheduling = undefined) => ({
  clusterAffinity: { labelSelector: { matchLabels: { pool } } },
  replicaScheduling,
});
const createBinding = (name, spec) => createObject(plane.kube, buildClaimedBinding(spec, { name }));
const readBinding = ({ metadata }) =>
  plane.kube.get(metadata.namespace ? resourceBindings : clusterResourceBindings, metadata);

function waitForSchedule(binding, expectedReason, expectedReplicas) {
  return waitForAssertion(async () => {
    const live = await readBinding(binding);
    expect([getCondition(live, "Scheduled")?.reason, getAssignedReplicas(live.spec.clusters)]).toEqual([
      expectedReason,
      expectedReplicas,
    ]);
    return live;
  });
}

beforeAll(async () => {
  plane = await startPlane();
  const fleet = prepareFleet([await createCluster("a", 30, "main"), await createCluster("b", 10, "main")]);
  // Simulates a scheduler that crashes after its first write.
  const clusterAffinities = ["absent", "b"].map((name) => ({ affinityName: name, clusterNames: [name] }));
  const unscheduledBinding = await createBinding("interrupted", {
    placement: { clusterAffinities, replicaScheduling: dynamic },
  });
  interruptedBinding = await plane.kube.update(
    resourceBindings,
    visit(unscheduledBinding, fleet, {}, Date.now()).binding,
  );
  runProcess = spawnFlotilla(["run", "--only=schedule-binding", `--kubeconfig=${plane.kubeconfig}`]);
});

afterAll(async () => {
  await runProcess?.stop();
  await plane?.stop();
});

it("completes the status of an interrupted decision", async () => {
  const { metadata, status } = await waitForSchedule(interruptedBinding, "Success", { b: 2 });
  expect([metadata.generation, status.schedulerObservedGeneration, status.schedulerObservingAffinityName]).toEqual([
    2,
    2,
    "b",
  ]);
});

it("schedules a new binding in two updates, and preserves annotations that it does not own", async () => {
  const countUpdates = async () => {
    const metrics = await plane.kube.connection.readText({ method: "GET", path: "/metrics" });
    const counters = metrics.match(/^apiserver_request_total\{.*resource="resourcebindings".*verb="(PUT|PATCH)".*$/gm);
    return counters.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  };
  const countBefore = await countUpdates();
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "{}" };
  const binding = buildClaimedBinding(
    { replicas: 4, placement: buildPoolPlacement("main", dynamic) },
    { name: "new", annotations },
  );
  const live = await waitForSchedule(await createObject(plane.kube, binding), "Success", { a: 3, b: 1 });
  expect(live.metadata.annotations).toMatchObject(annotations);
  expect(live.status.schedulerObservedGeneration).toBe(live.metadata.generation);
  await waitForAssertion(async () => expect(await countUpdates()).toBe(countBefore + 2));
  await assertConsistently(async () => expect(await countUpdates()).toBe(countBefore + 2), { intervalMs: 700 });
});

it("schedules a cluster-scoped binding once a cluster joins", async () => {
  const { metadata, ...bindingFields } = buildClaimedBinding({ placement: buildPoolPlacement("late") });
  const binding = await createObject(plane.kube, {
    ...bindingFields,
    kind: "ClusterResourceBinding",
    metadata: { ...metadata, namespace: undefined },
  });
  await waitForSchedule(binding, "NoClusterFit", {});
  await createCluster("late", 5, "late");
  await waitForSchedule(binding, "Success", { late: 2 });
});

it("reports insufficient capacity, and schedules when capacity is added", async () => {
  const smallCluster = await createCluster("small", 1, "small");
  const binding = await createBinding("large", { placement: buildPoolPlacement("small", dynamic) });
  expect(isAwaitingCapacity(await waitForSchedule(binding, "Unschedulable", {}))).toBe(true);
  await waitForAssertion(async () => {
    const failureEvents = await plane.kube.list(kubeEvents, {
      namespace: "default",
      fieldSelector: "reason=ScheduleBindingFailed",
    });
    expect(failureEvents.map(({ involvedObject }) => involvedObject.name)).toEqual(
      expect.arrayContaining(["large", "large-deployment"]),
    );
  });
  const addCapacity = ({ status }) => Object.assign(status.resourceSummary.allocatable, { pods: 9 });
  await updateObject(plane.kube, clusters, smallCluster.metadata, addCapacity, "status");
  expect(isAwaitingCapacity(await waitForSchedule(binding, "Success", { small: 2 }))).toBe(false);
});

it("reassigns the replicas of a removed cluster", async () => {
  const [removedCluster] = await Promise.all([
    createCluster("removed", 9, "pair"),
    createCluster("remaining", 9, "pair"),
  ]);
  const binding = await createBinding("shared", { placement: buildPoolPlacement("pair") });
  await waitForSchedule(binding, "Success", { removed: 2, remaining: 2 });
  await updateObject(plane.kube, resourceBindings, binding.metadata, ({ spec }) =>
    Object.assign(spec, { placement: buildPoolPlacement("pair", dynamic) }),
  );
  await waitForSchedule(binding, "Success", { removed: 1, remaining: 1 });
  await plane.kube.delete(clusters, removedCluster);
  await waitForSchedule(binding, "Success", { remaining: 2 });
});

it("does not update a binding until its scheduling is resumed", async () => {
  const binding = await createBinding("suspended", {
    placement: buildPoolPlacement("main"),
    suspension: { scheduling: true },
  });
  await assertConsistently(async () =>
    expect((await readBinding(binding)).metadata.resourceVersion).toBe(binding.metadata.resourceVersion),
  );
  await updateObject(plane.kube, resourceBindings, binding.metadata, ({ spec }) =>
    Object.assign(spec, { suspension: undefined }),
  );
  await waitForSchedule(binding, "Success", { a: 2, b: 2 });
});

it("reports a write that the server rejects, and retries it", async () => {
  const rule = {
    apiGroups: ["work.karmada.io"],
    apiVersions: ["*"],
    resources: ["resourcebindings"],
    operations: ["UPDATE"],
  };
  const validations = [{ expression: "object.spec.resource.name != 'rejected'", message: "over quota" }];
  const policyBinding = await createDenyPolicy(plane.kube, "quota", {
    matchConstraints: { resourceRules: [rule] },
    validations,
  });
  const probeBinding = await createBinding("rejected", { schedulerName: "another" });
  await waitForAssertion(() => expect(plane.kube.patch(resourceBindings, probeBinding, {})).rejects.toThrow());

  const { metadata: baseMetadata, ...bindingFields } = buildClaimedBinding(
    { placement: buildPoolPlacement("main") },
    { name: "rejected" },
  );
  const binding = await createObject(plane.kube, {
    ...bindingFields,
    metadata: { ...baseMetadata, name: "rejected-too" },
  });
  expect(getCondition(await waitForSchedule(binding, "SchedulerError", {}), "Scheduled").message).toContain(
    "over quota",
  );
  await plane.kube.delete(await plane.kube.resolve(policyBinding), policyBinding);
  await waitForSchedule(binding, "Success", { a: 2, b: 2 });
});

it.each([
  ["preserves a concurrent status update", "status", { aggregatedStatus: [{ clusterName: "a" }] }],
  ["fails with a conflict on a concurrent spec update", "spec", { replicas: 9 }],
])("between its two writes, %s", async (_, field, fields) => {
  const { kube } = plane;
  const binding = await createBinding(`raced-${field}`, { schedulerName: "manual" });
  const scheduleUpdate = visit(binding, prepareFleet([buildMember("a")]), { schedulerName: "manual" }, Date.now());
  const applyConcurrentChange = (live) => Object.assign(live, { [field]: { ...live[field], ...fields } });
  async function updateWithRace(type, object) {
    const storedBinding = await kube.update(type, object);
    await updateObject(kube, type, object.metadata, applyConcurrentChange, field === "status" ? "status" : undefined);
    return storedBinding;
  }
  const racingClient = { update: updateWithRace, updateStatus: kube.updateStatus.bind(kube), get: kube.get.bind(kube) };
  const error = await writeScheduleUpdate(
    {},
    { kube: racingClient, hasOtherTasks: () => false },
    binding,
    scheduleUpdate,
  ).catch((cause) => cause);
  const live = await readBinding(binding);
  expect(live[field]).toMatchObject(fields);
  expect([error?.status, getCondition(live, "Scheduled")?.status]).toEqual(
    field === "spec" ? [409, undefined] : [undefined, "True"],
  );
});

it("defers the status write to a speculative task while other functions have tasks", async () => {
  const binding = await createBinding("deferred", { schedulerName: "manual", placement: buildPoolPlacement("main") });
  const host = {
    loadPlane: async () => ({ kube: plane.kube, settings: { ...defaultSettings, schedulerName: "manual" } }),
    hasOtherTasks: () => true,
    send: vi.fn(),
    log: { debug() {} },
  };
  const handler = createHandler(scheduleBinding, host);
  const handleTask = (task) => handler([{ task }], startDeadline(60_000));

  await handleTask({ version: 1, controlPlane: "p", step: "schedule", ref: getRef(binding), observedAt: Date.now() });
  const scheduledBinding = await readBinding(binding);
  expect([scheduledBinding.spec.clusters.length > 0, scheduledBinding.status]).toEqual([true, undefined]);
  const [[[deferredTask]]] = host.send.mock.calls;
  expect(deferredTask.isSpeculative).toBe(true);
  await handleTask(deferredTask);
  const { status } = await waitForSchedule(binding, "Success", getAssignedReplicas(scheduledBinding.spec.clusters));
  expect(status.schedulerObservedGeneration).toBe(scheduledBinding.metadata.generation);
});
