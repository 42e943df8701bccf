import type { IncomingMessage } from "node:http";
import { PassThrough, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { memoize } from "es-toolkit";
import type { KubeObject } from "../../shared/api/meta.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { Connection, type Request } from "../../shared/kube/transport/connection.ts";
import { ApiError, UnreachableError } from "../../shared/kube/transport/errors.ts";
import type { Plane } from "../../shared/repositories/context.ts";
import type { FaultInjector } from "./fault-injector.ts";
import type { RequestInterceptor } from "./guards.ts";
import { createLagStream } from "./watch-lag.ts";

/** A function or the relay. After it has crashed, its actions have no effect. */
export interface Caller {
  name: string;
  hasCrashed: boolean;
  /** Sets `hasCrashed`. Without it, the caller never crashes after a write. */
  crash?(): void;
  /** The namespaces in which its current invocation has created a member object. */
  namespacesWithCreates: string[];
}

interface OpenWatch {
  input: Readable;
  output: PassThrough;
}

const SILENT_WATCH_TIMEOUT_MS = 3000;
const EXPIRED_FRAME = `${JSON.stringify({ type: "ERROR", object: { code: 410, reason: "Expired", metadata: {} } })}\n`;

/** Writes that occur minutes after a state ends: a `Blocked` Event's deletion, and a resolved incident's expiry. */
function isDelayedCleanup({ name }: Caller, { method, path }: Request): boolean {
  if (name === "announce-outcomes") return method !== "POST" && path.includes("/leases/");
  return method === "DELETE" && path.includes("/events/");
}

/** Injects faults into the connections between Flotilla and every API server. */
export class FaultyNetwork {
  /** Every write that was forwarded to a server. */
  readonly writes: string[] = [];
  readonly unreachableServers = new Set<string>();
  interceptor: RequestInterceptor | undefined;
  readonly #injector: FaultInjector;
  readonly #watches = new Set<OpenWatch>();

  constructor(injector: FaultInjector) {
    this.#injector = injector;
  }

  /** `plane` with new clients, and so with empty caches, for one simulated process. */
  connectPlane(plane: Plane, getCaller: () => Caller): Plane {
    const getFaultyClient = memoize(
      ({ connection }: KubeClient) => new KubeClient(this.#connect(connection, getCaller)),
    );
    const kube = getFaultyClient(plane.kube);
    // A shared budget would fill up with the caches of the simulated processes that have ended.
    const budget = new PlaneBudget();
    // It must not count as another control plane of this process.
    budget.close();
    return {
      ...plane,
      budget,
      kube,
      host: kube,
      connectMember: async (cluster) => getFaultyClient(await plane.connectMember(cluster)),
    };
  }

  /** Ends one open watch with 410 Gone, or stops its data and then simulates the client's timeout. */
  disruptWatch(disruption: "expired" | "silent"): void {
    if (this.#watches.size === 0) return;
    const watch = this.#injector.random.pickItem([...this.#watches]);
    this.#watches.delete(watch);
    this.#injector.incrementCount(`watch ${disruption}`);
    watch.input.unpipe();
    const timeoutMessage = `watch timed out: no data for timeoutMs=${SILENT_WATCH_TIMEOUT_MS}`;
    if (disruption === "expired") watch.output.end(`\n${EXPIRED_FRAME}`);
    else setTimeout(() => watch.output.destroy(new UnreachableError(timeoutMessage)), SILENT_WATCH_TIMEOUT_MS);
  }

  /** A connection that shares the sockets of `server`. */
  #connect(server: Connection, getCaller: () => Caller): Connection {
    return Object.assign(new Connection({ server: server.server, credentials: () => ({}) }), {
      readText: (request: Request) => this.#sendRequest(server, getCaller(), request),
      openStream: (request: Request) => this.#openStream(server, getCaller(), request),
    });
  }

  async #injectRequestFaults(server: Connection, caller: Caller, { method, path }: Request): Promise<void> {
    const injector = this.#injector;
    const [delayFault, maxDelayMs] =
      method === "GET" ? (["slow request", 1000] as const) : (["slow write", 4000] as const);
    if (injector.shouldInject(delayFault)) await sleep(injector.random.drawInteger(50, maxDelayMs));
    if (caller.hasCrashed || this.unreachableServers.has(server.server))
      throw new UnreachableError(`cannot reach ${server.server}`);
    const statuses =
      method === "PUT" || method === "PATCH" ? (["409", "429", "500"] as const) : (["429", "500"] as const);
    const status = statuses.find((candidate) => injector.shouldInject(candidate));
    if (status) throw new ApiError(`${method} ${path}`, Number(status), { message: "injected" });
  }

  async #sendRequest(server: Connection, caller: Caller, request: Request): Promise<string> {
    await this.#injectRequestFaults(server, caller, request);
    const { method, path, body } = request;
    const forwardRequest = (): Promise<string> =>
      this.interceptor?.(caller.name, request, server) ?? server.readText(request);
    this.#injector.incrementCount("requests");
    if (method === "GET") return forwardRequest();

    // An Event's message is the cause of its write.
    const cause = path.endsWith("/events") ? ` (${(body as KubeObject).message})` : "";
    if (!isDelayedCleanup(caller, request))
      this.writes.push(`${caller.name}: ${method} ${server.server}${path}${cause}`);
    const responseText = await forwardRequest();
    if (method === "POST" && caller.name === "dispatch-work" && !path.endsWith("/events")) {
      // An application's CRD has its namespace as the plural.
      const { namespace, name } = (body as KubeObject).metadata;
      caller.namespacesWithCreates.push(namespace ?? name.split(".")[0]);
    }
    if (caller.crash && this.#injector.shouldInject("crash after a write")) caller.crash();
    if (caller.hasCrashed || this.#injector.shouldInject("response lost"))
      throw new UnreachableError("the response was lost");
    return responseText;
  }

  async #openStream(server: Connection, caller: Caller, request: Request): Promise<IncomingMessage> {
    await this.#injectRequestFaults(server, caller, request);
    const response = await server.openStream(request);
    if (!request.path.includes("watch=true")) return response;
    const watch = { input: response.pipe(createLagStream(this.#injector)), output: new PassThrough() };
    this.#watches.add(watch);
    response.on("error", (error) => watch.output.destroy(error));
    watch.output.on("error", () => {});
    watch.output.on("close", () => {
      this.#watches.delete(watch);
      response.destroy();
    });
    return watch.input.pipe(watch.output) as unknown as IncomingMessage;
  }
}
