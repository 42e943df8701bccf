import { setTimeout as sleep } from "node:timers/promises";
import { range, sumBy, uniqBy } from "es-toolkit";
import { namespaces } from "../../shared/api/builtin.ts";
import { isUnavailable } from "../../shared/api/cluster.ts";
import { buildNamespace, createObject, deployments, pollUntil } from "../support/index.ts";
import { ApplicationHistory } from "./application-history.ts";
import { DeploymentHistory } from "./deployment-history.ts";
import type { FaultProbabilities } from "./fault-injector.ts";
import { FleetFaults } from "./fleet-faults.ts";
import { FlotillaProcess } from "./flotilla-process.ts";
import type { Harness } from "./harness.ts";
import type { History } from "./history.ts";
import { listRecorders } from "./plane-fixture.ts";
import { Random } from "./random.ts";
import { SimulatedCloud } from "./simulated-cloud.ts";
import { SimulatedProcesses } from "./simulated-processes.ts";
import { conflictingTemplate, listUnmanagedObjectViolations } from "./unmanaged-objects.ts";
import { SECRET_MARKER } from "./workload.ts";

export const ROUND_KINDS = ["lossy", "lossless", "cold", "restart", "process", "run", "run-pair"] as const;

interface KindOptions {
  /** The number of simulated `flotilla run` processes that replace `SimulatedCloud`. */
  processCount?: number;
  probabilities?: FaultProbabilities;
  /** Whether the round gets one resync to recover. */
  dropsEvents?: boolean;
}

/** Crashes are rare, because each one empties the process's cache and starts a resync, which would hide a stale read. */
const PROCESS_PROBABILITIES = { "watch lag": 0.4, "crash after a write": 0.002 };

const KIND_OPTIONS: Record<RoundOptions["kind"], KindOptions> = {
  lossy: { dropsEvents: true },
  lossless: { probabilities: { "event dropped": 0 } },
  cold: { dropsEvents: true, probabilities: { "cold invocation": 1 } },
  restart: { dropsEvents: true },
  process: {},
  run: { processCount: 1, probabilities: PROCESS_PROBABILITIES },
  "run-pair": { processCount: 2, probabilities: PROCESS_PROBABILITIES },
};

export const HISTORY_TYPES = ["deployment", "application"] as const;

export interface RoundOptions {
  seed: number;
  kind: (typeof ROUND_KINDS)[number];
  type: (typeof HISTORY_TYPES)[number];
  histories: number;
  /** The approximate duration of each history's steps. */
  durationMs: number;
}

export interface RoundFailure {
  errors: string[];
  /** The steps and writes of the history that failed, if one did. */
  trace: string[];
}

const CONVERGENCE_TIMEOUT_MS = 30_000;
const MAX_CONVERGENCE_ATTEMPTS = 5;

/** Runs concurrent histories on one fleet: faults, recovery, a check that writes have stopped, and cleanup. */
export class Round {
  readonly #harness: Harness;
  readonly #options: RoundOptions;
  readonly #random: Random;
  readonly #histories: History[];
  readonly #host: SimulatedCloud | SimulatedProcesses;
  readonly #process: FlotillaProcess;

