import { secrets } from "../../../shared/api/builtin.ts";
import { etcdPlacements } from "../../../shared/api/etcd-placement.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import { awsSettingsSchema } from "../../../shared/api/settings.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import type { PlaneCredentials, PlaneSecret } from "../../aws/plane-secrets.ts";
import type { PlaneRecord, PlaneStore } from "../../aws/plane-store.ts";
import { buildEksTarget, type Component, type EksTarget } from "../../control-planes/eks-target.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { readServerId } from "../../control-planes/server-identity.ts";
import { installApis } from "../install/install.ts";
import { installedKinds } from "../install/kinds.ts";
import {
  type AdminAccess,
  buildKubeconfig,
  findReusableToken,
  findStoredAccess,
  findStoredToken,
  issueHostToken,
  issuePlaneToken,
  listTokenSecrets,
} from "./credentials.ts";
import { type Candidate, checkRegistration, isSameControlPlane } from "./identity.ts";
import { applyRbac, readHostManifests, readPlaneManifests } from "./rbac.ts";
import type { Stage } from "./stage.ts";
import { waitUntilServed } from "./wait.ts";

/** For `host` and `roleArn`, undefined keeps what is stored, and false removes it. */
export interface AddOptions {
  name: string;
  plane: AdminAccess;
  host?: AdminAccess | false;
  roleArn?: string | false;
  /** Unparsed. They override the stored ones. */
  settings: Record<string, unknown>;
  resetSettings?: boolean;
  rotate?: boolean;
  /** Whether a removed plane's secret may be purged, to give its name to this one. */
  replace?: boolean;
  /** 0 skips the wait, and with it the revocation of earlier credentials. */
  timeoutMs: number;
  printNote(text: string): void;
}

export interface AddResult {
  outcome: "added" | "restored" | "updated" | "unchanged";
  externalId: string;
}

/** The plane's secret as each component reads it. A part that is missing or invalid is written again. */
type StoredSecrets = Partial<Record<Component, PlaneSecret>>;

/** Throws unless the candidate may have its name. Returns whether the existing secret is its own. */
async function checkName(stage: Stage, candidate: Candidate, { replace }: AddOptions): Promise<boolean> {
  const { name, existing } = candidate;
  if (!existing || (existing.isRemoved && replace)) return false;
  if (await isSameControlPlane(stage, candidate)) return true;
  throw new InputError(
    existing.isRemoved
      ? `${name} was removed, and its secret may be for another control plane; add --replace to delete that secret permanently`
      : `${name} is the name of another control plane; choose another name, or run flotilla planes remove ${name} first`,
  );
}

async function readStoredSecrets({ relaySecrets, functionsSecrets }: Stage, name: string): Promise<StoredSecrets> {
  const ignoreInvalid = (error: Error) =>
    error instanceof InputError || error.name === "ResourceNotFoundException" ? undefined : Promise.reject(error);
  return {
    relay: await relaySecrets.readSecret(name).catch((error) => {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(`${error.message}; correct it, or remove the plane and add it with --replace`);
    }),
    functions: await functionsSecrets.readSecret(name).catch(ignoreInvalid),
  };
}

function buildSettings({ settings, resetSettings }: AddOptions, { relay }: StoredSecrets): Record<string, unknown> {
  const storedSettings = relay && !resetSettings ? relay.value.settings : { hostNamespace: SYSTEM_NAMESPACE };
  const mergedSettings = { ...storedSettings, ...settings };
  parseInput(awsSettingsSchema, mergedSettings, "the stored settings, which --reset-settings discards");
  return mergedSettings;
}

function getEksTarget({ plane, roleArn }: AddOptions, { relay }: StoredSecrets): EksTarget | undefined {
  if (roleArn === undefined) return findStoredAccess(relay?.value.kubeconfig)?.eks;
  return roleArn ? buildEksTarget(plane.context, roleArn) : undefined;
}

async function issueCredentials(
  { plane, host, rotate }: AddOptions,
  component: Component,
  stored: PlaneCredentials | undefined,
  eks: EksTarget | undefined,
): Promise<PlaneCredentials> {
  const readPlaneToken = async (): Promise<string> =>
    (!rotate && (await findReusableToken(plane, component, stored?.kubeconfig))) || issuePlaneToken(plane, component);
  const kubeconfig = buildKubeconfig(plane.context, eks ? { eks } : { token: await readPlaneToken() });
  if (!host) return { kubeconfig, hostKubeconfig: host === false ? undefined : stored?.hostKubeconfig };
  const token =
    (await findReusableToken(host, component, stored?.hostKubeconfig)) ?? (await issueHostToken(host, component));
  return { kubeconfig, hostKubeconfig: buildKubeconfig(host.context, { token }) };
}

/** Installs the APIs and the RBAC. Returns the function that revokes the grants of earlier IAM roles. */
async function prepareServers(options: AddOptions, stored: StoredSecrets, hostNamespace: string, roleArn?: string) {
  const { plane, host } = options;
  const keepsStoredHost = host === undefined && stored.relay?.value.hostKubeconfig !== undefined;
  if (keepsStoredHost && !stored.functions)
    throw new InputError("the functions' stored credentials for the host are missing; pass --host-kubeconfig");
  if (keepsStoredHost && hostNamespace !== (stored.relay?.value.settings?.hostNamespace ?? ""))
    throw new InputError("a change of --host-namespace requires --host-kubeconfig, to grant access to that namespace");
  const hostManifests = await readHostManifests(hostNamespace);
  const manifests = [...(await readPlaneManifests(plane.kube)), ...(host || keepsStoredHost ? [] : hostManifests)];
  for (const { kind, name, outcome } of await installApis(plane.kube))
    if (outcome.startsWith("not enforced")) options.printNote(`${kind} ${name} ${outcome}`);
  await applyRbac(plane.kube, manifests, { roleArn });
  if (host) {
    await installApis(
      host.kube,
      installedKinds.filter(({ type }) => type === etcdPlacements),
    );
    await applyRbac(host.kube, hostManifests);
  }
  return () => applyRbac(plane.kube, manifests, { roleArn, revokesOtherRoles: true });
}

