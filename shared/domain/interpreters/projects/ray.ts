import { sum } from "es-toolkit";
import type { KubeObject } from "../../../api/meta.ts";
import { getPathValue, setPathValue } from "../../../json/tree.ts";
import type { Counts } from "../parts/counts.ts";
import { findPaths } from "../parts/field-patterns.ts";
import { checkCondition, checkFailureCondition, checkField, getStatusValue } from "../parts/health.ts";
import type { Component } from "../parts/kind-rules.ts";
import {
  buildComponent,
  buildComponentReplicaRules,
  buildProgressRule,
  defineKind,
  parseCount,
} from "./define-kind.ts";

const group = "ray.io";
const WORKER_COUNTS = ["ready", "available", "desired", "min", "max"].map((count) => `${count}WorkerReplicas`);

/** `prefix` is the pattern of a cluster spec, with its final dot. */
const listPodPatterns = (prefix: string): string[] =>
  ["headGroupSpec", "workerGroupSpecs.*"].map((pattern) => `${prefix}${pattern}.template.spec`);

function listWorkerGroups(spec: unknown, prefix: string) {
  return findPaths(spec, `${prefix}workerGroupSpecs.*`).map((path) => ({
    path,
    replicas: parseCount(getPathValue(spec, [...path, "replicas"]), 0),
  }));
}

function listComponents({ spec }: KubeObject, prefix: string): Component[] {
  const heads = findPaths(spec, `${prefix}headGroupSpec`).map((path) => ({ path, replicas: 1 }));
  return [...heads, ...listWorkerGroups(spec, prefix)].map(({ path, replicas }) =>
    buildComponent(
      getPathValue(spec, [...path, "groupName"]) ?? "head",
      replicas,
      getPathValue(spec, [...path, "template", "spec"]),
    ),
  );
}

const SERVICE_CLUSTER = "rayClusterConfig.";

/** The head takes one replica. The worker groups keep their proportions, and the last takes the rounding difference. */
function reviseService(template: KubeObject, replicas: number): KubeObject {
  const workerGroups = listWorkerGroups(template.spec, SERVICE_CLUSTER);
  const totalWeight = sum(workerGroups.map((workerGroup) => workerGroup.replicas));
  const workerCount = Math.max(0, replicas - 1);
  let remainingCount = workerCount;
  return workerGroups.reduce((revised, { path, replicas: weight }, index) => {
    const quota = totalWeight ? (workerCount * weight) / totalWeight : workerCount / workerGroups.length;
    const count = index === workerGroups.length - 1 ? remainingCount : Math.min(remainingCount, Math.round(quota));
    remainingCount -= count;
    return count === weight ? revised : setPathValue(revised, ["spec", ...path, "replicas"], count);
  }, template);
}

const serviceReplicaRules = buildComponentReplicaRules((template) => listComponents(template, SERVICE_CLUSTER));

export const RAY_KINDS = [
  defineKind<unknown, Counts>({
    group,
    kind: "RayCluster",
    podSpecs: listPodPatterns(""),
    getComponents: (template) => listComponents(template, ""),
    dataFinalizers: ["ray.io/gcs-ft-redis-cleanup-finalizer"],
    summedFields: WORKER_COUNTS,
    readinessFields: ["readyWorkerReplicas", "availableWorkerReplicas"],
    countPods: (status) => ({
      available: Number(!checkCondition({ status }, "HeadPodReady")) + (status.readyWorkerReplicas ?? 0),
      outdated: 0,
    }),
    getHealthCause: (live) =>
      checkCondition(live, "HeadPodReady") ??
      checkCondition(live, "RayClusterProvisioned") ??
      // KubeRay's constant RayClusterReplicaFailure has the first value. Karmada reads the second.
      checkFailureCondition(live, "ReplicaFailure") ??
      checkFailureCondition(live, "RayClusterReplicaFailure"),
  }),
  defineKind({
    group,
    kind: "RayJob",
    podSpecs: [...listPodPatterns("rayClusterSpec."), "submitterPodTemplate.spec"],
    getComponents: (template) => listComponents(template, "rayClusterSpec."),
    summedFields: ["succeeded", "failed", ...WORKER_COUNTS.map((field) => `rayClusterStatus.${field}`)],
    getProgress: buildProgressRule("jobDeploymentStatus", ["Running", "Complete"]),
    getHealthCause: (live) =>
      getStatusValue(live.status, "jobDeploymentStatus") === "Complete"
        ? checkField(live, "jobStatus", { oneOf: ["SUCCEEDED"], messageField: "message" })
        : checkField(live, "jobDeploymentStatus", { oneOf: ["Running"], messageField: "message" }),
  }),
  defineKind({
    group,
    kind: "RayService",
    podSpecs: listPodPatterns(SERVICE_CLUSTER),
    ...serviceReplicaRules,
    // A count of 0 would mean scaled to zero, so a spec that omits the head still counts it.
    getReplicas: (template) => Math.max(1, serviceReplicaRules.getReplicas(template)),
    reviseReplicas: reviseService,
    summedFields: ["numServeEndpoints"],
    readinessFields: ["numServeEndpoints"],
    getHealthCause: (live) => checkCondition(live, "Ready"),
  }),
];
