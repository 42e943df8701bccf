import * as z from "zod";
import { computeDigest } from "../../json/digest.ts";
import {
  CONTRACT_VERSION,
  inlineObjectSchema,
  type MinResourceVersions,
  minResourceVersionsSchema,
  type ProcessFields,
  RELISTED_AT,
  refSchema,
} from "./change.ts";

/** One step of one function for one object. Events become tasks; timers and fan-out are queued as tasks. */
export const taskSchema = z.object({
  version: z.literal(CONTRACT_VERSION),
  controlPlane: z.string(),
  /** The `secretVersion` of the triggering event. */
  secretVersion: z.string().optional(),
  step: z.string(),
  ref: refSchema,
  /** The step's argument. `parseTask` validates it with that step's schema. */
  payload: z.unknown().optional(),
  /** Distinguishes tasks that must not be merged. */
  mergeKey: z.string().optional(),
  /** When the triggering event was observed. Timers and fan-out inherit it, so that every task chain terminates. */
  observedAt: z.number(),
  /** The minimum resourceVersion of each cached kind. If absent, no existing cache is valid. */
  marks: minResourceVersionsSchema.optional(),
  /** The object as embedded in the event. It may be stale, which a conditional write detects. */
  object: inlineObjectSchema.optional(),
  /** The watched fields and change types of the triggering events. */
  hints: z.array(z.string()).optional(),
  /** The `continue` token of a fan-out's next page. */
  cursor: z.string().optional(),
  background: z.boolean().optional(),
  /** Whether it probably has nothing to do, as in a resync. Under `run` it starts last, and first on cached objects. */
  isSpeculative: z.boolean().optional(),
  /** Whether an earlier attempt has failed. A queued task has it once it is requeued as a new message. */
  isRetry: z.boolean().optional(),
  /** On AWS, whether it comes from a redelivered record, and was queued again before it could finish. */
  isReplay: z.boolean().optional(),
  /** On AWS, how many attempts have failed. It sets the delay of the next one. */
  failureCount: z.number().optional(),
  /** Epoch milliseconds. */
  notBefore: z.number().optional(),
});
export type Task = z.infer<typeof taskSchema> & ProcessFields;

/** Tasks with equal keys are equivalent, so those that are pending at the same time can be merged. */
export function getTaskKey({ controlPlane, step, ref, cursor, mergeKey, payload }: Task): string {
  const objectKey = `${ref.apiVersion}\n${ref.kind}\n${ref.namespace ?? ""}\n${ref.name}`;
  const key = `${controlPlane}\n${step}\n${objectKey}\n${cursor ?? mergeKey ?? ""}`;
  return payload === undefined ? key : `${key}\n${computeDigest(payload)}`;
}

/** Makes a repeated retry read the current state, so that retries stop once the task is obsolete. */
export function removeCachedState(task: Task): Task {
  return { ...task, object: undefined, marks: undefined, changedAt: undefined };
}

function compareVersions(first: string | undefined, second: string | undefined): number {
  return first && second && /^\d+$/.test(first + second) ? Math.sign(Number(BigInt(first) - BigInt(second))) : 0;
}

/**
 * Timestamps are not monotonic, and an etcd restore resets resourceVersions. An object is returned only if it is the
 * newest by both.
 */
function getNewestObject(earlier: Task, later: Task): Task["object"] {
  const isTie = earlier.observedAt === later.observedAt;
  if (earlier.object && later.object) {
    const versionOrder = compareVersions(
      later.object.metadata.resourceVersion,
      earlier.object.metadata.resourceVersion,
    );
    if (versionOrder >= 0) return later.object;
    return isTie ? earlier.object : undefined;
  }
  const { kind } = later.ref;
  return isTie || compareVersions(later.marks?.[kind], earlier.marks?.[kind]) < 0 ? undefined : later.object;
}

/** The higher resourceVersion of each kind. A kind without one is validated by `observedAt`, which is stricter. */
function mergeMinResourceVersions(earlier: Task, later: Task): MinResourceVersions | undefined {
  if (!earlier.marks || !later.marks) return undefined;
  // Versions from before and after a restore are not comparable.
  const relistOrder = compareVersions(later.marks[RELISTED_AT] ?? "0", earlier.marks[RELISTED_AT] ?? "0");
  if (relistOrder !== 0) return relistOrder > 0 ? later.marks : undefined;
  const merged: MinResourceVersions = {};
  for (const [kind, version] of Object.entries(later.marks)) {
    const otherVersion = earlier.marks[kind];
    if (otherVersion !== undefined) merged[kind] = compareVersions(otherVersion, version) > 0 ? otherVersion : version;
    else if (later.observedAt > earlier.observedAt) merged[kind] = version;
  }
  return merged;
}

/** One task that is equivalent to `first` and `second`, in either order of arrival. */
export function mergeTasks(first: Task, second: Task): Task {
  const [earlier, later] = second.observedAt >= first.observedAt ? [first, second] : [second, first];
  return {
    ...later,
    object: getNewestObject(earlier, later),
    marks: mergeMinResourceVersions(earlier, later),
    hints: [...new Set([...(first.hints ?? []), ...(second.hints ?? [])])],
    notBefore: Math.min(first.notBefore ?? 0, second.notBefore ?? 0) || undefined,
    background: first.background && second.background,
    isRetry: first.isRetry || second.isRetry,
    isReplay: first.isReplay || second.isReplay,
    isSpeculative: first.isSpeculative && second.isSpeculative,
    changedAt:
      first.changedAt === undefined || second.changedAt === undefined
        ? undefined
        : Math.max(first.changedAt, second.changedAt),
  };
}
