import { leases } from "../../../shared/api/builtin.ts";
import { heartbeatLease, isHeartbeatLive, SERVED_NAME, SERVED_SECRET_VERSION } from "../../../shared/api/heartbeat.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { setAnnotation } from "../../../shared/api/records.ts";
import type { ResourceType } from "../../../shared/api/resource-type.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { mapConcurrently } from "../../../shared/kube/concurrency.ts";
import { runWithAccount } from "../../../shared/kube/limits/request-scope.ts";
import { hasStatus } from "../../../shared/kube/transport/errors.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { listPlaneSecrets } from "../../aws/list-secrets.ts";
import { formatSecretVersion, isSameSecret, type PlaneSecret } from "../../aws/plane-secrets.ts";
import { parseSecretMetadata, readSecretMetadata, type SecretMetadata } from "../../aws/plane-store.ts";
import { readServerId } from "../../control-planes/server-identity.ts";
import { type AdminAccess, findStoredAccess } from "./credentials.ts";
import type { Stage } from "./stage.ts";

/** The control plane that is being added, and the existing secret of its name. */
export interface Candidate {
  name: string;
  access: AdminAccess;
  serverId: string;
  existing: SecretMetadata | undefined;
}

const configMaps: ResourceType = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true };
/** Names the plane's secret, which ListSecrets may omit for five minutes. */
const REGISTRATION = { namespace: SYSTEM_NAMESPACE, name: "flotilla-registration" };
const SECRET_NAME = "flotilla.dev/secret-name";
const STORED_ACCESS_TIMEOUT_MS = 5000;
const READ_CONCURRENCY = 8;

const ignoreInputError = (error: unknown) => (error instanceof InputError ? undefined : Promise.reject(error));

/** Runs `read` with the relay's credentials in `secret`, under a timeout. */
export async function readWithStoredAccess<T>(
  { relaySecrets }: Stage,
  secret: PlaneSecret,
  read: (kube: KubeClient) => Promise<T>,
): Promise<T> {
  const { kube } = relaySecrets.createEntry(secret);
  const scope = { signal: AbortSignal.timeout(STORED_ACCESS_TIMEOUT_MS) };
  return runWithAccount(scope, () => read(kube));
}

/** Undefined if the plane `name` has no valid secret, or its server does not answer the stored credentials. */
export async function connectStoredPlane(
  stage: Stage,
  name: string,
): Promise<{ kube: KubeClient; serverId?: string } | undefined> {
  const secret = await stage.relaySecrets.readSecret(name).catch(ignoreInputError);
  const readIdentity = async (kube: KubeClient) => ({ kube, serverId: await readServerId(kube) });
  return secret && readWithStoredAccess(stage, secret, readIdentity).catch(() => undefined);
}

async function hasSameServerUrl({ relaySecrets }: Stage, name: string, { context }: AdminAccess): Promise<boolean> {
  const secret = await relaySecrets.readSecret(name).catch(ignoreInputError);
  return findStoredAccess(secret?.value.kubeconfig)?.server === new URL(context.cluster.server).href;
}

/** Whether the existing secret is for the candidate. One with no `serverId` may hold a token that has expired. */
export async function isSameControlPlane(
  stage: Stage,
  { name, access, serverId, existing }: Candidate,
): Promise<boolean> {
  const storedId = existing?.serverId ?? (await connectStoredPlane(stage, name))?.serverId;
  return storedId ? storedId === serverId : hasSameServerUrl(stage, name, access);
}

async function findListedDuplicate(stage: Stage, { name, access, serverId }: Candidate): Promise<string | undefined> {
  const others = [...(await listPlaneSecrets(stage.client, stage.name))].filter(([otherName]) => otherName !== name);
  const duplicateNames = await mapConcurrently(others, READ_CONCURRENCY, async ([otherName, listEntry]) => {
    const otherId = parseSecretMetadata(listEntry).serverId;
    const isMatch = otherId ? otherId === serverId : await hasSameServerUrl(stage, otherName, access);
    // The list may still show a plane that has been removed.
    return isMatch && (await stage.openStore(otherName).readMetadata())?.isRemoved === false ? otherName : undefined;
  });
  return duplicateNames.find(Boolean);
}

async function assertNoOtherHeartbeat({ name, access, existing }: Candidate): Promise<void> {
  const lease = await access.kube.get(leases, heartbeatLease);
  if (!lease || !isHeartbeatLive(lease, Date.now())) return;
  const { [SERVED_NAME]: servedName = "", [SERVED_SECRET_VERSION]: servedVersion } = lease.metadata.annotations ?? {};
  const isOwnHeartbeat =
    existing &&
    (servedVersion ? isSameSecret(servedVersion, formatSecretVersion(existing.arn, "")) : servedName === name);
  if (isOwnHeartbeat) return;
  throw new InputError(
    `another Flotilla serves this control plane as "${servedName}", and renews the Lease ` +
      `${heartbeatLease.namespace}/${heartbeatLease.name}; remove the plane there, or stop that process`,
  );
}

/**
 * Throws if the candidate has another name, or another process serves it. The returned function records its name on
 * the control plane, and throws if a concurrent command has recorded one since this check.
 */
export async function checkRegistration(stage: Stage, candidate: Candidate): Promise<() => Promise<void>> {
  const { name, access, serverId } = candidate;
  const { secretName } = stage.openStore(name);
  const registration = await access.kube.get(configMaps, REGISTRATION);
  const registeredName = registration?.metadata.annotations?.[SECRET_NAME];
  if (registeredName && registeredName !== secretName && /^flotilla\/\w+\/planes\/[\w.-]+$/.test(registeredName)) {
    const registered = await readSecretMetadata(stage.client, registeredName);
    if (registered?.serverId === serverId && !registered.isRemoved) {
      const [, stageName, , planeName] = registeredName.split("/");
      throw new InputError(`this control plane is already added as ${planeName}, in the stage ${stageName}`);
    }
  }
  const duplicateName = await findListedDuplicate(stage, candidate);
  if (duplicateName)
    throw new InputError(`this control plane is already added as ${duplicateName}, in the stage ${stage.name}`);
  await assertNoOtherHeartbeat(candidate);

  return async () => {
    if (registeredName === secretName) return;
    const { apiVersion, kind } = configMaps;
    const desired = setAnnotation<KubeObject>(
      registration ?? { apiVersion, kind, metadata: REGISTRATION },
      SECRET_NAME,
      secretName,
    );
    await access.kube[registration ? "update" : "create"](configMaps, desired).catch((error) => {
      throw hasStatus(error, 409) ? new Error("another command is adding this control plane at the same time") : error;
    });
  };
}
