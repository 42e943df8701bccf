import { pickCounts, sumCounts } from "../parts/counts.ts";
import { reflectGenerations } from "../parts/generation.ts";
import { checkCount } from "../parts/health.ts";
import type { KindRules } from "../parts/kind-rules.ts";

interface BudgetStatus {
  currentHealthy?: number;
  desiredHealthy?: number;
  disruptedPods?: Record<string, string>;
}

const COUNTS = { always: ["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"] };

export const podDisruptionBudget: KindRules<unknown, BudgetStatus> = {
  group: "policy",
  kind: "PodDisruptionBudget",
  observedGeneration: "required",
  reflectStatus: (live) =>
    live.status && {
      ...pickCounts(COUNTS, live.status),
      ...reflectGenerations(live),
      disruptedPods: live.status.disruptedPods,
    },
  readinessFields: ["currentHealthy", "disruptionsAllowed"],
  conditions: {},
  getHealthCause: ({ status }) =>
    checkCount(status?.currentHealthy, status?.desiredHealthy, "required pods are healthy"),
  aggregateStatus(_, members) {
    const disruptedPodEntries = members.flatMap(({ clusterName, status }) =>
      Object.entries(status?.disruptedPods ?? {}).map(([pod, time]) => [`${clusterName}/${pod}`, time]),
    );
    return {
      ...sumCounts(COUNTS, members),
      disruptedPods: disruptedPodEntries.length ? Object.fromEntries(disruptedPodEntries) : undefined,
    };
  },
};
