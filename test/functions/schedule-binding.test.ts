import { range } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { bindResource } from "../../functions/bind-resource/index.ts";
import { scheduleBinding } from "../../functions/schedule-binding/index.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import { isAwaitingCapacity } from "../../shared/domain/scheduling/library/index.ts";
import { buildBinding } from "../support/objects.ts";
import { buildClusterAffinity, buildWeightedPlacement } from "../support/placements.ts";
import { assertIdempotent } from "./support/assertions.ts";
import { createHarnessWithDeployment, injectConcurrentWrite, WEB_BINDING } from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

const createHarness = (placement: object) =>
  createHarnessWithDeployment({ functions: [bindResource, scheduleBinding], policyChanges: { spec: { placement } } });
const getBinding = ({ plane }) => plane.get(resourceBindings, WEB_BINDING);
const getReplicasByCluster = (harness) =>
  Object.fromEntries(getBinding(harness).spec.clusters?.map(({ name, replicas }) => [name, replicas]) ?? []);

it("divides the replicas among the clusters, once", async () => {
  const harness = await createHarness(buildWeightedPlacement({ a: 1, b: 1 }));
  expect(getReplicasByCluster(harness)).toEqual({ a: 1, b: 1 });
  expect(getCondition(getBinding(harness), "Scheduled")?.status).toBe("True");
  await assertIdempotent(harness, scheduleBinding);
});

it("reports that no cluster fits, and schedules when one joins", async () => {
  const harness = await createHarness(buildClusterAffinity("c"));
  expect(getCondition(getBinding(harness), "Scheduled")).toMatchObject({ status: "False", reason: "NoClusterFit" });
  harness.addMember("c");
  await harness.runFor(1000);
  expect(getReplicasByCluster(harness)).toEqual({ c: 2 });
});

it("keeps a concurrent edit of the binding", async () => {
  const harness = await createHarness(buildWeightedPlacement({ a: 1, b: 1 }));
  harness.plane.patch(resourceBindings, WEB_BINDING, { spec: { replicas: 4 } });
  injectConcurrentWrite(harness.plane, "resourcebindings", () =>
    harness.plane.patch(resourceBindings, WEB_BINDING, { spec: { replicas: 6 } }),
  );
  await harness.runFor(1000);
  expect(getReplicasByCluster(harness)).toEqual({ a: 3, b: 3 });
});

it("lists no clusters for a binding that it skips", async () => {
  const harness = new Harness({ functions: [] });
  const ref = getRef(harness.plane.create(buildBinding("unclaimed")));
  await harness.runStep(scheduleBinding, "schedule", ref);
  expect(harness.requests.map(({ path }) => path.split("/").at(-1))).toEqual([ref.name]);
});

describe("a binding that exceeds the capacity", () => {
  const replicaScheduling = { replicaSchedulingType: "Divided", replicaDivisionPreference: "Aggregated" };
  const changes = {
    metadata: { labels: { [POLICY_ID_LABEL]: "id" } },
    spec: { replicas: 500, replicaRequirements: { resourceRequest: { cpu: "1" } }, placement: { replicaScheduling } },
  };

  async function createHarnessWithMember(): Promise<Harness> {
    const harness = new Harness({ functions: [scheduleBinding] });
    harness.addMember("a");
    await harness.runUntilIdle();
    return harness;
  }

  it("costs the same requests however many others wait, and lists none of them", async () => {
    const harness = await createHarnessWithMember();
    const requestCounts = [];
    for (const index of range(5)) {
      harness.requests.length = 0;
      harness.plane.create(buildBinding(`app-${index}`, changes));
      await harness.runUntilIdle();
      expect(harness.requests.filter(({ path }) => path.includes("resourcebindings?"))).toEqual([]);
      requestCounts.push(harness.requests.length);
    }
    expect(harness.plane.list(resourceBindings).map(isAwaitingCapacity)).toEqual(Array(5).fill(true));
    expect(requestCounts.at(-1)).toBeLessThanOrEqual(requestCounts[1]);
  });

  it("is scheduled on capacity whose event was handled just before the label was written", async () => {
    const harness = await createHarnessWithMember();
    harness.plane.create(buildBinding("web", changes));
    injectConcurrentWrite(harness.plane, "resourcebindings", () => {
      // The event is dropped, since its fan-out would find no labelled binding.
      const { onWrite } = harness.plane;
      harness.plane.onWrite = () => {};
      harness.plane.patch(clusters, { name: "a" }, { status: { resourceSummary: { allocatable: { cpu: "1000" } } } });
      harness.plane.onWrite = onWrite;
    });
    await harness.runUntilIdle();
    expect(getReplicasByCluster(harness)).toEqual({ a: 500 });
  });
});
