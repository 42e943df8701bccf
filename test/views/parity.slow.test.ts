import { omit } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { DIVIDE_REPLICAS } from "../../shared/api/keys.ts";
import { formatTimestamp, type KubeObject } from "../../shared/api/meta.ts";
import { getWorkCluster } from "../../shared/api/names.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { works } from "../../shared/api/work.ts";
import { getDivisionWarning } from "../../shared/domain/bindings/replica-rule.ts";
import { isRetained } from "../../shared/domain/bindings/work-state.ts";
import { getManifests } from "../../shared/domain/bindings/works.ts";
import { getReplicasByCluster } from "../../shared/domain/eviction/simulation.ts";
import { Inventory } from "../../shared/views/inventory.ts";
import { computePlan, type Plan } from "../../shared/views/plan/compute-plan.ts";
import type { PlanEntry } from "../../shared/views/plan/entry.ts";
import { readInputs } from "../../shared/views/plan/inputs.ts";
import { Harness } from "../functions/support/harness.ts";
import { PoolHarness } from "../functions/support/pool-harness.ts";
import { buildWeightedPlacement } from "../support/placements.ts";
import {
  buildCustomization,
  buildPool,
  buildPoolDefinition,
  buildPoolPolicy,
  SCALE,
  SIZE_SCRIPTS,
} from "../support/pools.ts";
import { buildApplication, type ParityScenario, scenarioArbitrary, TAINT_POLICY } from "./parity-scenario.ts";

/** The test writes each Cluster's status itself, and events are not compared. */
const functions = catalog.filter(({ name }) => name !== "probe-cluster" && name !== "announce-outcomes");
/** Longer than the scenarios' `tolerationSeconds`. */
const ROUND_DURATION_MS = 60_000;

function createHarness(members: ParityScenario["members"]): Harness {
  const harness = new Harness({ functions });
  const apiEnablements = [
    {
      groupVersion: "apps/v1",
      resources: [
        { kind: "Deployment", name: "deployments" },
        { kind: "StatefulSet", name: "statefulsets" },
      ],
    },
  ];
  for (const { name, region, taints, pods } of members) {
    harness.addMember(name, {
      spec: { region, taints },
      status: { apiEnablements, resourceSummary: { allocatable: { pods } } },
    });
  }
  harness.plane.create(TAINT_POLICY);
  return harness;
}

async function readPlan({ plane, now }: Harness, objects: KubeObject[], failCluster?: string[]): Promise<Plan> {
  const inputs = await readInputs({
    kube: plane.kube,
    inventory: new Inventory(),
    manifests: structuredClone(objects).map((value, index) => ({ file: "scenario", index, value })),
    settings: defaultSettings,
    namespace: "default",
    reporter: { note() {}, progress() {} },
  });
  return computePlan(inputs, { failCluster }, now);
}

/** Simulates the members' controllers. Returns whether any status changed. */
function markMemberObjectsReady({ members }: Harness): boolean {
  let hasChanged = false;
  for (const member of members.values().filter(({ isReachable }) => isReachable)) {
    const previousVersion = member.resourceVersion;
    for (const object of ["Deployment", "StatefulSet"].flatMap((kind) => member.list({ kind }))) {
      const { replicas } = object.spec;
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
      member.update({ ...object, status: { ...counts, observedGeneration: object.metadata.generation } });
    }
    for (const pvc of member.list({ kind: "PersistentVolumeClaim" }))
      member.update({ ...pvc, status: { phase: "Bound" } });
    hasChanged ||= member.resourceVersion !== previousVersion;
  }
  return hasChanged;
}

async function runUntilConverged(harness: Harness): Promise<void> {
  do await harness.runFor(ROUND_DURATION_MS);
  while (markMemberObjectsReady(harness));
}

async function applyObjects(harness: Harness, objects: KubeObject[]): Promise<void> {
  for (const object of objects) {
    const stored = harness.plane.get(object, object.metadata);
    if (stored) harness.plane.update({ ...object, metadata: stored.metadata, status: stored.status });
    else harness.plane.create(object);
  }
  await runUntilConverged(harness);
}

async function failClusters(harness: Harness, names: readonly string[]): Promise<void> {
  const conditions = [
    { type: "Ready", status: "False", reason: "ClusterNotReachable", lastTransitionTime: formatTimestamp(harness.now) },
  ];
  for (const name of names) {
    harness.getMember(name).isReachable = false;
    harness.plane.patch(clusters, { name }, { status: { conditions } });
  }
  await runUntilConverged(harness);
}

