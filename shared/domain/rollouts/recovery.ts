import { compact, uniq } from "es-toolkit";
import type { RolloutStatus } from "../../api/workload-rollout.ts";
import { recordFailure, startRevision } from "./revisions.ts";
import type { TargetState } from "./targets.ts";

/**
 * The status of a workload whose Works are staged, but whose WorkloadRollout is gone. Whether `digest` had failed or was
 * approved is unknown, so every cluster keeps its content. Undefined if there is nothing to hold back.
 */
export function buildRecoveredStatus(
  targets: readonly TargetState[],
  digest: string,
  isAlreadyDelivered: boolean,
  now: number,
): RolloutStatus | undefined {
  const workDigests = uniq(compact(targets.map(({ work }) => work?.digest)));
  const isProven = targets.every(({ isAvailable, work }) => !isAvailable || work?.health === "Healthy");
  if (workDigests.length === 0 || (isAlreadyDelivered && isProven)) return undefined;
  const earlierDigests = workDigests.filter((workDigest) => workDigest !== digest);
  return {
    ...recordFailure(startRevision(undefined, digest, now), { reason: "StateLost" }, now),
    stableDigest: earlierDigests.length === 1 ? earlierDigests[0] : undefined,
    clusters: targets.flatMap(({ cluster, work }) =>
      work?.digest ? { name: cluster.metadata.name, digest: work.digest } : [],
    ),
  };
}
