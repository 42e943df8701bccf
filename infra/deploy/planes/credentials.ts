import { randomUUID } from "node:crypto";
import { attempt } from "es-toolkit";
import * as z from "zod";
import { type Secret, secrets } from "../../../shared/api/builtin.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import { WARNING_PERIOD_MS } from "../../../shared/domain/clusters/token-expiry.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/transport/errors.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { type PlaneCredentials, parseStoredKubeconfig } from "../../aws/plane-secrets.ts";
import { SINGLE_TENANT_POLICY } from "../../control-planes/address-ranges.ts";
import { type Component, type EksTarget, SESSION_NAMES } from "../../control-planes/eks-target.ts";
import { createClient, type KubeconfigOptions, loadKubeconfig } from "../../control-planes/kubeconfig.ts";
import { readCertificateAuthority } from "../../control-planes/kubeconfig-credentials.ts";
import type { KubeContext } from "../../control-planes/kubeconfig-files.ts";
import { parseTenantAccess, type TenantAccess } from "../../control-planes/tenant-kubeconfig.ts";
import { type IssuedToken, issuePermanentToken, issueToken, requestToken } from "../../membership/tokens.ts";

type StoredKubeconfig = PlaneCredentials["kubeconfig"];

/** An API server, through an administrator's kubeconfig. */
export interface AdminAccess {
  kube: KubeClient;
  context: KubeContext;
}

/** On the Secrets that tokens depend on. Deleting one revokes its token. */
const TOKEN_LABEL = "flotilla.dev/token";
const MIN_REQUESTED_LIFETIME_MS = 365 * 24 * 3_600_000;

/** The server of `context`, with `user` in place of the administrator. */
export function buildKubeconfig(context: KubeContext, user: { token: string } | { eks: EksTarget }): StoredKubeconfig {
  const { server, "tls-server-name": tlsServerName, "insecure-skip-tls-verify": skipsVerification } = context.cluster;
  const cluster = {
    server,
    "certificate-authority-data": readCertificateAuthority(context)?.toString("base64"),
    "tls-server-name": tlsServerName,
    "insecure-skip-tls-verify": skipsVerification,
  };
  const name = "flotilla";
  return {
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
}

/** Rejects a kubeconfig whose server a secret cannot represent, before any connection is made. */
export async function openAdminAccess(options: KubeconfigOptions): Promise<AdminAccess> {
  const context = await loadKubeconfig(options);
  const source = `the kubeconfig ${options.kubeconfig}`;
  if (context.cluster["proxy-url"]) throw new InputError(`${source} has a proxy-url, and the stack uses no proxy`);
  parseTenantAccess(buildKubeconfig(context, { token: "unused" }), source, SINGLE_TENANT_POLICY);
  return { kube: createClient(context), context };
}

/** Undefined if `kubeconfig` is absent or invalid. */
export function findStoredAccess(kubeconfig: StoredKubeconfig | undefined): TenantAccess | undefined {
  const source = "the stored kubeconfig";
  const [, access] = attempt(() =>
    parseTenantAccess(parseStoredKubeconfig(kubeconfig ?? {}, source), source, SINGLE_TENANT_POLICY),
  );
  return access ?? undefined;
}

const claimsSchema = z.object({
  sub: z.string(),
  exp: z.number().optional(),
  "kubernetes.io": z.object({ secret: z.object({ name: z.string() }).optional() }).optional(),
  "kubernetes.io/serviceaccount/secret.name": z.string().optional(),
});

export interface StoredToken {
  token: string;
  subject: string;
  /** In epoch ms. Absent if it never expires. */
  expiresAt?: number;
  /** The Secret whose deletion revokes it. */
  secretName?: string;
  /** Whether that Secret holds the token. */
  isReadable: boolean;
}

/** The service account token in `kubeconfig`, if it has one. Its signature is not verified. */
export function findStoredToken(kubeconfig: StoredKubeconfig | undefined): StoredToken | undefined {
  const headers = findStoredAccess(kubeconfig)?.credentials.headers as { authorization?: string } | undefined;
  const token = headers?.authorization?.replace("Bearer ", "") ?? "";
  const [, claims] = attempt(() =>
    claimsSchema.parse(JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString())),
  );
  if (!claims) return undefined;
  const holderName = claims["kubernetes.io/serviceaccount/secret.name"];
  return {
    token,
    subject: claims.sub,
    expiresAt: claims.exp && claims.exp * 1000,
    secretName: holderName ?? claims["kubernetes.io"]?.secret?.name,
    isReadable: holderName !== undefined,
  };
}

