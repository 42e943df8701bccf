import { LRUCache } from "lru-cache";
import { services } from "../../shared/api/builtin.ts";
import type { Webhook } from "../../shared/domain/interpreter-webhooks/webhook.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import { getPathValue } from "../../shared/json/tree.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { formatBytes, MAX_CREDENTIAL_BYTES } from "../../shared/kube/limits/limits.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { getWebhookAddressError } from "./address-ranges.ts";
import { createAgent } from "./agent.ts";
import { createGuardedLookup, type GuardOptions, parseGuardedUrl } from "./endpoint-guard.ts";

const MAX_ENDPOINTS = 64;
const SERVICE_MAX_AGE_MS = 30_000;

type ServiceReference = NonNullable<Webhook["clientConfig"]["service"]>;

const getServiceHostname = ({ name, namespace }: ServiceReference): string => `${name}.${namespace}.svc`;

/** Keep-alive connections to one control plane's interpreter webhooks, at the addresses that the operator allows. */
export class WebhookEndpoints {
  readonly #kube: KubeClient;
  readonly #guard: GuardOptions;
  readonly #serviceHosts = new LRUCache<string, string>({ max: MAX_ENDPOINTS, ttl: SERVICE_MAX_AGE_MS });
  readonly #connections = new LRUCache<string, Connection>({
    max: MAX_ENDPOINTS,
    // An evicted connection may be in use. Its idle sockets time out.
    dispose: (connection, _key, reason) => reason !== "evict" && connection.close(),
  });

  constructor(kube: KubeClient, guard: GuardOptions) {
    this.#kube = kube;
    this.#guard = { ...guard, getAddressError: getWebhookAddressError };
  }

  async resolveEndpoint({ clientConfig }: Webhook): Promise<{ connection: Connection; path: string }> {
    if (!this.#guard.interpreterCidrs?.length)
      throw new Error("no address is allowed until the operator lists its range in --allowed-interpreter-cidrs");
    const { service, caBundle } = clientConfig;
    const { origin, pathname } = service
      ? parseGuardedUrl("clientConfig.service", await this.#readServiceUrl(service), this.#guard)
      : parseGuardedUrl("clientConfig.url", clientConfig.url, this.#guard);
    const tlsServerName = service && getServiceHostname(service);
    const key = computeDigest([origin, tlsServerName, caBundle]);
    const connection = this.#connections.get(key) ?? this.#createConnection(origin, tlsServerName, caBundle);
    this.#connections.set(key, connection);
    return { connection, path: pathname };
  }

  close(): void {
    this.#connections.clear();
  }

  #createConnection(server: string, tlsServerName: string | undefined, caBundle: string | undefined): Connection {
    const ca = caBundle ? Buffer.from(caBundle, "base64").toString() : undefined;
    if (ca && ca.length > MAX_CREDENTIAL_BYTES && !this.#guard.isSinglePlane)
      throw new Error(`clientConfig.caBundle is over ${formatBytes(MAX_CREDENTIAL_BYTES)}`);
    const agent = createAgent({ server, tlsServerName, lookup: createGuardedLookup(this.#guard) });
    return new Connection({ server, agent, credentials: () => ({ ca }) });
  }

  async #readServiceUrl(reference: ServiceReference): Promise<string> {
    const { port = 443, path = "" } = reference;
    const hostname = getServiceHostname(reference);
    let host = this.#serviceHosts.get(hostname);
    if (!host) {
      const service = await this.#kube.get(services, reference);
      const field = getPathValue(service, ["spec", "type"]) === "ExternalName" ? "externalName" : "clusterIP";
      const address = getPathValue(service, ["spec", field]);
      host = typeof address === "string" && address && address !== "None" ? address : hostname;
      this.#serviceHosts.set(hostname, host);
    }
    return `https://${host.includes(":") ? `[${host}]` : host}:${port}${path}`;
  }
}
