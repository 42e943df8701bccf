import { EventEmitter, once } from "node:events";
import { compact, mapValues } from "es-toolkit";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { kubeEvents, secrets } from "../../shared/api/builtin.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { CLUSTER_NAMESPACE, WORK_ID_LABEL } from "../../shared/api/keys.ts";
import type { Request } from "../../shared/kube/transport/connection.ts";
import { UnreachableError } from "../../shared/kube/transport/errors.ts";
import { ApplicationHistory } from "../faults/application-history.ts";
import { createBackup, restoreBackup } from "../faults/backup.ts";
import { listConvergenceErrors } from "../faults/convergence.ts";
import { GUARD_DISABLERS } from "../faults/guards.ts";
import { type Harness, startHarness } from "../faults/harness.ts";
import { listViolations } from "../faults/invariants.ts";
import { Random } from "../faults/random.ts";
import { describeFailures, Round } from "../faults/round.ts";
import { SimulatedCloud } from "../faults/simulated-cloud.ts";
import { buildTimeline } from "../faults/timeline.ts";
import { createUnmanagedObjects } from "../faults/unmanaged-objects.ts";
import { SECRET_MARKER, Workload } from "../faults/workload.ts";
import {
  assertConsistently,
  buildNamespace,
  createObject,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";

let harness: Harness;
let cloud: SimulatedCloud | undefined;

beforeAll(async () => {
  harness = await startHarness({ members: 2 });
  await createUnmanagedObjects(harness.fixtures[0]);
});
afterEach(async () => {
  await cloud?.stop();
  harness.network.interceptor = undefined;
});
afterAll(() => harness?.stop());

function startCloud() {
  cloud = new SimulatedCloud(harness);
  cloud.restartRelay();
  return cloud;
}

async function applyChanges(workload: Workload, changes = {}) {
  Object.assign(workload.desired, changes);
  await workload.applyObject(workload.policy);
  await workload.applyObject(workload.template);
  return workload;
}

const waitForConvergence = (workload: Workload) =>
  waitForAssertion(() => expect(listConvergenceErrors(workload, false)).toEqual([]));

async function deployWorkload(name: string, changes = {}) {
  const [fixture] = harness.fixtures;
  const desired = { exists: true, revision: 1, replicas: 2, divided: false, suspendedClusters: [], usesSecret: false };
  const workload = new Workload(fixture, name, 0, { ...desired, clusters: ["member1"], ...changes });
  await createObject(fixture.plane.kube, buildNamespace(name));
  if (workload.desired.usesSecret) await workload.applyObject(workload.secret);
  await waitForConvergence(await applyChanges(workload));
  return workload;
}

describe("random histories", () => {
  test.each([
    { seed: 1, type: "deployment", kind: "lossy", histories: 8, durationMs: 4500 },
    { seed: 2, type: "deployment", kind: "run-pair", histories: 6, durationMs: 4500 },
  ] as const)(
    "keep every invariant and converge, in a $kind round of $type histories",
    { timeout: 300_000 },
    async (options) => {
      const failures = await new Round(harness, options).run();
      if (failures.length) expect.fail(describeFailures(harness, options, failures));
      const expectedFault = options.kind === "run-pair" ? "watch lag" : "crash after a write";
      expect(harness.injector.getCount(expectedFault)).toBeGreaterThan(0);
    },
  );

  test("detect a removed safety guard", async () => {
    startCloud();
    const workload = await deployWorkload("unguarded");
    harness.network.interceptor = GUARD_DISABLERS.health;
    await workload.setHealthy("member2", false);
    await applyChanges(workload, { clusters: ["member2"] });
    await waitForAssertion(() =>
      expect(listViolations(buildTimeline(workload)).join()).toMatch("last healthy member object was removed"),
    );
  });
});

test("each application invariant fails without its guard", async () => {
  const [fixture] = harness.fixtures;
  const history = new ApplicationHistory(fixture, 100, new Random(1), harness.injector);
  const { desired, options } = history.workload;
  const componentClusters = mapValues(options.componentClusters, () => ["member1"]);
  Object.assign(desired, { clusters: ["member1"], divided: false });
  Object.assign(options, {
    hasSinglePolicy: false,
    propagateDeps: false,
    selectsDependencies: true,
    componentClusters,
    namedDependencies: ["secret"],
  });
  const waitForViolation = (pattern: RegExp) =>
    waitForAssertion(() => expect(history.listViolations().join()).toMatch(pattern));
  const waitForHistoryConvergence = () =>
    waitForAssertion(() => expect(history.listConvergenceErrors(false)).toEqual([]));
  const migrateComponent = (component: string) => {
    options.componentClusters[component] = ["member2"];
    return history.applyPolicies();
  };
  startCloud();
  await createObject(fixture.plane.kube, buildNamespace(history.workload.namespace));
  await history.createObjects(0);
  await history.removeBlockers();
  await waitForHistoryConvergence();
  expect(history.listViolations()).toEqual([]);

  harness.network.interceptor = GUARD_DISABLERS.takeover;
  await history.deleteWorks(["instance"], ["member1"]);
  await waitForViolation(/its policy always named: Note/);

  harness.network.interceptor = GUARD_DISABLERS.usage;
  await migrateComponent("service");
  await waitForViolation(/lost an object that it uses: Service/);

  harness.network.interceptor = GUARD_DISABLERS.retention;
  await migrateComponent("pvc");
  await waitForViolation(/retained object was deleted: PersistentVolumeClaim/);

  harness.network.interceptor = undefined;
  await history.deleteObjects();
  await waitForHistoryConvergence();
  await history.close();
});

describe("races that random histories rarely produce", () => {
  /** Applies `changes` and delays the next POST to `path`. The returned function sends it and drops the response. */
  async function delayNextCreate(path: string, workload: Workload, changes: object, isResent = false) {
    const barrier = new EventEmitter();
    harness.network.interceptor = async (_functionName, request, server) => {
      if (request.method !== "POST" || !request.path.endsWith(path)) return server.readText(request);
      harness.network.interceptor = undefined;
      barrier.emit("requestReceived");
      await once(barrier, "resume");
      await server.readText(request);
      barrier.emit("requestSent");
      if (isResent) return server.readText(request);
      throw new UnreachableError("the response was lost");
    };
    await Promise.all([once(barrier, "requestReceived"), applyChanges(workload, changes)]);
    return () => Promise.all([once(barrier, "requestSent"), barrier.emit("resume")]);
  }

  async function deleteWorkload(workload: Workload) {
    workload.desired.exists = false;
    await workload.deleteObject(workload.template);
    await waitForConvergence(workload);
  }

  test.each([
    ["the response is lost", "late-object", false],
    ["the create is resent and conflicts", "resent-object", true],
  ])(
    "a member object that is created after its Work's deletion is deleted, though %s",
    async (_case, name, isResent) => {
      const activeCloud = startCloud();
      const workload = await deployWorkload(name, { replicas: 0, divided: true });
      const completeCreate = await delayNextCreate(`/${name}/deployments`, workload, { replicas: 1 }, isResent);
      await deleteWorkload(workload);
      await completeCreate();
      await activeCloud.waitUntilIdle();
      await waitForConvergence(workload);
    },
  );

  test("a Work that is created after its binding has been replaced is removed with no resync", async () => {
    const activeCloud = startCloud();
    const workload = await deployWorkload("late-work");
    await activeCloud.waitUntilIdle();
    const completeCreate = await delayNextCreate("member2/works", workload, { clusters: ["member2"] });
    await deleteWorkload(workload);
    await waitForConvergence(await applyChanges(workload, { exists: true, revision: 2, clusters: ["member1"] }));
    await completeCreate();
    await activeCloud.waitUntilIdle();
    await waitForConvergence(workload);
  });

  /** Fails the requests that match `isFailing`, deletes the workload's only Work, and waits until it is not found. */
  async function deleteWorkWhileFailing(
    workload: Workload,
    isFailing: (functionName: string, request: Request) => boolean,
  ) {
    await cloud?.waitUntilIdle();
    harness.network.interceptor = (functionName, request, server) =>
      isFailing(functionName, request) ? Promise.reject(new UnreachableError("injected")) : server.readText(request);
    const [{ object: work }] = buildTimeline(workload).works;
    await workload.deleteObject(work);
    await waitUntil(() => !workload.fixture.works.live.some(({ metadata }) => metadata.uid === work.metadata.uid));
  }

  const isWorkCreation = ({ method, path, body }: Request) =>
    method === "POST" && path.endsWith("member1/works") && body.metadata.name.startsWith("web-");

  test("a migration between a Work's manual deletion and its re-creation leaves no orphan", async () => {
    const activeCloud = startCloud();
    const workload = await deployWorkload("interrupted-restore");
    await deleteWorkWhileFailing(workload, (_functionName, request) => isWorkCreation(request));
    await applyChanges(workload, { clusters: ["member2"] });
    await waitUntil(() => buildTimeline(workload).memberDeployments.some(({ location }) => location === "member2"));
    harness.network.interceptor = undefined;
    activeCloud.restartRelay();
    await waitForConvergence(workload);
  });

  test("a template's deletion between a Work's manual deletion and its re-creation leaves no orphan", async () => {
    const activeCloud = startCloud();
    const workload = await deployWorkload("deleted-in-restore");
    await deleteWorkWhileFailing(workload, (_functionName, request) => isWorkCreation(request));
    workload.desired.exists = false;
    await workload.deleteObject(workload.template);
    await waitUntil(
      () => !workload.fixture.bindings.live.some(({ metadata }) => metadata.namespace === "deleted-in-restore"),
    );
    harness.network.interceptor = undefined;
    activeCloud.restartRelay();
    await waitForConvergence(workload);
  });

  test("a restored Work gets its status with no resync, though its member object does not change", async () => {
    startCloud();
    const workload = await deployWorkload("restored-status");
    const failingFunctions = new Set(["render-work", "dispatch-work"]);
    await deleteWorkWhileFailing(
      workload,
      (functionName, request) => failingFunctions.has(functionName) && isWorkCreation(request),
    );
    const [{ object: originalWork }] = buildTimeline(workload).works;
    const findWork = () =>
      workload.fixture.works.live.find(({ metadata }) => metadata.name === originalWork.metadata.name);
    // The deletion's events must be handled before the Work is re-created.
    await assertConsistently(() => expect(findWork()).toBeUndefined());
    failingFunctions.delete("dispatch-work");
    await waitForAssertion(() => expect(getCondition(findWork(), "Applied")?.status).toBe("True"), {
      timeoutMs: 15_000,
    });
  });

  test("a re-created Work deletes its member object, though it has never written to it", async () => {
    startCloud();
    const workload = await deployWorkload("unapplied-work");
    const isMemberUpdate = ({ method, path }: Request) => method.startsWith("P") && path.includes("/deployments/web");
    await deleteWorkWhileFailing(
      workload,
      (functionName, request) =>
        functionName === "dispatch-work" && (isWorkCreation(request) || isMemberUpdate(request)),
    );
    const listWorkIds = () =>
      buildTimeline(workload).works.map(({ object }) => object.metadata.labels?.[WORK_ID_LABEL]);
    await waitForAssertion(() => expect(new Set(compact(listWorkIds())).size).toBe(2));
    await deleteWorkload(workload);
  });

  test("a timeout does not delete an old member object whose recovery has not been reported", async () => {
    const activeCloud = startCloud();
    const workload = await deployWorkload("recovered");
    for (const member of ["member1", "member2"]) await workload.setHealthy(member, false);
    await activeCloud.waitUntilIdle();
    harness.network.interceptor = async (functionName, request, server) => {
      const text = await server.readText(request);
      return functionName === "reflect-status" ? text.replace('"availableReplicas":2', '"availableReplicas":0') : text;
    };
    await workload.setHealthy("member1", true);
    await applyChanges(workload, { clusters: ["member2"] });
    await waitUntil(() => buildTimeline(workload).memberDeployments.some(({ location }) => location === "member2"));
    await assertConsistently(() => expect(listViolations(buildTimeline(workload))).toEqual([]), { durationMs: 4500 });
  });
});

test("markers in a Secret and in tokens reach no event, task, log or status", async () => {
  const { leakDetector, fixtures } = harness;
  const [{ plane, members, clusters: clusterRecorder, works, bindings }] = fixtures;
  const { kube } = plane;
  leakDetector.registerSecret(SECRET_MARKER);
  const activeCloud = startCloud();

  const tokens = { rejected: "planted-marker-in-a-token", unprintable: "planted-marker\nin-a-header" };
  leakDetector.registerSecret("planted-marker");
  for (const [name, token] of Object.entries(tokens)) {
    const secretRef = { namespace: CLUSTER_NAMESPACE, name };
    const stringData = { caBundle: members[0].ca, token: leakDetector.registerSecret(token) };
    await kube.create(secrets, { apiVersion: "v1", kind: "Secret", metadata: secretRef, stringData });
    const spec = { syncMode: "Push", apiEndpoint: members[0].link.url, secretRef };
    await createObject(kube, { apiVersion: clusters.apiVersion, kind: clusters.kind, metadata: { name }, spec });
  }
  const workload = await deployWorkload("uses-secret", { usesSecret: true });
  // The member then rejects the update that would repair this drift.
  await updateObject(members[0].kube, secrets, workload.secret.metadata, (memberSecret) =>
    Object.assign(memberSecret, { immutable: true }),
  );
  await waitForAssertion(() => {
    expect(works.live.map((work) => getCondition(work, "Applied")?.message).join()).toMatch("Secret uses-secret/web");
    expect(clusterRecorder.live.filter((cluster) => getCondition(cluster, "Ready")?.status === "False")).toHaveLength(
      2,
    );
  });
  await activeCloud.waitUntilIdle();

  const reportedObjects = [...works.live.map(({ status }) => status), ...bindings.live, ...clusterRecorder.live];
  for (const reportedObject of [...reportedObjects, ...(await kube.list(kubeEvents))])
    leakDetector.scanText("object", JSON.stringify([reportedObject]));
  expect(Math.min(...Object.values(leakDetector.scanCounts))).toBeGreaterThan(0);
  expect(leakDetector.leaks).toEqual([]);

  for (const cluster of clusterRecorder.live) if (cluster.metadata.name in tokens) await kube.delete(clusters, cluster);
  await waitForAssertion(() => expect(clusterRecorder.live).toHaveLength(members.length));
});

describe("a control plane that is restored", () => {
  /** Restores `backup` while Flotilla is stopped, and returns Flotilla's subsequent deletions on the members. */
  async function listDeletionsAfterRestore(backup: Awaited<ReturnType<typeof createBackup>>, newWorkloadName: string) {
    const [{ plane, memberDeployments, memberSecrets }] = harness.fixtures;
    await cloud?.stop();
    await restoreBackup(plane.kube, backup);
    const recorders = [...memberDeployments, ...memberSecrets];
    for (const recorder of recorders) recorder.entries = [];
    const activeCloud = startCloud();
    await deployWorkload(newWorkloadName, { clusters: ["member1", "member2"], usesSecret: true });
    activeCloud.restartRelay();
    await activeCloud.waitUntilIdle();
    return recorders.flatMap(({ entries }) => entries.filter(({ deleted }) => deleted));
  }

  test("from an old backup keeps the member objects that have no Work, and reports them", async () => {
    const [{ plane }] = harness.fixtures;
    const activeCloud = startCloud();
    const olderWorkload = await deployWorkload("older");
    await activeCloud.waitUntilIdle();
    const backup = await createBackup(plane.kube);
    await waitForConvergence(await applyChanges(olderWorkload, { clusters: ["member1", "member2"] }));
    await deployWorkload("newer", { clusters: ["member2"] });

    expect(await listDeletionsAfterRestore(backup, "after-old")).toEqual([]);
    const orphanEvents = (await plane.kube.list(kubeEvents)).filter(({ reason }) => reason === "OrphanedCopy");
    expect(orphanEvents.length).toBeGreaterThanOrEqual(2);
  });

  test("from an empty backup deletes nothing", async () => {
    startCloud();
    await deployWorkload("unrecorded", { usesSecret: true });
    expect(await listDeletionsAfterRestore(new Map(), "after-empty")).toEqual([]);
  });
});
