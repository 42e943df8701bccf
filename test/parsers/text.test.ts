import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseJson, stringifyJson } from "../../shared/json/codec.ts";
import { buildCollectionPath, buildObjectPath } from "../../shared/kube/paths.ts";
import { parseDuration } from "../../shared/text/duration.ts";
import { sanitizeText } from "../../shared/text/sanitize.ts";
import { matchesPattern } from "../support/event-pattern.ts";

const assertOptions = { seed: 11, numRuns: 500 };

describe("durations", () => {
  it.each([
    ["1m30s", 90_000],
    ["0", 0],
    [".5h", 1_800_000],
    ["250ms", 250],
    ["", undefined],
    ["10", undefined],
    ["-1s", undefined],
    ["1d", undefined],
    ["1s ", undefined],
    ["1s".repeat(40), undefined],
  ])("reads %j as %s", (text, expectedMs) => expect(parseDuration(text)).toBe(expectedMs));

  it("sums hours, minutes and seconds", async () => {
    const property = fc.property(
      fc.nat(99),
      fc.nat(99),
      fc.nat(99),
      (h, m, s) => parseDuration(`${h}h${m}m${s}s`) === ((h * 60 + m) * 60 + s) * 1000,
    );
    await fc.assert(property, assertOptions);
  });

  it("accepts exactly Go's duration grammar", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."019.hmsn- ") });
    const grammar = /^(0|((\d+(\.\d*)?|\.\d+)(ns|ms|s|m|h))+)$/;
    await fc.assert(
      fc.property(text, (input) => (parseDuration(input) !== undefined) === grammar.test(input)),
      assertOptions,
    );
  });
});

describe("patterns", () => {
  const event = { source: "a", detail: { type: "added", parts: ["x", "y"], none: [] } };
  it.each([
    [{ source: ["a", "b"] }, true],
    [{ source: ["a"], detail: { type: ["deleted"] } }, false],
    [{ detail: { parts: ["y"] } }, true],
    [{ detail: { none: ["y"] } }, false],
    [{ absent: { type: ["added"] } }, false],
    [{ detail: { $or: [{ type: ["deleted"] }, { parts: ["x"] }] } }, true],
    [{ detail: { $or: [{ type: ["deleted"] }, { parts: ["z"] }] } }, false],
  ])("matching %j returns %s", (pattern, expected) => expect(matchesPattern(pattern, event)).toBe(expected));

  it("match the event that they are built from, and not one with another value", async () => {
    const property = fc.property(
      fc.array(fc.constantFrom("a", "b", "constructor"), { minLength: 1 }),
      fc.string(),
      (path, value) => {
        const buildNested = (leaf) => path.reduceRight((inner, key) => ({ [key]: inner }), leaf);
        return (
          matchesPattern(buildNested([value]), buildNested(value)) &&
          !matchesPattern(buildNested([value]), buildNested(`${value}!`))
        );
      },
    );
    await fc.assert(property, assertOptions);
  });
});

describe("the JSON codec", () => {
  it("round-trips any int64 and any string", async () => {
    const property = fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.string(), (integer, text) => {
      const json = `{"n":${integer},"list":[${integer},0.12345678901234566],"s":${JSON.stringify(`${text}:${integer},`)}}`;
      expect(stringifyJson(parseJson(json))).toBe(json);
    });
    await fc.assert(property, assertOptions);
  });
});

describe("untrusted text", () => {
  const secrets = { apiVersion: "v1", kind: "Secret", plural: "secrets", namespaced: true };

  it("is encoded as one URL path segment", () => {
    expect(buildObjectPath(secrets, { namespace: "a/b", name: "../x?y#z" })).toBe(
      "/api/v1/namespaces/a%2Fb/secrets/..%2Fx%3Fy%23z",
    );
    expect(() => buildObjectPath(secrets, { namespace: "a", name: ".." })).toThrow("not a valid name");
    expect(() => buildCollectionPath({ ...secrets, apiVersion: "v1/namespaces/other" })).toThrow("not an apiVersion");
  });

  it("has its terminal control characters escaped", () => {
    expect(sanitizeText("a\u001b[2J\nb\u202e")).toBe("a\\u001b[2J b\\u202e");
  });
});