  constructor(harness: Harness, options: RoundOptions) {
    this.#harness = harness;
    this.#options = options;
    this.#random = new Random(options.seed);
    const { processCount } = KIND_OPTIONS[options.kind];
    this.#host = processCount ? new SimulatedProcesses(harness, processCount) : new SimulatedCloud(harness);
    this.#process = new FlotillaProcess(harness);
    const isApplication = options.type === "application";
    const twinCount = options.kind === "process" || isApplication ? 0 : Math.floor(options.histories / 6);
    this.#histories = harness.fixtures.flatMap((fixture, index) =>
      range(index ? twinCount : options.histories - twinCount).map((historyIndex) => {
        const random = this.#random.fork(`${fixture.name}/${historyIndex}`);
        return isApplication
          ? new ApplicationHistory(fixture, historyIndex, random, harness.injector)
          : new DeploymentHistory(fixture, historyIndex, random);
      }),
    );
  }

  async run(): Promise<RoundFailure[]> {
    try {
      await this.#prepareFleet();
      await this.#runFaultPhase();
      await this.#runRecoveryPhase();
      for (const runPhase of [
        () => this.#waitForConvergence(),
        () => this.#checkWritesStop(),
        () => this.#runCleanupPhase(),
      ]) {
        const failures = [...(await runPhase()), ...this.#collectViolations()];
        if (failures.length) return failures;
      }
      return [];
    } finally {
      this.#harness.injector.disableFaults();
      await Promise.all([this.#host.stop(), this.#process.kill()]);
      await Promise.all(this.#histories.map((history) => history.close()));
    }
  }

  async #prepareFleet(): Promise<void> {
    const { fixtures, leakDetector, waitForRecorders } = this.#harness;
    leakDetector.registerSecret(SECRET_MARKER);
    await waitForRecorders();
    for (const recorder of fixtures.flatMap(listRecorders)) recorder.entries = [];
    for (const { fixture, namespace: name } of this.#histories.map(({ workload }) => workload)) {
      if (!(await fixture.plane.kube.get(namespaces, { name })))
        await createObject(fixture.plane.kube, buildNamespace(name));
    }
    if (this.#options.kind === "process") await this.#process.restart();
    else this.#host.restartRelay();
    await pollUntil(() => !fixtures[0].clusters.live.some(isUnavailable));
    await this.#host.waitUntilIdle();
  }

  async #runFaultPhase(): Promise<void> {
    const { kind, type, durationMs } = this.#options;
    const { injector, fixtures } = this.#harness;
    const fleetFaults = new FleetFaults(this.#harness, this.#random.fork("upheavals"), durationMs);
    injector.enableFaults(this.#random.fork("weather"), KIND_OPTIONS[kind].probabilities ?? {});
    await createObject(fixtures[0].plane.kube, conflictingTemplate);
    await Promise.all(this.#histories.map((history) => history.createObjects(durationMs)));
    const killRelay = (): void => {
      injector.incrementCount("relay killed");
      if (this.#host instanceof SimulatedProcesses) this.#host.restartRandomProcess();
      else this.#host.restartRelay();
    };
    const killProcess = async (): Promise<void> => {
      for (const _ of range(3)) await sleep(durationMs / 3).then(() => this.#process.restart());
    };
    await Promise.all([
      ...this.#histories.map((history) => history.runSteps(durationMs)),
      type === "application" ? fleetFaults.causeOutages() : fleetFaults.disconnectMember(),
      fleetFaults.disruptWatches(),
      kind === "process" ? killProcess() : fleetFaults.runAtRandomTime(killRelay),
      kind === "restart" && fleetFaults.restartApiServer(),
    ]);
  }

  /** Disables the faults. A round that dropped events gets one resync to recover, and the others get none. */
  async #runRecoveryPhase(): Promise<void> {
    const { injector, fixtures } = this.#harness;
    const { kind } = this.#options;
    injector.disableFaults();
    for (const { memberDeployments } of fixtures)
      injector.incrementCount(
        "writes to members during faults",
        sumBy(memberDeployments, ({ entries }) => entries.length),
      );
    if (KIND_OPTIONS[kind].dropsEvents) this.#host.restartRelay();
    await this.#host.waitUntilIdle();
    await Promise.all(this.#histories.map((history) => history.removeBlockers()));
  }

  async #waitForConvergence(): Promise<RoundFailure[]> {
    const collectErrors = (): RoundFailure[] =>
      this.#collectFailures((history) =>
        history.listConvergenceErrors(this.#host.interruptedCreates.has(history.workload.namespace)),
      );
    const isConverged = async (): Promise<boolean> => {
      await this.#host.waitUntilIdle();
      return collectErrors().length === 0 && !this.#harness.fixtures[0].clusters.live.some(isUnavailable);
    };
    await this.#host.waitUntilIdle();
    const countWrites = (): number =>
      sumBy(this.#harness.fixtures, ({ bindings, works }) => bindings.entries.length + works.entries.length);
    // A slow machine gets further attempts for as long as bindings or Works are being written.
    for (let attempt = 0; attempt < MAX_CONVERGENCE_ATTEMPTS; attempt++) {
      const writeCount = countWrites();
      const hasConverged = await pollUntil(isConverged, { timeoutMs: CONVERGENCE_TIMEOUT_MS, intervalMs: 500 }).catch(
        () => false,
      );
      if (hasConverged || countWrites() === writeCount) break;
    }
    return collectErrors();
  }

  /** Once the last timers have run, even a full resync must write nothing. */
  async #checkWritesStop(): Promise<RoundFailure[]> {
    const { writes } = this.#harness.network;
    if (this.#options.kind === "process") {
      await this.#process.kill();
      this.#host.restartRelay();
    }
    const hasStoppedWriting = async (): Promise<boolean> => {
      writes.length = 0;
      await sleep(1000);
      await this.#host.waitUntilIdle();
      return writes.length === 0;
    };
    if (await pollUntil(hasStoppedWriting, { timeoutMs: CONVERGENCE_TIMEOUT_MS }).catch(() => false)) {
      this.#host.restartRelay();
      if (await hasStoppedWriting()) return [];
    }
    return [{ errors: ["writes did not stop"], trace: writes.slice(0, 20) }];
  }

  async #runCleanupPhase(): Promise<RoundFailure[]> {
    const { fixtures } = this.#harness;
    await fixtures[0].plane.kube.delete(deployments, conflictingTemplate);
    await Promise.all(this.#histories.map((history) => history.deleteObjects()));
    const failures = await this.#waitForConvergence();
    const workloads = this.#histories.map(({ workload }) => workload);
    for (const workload of uniqBy(workloads, ({ taintKey }) => taintKey)) await workload.setTaintedCluster(undefined);
    for (const history of failures.length ? [] : this.#histories) await this.#removeToleratedOrphans(history);
    return failures;
  }

  /** The next round reuses the namespaces. */
  async #removeToleratedOrphans(history: History): Promise<void> {
    for (const { cluster, object } of history.listMemberObjects()) {
      const kube = history.workload.fixture.members.find(({ name }) => name === cluster)?.kube;
      this.#harness.injector.incrementCount("orphan tolerated: crash after a late create");
      await kube?.delete(await kube.resolve(object), object);
    }
  }

  #collectViolations(): RoundFailure[] {
    const errors = [...listUnmanagedObjectViolations(this.#harness.fixtures[0]), ...this.#harness.leakDetector.leaks];
    const historyFailures = this.#collectFailures((history) => history.listViolations());
    return errors.length ? [...historyFailures, { errors, trace: [] }] : historyFailures;
  }

  #collectFailures(listErrors: (history: History) => string[]): RoundFailure[] {
    return this.#histories.flatMap((history) => {
      const { workload, steps } = history;
      const errors = listErrors(history).map((error) => `${workload.fixture.name}/${workload.namespace}: ${error}`);
      return errors.length ? { errors, trace: [...steps, ...history.describeWrites()] } : [];
    });
  }
}

export function describeFailures(
  harness: Harness,
  { seed, kind, type, histories, durationMs }: RoundOptions,
  failures: RoundFailure[],
): string {
  const details = failures.flatMap(({ errors, trace }) => [...errors, ...trace.map((line) => `    ${line}`)]);
  const sizeFlags = `--histories ${histories} --at-once ${histories} --members ${harness.fixtures[0].members.length}`;
  const replayCommand = `npm run soak -- --seed ${seed} --kind ${kind} --type ${type} ${sizeFlags} --duration-ms ${durationMs}`;
  return [...details, `FAILED with seed ${seed}. To reproduce it: ${replayCommand}`].join("\n");
}
