import { type Counts, sumCounts } from "../parts/counts.ts";
import { checkCount, checkGeneration } from "../parts/health.ts";
import type { KindRules } from "../parts/kind-rules.ts";
import { POD_TEMPLATE_SPEC, reflectRollout } from "../parts/rollout.ts";
import { selectTargets } from "../parts/targets.ts";

export const DAEMON_SET_COUNTS = {
  always: ["currentNumberScheduled", "desiredNumberScheduled", "numberReady", "numberMisscheduled"],
  nonZero: ["updatedNumberScheduled", "numberAvailable", "numberUnavailable"],
};
const PROGRESS_FIELDS = ["currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"];

/** In a sum, one cluster's surplus would hide another's shortfall. */
function removeSurplus(status: Counts = {}): Counts {
  const { desiredNumberScheduled = 0 } = status;
  const clampedCounts = PROGRESS_FIELDS.map((field) => [field, Math.min(status[field] ?? 0, desiredNumberScheduled)]);
  return { ...status, ...Object.fromEntries(clampedCounts) };
}

export const daemonSet: KindRules<{ updateStrategy?: { type?: string } }, Counts> = {
  group: "apps",
  kind: "DaemonSet",
  podSpecPath: POD_TEMPLATE_SPEC,
  observedGeneration: "required",
  reflectStatus: (live) => reflectRollout(DAEMON_SET_COUNTS, live),
  aggregateStatus: (_, members) =>
    sumCounts(
      DAEMON_SET_COUNTS,
      selectTargets(members).map(({ status }) => ({ status: removeSurplus(status) })),
    ),
  conditions: {},
  readinessFields: ["numberReady", "numberAvailable"],
  countPods: ({ currentNumberScheduled = 0, updatedNumberScheduled = 0, numberAvailable = 0 }) => ({
    available: numberAvailable,
    outdated: Math.max(0, currentNumberScheduled - updatedNumberScheduled),
  }),
  getHealthCause(live) {
    const { desiredNumberScheduled, updatedNumberScheduled, numberAvailable } = live.status ?? {};
    const expectedUpdatedCount = live.spec?.updateStrategy?.type === "OnDelete" ? 0 : desiredNumberScheduled;
    return (
      checkGeneration(live) ??
      checkCount(numberAvailable, desiredNumberScheduled, "pods are available") ??
      checkCount(updatedNumberScheduled, expectedUpdatedCount, "pods are updated")
    );
  },
};
