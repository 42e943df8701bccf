import { median } from "es-toolkit";
import { rolloutPolicies } from "../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../shared/api/workload-rollout.ts";
import {
  buildNamespacedName,
  buildNamespacedObject,
  buildPolicy,
  createObject,
  deployments,
} from "../support/index.ts";
import { type Delivery, startDelivery } from "./delivery.ts";
import { runInParallel, type Suite } from "./measure.ts";
import { measurePhase, waitUntilIdle } from "./phase.ts";
import { watchObjects } from "./watch.ts";
import { buildNames } from "./workloads.ts";

const SAMPLE_COUNT = 5;
const PROBE_NAME = "probe";

const deploymentSelector = { apiVersion: deployments.apiVersion, kind: deployments.kind };
const buildImagePatch = (image: string) => ({ spec: { template: { spec: { containers: [{ name: "app", image }] } } } });
const hasImage = (image: string) => (deployment) => deployment?.spec.template.spec.containers[0].image === image;
const isComplete = (rollout): boolean => rollout?.status?.phase === "Complete";

/** One stage for each member, with the fields of `stageChanges` at its index. */
function buildRolloutPolicy({ members }: Delivery, name: string, selector: object, stageChanges: object[] = []) {
  const stages = members.map((member, index) => ({
    name: member.name,
    clusterAffinity: { clusterNames: [member.name] },
    ...stageChanges[index],
  }));
  const spec = { resourceSelectors: [selector], stages };
  return buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, name, { spec });
}

function patchObject({ plane }: Delivery, type, name: string, body: object) {
  const path = `/apis/${type.apiVersion}/namespaces/default/${type.plural}/${name}`;
  return plane.kube.request({ method: "PATCH", path, body, contentType: "application/merge-patch+json" });
}

/** The delays in ms from a stage being allowed until its member has the edit, on an otherwise idle plane. */
async function measureStageDelays(delivery: Delivery, rolloutWatch) {
  const { plane, members, memberWatches } = delivery;
  const [probe, rolloutName] = [buildNamespacedName(PROBE_NAME), `${PROBE_NAME}-deployment`];
  const selector = { ...deploymentSelector, name: PROBE_NAME };
  const policy = buildRolloutPolicy(delivery, PROBE_NAME, selector, [{}, { soakDuration: "1s" }]);
  await createObject(plane.kube, policy);
  await delivery.createDeployments([PROBE_NAME]);
  const waitForRollout = (isMatch) =>
    rolloutWatch.waitForAll([rolloutName], (rollout) => isMatch(rollout?.status ?? {}));
  const waitForCompletion = () => rolloutWatch.waitForAll([rolloutName], isComplete);
  const waitForImage = (index: number, image: string) => memberWatches[index].waitForAll([PROBE_NAME], hasImage(image));
  const getStatus = () => rolloutWatch.objects.get(rolloutName).status;
  await waitForCompletion();

  const delaysMs = { "previous stage Healthy": [], "end of soak": [], approval: [] };
  for (const image of buildNames("soak", SAMPLE_COUNT)) {
    await members[0].setHealthy(probe, false);
    await patchObject(delivery, deployments, PROBE_NAME, buildImagePatch(image));
    await waitForImage(0, image);
    const healthyAt = performance.now();
    await members[0].setHealthy(probe, true);
    delaysMs["previous stage Healthy"].push((await waitForImage(1, image)) - healthyAt);
    await waitForRollout(({ phase }) => phase === "Soaking");
    const soakEndAt = Date.parse(getStatus().wait.until);
    await waitForImage(2, image);
    delaysMs["end of soak"].push(Date.now() - soakEndAt);
    await waitForCompletion();
  }
  const { spec } = buildRolloutPolicy(delivery, PROBE_NAME, selector, [{}, { requireApproval: true }]);
  await patchObject(delivery, rolloutPolicies, PROBE_NAME, { spec });
  await waitForRollout(({ strategy }) => strategy.stages[1].requireApproval);
  for (const image of buildNames("approval", SAMPLE_COUNT)) {
    await patchObject(delivery, deployments, PROBE_NAME, buildImagePatch(image));
    await waitForRollout(({ phase }) => phase === "AwaitingApproval");
    const { stage, revision } = getStatus();
    const approvedAt = performance.now();
    await patchObject(delivery, workloadRollouts, rolloutName, {
      spec: { approvedRevisions: { [stage]: revision.number } },
    });
    delaysMs.approval.push((await waitForImage(1, image)) - approvedAt);
    await waitForCompletion();
  }
  return delaysMs;
}

/** One edit of Deployments on three members, unstaged and then in three stages; and how soon an allowed stage starts. */
export const rollout: Suite = {
  defaults: { stagedWorkloads: 200 },
  async run({ stagedWorkloads: workloadCount }, subjectName) {
    const policies = [buildPolicy("all", { spec: { resourceSelectors: [deploymentSelector] } })];
    const delivery = await startDelivery(subjectName, { policies, memberCount: 3 });
    const { plane, subject, memberWatches, signal } = delivery;
    const names = buildNames("app", workloadCount);
    const rolloutWatch = await watchObjects(plane, workloadRollouts, signal);
    const templateWatch = await watchObjects(plane, deployments, signal);
    async function measureEdit(image: string) {
      await waitUntilIdle(plane, subject.processes);
      const { seconds, writes } = await measurePhase(plane, subject, async () => {
        await runInParallel(workloadCount, (index) =>
          patchObject(delivery, deployments, names[index], buildImagePatch(image)),
        );
        const arrivalTimes = await Promise.all(memberWatches.map((watch) => watch.waitForAll(names, hasImage(image))));
        await templateWatch.waitForAll(
          names,
          ({ metadata, status }) => status.observedGeneration === metadata.generation,
        );
        return { delivered: Math.max(...arrivalTimes) };
      });
      return { seconds: seconds.delivered, writeCount: writes / workloadCount - 1 };
    }

    await delivery.createDeployments(names);
    await delivery.waitForStatuses();
    const unstaged = await measureEdit("unstaged");
    await createObject(plane.kube, buildRolloutPolicy(delivery, "all", deploymentSelector));
    await rolloutWatch.waitForAll(
      names.map((name) => `${name}-deployment`),
      isComplete,
    );
    const staged = await measureEdit("staged");
    const delaysMs = await measureStageDelays(delivery, rolloutWatch);
    await delivery.stop();
    return {
      "unstaged edit, s": unstaged.seconds,
      "staged edit, s": staged.seconds,
      "unstaged edit, writes each": unstaged.writeCount,
      "staged edit, writes each": staged.writeCount,
      "staged to unstaged writes (target 2)": staged.writeCount / unstaged.writeCount,
      ...Object.fromEntries(
        Object.entries(delaysMs).flatMap(([cause, samples]) => [
          [`${cause} to start, median ms`, median(samples)],
          [`${cause} to start, maximum ms (target 1000)`, Math.max(...samples)],
        ]),
      ),
    };
  },
};
