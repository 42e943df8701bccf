import { describe, expect, it, vi } from "vitest";
import { probeCluster } from "../../functions/probe-cluster/index.ts";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { leases } from "../../shared/api/builtin.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { formatTimestamp, getRef } from "../../shared/api/meta.ts";
import { ApiError, UnreachableError } from "../../shared/kube/transport/errors.ts";
import { buildObject } from "../support/objects.ts";
import { assertIdempotent } from "./support/assertions.ts";
import { createHarnessWithDeployment, WEB, WEB_BINDING } from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

const MINUTE_MS = 60_000;
/** The default on AWS. */
const HOURLY_COLLECTION = { clusterStatusCollectionPeriod: "1h" };
const NODE = { name: "node" };
const nodes = { apiVersion: "v1", kind: "Node" };

const getCluster = ({ plane }) => plane.get(clusters, { name: "a" });
const getStatus = (harness, type = "Ready") => getCondition(getCluster(harness), type)?.status;

/** A Push member whose status the function and then the relay's first cycles have had collected. */
async function createHarness(settings = HOURLY_COLLECTION) {
  const harness = new Harness({ functions: [probeCluster], settings });
  harness.addMember("a", { status: undefined });
  await harness.runWithProbes(harness.relay.monitor.cycleMs);
  return harness;
}

/** The number of ticks with the part `part` that the relay publishes in `durationMs`. */
async function countTicks(harness: Harness, part: string, durationMs: number, beforeCycle?: () => void) {
  harness.relay.publishedChanges.length = 0;
  await harness.runWithProbes(durationMs, beforeCycle);
  return harness.relay.publishedChanges.filter(({ type, parts }) => type === "tick" && parts.includes(part)).length;
}

it("reports a new member's readiness, version, APIs and capacity, once", async () => {
  const harness = new Harness({ functions: [probeCluster] });
  harness.addMember("a", { status: undefined });
  await harness.runUntilIdle();
  expect(getStatus(harness)).toBe("True");
  expect(getCluster(harness).status).toMatchObject({
    kubernetesVersion: "v1.35.0",
    apiEnablements: expect.arrayContaining([expect.objectContaining({ groupVersion: "apps/v1" })]),
    resourceSummary: { allocatable: { cpu: "100" } },
  });
  await assertIdempotent(harness, probeCluster);
});

