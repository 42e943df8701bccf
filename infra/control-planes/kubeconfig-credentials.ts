import { readFile } from "node:fs/promises";
import type { OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { bufferFromFileOrString, KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { isNil, omitBy, pick } from "es-toolkit";
import type { Credentials } from "../../shared/kube/transport/connection.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import type { KubeContext } from "./kubeconfig-files.ts";

/** Files are read again after this time, so that a rotated token or certificate is used. */
const MAX_AGE_MS = 1000;
const EXEC_EXTENSION = "client.authentication.k8s.io/exec";

export function readCertificateAuthority({ cluster }: KubeContext): Buffer | undefined {
  return bufferFromFileOrString(cluster["certificate-authority"], cluster["certificate-authority-data"]) ?? undefined;
}

/** The `exec` section with `KUBERNETES_EXEC_INFO`, which credential plugins read and client-node does not set. */
function buildExecConfig(context: KubeContext): object | undefined {
  const { exec, token, tokenFile } = context.user;
  if (!exec || token || tokenFile) return undefined;
  const cluster = exec.provideClusterInfo
    ? {
        ...pick(context.cluster, ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"]),
        "certificate-authority-data": readCertificateAuthority(context)?.toString("base64"),
        config: context.cluster.extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension,
      }
    : undefined;
  const request = { kind: "ExecCredential", apiVersion: exec.apiVersion, spec: { cluster, interactive: false } };
  const env = (exec.env ?? []).map(({ name, value }) => ({ name, value: value ?? "" }));
  return { ...exec, env: [...env, { name: "KUBERNETES_EXEC_INFO", value: JSON.stringify(request) }] };
}

/**
 * Only the user is passed to client-node: its agent is unused, and it rejects servers and proxies that kubectl accepts.
 */
function createAuthenticator(context: KubeContext): KubeConfig {
  const { user } = context;
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: "cluster", server: "https://unused.invalid", skipTLSVerify: false },
    {
      name: "user",
      ...pick(user, ["token", "username", "password"]),
      certFile: user["client-certificate"],
      certData: user["client-certificate-data"],
      keyFile: user["client-key"],
      keyData: user["client-key-data"],
      authProvider: user["auth-provider"],
      exec: buildExecConfig(context),
    },
  );
  return config;
}

function buildImpersonationHeaders({ user }: KubeContext): OutgoingHttpHeaders {
  const extras = Object.entries(user["as-user-extra"] ?? {}).map(([key, values]) => [
    `Impersonate-Extra-${encodeURIComponent(key)}`,
    values,
  ]);
  const identity = {
    "Impersonate-User": user.as,
    "Impersonate-Uid": user["as-uid"],
    "Impersonate-Group": user["as-groups"],
  };
  return omitBy({ ...identity, ...Object.fromEntries(extras) }, isNil);
}

/** Supplies the bearer token instead of the kubeconfig. */
interface TokenSource {
  readToken(): Promise<string>;
  invalidate(): void;
}

/** The current credentials of one kubeconfig context. */
export class KubeconfigCredentials {
  readonly #context: KubeContext;
  readonly #tokenSource: TokenSource | undefined;
  #authenticator: KubeConfig | undefined;
  #fileToken: string | undefined;
  #cachedCredentials: Promise<Credentials> | undefined;
  #expiresAt = 0;

  constructor(context: KubeContext, tokenSource?: TokenSource) {
    this.#context = context;
    this.#tokenSource = tokenSource;
  }

  /** Concurrent callers share one run of the `exec` command, regardless of its duration. */
  get(): Promise<Credentials> {
    if (this.#cachedCredentials && Date.now() < this.#expiresAt) return this.#cachedCredentials;
    this.#expiresAt = Number.POSITIVE_INFINITY;
    this.#cachedCredentials = this.#readCredentials().finally(() => {
      this.#expiresAt = Date.now() + MAX_AGE_MS;
    });
    return this.#cachedCredentials;
  }

  /** Called after a 401. client-node would reuse an `exec` token without `expirationTimestamp` indefinitely. */
  invalidate(): void {
    this.#tokenSource?.invalidate();
    if (this.#context.user.exec) this.#authenticator = undefined;
  }

  async #readCredentials(): Promise<Credentials> {
    const { cluster, user } = this.#context;
    const rejectUnauthorized = !cluster["insecure-skip-tls-verify"];
    // Credentials are sent over `http:` only with `insecure-skip-tls-verify`.
    if (new URL(cluster.server).protocol === "http:" && rejectUnauthorized) return {};
    const options: RequestOptions = {};
    this.#authenticator ??= createAuthenticator(this.#context);
    await this.#authenticator.applyToHTTPSOptions(options).catch((error) => {
      if (!user.exec) throw error;
      const hint = error.code === "ENOENT" ? user.exec.installHint : undefined;
      // A JSON parser's message would quote the command's output, which may be a token.
      const cause = error instanceof SyntaxError ? "its output is not JSON" : getErrorMessage(error).trim();
      throw new Error([`the exec command ${user.exec.command} failed`, cause, hint].filter(Boolean).join(": "));
    });
    const token = await (this.#tokenSource?.readToken() ?? (user.tokenFile && this.#readTokenFile(user.tokenFile)));
    return {
      ...pick(options, ["cert", "key", "auth"]),
      ca: readCertificateAuthority(this.#context),
      rejectUnauthorized,
      headers: {
        ...(options.headers as OutgoingHttpHeaders),
        ...buildImpersonationHeaders(this.#context),
        ...(token && { Authorization: `Bearer ${token}` }),
      },
    };
  }

  /** As in kubectl, the last token is reused while `file` is missing or empty during rotation. */
  async #readTokenFile(file: string): Promise<string> {
    const fallbackToken = this.#fileToken ?? this.#context.user.token;
    const content = await readFile(file, "utf8").catch((error) => {
      if (!fallbackToken) throw new Error(`cannot read the tokenFile: ${getErrorMessage(error)}`);
      return "";
    });
    this.#fileToken = content.trim() || fallbackToken;
    if (!this.#fileToken) throw new Error(`the tokenFile ${file} is empty`);
    return this.#fileToken;
  }
}
