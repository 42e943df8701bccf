import { expect, it } from "vitest";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { overridePolicies, propagationPolicies } from "../../shared/api/policies.ts";
import { works } from "../../shared/api/work.ts";
import { setPathValue } from "../../shared/json/tree.ts";
import { buildConfigMap, buildNamespacedObject, buildPolicy } from "../support/objects.ts";
import {
  completeRollout,
  createHarnessWithDeployment,
  findWork,
  NO_EXECUTE_TAINT,
  PREFER_A,
  WEB,
} from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

const createHarness = () => createHarnessWithDeployment({ cachesObjects: true, policyChanges: PREFER_A });
const editTemplate = ({ plane }: Harness, minReadySeconds: number) =>
  plane.patch(deployments, WEB, { spec: { minReadySeconds } });
const getMemberSpec = (harness: Harness) => harness.getMember("a").get(deployments, WEB)?.spec;

/** Another copy of Flotilla reacts to `change`. `harness` gets the resulting writes as watch events only. */
async function runOtherCopy(harness: Harness, change: (other: Harness) => unknown): Promise<void> {
  const other = harness.clone({});
  await change(other);
  await other.runUntilIdle();
  for (const [source, target] of [
    [other.plane, harness.plane],
    [other.getMember("a"), harness.getMember("a")],
  ]) {
    const written = [...source.objects].filter(([key, object]) => target.objects.get(key) !== object);
    const deleted = [...target.objects].filter(([key]) => !source.objects.has(key));
    Object.assign(target, { objects: new Map(source.objects), resourceVersion: source.resourceVersion });
    for (const [, object] of written) target.onWrite(object, false);
    for (const [, object] of deleted)
      target.onWrite(setPathValue(object, ["metadata", "resourceVersion"], String(source.resourceVersion)), true);
  }
}

it("delivers an edit while the watches of bindings and Works show nothing, and does not repeat it later", async () => {
  const harness = await createHarness();
  harness.relay.pausedKinds.add(resourceBindings.kind).add(works.kind);
  editTemplate(harness, 7);
  await harness.runUntilIdle();
  expect(getMemberSpec(harness).minReadySeconds).toBe(7);

  const taskCount = harness.completedTasks.length;
  harness.relay.pausedKinds.clear();
  await harness.runUntilIdle();
  expect(harness.completedTasks).toHaveLength(taskCount);
});

it.each([[[deployments.kind]], [[resourceBindings.kind]], [[works.kind]], [[deployments.kind, resourceBindings.kind]]])(
  "does not revert another copy's edit while the watches of %j lag",
  async (kinds) => {
    const harness = await createHarness();
    for (const kind of kinds) harness.relay.pausedKinds.add(kind);
    await runOtherCopy(harness, (other) => editTemplate(other, 7));
    const getVersions = () => [harness.plane, harness.getMember("a")].map(({ resourceVersion }) => resourceVersion);
    const deliveredVersions = getVersions();
    await harness.runUntilIdle();
    expect(getVersions()).toEqual(deliveredVersions);
    expect(getMemberSpec(harness).minReadySeconds).toBe(7);
  },
);

it("honours a suspension that precedes an edit, although the policy's watch lags", async () => {
  const harness = await createHarness();
  harness.relay.pausedKinds.add(propagationPolicies.kind);
  harness.plane.patch(propagationPolicies, WEB, { spec: { suspension: { dispatching: true } } });
  editTemplate(harness, 7);
  await harness.runUntilIdle();
  expect(findWork(harness, "a").spec.suspendDispatching).toBe(true);
  expect(getMemberSpec(harness).minReadySeconds).toBeUndefined();
});

it("applies an override that precedes an edit, although the override's watch lags", async () => {
  const harness = await createHarness();
  harness.relay.pausedKinds.add(overridePolicies.kind);
  const overrideRules = [{ overriders: { plaintext: [{ path: "/spec/paused", operator: "add", value: true }] } }];
  const { apiVersion, kind } = overridePolicies;
  harness.plane.create({ apiVersion, kind, metadata: WEB, spec: { overrideRules } });
  editTemplate(harness, 7);
  await harness.runUntilIdle();
  expect(getMemberSpec(harness)).toMatchObject({ minReadySeconds: 7, paused: true });
});