describe("a Push member", () => {
  it("changes its probe condition within a period, and Ready after the thresholds, with no tick in between", async () => {
    const harness = await createHarness();
    for (const [isReachable, previousStatus, expectedStatus] of [
      [false, "True", "False"],
      [true, "False", "True"],
    ] as const) {
      expect(await countTicks(harness, "endpoint", 2 * MINUTE_MS)).toBe(0);
      harness.getMember("a").isReachable = isReachable;
      await harness.runWithProbes(10_000);
      expect(getStatus(harness, "ProbeSucceeded")).toBe(expectedStatus);
      await harness.runWithProbes(19_000);
      expect(getStatus(harness)).toBe(previousStatus);
      await harness.runWithProbes(12_000);
      expect(getStatus(harness)).toBe(expectedStatus);
    }
  });

  it("is published before a probe that gets no response has timed out", async () => {
    const harness = await createHarness();
    const response = Promise.withResolvers<void>();
    harness.getMember("a").beforeRequest = () => response.promise;
    harness.relay.publishedChanges.length = 0;
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    const cycle = harness.relay.monitor.runCycle();
    await vi.advanceTimersByTimeAsync(10_000 - harness.relay.monitor.cycleMs);
    expect(harness.relay.publishedChanges).toMatchObject([{ type: "tick", parts: ["endpoint"] }]);
    response.resolve();
    await cycle;
  });

  it("stays Ready if only the relay cannot reach it, and its failure and recovery are still noticed", async () => {
    const harness = await createHarness();
    const member = harness.getMember("a");
    member.beforeRequest = () => {
      if (!harness.requests.at(-1).functionName) throw new UnreachableError("no route from the relay");
    };
    await harness.runWithProbes(MINUTE_MS);
    expect(getStatus(harness, "ProbeSucceeded")).toBe("True");
    for (const isReachable of [false, true]) {
      member.isReachable = isReachable;
      await harness.runWithProbes(MINUTE_MS);
      expect(getStatus(harness)).toBe(isReachable ? "True" : "False");
    }
  });

  it("has a revocation noticed within five periods, and causes no tick once that is stored", async () => {
    const harness = await createHarness();
    harness.getMember("a").beforeRequest = ({ path }) => {
      if (path !== "/readyz") throw new ApiError(path, 403);
    };
    await harness.runWithProbes(50_000);
    expect(getCondition(getCluster(harness), "ProbeSucceeded")?.reason).toBe("PermissionsRevoked");
    await harness.runWithProbes(40_000);
    expect(await countTicks(harness, "endpoint", 2 * MINUTE_MS)).toBe(0);
  });

  it("has a stored condition corrected that disagrees with the relay's probe", async () => {
    const harness = await createHarness();
    const conditions = getCluster(harness).status.conditions.map((condition) => ({ ...condition, message: "edited" }));
    harness.plane.patch(clusters, { name: "a" }, { status: { conditions } });
    expect(await countTicks(harness, "endpoint", MINUTE_MS)).toBe(1);
    expect(getCondition(getCluster(harness), "Ready")?.message).toMatch(/healthy/);
  });

  it.each([
    ["probe", ["tick", "endpoint"], 59_000, true],
    ["probe", ["tick", "endpoint"], 61_000, false],
    ["probe", ["tick", "endpoint", "modified"], 61_000, true],
    ["survey", ["tick", "statusDue"], 59 * MINUTE_MS, true],
    ["survey", ["tick", "statusDue"], 61 * MINUTE_MS, false],
  ])("gets requests from %s with hints %j at an age of %i ms: %s", async (step, hints, ageMs, isExpected) => {
    const harness = await createHarness();
    harness.requests.length = 0;
    await harness.runStep(probeCluster, step, getRef(getCluster(harness)), { hints, observedAt: harness.now - ageMs });
    expect(harness.requests.some(({ server }) => server === "a")).toBe(isExpected);
  });
});

describe("a Pull member", () => {
  it("gets no request, and is Unknown if it has no Lease", async () => {
    const harness = new Harness({ functions: [probeCluster] });
    harness.addMember("a", { spec: { syncMode: "Pull" } });
    await harness.runWithProbes(80_000);
    expect(getStatus(harness)).toBe("Unknown");
    expect(harness.requests.filter(({ server }) => server === "a")).toEqual([]);
  });

  it("causes no event while it renews its Lease, and is Unknown as its grace period ends", async () => {
    const harness = new Harness({ functions: [probeCluster] });
    harness.addMember("a", { spec: { syncMode: "Pull" } });
    const name = { namespace: "karmada-cluster", name: "a" };
    harness.plane.create(buildObject(leases.apiVersion, leases.kind, name));
    const renewLease = () => harness.plane.patch(leases, name, { spec: { renewTime: formatTimestamp(harness.now) } });
    await countTicks(harness, "endpoint", 12 * harness.relay.monitor.cycleMs, renewLease);
    expect(harness.relay.publishedChanges).toEqual([]);
    await harness.runWithProbes(40_000);
    expect(getStatus(harness)).toBe("True");
    await harness.runWithProbes(1000);
    expect(getStatus(harness)).toBe("Unknown");
    expect(await countTicks(harness, "endpoint", 2 * MINUTE_MS)).toBe(0);
  });
});

