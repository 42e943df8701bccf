import { clamp } from "es-toolkit";
import type { Cluster } from "../../shared/api/cluster.ts";
import { ACCESS_REFUSED } from "../../shared/domain/clusters/access-denial.ts";
import { AccessRefusedError, MemberAccessError } from "../../shared/domain/clusters/access-error.ts";
import type { ProbeOutcome } from "../../shared/domain/clusters/readiness.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { MAX_PROBE_BYTES } from "../../shared/kube/limits/limits.ts";
import { ApiError, getErrorMessage, hasStatus } from "../../shared/kube/transport/errors.ts";
import { readBody } from "../../shared/kube/transport/read-body.ts";
import type { Logger, Plane } from "../../shared/repositories/context.ts";
import { hasRevokedPermissions, REVOKED_OUTCOME } from "./permissions.ts";

/** The probe's timeout is one period, clamped to these bounds, so that an unresponsive member is detected quickly. */
const MIN_TIMEOUT_MS = 3000;
const MAX_TIMEOUT_MS = 10_000;

const HEALTHY: ProbeOutcome = {
  status: "True",
  reason: "ClusterReady",
  message: "cluster is healthy and ready to accept workloads",
};

const UNHEALTHY: ProbeOutcome = {
  status: "False",
  reason: "ClusterNotReady",
  message: "cluster is reachable but health endpoint responded without ok",
};

export const UNREACHABLE_OUTCOME: ProbeOutcome = {
  status: "False",
  reason: "ClusterNotReachable",
  message: "cluster is not reachable",
};

function buildAccessOutcome(error: MemberAccessError): ProbeOutcome {
  const { message } = error;
  if (error instanceof AccessRefusedError) return { status: "False", reason: ACCESS_REFUSED, message };
  return { status: "False", reason: "StatusCollectionFailed", message: `failed to create a ClusterClient: ${message}` };
}

/** The message is constant for each kind of failure, so that a failing cluster causes no more writes. */
function describeFailure(error: unknown, code = ""): string {
  if (hasStatus(error, 401)) return "cluster refused the token (401)";
  if (hasStatus(error, 403)) return "cluster does not let the token read its health endpoint (403)";
  if (error instanceof ApiError) return `cluster's health endpoint answered ${error.status}`;
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) return `cluster's certificate is not trusted (${code})`;
  return UNREACHABLE_OUTCOME.message;
}

function buildFailureOutcome(error: unknown): ProbeOutcome {
  const { cause } = error as { cause?: NodeJS.ErrnoException };
  const accessError = [error, cause].find((candidate) => candidate instanceof MemberAccessError);
  if (accessError) return buildAccessOutcome(accessError);
  return { ...UNREACHABLE_OUTCOME, message: describeFailure(error, cause?.code) };
}

async function requestHealth({ connection }: KubeClient, signal: AbortSignal): Promise<ProbeOutcome> {
  const requestPath = (path: string) => connection.openStream({ method: "GET", path, accept: "*/*", signal });
  const response = await requestPath("/readyz").catch((error) =>
    hasStatus(error, 404) ? requestPath("/healthz") : Promise.reject(error),
  );
  // Only the status counts. The body is drained so that the connection can be used again.
  readBody(response, "the health endpoint", { maxBytes: MAX_PROBE_BYTES }).catch(() => {});
  return response.statusCode === 200 ? HEALTHY : UNHEALTHY;
}

interface ProbeOptions {
  /** It costs a second request. */
  checksPermissions?: boolean;
  /** Called as the health endpoint is requested, with its pending outcome. */
  onRequest?(outcome: Promise<ProbeOutcome>): void;
}

/**
 * Probes a Push member, for the function and for the relay. It throws only for a control plane failure, which must not
 * change the member's readiness.
 */
export async function probeHealth(
  cluster: Cluster,
  plane: Pick<Plane, "connectMember" | "settings">,
  log: Logger,
  { checksPermissions = true, onRequest }: ProbeOptions = {},
): Promise<ProbeOutcome> {
  let member: KubeClient;
  try {
    member = await plane.connectMember(cluster);
  } catch (error) {
    if (error instanceof MemberAccessError) return buildAccessOutcome(error);
    throw error;
  }
  const timeoutMs = clamp(plane.settings.clusterStatusUpdateFrequency, MIN_TIMEOUT_MS, MAX_TIMEOUT_MS);
  const signal = AbortSignal.timeout(Math.round(timeoutMs));
  const pendingOutcome = requestHealth(member, signal).catch((error) => {
    log.debug("the probe failed", { cluster: cluster.metadata.name, error: getErrorMessage(error) });
    return buildFailureOutcome(error);
  });
  onRequest?.(pendingOutcome);
  const outcome = await pendingOutcome;
  const needsPermissionCheck = checksPermissions && outcome.status === "True";
  return needsPermissionCheck && (await hasRevokedPermissions(member, signal)) ? REVOKED_OUTCOME : outcome;
}
