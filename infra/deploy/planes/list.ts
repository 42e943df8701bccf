import { leases } from "../../../shared/api/builtin.ts";
import { heartbeatLease } from "../../../shared/api/heartbeat.ts";
import { mapConcurrently } from "../../../shared/kube/concurrency.ts";
import { getErrorMessage, hasStatus } from "../../../shared/kube/transport/errors.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { listPlaneSecrets } from "../../aws/list-secrets.ts";
import { getChangedPlaneName } from "../../aws/plane-changes.ts";
import type { PlaneSecret } from "../../aws/plane-secrets.ts";
import { findStoredAccess, findStoredToken } from "./credentials.ts";
import { readWithStoredAccess } from "./identity.ts";
import type { Stage } from "./stage.ts";
import { getServingBlocker } from "./wait.ts";

export interface PlaneSummary {
  name: string;
  /** `Unknown` means that this machine cannot read the plane's heartbeat Lease. */
  status: "Served" | "NotServed" | "Unknown" | "Removed";
  message?: string;
  server?: string;
  roleArn?: string;
  tokenExpiresAt?: string;
  externalId?: string;
}

const READ_CONCURRENCY = 16;

function describeError(error: unknown): Pick<PlaneSummary, "status" | "message"> {
  const message = getErrorMessage(error);
  if (error instanceof InputError || hasStatus(error, 401)) return { status: "NotServed", message };
  return { status: "Unknown", message: `this machine cannot read its heartbeat: ${message}` };
}

/**
 * The heartbeat shows only the relay's credentials. Other errors are ignored, since a caller may be denied the
 * functions' version, as the relay is.
 */
async function findFunctionsBlocker(stage: Stage, { name, value }: PlaneSecret): Promise<string | undefined> {
  if (!value.functionsVersionId) return undefined;
  try {
    const secret = await stage.functionsSecrets.readSecret(name);
    if (secret) await readWithStoredAccess(stage, secret, (kube) => kube.get(leases, heartbeatLease));
    return undefined;
  } catch (error) {
    const isUnusable =
      error instanceof InputError || hasStatus(error, 401) || (error as Error).name === "ResourceNotFoundException";
    return isUnusable
      ? `the functions' credentials are missing or rejected; run flotilla planes add ${name}`
      : undefined;
  }
}

async function summarizeSecret(stage: Stage, secret: PlaneSecret): Promise<PlaneSummary> {
  const { name, arn, version, value } = secret;
  const access = findStoredAccess(value.kubeconfig);
  const expiresAt = findStoredToken(value.kubeconfig)?.expiresAt;
  const state = await readWithStoredAccess(stage, secret, (kube) => kube.get(leases, heartbeatLease)).then(
    async (lease) => {
      const message = getServingBlocker(lease, version) ?? (await findFunctionsBlocker(stage, secret));
      return { status: message ? "NotServed" : "Served", message } as const;
    },
    describeError,
  );
  return {
    name,
    ...state,
    server: access?.server.replace(/\/$/, ""),
    roleArn: access?.eks?.roleArn,
    tokenExpiresAt: expiresAt ? new Date(expiresAt).toISOString() : undefined,
    externalId: arn,
  };
}

async function summarizePlane(stage: Stage, name: string): Promise<PlaneSummary | undefined> {
  const secret = await stage.relaySecrets.readSecret(name);
  if (secret) return summarizeSecret(stage, secret);
  const metadata = await stage.openStore(name).readMetadata();
  return metadata?.isRemoved ? { name, status: "Removed", externalId: metadata.arn } : undefined;
}

/** Sorted by name. The recorded changes supply the planes that ListSecrets does not show yet. */
export async function listPlanes(stage: Stage): Promise<PlaneSummary[]> {
  const listedSecrets = await listPlaneSecrets(stage.client, stage.name, { includesRemoved: true });
  const names = new Set([...listedSecrets.keys(), ...(await stage.changes.listChanges()).map(getChangedPlaneName)]);
  const summaries = await mapConcurrently([...names].sort(), READ_CONCURRENCY, (name) =>
    summarizePlane(stage, name).catch((error) => ({ name, ...describeError(error) })),
  );
  return summaries.filter((summary) => summary !== undefined);
}
