import { omitBy } from "es-toolkit";
import pRetry from "p-retry";
import { type Secret, secrets } from "../../shared/api/builtin.ts";
import { type Cluster, clusters, isPull } from "../../shared/api/cluster.ts";
import { CLUSTER_NAMESPACE } from "../../shared/api/keys.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { setAnnotation } from "../../shared/api/records.ts";
import { MemberAccessError } from "../../shared/domain/clusters/access-error.ts";
import { getTokenExpiryWarning, TOKEN_EXPIRES } from "../../shared/domain/clusters/token-expiry.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { InputError } from "../../shared/text/input-error.ts";
import { SINGLE_TENANT_POLICY } from "../control-planes/address-ranges.ts";
import type { EksTarget } from "../control-planes/eks-target.ts";
import { MemberClients } from "../control-planes/member-clients.ts";
import { readMemberCredentials } from "../control-planes/member-credentials.ts";
import { type MemberAccess, readMemberId } from "./member-access.ts";
import { getAccountName, grantAccess, grantRoleAccess, revokeRoleAccess, revokeTokenAccess } from "./member-rbac.ts";
import { listClusters, updateCluster } from "./registry.ts";
import { issueToken } from "./tokens.ts";

export type ClusterLocation = Pick<Cluster["spec"], "provider" | "region" | "zones">;

/** A manually created Cluster has no `spec.id`, so its endpoint is compared instead. */
function isSameMember({ spec }: Cluster, memberId: string, { endpoint }: MemberAccess): boolean {
  return spec.id ? spec.id === memberId : spec.apiEndpoint === endpoint.apiEndpoint;
}

/** Returns the member's existing Cluster named `name`, if any. Throws if the member cannot be registered as `name`. */
async function findRegistration(plane: KubeClient, name: string, memberId: string, member: MemberAccess) {
  const registeredClusters = await listClusters(plane);
  const duplicate = registeredClusters.find(
    (cluster) => cluster.metadata.name !== name && isSameMember(cluster, memberId, member),
  );
  if (duplicate) throw new InputError(`this member is already joined as ${duplicate.metadata.name}`);
  const existing = registeredClusters.find(({ metadata }) => metadata.name === name);
  if (!existing) return undefined;
  if (isTerminating(existing))
    throw new InputError(`${name} is still being unjoined; join it after its Cluster is deleted`);
  if (isPull(existing)) throw new InputError(`${name} is a Pull cluster, which its agent registers`);
  if (!isSameMember(existing, memberId, member)) throw new InputError(`the name ${name} belongs to another member`);
  return existing;
}

/**
 * Connects with the stored credentials, as the functions do. Retries 403, because a new role binding takes effect
 * asynchronously.
 */
async function verifyStoredAccess(plane: KubeClient, cluster: Cluster): Promise<void> {
  const clients = new MemberClients(plane, SINGLE_TENANT_POLICY);
  const probeMember = async (): Promise<string> => readMemberId(await clients.resolveClient(cluster));
  await pRetry(probeMember, { retries: 5, minTimeout: 100, shouldRetry: ({ error }) => hasStatus(error, 403) }).finally(
    () => clients.close(),
  );
}

async function isStoredAccessCurrent(plane: KubeClient, cluster: Cluster, member: MemberAccess): Promise<boolean> {
  const { tlsServerName, eks, ca } = await readMemberCredentials(plane, cluster);
  if (tlsServerName !== member.tlsServerName || !isSameJson(eks, member.eks)) return false;
  // Only the process that serves the plane may assume the role.
  if (eks) return (ca ?? "") === atob(member.caBundle ?? "").trim();
  await verifyStoredAccess(plane, cluster);
  return true;
}

/** The IAM role of the Cluster `name`, if it exists and uses one. */
export async function readStoredRole(plane: KubeClient, name: string): Promise<EksTarget | undefined> {
  const cluster = (await listClusters(plane)).find(({ metadata }) => metadata.name === name);
  const credentials =
    cluster &&
    (await readMemberCredentials(plane, cluster).catch((error) =>
      error instanceof MemberAccessError ? undefined : Promise.reject(error),
    ));
  return credentials?.eks;
}

