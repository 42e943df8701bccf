import type { Binding } from "../../api/binding.ts";
import { isPull } from "../../api/cluster.ts";
import { formatTimestamp } from "../../api/meta.ts";
import { getWorkCluster } from "../../api/names.ts";
import { type DeletionMark, deletionMarks, findDeletionMark, pastEvictions } from "../../api/records.ts";
import type { Work } from "../../api/work.ts";
import { setPathValue } from "../../json/tree.ts";
import { supersedeFinishedEvictions } from "../bindings/eviction-history.ts";
import { isScaledToZero } from "../bindings/replica-rule.ts";
import { isDeletingVolumeClaims } from "../bindings/retention.ts";
import { isDivided } from "../bindings/strategy.ts";
import { addAgentGuard, isRetained, type LeavingState, setLeavingState } from "../bindings/work-state.ts";
import { assignedReplicasRecord, getManifests, getRenderedReplicas, getTotalReplicas } from "../bindings/works.ts";
import { retryEarlierTerms } from "../eviction/evict.ts";
import type { Workload } from "../eviction/replacement.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../interpreters/operations.ts";
import type { DeletionDecision } from "./decision.ts";

function applyTaskOutcomes(binding: Binding, decisions: readonly DeletionDecision[], now: number): Binding {
  const tasks = binding.spec.gracefulEvictionTasks ?? [];
  const outcomes = new Map(decisions.map(({ cluster, task, taskOutcome }) => [cluster, task && taskOutcome]));
  if (tasks.every(({ fromCluster, creationTimestamp }) => creationTimestamp && !outcomes.get(fromCluster)))
    return binding;
  const remainingTasks = tasks
    .filter(({ fromCluster }) => !outcomes.get(fromCluster))
    .map((task) => ({ ...task, creationTimestamp: task.creationTimestamp ?? formatTimestamp(now) }));
  const history = supersedeFinishedEvictions(binding)?.map((eviction) =>
    outcomes.get(eviction.cluster) === "cancelled" ? { ...eviction, cancelled: true } : eviction,
  );
  const spec = { ...binding.spec, gracefulEvictionTasks: remainingTasks.length ? remainingTasks : undefined };
  return pastEvictions.write({ ...binding, spec }, history);
}

/** Adds `marks`, and removes the deletion marks of Works that are not in `works`. */
export function addDeletionMarks(binding: Binding, works: readonly Work[], marks: readonly DeletionMark[]): Binding {
  if (marks.length === 0) return binding;
  const existingMarks = works.flatMap((work) => findDeletionMark(binding, work) ?? []);
  return deletionMarks.write(binding, [
    ...existingMarks.filter(({ uid }) => !marks.some((mark) => mark.uid === uid)),
    ...marks,
  ]);
}

export function removeDeletionMark(binding: Binding, work: Work): Binding {
  const otherMarks = deletionMarks.read(binding)?.filter(({ uid }) => uid !== work.metadata.uid);
  return deletionMarks.write(binding, otherMarks?.length ? otherMarks : undefined);
}

/** Finishes or timestamps tasks and marks Works for deletion, in one update. The same instance if unchanged. */
export function buildBindingUpdate(workload: Workload, decisions: readonly DeletionDecision[], now: number): Binding {
  const { binding, works } = workload;
  const marks = decisions.flatMap(({ action, reason, work, task }): DeletionMark[] => {
    const uid = work?.metadata.uid;
    return action === "delete" && uid ? [{ uid, at: formatTimestamp(now), reason, cause: task?.reason }] : [];
  });
  const triggered = retryEarlierTerms(binding, now);
  return addDeletionMarks(applyTaskOutcomes(triggered, decisions, now), works, marks);
}

function selectLeavingState(
  interpreter: Interpreter,
  { spec }: Binding,
  decision: DeletionDecision | undefined,
): LeavingState | undefined {
  if (decision?.action === "retain") return decision.reason === "RetainedByMember" ? decision.reason : "Retained";
  // A workload that its cluster never received must not start there when the cluster recovers.
  if (decision?.reason === "AwaitingCluster" && interpreter.canRunPods(spec.resource)) return "Deferred";
  return decision?.action === "keep" && decision.isPending ? "Pending" : undefined;
}

/** Whether a divided workload is about to be retained on a cluster that a scale-down left with no assigned replicas. */
function isRemovedByScaleDown(binding: Binding, work: Work): boolean {
  const hasShrunk = isDivided(binding) && (assignedReplicasRecord.read(work)?.of ?? 0) > getTotalReplicas(binding);
  // The scale-down may have happened during a migration, which must delete no volume.
  return (
    hasShrunk &&
    !isRetained(work) &&
    !getManifests(work).some((manifest) => isDeletingVolumeClaims(manifest, "whenScaled"))
  );
}

/** Scaling to zero is the user's request. For a retained workload it stops the pods and deletes no data. */
function scaleWorkToZero(interpreter: Interpreter, work: Work): Work {
  const [manifest] = work.spec.workload?.manifests ?? [];
  const isRevisable = manifest && interpreter.getRuleOrigin(manifest, "ReviseReplica");
  if (!isRevisable || getRenderedReplicas(interpreter, work) === 0) return work;
  const revised = catchRuleError(() => interpreter.reviseReplicas(manifest, 0));
  if (revised instanceof RuleError) return work;
  const scaled = setPathValue(work, ["spec", "workload", "manifests", 0], revised);
  return assignedReplicasRecord.write(scaled, { replicas: 0, of: 0 });
}

/** The Works whose labels or spec must change to follow the decisions. */
export function buildWorkUpdates(workload: Workload, decisions: readonly DeletionDecision[]): Work[] {
  const { interpreter, binding, works } = workload;
  return works.flatMap((work) => {
    const decision = decisions.find((candidate) => candidate.work === work);
    if (decision?.action === "delete" || findDeletionMark(binding, work)) return [];
    let updated = setLeavingState(work, selectLeavingState(interpreter, binding, decision));
    if (decision?.action === "retain") {
      const member = workload.findCluster(getWorkCluster(work));
      if (member && isPull(member)) updated = addAgentGuard(updated);
      if (isScaledToZero(interpreter, binding) || isRemovedByScaleDown(binding, work))
        updated = scaleWorkToZero(interpreter, updated);
    }
    return updated === work ? [] : [updated];
  });
}
