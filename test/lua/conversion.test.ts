import * as fc from "fast-check";
import { expect, it } from "vitest";
import { parseJson, stringifyJson } from "../../shared/json/codec.ts";
import { freezeTree } from "../../shared/json/tree.ts";
import { buildPool } from "../support/pools.ts";
import { evaluateExpression, runRule } from "./run-rule.ts";

/** The `spec` after a Retain script, where each `spec` is JSON text. */
function runRetain(body: string, desiredSpec: string, observedSpec = "{}"): unknown {
  const [object, observed] = [desiredSpec, observedSpec].map((text) => buildPool(parseJson(text)));
  freezeTree([object, observed]);
  return runRule("Retain", `local spec = object.spec ${body} return object`, { object, observed }).spec;
}

it("returns any JSON that a script leaves alone unchanged", async () => {
  const property = fc.property(fc.json({ maxDepth: 4, stringUnit: "binary" }), (text) => {
    expect(runRetain("", `{"value":${text}}`)).toEqual({ value: parseJson(text) });
  });
  await fc.assert(property, { seed: 19, numRuns: 100 });
});

it.each([
  ["both empty types at one path", "", '{"a":[{"v":{}},{"v":[]},{}]}', '{"a":[{"v":{}},{"v":[]},{}]}'],
  ["keys with punctuation", "", '{"a|b":{},"@c":[],"d.e":{"1":[]}}', '{"a|b":{},"@c":[],"d.e":{"1":[]}}'],
  ["the key __proto__", "", '{"__proto__":{"a":1,"__proto__":null}}', '{"__proto__":{"a":1,"__proto__":null}}'],
  ["a new empty table", "spec.a = {} spec.b = { c = {} } spec.d = { {}, 1 }", '{"a":[1]}', '{"b":{},"d":[1]}'],
  ["a new empty table at an empty value's path", "spec.a, spec.b = {}, {}", '{"a":[],"b":{}}', '{"a":[],"b":{}}'],
  ["an empty value that is filled", "spec.a.x = 1 spec.b[1] = 2", '{"a":[],"b":{}}', '{"a":{"x":1},"b":[2]}'],
  ["a null that is set", "spec.a = 1", '{"a":null,"b":null}', '{"a":1,"b":null}'],
  ["a null in a list that is edited", "spec.a[2] = 4", '{"a":[1,null,3]}', '{"a":[1,null,4]}'],
  ["a null in a list that is resized", "spec.a[3] = 4", '{"a":[1,null,3]}', '{"a":[1,3,4]}'],
  ["a table that occurs twice", "spec.b = spec.a", '{"a":{"x":1}}', '{"a":{"x":1},"b":{"x":1}}'],
  [
    "two integers with one double",
    "",
    '{"a":[9007199254740993,9007199254740992]}',
    '{"a":[9007199254740993,9007199254740992]}',
  ],
])("converts %s", (_, body, spec, expected) => {
  expect(runRetain(body, spec)).toEqual(parseJson(expected));
});

it("keeps the empty values and exact integers that Retain copies from the member object", () => {
  const observedSpec = '{"a":{},"b":[],"id":9223372036854775807}';
  const spec = runRetain("for key, value in pairs(second.spec) do spec[key] = value end", "{}", observedSpec);
  expect(spec).toEqual(parseJson(observedSpec));
  expect(stringifyJson(spec)).toContain(":9223372036854775807");
});

it("shows a script a null as nil, and an integer above 2^53 as a number", () => {
  const spec = parseJson('{"a":null,"list":[1,null,3],"id":9007199254740993}');
  const expression = "{ object.spec.a == nil, #object.spec.list, object.spec.id > 2 ^ 52 }";
  expect(evaluateExpression(expression, spec)).toEqual([true, 2, true]);
});

it("drops the nulls and, in one pass, the empty tables of a status", () => {
  expect(evaluateExpression("object.spec", { a: { b: {} }, c: [], d: null })).toEqual({ a: {} });
});

it("does not take a new table for an argument's table that was garbage-collected", () => {
  const body = `spec.a = nil for i = 1, 5000 do local garbage = { i } end
    spec.list = {} for i = 1, 500 do spec.list[i] = { x = 1 } end`;
  expect(runRetain(body, '{"a":{"b":null}}')).toEqual({ list: Array(500).fill({ x: 1 }) });
});

it("iterates an argument in an order that is independent of its keys' order", () => {
  const entries = Array.from({ length: 40 }, (_, index) => [`key${index}`, index]);
  const body = "local keys = {} for key in pairs(object.spec) do keys[#keys + 1] = key end return { keys = keys }";
  const [first, second] = [entries, entries.toReversed()].map((list) =>
    runRule("InterpretStatus", body, { object: buildPool(Object.fromEntries(list)) }),
  );
  expect(first.keys).toHaveLength(40);
  expect(second).toEqual(first);
});

it.each([
  ["return { a = { 1, b = 2 } }", "table.a must have only string keys, or the keys 1 to n"],
  ["return { a = { [2] = 1 } }", "table.a must have only"],
  ["return { a = { 1, nil, 3 } }", "table.a must have only"],
  ["return { a = { [true] = 1 } }", "table.a must have only"],
  ["return { a = { 1, print } }", "table.a[2] is a function"],
  ["return { a = 0 / 0 }", "table.a is NaN"],
  ["return { a = -1 / 0 }", "table.a is -Infinity"],
  ["local t = {} t.t = t return t", "contains itself, or nests more than 200 levels"],
  [
    "local s = ('x'):rep(2 ^ 18) return { unpack({ s, s, s, s, s, s, s, s, s, s, s, s, s }) }",
    "more than 3 MiB of strings",
  ],
])("rejects the result of `%s`", (body, message) => {
  expect(() => runRule("InterpretStatus", body)).toThrow(message);
});

it("rejects an argument that nests too deeply", () => {
  const spec = JSON.parse(`${"[".repeat(5000)}${"]".repeat(5000)}`);
  expect(() => evaluateExpression("1", spec)).toThrow("an argument nests more than 200 levels");
});
