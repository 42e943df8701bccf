import * as fc from "fast-check";
import stringify from "safe-stable-stringify";
import { describe, expect, it } from "vitest";
import { isSameJson } from "../../shared/json/digest.ts";

describe("isSameJson", () => {
  it.for([
    [{ a: 1, b: 2 }, { b: 2, a: 1 }, true],
    [{ a: undefined }, {}, true],
    [[undefined], [null], true],
    [{ a: null }, {}, false],
    [{}, [], false],
    [[1, 2], [2, 1], false],
    [JSON.parse('{"__proto__":{}}'), {}, false],
  ])("compares %j with %j: %s", ([first, second, expected]) => {
    expect([isSameJson(first, second), isSameJson(second, first)]).toEqual([expected, expected]);
  });

  it("agrees with a comparison of the canonical texts", async () => {
    // Few keys and values, so that many pairs are equal.
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(undefined, null, 0, "0"),
        fc.array(tie("value"), { maxLength: 1 }),
        fc.dictionary(fc.constantFrom("a", "constructor"), tie("value"), { maxKeys: 2 }),
      ),
    }));
    await fc.assert(
      fc.property(value, value, (first, second) => {
        expect(isSameJson(first, second)).toBe(stringify(first) === stringify(second));
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  it("compares values that nest deeper than the call stack", () => {
    const buildNested = (leaf) => JSON.parse(`${"[".repeat(50_000)}${leaf}${"]".repeat(50_000)}`);
    expect([1, 2].map((leaf) => isSameJson(buildNested(1), buildNested(leaf)))).toEqual([true, false]);
  });
});
