import { expect, test } from "vitest";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { buildConditions } from "./bundled-cases.ts";
import { buildTypedObject, summarizeHealth } from "./health-summary.ts";

const POOL = "example.com/v1 Pool";
const NOT_OBSERVED = "Unhealthy: its controller has not observed generation 2";
const scalable = builtInInterpreter.withCustomRules({
  getScalePaths: () => ({ specReplicasPath: ["spec", "size"], statusReplicasPath: ["status", "pods", "count"] }),
});

test.each([
  [undefined, "Healthy"],
  [{ phase: "Failed" }, "Healthy"],
  [{ conditions: "none" }, "Healthy"],
  [buildConditions({ Ready: "True", Available: "False" }), "Healthy"],
  [buildConditions({ Ready: "True", Reconciling: "False", Stalled: "False" }), "Healthy"],
  [{ observedGeneration: 2 }, "Healthy"],
  [{ observedGeneration: "5f6d8c" }, "Healthy"],
  [{ observedGeneration: null }, "Healthy"],
  [buildConditions({ Ready: "Unknown" }), "Unhealthy: Ready is Unknown"],
  [buildConditions({ Ready: "False" }, { reason: "NoQuorum" }), "Unhealthy: Ready is False: NoQuorum"],
  [buildConditions({ Available: "False" }), "Unhealthy: Available is False"],
  [buildConditions({ Ready: "True", Stalled: "True" }), "Unhealthy: Stalled is True"],
  [buildConditions({ Ready: "True", Reconciling: "True" }), "Unhealthy: Reconciling is True"],
  [{ observedGeneration: -1 }, NOT_OBSERVED],
  [{ observedGeneration: "1", ...buildConditions({ Ready: "True" }) }, NOT_OBSERVED],
  [buildConditions({ Available: "True" }, { observedGeneration: 1 }), NOT_OBSERVED],
])("a kind with no rule and the status %j is %s", (status, expected) => {
  expect(summarizeHealth(builtInInterpreter, buildTypedObject(POOL, {}, status))).toBe(expected);
});

test.each([
  [3, undefined, "Unknown: its status is not reported"],
  [3, {}, "Unknown: its status is not reported"],
  [3, { pods: { count: 3 } }, "Healthy"],
  [3, { pods: { count: 0 } }, "Healthy, not serving"],
  [0, { pods: { count: 1 } }, "Healthy, not serving"],
])("a kind with a scale subresource, size %i and the status %j is %s", (size, status, expected) => {
  expect(summarizeHealth(scalable, buildTypedObject(POOL, { size }, status))).toBe(expected);
});

test("an object that is being deleted is Unknown", () => {
  const live = buildTypedObject(POOL, {}, buildConditions({ Ready: "True" }));
  live.metadata.deletionTimestamp = "2026-01-01T00:00:00Z";
  expect(builtInInterpreter.getHealth(live)).toBe("Unknown");
});

test("no health is inferred for a built-in kind", () => {
  const job = buildTypedObject("batch/v1 Job", {}, buildConditions({ Ready: "False" }));
  expect(summarizeHealth(builtInInterpreter, job)).toBe("Healthy");
});

test.each([
  [{ size: 6 }, { replicas: 6 }, { size: 2 }],
  [{ size: 0 }, { replicas: 0 }, { size: 2 }],
  [{}, undefined, {}],
])("the spec %j has the replicas %j, and is revised to %j", (spec, expectedReplicas, expectedSpec) => {
  const template = buildTypedObject(POOL, spec);
  expect(scalable.getReplicas(template)).toEqual(expectedReplicas);
  expect(scalable.reviseReplicas(template, 2).spec).toEqual(expectedSpec);
});

test("the targets' counts are summed, without a leaving cluster's or an invalid one", () => {
  const members = [4, 1, "many", 100].map((count, index) => ({
    clusterName: `c${index}`,
    status: { pods: { count, zone: `z${index}` } },
    isLeaving: count === 100,
  }));
  const template = buildTypedObject(POOL, { size: 6 });
  expect(scalable.aggregateStatus(template, members, 0).pods).toEqual({ count: 5, zone: "z0" });
  expect(builtInInterpreter.aggregateStatus(template, members, 0).pods.count).toBe(4);
});
