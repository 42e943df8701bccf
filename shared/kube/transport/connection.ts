import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { stringifyJson } from "../../json/codec.ts";
import {
  LimitError,
  MAX_ERROR_BYTES,
  MAX_RESPONSE_BYTES,
  MAX_RETRY_AFTER_SECONDS,
  SlowResponseError,
  TOTAL_TIMEOUT_FACTOR,
} from "../limits/limits.ts";
import { getRequestScope } from "../limits/request-scope.ts";
import { ApiError, parseStatus, UnreachableError } from "./errors.ts";
import { type BodyLimits, readBody, readGzipBody } from "./read-body.ts";
import { TlsIdentity } from "./tls-identity.ts";

export type Credentials = Pick<RequestOptions, "ca" | "cert" | "key" | "rejectUnauthorized" | "auth" | "headers">;

export interface ConnectionOptions {
  server: string;
  /** Called before every request, so that expired credentials can be renewed. */
  credentials(): Credentials | Promise<Credentials>;
  /** Replaces the plain keep-alive agent, for a proxy, an endpoint guard or a TLS server name. */
  agent?: http.Agent;
  timeoutMs?: number;
}

export interface Request extends Partial<BodyLimits> {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** For `readText`. It trades CPU for bandwidth. The limits apply to the decompressed body. */
  acceptsGzip?: boolean;
  /** An entity tag. If it is still current, the request fails with 304. */
  ifNoneMatch?: string;
  /** The idle timeout. The whole exchange may take `TOTAL_TIMEOUT_FACTOR` times as long. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

const DEFAULT_TIMEOUT_MS = 20_000;
/** Enough to saturate a server: further connections only cost a handshake and memory. Watches do not count. */
const MAX_IN_FLIGHT = 32;
const MAX_ATTEMPTS = 4;

/** The Authorization header that was sent, which the response may echo. */
export function getAuthorization(response: IncomingMessage): string {
  return String((response as IncomingMessage & { req?: http.ClientRequest }).req?.getHeader("authorization") ?? "");
}

export function describeRequest({ method, path }: Request): string {
  return `${method} ${path.split("?", 1)[0]}`;
}

/** Undefined if the request should not be retried. A 429's delay is capped at `MAX_RETRY_AFTER_SECONDS`. */
function getRetryDelayMs({ statusCode, headers }: IncomingMessage): number | undefined {
  const seconds = Number(headers["retry-after"] || Number.NaN);
  const isHonoured = seconds >= 0 && (seconds <= MAX_RETRY_AFTER_SECONDS || statusCode === 429);
  return isHonoured ? 1000 * Math.min(seconds, MAX_RETRY_AFTER_SECONDS) : undefined;
}

function getSignal({ signal }: Request): AbortSignal | undefined {
  const scopeSignal = getRequestScope().signal;
  return signal && scopeSignal ? AbortSignal.any([signal, scopeSignal]) : (signal ?? scopeSignal);
}

/** Kept-alive connections to one API server. It follows no redirects. */
export class Connection {
  readonly server: string;
  /** Whether its latest request could not reach the server, or got a 401. */
  lacksAccess = false;
  readonly #target: { protocol: string; hostname: string; port: string; pathPrefix: string };
  readonly #identity = new TlsIdentity();
  readonly #options: ConnectionOptions;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #limitConcurrency = pLimit(MAX_IN_FLIGHT);

  constructor(options: ConnectionOptions) {
    const { origin, protocol, hostname, port, pathname } = new URL(options.server);
    this.server = origin;
    this.#target = {
      protocol,
      hostname: hostname.replace(/^\[|\]$/g, ""),
      port,
      pathPrefix: pathname.replace(/\/$/, ""),
    };
    this.#options = options;
    this.#transport = protocol === "http:" ? http : https;
    this.#agent = options.agent ?? new this.#transport.Agent({ keepAlive: true, timeout: 60_000 });
  }

