import { type Secret, secrets } from "../../shared/api/builtin.ts";
import type { Cluster } from "../../shared/api/cluster.ts";
import { CLUSTER_NAMESPACE } from "../../shared/api/keys.ts";
import type { ObjectName } from "../../shared/api/meta.ts";
import { AccessRefusedError, MemberAccessError } from "../../shared/domain/clusters/access-error.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { type EksTarget, eksTargetSchema } from "./eks-target.ts";

export interface MemberCredentials {
  /** Empty if `eks` is set. */
  token: string;
  eks?: EksTarget;
  /** Defaults to Node's trusted root certificates. */
  ca?: string;
  tlsServerName?: string;
}

function decodeSecretValue(secret: Secret, key: string): string {
  return Buffer.from(secret.data?.[key] ?? "", "base64")
    .toString()
    .trim();
}

/** The error is identical for an absent, forbidden or unowned Secret, so it discloses nothing about the Secret. */
async function readOwnedSecret(kube: KubeClient, { metadata }: Cluster, secretRef: ObjectName): Promise<Secret> {
  const secret = await kube
    .get(secrets, secretRef)
    .catch((error) => (hasStatus(error, 400, 403) ? undefined : Promise.reject(error)));
  if (secret?.metadata.ownerReferences?.some(({ uid }) => uid && uid === metadata.uid)) return secret;
  throw new AccessRefusedError(
    `spec.secretRef names ${secretRef.namespace}/${secretRef.name}, and a Secret outside ${CLUSTER_NAMESPACE} ` +
      "must be readable and list this Cluster's UID in its ownerReferences",
  );
}

/** Reads a Push cluster's Secret. Its errors name the cause and never the content. */
export async function readMemberCredentials(kube: KubeClient, cluster: Cluster): Promise<MemberCredentials> {
  const { secretRef, insecureSkipTLSVerification } = cluster.spec;
  if (!secretRef?.name || !secretRef.namespace) {
    throw new MemberAccessError("spec.secretRef needs a namespace and a name");
  }
  const buildError = (reason: string): Error =>
    new MemberAccessError(`the Secret ${secretRef.namespace}/${secretRef.name} ${reason}`);

  const secret =
    secretRef.namespace === CLUSTER_NAMESPACE
      ? await kube.get(secrets, secretRef).catch((error) => {
          throw hasStatus(error, 400, 403) ? buildError(`cannot be read (${error.status})`) : error;
        })
      : await readOwnedSecret(kube, cluster, secretRef);
  if (!secret) throw buildError("does not exist");
  const token = decodeSecretValue(secret, "token");
  const roleArn = token ? "" : decodeSecretValue(secret, "roleArn");
  if (!token && !roleArn) throw buildError('has no "token"');
  const eks = roleArn
    ? eksTargetSchema.safeParse({ roleArn, clusterName: decodeSecretValue(secret, "clusterName") })
    : undefined;
  if (eks?.error) throw buildError(`has no valid "${String(eks.error.issues[0]?.path[0])}"`);
  if (!/^[!-~]*$/.test(token)) throw buildError('has a "token" that is not printable ASCII');
  const tlsServerName = decodeSecretValue(secret, "tlsServerName") || undefined;
  if (tlsServerName && !/^[\w.:-]{1,253}$/.test(tlsServerName)) {
    throw buildError('has a "tlsServerName" that is not a host name or an IP address');
  }
  const ca = (!insecureSkipTLSVerification && decodeSecretValue(secret, "caBundle")) || undefined;
  if (ca && !ca.includes("-----BEGIN CERTIFICATE-----"))
    throw buildError('has a "caBundle" that holds no PEM certificate');
  return { token, eks: eks?.data, ca, tlsServerName };
}
