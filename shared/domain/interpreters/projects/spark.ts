import { checkField } from "../parts/health.ts";
import type { WorkloadPodSpec } from "../parts/pod-spec.ts";
import { buildComponent, buildProgressRule, defineKind, parseCount } from "./define-kind.ts";
import { buildJvmPodSpec } from "./jvm-resources.ts";

interface RoleSpec extends WorkloadPodSpec {
  instances?: number;
  cores?: number;
  coreRequest?: string;
  memory?: string;
}

interface SparkSpec extends Pick<WorkloadPodSpec, "nodeSelector"> {
  driver?: RoleSpec;
  executor?: RoleSpec;
}

const STATE = "applicationState.state";

export const SPARK_KINDS = [
  defineKind<SparkSpec, object>({
    group: "sparkoperator.k8s.io",
    kind: "SparkApplication",
    getComponents: ({ spec }) =>
      (["driver", "executor"] as const).map((name) => {
        const role = { nodeSelector: spec?.nodeSelector, ...spec?.[name] };
        const podSpec = buildJvmPodSpec(role, role.coreRequest ?? role.cores, role.memory);
        return buildComponent(name, parseCount(role.instances, 1), podSpec);
      }),
    getProgress: buildProgressRule(STATE, ["RUNNING", "SUCCEEDING", "COMPLETED"]),
    getHealthCause: (live) =>
      checkField(live, STATE, {
        noneOf: ["FAILED", "SUBMISSION_FAILED"],
        messageField: "applicationState.errorMessage",
      }),
  }),
];
