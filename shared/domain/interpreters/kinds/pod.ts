import type { KubeObject } from "../../../api/meta.ts";
import { copyPathValues, setPathValue } from "../../../json/tree.ts";
import { type ContainerStatus, mergeContainerStatuses } from "../parts/container-statuses.ts";
import { reflectOptionalGenerations } from "../parts/generation.ts";
import { checkCondition, checkFailureCondition, checkField } from "../parts/health.ts";
import type { HealthCause, KindRules, TypedObject } from "../parts/kind-rules.ts";
import { type PhaseStatus, selectPhase } from "../parts/phases.ts";
import type { WorkloadPodSpec } from "../parts/pod-spec.ts";

type StatusList = "containerStatuses" | "initContainerStatuses";

interface PodStatus extends PhaseStatus, Partial<Record<StatusList, ContainerStatus[]>> {
  conditions?: { type: string; status: string }[];
  reason?: string;
  message?: string;
  podIP?: string;
  podIPs?: object[];
}

type Pod = TypedObject<WorkloadPodSpec, PodStatus>;

const RETAINED_PATHS = ["nodeName", "serviceAccountName", "volumes"].map((field) => ["spec", field]);

const hasFinishedPhase = ({ phase }: PodStatus = {}): boolean => phase === "Succeeded" || phase === "Failed";

function retainVolumeMounts(desired: Pod, live: Pod, listField: "containers" | "initContainers"): KubeObject {
  const liveByName = new Map(live.spec?.[listField]?.map((container) => [container.name, container]));
  const containers = desired.spec?.[listField]?.map((container) => {
    const liveContainer = liveByName.get(container.name);
    return liveContainer ? setPathValue(container, ["volumeMounts"], liveContainer.volumeMounts) : container;
  });
  return setPathValue(desired, ["spec", listField], containers);
}

function checkPod(live: Pod): HealthCause | undefined {
  const { phase, initContainerStatuses = [], containerStatuses = [] } = live.status ?? {};
  if (phase === "Succeeded") return undefined;
  const cause =
    checkField(live, "phase", { oneOf: ["Running"], messageField: "message" }) ?? checkCondition(live, "Ready");
  if (!cause) return undefined;
  const container = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting?.reason);
  const details = container
    ? `container ${container.name} is waiting: ${container.state?.waiting?.reason}`
    : checkFailureCondition(live, "PodScheduled", "False")?.message;
  return details ? { ...cause, message: `${cause.message}; ${details}` } : cause;
}

export const pod: KindRules<WorkloadPodSpec, PodStatus> = {
  group: "",
  kind: "Pod",
  podSpecPath: ["spec"],
  getReplicas: () => 1,
  retainFields: (desired, live) =>
    retainVolumeMounts(
      retainVolumeMounts(copyPathValues(desired, live, RETAINED_PATHS), live, "containers"),
      live,
      "initContainers",
    ),
  getHealthCause: checkPod,
  conditions: { trueOnAny: ["DisruptionTarget", "PodResizePending", "PodResizeInProgress"] },
  isFinished: hasFinishedPhase,
  observedGeneration: "optional",
  reflectStatus: (live) => live.status && { ...live.status, ...reflectOptionalGenerations(live) },
  aggregateStatus(template, members) {
    if (!members.length) return undefined;
    // A finished template keeps its `phase`, which prevents it from being started again.
    const phase = hasFinishedPhase(template.status)
      ? template.status?.phase
      : selectPhase(["Failed", "Pending", "Running", "Succeeded"], members);
    const { reason, message, podIP, podIPs } = members.find(({ status }) => status?.phase === phase)?.status ?? {};
    const mergeList = (listField: StatusList): object[] | undefined =>
      mergeContainerStatuses(
        members.map(({ status }) => status?.[listField]),
        template.status?.[listField],
        template.spec?.restartPolicy,
      );
    return {
      phase,
      reason,
      message,
      podIP,
      podIPs,
      containerStatuses: mergeList("containerStatuses"),
      initContainerStatuses: mergeList("initContainerStatuses"),
    };
  },
};