  /** The unread response of a successful request. Honours `Retry-After`. */
  async openStream(request: Request): Promise<IncomingMessage> {
    const signal = getSignal(request);
    for (let attempt = 1; ; attempt++) {
      const response = await this.#sendRequest(request, signal).catch((error) => {
        if (!signal?.aborted) this.lacksAccess = true;
        throw error;
      });
      const status = response.statusCode ?? 0;
      this.lacksAccess = status === 401;
      if (status < 300) return response;
      const text = await this.#readBody(response, request, { maxBytes: MAX_ERROR_BYTES }).catch((error) =>
        error instanceof LimitError ? "" : Promise.reject(error),
      );
      const error = new ApiError(describeRequest(request), status, parseStatus(text), getAuthorization(response));
      const delayMs = getRetryDelayMs(response);
      const isLastAttempt = attempt === MAX_ATTEMPTS;
      // The delay also applies after the last 429, since the caller's own retry may follow immediately.
      if (delayMs === undefined || (isLastAttempt && status !== 429)) throw error;
      const hasWaited = await sleep(delayMs, true, { signal }).catch(() => false);
      if (isLastAttempt || !hasWaited) throw error;
    }
  }

  readText(request: Request): Promise<string> {
    const { maxBytes = MAX_RESPONSE_BYTES, onLarge } = request;
    return this.#limitConcurrency(async () =>
      this.#readBody(await this.openStream(request), request, { maxBytes, onLarge }),
    );
  }

  close(): void {
    this.#agent.destroy();
  }

  async #sendRequest(request: Request, signal: AbortSignal | undefined): Promise<IncomingMessage> {
    const { method, path, body, contentType = "application/json", accept = "application/json" } = request;
    const credentials = await this.#options.credentials();
    if (signal?.aborted) throw this.#buildUnreachableError(signal.reason);
    const timeoutMs = request.timeoutMs ?? this.#options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const payload = body === undefined ? undefined : stringifyJson(body);
    const headers = Object.assign(
      { accept, "user-agent": "flotilla" },
      payload && { "content-type": contentType, "content-length": Buffer.byteLength(payload) },
      request.acceptsGzip && { "accept-encoding": "gzip" },
      request.ifNoneMatch && { "if-none-match": request.ifNoneMatch },
      credentials.headers,
    );
    const { secureContext, sessionIdContext } = this.#identity.getOptions(credentials);
    const { protocol, hostname, port, pathPrefix } = this.#target;
    const options = {
      agent: this.#agent,
      // A proxy agent names its socket pool by `protocol`, and reuses no socket without it.
      protocol,
      hostname,
      port,
      secureContext,
      sessionIdContext,
      rejectUnauthorized: credentials.rejectUnauthorized !== false,
      auth: credentials.auth,
      method,
      path: pathPrefix + path,
      headers,
      timeout: timeoutMs,
      signal,
    };
    return new Promise((resolve, reject) => {
      const outgoing = this.#transport.request(options);
      getRequestScope().budget?.idleSockets.track(outgoing);
      let response: IncomingMessage | undefined;
      let isSettled = false;
      const abortRequest = (message: string, ErrorClass: new (message: string) => Error = Error): void => {
        const error = new ErrorClass(message);
        isSettled = true;
        reject(this.#buildUnreachableError(error));
        (response ?? outgoing).destroy(error);
      };
      const totalTimeoutMs = TOTAL_TIMEOUT_FACTOR * timeoutMs;
      const timer = setTimeout(
        () =>
          abortRequest(
            `${describeRequest(request)} timed out: incomplete after totalTimeoutMs=${totalTimeoutMs}`,
            response && SlowResponseError,
          ),
        totalTimeoutMs,
      ).unref();
      outgoing.on("close", () => {
        clearTimeout(timer);
        // Node emits no error when it closes the connection on an unexpected protocol upgrade.
        if (!isSettled) reject(this.#buildUnreachableError(new Error("the connection closed without a response")));
      });
      outgoing.on("response", (incoming) => {
        response = incoming;
        isSettled = true;
        resolve(incoming);
      });
      // No request sends `Expect`, and a server could send interim responses indefinitely.
      outgoing.on("information", ({ statusCode }) => abortRequest(`unexpected interim response ${statusCode}`));
      outgoing.on("timeout", () =>
        abortRequest(`${describeRequest(request)} timed out: no data for timeoutMs=${timeoutMs}`),
      );
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        // Once the response has begun, its reader gets the error. Nothing would await a resend.
        if (isSettled) return;
        isSettled = true;
        // The server may close an idle connection just as we reuse it. Every write is conditional, so resending is safe.
        if (outgoing.reusedSocket && error.code === "ECONNRESET") resolve(this.#sendRequest(request, signal));
        else reject(this.#buildUnreachableError(error));
      });
      outgoing.end(payload);
    });
  }

  async #readBody(response: IncomingMessage, request: Request, limits: BodyLimits): Promise<string> {
    try {
      const isCompressed = request.acceptsGzip && response.headers["content-encoding"] === "gzip";
      return await (isCompressed ? readGzipBody : readBody)(response, describeRequest(request), limits);
    } catch (error) {
      throw error instanceof LimitError ? error : this.#buildUnreachableError(error as Error);
    }
  }

  #buildUnreachableError(cause: NodeJS.ErrnoException): UnreachableError {
    const reason = (cause.message || cause.code || "no response").trim();
    return new UnreachableError(`cannot reach ${this.server}: ${reason}`, { cause });
  }
}
