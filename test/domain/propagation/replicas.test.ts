import { expect, test } from "vitest";
import { getRef } from "../../../shared/api/meta.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { computeReplicaUpdate } from "../../../shared/domain/propagation/replicas.ts";
import { buildBinding } from "../../support/objects.ts";
import { buildTypedObject } from "../interpreters/health-summary.ts";

const CLONE_SET = "apps.kruise.io/v1alpha1 CloneSet";
const requests = { cpu: "1" };
const interpreter = builtInInterpreter.withCustomRules({
  getScalePaths: () => ({ specReplicasPath: ["spec", "replicas"] }),
});

test.each([
  [CLONE_SET, requests, { resourceRequest: requests }, "Divisible"],
  [CLONE_SET, undefined, undefined, "Divisible"],
  [CLONE_SET, requests, undefined, "Whole"],
  ["example.com/v1 Pool", undefined, undefined, "Whole"],
])(
  "an earlier %s with 0 replicas, the requests %j and the stored requirements %j is %s",
  (type, requests, replicaRequirements, expectedMode) => {
    const podSpec = { containers: [{ name: "web", resources: { requests } }] };
    const template = buildTypedObject(type, { replicas: 0, template: { spec: podSpec } });
    const spec = { resource: getRef(template), clusters: [{ name: "a" }], placement: {}, replicaRequirements };
    const { rule } = computeReplicaUpdate(interpreter, template, { ...buildBinding("web"), spec });
    expect(rule?.mode).toBe(expectedMode);
  },
);
