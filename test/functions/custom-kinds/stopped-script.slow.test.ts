import { expect, it } from "vitest";
import { interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import { buildWeightedPlacement } from "../../support/placements.ts";
import { SIZE_SCRIPTS } from "../../support/pools.ts";
import { HOSTS, PoolHarness } from "../support/pool-harness.ts";

const WEIGHTED = { placement: buildWeightedPlacement({ a: 2, b: 1 }) };

it.for(HOSTS)(
  "under $host, a script that never ends changes nothing, and its repair takes effect",
  async ({ cachesObjects }) => {
    const harness = new PoolHarness({ cachesObjects });
    await harness.setScripts(SIZE_SCRIPTS);
    await harness.propagatePool(WEIGHTED);
    await harness.setScripts({ replicaResource: "function GetReplicas() while true do end end" });
    await harness.patchPool({ size: 3 });
    expect(harness.sizes).toEqual({ a: 4, b: 2 });
    expect(harness.listWarnings(interpreterCustomizations.kind, "RuleFailed")).toEqual([
      expect.stringContaining("InterpretReplica"),
    ]);
    const retries = harness.queuedTasks.filter(({ task }) => task.step === "bind" && task.notBefore > harness.now);
    expect(retries).not.toEqual([]);
    await harness.setScripts(SIZE_SCRIPTS);
    expect(harness.sizes).toEqual({ a: 2, b: 1 });
  },
);
