import { readFileSync } from "node:fs";
import { median, range } from "es-toolkit";
import { createScriptSource } from "../../shared/lua/script-source.ts";
import { readYaml } from "../../shared/yaml/read.ts";
import { buildNamespacedName, createObject, pollUntil } from "../support/index.ts";
import { buildPoolDefinition, buildPoolPolicy, pools } from "../support/pools.ts";
import { startDelivery } from "./delivery.ts";
import { computePercentile, readMemoryMiB, runInParallel, type Suite } from "./measure.ts";
import { measurePhase, waitUntilIdle } from "./phase.ts";
import { watchObjects } from "./watch.ts";
import { buildNames } from "./workloads.ts";

const [customization, examplePool] = ["customization", "pool"].flatMap((name) =>
  readYaml(readFileSync(new URL(`../../docs/examples/pool/${name}.yaml`, import.meta.url), "utf8")),
);

const buildNamedPool = (name: string) => ({ ...examplePool, metadata: buildNamespacedName(name), status: undefined });

/** The example's Pool at the size of a typical workload: about 2 KB of JSON. */
function buildTypicalPool() {
  const pool = structuredClone(examplePool);
  const [container] = pool.spec.template.spec.containers;
  const env = range(15).map((index) => ({ name: `SETTING_${index}`, value: `value-of-setting-${index}` }));
  pool.spec.template.spec.containers = ["worker", "proxy"].map((name) => ({ ...container, name, env }));
  pool.metadata.labels = Object.fromEntries(range(5).map((index) => [`example.com/label-${index}`, "value"]));
  return pool;
}

/** The elapsed time of a warm call of each of the example's scripts, with its conversions and validation. */
export const lua: Suite = {
  defaults: { calls: 2000 },
  async run({ calls: callCount }) {
    const source = createScriptSource(customization);
    const statusItems = range(3).map((index) => ({
      clusterName: `member${index}`,
      applied: true,
      status: { ready: 2 },
    }));
    const args = { object: buildTypicalPool(), replicas: 2, statusItems };
    const operations = [
      "InterpretReplica",
      "ReviseReplica",
      "InterpretHealth",
      "AggregateStatus",
      "InterpretDependency",
    ];
    const measureCalls = (operation): number[] =>
      range(callCount).map(() => {
        const startedAt = performance.now();
        source.runRule(operation, args);
        return performance.now() - startedAt;
      });
    // The first round warms up the engine and the JIT compiler.
    for (const operation of operations) measureCalls(operation);
    const durationsMs = operations.map(measureCalls);
    return {
      ...Object.fromEntries(
        operations.map((operation, index) => [`${operation}, median ms`, median(durationsMs[index])]),
      ),
      "all calls, 99th percentile ms": computePercentile(durationsMs.flat(), 0.99),
    };
  },
};

/** Custom resources with Lua rules are divided between two members. */
export const custom: Suite = {
  defaults: { workloads: 500 },
  otherSubjects: ["karmada"],
  async run({ workloads: workloadCount }, subjectName) {
    const replicaScheduling = { replicaSchedulingType: "Divided", replicaDivisionPreference: "Weighted" };
    const delivery = await startDelivery(subjectName, {
      policies: [customization, buildPoolPolicy({ placement: { replicaScheduling } })],
      // Both subjects would otherwise wait for their periodic discovery.
      async prepareServer({ kube }) {
        await createObject(kube, buildPoolDefinition());
        await pollUntil(async () => Boolean(await kube.list(pools)));
      },
    });
    const { plane, members, subject, signal } = delivery;
    const watches = await Promise.all(members.map((member) => watchObjects(member, pools, signal)));
    const isDivided = (pool): boolean => pool?.spec.size === examplePool.spec.size / members.length;
    async function deliverPools(names: string[]): Promise<number> {
      await runInParallel(names.length, (index) => plane.kube.create(pools, buildNamedPool(names[index])));
      return Math.max(...(await Promise.all(watches.map((watch) => watch.waitForAll(names, isDivided)))));
    }
    await deliverPools(["warm-up"]);
    await waitUntilIdle(plane, subject.processes);

    const { seconds, reads, writes, cpuMs } = await measurePhase(plane, subject, async () => ({
      delivered: await deliverPools(buildNames("pool", workloadCount)),
    }));
    const peakMiB = readMemoryMiB(subject.processes, "VmHWM");
    await delivery.stop();
    return {
      "propagate, s": seconds.delivered,
      "until idle, s": seconds.idle,
      "reads each": reads / workloadCount,
      "writes each": (writes - workloadCount) / workloadCount,
      "CPU ms each": cpuMs / workloadCount,
      "peak RSS, MiB": peakMiB,
    };
  },
};
