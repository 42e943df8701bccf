import { range } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { buildRequestBody, parseResponseBody } from "../../../shared/domain/interpreter-webhooks/messages.ts";
import { applyJsonPatch } from "../../../shared/domain/interpreter-webhooks/patch.ts";
import { createWebhookSources } from "../../../shared/domain/interpreter-webhooks/webhook.ts";
import { freezeTree } from "../../../shared/json/tree.ts";
import {
  buildPatchFields,
  buildWebhookConfiguration,
  buildWebhookResponse,
} from "../../support/interpreter-webhook.ts";
import { buildNamespacedObject } from "../../support/objects.ts";

const object = buildNamespacedObject("example.com/v1", "Widget", "a", { spec: { size: 3 } });
freezeTree(object);

describe("createWebhookSources", () => {
  it.each([
    [{}, true],
    [{ operations: ["Retain"] }, false],
    [{ apiGroups: [""] }, false],
    [{ apiVersions: ["v2"] }, false],
    [{ kinds: ["Gadget"] }, false],
    [{ operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], kinds: ["*"] }, true],
  ])("matches a rule with %j: %s", (changes, expected) => {
    const rule = {
      operations: ["InterpretHealth"],
      apiGroups: ["example.com"],
      apiVersions: ["v1"],
      kinds: ["Widget"],
    };
    const [source] = createWebhookSources(
      buildWebhookConfiguration("", [], { rules: [{ ...rule, ...changes }] }),
      vi.fn(),
    );
    expect(source.hasRule(object, "InterpretHealth")).toBe(expected);
  });

  it("defaults the timeout to 10 s", () => {
    const getOutcome = vi.fn(() => ({ result: true }));
    const [source] = createWebhookSources(buildWebhookConfiguration("Widget", ["*"]), getOutcome);
    source.runRule("InterpretHealth", { object });
    expect(getOutcome.mock.calls[0][0]).toMatchObject({ name: "rules/hook.example.com", timeoutMs: 10_000 });
  });

  it.each([
    [{ clientConfig: { url: "http://a.invalid" } }, "must be an https:// URL"],
    [{ clientConfig: { url: "https://user:password@a.invalid" } }, "must have no user"],
    [{ clientConfig: {} }, "exactly one of url and service"],
    [{ clientConfig: { service: { namespace: "a", name: "b", path: "@c.invalid" } } }, "must be an absolute path"],
    [{ interpreterContextVersions: ["v2"] }, "must include v1alpha1"],
    [{ timeoutSeconds: 31 }, "timeoutSeconds"],
  ])("keeps the rules of a webhook with %j, which fail without a call", (fields, expectedDetail) => {
    const [source] = createWebhookSources(buildWebhookConfiguration("Widget", ["*"], fields), vi.fn());
    expect(source.hasRule(object, "Retain")).toBe(true);
    expect(() => source.runRule("InterpretHealth", { object })).toThrow(
      expect.objectContaining({ reason: "Invalid", detail: expect.stringContaining(expectedDetail) }),
    );
  });
});

it.each([
  ["ReviseReplica", { replicas: 0 }, { replicas: 0 }],
  ["Retain", { observed: object }, { observedObject: object }],
  ["AggregateStatus", { statusItems: [{ clusterName: "a" }] }, { aggregatedStatus: [{ clusterName: "a" }] }],
])("builds the request of %s", (operation, args, expectedFields) => {
  const kind = { group: "example.com", version: "v1", kind: "Widget" };
  expect(buildRequestBody("1", operation, { object, ...args })).toEqual({
    apiVersion: "config.karmada.io/v1alpha1",
    kind: "ResourceInterpreterContext",
    request: { uid: "1", kind, namespace: "default", name: "a", operation, object, ...expectedFields },
  });
});

