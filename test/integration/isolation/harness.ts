import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { joinMember } from "../../../infra/sandbox/member.ts";
import { namespaces } from "../../../shared/api/builtin.ts";
import { splitChange } from "../../../shared/api/messages/change-pages.ts";
import { getExecutionNamespace } from "../../../shared/api/names.ts";
import {
  buildConfigMap,
  buildPolicy,
  configMaps,
  createObject,
  type RunningCommand,
  spawnFlotilla,
  startFleet,
  startPlane,
  updateObject,
  waitUntil,
} from "../../support/index.ts";
import { startMockServer } from "../../support/mock-server.ts";
import { startMockMember } from "./mock-member.ts";

const PROBE_NAME = { namespace: "default", name: "probe" };
const PRINT_PEAK_RSS = `process.on("SIGUSR2", () => console.log(process.resourceUsage().maxRSS));`;

/** The policy `name`, which propagates the object `name` of `kind` to `clusterNames`. */
export function buildKindPolicy(kind: string, name: string, clusterNames: string[], spec = {}) {
  const resourceSelectors = [{ apiVersion: "v1", kind, name }];
  return buildPolicy(name, { spec: { resourceSelectors, placement: { clusterAffinity: { clusterNames } }, ...spec } });
}

async function readPeakRssMib(command: RunningCommand): Promise<number> {
  const offset = command.stdout.length;
  if (command.child.exitCode !== null) throw new Error(`the process has exited: ${command.stderr.slice(-2000)}`);
  command.child.kill("SIGUSR2");
  await waitUntil(() => command.stdout.slice(offset).endsWith("\n"), { intervalMs: 10 });
  return Math.round(Number(command.stdout.slice(offset)) / 1024);
}

/** Time in ms that the main thread has waited in the CPU run queue. Only Linux reports it. */
function readRunQueueMs({ child }: RunningCommand): number {
  const file = `/proc/${child.pid}/schedstat`;
  return existsSync(file) ? Number(readFileSync(file, "utf8").split(" ")[1]) / 1e6 : 0;
}

/** Measures the time until `isObserved`. `ownMs` omits run queue time, so machine load cannot fail the test. */
async function measureLatency(command: RunningCommand, isObserved: () => unknown) {
  const [startTime, startRunQueueMs] = [performance.now(), readRunQueueMs(command)];
  await waitUntil(isObserved, { intervalMs: 20, timeoutMs: 20_000 });
  const elapsedMs = performance.now() - startTime;
  return { elapsedMs, ownMs: elapsedMs - (readRunQueueMs(command) - startRunQueueMs) };
}

/** Starts a mock EventBridge that counts events by control plane, watch and object name. */
async function startMockBus() {
  const eventCounts = new Map<string, number>();
  const server = await startMockServer(async (request, response) => {
    const { Entries = [] } = await json(request).catch(() => ({}));
    const details = Entries.map(({ Detail }) => JSON.parse(Detail));
    for (const { controlPlane, watch, ref } of details.flatMap((detail) => detail.changes ?? splitChange(detail))) {
      const key = `${controlPlane} ${watch} ${ref.name}`;
      eventCounts.set(key, (eventCounts.get(key) ?? 0) + 1);
    }
    response.end(JSON.stringify({ FailedEntryCount: 0, Entries: Entries.map(() => ({ EventId: "id" })) }));
  });
  return { ...server, countEvents: (key: string) => eventCounts.get(key) ?? 0 };
}

