import { readFileSync } from "node:fs";
import type { ClientRequest } from "node:http";
import { get } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { range, sum } from "es-toolkit";
import pLimit from "p-limit";
import split from "split2";
import { buildCollectionPath } from "../../shared/kube/paths.ts";

export type Measurements = Record<string, number | string>;
export const SUBJECTS = ["flotilla", "karmada", "minimum"] as const;
export type Subject = (typeof SUBJECTS)[number];

export interface Suite {
  /** The flags that the suite reads, with their default values. No two suites may share a key. */
  defaults: Record<string, number>;
  /** The subjects that it can measure besides Flotilla. */
  otherSubjects?: Subject[];
  /** Replaces the table of measurements. */
  formatReport?(measurements: Measurements, parameters: Record<string, number>): string;
  run(parameters: Record<string, number>, subject: Subject): Promise<Measurements>;
}

export const ARRIVAL_TIMEOUT_MS = 10 * 60_000;
const MS_PER_CLOCK_TICK = 10;
const readProcFile = ({ child }, file: string): string => readFileSync(`/proc/${child.pid}/${file}`, "utf8");

/** The user and system CPU time that `processes` have used. */
export function readCpuMs(processes): number {
  const ticks = processes.flatMap((ownedProcess) =>
    readProcFile(ownedProcess, "stat").split(") ")[1].split(" ").slice(11, 13),
  );
  return sum(ticks.map(Number)) * MS_PER_CLOCK_TICK;
}

/** The resident memory of `processes`: current (VmRSS) or peak (VmHWM). */
export function readMemoryMiB(processes, field: "VmRSS" | "VmHWM"): number {
  return (
    sum(processes.map((ownedProcess) => Number(readProcFile(ownedProcess, "status").match(`${field}:\\s*(\\d+)`)[1]))) /
    1024
  );
}

export async function measureElapsedMs(operation: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await operation();
  return performance.now() - startedAt;
}

export const computePercentile = (values: number[], quantile: number): number =>
  values.toSorted((a, b) => a - b)[Math.ceil(values.length * quantile) - 1];

export function runInParallel<T>(count: number, operation: (index: number) => Promise<T>): Promise<T[]> {
  const limit = pLimit(32);
  return Promise.all(range(count).map((index) => limit(operation, index)));
}

/** Records when each object first satisfies `isMatch`. It watches, because polling would load the measured server. */
export function watchArrivals({ server, ca, token }, type, isMatch: (object) => unknown = () => true) {
  const times = new Map<string, number>();
  const options = { ca, headers: { authorization: `Bearer ${token}` } };
  let isClosed = false;
  let request: ClientRequest;
  const openWatch = () => {
    request = get(
      `${server}${buildCollectionPath(type, "default")}?watch=true&resourceVersion=0`,
      options,
      (response) =>
        response
          .pipe(split(JSON.parse))
          .on("error", () => {})
          .on("data", ({ object }) => {
            const name = object.metadata.name;
            if (name && !times.has(name) && isMatch(object)) times.set(name, performance.now());
          }),
    );
    // The server ends a watch that falls behind.
    request.on("error", () => {}).on("close", () => isClosed || setTimeout(() => isClosed || openWatch(), 100).unref());
  };
  openWatch();
  return {
    times,
    /** Resolves with the time of the last arrival. */
    async waitForCount(expectedCount: number): Promise<number> {
      const deadline = Date.now() + ARRIVAL_TIMEOUT_MS;
      while (times.size < expectedCount) {
        if (Date.now() > deadline)
          throw new Error(
            `only ${times.size} of ${expectedCount} ${type.plural} arrived within timeoutMs=${ARRIVAL_TIMEOUT_MS}`,
          );
        await sleep(5);
      }
      return Math.max(...times.values());
    },
    close() {
      isClosed = true;
      request.destroy();
    },
  };
}
