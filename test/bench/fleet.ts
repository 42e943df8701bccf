import { startDelivery } from "./delivery.ts";
import { readMemoryMiB, type Suite } from "./measure.ts";
import { measurePhase } from "./phase.ts";
import { isDeleted } from "./watch.ts";
import { buildNames, primaryAndBackupPolicy, taintPrimaryCluster } from "./workloads.ts";

/** End to end: Deployments propagate to one member, and fail over to another when the first is tainted. */
export const fleet: Suite = {
  defaults: { workloads: 500 },
  otherSubjects: ["karmada", "minimum"],
  async run({ workloads: workloadCount }, subjectName) {
    const delivery = await startDelivery(subjectName, { policies: [primaryAndBackupPolicy], hasFailover: true });
    const { plane, subject } = delivery;
    const [primaryWatch, backupWatch] = delivery.memberWatches;
    const names = buildNames("app", workloadCount);

    const propagation = await measurePhase(plane, subject, async () => {
      await delivery.createDeployments(names);
      return { delivered: await primaryWatch.waitForAll(names) };
    });
    await delivery.waitForStatuses();
    const failover = await measurePhase(plane, subject, async () => {
      await taintPrimaryCluster(plane.kube);
      return { replaced: await backupWatch.waitForAll(names), purged: await primaryWatch.waitForAll(names, isDeleted) };
    });
    const peakMiB = readMemoryMiB(subject.processes, "VmHWM");
    await delivery.stop();

    const describeCosts = (label: string, { seconds, reads, writes, cpuMs }, benchWriteCount: number) => ({
      [`${label}, until idle, s`]: seconds.idle,
      [`${label}, reads each`]: reads / workloadCount,
      [`${label}, writes each`]: (writes - benchWriteCount) / workloadCount,
      [`${label}, CPU ms each`]: cpuMs / workloadCount,
    });
    return {
      "propagate, s": propagation.seconds.delivered,
      ...describeCosts("propagate", propagation, workloadCount),
      "fail over, until replaced, s": failover.seconds.replaced,
      "fail over, until purged, s": failover.seconds.purged,
      ...describeCosts("fail over", failover, 0),
      "peak RSS, MiB": peakMiB,
    };
  },
};

/** The first phase of `fleet` alone, to show how time grows with the number of workloads. */
export const propagation: Suite = {
  defaults: { workloads: 500 },
  otherSubjects: ["karmada", "minimum"],
  async run({ workloads: workloadCount }, subjectName) {
    const delivery = await startDelivery(subjectName, { policies: [primaryAndBackupPolicy] });
    const names = buildNames("app", workloadCount);
    const startedAt = performance.now();
    await delivery.createDeployments(names);
    const deliveredAt = await delivery.memberWatches[0].waitForAll(names);
    const peakMiB = readMemoryMiB(delivery.subject.processes, "VmHWM");
    await delivery.stop();
    return { "propagate, s": (deliveredAt - startedAt) / 1000, "peak RSS, MiB": peakMiB };
  },
};
