import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { spawnOwnedProcess } from "../../../infra/sandbox/processes/child-processes.ts";
import { kubeEvents } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { deployments, type SandboxFleet, updateObject } from "../../support/index.ts";
import { waitUntilIdle } from "../phase.ts";
import { recordSample, SAMPLE_NAME } from "../sample.ts";
import { type RunningSubject, stopSubject } from "../subject.ts";
import { isDeleted, watchObjects } from "../watch.ts";
import { isTemplateReady, taintPrimaryCluster } from "../workloads.ts";

const CLIENT_SCRIPT = fileURLToPath(new URL("client.ts", import.meta.url));

/** Records what `flotilla` writes for one workload, stops it, and starts the client that replays those writes. */
export async function startMinimum(fleet: SandboxFleet, flotilla: RunningSubject, hasFailover: boolean) {
  const { plane, members } = fleet;
  const recording = new AbortController();
  const sample = await recordSample(fleet, recording.signal);
  await (await watchObjects(plane, deployments, recording.signal)).waitForAll([SAMPLE_NAME], isTemplateReady);
  if (hasFailover) {
    await taintPrimaryCluster(plane.kube);
    await (await watchObjects(members[0], deployments, recording.signal)).waitForAll([SAMPLE_NAME], isDeleted);
    await waitUntilIdle(plane, flotilla.processes);
  }
  await stopSubject(flotilla);
  recording.abort();
  await updateObject(plane.kube, clusters, { name: members[0].name }, ({ spec }) => delete spec.taints);
  const deletionEvent = (await plane.kube.list(kubeEvents)).find(({ reason }) => reason === "DeletedOnMember");

  const client = spawnOwnedProcess(process.execPath, [CLIENT_SCRIPT], {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
  });
  void client.ended.then((exitStatus) => {
    if (!client.child.killed) throw new Error(`${CLIENT_SCRIPT} exited (${exitStatus})`);
  });
  const sendMessage = (message: object) => Promise.all([once(client.child, "message"), client.child.send(message)]);
  // Members are reached through their links, as by the other subjects.
  const servers = [plane, ...members].map(({ server, link, ca, token }) => ({ url: link?.url ?? server, ca, token }));
  await sendMessage({ servers, sample: { ...sample, deletionEvent } });
  return { processes: [client], writeStatuses: () => sendMessage({}) };
}
