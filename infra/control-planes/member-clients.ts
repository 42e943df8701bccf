import { type Agent, validateHeaderName, validateHeaderValue } from "node:http";
import type { RequestOptions } from "node:https";
import { memoize } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { Cluster } from "../../shared/api/cluster.ts";
import { AccessRefusedError, MemberAccessError } from "../../shared/domain/clusters/access-error.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { createDiscoveryCache } from "../../shared/kube/discovery-cache.ts";
import {
  formatBytes,
  MAX_CREDENTIAL_BYTES,
  MAX_MEMBER_CLIENT_BYTES,
  MAX_MEMBER_DISCOVERY_BYTES,
} from "../../shared/kube/limits/limits.ts";
import { runShared } from "../../shared/kube/limits/request-scope.ts";
import { createAgent } from "./agent.ts";
import type { EksTokens } from "./eks-tokens.ts";
import { createGuardedLookup, type GuardOptions, getProxyUrlError, parseGuardedUrl } from "./endpoint-guard.ts";
import { type MemberCredentials, readMemberCredentials } from "./member-credentials.ts";
import { ReauthenticatingConnection } from "./reauthenticating-connection.ts";

const REQUEST_TIMEOUT_MS = 32_000;
const CREDENTIALS_MAX_AGE_MS = 30_000;
const MAX_MEMBERS = 5000;
/** A parsed certificate takes this many times the memory of its PEM text. */
const CERTIFICATE_MEMORY_FACTOR = 6;

function measureCredentials({ spec }: Cluster, { token, ca = "" }: MemberCredentials) {
  return { token: token.length, caBundle: ca.length, proxyHeader: JSON.stringify(spec.proxyHeader ?? {}).length };
}

function assertCredentialSizes(cluster: Cluster, credentials: MemberCredentials): void {
  for (const [field, bytes] of Object.entries(measureCredentials(cluster, credentials))) {
    if (bytes <= MAX_CREDENTIAL_BYTES) continue;
    const limit = formatBytes(MAX_CREDENTIAL_BYTES);
    throw new AccessRefusedError(`the cluster's ${field} is over ${limit}, the limit among many control planes`);
  }
}

function estimateClientBytes(cluster: Cluster, credentials: MemberCredentials): number {
  const { token, caBundle, proxyHeader } = measureCredentials(cluster, credentials);
  return token + CERTIFICATE_MEMORY_FACTOR * caBundle + proxyHeader;
}

/** The fields of a Cluster that a client retains. The full status and metadata may be large. */
function pickAccessFields({ apiVersion, kind, metadata: { name, uid }, spec }: Cluster): Cluster {
  const { syncMode, secretRef, insecureSkipTLSVerification, proxyHeader } = spec;
  return {
    apiVersion,
    kind,
    metadata: { name, uid },
    spec: { syncMode, secretRef, insecureSkipTLSVerification, proxyHeader },
  };
}

function validateProxyHeaders({ spec }: Cluster): Record<string, string> | undefined {
  for (const [name, value] of Object.entries(spec.proxyHeader ?? {})) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new MemberAccessError(`spec.proxyHeader ${JSON.stringify(name)} is not a valid HTTP header`);
    }
  }
  return spec.proxyHeader;
}

function createMemberAgent(
  cluster: Cluster,
  endpoint: URL,
  { ca, tlsServerName }: MemberCredentials,
  guard: GuardOptions,
): Agent {
  const { proxyURL, insecureSkipTLSVerification } = cluster.spec;
  const url = proxyURL ? parseGuardedUrl("spec.proxyURL", proxyURL, guard, getProxyUrlError) : undefined;
  const proxy = url && {
    url,
    headers: validateProxyHeaders(cluster),
    ca,
    rejectUnauthorized: !insecureSkipTLSVerification,
  };
  return createAgent({ server: endpoint.href, tlsServerName, lookup: createGuardedLookup(guard), proxy });
}

/** A digest of the fields that determine a client's endpoint and identity. */
function computeAccessKey({ metadata, spec }: Cluster): string {
  const { apiEndpoint, secretRef, insecureSkipTLSVerification, proxyURL, proxyHeader } = spec;
  return computeDigest([metadata.uid, apiEndpoint, secretRef, insecureSkipTLSVerification, proxyURL, proxyHeader]);
}