describe("parseResponseBody", () => {
  const parseFields = (operation, fields, args = { object }) =>
    parseResponseBody("1", operation, args, buildWebhookResponse("1", fields));
  const dependency = { apiVersion: "v1", kind: "Secret", namespace: "default", name: "key" };
  const requirements = { resourceRequest: { cpu: "1" } };

  it.each([
    ["InterpretReplica", { replicas: 0 }, { replicas: 0 }],
    [
      "InterpretReplica",
      { replicas: 2, replicaRequirements: requirements },
      { replicas: 2, replicaRequirements: requirements },
    ],
    ["InterpretComponent", {}, []],
    ["InterpretComponent", { components: [{ name: "a", replicas: 1 }] }, [{ name: "a", replicas: 1 }]],
    ["InterpretDependency", { dependencies: null }, []],
    ["InterpretDependency", { dependencies: [dependency] }, [dependency]],
    ["InterpretStatus", { rawStatus: { ready: 1 } }, { ready: 1 }],
    ["InterpretHealth", { healthy: false }, false],
    ["Retain", {}, object],
    [
      "ReviseReplica",
      buildPatchFields([{ op: "replace", path: "/spec/size", value: 1 }]),
      { ...object, spec: { size: 1 } },
    ],
    ["AggregateStatus", buildPatchFields([{ op: "add", path: "/status", value: { note: "é" } }]), { note: "é" }],
  ])("returns the result of %s for %j", (operation, fields, expected) => {
    expect(parseFields(operation, fields)).toEqual(expected);
  });

  it.each([
    ["InterpretReplica", {}, "response.replicas is missing"],
    ["InterpretReplica", { replicas: -1 }, "replicas"],
    ["InterpretStatus", { rawStatus: null }, "response.rawStatus is missing"],
    ["InterpretHealth", {}, "response.healthy is missing"],
    ["InterpretHealth", { healthy: "true" }, "boolean"],
    ["InterpretHealth", { healthy: true, uid: "2" }, "response.uid differs"],
    ["InterpretHealth", { healthy: true, successful: undefined }, "response.successful"],
    ["InterpretHealth", { successful: false, status: { code: 500, message: "no spec" } }, "with code 500: no spec"],
    ["InterpretHealth", { uid: "", successful: false, status: { message: "truncated body" } }, "false: truncated body"],
    ["Retain", buildPatchFields([{ op: "replace", path: "/spec" }]), "response.patch[0] must have"],
    ["Retain", { patchType: "JSONPatch", patch: btoa("[") }, "response.patch is not a JSON Patch"],
    ["Retain", { patchType: "JSONPatch" }, "must be set together"],
    ["Retain", { ...buildPatchFields([]), patchType: "MergePatch" }, "response.patchType"],
    ["Retain", buildPatchFields({}), "not a JSON Patch"],
    ["Retain", buildPatchFields([{ op: "replace", path: "/metadata/name", value: "b" }]), "name"],
  ])("rejects a response of %s with %j", (operation, fields, expectedMessage) => {
    expect(() => parseFields(operation, fields)).toThrow(expectedMessage);
  });

  it("accepts a body with no apiVersion and kind, and rejects one with another kind", () => {
    const { response } = buildWebhookResponse("1", { healthy: true });
    const parseBody = (body: object) => parseResponseBody("1", "InterpretHealth", { object }, body);
    expect(parseBody({ response })).toBe(true);
    expect(() => parseBody({ kind: "AdmissionReview", response })).toThrow("kind: ");
  });

  it("omits an invalid map key from an error about a Secret", () => {
    const args = { object: buildNamespacedObject("v1", "Secret", "a") };
    const fields = buildPatchFields([{ op: "add", path: "/metadata/labels", value: { password: 1 } }]);
    expect(() => parseFields("Retain", fields, args)).toThrow("invalid result.metadata.labels: expected string");
  });

  it("omits the webhook's message about a Secret", () => {
    const args = { object: buildNamespacedObject("v1", "Secret", "a") };
    const fields = { successful: false, status: { code: 400, message: "password" } };
    expect(() => parseFields("Retain", fields, args)).toThrow(/^response.successful is false, with code 400$/);
  });
});

describe("applyJsonPatch", () => {
  const document = { a: { b: [1, 2] } };
  freezeTree(document);
  const applyOperations = (operations: object[]) => applyJsonPatch(document, JSON.stringify(operations));

  it.each([
    [[{ op: "move", from: "/a/b/0", path: "/a/b/-" }], { a: { b: [2, 1] } }],
    [[{ op: "test", path: "/a/b", value: [1, 2] }], document],
    [[{ op: "replace", path: "/a", value: null }], { a: null }],
    [
      [
        { op: "copy", from: "/a", path: "/c" },
        { op: "remove", path: "/c/b/0" },
      ],
      { ...document, c: { b: [2] } },
    ],
  ])("applies %j", (operations, expected) => {
    expect(applyOperations(operations)).toEqual(expected);
  });

  it.each([
    [[{ op: "test", path: "/a", value: 1 }], "patch[0] (test) cannot be applied: the values differ"],
    [[{ op: "remove", path: "/c" }], "the path does not exist"],
    [
      range(64).map((index) => ({ op: "copy", from: "/a", path: `/a/${"k".repeat(10_000)}${index}` })),
      "the patch exceeds the processing limit",
    ],
  ])("rejects case %#", (operations, expectedMessage) => {
    expect(() => applyOperations(operations)).toThrow(expectedMessage);
  });
});