function assertBindingMatches({ plane }: Harness, { kind, name, after, reason }: PlanEntry): void {
  const binding = plane
    .list(resourceBindings)
    .find(({ spec: { resource } }) => resource.kind === kind && resource.name === name);
  const [scheduled, stranded] = ["Scheduled", "Stranded"].map((type) => getCondition(binding, type));
  const actualReason =
    scheduled.status === "False"
      ? { code: "Unschedulable" }
      : stranded && { code: "Stranded", message: stranded.message };
  expect({ name, after, reason: reason && omit(reason, ["condition"]) }).toEqual({
    name,
    after: getReplicasByCluster(binding),
    reason: actualReason,
  });
}

/** On the reachable members, a placed workload runs exactly where planned, with its replicas and its ConfigMap. */
function assertMembersMatch({ members }: Harness, { kind, namespace, name, after }: PlanEntry): void {
  for (const member of members.values().filter(({ isReachable }) => isReachable)) {
    const actual = {
      replicas: member.get({ kind }, { namespace, name })?.spec.replicas,
      hasConfigMap: member.get({ kind: "ConfigMap" }, { namespace, name }) !== undefined,
    };
    expect(actual, `${name} on ${member.name}`).toEqual({
      replicas: after[member.name],
      hasConfigMap: member.name in after,
    });
  }
}

function assertRetainedDataMatches({ plane }: Harness, { name, leftBehind = [] }: PlanEntry): void {
  const retained = plane
    .list(works)
    .filter(isRetained)
    .flatMap((work) =>
      getManifests(work).map(({ kind, metadata }) => `${getWorkCluster(work)} ${kind} ${metadata.name}`),
    )
    .filter((key) => key.endsWith(` ${name}`));
  expect(leftBehind.map((data) => `${data.cluster} ${data.kind} ${data.name}`).sort()).toEqual(retained.sort());
}

function assertPlanMatches(harness: Harness, { workloads }: Plan): void {
  expect(workloads).toHaveLength(2);
  for (const entry of workloads) {
    assertBindingMatches(harness, entry);
    if (entry.placed) assertMembersMatch(harness, entry);
  }
}

it("predicts what the functions do on a create, an edit and a cluster failure", async () => {
  const property = fc.asyncProperty(scenarioArbitrary, async ({ members, applications, failCluster }) => {
    const harness = createHarness(members);
    for (const revisionIndex of [0, 1]) {
      const objects = applications.flatMap((application, index) =>
        buildApplication(`app${index}`, application, revisionIndex),
      );
      const plan = await readPlan(harness, objects);
      await applyObjects(harness, objects);
      assertPlanMatches(harness, plan);
      for (const entry of plan.workloads) if (entry.placed) assertRetainedDataMatches(harness, entry);
    }
    const plan = await readPlan(harness, [], failCluster);
    await failClusters(harness, failCluster);
    assertPlanMatches(harness, plan);
  });
  await fc.assert(property, { seed: 8, numRuns: Number(process.env.FUZZ_RUNS ?? 3), endOnFailure: true });
});

it.each([
  ["a scale subresource", () => buildPoolDefinition(SCALE)],
  ["scripts", () => buildCustomization(SIZE_SCRIPTS)],
])("predicts the division of a custom kind by %s, added before or after its template", async (_name, buildRule) => {
  const placement = buildWeightedPlacement({ a: 2, b: 1 });
  const [rule, policy] = [buildRule(), buildPoolPolicy({ placement })];
  const optInPolicy = buildPoolPolicy({ placement }, { [DIVIDE_REPLICAS]: "true" });
  for (const steps of [
    [[rule, policy, buildPool()], [buildPool({ size: 9 })]],
    [[policy, buildPool()], [rule], [buildPool({ size: 9 })], [optInPolicy]],
  ]) {
    const harness = new PoolHarness({ functions });
    for (const objects of steps) {
      const [{ after, reason }] = (await readPlan(harness, objects)).workloads;
      for (const object of objects) {
        const { plane } = harness;
        await harness.applyChange(() =>
          plane.get(object, object.metadata) ? plane.patch(object, object.metadata, object) : plane.create(object),
        );
      }
      expect({ after, message: reason?.message }).toEqual({
        after: getReplicasByCluster(harness.binding),
        message: getDivisionWarning(harness.binding)?.message,
      });
    }
    expect(harness.sizes).toEqual({ a: 6, b: 3 });
  }
});
