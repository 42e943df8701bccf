import { checkField, checkReady, checkReportedGeneration, getStatusValue } from "../parts/health.ts";
import { defineKind } from "./define-kind.ts";

export const KYVERNO_KINDS = ["Policy", "ClusterPolicy"].map((kind) =>
  defineKind({
    group: "kyverno.io",
    kind,
    getHealthCause: (live) =>
      getStatusValue(live.status, "ready") === undefined
        ? checkReady(live)
        : (checkField(live, "ready", { oneOf: [true] }) ?? checkReportedGeneration(live, "Ready")),
  }),
);
