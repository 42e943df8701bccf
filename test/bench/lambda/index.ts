import { setTimeout as sleep } from "node:timers/promises";
import { median, range } from "es-toolkit";
import { buildDeployment, deployments, pollUntil, updateObject } from "../../support/index.ts";
import { computePercentile, type Suite, watchArrivals } from "../measure.ts";
import { isTemplateReady, taintPrimaryCluster } from "../workloads.ts";
import { countBilledResources } from "./billed-resources.ts";
import { PLANE_MODEL } from "./cost.ts";
import { type LambdaFixture, startLambdaFixture } from "./fixture.ts";
import { buildMeasurements, formatReport } from "./report.ts";
import { combineUsage, computeMedianUsage, type Usage } from "./usage.ts";

/** Exceeds the duration of a collection's measurement, so that each measurement contains one. */
const COLLECTION_PERIOD = "12s";

/** Creates and changes Deployments, and waits until each change has reached its member and its status. */
function createWorkloadDriver({ fleet: { plane, members }, measureUsage }: LambdaFixture) {
  const [primaryArrivals, backupArrivals] = members.slice(0, 2).map((member) => watchArrivals(member, deployments));
  const readyTemplates = watchArrivals(plane, deployments, isTemplateReady);
  const getRef = (index: number) => ({ namespace: "default", name: `app-${index}` });
  const creationTimes: number[] = [];

  /** Resolves with each workload's time to its member, in ms. */
  async function createWorkloads(workloadCount: number, intervalMs = 0): Promise<number[]> {
    const indexes = await Promise.all(
      range(workloadCount).map(async (ordinal) => {
        await sleep(ordinal * intervalMs);
        const index = creationTimes.push(performance.now()) - 1;
        await plane.kube.create(deployments, buildDeployment(getRef(index).name));
        return index;
      }),
    );
    for (const watch of [primaryArrivals, readyTemplates]) await watch.waitForCount(creationTimes.length);
    return indexes.map((index) => primaryArrivals.times.get(getRef(index).name) - creationTimes[index]);
  }

  return {
    createWorkloads,
    getWorkloadCount: () => creationTimes.length,
    async measureLatency(create: () => Promise<number[]>) {
      let latenciesMs: number[];
      await measureUsage(async () => (latenciesMs = await create()));
      return {
        p50Ms: computePercentile(latenciesMs, 0.5),
        p99Ms: computePercentile(latenciesMs, 0.99),
      };
    },
    async scaleWorkload(index: number) {
      const { spec } = await updateObject(plane.kube, deployments, getRef(index), ({ spec }) => spec.replicas++);
      await pollUntil(
        async () => (await plane.kube.get(deployments, getRef(index))).status.readyReplicas === spec.replicas,
      );
    },
    async deleteWorkload(index: number) {
      await plane.kube.delete(deployments, await plane.kube.get(deployments, getRef(index)));
      await pollUntil(async () => !(await members[1].kube.get(deployments, getRef(index))));
    },
    async failOverWorkloads() {
      await taintPrimaryCluster(plane.kube);
      await backupArrivals.waitForCount(creationTimes.length);
      await pollUntil(async () => (await members[0].kube.list(deployments)).length === 0, {
        timeoutMs: 300_000,
        intervalMs: 1000,
      });
    },
    close() {
      for (const watch of [primaryArrivals, backupArrivals, readyTemplates]) watch.close();
    },
  };
}

/**
 * Runs the real relay and the packaged stack on moto. `--warm` workloads are created `--pace` ms apart, and `--burst`
 * workloads at once. A single operation's usage is the median of `--usage-samples`.
 * The default of `--idle-seconds` is the period at which the relay reopens its watches.
 */
export const lambda: Suite = {
  defaults: { warm: 30, pace: 1000, burst: 50, hop: 200, usageSamples: 3, idleSeconds: 600 },
  formatReport,
  async run({ warm: warmCount, pace: intervalMs, burst: burstCount, hop: hopMs, usageSamples, idleSeconds }) {
    const fixture = await startLambdaFixture({ hopMs, podCount: 2 * PLANE_MODEL.workloadCount });
    const { emulator, stack, measureUsage } = fixture;
    const { invocations, stopWarmInstances } = emulator.lambdas;
    const driver = createWorkloadDriver(fixture);

    async function measureMedianUsage(operation: (index: number) => unknown, { isCold = false } = {}): Promise<Usage> {
      const samples: Usage[] = [];
      for (const index of range(usageSamples)) {
        if (isCold) await stopWarmInstances();
        samples.push(await measureUsage(() => operation(index)));
      }
      return computeMedianUsage(samples);
    }

    const coldLatenciesMs: number[] = [];
    const createCold = async () => coldLatenciesMs.push(...(await driver.createWorkloads(1)));
    const coldCreate = await measureMedianUsage(createCold, { isCold: true });
    await measureUsage(() => driver.createWorkloads(10));
    const latencies = {
      warm: await driver.measureLatency(() => driver.createWorkloads(warmCount, intervalMs)),
      burst: await driver.measureLatency(() => driver.createWorkloads(burstCount)),
    };
    const create = await measureMedianUsage(() => driver.createWorkloads(1));
    const scale = await measureMedianUsage(driver.scaleWorkload);
    await measureUsage(() =>
      driver.createWorkloads(Math.max(0, PLANE_MODEL.workloadCount - driver.getWorkloadCount())),
    );
    const idle = await measureUsage(() => sleep(1000 * idleSeconds));
    // A relay that starts publishes every object, as it does at each resync.
    await stopWarmInstances();
    const resync = await measureUsage(fixture.restartRelay);
    const failover = combineUsage([1 / driver.getWorkloadCount(), await measureUsage(driver.failOverWorkloads)]);
    const deletion = await measureMedianUsage(driver.deleteWorkload);

    await measureUsage(() => fixture.setSettings(`--cluster-status-collection-period=${COLLECTION_PERIOD}`));
    const waitForInvocation = (previousCount = invocations.length) =>
      pollUntil(() => invocations.length > previousCount);
    await measureUsage(waitForInvocation);
    const collection = await measureMedianUsage(() => waitForInvocation(), { isCold: true });

    driver.close();
    const results = {
      usage: { create, coldCreate, scale, deletion, failover, resync, collection, idle },
      latencies,
      resources: countBilledResources(stack, emulator),
      coldLatencyMs: median(coldLatenciesMs),
    };
    await fixture.stop();
    return buildMeasurements(results);
  },
};