function isRecordStored({ settings, functions, relay }: PlaneRecord, stored: StoredSecrets): boolean {
  const pickCredentials = (secret?: PlaneSecret) => [secret?.value.kubeconfig, secret?.value.hostKubeconfig];
  return isSameJson(
    [settings, [functions.kubeconfig, functions.hostKubeconfig], [relay.kubeconfig, relay.hostKubeconfig]],
    [stored.relay?.value.settings ?? {}, pickCredentials(stored.functions), pickCredentials(stored.relay)],
  );
}

function listCredentialNotes({ functions, relay }: PlaneRecord, stored: StoredSecrets): string[] {
  const token = findStoredToken(functions.kubeconfig);
  const wasWrittenManually =
    stored.relay && !stored.relay.value.functionsVersionId && !findStoredAccess(stored.relay.value.kubeconfig)?.eks;
  return [
    token?.expiresAt &&
      `its token is valid until ${new Date(token.expiresAt).toISOString()}; run this command with --rotate before then`,
    token?.isReadable &&
      `the server limits the lifetime of tokens, so the functions' token is in the Secret ${SYSTEM_NAMESPACE}/${token.secretName}, which the relay can read; on EKS, --role-arn avoids that`,
    functions.hostKubeconfig &&
      isSameJson(functions.hostKubeconfig, relay.hostKubeconfig) &&
      "the relay keeps the functions' credentials for the host; pass --host-kubeconfig to give it its own",
    wasWrittenManually &&
      "Flotilla now uses its own accounts; the ClusterRoles flotilla-read-templates and flotilla-claim-templates must list every kind that you propagate",
  ].filter((note) => typeof note === "string");
}

async function saveRecord(store: PlaneStore, record: PlaneRecord, stored: StoredSecrets, isNew: boolean) {
  if (stored.relay && isRecordStored(record, stored)) return { ...stored.relay, isChanged: false };
  return { ...(await store.saveRecord(record, { isNew })), isChanged: true };
}

/** Idempotent. It changes nothing unless `name` and the control plane belong together. */
export async function addPlane(stage: Stage, requestedOptions: AddOptions): Promise<AddResult> {
  const { name, plane, host, roleArn, timeoutMs, printNote } = requestedOptions;
  if (roleArn) buildEksTarget(plane.context, roleArn);
  const serverId = await readServerId(plane.kube);
  if (!serverId) throw new InputError("the kubeconfig may not read the namespace default; use an administrator's");
  const isOwnHost = host && (await readServerId(host.kube)) === serverId;
  const options: AddOptions = { ...requestedOptions, host: isOwnHost ? false : host };
  const store = stage.openStore(name);
  const existing = await store.readMetadata();
  const candidate = { name, access: plane, serverId, existing };
  const isOwnSecret = await checkName(stage, candidate, options);
  const saveRegistration = await checkRegistration(stage, candidate);

  if (isOwnSecret && existing?.isRemoved) await store.restoreSecret();
  const stored = isOwnSecret ? await readStoredSecrets(stage, name) : {};
  const settings = buildSettings(options, stored);
  const eks = getEksTarget(options, stored);
  const revokeOtherRoles = await prepareServers(options, stored, String(settings.hostNamespace ?? ""), eks?.roleArn);
  const earlierTokenSecrets = await listTokenSecrets(plane);
  const [functions, relay] = await Promise.all([
    issueCredentials(options, "functions", stored.functions?.value, eks),
    issueCredentials(options, "relay", stored.relay?.value, eks),
  ]);
  const record = { serverId, settings, functions, relay };

  await saveRegistration();
  if (existing && !isOwnSecret) await store.purgeSecret();
  if (isOwnSecret && !existing?.serverId) await store.saveServerId(serverId);
  const { arn, version, isChanged } = await saveRecord(store, record, stored, !isOwnSecret);
  const notifyRelay = stage.createNotifier(name);
  await notifyRelay();
  for (const note of listCredentialNotes(record, stored)) printNote(note);

  if (timeoutMs > 0) {
    const roleHint =
      eks &&
      `the role ${eks.roleArn} needs an access entry on ${eks.clusterName}, and a trust policy with StringEquals sts:ExternalId ${arn}`;
    const deadline = Date.now() + timeoutMs;
    const blocker = await waitUntilServed({ kube: plane.kube, version, deadline, notifyRelay, roleHint });
    if (blocker) throw new Error(`${name} is stored, but not served after ${timeoutMs / 1000} s: ${blocker}`);
    const usedNames = [functions, relay].map(({ kubeconfig }) => findStoredToken(kubeconfig)?.secretName);
    for (const secret of earlierTokenSecrets)
      if (!usedNames.includes(secret.metadata.name)) await plane.kube.delete(secrets, secret);
    await revokeOtherRoles();
  }
  if (!isOwnSecret) return { outcome: "added", externalId: arn };
  return { outcome: existing?.isRemoved ? "restored" : isChanged ? "updated" : "unchanged", externalId: arn };
}
