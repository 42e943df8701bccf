import type { Lease } from "./builtin.ts";
import { SYSTEM_NAMESPACE } from "./keys.ts";
import type { ObjectName } from "./meta.ts";

/** The Lease that `run` or `relay` renews on each control plane that it serves. */
export const heartbeatLease: Required<ObjectName> = { namespace: SYSTEM_NAMESPACE, name: "flotilla-heartbeat" };

export const HEARTBEAT_DURATION_SECONDS = 30;

/** On the Lease: the error that prevents its running holder from serving the control plane. */
export const SERVING_ERROR = "flotilla.dev/serving-error";

/** On the Lease: the name under which its holder serves the control plane. */
export const SERVED_NAME = "flotilla.dev/served-name";

/** On the Lease: the `secretVersion` that its holder uses, or empty. */
export const SERVED_SECRET_VERSION = "flotilla.dev/secret-version";

/** Whether a process holds `lease`, and has renewed it in time. That process may still report a serving error. */
export function isHeartbeatLive(lease: Lease | undefined, now: number): boolean {
  const { holderIdentity, renewTime, leaseDurationSeconds = HEARTBEAT_DURATION_SECONDS } = lease?.spec ?? {};
  return Boolean(holderIdentity) && now < Date.parse(renewTime ?? "") + leaseDurationSeconds * 1000;
}

/** The reason that Flotilla is not serving the control plane of `lease`, or undefined if it is serving. */
export function getHeartbeatIssue(
  lease: Lease | undefined,
  now: number,
): { message: string; since?: string } | undefined {
  const { holderIdentity, renewTime } = lease?.spec ?? {};
  const leaseName = `the Lease ${heartbeatLease.namespace}/${heartbeatLease.name}`;
  if (!lease || !renewTime) {
    return { message: `Flotilla is not serving this control plane, or has no permission to write ${leaseName}` };
  }
  if (!holderIdentity) return { message: "Flotilla has stopped serving this control plane", since: renewTime };
  if (!isHeartbeatLive(lease, now)) {
    return { message: `Flotilla is not serving this control plane: ${leaseName} has expired`, since: renewTime };
  }
  const servingError = lease.metadata.annotations?.[SERVING_ERROR];
  return servingError
    ? { message: `Flotilla is running but cannot serve this control plane: ${servingError}` }
    : undefined;
}
