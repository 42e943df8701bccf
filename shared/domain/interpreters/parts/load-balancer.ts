import { sortBy, uniqBy } from "es-toolkit";
import { computeDigest } from "../../../json/digest.ts";
import { buildNotReportedCause } from "./health.ts";
import type { HealthCause, MemberStatus } from "./kind-rules.ts";
import { selectTargets } from "./targets.ts";

interface Address {
  ip?: string;
  hostname?: string;
}

export interface LoadBalancerStatus {
  loadBalancer?: { ingress?: Address[] };
}

function getAddresses({ status }: { status?: LoadBalancerStatus }): Address[] {
  return status?.loadBalancer?.ingress ?? [];
}

function hasAddress(live: { status?: LoadBalancerStatus }): boolean {
  return getAddresses(live).some(({ ip, hostname }) => ip || hostname);
}

export function checkAddress(live: { status?: LoadBalancerStatus }): HealthCause | undefined {
  return hasAddress(live) ? undefined : buildNotReportedCause("its load balancer's address");
}

/**
 * The deduplicated addresses of all `members`. Clients treat an address as readiness, so none is reported until every
 * target has one. After that all are reported, since DNS may depend on them. `applyDefaults` adds the API server's
 * defaults.
 */
export function mergeAddresses(
  template: { status?: LoadBalancerStatus },
  members: readonly MemberStatus<LoadBalancerStatus>[],
  applyDefaults = (address: Address): Address => address,
): LoadBalancerStatus {
  if (!hasAddress(template) && !selectTargets(members).every(hasAddress)) return { loadBalancer: {} };
  const ingress = sortBy(uniqBy(members.flatMap(getAddresses).map(applyDefaults), computeDigest), [
    ({ hostname }) => (hostname ? 0 : 1),
    ({ hostname }) => hostname ?? "",
    ({ ip }) => ip ?? "",
  ]);
  return { loadBalancer: ingress.length ? { ingress } : {} };
}
