import assert from "node:assert";
import { once } from "node:events";
import { median, range } from "es-toolkit";
import { resourceBindings } from "../../shared/api/binding.ts";
import { works } from "../../shared/api/work.ts";
import { deployments, spawnFlotilla } from "../support/index.ts";
import { startDelivery } from "./delivery.ts";
import { type Measurements, runInParallel, type Suite } from "./measure.ts";
import { readRequestCounts, waitUntilIdle } from "./phase.ts";
import { createCloneWriter, recordSample, SAMPLE_NAME } from "./sample.ts";
import { stopSubject } from "./subject.ts";
import { primaryAndBackupPolicy } from "./workloads.ts";

const REPEAT_COUNT = 3;
/** A process's /proc entry ends with it, so it prints its own peak memory as it exits. */
const PEAK_MEMORY_HOOK = `
  const { readFileSync, writeSync } = process.getBuiltinModule("fs");
  process.on("SIGTERM", () => process.exit());
  process.on("exit", () => writeSync(2, readFileSync("/proc/self/status")));
`;
const ENVIRONMENT = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(PEAK_MEMORY_HOOK)}` };

/** Writes the last versions of `sample` as the template, binding and Work of the delivered Deployment `name`. */
async function seedWorkload(kube, sample, name: string): Promise<void> {
  const writer = createCloneWriter(sample, name);
  for (const [type, versions] of [
    [deployments, sample.templates],
    [resourceBindings, sample.bindings],
    [works, sample.works[0]],
  ]) {
    await writer.updateStatus(kube, type, await writer.createObject(kube, type, versions.at(-1)), versions.at(-1));
  }
}

/** Time runs until the command exits or, with `readyText`, until it prints that on stderr. */
async function runCommand(plane, args: string[], readyText?: string) {
  const initialCounts = await readRequestCounts(plane);
  const startedAt = performance.now();
  const command = spawnFlotilla([...args, `--kubeconfig=${plane.kubeconfig}`], { env: ENVIRONMENT });
  const waitForReadyText = async (): Promise<void> => {
    while (!command.stderr.includes(readyText)) await once(command.child.stderr, "data");
  };
  await Promise.race(readyText ? [command.ended, waitForReadyText()] : [command.ended]);
  const seconds = (performance.now() - startedAt) / 1000;
  const exitStatus = await command.stop();
  assert.equal(exitStatus, 0, `flotilla ${args.join(" ")} exited (${exitStatus}): ${command.stderr}`);
  return {
    s: seconds,
    requests: (await readRequestCounts(plane)).requests - initialCounts.requests,
    "peak RSS, MiB": Number(command.stderr.match(/VmHWM:\s*(\d+)/)[1]) / 1024,
  };
}

async function measureCommand(plane, args: string[], readyText?: string): Promise<Measurements> {
  const runs = [];
  for (const _ of range(REPEAT_COUNT)) runs.push(await runCommand(plane, args, readyText));
  return Object.fromEntries(
    Object.keys(runs[0]).map((key) => [`${args[0]}, ${key}`, median(runs.map((run) => run[key]))]),
  );
}

/** Read-only commands on clones of one delivered workload. Each figure is already a median of `REPEAT_COUNT`. */
export const commands: Suite = {
  defaults: { commandWorkloads: 5000 },
  async run({ commandWorkloads: workloadCount }) {
    const delivery = await startDelivery("flotilla", { policies: [primaryAndBackupPolicy] });
    const { plane, subject } = delivery;
    const recording = new AbortController();
    const sample = await recordSample(delivery, recording.signal);
    await delivery.waitForStatuses();
    await waitUntilIdle(plane, subject.processes);
    recording.abort();
    await stopSubject(subject);
    await runInParallel(workloadCount, (index) => seedWorkload(plane.kube, sample, `app-${index}`));
    const measurements = {
      ...(await measureCommand(plane, ["status"])),
      ...(await measureCommand(plane, ["explain", `deployment/${SAMPLE_NAME}`])),
      ...(await measureCommand(plane, ["events"], "following events")),
    };
    await delivery.stop();
    return measurements;
  },
};
