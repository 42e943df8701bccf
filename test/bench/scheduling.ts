import { writeFileSync } from "node:fs";
import { median, range } from "es-toolkit";
import { createClient, loadKubeconfig } from "../../infra/control-planes/kubeconfig.ts";
import { formatKubeconfig } from "../../infra/sandbox/servers.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { createKarmada } from "../peer/karmada.ts";
import { createObject, spawnFlotilla, startFleet } from "../support/index.ts";
import { readCpuMs, readMemoryMiB, runInParallel, type Suite, watchArrivals } from "./measure.ts";
import { startSlowLink } from "./slow-link.ts";
import { buildNthBinding, buildNthCluster } from "./workloads.ts";

const LATENCY_SAMPLE_COUNT = 25;

/** The rate of a scheduler with no computation: it replays existing decisions on new bindings, in two writes each. */
async function measureCeilingRate(kube, count: number): Promise<number> {
  const scheduledBindings = await kube.list(resourceBindings);
  const newBindings = await runInParallel(count, (index) =>
    kube.create(resourceBindings, buildNthBinding(scheduledBindings.length + index)),
  );
  const completionTimes = await runInParallel(count, async (index) => {
    const { metadata, spec, status } = scheduledBindings[index];
    Object.assign(newBindings[index].metadata, { annotations: metadata.annotations });
    const updatedBinding = await kube.update(resourceBindings, { ...newBindings[index], spec });
    await kube.update(resourceBindings, { ...updatedBinding, status }, "status");
    return performance.now();
  });
  return (1000 * count) / (Math.max(...completionTimes) - Math.min(...completionTimes));
}

/** The scheduler alone, on a backlog. Time and CPU are measured from the start of its process. */
export const scheduling: Suite = {
  defaults: { clusters: 100, bindings: 2000, rtt: 0 },
  otherSubjects: ["karmada"],
  async run({ clusters: clusterCount, bindings: bindingCount, rtt: rttMs }, subject) {
    const fleet = await startFleet({ members: 0 });
    const { plane } = fleet;
    // Called for both subjects, so that they run on the same CRDs.
    const karmada = await createKarmada(fleet);
    await runInParallel(clusterCount, (index) => createObject(plane.kube, buildNthCluster(index)));
    await runInParallel(bindingCount, (index) => plane.kube.create(resourceBindings, buildNthBinding(index)));
    if (rttMs)
      writeFileSync(plane.kubeconfig, formatKubeconfig({ ...plane, server: await startSlowLink(plane.server, rttMs) }));
    const arrivals = watchArrivals(
      plane,
      resourceBindings,
      (binding) => getCondition(binding, "Scheduled")?.status === "True",
    );
    const startedAt = performance.now();
    const scheduler =
      subject === "karmada"
        ? karmada.startScheduler()
        : spawnFlotilla(["run", "--only=schedule-binding", `--kubeconfig=${plane.kubeconfig}`]);

    const firstDecisionMs =
      (await arrivals.waitForCount(1).then(() => Math.min(...arrivals.times.values()))) - startedAt;
    const elapsedMs = (await arrivals.waitForCount(bindingCount)) - startedAt;
    const cpuMs = readCpuMs([scheduler]);

    const latenciesMs = [];
    for (const index of range(bindingCount, bindingCount + LATENCY_SAMPLE_COUNT)) {
      const createdAt = performance.now();
      await plane.kube.create(resourceBindings, buildNthBinding(index));
      latenciesMs.push((await arrivals.waitForCount(index + 1)) - createdAt);
    }
    const peakMiB = readMemoryMiB([scheduler], "VmHWM");
    await scheduler.stop("SIGKILL");
    const ceilingRate = await measureCeilingRate(
      createClient(await loadKubeconfig({ kubeconfig: plane.kubeconfig })),
      bindingCount,
    );
    arrivals.close();
    await fleet.stop();
    const rate = (1000 * bindingCount) / elapsedMs;
    return {
      "backlog, bindings/s": rate,
      "two-writes ceiling, bindings/s": ceilingRate,
      "fraction of the ceiling, %": (100 * rate) / ceilingRate,
      "own CPU for a binding, ms": cpuMs / bindingCount,
      "first decision, ms": firstDecisionMs,
      "one new binding, median ms": median(latenciesMs),
      "peak RSS, MiB": peakMiB,
    };
  },
};
