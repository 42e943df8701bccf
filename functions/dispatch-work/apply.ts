import { clamp, compact } from "es-toolkit";
import type { Cluster } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { AUTOSCALER_LABEL } from "../../shared/api/manifest-keys.ts";
import { describeRef, getRef, type KubeObject } from "../../shared/api/meta.ts";
import { appliedDigests } from "../../shared/api/records.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { RuleError } from "../../shared/domain/interpreters/operations.ts";
import {
  APPLIED,
  computeWorkConditions,
  FIELD_CONFLICT,
  setConflictCondition,
} from "../../shared/domain/members/conditions.ts";
import { getFieldConflict, recordRepair } from "../../shared/domain/members/repairs.ts";
import { hasAutoscalerLabel } from "../../shared/domain/members/replicas.ts";
import { computeDifferenceDigest } from "../../shared/domain/members/sync.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { setPathValue } from "../../shared/json/tree.ts";
import { retryOnConflict } from "../../shared/kube/retry.ts";
import { ApiError, hasStatus, UnservedError } from "../../shared/kube/transport/errors.ts";
import { readStampedManifests } from "../../shared/repositories/plane-id.ts";
import type { Context, RequeueResult } from "../../shared/runtime/function.ts";
import { isSameGeneration, OwnershipError, StaleWorkError, type SyncResult, syncManifest } from "./sync-manifest.ts";

type ManifestResult = SyncResult & { manifest: KubeObject };

/** Up to this age of a Work, a 404 is retried unreported: its namespace may be delivered concurrently. */
const NAMESPACE_GRACE_MS = 5000;
const MAX_RETRY_DELAY_MS = 15 * 60_000;
/** An autoscaler that is deleted before its target's Work is labelled enqueues nothing. Exceeds the cache's maximum age. */
const AUTOSCALER_RECHECK_MS = 35_000;

/** Why a manifest cannot be applied, or undefined for a transient error that the caller rethrows. */
function getRejectionMessage(error: unknown): string | undefined {
  if (error instanceof OwnershipError || error instanceof UnservedError || error instanceof RuleError)
    return error.message;
  if (!(error instanceof ApiError) || error.status === 409 || error.status === 429) return undefined;
  return error.invalidFields ?? error.explanation;
}

/** The stored health may be that of an older manifest, so it is reset to Unknown. */
function resetHealth(work: Work): Work {
  const manifestStatuses = work.status?.manifestStatuses?.map((manifestStatus) => ({
    ...manifestStatus,
    health: "Unknown" as const,
  }));
  return { ...work, status: { ...work.status, manifestStatuses } };
}

/** Stores the accepted differences, the autoscaler and the repair count on the Work, if any of them changed. */
async function saveResults(context: Context, work: Work, results: ManifestResult[], hasFailed: boolean): Promise<Work> {
  const digests = results.flatMap(({ manifest, acceptedDifferences }) =>
    acceptedDifferences?.length ? computeDifferenceDigest(manifest, acceptedDifferences) : [],
  );
  const autoscaler = results.find((result) => result.autoscaler)?.autoscaler;
  const repairs = compact(results.map(({ repair }) => repair));
  const updateWork = async (base: Work): Promise<Work> => {
    let next = digests.length ? appliedDigests.write(base, digests) : base;
    if (autoscaler || !hasFailed) next = setPathValue(next, ["metadata", "labels", AUTOSCALER_LABEL], autoscaler);
    if (repairs.length) next = recordRepair(next, repairs.join("; ").slice(0, 2000), context.now());
    return next === base ? base : context.kube.update(works, next);
  };
  // A rerun of the step finds nothing to repair, so after a conflict the repair would go uncounted, with no back-off.
  const updateCurrentWork = async (): Promise<Work | undefined> => {
    const current = await context.kube.get(works, work.metadata);
    return current && isSameGeneration(current, work) ? updateWork(current) : undefined;
  };
  return updateWork(work).catch(async (error) => {
    const canRetry = repairs.length > 0 && hasStatus(error, 409);
    const saved = canRetry && (await retryOnConflict(updateCurrentWork, { retries: 3, minTimeout: 0 }));
    if (!saved) throw error;
    return saved;
  });
}