/** Keep-alive clients for one control plane's Push members. */
export class MemberClients {
  readonly #guard: GuardOptions;
  readonly #eksTokens: EksTokens | undefined;
  readonly #credentials: LRUCache<string, MemberCredentials, Cluster>;
  /**
   * A client with outdated settings is not closed, because a late event may still use it. Its idle sockets time out.
   */
  readonly #clients = new LRUCache<string, KubeClient>({
    max: MAX_MEMBERS,
    maxSize: MAX_MEMBER_CLIENT_BYTES,
    // An evicted client may be in use, and closing it could fail a probe of a healthy member.
    dispose: (client, _key, reason) => reason !== "evict" && client.connection.close(),
  });
  readonly #discovery = createDiscoveryCache(MAX_MEMBER_DISCOVERY_BYTES);

  /** Memoized, because every dispatch requests a client with the same cached Cluster instance. */
  readonly #getAccess = memoize(
    (cluster: Cluster) => ({
      endpoint: parseGuardedUrl("spec.apiEndpoint", cluster.spec.apiEndpoint, this.#guard),
      key: computeAccessKey(cluster),
    }),
    { cache: new WeakMap() as Map<Cluster, { endpoint: URL; key: string }> },
  );

  constructor(kube: KubeClient, options: GuardOptions, eksTokens?: EksTokens) {
    this.#guard = options;
    this.#eksTokens = eksTokens;
    this.#credentials = new LRUCache({
      max: MAX_MEMBERS,
      ttl: CREDENTIALS_MAX_AGE_MS,
      // A 401 deletes the entry, which must not fail the requests that await its pending value.
      ignoreFetchAbort: true,
      fetchMethod: (_key, _stale, { context }) =>
        runShared(async () => {
          const credentials = await readMemberCredentials(kube, context);
          if (!options.isSinglePlane) assertCredentialSizes(context, credentials);
          return credentials;
        }),
    });
  }

  /** The same instance until the Cluster's UID, endpoint or TLS settings change. May throw `MemberAccessError`. */
  async resolveClient(cluster: Cluster): Promise<KubeClient> {
    const { endpoint, key } = this.#getAccess(cluster);
    const context = pickAccessFields(cluster);
    const readCredentials = (): Promise<MemberCredentials> => this.#credentials.forceFetch(key, { context });
    const initialCredentials = await readCredentials();
    // A role that cannot be assumed is reported here, and STS's latency does not count against a probe's timeout.
    if (initialCredentials.eks) await this.#readToken(initialCredentials);
    const clientKey = key + computeDigest([initialCredentials.ca, initialCredentials.tlsServerName]);
    const cachedClient = this.#clients.get(clientKey);
    if (cachedClient) return cachedClient;

    const rejectUnauthorized = !cluster.spec.insecureSkipTLSVerification;
    const readRequestOptions = async (): Promise<RequestOptions> => {
      const credentials = await readCredentials();
      const token = await this.#readToken(credentials);
      return { ca: credentials.ca, rejectUnauthorized, headers: { authorization: `Bearer ${token}` } };
    };
    const options = {
      server: endpoint.href,
      credentials: readRequestOptions,
      agent: createMemberAgent(cluster, endpoint, initialCredentials, this.#guard),
      timeoutMs: REQUEST_TIMEOUT_MS,
    };
    const invalidateCredentials = (): void => {
      const eks = this.#credentials.peek(key)?.eks;
      if (eks) this.#eksTokens?.invalidate(eks);
      this.#credentials.delete(key);
    };
    const client = new KubeClient(new ReauthenticatingConnection(options, invalidateCredentials), this.#discovery);
    this.#clients.set(clientKey, client, { size: estimateClientBytes(cluster, initialCredentials) });
    return client;
  }

  close(): void {
    this.#clients.clear();
    this.#credentials.clear();
  }

  #readToken({ token, eks }: MemberCredentials): string | Promise<string> {
    if (!eks) return token;
    if (this.#eksTokens) return this.#eksTokens.readToken(eks);
    throw new AccessRefusedError(
      "the cluster's Secret names an IAM role, which requires the operator to set --external-id, or externalId in the config file",
    );
  }
}