describe("status is collected", () => {
  const DYNAMIC_WEIGHT = {
    spec: {
      placement: {
        replicaScheduling: {
          replicaSchedulingType: "Divided",
          replicaDivisionPreference: "Weighted",
          weightPreference: { dynamicWeight: "AvailableReplicas" },
        },
      },
    },
  };

  it.each([
    [{}, 5],
    [HOURLY_COLLECTION, 0],
    [{ clusterStatusUpdateFrequency: "10s" }, 5],
    [{ clusterStatusUpdateFrequency: "10s", clusterStatusCollectionPeriod: "2m" }, 2],
  ])("with the settings %j, %i times in four minutes", async (settings, expectedCount) => {
    expect(await countTicks(await createHarness(settings), "statusDue", 4 * MINUTE_MS)).toBe(expectedCount);
  });

  it("within ten periods of a new API on the member", async () => {
    const harness = await createHarness();
    const member = harness.getMember("a");
    member.types = [...member.types, { apiVersion: "example.com/v1", kind: "Dial", plural: "dials", namespaced: true }];
    expect(await countTicks(harness, "statusDue", 100_000)).toBe(1);
    expect(getCluster(harness).status.apiEnablements).toContainEqual(
      expect.objectContaining({ groupVersion: "example.com/v1" }),
    );
  });

  it.each([
    { resourceModels: [{ grade: 0, ranges: [{ name: "cpu", min: "0", max: "9000" }] }] },
    { apiEndpoint: "https://replacement.example" },
  ])("at once after the Cluster's spec changes by %j", async (spec) => {
    const harness = await createHarness();
    harness.getMember("a").patch(nodes, NODE, { status: { allocatable: { cpu: "7" } } });
    harness.plane.patch(clusters, { name: "a" }, { spec });
    await harness.runUntilIdle();
    expect(getCluster(harness).status.resourceSummary.allocatable.cpu).toBe("7");
  });

  it("once more if a probe's outcome has changed during the collection", async () => {
    const harness = await createHarness();
    harness.getMember("a").beforeRequest = () => {
      const conditions = getCluster(harness).status.conditions.map((condition) => ({
        ...condition,
        message: "changed",
      }));
      harness.plane.patch(clusters, { name: "a" }, { status: { conditions } });
    };
    const { tasks } = await harness.runStep(probeCluster, "survey", getRef(getCluster(harness)));
    expect(tasks).toMatchObject([{ step: "survey", notBefore: harness.now + 50_000 }]);
  });

  it("once more after a failure", async () => {
    const harness = await createHarness();
    harness.getMember("a").isReachable = false;
    const ref = getRef(getCluster(harness));
    const { tasks } = await harness.runStep(probeCluster, "survey", ref);
    expect(tasks).toMatchObject([{ step: "survey", notBefore: harness.now + 50_000 }]);
    harness.now += 50_000;
    expect((await harness.runStep(probeCluster, "survey", ref, tasks[0])).tasks).toEqual([]);
  });

  it.each([
    ["dynamic weights", DYNAMIC_WEIGHT, 1],
    ["a placement that ignores capacity", {}, 0],
  ])("after a workload with %s is scaled", async (_name, policyChanges, expectedCount) => {
    const harness = await createHarnessWithDeployment({ settings: HOURLY_COLLECTION, policyChanges });
    await harness.runWithProbes(2 * MINUTE_MS);
    harness.plane.patch(deployments, WEB, { spec: { replicas: 9 } });
    expect(await countTicks(harness, "statusDue", 3 * MINUTE_MS)).toBe(expectedCount);
  });

  it("while a binding awaits capacity, and no longer", async () => {
    const harness = await createHarnessWithDeployment({
      settings: HOURLY_COLLECTION,
      policyChanges: DYNAMIC_WEIGHT,
      deploymentChanges: { spec: { replicas: 3000 } },
    });
    const getScheduledStatus = () => getCondition(harness.plane.get(resourceBindings, WEB_BINDING), "Scheduled").status;
    await harness.runWithProbes(2 * MINUTE_MS);
    expect(getScheduledStatus()).toBe("False");
    harness.getMember("a").patch(nodes, NODE, { status: { allocatable: { cpu: "9000", pods: "9000" } } });
    await harness.runWithProbes(50_000);
    expect(getScheduledStatus()).toBe("True");
    await harness.runWithProbes(2 * MINUTE_MS);
    expect(await countTicks(harness, "statusDue", 6 * MINUTE_MS)).toBe(0);
  });
});
