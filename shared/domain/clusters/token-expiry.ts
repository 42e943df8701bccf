import type { Cluster } from "../../api/cluster.ts";

/** On a Cluster: when the token that `flotilla join` stored for it expires. Absent if it never does. */
export const TOKEN_EXPIRES = "flotilla.dev/token-expires";

export const WARNING_PERIOD_MS = 30 * 24 * 3_600_000;

/** A warning for the operator, from 30 days before the cluster's token expires. */
export function getTokenExpiryWarning({ metadata }: Cluster, now: number): string | undefined {
  const expiresAt = metadata.annotations?.[TOKEN_EXPIRES];
  if (!(Date.parse(expiresAt ?? "") - now < WARNING_PERIOD_MS)) return undefined;
  return `the token for ${metadata.name} is valid only until ${expiresAt}; run flotilla join again to renew it`;
}
