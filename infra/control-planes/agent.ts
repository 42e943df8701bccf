import http from "node:http";
import https from "node:https";
import { isIP, type LookupFunction, type Socket } from "node:net";
import { checkServerIdentity } from "node:tls";
import { createProxyAgent, type ProxyOptions } from "./proxy-agent.ts";

export interface AgentOptions {
  server: string;
  /** The name or IP address that the server's certificate must have, in place of the host of `server`. */
  tlsServerName?: string;
  /** Resolves the host that the socket connects to: the proxy's, if there is one. */
  lookup?: LookupFunction;
  proxy?: ProxyOptions;
}

const IDLE_TIMEOUT_MS = 60_000;
/** With the default `keepAliveMsecs`, every open socket sends a packet each second. */
const POOL_OPTIONS = { keepAlive: true, keepAliveMsecs: 10_000, timeout: IDLE_TIMEOUT_MS };

/** These are agent options, because Node reuses no socket of a request that has its own `checkServerIdentity`. */
function buildIdentityOptions(tlsServerName: string | undefined): https.AgentOptions {
  if (!tlsServerName) return {};
  if (!isIP(tlsServerName)) return { servername: tlsServerName };
  // SNI cannot carry an IP address, so none is sent and only the certificate is checked against it.
  return {
    servername: "",
    checkServerIdentity: (_host, certificate) => checkServerIdentity(tlsServerName, certificate),
  };
}

/**
 * Never reuses a socket that has been idle for `IDLE_TIMEOUT_MS` by the wall clock. No timer runs while a Lambda instance
 * is frozen, and a request on a connection that a NAT gateway has dropped meanwhile would wait for its whole timeout.
 */
function expireIdleSockets<Agent extends http.Agent>(agent: Agent): Agent {
  const idleSinceTimes = new WeakMap<Socket, number>();
  agent.on("free", (socket) => idleSinceTimes.set(socket, Date.now()));
  const { addRequest } = agent as Agent & { addRequest(...args: unknown[]): void };
  return Object.assign(agent, {
    addRequest(...args: unknown[]): void {
      for (const sockets of Object.values(agent.freeSockets))
        for (const socket of sockets ?? [])
          if (Date.now() - (idleSinceTimes.get(socket) ?? 0) >= IDLE_TIMEOUT_MS) socket.destroy();
      addRequest.apply(agent, args);
    },
  });
}

/** It has no limit on its sockets. */
export function createKeepAliveAgent(protocol: string, options?: https.AgentOptions): http.Agent {
  const { Agent } = protocol === "http:" ? http : https;
  return expireIdleSockets(new Agent({ ...POOL_OPTIONS, ...options }));
}

/** A keep-alive agent for one API server. */
export function createAgent({ server, tlsServerName, lookup, proxy }: AgentOptions): http.Agent {
  const { protocol } = new URL(server);
  const identityOptions = buildIdentityOptions(tlsServerName);
  if (!proxy) return createKeepAliveAgent(protocol, { lookup, ...identityOptions });
  const agent = expireIdleSockets(createProxyAgent(proxy, { ...POOL_OPTIONS, lookup }));
  // The constructor's options apply to the proxy connection; `agent.options` applies to the server connection.
  Object.assign(agent.options, identityOptions);
  agent.protocol = protocol;
  return agent;
}
