import { describe, expect, it } from "vitest";
import {
  buildPatchFields,
  buildWebhookConfiguration,
  LOOPBACK_POLICY,
  startInterpreterWebhook,
} from "../../support/interpreter-webhook.ts";
import { HEALTH_SCRIPTS, POOL, pools, SIZE_SCRIPTS } from "../../support/pools.ts";
import { HOSTS, PoolHarness } from "../support/pool-harness.ts";
import { buildRolloutPolicy, canary, gated, getRolloutStatus } from "./staged-deployment.ts";

const listVersions = (harness) => ["a", "b"].map((name) => harness.getMember(name).get(pools, POOL).spec.version);

/** Leaves `version: 2` applied on `a`, whose status is still that of version 1. */
async function startEdit(harness: PoolHarness, status: object, { stages } = { stages: [canary] }): Promise<void> {
  await harness.propagatePool({}, { size: 2, version: 1 });
  for (const name of ["a", "b"]) await harness.patchMemberPool(name, { status });
  const resourceSelectors = [{ apiVersion: pools.apiVersion, kind: pools.kind }];
  await harness.applyChange(() => harness.plane.create(buildRolloutPolicy({ resourceSelectors, stages })));
  await harness.patchPool({ version: 2 });
}

describe.each(HOSTS)("a staged custom kind under $host", ({ cachesObjects }) => {
  it("waits for the observedGeneration that its health script ignores", async () => {
    const harness = new PoolHarness({ cachesObjects });
    await harness.setScripts(HEALTH_SCRIPTS);
    await startEdit(harness, { phase: "Running", observedGeneration: 1 });
    await harness.runFor(60_000);
    expect(listVersions(harness)).toEqual([2, 1]);
    await harness.patchMemberPool("a", { status: { observedGeneration: 2 } });
    expect(listVersions(harness)).toEqual([2, 2]);
  });

  it("must stay Healthy for 10 s if its status names no generation", async () => {
    const harness = new PoolHarness({ cachesObjects });
    const buildStatus = (status) => ({ conditions: [{ type: "Ready", status }] });
    await startEdit(harness, buildStatus("True"));
    await harness.patchMemberPool("a", { status: buildStatus("False") });
    await harness.runFor(60_000);
    await harness.patchMemberPool("a", { status: buildStatus("True") });
    expect(listVersions(harness)).toEqual([2, 1]);
    await harness.runFor(10_000);
    expect(listVersions(harness)).toEqual([2, 2]);
  });

  it("keeps its revision when it gains and loses a replica rule", async () => {
    const harness = new PoolHarness({ cachesObjects });
    await startEdit(harness, {}, gated);
    const { revision } = getRolloutStatus(harness);
    for (const scripts of [SIZE_SCRIPTS, { replicaResource: null, replicaRevision: null }]) {
      await harness.setScripts(scripts);
      expect([getRolloutStatus(harness).revision, ...listVersions(harness)]).toEqual([revision, 2, 1]);
    }
  });

  it("is scaled at each revision through a webhook", async () => {
    using server = await startInterpreterWebhook(({ operation, object, replicas }) =>
      operation === "InterpretReplica"
        ? { replicas: object.spec.size }
        : buildPatchFields([{ op: "add", path: "/spec/size", value: replicas }]),
    );
    const harness = new PoolHarness({ cachesObjects, addressPolicy: LOOPBACK_POLICY });
    const { clientConfig } = server;
    harness.plane.create(buildWebhookConfiguration("Pool", ["InterpretReplica", "ReviseReplica"], { clientConfig }));
    await startEdit(harness, {}, gated);
    await harness.patchPool({ size: 5 });
    expect([harness.sizes, listVersions(harness)]).toEqual([{ a: 5, b: 5 }, [2, 1]]);
    expect([getRolloutStatus(harness).revision.number, harness.failures]).toEqual([2, []]);
  });
});
