import { range } from "es-toolkit";
import { it } from "vitest";
import { countRequests, countWrites, waitForStableCount } from "../../support/index.ts";
import {
  deployWorkload,
  fleet,
  restartFlotilla,
  setTaint,
  TWO_TERM_PLACEMENT,
  useFleet,
  waitForReplicas,
} from "./harness.ts";

// This file has its own fleet, because a taint also causes writes for other workloads.
useFleet();

it("propagates, fails over and restarts within its budgets of reads and writes", async ({ expect }) => {
  const restart = () => restartFlotilla("--resource-eviction-rate=1000");
  await restart();
  const names = range(40).map((index) => `counted-${index}`);
  const waitForAllOnCluster = async (cluster: string) => {
    for (const name of names) await waitForReplicas(expect, name, { [cluster]: 2 });
  };
  let [requestCount, writeCount] = [0, 0];
  /** The control plane's requests for each workload since the previous call, once they have stopped. */
  async function measureRequests() {
    const previous = { requestCount, writeCount };
    requestCount = await waitForStableCount(() => countRequests(fleet.plane));
    writeCount = await countWrites(fleet.plane);
    const writes = (writeCount - previous.writeCount) / names.length;
    return { writes, reads: (requestCount - previous.requestCount) / names.length - writes };
  }

  await measureRequests();
  await Promise.all(names.map((name) => deployWorkload(name, TWO_TERM_PLACEMENT)));
  await waitForAllOnCluster("member1");
  const propagation = await measureRequests();
  await setTaint("member1", "counted", true);
  await waitForAllOnCluster("member2");
  const failover = await measureRequests();
  await restart();
  const resync = await measureRequests();

  // Each workload has a policy of its own. Its creation and admission, and the template's creation, are not propagation.
  expect(propagation.writes - 3).toBeLessThanOrEqual(12);
  // Claiming, binding, scheduling, rendering and reporting need 7 writes, so fewer means a measurement error.
  expect(propagation.writes - 3).toBeGreaterThanOrEqual(7);
  expect(propagation.reads).toBeLessThanOrEqual(8);
  expect(failover.writes).toBeLessThanOrEqual(17);
  expect(failover.reads).toBeLessThanOrEqual(16);
  expect(resync.writes).toBe(0);
  expect(resync.reads).toBeLessThanOrEqual(3);
});
