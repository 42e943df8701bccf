import { mapKeys, mapValues, omit } from "es-toolkit";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { buildCollectionPath } from "../../shared/kube/paths.ts";
import { createKarmada } from "../peer/karmada.ts";
import {
  buildConfigMap,
  buildPolicy,
  configMaps,
  createObject,
  deployments,
  spawnFlotilla,
  startFleet,
} from "../support/index.ts";
import { startDelivery } from "./delivery.ts";
import { type Measurements, runInParallel, type Subject, type Suite } from "./measure.ts";
import { measurePhase, waitUntilIdle } from "./phase.ts";
import { stopSubject } from "./subject.ts";
import { watchObjects } from "./watch.ts";
import { buildNames, buildNthBinding, buildNthCluster, byAvailableReplicas } from "./workloads.ts";

const GROWTH_FACTOR = 4;
const CLUSTER_COUNT = 10;

/** Calls `measureSize` with a quarter of `size` and then with all of it. Linear growth has a ratio of 4. */
async function measureGrowth(label: string, size: number, measureSize): Promise<Measurements> {
  const measureTotals = async (count: number) => {
    const { seconds, requests, conflicts, cpuMs } = await measureSize(count);
    return { s: seconds.done, "until idle, s": seconds.idle, requests, conflicts, "CPU s": cpuMs / 1000 };
  };
  const smallSize = Math.ceil(size / GROWTH_FACTOR);
  const [small, large] = [await measureTotals(smallSize), await measureTotals(size)];
  const ratios = mapValues(omit(large, ["conflicts"]), (value, key) => value / small[key]);
  return {
    ...mapKeys(small, (_value, key) => `${smallSize} ${label}, ${key}`),
    ...mapKeys(large, (_value, key) => `${size} ${label}, ${key}`),
    ...mapKeys(ratios, (_value, key) => `ratio of ${label}, ${key}`),
  };
}

/** Time runs until the member has the ConfigMap and every Deployment. Each size has a ConfigMap of its own. */
async function measureSharedDependency(subjectName: Subject, size: number): Promise<Measurements> {
  const spec = {
    resourceSelectors: [{ apiVersion: deployments.apiVersion, kind: deployments.kind }],
    placement: { clusterAffinity: { clusterNames: ["member1"] } },
    propagateDeps: true,
  };
  const delivery = await startDelivery(subjectName, { policies: [buildPolicy("all", { spec })] });
  const { plane, members, subject, signal } = delivery;
  const configMapWatch = await watchObjects(members[0], configMaps, signal);
  const measurements = await measureGrowth("parents", size, async (count: number) => {
    const name = `shared-${count}`;
    const names = buildNames(name, count);
    const containers = [{ name: "app", image: "nginx:1.27", envFrom: [{ configMapRef: { name } }] }];
    await plane.kube.create(configMaps, buildConfigMap(name, { key: "value" }));
    const phase = await measurePhase(plane, subject, async () => {
      await delivery.createDeployments(names, { spec: { template: { spec: { containers } } } });
      await configMapWatch.waitForAll([name]);
      return { done: await delivery.memberWatches[0].waitForAll(names) };
    });
    return { ...phase, requests: phase.requests - count };
  });
  await delivery.stop();
  return measurements;
}

/** The scheduler alone. Time runs until each new binding reports that no cluster has the capacity for it. */
async function measureUnschedulable(subjectName: Subject, size: number): Promise<Measurements> {
  const fleet = await startFleet({ members: 0 });
  const { plane } = fleet;
  const karmada = await createKarmada(fleet);
  await runInParallel(CLUSTER_COUNT, (index) => createObject(plane.kube, buildNthCluster(index)));
  const watching = new AbortController();
  const bindingWatch = await watchObjects(plane, resourceBindings, watching.signal);
  const changes = { replicas: 1_000_000, placement: byAvailableReplicas };
  const isUnschedulable = (binding) => binding && getCondition(binding, "Scheduled")?.status === "False";
  const measurements = await measureGrowth("unschedulable", size, async (count: number) => {
    await plane.kube.request({ method: "DELETE", path: buildCollectionPath(resourceBindings, "default") });
    const scheduler =
      subjectName === "karmada"
        ? karmada.startScheduler()
        : spawnFlotilla(["run", "--only=schedule-binding", `--kubeconfig=${plane.kubeconfig}`]);
    const subject = { processes: [scheduler] };
    await waitUntilIdle(plane, subject.processes);
    const phase = await measurePhase(plane, subject, async () => {
      const bindings = await runInParallel(count, (index) =>
        plane.kube.create(resourceBindings, buildNthBinding(index, changes)),
      );
      const names = bindings.map(({ metadata }) => metadata.name);
      return { done: await bindingWatch.waitForAll(names, isUnschedulable) };
    });
    await stopSubject(subject);
    return { ...phase, requests: phase.requests - count };
  });
  watching.abort();
  await fleet.stop();
  return measurements;
}

/** Two cases in which each object can cause work for all the others, at two sizes each. */
export const growth: Suite = {
  defaults: { parents: 400, unschedulable: 2000 },
  otherSubjects: ["karmada"],
  run: async ({ parents: parentCount, unschedulable: bindingCount }, subjectName) => ({
    ...(await measureSharedDependency(subjectName, parentCount)),
    ...(await measureUnschedulable(subjectName, bindingCount)),
  }),
};
