import { namespaces } from "../../shared/api/builtin.ts";
import type { Cluster } from "../../shared/api/cluster.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import { InputError } from "../../shared/text/input-error.ts";
import { SINGLE_TENANT_POLICY } from "../control-planes/address-ranges.ts";
import { buildEksTarget, type EksTarget } from "../control-planes/eks-target.ts";
import { getProxyUrlError, parseGuardedUrl } from "../control-planes/endpoint-guard.ts";
import { createClient, type KubeconfigOptions, loadKubeconfig } from "../control-planes/kubeconfig.ts";
import { readCertificateAuthority } from "../control-planes/kubeconfig-credentials.ts";

/** Access to a member through the operator's kubeconfig. */
export interface MemberAccess {
  kube: KubeClient;
  endpoint: Pick<Cluster["spec"], "apiEndpoint" | "proxyURL" | "insecureSkipTLSVerification">;
  /** Base64 of PEM. */
  caBundle?: string;
  tlsServerName?: string;
  /** Set if the control plane is to use an IAM role instead of a token. */
  eks?: EksTarget;
}

/** Rejects a kubeconfig that a Cluster cannot represent, before any connection is made. */
export async function openMember(options: KubeconfigOptions, roleArn?: string): Promise<MemberAccess> {
  const context = await loadKubeconfig(options);
  const { server, "proxy-url": proxyURL, "tls-server-name": tlsServerName } = context.cluster;
  try {
    parseGuardedUrl("its server", server, SINGLE_TENANT_POLICY);
    if (proxyURL) parseGuardedUrl("its proxy-url", proxyURL, SINGLE_TENANT_POLICY, getProxyUrlError);
    const endpoint = {
      apiEndpoint: server,
      proxyURL,
      insecureSkipTLSVerification: context.cluster["insecure-skip-tls-verify"] || undefined,
    };
    const caBundle = readCertificateAuthority(context)?.toString("base64");
    const eks = roleArn ? buildEksTarget(context, roleArn) : undefined;
    return { kube: createClient(context), endpoint, caBundle, tlsServerName, eks };
  } catch (error) {
    throw new InputError(`cannot use the kubeconfig ${options.kubeconfig}: ${getErrorMessage(error)}`);
  }
}

/** Identifies a member independently of its address. As in karmadactl, the ID is the UID of `kube-system`. */
export async function readMemberId(member: KubeClient): Promise<string> {
  const uid = (await member.get(namespaces, { name: "kube-system" }))?.metadata.uid;
  if (!uid) throw new Error(`${member.connection.server} has no kube-system namespace, whose UID is the member ID`);
  return uid;
}
