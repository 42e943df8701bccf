import { expect, test } from "vitest";
import { builtInInterpreter as interpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { getWorkHealthCause } from "../../../shared/domain/status/health-cause.ts";
import { setPathValue } from "../../../shared/json/tree.ts";
import { buildConditions } from "./bundled-cases.ts";
import { buildReflectedWork, buildTypedObject, summarizeHealth } from "./health-summary.ts";

const DEPLOYMENT = "apps/v1 Deployment";
const rolledOut = { observedGeneration: 2, replicas: 3, updatedReplicas: 3, availableReplicas: 3 };
const three = { replicas: 3 };
const buildRolloutWork = (changes = {}) =>
  buildReflectedWork(interpreter, buildTypedObject(DEPLOYMENT, three, { ...rolledOut, ...changes }));

test.each([
  [DEPLOYMENT, three, { ...rolledOut, observedGeneration: 1 }, "its controller has not observed generation 2"],
  [DEPLOYMENT, three, { ...rolledOut, availableReplicas: 2 }, "2 of 3 replicas are available"],
  [DEPLOYMENT, three, { ...rolledOut, updatedReplicas: 1 }, "1 of 3 replicas are updated"],
  [DEPLOYMENT, three, { ...rolledOut, replicas: 4 }, "1 of 4 pods are outdated"],
  [DEPLOYMENT, three, {}, "0 of 3 replicas are available"],
  [
    DEPLOYMENT,
    three,
    { observedGeneration: 2, ...buildConditions({ ReplicaFailure: "True" }, { message: "exceeded quota" }) },
    "0 of 3 replicas are available; ReplicaFailure is True: exceeded quota",
  ],
  [
    "apps/v1 StatefulSet",
    { ...three, updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...rolledOut, updatedReplicas: 1 },
    "1 of 2 replicas are updated",
  ],
  ["apps/v1 ReplicaSet", three, { ...rolledOut, availableReplicas: 1 }, "1 of 3 replicas are available"],
  ["apps/v1 DaemonSet", {}, { observedGeneration: 2, desiredNumberScheduled: 2 }, "0 of 2 pods are available"],
  ["policy/v1 PodDisruptionBudget", {}, { currentHealthy: 1, desiredHealthy: 2 }, "1 of 2 required pods are healthy"],
  ["v1 PersistentVolumeClaim", {}, { phase: "Pending" }, "phase is Pending"],
  ["v1 Service", { type: "LoadBalancer" }, {}, "its load balancer's address is not reported"],
  [
    "v1 Pod",
    {},
    { phase: "Pending", containerStatuses: [{ name: "app", state: { waiting: { reason: "ImagePullBackOff" } } }] },
    "phase is Pending; container app is waiting: ImagePullBackOff",
  ],
  [
    "v1 Pod",
    {},
    { phase: "Pending", ...buildConditions({ PodScheduled: "False" }, { reason: "Unschedulable" }) },
    "phase is Pending; PodScheduled is False: Unschedulable",
  ],
])("%s with the spec %j and the status %j is Unhealthy, since %s", (type, spec, status, expected) => {
  expect(summarizeHealth(interpreter, buildTypedObject(type, spec, status))).toBe(`Unhealthy: ${expected}`);
});

test("the expected count is the member's, which an autoscaler may have changed", () => {
  const replicasPath = ["spec", "workload", "manifests", 0, "spec", "replicas"];
  const work = setPathValue(buildRolloutWork({ availableReplicas: 2 }), replicasPath, 1);
  expect(getWorkHealthCause(interpreter, work).message).toBe("2 of 3 replicas are available");
});

const HEALTH_PATH = ["status", "manifestStatuses", 0, "health"];

test.each([
  ["is not applied", ["status", "conditions"], [{ type: "Applied", status: "False" }], "NotApplied"],
  ["has no status of its member object", ["status", "manifestStatuses"], undefined, "NotReported"],
  ["is Unknown with a healthy status", HEALTH_PATH, "Unknown", "Unverified"],
  ["is Unhealthy with a healthy status", HEALTH_PATH, "Unhealthy", "RuleResult"],
])("a Work that %s", (_, path, value, expected) => {
  expect(getWorkHealthCause(interpreter, setPathValue(buildRolloutWork(), path, value)).reason).toBe(expected);
});

test("a custom rule's result is not explained by the rule that it replaces, and the custom rule is not run", () => {
  const source = {
    origin: { type: "customization", name: "web" },
    hasRule: (_, operation) => operation === "InterpretHealth",
    runRule: () => expect.unreachable(),
  };
  const customized = interpreter.withCustomRules({ customizations: [source] });
  expect(getWorkHealthCause(customized, buildRolloutWork({ availableReplicas: 2 })).reason).toBe("RuleResult");
});

test("a member's text is redacted, truncated and printed on one line", () => {
  const message = `GET https://admin:hunter2@git.example.com\n\u001b[2Jfailed ${"x".repeat(5000)}`;
  const live = buildTypedObject("example.com/v1 Pool", {}, buildConditions({ Ready: "False" }, { message }));
  const cause = getWorkHealthCause(interpreter, buildReflectedWork(interpreter, live));
  expect(cause.message).toMatch(/^Ready is False: GET https:\/\/\[redacted]@git\.example\.com \\u001b\[2Jfailed x+…$/);
  expect(cause.message).toHaveLength(300);
});
