import type { Binding } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { RECLAIM_POLICY, RULES_REVISION, UNINTERPRETED } from "../../shared/api/keys.ts";
import { jobProgress } from "../../shared/domain/bindings/job-progress.ts";
import { hasOpenMigration } from "../../shared/domain/bindings/migration-state.ts";
import { RENDERED_CONDITION } from "../../shared/domain/rendering/render-condition.ts";
import { defineField } from "../../shared/runtime/watch.ts";
import { hasTargets } from "../../shared/runtime/watches/bindings.ts";

/** A new binding that is scheduled successfully gets its first status when its Works report theirs. */
function hasNothingToReport(binding: Binding): boolean {
  const isScheduled =
    hasTargets(binding) && getCondition(binding, "Scheduled")?.status === "True" && !hasOpenMigration(binding);
  return (
    (!binding.status || isScheduled) &&
    !getCondition(binding, "FullyApplied") &&
    !getCondition(binding, RENDERED_CONDITION)
  );
}

/** What the reported status depends on, besides Works. */
export const reportedField = defineField(
  "reported",
  (binding: Binding) => [
    binding.metadata.generation,
    binding.status?.schedulerObservedGeneration,
    getCondition(binding, "Scheduled"),
    getCondition(binding, RENDERED_CONDITION)?.status,
    binding.metadata.annotations?.[UNINTERPRETED],
    binding.metadata.annotations?.[RULES_REVISION],
    binding.metadata.annotations?.[RECLAIM_POLICY],
  ],
  { isMuted: hasNothingToReport },
);

export const jobProgressField = defineField(
  "jobProgress",
  (binding: Binding) => binding.metadata.annotations?.[jobProgress.key],
);
