import { setTimeout as sleep } from "node:timers/promises";
import { mapValues, sum } from "es-toolkit";
import { ARRIVAL_TIMEOUT_MS, readCpuMs } from "./measure.ts";

const SAMPLE_INTERVAL_MS = 250;
/** Longer than Flotilla's debounce intervals, and than the 2 s after which it evaluates a migration again. */
const IDLE_DURATION_MS = 2500;
const MAX_IDLE_CPU_MS = 50;
/** A health probe or a garbage collection can exceed `MAX_IDLE_CPU_MS` in this many consecutive samples. */
const MAX_BURST_SAMPLE_COUNT = 2;
const MAX_IDLE_REQUEST_COUNT = 4;
/** Heartbeats, health probes, non-resource paths and the API server's own periodic requests. */
const IGNORED_RESOURCES = /\bresource="(leases|clusters|endpoints|endpointslices|ipaddresses|servicecidrs|)"/;

/** The requests that an API server has answered, rejected ones included. Watches are not counted. */
export async function readRequestCounts({ kube }) {
  const lines = (await kube.connection.readText({ method: "GET", path: "/metrics" }))
    .split("\n")
    .filter((line) => line.startsWith("apiserver_request_total{") && !IGNORED_RESOURCES.test(line));
  const sumCounters = (pattern: RegExp): number =>
    sum(lines.filter((line) => pattern.test(line)).map((line) => Number(line.split(" ").at(-1))));
  const [reads, writes] = [/verb="(GET|LIST)"/, /verb="(POST|PUT|PATCH|APPLY|DELETE)"/].map(sumCounters);
  return { reads, writes, requests: reads + writes, conflicts: sumCounters(/code="409"/) };
}

/**
 * Waits until `processes` have been idle for `IDLE_DURATION_MS`, and returns the `performance.now()` of their last
 * activity. It reads the server's metrics, which is costly, only while they use almost no CPU.
 */
export async function waitUntilIdle(plane, processes): Promise<number> {
  const deadline = performance.now() + ARRIVAL_TIMEOUT_MS;
  let activeAt = performance.now();
  let baseline: { requests: number; readAt: number } | undefined;
  let busySampleCount = 0;
  while (performance.now() < deadline) {
    const initialCpuMs = readCpuMs(processes);
    await sleep(SAMPLE_INTERVAL_MS);
    const sampledAt = performance.now();
    busySampleCount = readCpuMs(processes) - initialCpuMs > MAX_IDLE_CPU_MS ? busySampleCount + 1 : 0;
    if (busySampleCount > (baseline ? MAX_BURST_SAMPLE_COUNT : 0)) [activeAt, baseline] = [sampledAt, undefined];
    if (busySampleCount > 0) continue;
    const current = { requests: (await readRequestCounts(plane)).requests, readAt: performance.now() };
    baseline ??= current;
    if (current.requests - baseline.requests > MAX_IDLE_REQUEST_COUNT) [activeAt, baseline] = [sampledAt, current];
    if (sampledAt - baseline.readAt >= IDLE_DURATION_MS) return activeAt;
  }
  throw new Error(`the subject is not idle after timeoutMs=${ARRIVAL_TIMEOUT_MS}`);
}

/**
 * Runs `operation`, which resolves with named values of `performance.now()`, and waits until the subject is idle.
 * Returns those times and `idle` in seconds since the start, with the control plane's requests and the subject's CPU.
 */
export async function measurePhase(plane, subject, operation: () => Promise<Record<string, number>>) {
  const initialCounts = await readRequestCounts(plane);
  const initialCpuMs = new Map(subject.processes.map((ownedProcess) => [ownedProcess, readCpuMs([ownedProcess])]));
  const startedAt = performance.now();
  const times = { ...(await operation()), idle: await waitUntilIdle(plane, subject.processes) };
  return {
    seconds: mapValues(times, (time) => (time - startedAt) / 1000),
    ...mapValues(await readRequestCounts(plane), (count, key) => count - initialCounts[key]),
    // `operation` may have restarted a process.
    cpuMs: readCpuMs(subject.processes) - sum(subject.processes.map((current) => initialCpuMs.get(current) ?? 0)),
  };
}
