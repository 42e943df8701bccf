import { lookup } from "node:dns/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { type Lease, leases } from "../../../shared/api/builtin.ts";
import {
  getHeartbeatIssue,
  heartbeatLease,
  isHeartbeatLive,
  SERVED_SECRET_VERSION,
} from "../../../shared/api/heartbeat.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import { isTerminating } from "../../../shared/api/meta.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import { omitSchema } from "../../../shared/api/resource-type.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { retryOnConflict } from "../../../shared/kube/retry.ts";
import { getErrorMessage, hasStatus } from "../../../shared/kube/transport/errors.ts";
import { getAddressError } from "../../control-planes/address-ranges.ts";

export interface WaitOptions {
  kube: KubeClient;
  /** Of the secret, as `formatSecretVersion` returns it. */
  version: string;
  /** In epoch ms. */
  deadline: number;
  notifyRelay(): Promise<void>;
  /** What the plane's IAM role requires, if it has one. */
  roleHint?: string;
}

const POLL_INTERVAL_MS = 250;
const NOTIFY_INTERVAL_MS = 5000;
const PROBE_POLICY = { namespace: SYSTEM_NAMESPACE, name: "flotilla-probe" };
const policies = omitSchema(propagationPolicies);

/** Calls `readBlocker` until it returns undefined or `deadline` passes. Returns its last result or error message. */
async function pollBlocker(
  deadline: number,
  readBlocker: () => Promise<string | undefined>,
): Promise<string | undefined> {
  for (;;) {
    const blocker = await readBlocker().catch(getErrorMessage);
    if (blocker === undefined || Date.now() >= deadline) return blocker;
    await sleep(POLL_INTERVAL_MS);
  }
}

/** Why the relay does not serve `version` of the plane's secret, according to `lease`. Undefined if it does. */
export function getServingBlocker(lease: Lease | undefined, version: string): string | undefined {
  if (!isHeartbeatLive(lease, Date.now())) return "no relay renews its heartbeat Lease";
  const isCurrent = lease?.metadata.annotations?.[SERVED_SECRET_VERSION] === version;
  return (
    getHeartbeatIssue(lease, Date.now())?.message ??
    (isCurrent ? undefined : "the relay uses another version of its secret")
  );
}

/** Why the stack may be unable to connect to `server`, if its address shows that. */
async function describeAddress(server: string): Promise<string | undefined> {
  const hostname = new URL(server).hostname.replace(/^\[|\]$/g, "");
  const { address } = await lookup(hostname);
  if (!getAddressError(address, { allowLoopback: false })) return undefined;
  return `its server's address ${address} is not public, so the stack needs the parameters subnetIds, securityGroupIds and allowedMemberCidrs, and cannot reach a loopback address at all`;
}

async function waitForRelay({ kube, version, deadline, notifyRelay }: WaitOptions): Promise<string | undefined> {
  let notifiedAt = Date.now();
  return pollBlocker(deadline, async () => {
    const blocker = getServingBlocker(await kube.get(leases, heartbeatLease), version);
    if (blocker && Date.now() - notifiedAt > NOTIFY_INTERVAL_MS) {
      notifiedAt = Date.now();
      await notifyRelay();
    }
    return blocker;
  });
}

/** The policy selects nothing, so its finalizer has nothing to release. */
async function deleteProbePolicy(kube: KubeClient): Promise<void> {
  const deletePolicy = async (): Promise<void> => {
    const live = await kube.get(policies, PROBE_POLICY);
    if (!live) return;
    if (isTerminating(live)) await kube.patch(policies, live, { metadata: { finalizers: null } });
    else await kube.delete(policies, live).then(deletePolicy);
  };
  await retryOnConflict(deletePolicy, { retries: 5, minTimeout: 50 }).catch(
    (error) => hasStatus(error, 404) || Promise.reject(error),
  );
}

/** Creates a policy that selects nothing, and waits for its finalizer. That proves the bus, a queue and a function. */
async function waitForFunctions({ kube, deadline }: WaitOptions): Promise<string | undefined> {
  const { apiVersion, kind } = policies;
  const metadata = PROBE_POLICY;
  const spec = { resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name: metadata.name }], placement: {} };
  // An interrupted run may have left it.
  await deleteProbePolicy(kube);
  await kube.create(policies, { apiVersion, kind, metadata, spec });
  try {
    return await pollBlocker(deadline, async () =>
      (await kube.get(policies, metadata))?.metadata.finalizers?.length
        ? undefined
        : "the relay serves it, but no function has reacted to a test policy",
    );
  } finally {
    await deleteProbePolicy(kube);
  }
}

/** Resolves once the relay and a function have used `version`. At the deadline it returns the cause instead. */
export async function waitUntilServed(options: WaitOptions): Promise<string | undefined> {
  const { kube, roleHint } = options;
  const relayBlocker = await waitForRelay(options);
  const blocker = relayBlocker ?? (await waitForFunctions(options));
  if (blocker === undefined) return undefined;
  const lease = await kube.get(leases, heartbeatLease).catch(() => undefined);
  // The relay has connected, and has reported its own error.
  if (isHeartbeatLive(lease, Date.now()) && getHeartbeatIssue(lease, Date.now())) return blocker;
  const logHint = relayBlocker
    ? "check that the relay runs, and search its log for the plane's name"
    : "search the functions' logs for the plane's name, and check that Lambda can reach the server";
  const addressHint = await describeAddress(kube.connection.server).catch(() => undefined);
  return [blocker, roleHint, addressHint, logHint].filter(Boolean).join("; ");
}

/** Whether the relay has released the plane's heartbeat Lease by `deadline`. */
export async function waitUntilReleased(kube: KubeClient, deadline: number): Promise<boolean> {
  const readBlocker = async (): Promise<string | undefined> =>
    isHeartbeatLive(await kube.get(leases, heartbeatLease), Date.now()) ? "the Lease is held" : undefined;
  return (await pollBlocker(deadline, readBlocker)) === undefined;
}
