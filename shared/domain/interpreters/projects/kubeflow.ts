import { getPathValue } from "../../../json/tree.ts";
import { getStoredConditions } from "../parts/conditions.ts";
import { findPaths } from "../parts/field-patterns.ts";
import {
  buildNotReportedCause,
  checkCondition,
  checkFailureCondition,
  checkField,
  getStatusValue,
} from "../parts/health.ts";
import type { HealthCause, KindRules } from "../parts/kind-rules.ts";
import { buildComponent, defineKind, POD_TEMPLATE, parseCount } from "./define-kind.ts";

const group = "kubeflow.org";

/** `rolesField` is the field of `spec` that has a replica count and a pod template for each role. */
function defineTrainingJob(kind: string, rolesField: string): KindRules {
  return defineKind({
    group,
    kind,
    podSpecs: [`${rolesField}.*.template.spec`],
    getComponents: ({ spec }) =>
      findPaths(spec, `${rolesField}.*`).map((path) =>
        buildComponent(
          String(path.at(-1)).toLowerCase(),
          parseCount(getPathValue(spec, [...path, "replicas"]), 1),
          getPathValue(spec, [...path, "template", "spec"]),
        ),
      ),
    summedFields: ["active", "succeeded", "failed"].map((field) => `replicaStatuses.*.${field}`),
    getProgress: (status) => ["Running", "Succeeded"].findLastIndex((type) => !checkCondition({ status }, type)) + 1,
    getHealthCause: (live) =>
      getStoredConditions(live.status).length
        ? checkFailureCondition(live, "Failed")
        : buildNotReportedCause("status.conditions"),
  });
}

function checkContainerState(live: { status?: unknown }): HealthCause | undefined {
  const getState = (field: string): unknown => getStatusValue(live.status, `containerState.${field}`);
  const checkState = (state: string, field: string, oneOf: unknown[]): HealthCause | undefined =>
    checkField(live, `containerState.${state}.${field}`, { oneOf, messageField: `containerState.${state}.message` });
  if (getState("running")) return undefined;
  if (getState("waiting")) return checkState("waiting", "reason", []);
  if (!getState("terminated")) return buildNotReportedCause("containerState");
  return (
    (getState("terminated.reason") ? checkState("terminated", "reason", ["Completed"]) : undefined) ??
    checkState("terminated", "exitCode", [0])
  );
}

export const KUBEFLOW_KINDS = [
  defineTrainingJob("PyTorchJob", "pytorchReplicaSpecs"),
  defineTrainingJob("TFJob", "tfReplicaSpecs"),
  defineTrainingJob("MPIJob", "mpiReplicaSpecs"),
  defineKind({
    group,
    kind: "Notebook",
    getReplicas: () => 1,
    podSpecs: [POD_TEMPLATE],
    summedFields: ["readyReplicas"],
    readinessFields: ["readyReplicas"],
    getProgress: (status) => Number(!checkContainerState({ status })),
    getHealthCause: checkContainerState,
  }),
];
