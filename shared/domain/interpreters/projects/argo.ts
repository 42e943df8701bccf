import type { Counts } from "../parts/counts.ts";
import { checkField, checkGeneration, getStatusValue } from "../parts/health.ts";
import { countReplicas, scalableWorkloadRules } from "../parts/rollout.ts";
import { buildProgressRule, defineKind, POD_TEMPLATE, WHOLE_SPEC } from "./define-kind.ts";

const group = "argoproj.io";

export const ARGO_KINDS = [
  defineKind<unknown, Counts>({
    group,
    kind: "Rollout",
    replicasField: "replicas",
    podSpecs: [POD_TEMPLATE],
    summedFields: ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "HPAReplicas"],
    readinessFields: scalableWorkloadRules.readinessFields,
    hasStringGeneration: true,
    countPods: countReplicas,
    getProgress: buildProgressRule("phase", ["Progressing", "Paused", "Healthy"]),
    getHealthCause(live) {
      const cause = checkGeneration(live) ?? checkField(live, "phase", { oneOf: ["Healthy"], messageField: "message" });
      // A canary that awaits promotion has not failed, so it must not start a failover.
      return cause && getStatusValue(live.status, "phase") === "Paused" ? { ...cause, isUnknown: true } : cause;
    },
  }),
  defineKind({
    group,
    kind: "Workflow",
    replicasField: "parallelism",
    podSpecs: [WHOLE_SPEC],
    references: { ServiceAccount: ["executor.serviceAccountName"] },
    retainedFields: ["suspend"],
    dataFinalizers: ["workflows.argoproj.io/artifact-gc"],
    getProgress: buildProgressRule("phase", ["Running", "Succeeded"]),
    getHealthCause: (live) => checkField(live, "phase", { noneOf: ["Failed", "Error"], messageField: "message" }),
  }),
];
