import { range } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { buildDeployment, buildPolicy } from "../support/objects.ts";
import { completeRollout, NO_EXECUTE_TAINT, PREFER_A } from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

/** The control plane's reads and writes in each phase, for `workloadCount` Deployments. */
async function countRequests(cachesObjects: boolean, workloadCount: number) {
  // A slow machine would otherwise exceed the maximum age of a recent read.
  let clockMs = 0;
  using _clock = vi.spyOn(performance, "now").mockImplementation(() => (clockMs += 0.001));
  const harness = new Harness({ cachesObjects });
  const { plane } = harness;
  const names = range(workloadCount).map((index) => ({ namespace: "default", name: `web-${index}` }));
  async function measurePhase(trigger: () => unknown, memberName: string, expectedNames = names) {
    harness.requests.length = 0;
    trigger();
    await harness.runUntilIdle();
    expect(harness.getMember(memberName).list(deployments)).toHaveLength(expectedNames.length);
    for (const name of expectedNames) completeRollout(harness, memberName, name);
    await harness.runFor(1000);
    const methods = harness.requests.filter(({ server }) => server === "plane").map(({ method }) => method);
    const readCount = methods.filter((method) => method === "GET").length;
    return { readCount, writeCount: methods.length - readCount };
  }
  for (const name of ["a", "b"]) harness.addMember(name);
  plane.create(
    buildPolicy("all", {
      spec: { ...PREFER_A.spec, resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }] },
    }),
  );
  await harness.runUntilIdle();
  const counts = {
    propagate: await measurePhase(() => names.map(({ name }) => plane.create(buildDeployment(name))), "a"),
    edit: await measurePhase(
      () => names.map((name) => plane.patch(deployments, name, { spec: { paused: true } })),
      "a",
    ),
    resync: await measurePhase(() => harness.relay.resync(), "a"),
    failover: await measurePhase(
      () => plane.patch(clusters, { name: "a" }, { spec: { taints: [NO_EXECUTE_TAINT] } }),
      "b",
    ),
  };
  expect(harness.getMember("a").list(deployments)).toEqual([]);
  return {
    ...counts,
    deletion: await measurePhase(() => names.map((name) => plane.delete(deployments, name)), "b", []),
  };
}

// Tasks run one at a time and with no debounce, so nothing is batched: real servers get fewer requests.
describe.for([
  {
    host: "run",
    cachesObjects: true,
    budgets: { propagate: [1, 11], edit: [0, 8], resync: [0, 0], failover: [15, 16], deletion: [12, 5] },
  },
  {
    host: "Lambda",
    cachesObjects: false,
    budgets: { propagate: [18, 11], edit: [19, 8], resync: [4, 0], failover: [29, 16], deletion: [15, 5] },
  },
])("under $host", ({ cachesObjects, budgets }) => {
  it("a further workload costs exactly its budget of reads and writes", async () => {
    const [smaller, larger] = [await countRequests(cachesObjects, 2), await countRequests(cachesObjects, 4)];
    const costs = Object.keys(budgets).map((phase) => [
      phase,
      ["readCount", "writeCount"].map((key) => (larger[phase][key] - smaller[phase][key]) / 2),
    ]);
    expect(Object.fromEntries(costs)).toEqual(budgets);
  });
});