async function saveSecret(plane: KubeClient, name: string, transform: (secret: Secret) => Secret): Promise<void> {
  const metadata = { namespace: CLUSTER_NAMESPACE, name };
  const existing = await plane.get(secrets, metadata);
  const desired = transform(existing ?? { apiVersion: secrets.apiVersion, kind: secrets.kind, metadata });
  if (!existing) await plane.create(secrets, desired);
  else if (!isSameJson(existing, desired)) await plane.update(secrets, desired);
}

/** Stores the member's IAM role, or else a new token, whose expiry time it returns. */
async function renewAccess(plane: KubeClient, cluster: Cluster, { kube, caBundle, tlsServerName, eks }: MemberAccess) {
  const { name, uid } = cluster.metadata;
  const issued = eks ? undefined : await issueToken(kube, getAccountName(name));
  await saveSecret(plane, name, (secret) => ({
    ...secret,
    // A garbage collector would delete a Secret whose owner reference is to a previous Cluster.
    metadata: {
      ...secret.metadata,
      ownerReferences: secret.metadata.ownerReferences?.filter((owner) => owner.uid === uid),
    },
    data: {
      ...(caBundle && { caBundle }),
      ...(tlsServerName && { tlsServerName: btoa(tlsServerName) }),
      ...(issued && { token: btoa(issued.token) }),
      ...(eks && { roleArn: btoa(eks.roleArn), clusterName: btoa(eks.clusterName) }),
    },
  }));
  if (issued) await verifyStoredAccess(plane, cluster);
  return issued?.expiresAt;
}

/**
 * Registers a Push member. Idempotent: reuses a valid token that is not about to expire, and repairs everything else.
 */
export async function joinCluster(
  plane: KubeClient,
  name: string,
  member: MemberAccess,
  location: ClusterLocation,
): Promise<{ cluster: Cluster; outcome: "joined" | "updated" | "unchanged" }> {
  const memberId = await readMemberId(member.kube);
  const existing = await findRegistration(plane, name, memberId, member);
  const { apiVersion, kind } = clusters;
  const spec = {
    id: memberId,
    syncMode: "Push" as const,
    secretRef: { namespace: CLUSTER_NAMESPACE, name },
    ...member.endpoint,
    ...omitBy(location, (value) => value === undefined),
  };
  const applySpec = (cluster: Cluster): Cluster => ({ ...cluster, spec: { ...cluster.spec, ...spec } });
  const desiredCluster = applySpec(existing ?? { apiVersion, kind, metadata: { name }, spec: {} });

  await (member.eks ? grantRoleAccess(member.kube, name, member.eks.roleArn) : grantAccess(member.kube, name));
  const canReuseToken =
    existing &&
    !getTokenExpiryWarning(existing, Date.now()) &&
    (await isStoredAccessCurrent(plane, desiredCluster, member).catch(() => false));
  const expiresAt = canReuseToken
    ? existing.metadata.annotations?.[TOKEN_EXPIRES]
    : await renewAccess(plane, desiredCluster, member);
  const applyRegistration = (cluster: Cluster): Cluster => setAnnotation(applySpec(cluster), TOKEN_EXPIRES, expiresAt);
  const cluster = existing
    ? await updateCluster(plane, name, applyRegistration)
    : await plane.create(clusters, applyRegistration(desiredCluster));

  const ownerReferences = [{ apiVersion, kind, name, uid: cluster.metadata.uid ?? "" }];
  if (!canReuseToken)
    await saveSecret(plane, name, (secret) => ({ ...secret, metadata: { ...secret.metadata, ownerReferences } }));
  if (!existing) return { cluster, outcome: "joined" };
  await (member.eks ? revokeTokenAccess : revokeRoleAccess)(member.kube, name);
  return {
    cluster,
    outcome: canReuseToken && isSameJson(existing.spec, desiredCluster.spec) ? "unchanged" : "updated",
  };
}