it("keeps the old member object if the replacement has failed since its last watch event", async () => {
  const harness = await createHarness();
  harness.plane.patch(clusters, { name: "b" }, { spec: { secretRef: { namespace: "karmada-cluster", name: "b" } } });
  harness.plane.patch(clusters, { name: "a" }, { spec: { taints: [NO_EXECUTE_TAINT] } });
  await harness.runFor(1000);
  completeRollout(harness, "b");
  harness.relay.deliverEvents();
  harness.relay.pausedKinds.add(deployments.kind);
  harness.getMember("b").patch(deployments, WEB, { status: { availableReplicas: 0, readyReplicas: 0 } });
  await harness.runFor(1000);
  expect(findWork(harness, "b").status.manifestStatuses[0].health).toBe("Healthy");
  expect(getMemberSpec(harness)).toBeDefined();
});

it("repairs at a resync what it missed, from verified reads", async () => {
  const harness = await createHarness();
  harness.relay.pausedKinds.add(deployments.kind);
  editTemplate(harness, 7);
  harness.relay.resync();
  // The list is outdated before its tasks run.
  editTemplate(harness, 8);
  harness.requests.length = 0;
  await harness.runUntilIdle();
  const memberWrites = harness.writes.filter(({ server }) => server === "a");
  expect(memberWrites.map(({ body }) => body.spec.minReadySeconds)).toEqual([8]);
});

it("reports a regression although the cached Work lacks the status that another copy wrote", async () => {
  const harness = await createHarness();
  const setStatus = (status) => harness.getMember("a").patch(deployments, WEB, { status });
  setStatus({ observedGeneration: 1 });
  await harness.runUntilIdle();
  harness.relay.pausedKinds.add(works.kind);
  await runOtherCopy(harness, (other) => completeRollout(other, "a"));
  setStatus({ replicas: null, updatedReplicas: null, readyReplicas: null, availableReplicas: null });
  await harness.runUntilIdle();
  expect(findWork(harness, "a").status.manifestStatuses[0].health).toBe("Unhealthy");
});

it("does not run a Job again whose end only another copy has seen", async () => {
  const harness = new Harness({ cachesObjects: true });
  const jobs = { apiVersion: "batch/v1", kind: "Job" };
  const apiEnablements = [{ groupVersion: "batch/v1", resources: [{ name: "jobs", kind: "Job" }] }];
  const member = harness.addMember("a", { status: { apiEnablements } });
  harness.plane.create(buildPolicy("web", { spec: { resourceSelectors: [jobs] } }));
  const template = { spec: { restartPolicy: "Never", containers: [{ name: "app", image: "app" }] } };
  harness.plane.create(buildNamespacedObject("batch/v1", "Job", "web", { spec: { template } }));
  await harness.runUntilIdle();
  member.patch(jobs, WEB, { status: { active: 1 } });
  await harness.runUntilIdle();
  harness.relay.pausedKinds.add(works.kind).add(resourceBindings.kind);
  const status = { active: null, succeeded: 1, conditions: [{ type: "Complete", status: "True" }] };
  await runOtherCopy(harness, async (other) => {
    other.getMember("a").patch(jobs, WEB, { status });
    await other.runUntilIdle();
    other.getMember("a").delete(jobs, WEB);
  });
  await harness.runFor(1000);
  expect(member.list(jobs)).toEqual([]);
});

it("does not revert a dependency that it has read ahead of its watch", async () => {
  const harness = await createHarnessWithDeployment({
    cachesObjects: true,
    policyChanges: { spec: { propagateDeps: true } },
  });
  const { plane, relay } = harness;
  const useConfigMap = (name: string) => {
    const volumes = [{ name: "config", configMap: { name } }];
    plane.patch(deployments, WEB, { spec: { template: { spec: { volumes } } } });
    return harness.runFor(1000);
  };
  // The first dependency starts the watch of its kind.
  await useConfigMap(plane.create(buildConfigMap("first")).metadata.name);
  relay.pausedKinds.add("ConfigMap");
  const old = plane.create(buildConfigMap("second", { version: "old" }));
  plane.patch(old, old.metadata, { data: { version: "new" } });
  await useConfigMap("second");

  const { resourceVersion } = plane;
  relay.deliverPausedEvent(old);
  await harness.runFor(1000);
  expect(plane.resourceVersion).toBe(resourceVersion);
  expect(harness.getMember("a").get(old, old.metadata).data.version).toBe("new");
});
