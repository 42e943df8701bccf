import { getPathValue } from "../../../json/tree.ts";
import { findValues } from "../parts/field-patterns.ts";
import { checkField } from "../parts/health.ts";
import { buildComponent, buildProgressRule, defineKind, parseCount } from "./define-kind.ts";

export const VOLCANO_KINDS = [
  defineKind({
    group: "batch.volcano.sh",
    kind: "Job",
    podSpecs: ["tasks.*.template.spec"],
    getComponents: ({ spec }) =>
      findValues(spec, ["tasks.*"]).map((task) =>
        buildComponent(
          getPathValue(task, ["name"]),
          parseCount(getPathValue(task, ["minAvailable"]), 1),
          getPathValue(task, ["template", "spec"]),
        ),
      ),
    summedFields: ["pending", "running", "succeeded", "failed", "terminating", "unknown", "taskStatusCount.*.phase.*"],
    getProgress: buildProgressRule("state.phase", ["Running", "Completing", "Completed"]),
    getHealthCause: (live) => checkField(live, "state.phase", { noneOf: ["Failed"], messageField: "state.message" }),
  }),
];
