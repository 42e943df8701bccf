import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { announceOutcomes } from "../../../functions/announce-outcomes/index.ts";
import type { Publish } from "../../../shared/api/messages/change.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import type { Plane } from "../../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import type { FunctionHost } from "../../../shared/runtime/handler.ts";
import { readServerId } from "../../control-planes/server-identity.ts";
import { type EndpointResponse, startEndpoints } from "../../entrypoints/process/endpoints.ts";
import { type HealthReportOptions, startHealthReports } from "../../entrypoints/process/health-reports.ts";
import { assertKarmadaInactive } from "../../entrypoints/process/karmada-leases.ts";
import { createLogger } from "../../entrypoints/process/logger.ts";
import { MonitoredRelay } from "../../entrypoints/process/monitored-relay.ts";
import { PlaneAnnouncer } from "../../entrypoints/process/plane-announcer.ts";
import { ServedPlanes } from "../../entrypoints/process/served-planes.ts";
import { Relay } from "../../relay/relay.ts";
import { createElection } from "../flags/election.ts";
import { getAddressPolicy, type ServeFlags, selectFunctions } from "../flags/serve.ts";
import { type PlaneSelectionOptions, selectPlanes } from "./select-planes.ts";

/** The destination of the relay's events: the in-memory bus or EventBridge. */
interface Transport {
  publish: Publish;
  close(): Promise<void>;
}

export interface ServeOptions extends PlaneSelectionOptions {
  /** Follows `name` in the default name of the leader Lease. */
  leaseNameSuffix?: string;
  /** Called periodically while this process is the leader. */
  reportHealth?: HealthReportOptions["reportHealth"];
  open(
    host: Pick<FunctionHost, "loadPlane" | "log" | "recordTask"> & { functions: readonly FunctionDefinition[] },
  ): Transport | Promise<Transport>;
}

const SHUTDOWN_TIMEOUT_MS = 10_000;
const LEASE_RELEASE_TIMEOUT_MS = 2000;

const buildProbeResponse = (isHealthy: boolean): EndpointResponse =>
  isHealthy ? { status: 200, body: "ok\n" } : { status: 503, body: "not ready\n" };

function createShutdownSignal(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => controller.abort());
  return controller.signal;
}

/** Runs the relay until SIGINT or SIGTERM. Rejects immediately if the leader Lease is lost. */
export async function servePlanes(flags: ServeFlags, options: ServeOptions): Promise<void> {
  const signal = createShutdownSignal();
  const stopped = once(signal, "abort");
  const functions = selectFunctions(flags.only);
  const metrics = flags.metricsBindAddress
    ? (await import("../../entrypoints/process/metrics.ts")).createMetrics()
    : undefined;
  const baseLog = createLogger(flags.logLevel);
  const log = metrics?.countLogEntries(baseLog) ?? baseLog;
  // An unhandled rejection affects one plane and must not terminate the process for the others.
  process.on("unhandledRejection", (error) => log.error("unhandled rejection", { error: getErrorMessage(error) }));
  const { single, source } = await selectPlanes(flags, options, log);
  const election = await createElection(flags, options.name, log, options.leaseNameSuffix);

  const resolvePlane = async (name: string): Promise<Plane | undefined> => planes.get(name);
  const transport = await options.open({ functions, log, loadPlane: resolvePlane, recordTask: metrics?.recordTask });
  const publishChanges = metrics?.countPublished(transport.publish) ?? transport.publish;
  const announcer =
    source && functions.includes(announceOutcomes) ? new PlaneAnnouncer(transport.publish, log) : undefined;
  const publish: Publish = (events) => {
    announcer?.trackRecords(events);
    return publishChanges(events);
  };
  const relay = new Relay({ functions, log, publish, cachesObjects: options.name === "run" });
  const monitoredRelay = new MonitoredRelay(relay, log);
  const planes: ServedPlanes = new ServedPlanes({
    relay: monitoredRelay,
    observer: announcer,
    log,
    addressPolicy: getAddressPolicy(flags, { isSinglePlane: single !== undefined }),
    admitPlane: async (candidate) => {
      await candidate.kube.connection.readText({ method: "GET", path: "/api" });
      await assertKarmadaInactive(candidate, functions);
      const serverId = source && (await readServerId(candidate.kube));
      signal.throwIfAborted();
      return serverId;
    },
  });

  let phase: "standby" | "starting" | "running" = election ? "standby" : "starting";
  const isSynced = (): boolean => phase === "running" && relay.isSynced;
  // A standby reports ready, or a rolling update would never complete. With multiple planes, an unavailable one is
  // ignored.
  const isReady = (): boolean =>
    !signal.aborted && (phase === "standby" || (single ? isSynced() : phase === "running"));
  const getPlaneStates = (): Map<string, boolean> =>
    new Map([...planes.states].map(([name, isCurrent]) => [name, isCurrent && monitoredRelay.isServing(name)]));
  const readings = { isLeader: () => phase !== "standby", isSynced, getPlaneStates };
  await startEndpoints([
    { address: flags.healthProbeBindAddress, path: "/healthz", buildResponse: () => buildProbeResponse(true) },
    { address: flags.healthProbeBindAddress, path: "/readyz", buildResponse: () => buildProbeResponse(isReady()) },
    ...(metrics
      ? [{ address: flags.metricsBindAddress, path: "/metrics", buildResponse: () => metrics.scrape(readings) }]
      : []),
  ]);

  async function startPlanes(): Promise<void> {
    phase = "starting";
    if (single) await planes.start(single);
    else planes.update(await source());
    phase = "running";
    log.info("started", { functions: functions.map(({ name }) => name) });
    const { reportHealth } = options;
    if (reportHealth) startHealthReports({ getPlaneStates, reportHealth, log, signal });
    if (source) await planes.pollSource(source, flags.reloadPeriod, signal);
  }

  async function runAsLeader(): Promise<void> {
    if (election) log.info("waiting for the leader Lease");
    if (election && !(await election.acquire(signal))) return;
    await Promise.all([startPlanes(), election?.keepRenewing(signal)]);
  }

  await Promise.race([stopped, runAsLeader().then(() => stopped)]);
  log.info("stopping");
  const heartbeatsReleased = monitoredRelay.stop();
  // The Lease is no longer renewed, so in-flight tasks must finish before it expires.
  const drainTimeoutMs = election
    ? flags.leaderElectLeaseDuration - flags.leaderElectRenewDeadline
    : SHUTDOWN_TIMEOUT_MS;
  const isDrained = await Promise.race([transport.close().then(() => true), sleep(drainTimeoutMs, false)]);
  await Promise.race([
    Promise.all([heartbeatsReleased, isDrained && election?.release()]),
    sleep(LEASE_RELEASE_TIMEOUT_MS),
  ]);
  process.exit(0);
}