const getAccountName = (component: Component) => ({ namespace: SYSTEM_NAMESPACE, name: SESSION_NAMES[component] });

/** The token of `kubeconfig`, if it is for the account of `component`, is far from expiry, and is accepted. */
export async function findReusableToken(
  { context }: AdminAccess,
  component: Component,
  kubeconfig: StoredKubeconfig | undefined,
): Promise<string | undefined> {
  const { namespace, name } = getAccountName(component);
  const { token, subject, expiresAt = Number.POSITIVE_INFINITY } = findStoredToken(kubeconfig) ?? {};
  if (subject !== `system:serviceaccount:${namespace}:${name}` || expiresAt - Date.now() < WARNING_PERIOD_MS)
    return undefined;
  const { connection } = createClient({ ...context, user: { token } });
  try {
    await connection.readText({ method: "GET", path: "/api" });
    return token;
  } catch (error) {
    if (hasStatus(error, 401)) return undefined;
    throw error;
  } finally {
    connection.close();
  }
}

const getLifetimeMs = ({ expiresAt }: IssuedToken): number =>
  expiresAt ? Date.parse(expiresAt) - Date.now() : Number.POSITIVE_INFINITY;

function assertLongLived({ connection }: KubeClient, issued: IssuedToken): string {
  if (getLifetimeMs(issued) > WARNING_PERIOD_MS) return issued.token;
  throw new Error(
    `${connection.server} grants tokens only until ${issued.expiresAt}, and runs no token controller for one that ` +
      "does not expire; raise its --service-account-max-token-expiration, or use --role-arn on EKS",
  );
}

/**
 * A revocable token for the control plane. A requested token is preferred, because no Secret holds it, and the relay
 * may read Secrets there.
 */
export async function issuePlaneToken({ kube }: AdminAccess, component: Component): Promise<string> {
  const account = getAccountName(component);
  const buildMetadata = () => ({
    namespace: account.namespace,
    name: `${account.name}-token-${randomUUID().slice(0, 8)}`,
    labels: { [TOKEN_LABEL]: account.name },
  });
  const { apiVersion, kind } = secrets;
  const boundSecret = await kube.create(secrets, { apiVersion, kind, metadata: buildMetadata() });
  const requested = await requestToken(kube, account, boundSecret);
  if (getLifetimeMs(requested) > MIN_REQUESTED_LIFETIME_MS) return requested.token;
  const permanent = await issuePermanentToken(kube, account, buildMetadata());
  if (permanent || getLifetimeMs(requested) <= WARNING_PERIOD_MS) await kube.delete(secrets, boundSecret);
  return assertLongLived(kube, permanent ?? requested);
}

/** Every plane on a host that runs a token controller gets the same token, so they share the relay's watches. */
export async function issueHostToken({ kube }: AdminAccess, component: Component): Promise<string> {
  return assertLongLived(kube, await issueToken(kube, getAccountName(component)));
}

/** The Secrets of the tokens that `issuePlaneToken` has issued. */
export function listTokenSecrets({ kube }: AdminAccess): Promise<Secret[]> {
  return kube.list(secrets, { namespace: SYSTEM_NAMESPACE, labelSelector: TOKEN_LABEL });
}
