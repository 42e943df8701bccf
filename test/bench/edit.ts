import { setTimeout as sleep } from "node:timers/promises";
import { median, range } from "es-toolkit";
import { clusters, isReady } from "../../shared/api/cluster.ts";
import { overridePolicies } from "../../shared/api/policies.ts";
import { buildObjectPath } from "../../shared/kube/paths.ts";
import {
  buildNamespacedName,
  buildNamespacedObject,
  buildPolicy,
  deployments,
  updateObject,
} from "../support/index.ts";
import { type Delivery, startDelivery } from "./delivery.ts";
import { type Measurements, runInParallel, type Suite } from "./measure.ts";
import { measurePhase, waitUntilIdle } from "./phase.ts";
import { watchObjects } from "./watch.ts";
import { buildNames } from "./workloads.ts";

/** Long enough for the status reports of the previous edit. */
const EDIT_INTERVAL_MS = 1000;
const RESTART_EDIT_DELAY_MS = 3000;
/** With the defaults, an outage and a return would each take over 30 s to be recorded. */
const PROBE_FLAGS = [
  "--cluster-status-update-frequency=2s",
  "--cluster-failure-threshold=1s",
  "--cluster-success-threshold=1s",
];
const OVERRIDDEN_SECONDS = 7;

const resourceSelectors = [{ apiVersion: deployments.apiVersion, kind: deployments.kind }];
const propagationPolicy = buildPolicy("all", {
  spec: { resourceSelectors, placement: { clusterAffinity: { clusterNames: ["member1"] } } },
});
/** It selects every workload, but changes none until its rule targets member1. */
const overridePolicy = buildNamespacedObject(overridePolicies.apiVersion, overridePolicies.kind, "all", {
  spec: {
    resourceSelectors,
    overrideRules: [
      {
        targetCluster: { clusterNames: ["member2"] },
        overriders: { plaintext: [{ path: "/spec/minReadySeconds", operator: "add", value: OVERRIDDEN_SECONDS }] },
      },
    ],
  },
});

const setImage = ({ plane }: Delivery, name: string, image: string) =>
  plane.kube.request({
    method: "PATCH",
    path: buildObjectPath(deployments, buildNamespacedName(name)),
    contentType: "application/json-patch+json",
    body: [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: image }],
  });

const waitForImage = ({ memberWatches }: Delivery, names: string[], image: string): Promise<number> =>
  memberWatches[0].waitForAll(names, (object) => object?.spec.template.spec.containers[0].image === image);

async function measureEditMs(delivery: Delivery, name: string, image: string): Promise<number> {
  const startedAt = performance.now();
  const [arrivedAt] = await Promise.all([waitForImage(delivery, [name], image), setImage(delivery, name, image)]);
  return arrivedAt - startedAt;
}

async function measureSingleEdits(delivery: Delivery, names: string[], editCount: number): Promise<Measurements> {
  const durationsMs = [];
  for (const index of range(editCount)) {
    const name = names[Math.floor((index * names.length) / editCount)];
    durationsMs.push(await measureEditMs(delivery, name, `nginx:edit-${index}`));
    await sleep(EDIT_INTERVAL_MS);
  }
  return { "one edit, median ms": median(durationsMs), "one edit, maximum ms": Math.max(...durationsMs) };
}

/** The requests and the time until idle include those of the edit, so that time exceeds `RESTART_EDIT_DELAY_MS`. */
async function measureRestart(delivery: Delivery, names: string[]): Promise<Measurements> {
  let editMs: number;
  const { seconds, requests, cpuMs } = await measurePhase(delivery.plane, delivery.subject, async () => {
    await delivery.subject.restart();
    const spawned = performance.now();
    await sleep(RESTART_EDIT_DELAY_MS);
    editMs = await measureEditMs(delivery, names.at(-1), "nginx:restart");
    return { spawned };
  });
  return {
    "restart, first edit, ms": editMs,
    "restart, until idle, s": seconds.idle - seconds.spawned,
    "restart, requests each": requests / names.length,
    "restart, CPU ms each": cpuMs / names.length,
  };
}

async function measureOverride({ plane, subject, memberWatches }: Delivery, names: string[]): Promise<Measurements> {
  const { seconds, requests } = await measurePhase(plane, subject, async () => {
    await updateObject(plane.kube, overridePolicies, overridePolicy.metadata, ({ spec }) =>
      Object.assign(spec.overrideRules[0].targetCluster, { clusterNames: ["member1"] }),
    );
    const isOverridden = (object) => object?.spec.minReadySeconds === OVERRIDDEN_SECONDS;
    return { delivered: await memberWatches[0].waitForAll(names, isOverridden) };
  });
  return {
    "override, s": seconds.delivered,
    "override, until idle, s": seconds.idle,
    "override, requests each": requests / names.length,
  };
}

/** No policy adds a NoExecute taint, so nothing is evicted. Times and requests count from the member's return. */
async function measureReturn(delivery: Delivery, names: string[], editCount: number): Promise<Measurements> {
  const { plane, subject, signal } = delivery;
  const [member] = delivery.members;
  const [editedNames, image] = [names.slice(0, editCount), "nginx:outage"];
  const clusterWatch = await watchObjects(plane, clusters, signal);
  member.link.disconnect();
  await clusterWatch.waitForAll([member.name], (cluster) => !isReady(cluster));
  await runInParallel(editedNames.length, (index) => setImage(delivery, editedNames[index], image));
  await waitUntilIdle(plane, subject.processes);
  const { seconds, requests } = await measurePhase(plane, subject, async () => {
    member.link.restore();
    const [ready, delivered] = await Promise.all([
      clusterWatch.waitForAll([member.name], isReady),
      waitForImage(delivery, editedNames, image),
    ]);
    return { ready, delivered };
  });
  return {
    "return, until Ready, s": seconds.ready,
    "return, until it has the edits, s": seconds.delivered,
    "return, until idle, s": seconds.idle,
    "return, requests each": requests / names.length,
  };
}

/** Edits, a restart and an outage, among Deployments that are already delivered to one member. */
export const edit: Suite = {
  defaults: { editWorkloads: 1000, editSamples: 15, outageEdits: 100 },
  otherSubjects: ["karmada", "minimum"],
  async run({ editWorkloads: workloadCount, editSamples: sampleCount, outageEdits: outageEditCount }, subjectName) {
    const policies = [overridePolicy, propagationPolicy];
    const delivery = await startDelivery(subjectName, { policies, flags: PROBE_FLAGS });
    const names = buildNames("app", workloadCount);
    await delivery.createDeployments(names);
    await delivery.memberWatches[0].waitForAll(names);
    await waitUntilIdle(delivery.plane, delivery.subject.processes);
    await delivery.waitForStatuses();
    const measurements = {
      ...(await measureSingleEdits(delivery, names, sampleCount)),
      ...(subjectName !== "minimum" && {
        ...(await measureRestart(delivery, names)),
        ...(await measureOverride(delivery, names)),
        ...(await measureReturn(delivery, names, outageEditCount)),
      }),
    };
    await delivery.stop();
    return measurements;
  },
};
