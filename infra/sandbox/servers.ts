import assert from "node:assert";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import getPort from "get-port";
import { dump } from "js-yaml";
import pRetry from "p-retry";
import { KubeClient } from "../../shared/kube/client.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import type { Binaries } from "./binaries/index.ts";
import { createTemporaryDirectory, type OwnedProcess } from "./processes/child-processes.ts";
import { type ServiceSpec, startService } from "./processes/service.ts";

export const LOOPBACK = "127.0.0.1";

export interface ApiServer {
  name: string;
  kube: KubeClient;
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  server: string;
  /** PEM. */
  ca: string;
  token: string;
  /** Kills the process. Its data in etcd is preserved. */
  kill(): Promise<void>;
  /** Kills the process if it runs, and starts it again on the same port and data. */
  restart(): Promise<void>;
}

/** Another process may bind a port after it is allocated, so `start` is retried with new ports. */
function startOnFreePorts<T>(start: (allocatePort: () => Promise<number>) => Promise<T>): Promise<T> {
  return pRetry(() => start(() => getPort({ host: LOOPBACK })), {
    retries: 2,
    minTimeout: 0,
    shouldRetry: ({ error }) => error.message.includes("address already in use"),
  });
}

/** Real API servers on loopback that share one etcd, each under its own key prefix. */
export class Servers {
  readonly #binaries: Binaries;
  readonly #directory = createTemporaryDirectory("flotilla-sandbox-");
  readonly #processes: OwnedProcess[] = [];
  readonly #connections: Connection[] = [];
  #etcdUrl: Promise<string> | undefined;
  #etcd: { spec: ServiceSpec; process: OwnedProcess } | undefined;

