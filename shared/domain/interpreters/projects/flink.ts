import { checkField, getStatusValue } from "../parts/health.ts";
import type { Component, TypedObject } from "../parts/kind-rules.ts";
import type { WorkloadPodSpec } from "../parts/pod-spec.ts";
import {
  buildComponent,
  buildComponentReplicaRules,
  buildProgressRule,
  defineKind,
  parseCount,
} from "./define-kind.ts";
import { buildJvmPodSpec } from "./jvm-resources.ts";

interface ManagerSpec {
  replicas?: number;
  resource?: { cpu?: number; memory?: string };
  podTemplate?: { spec?: WorkloadPodSpec };
}

interface FlinkSpec extends Pick<ManagerSpec, "podTemplate"> {
  jobManager?: ManagerSpec;
  taskManager?: ManagerSpec;
  job?: { parallelism?: number };
  flinkConfiguration?: Record<string, unknown>;
}

const JOB_STATE = "jobStatus.state";
const STARTED_STATES = ["RUNNING", "FINISHED"];
const getJobProgress = buildProgressRule(JOB_STATE, STARTED_STATES);

function listComponents({ spec = {} }: TypedObject<FlinkSpec, unknown>): Component[] {
  const buildManager = (name: string, manager: ManagerSpec | undefined, defaultCount: number): Component => {
    const podSpec = { ...spec.podTemplate?.spec, ...manager?.podTemplate?.spec };
    const { cpu, memory } = manager?.resource ?? {};
    return buildComponent(name, parseCount(manager?.replicas, defaultCount), buildJvmPodSpec(podSpec, cpu, memory));
  };
  const slotCount = Number(spec.flinkConfiguration?.["taskmanager.numberOfTaskSlots"]);
  const taskManagerCount = parseCount(Math.ceil(Number(spec.job?.parallelism) / slotCount), 1) || 1;
  return [
    buildManager("jobmanager", spec.jobManager, 1),
    buildManager("taskmanager", spec.taskManager, taskManagerCount),
  ];
}

export const FLINK_KINDS = [
  defineKind<FlinkSpec, object>({
    group: "flink.apache.org",
    kind: "FlinkDeployment",
    ...buildComponentReplicaRules(listComponents),
    getComponents: listComponents,
    summedFields: ["taskManager.replicas"],
    // A session cluster has no job.
    getProgress: (status) => (getStatusValue(status, JOB_STATE) ? getJobProgress(status) : 1),
    getHealthCause: (live) =>
      getStatusValue(live.status, JOB_STATE)
        ? checkField(live, JOB_STATE, { oneOf: STARTED_STATES, messageField: "error" })
        : (checkField(live, "jobManagerDeploymentStatus", { oneOf: ["READY"], messageField: "error" }) ??
          checkField(live, "lifecycleState", { oneOf: ["STABLE"], messageField: "error" })),
  }),
];