/** An ordinary success is left for `reflect-status` to report, in one write with the member object's first status. */
async function reportConditions(
  context: Context,
  work: Work,
  failure: string | undefined,
  conflict: string | undefined,
): Promise<Work> {
  const applied = getCondition(work, "Applied");
  const previousConflict = getCondition(work, FIELD_CONFLICT)?.message;
  // A retry may find nothing to change on the member, so it is the end of a failure that triggers `reflect-status`.
  if (!failure && applied?.status !== "False" && !conflict && !previousConflict) return work;
  const now = context.now();
  // During a conflict `reflect-status` may never see the object in sync, so `Applied` is set here.
  const next = failure ? ({ status: "False", reason: "AppliedFailed", message: failure } as const) : APPLIED;
  const conditions = setConflictCondition(computeWorkConditions(work, next, now) ?? [], conflict, now);
  if (isSameJson(conditions, work.status?.conditions)) return work;
  const wasApplied = applied?.status === "True" && applied.observedGeneration === work.metadata.generation;
  const status = { ...(failure || wasApplied ? work : resetHealth(work)).status, conditions };
  await context.kube.updateStatus(works, work, status);
  if (failure) await context.recordWarning(work, "SyncFailed", failure);
  if (conflict && !previousConflict) await context.recordWarning(work, FIELD_CONFLICT, conflict);
  return { ...work, status };
}

/** The delay grows with the duration of the failure: a back-off that needs no counter. */
function computeRetryTime(work: Work, now: number): number {
  const failingSince = Date.parse(getCondition(work, "Applied")?.lastTransitionTime ?? "");
  return now + clamp((now - failingSince) / 2, 1000, MAX_RETRY_DELAY_MS);
}

/** Syncs each manifest of `work`, and records the results on it. For `readAt`, see `SyncRequest`. */
export async function applyWork(
  context: Context,
  cluster: Cluster,
  work: Work,
  readAt: number | undefined,
  followsDeletion = false,
): Promise<RequeueResult | undefined> {
  const [member, manifests] = await Promise.all([
    context.connectMember(cluster),
    readStampedManifests(context.kube, work),
  ]);
  const [results, rejections]: [ManifestResult[], string[]] = [[], []];
  for (const manifest of manifests) {
    try {
      results.push({ manifest, ...(await syncManifest({ context, member, work, manifest, readAt, followsDeletion })) });
    } catch (error) {
      if (error instanceof StaleWorkError) return { at: context.now() };
      const isNewWork = context.now() - Date.parse(work.metadata.creationTimestamp ?? "") < NAMESPACE_GRACE_MS;
      if (isNewWork && hasStatus(error, 404)) return { at: context.now() + 200 };
      const rejection = getRejectionMessage(error);
      if (rejection === undefined) throw error;
      rejections.push(`${describeRef(getRef(manifest))}: ${rejection}`);
    }
  }
  const failure = rejections.length
    ? `Failed to apply all manifests (${results.length}/${manifests.length}): ${rejections.join("; ")}`.slice(0, 2000)
    : undefined;
  const saved = await saveResults(context, work, results, failure !== undefined);
  const isDeferred = results.some((result) => result.isDeferred);
  const conflict = getFieldConflict(saved, isDeferred, context.now());
  const reported = await reportConditions(context, saved, failure, conflict?.message);
  const requeueTimes = compact([
    failure && computeRetryTime(reported, context.now()),
    conflict?.recheckAt,
    hasAutoscalerLabel(saved) && !hasAutoscalerLabel(work) && context.now() + AUTOSCALER_RECHECK_MS,
  ]);
  return requeueTimes.length ? { at: Math.min(...requeueTimes) } : undefined;
}
