import { describe, expect, it } from "vitest";
import { APPLIED_PLACEMENT, POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { getRef, type KubeObject } from "../../shared/api/meta.ts";
import { getHashedBindingRef } from "../../shared/api/names.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { readExplanation } from "../../shared/views/explain/read-explanation.ts";
import { parseExplainTarget } from "../../shared/views/explain/target.ts";
import { Inventory } from "../../shared/views/inventory.ts";
import { computePlan } from "../../shared/views/plan/compute-plan.ts";
import type { PlanInputs } from "../../shared/views/plan/inputs.ts";
import { buildBinding, buildCluster, buildDeployment, buildPolicy } from "../support/objects.ts";
import { buildClusterAffinity } from "../support/placements.ts";

function buildInputs(objects: KubeObject[], settings = {}): PlanInputs {
  const inventory = new Inventory();
  for (const object of objects) inventory.put(object);
  const reporter = { note() {}, progress() {} };
  return {
    inventory,
    liveInventory: inventory,
    sources: new Map(),
    settings: { ...defaultSettings, ...settings },
    namespace: "default",
    reporter,
  };
}

const divided = { replicaScheduling: { replicaSchedulingType: "Divided", replicaDivisionPreference: "Aggregated" } };

/** Scheduled to the cluster `a` under `divided`. */
const buildScheduledBinding = (metadata = {}, spec = {}) =>
  buildBinding("web", {
    metadata: {
      labels: { [POLICY_ID_LABEL]: "id" },
      annotations: { [APPLIED_PLACEMENT]: JSON.stringify(divided) },
      ...metadata,
    },
    spec: { placement: divided, clusters: [{ name: "a", replicas: 2 }], ...spec },
  });

const taintedCluster = buildCluster("a", { spec: { taints: [{ key: "outage", effect: "NoExecute" }] } });

describe("computePlan follows the functions", () => {
  const otherResource = { ...getRef(buildDeployment("web")), apiVersion: "example.com/v1" };
  const conflictingBindings = ["web-deployment", getHashedBindingRef(getRef(buildDeployment("web"))).name].map((name) =>
    buildBinding("web", { metadata: { name }, spec: { resource: otherResource, placement: undefined } }),
  );
  const predecessorOwner = { ...getRef(buildDeployment("web")), uid: "old" };

  it.each([
    {
      title: "a malformed Cluster keeps its workloads",
      objects: [buildCluster("a", { spec: { taints: 1 } }), buildCluster("b"), buildScheduledBinding()],
      expected: { after: { a: 2 }, placed: true, reasonCode: undefined },
    },
    {
      title: "a binding that is being deleted is not evicted",
      objects: [taintedCluster, buildScheduledBinding({ deletionTimestamp: "2030-01-01T00:00:00Z" })],
      expected: { after: { a: 2 }, placed: true, reasonCode: "NotScheduled" },
    },
    {
      title: "a template whose binding names are both taken is not placed",
      objects: [buildCluster("a"), buildDeployment("web"), buildPolicy("web"), ...conflictingBindings],
      expected: { after: {}, placed: false, reasonCode: "NameConflict" },
    },
    {
      title: "a re-created template does not inherit its predecessor's binding",
      objects: [
        buildCluster("a"),
        buildDeployment("web", { metadata: { uid: "new" }, spec: { replicas: 3 } }),
        buildPolicy("web", { metadata: { uid: "policy" } }),
        buildScheduledBinding({ ownerReferences: [predecessorOwner] }, { suspension: { scheduling: true } }),
      ],
      expected: { after: { a: 3 }, placed: true, reasonCode: undefined },
    },
    {
      title: "an unschedulable binding loses its targets when its last candidate fails",
      objects: [
        buildCluster("a"),
        buildCluster("b", { status: { resourceSummary: { allocatable: { pods: 1 } } } }),
        buildScheduledBinding({}, { placement: { ...divided, ...buildClusterAffinity("b") } }),
      ],
      scenario: { failCluster: ["b"] },
      expected: { after: {}, placed: false, reasonCode: "Unschedulable" },
    },
  ])("$title", async ({ objects, scenario = {}, expected }) => {
    const { workloads } = await computePlan(buildInputs(objects), scenario, 0);
    expect(workloads.map(({ after, placed, reason }) => ({ after, placed, reasonCode: reason?.code }))).toEqual([
      expected,
    ]);
  });
});

it.each([
  [true, ["EvictionDue"]],
  [false, []],
])("explains a NoExecute taint with enableNoExecuteTaintEviction=%s", async (isEnabled, expectedCodes) => {
  const inputs = buildInputs([taintedCluster, buildCluster("b"), buildScheduledBinding()], {
    enableNoExecuteTaintEviction: isEnabled,
  });
  const { waitsFor } = await readExplanation(parseExplainTarget(["deployment/web"]), inputs);
  expect(waitsFor.map(({ code }) => code)).toEqual(expectedCodes);
});
