import { afterAll, beforeAll, expect, test } from "vitest";
import { resourceBindings } from "../../shared/api/binding.ts";
import { kubeEvents } from "../../shared/api/builtin.ts";
import { DIVIDE_REPLICAS, UNINTERPRETED } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import {
  buildDefinition,
  buildNamespacedObject,
  buildPolicy,
  createObject,
  editObject,
  type RunningCommand,
  readObject,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";
import { buildWeightedPlacement } from "../support/placements.ts";
import {
  buildCustomization,
  buildPool,
  buildPoolDefinition,
  buildPoolPolicy,
  DEPENDENCY_SCRIPTS,
  HEALTH_SCRIPTS,
  POOL_BINDING,
  SCALE,
  SIZE_SCRIPTS,
  STATUS_SCRIPTS,
} from "../support/pools.ts";

const MEMBER_NAMES = ["member1", "member2"];
const tankDefinition = buildDefinition("Tank", { subresources: { status: {} } });
let fleet: SandboxFleet;
let plane: KubeClient;
let runProcess: RunningCommand;

/** `expectedSizes` has the `spec.size` of `object` on each member, or undefined for one that lacks it. */
function waitForSizes(object, expectedSizes: (number | undefined)[]) {
  return waitForAssertion(async () => {
    const memberObjects = await Promise.all(fleet.members.map(({ kube }) => readObject(kube, object)));
    expect(memberObjects.map((memberObject) => memberObject?.spec.size)).toEqual(expectedSizes);
  });
}

function waitForWarning({ metadata }, reason: string) {
  const fieldSelector = `involvedObject.uid=${metadata.uid},reason=${reason}`;
  return waitUntil(async () => (await plane.list(kubeEvents, { fieldSelector })).length > 0);
}

function reportStatus(memberName: string, object, status: object) {
  return editObject(fleet.getMember(memberName).kube, object, (live) => Object.assign(live, { status }), "status");
}

beforeAll(async () => {
  fleet = await startFleet({ members: 2 });
  plane = fleet.plane.kube;
  for (const definition of [buildPoolDefinition(), tankDefinition]) {
    for (const { kube } of [fleet.plane, ...fleet.members]) {
      await createObject(kube, definition);
      await waitUntil(() => kube.resolve({ apiVersion: "example.com/v1", kind: definition.spec.names.kind }));
    }
  }
  runProcess = spawnFlotilla(["run", "--kubeconfig", fleet.plane.kubeconfig]);
});
afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

test.concurrent("scripts size a custom resource, send its dependency, and fail it over", async () => {
  const scripts = { ...SIZE_SCRIPTS, ...HEALTH_SCRIPTS, ...STATUS_SCRIPTS, ...DEPENDENCY_SCRIPTS };
  const customization = await createObject(plane, buildCustomization(scripts));
  const role = buildNamespacedObject("rbac.authorization.k8s.io/v1", "Role", "pool-reader");
  const pool = buildPool({ size: 6, needs: [getRef(role)] });
  const placement = { clusterAffinities: MEMBER_NAMES.map((name) => ({ affinityName: name, clusterNames: [name] })) };
  const failover = { application: { decisionConditions: { tolerationSeconds: 3 } } };
  await createObject(plane, buildPoolPolicy({ placement, failover, propagateDeps: true }));
  await createObject(plane, pool);
  await waitForSizes(pool, [6, undefined]);
  await reportStatus("member1", pool, { phase: "Running", ready: 6 });
  await waitForAssertion(async () => expect((await readObject(plane, pool)).status).toEqual({ ready: 6 }));
  await createObject(plane, role);
  await waitUntil(() => readObject(fleet.getMember("member1").kube, role));

  const setReplicaScript = (luaScript: string) =>
    editObject(plane, customization, ({ spec }) => Object.assign(spec.customizations.replicaResource, { luaScript }));
  await setReplicaScript("function GetReplicas(");
  await waitForWarning(customization, "RuleFailed");
  await waitUntil(async () => (await plane.get(resourceBindings, POOL_BINDING)).metadata.annotations[UNINTERPRETED]);
  await setReplicaScript("function GetReplicas(pool) return pool.spec.size - 1 end");
  await waitForSizes(pool, [5, undefined]);

  await reportStatus("member1", pool, { phase: "Failed" });
  await waitForSizes(pool, [5, 5]);
  await reportStatus("member2", pool, { phase: "Running", ready: 5 });
  await waitForSizes(pool, [undefined, 5]);
  await waitUntil(() => readObject(fleet.getMember("member2").kube, role));
});

test.concurrent("a CRD's new scale subresource divides a running object only once its policy opts in", async () => {
  const tank = buildNamespacedObject("example.com/v1", "Tank", "tank", { spec: { size: 6 } });
  const spec = { resourceSelectors: [getRef(tank)], placement: buildWeightedPlacement({ member1: 2, member2: 1 }) };
  const policy = await createObject(plane, buildPolicy("tank", { spec }));
  const template = await createObject(plane, tank);
  await waitForSizes(tank, [6, 6]);

  await editObject(plane, tankDefinition, (live) =>
    Object.assign(live.spec.versions[0].subresources, { scale: SCALE }),
  );
  await waitForWarning(template, "ReplicasNotDivided");
  await waitForSizes(tank, [6, 6]);

  await editObject(plane, policy, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [DIVIDE_REPLICAS]: "true" };
  });
  await waitForSizes(tank, [4, 2]);
  await Promise.all([reportStatus("member1", tank, { size: 4 }), reportStatus("member2", tank, { size: 1 })]);
  await waitForAssertion(async () => expect((await readObject(plane, tank)).status?.size).toBe(5));
});
