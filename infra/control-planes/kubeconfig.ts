import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { KubeClient } from "../../shared/kube/client.ts";
import { InputError } from "../../shared/text/input-error.ts";
import { createAgent } from "./agent.ts";
import { buildEksTarget } from "./eks-target.ts";
import type { EksTokens } from "./eks-tokens.ts";
import { getProxyUrlError } from "./endpoint-guard.ts";
import { KubeconfigCredentials, readCertificateAuthority } from "./kubeconfig-credentials.ts";
import { type KubeContext, readKubeconfig, selectContext } from "./kubeconfig-files.ts";
import { ReauthenticatingConnection } from "./reauthenticating-connection.ts";

export interface KubeconfigOptions {
  kubeconfig?: string;
  context?: string;
}

/** The service account of the pod that this process runs in. */
function readPodContext(): KubeContext {
  const config = new KubeConfig();
  config.loadFromCluster();
  const { server = "", caFile } = config.getCurrentCluster() ?? {};
  return {
    cluster: { server, "certificate-authority": caFile },
    user: { tokenFile: config.getCurrentUser()?.authProvider.config.tokenFile },
    namespace: config.getContexts()[0]?.namespace ?? "default",
  };
}

/** Loads the operator's kubeconfig with kubectl's precedence. Never use it for a tenant's: it may run commands. */
export async function loadKubeconfig({ kubeconfig, context }: KubeconfigOptions): Promise<KubeContext> {
  const config = await readKubeconfig(kubeconfig);
  const isUnconfigured = !kubeconfig && !context && config.contexts.size === 0;
  return isUnconfigured && process.env.KUBERNETES_SERVICE_HOST ? readPodContext() : selectContext(config, context);
}

/** An IAM role that replaces the user of an EKS kubeconfig. */
export interface RoleAccess {
  roleArn: string;
  eksTokens: EksTokens;
}

function createRoleCredentials(context: KubeContext, { roleArn, eksTokens }: RoleAccess): KubeconfigCredentials {
  const target = buildEksTarget(context, roleArn);
  const tokenSource = { readToken: () => eksTokens.readToken(target), invalidate: () => eksTokens.invalidate(target) };
  return new KubeconfigCredentials({ ...context, user: {} }, tokenSource);
}

export function createClient(context: KubeContext, role?: RoleAccess): KubeClient {
  const { server, "proxy-url": proxyUrl, "tls-server-name": tlsServerName } = context.cluster;
  const proxyError = proxyUrl && getProxyUrlError(proxyUrl);
  if (proxyError) throw new InputError(`the proxy-url of ${server} ${proxyError}`);
  const proxy = proxyUrl
    ? {
        url: new URL(proxyUrl),
        ca: readCertificateAuthority(context)?.toString(),
        rejectUnauthorized: !context.cluster["insecure-skip-tls-verify"],
      }
    : undefined;
  const credentials = role ? createRoleCredentials(context, role) : new KubeconfigCredentials(context);
  const options = {
    server,
    credentials: () => credentials.get(),
    agent: createAgent({ server, tlsServerName, proxy }),
  };
  return new KubeClient(new ReauthenticatingConnection(options, () => credentials.invalidate()));
}

/** Returns a client and the default namespace of its context. */
export async function connectKubeconfig(
  options: KubeconfigOptions,
  role?: RoleAccess,
): Promise<{ kube: KubeClient; namespace: string }> {
  const context = await loadKubeconfig(options);
  return { kube: createClient(context, role), namespace: context.namespace };
}
