import { expect, it } from "vitest";
import { checkScripts, createScriptSource } from "../../shared/lua/script-source.ts";
import { buildNamespacedObject } from "../support/objects.ts";
import { buildCustomization, buildPool } from "../support/pools.ts";
import { runRule } from "./run-rule.ts";

const SECRET = "apiVersion = 'v1', kind = 'Secret'";

it.each([
  ["InterpretReplica", "return 2.9", { replicas: 2 }],
  ["InterpretReplica", "return -0.5, nil", { replicas: 0 }],
  [
    "InterpretReplica",
    `return 1, { other = 1, ResourceRequest = { cpu = 0.5, memory = "1024Mi" }, priorityClassName = "",
      nodeClaim = { nodeSelector = {}, tolerations = { { key = "gpu", other = 1 } } } }`,
    {
      replicas: 1,
      replicaRequirements: {
        resourceRequest: { cpu: "500m", memory: "1Gi" },
        nodeClaim: { tolerations: [{ key: "gpu" }] },
      },
    },
  ],
  ["InterpretComponent", "return nil", []],
  ["InterpretComponent", "return { { name = 'head', other = 1 } }", [{ name: "head", replicas: 0 }]],
  ["InterpretStatus", "return {}", {}],
  ["AggregateStatus", "object.status = {} return object", undefined],
  ["AggregateStatus", "object.status = { type = type(second) } return object", { type: "nil" }],
  ["InterpretHealth", "return false, print", false],
  ["InterpretDependency", "return {}", []],
  [
    "InterpretDependency",
    `return { { ${SECRET}, name = "a:b", other = 1 } }`,
    [{ apiVersion: "v1", kind: "Secret", name: "a:b" }],
  ],
])("%s accepts `%s`", (operation, body, expected) => {
  expect(runRule(operation, body)).toEqual(expected);
});

it.each([
  ["InterpretReplica", "return '1'", "result.replicas: expected number"],
  ["InterpretReplica", "return -1", "result.replicas"],
  ["InterpretReplica", "return 2 ^ 31", "result.replicas"],
  ["InterpretReplica", "return 1, true", "result.replicaRequirements: expected object"],
  [
    "InterpretReplica",
    "return 1, { resourceRequest = { cpu = '1 core' } }",
    "resourceRequest.cpu: expected a quantity",
  ],
  ["InterpretReplica", "return 1, { resourceRequest = { cpu = -1 } }", "resourceRequest.cpu: expected a quantity"],
  ["InterpretComponent", "return { { replicas = 1 } }", "result[0].name"],
  ["ReviseReplica", "", "result: expected object"],
  ["ReviseReplica", "return {}", "result.apiVersion: a rule may not change it"],
  ["ReviseReplica", "object.kind = 'Secret' return object", "result.kind: a rule may not change it"],
  ["Retain", "object.metadata.name = 'other' return object", "result.metadata.name"],
  ["Retain", "object.metadata.namespace = nil return object", "result.metadata.namespace"],
  ["Retain", "object.metadata.labels = { a = 1 } return object", "result.metadata.labels.a"],
  ["InterpretStatus", "return { 1 }", "result: expected an object"],
  ["AggregateStatus", "return { ready = 1 }", "result.kind"],
  ["AggregateStatus", "object.metadata.name = 'other' return object", "result.metadata.name"],
  ["InterpretHealth", "return 1", "result: expected boolean"],
  ["InterpretDependency", "return nil", "result: expected array, received nil"],
  ["InterpretDependency", `return { { ${SECRET}, name = "" } }`, "result[0]: expected a name or a labelSelector"],
  ["InterpretDependency", `return { { ${SECRET}, name = "a/b" } }`, "result[0].name"],
  ["InterpretDependency", "return { { kind = 'Secret', name = 'a' } }", "result[0].apiVersion"],
])("%s rejects `%s`", (operation, body, detail) => {
  const expected = { name: "RuleError", reason: "Failed", operation, detail: expect.stringContaining(detail) };
  expect(() => runRule(operation, body)).toThrow(expect.objectContaining(expected));
});

it("omits a status item's false `applied`", () => {
  const statusItems = [{ clusterName: "a", applied: false, status: { ready: 0 } }];
  const status = runRule("AggregateStatus", "object.status = second[1] return object", { statusItems });
  expect(status).toEqual({ clusterName: "a", status: { ready: 0 } });
});

it("has a rule only for its exact target and its scripts that are not empty", () => {
  const source = createScriptSource(buildCustomization({ retention: "x", replicaRevision: "" }));
  expect(source.hasRule(buildPool(), "Retain")).toBe(true);
  expect(source.hasRule(buildPool(), "ReviseReplica")).toBe(false);
  expect(source.hasRule({ apiVersion: "example.com/v2", kind: "Pool" }, "Retain")).toBe(false);
});

it("reports each script that cannot load, and calls none", () => {
  const customization = buildCustomization({
    retention: "function Retain() error('called') end",
    replicaResource: "\nfunction GetReplicas(",
    replicaRevision: "local function ReviseReplica() end",
    statusReflection: "\x1bLuaQ",
    healthInterpretation: "require('json')",
  });
  expect(checkScripts(customization)).toMatchObject([
    { reason: "Invalid", operation: "InterpretReplica", detail: expect.stringMatching(/^script:2: /) },
    { reason: "Invalid", operation: "ReviseReplica", detail: expect.stringContaining("global function ReviseReplica") },
    { reason: "Invalid", operation: "InterpretStatus", detail: expect.stringContaining("unexpected symbol") },
    { reason: "Invalid", operation: "InterpretHealth", detail: "script:1: module 'json' is not available" },
  ]);
});

it("bounds an error's text, and puts it on one line", () => {
  const expected = { detail: expect.stringMatching(/^script:1: (a )+a? ?$/) };
  expect(() => runRule("InterpretHealth", "error(('a\\n'):rep(5000))")).toThrow(expect.objectContaining(expected));
  expect(() => runRule("InterpretHealth", "error(('a'):rep(5000))")).toThrow(/^.{500,600}$/);
});

it("withholds the error of a script for Secrets", () => {
  const scripts = { healthInterpretation: "function InterpretHealth(secret) error(secret.data.key) end" };
  const source = createScriptSource(buildCustomization(scripts, { apiVersion: "v1", kind: "Secret" }));
  const object = buildNamespacedObject("v1", "Secret", "login", { data: { key: "cGFzc3dvcmQ=" } });
  expect(() => source.runRule("InterpretHealth", { object })).toThrow(/failed: [a-z ,]+ may quote the Secret$/);
});
