import { range } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { bindResource } from "../../functions/bind-resource/index.ts";
import { renderWork } from "../../functions/render-work/index.ts";
import { UNINTERPRETED } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import { getExecutionNamespace } from "../../shared/api/names.ts";
import { works } from "../../shared/api/work.ts";
import {
  buildPatchFields,
  buildWebhookConfiguration,
  LOOPBACK_POLICY,
  startInterpreterWebhook,
} from "../support/interpreter-webhook.ts";
import { buildConfigMap, buildNamespace } from "../support/objects.ts";
import { buildWeightedPlacement } from "../support/placements.ts";
import { POOL, pools } from "../support/pools.ts";
import { createWrappedFunction } from "../support/wrapped-steps.ts";
import { HOSTS, PoolHarness } from "./support/pool-harness.ts";

const placement = buildWeightedPlacement({ a: 2, b: 1 });
const buildSetPatch = (path: string, value: unknown) => buildPatchFields([{ op: "add", path, value }]);

const RESPONDERS = {
  InterpretReplica: ({ object }) => ({ replicas: object.spec.size }),
  ReviseReplica: ({ replicas }) => buildSetPatch("/spec/size", replicas),
  Retain: ({ observedObject: { spec } }) => (spec.token ? buildSetPatch("/spec/token", spec.token) : {}),
  InterpretStatus: ({ object }) => ({ rawStatus: { ready: object.status?.ready ?? 0 } }),
  InterpretHealth: ({ object }) => ({ healthy: object.status?.ready === object.spec.size }),
  AggregateStatus: ({ aggregatedStatus = [] }) =>
    buildSetPatch("/status", { ready: aggregatedStatus.reduce((sum, { status }) => sum + (status?.ready ?? 0), 0) }),
  InterpretDependency: () => ({ dependencies: [{ apiVersion: "v1", kind: "ConfigMap", name: "settings" }] }),
};

const respond = (request) => RESPONDERS[request.operation](request);

function createHarness({ clientConfig }, options: object, operations = Object.keys(RESPONDERS)): PoolHarness {
  const harness = new PoolHarness({ addressPolicy: LOOPBACK_POLICY, ...options });
  harness.plane.create(buildWebhookConfiguration("Pool", operations, { clientConfig }));
  return harness;
}

describe.each(HOSTS)("an interpreter webhook under $host", ({ cachesObjects }) => {
  it("divides, retains, judges and sums a kind, and names its dependencies", async () => {
    using server = await startInterpreterWebhook(respond);
    const harness = createHarness(server, { cachesObjects });
    const settings = harness.plane.create(buildConfigMap("settings"));
    await harness.propagatePool({ placement, propagateDeps: true });
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    expect(harness.getMember("a").get(settings, settings.metadata)).toBeDefined();

    await harness.patchMemberPool("a", { spec: { token: "issued" }, status: { ready: 4 } });
    await harness.patchMemberPool("b", { status: { ready: 1 } });
    expect(harness.binding.status.aggregatedStatus.map(({ health }) => health)).toEqual(["Healthy", "Unhealthy"]);
    expect(harness.plane.get(pools, POOL).status).toEqual({ ready: 5 });

    await harness.patchPool({ size: 9, token: "template" });
    expect(harness.getMember("a").get(pools, POOL).spec).toEqual({ size: 6, token: "issued" });
    expect(harness.failures).toEqual([]);
  });

  it("leaves the workload as it is while the webhook fails, and continues with no further event", async () => {
    let isFailing = false;
    const failure = { successful: false, status: { code: 500, message: "restarting" } };
    using server = await startInterpreterWebhook((request) => (isFailing ? failure : respond(request)));
    const harness = createHarness(server, { cachesObjects }, ["InterpretReplica", "ReviseReplica"]);
    await harness.propagatePool({ placement });
    isFailing = true;
    await harness.patchPool({ size: 9 });
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    expect(harness.listWarnings("Pool", "RuleFailed")).toContainEqual(expect.stringContaining("code 500: restarting"));
    isFailing = false;
    await harness.runFor(60_000);
    expect(harness.sizes).toEqual({ a: 6, b: 3 });
  });

  it("calls no address by default, and reports the setting", async () => {
    using server = await startInterpreterWebhook(respond);
    const harness = createHarness(server, { cachesObjects, addressPolicy: { allowLoopback: true } });
    await harness.propagatePool({ placement });
    expect(harness.binding.metadata.annotations[UNINTERPRETED]).toContain("--allowed-interpreter-cidrs");
    expect([harness.sizes, server.requests]).toEqual([{}, []]);
  });
});

it("renders 30 clusters with distinct replica counts in one run of the step", async () => {
  using server = await startInterpreterWebhook(respond);
  const harness = createHarness(server, { cachesObjects: true, functions: [] });
  const clusters = range(1, 31).map((replicas) => ({ name: `member${replicas}`, replicas }));
  for (const { name } of clusters) {
    harness.addMember(name);
    harness.plane.create(buildNamespace(getExecutionNamespace(name)));
  }
  await harness.propagatePool({ placement, propagateDeps: true }, { size: 465 });
  await harness.runStep(bindResource, "bind", getRef(harness.plane.get(pools, POOL)));
  harness.plane.update({ ...harness.binding, spec: { ...harness.binding.spec, clusters } });
  let runCount = 0;
  const countedFunction = createWrappedFunction(renderWork, (runStep) => {
    runCount++;
    return runStep();
  });
  await harness.runStep(countedFunction, "binding", getRef(harness.binding));
  const sizes = harness.plane.list(works).map(({ spec }) => spec.workload.manifests[0].spec.size);
  expect(sizes.toSorted((a, b) => a - b)).toEqual(range(1, 31));
  expect(runCount).toBe(1);
  expect(server.requests.filter(({ operation }) => operation === "ReviseReplica")).toHaveLength(30);
});