/** Starts the planes `victim` and `hostile`, each served by both `flotilla run` and `flotilla relay`. */
export async function startHarness() {
  // Each has its own etcd, so that they share only Flotilla.
  const [fleet, hostile] = await Promise.all([startFleet({ members: 1 }), startPlane()]);
  const readKeyFile = (extension: string) =>
    readFileSync(fleet.servers.getFilePath(`control-plane.certs/apiserver.${extension}`));
  const keyPair = { cert: readKeyFile("crt"), key: readKeyFile("key") };
  const bus = await startMockBus();
  const mockServers = [bus];

  const controlPlanes = [
    { name: "victim", kubeconfig: fleet.plane.kubeconfig },
    { name: "hostile", kubeconfig: hostile.kubeconfig },
  ];
  const [configFile, preloadFile] = ["config.json", "print-peak-rss.mjs"].map((name) =>
    fleet.servers.getFilePath(name),
  );
  writeFileSync(configFile, JSON.stringify({ controlPlanes }));
  writeFileSync(preloadFile, PRINT_PEAK_RSS);
  const env = { NODE_OPTIONS: `--import=${preloadFile}`, AWS_ENDPOINT_URL: bus.url };
  const [run, relay] = ["run", "relay"].map((command) =>
    spawnFlotilla([command, `--config=${configFile}`, "--allow-loopback-members"], { env }),
  );

  let revision = 0;
  const isDelivered = async () =>
    (await fleet.members[0].kube.get(configMaps, PROBE_NAME))?.data.revision === `${revision}`;
  const countProbeEvents = () => bus.countEvents("victim template probe");

  /** Measures the latency of one edit in the victim plane, to its member and to the relay's bus. */
  async function measureEdit() {
    const eventCount = countProbeEvents();
    const data = { revision: `${++revision}` };
    await updateObject(fleet.plane.kube, configMaps, PROBE_NAME, (configMap) => Object.assign(configMap, { data }));
    const [memberLatency, busLatency] = await Promise.all([
      measureLatency(run, isDelivered),
      measureLatency(relay, () => countProbeEvents() > eventCount),
    ]);
    return {
      runMs: memberLatency.ownMs,
      relayMs: busLatency.ownMs,
      elapsedMs: Math.max(memberLatency.elapsedMs, busLatency.elapsedMs),
    };
  }

  return {
    hostile,
    run,
    relay,
    bus,

    async deliverProbe(): Promise<void> {
      await createObject(fleet.plane.kube, buildConfigMap(PROBE_NAME.name, { revision: "0" }));
      await createObject(fleet.plane.kube, buildKindPolicy("ConfigMap", PROBE_NAME.name, ["member1"]));
      await waitUntil(async () => (await isDelivered()) && countProbeEvents() > 0);
    },

    async startMember() {
      const member = await startMockMember(keyPair);
      mockServers.push(member);
      return member;
    },

    async joinMembers(names: string[], { url }: { url: string }): Promise<void> {
      for (const name of names)
        await joinMember(hostile.kube, { name, ca: fleet.plane.ca, token: "token", link: { url } });
      for (const name of names) {
        await waitUntil(async () => Boolean(await hostile.kube.get(namespaces, { name: getExecutionNamespace(name) })));
      }
    },

    /** Edits the victim's ConfigMap during `runScenario` and once after it. Returns the maximum latency and RSS. */
    async measureDuring(runScenario: () => Promise<unknown>) {
      let isDone = false;
      const samples = [];
      const sampleEdits = async () => {
        while (!isDone) samples.push(await measureEdit().finally(() => sleep(100)));
        samples.push(await measureEdit());
      };
      // Both promises must settle before the next test edits the same ConfigMap.
      const results = await Promise.allSettled([
        sampleEdits(),
        runScenario().finally(() => {
          isDone = true;
        }),
      ]);
      for (const result of results) if (result.status === "rejected") throw result.reason;
      const getMax = (field: string) => Math.round(Math.max(...samples.map((sample) => sample[field])));
      return {
        runMs: getMax("runMs"),
        relayMs: getMax("relayMs"),
        elapsedMs: getMax("elapsedMs"),
        runMib: await readPeakRssMib(run),
        relayMib: await readPeakRssMib(relay),
      };
    },

    async stop(): Promise<void> {
      await Promise.all([run, relay].map((command) => command.stop("SIGKILL")));
      for (const server of mockServers) server.close();
      await Promise.all([fleet.stop(), hostile.stop()]);
    },
  };
}