  constructor(binaries: Binaries) {
    this.#binaries = binaries;
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(this.getFilePath("service-accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  }

  /** A path in the temporary directory that `stop` deletes. */
  getFilePath(name: string): string {
    return path.join(this.#directory.path, name);
  }

  async start(name: string): Promise<ApiServer> {
    this.#etcdUrl ??= this.#startEtcd();
    const etcdUrl = await this.#etcdUrl;
    return startOnFreePorts(async (allocatePort) => this.#startApiServer(name, etcdUrl, await allocatePort()));
  }

  /** Runs a kube-controller-manager with `controllers` against a server, until `stop`. It opens no port. */
  async startControllers({ name, kubeconfig }: ApiServer, controllers: string[], flags = {}): Promise<void> {
    const command = this.#binaries.controllerManager;
    if (!command)
      throw new Error("startControllers requires the result of findBinaries({ withControllerManager: true })");
    const logFile = this.getFilePath(`${name}.controllers.log`);
    await this.#startProcess({
      command,
      args: formatFlags({
        ...flags,
        kubeconfig,
        controllers: controllers.join(),
        "leader-elect": false,
        "bind-address": LOOPBACK,
        "secure-port": 0,
        // The default is a system directory, which the volume controllers would create.
        "flex-volume-plugin-dir": this.getFilePath(`${name}.volume-plugins`),
      }),
      logFile,
      // Without a port there is no health endpoint.
      probe: async () => assert.match(readFileSync(logFile, "utf8"), /Started controller/),
    });
  }

  /** Stops etcd, calls `onStopped` to copy or replace its data directory, and restarts it. */
  async restartEtcd(onStopped: (dataDirectory: string) => void): Promise<void> {
    assert(this.#etcd, "restartEtcd requires a previous call to start");
    await this.#etcd.process.stop("SIGTERM");
    onStopped(this.getFilePath("etcd"));
    this.#etcd.process = await this.#startProcess(this.#etcd.spec);
  }

  async stop(): Promise<void> {
    for (const connection of this.#connections) connection.close();
    await Promise.all(this.#processes.map((ownedProcess) => ownedProcess.stop()));
    this.#directory.remove();
  }

  async #startProcess(spec: ServiceSpec): Promise<OwnedProcess> {
    const service = await startService(spec);
    this.#processes.push(service);
    return service;
  }

  #createConnection(server: string, credentials: () => object): Connection {
    const connection = new Connection({ server, credentials, timeoutMs: 60_000 });
    this.#connections.push(connection);
    return connection;
  }

  #startEtcd(): Promise<string> {
    return startOnFreePorts(async (allocatePort) => {
      const clientUrl = `http://${LOOPBACK}:${await allocatePort()}`;
      const peerUrl = `http://${LOOPBACK}:${await allocatePort()}`;
      const connection = this.#createConnection(clientUrl, () => ({}));
      const spec = {
        command: this.#binaries.etcd,
        args: formatFlags({
          name: "sandbox",
          "data-dir": this.getFilePath("etcd"),
          "listen-client-urls": clientUrl,
          "advertise-client-urls": clientUrl,
          "listen-peer-urls": peerUrl,
          "initial-advertise-peer-urls": peerUrl,
          "initial-cluster": `sandbox=${peerUrl}`,
          "unsafe-no-fsync": true,
        }),
        logFile: this.getFilePath("etcd.log"),
        probe: () => connection.readText({ method: "GET", path: "/health", timeoutMs: 2000 }),
      };
      this.#etcd = { spec, process: await this.#startProcess(spec) };
      return clientUrl;
    });
  }

  async #startApiServer(name: string, etcdUrl: string, port: number): Promise<ApiServer> {
    const server = `https://${LOOPBACK}:${port}`;
    const token = randomBytes(24).toString("hex");
    writeFileSync(this.getFilePath(`${name}.tokens`), `${token},admin,admin,system:masters\n`);
    // The server writes its self-signed certificate as it starts.
    const readCa = (): string => readFileSync(this.getFilePath(`${name}.certs/apiserver.crt`), "utf8");
    const connection = this.#createConnection(server, () => ({
      ca: readCa(),
      headers: { authorization: `Bearer ${token}` },
    }));
    const spec: ServiceSpec = {
      command: this.#binaries.apiServer,
      args: this.#buildApiServerFlags(name, etcdUrl, port),
      logFile: this.getFilePath(`${name}.log`),
      probe: () => connection.readText({ method: "GET", path: "/readyz", timeoutMs: 5000 }),
    };
    let serverProcess = await this.#startProcess(spec);
    const access = { name, server, ca: readCa(), token };
    const kubeconfig = this.getFilePath(`${name}.kubeconfig`);
    writeFileSync(kubeconfig, formatKubeconfig(access), { mode: 0o600 });
    const kill = async (): Promise<void> => void (await serverProcess.stop());
    const restart = async (): Promise<void> => {
      await kill();
      serverProcess = await this.#startProcess(spec);
    };
    return { ...access, kube: new KubeClient(connection), kubeconfig, kill, restart };
  }

  #buildApiServerFlags(name: string, etcdUrl: string, port: number): string[] {
    return formatFlags({
      "bind-address": LOOPBACK,
      "advertise-address": LOOPBACK,
      "secure-port": port,
      "cert-dir": this.getFilePath(`${name}.certs`),
      "etcd-servers": etcdUrl,
      "etcd-prefix": `/${name}`,
      "token-auth-file": this.getFilePath(`${name}.tokens`),
      "authorization-mode": "RBAC",
      "service-account-issuer": `https://${name}.sandbox.invalid`,
      "service-account-key-file": this.getFilePath("service-accounts.key"),
      "service-account-signing-key-file": this.getFilePath("service-accounts.key"),
      "service-cluster-ip-range": "10.96.0.0/16",
      // Endpoints may not contain a loopback address.
      "endpoint-reconciler-type": "none",
      // Both wait for controllers that do not run here.
      "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
      // With etcd 3.4, this feature breaks watches.
      "feature-gates": "WatchList=false",
    });
  }
}

function formatFlags(flags: Record<string, string | number | boolean>): string[] {
  return Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
}

/** A kubeconfig with a context for each server. The first is the current one. */
export function formatKubeconfig(...servers: Pick<ApiServer, "name" | "server" | "ca" | "token">[]): string {
  return dump({
    apiVersion: "v1",
    kind: "Config",
    clusters: servers.map(({ name, server, ca }) => ({
      name,
      cluster: { server, "certificate-authority-data": Buffer.from(ca).toString("base64") },
    })),
    users: servers.map(({ name, token }) => ({ name, user: { token } })),
    contexts: servers.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
    "current-context": servers[0]?.name,
  });
}
