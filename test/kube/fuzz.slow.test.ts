import { sum } from "es-toolkit";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { measureJson, parseJson, stringifyJson } from "../../shared/json/codec.ts";
import { LineSplitter } from "../../shared/kube/transport/line-splitter.ts";
import { assertLinearTime } from "../support/linear-time.ts";

const FUZZ_OPTIONS = { seed: 14, numRuns: 500 };

function tryCall<T>(run: () => T): T | "threw" {
  try {
    return run();
  } catch {
    return "threw";
  }
}

describe("the watch line splitter", () => {
  function splitInChunks(bytes: Buffer, chunkSizes: number[], maxLineBytes = 2 ** 30): string[] {
    const splitter = new LineSplitter(maxLineBytes);
    const lines: string[][] = [];
    for (let start = 0, index = 0; start < bytes.length; index++) {
      const end = start + chunkSizes[index % chunkSizes.length];
      lines.push(splitter.push(bytes.subarray(start, end)));
      start = end;
    }
    return lines.flat();
  }

  it("yields the complete lines, wherever the chunks end", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."a\n\r{é€😀"), size: "medium" });
    const chunkSizes = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });
    const property = fc.property(text, chunkSizes, (input, sizes) => {
      expect(splitInChunks(Buffer.from(input), sizes)).toEqual(input.split("\n").slice(0, -1).filter(Boolean));
    });
    await fc.assert(property, FUZZ_OPTIONS);
  });

  it("throws exactly when a line exceeds the limit, terminated or not", async () => {
    const lengths = fc.array(fc.integer({ min: 990, max: 1003 }), { minLength: 1, maxLength: 4 });
    const property = fc.property(lengths, fc.integer({ min: 200, max: 5000 }), (lineLengths, chunkSize) => {
      const bytes = Buffer.from(lineLengths.map((length) => "a".repeat(length)).join("\n"));
      return (tryCall(() => splitInChunks(bytes, [chunkSize], 1000)) === "threw") === Math.max(...lineLengths) > 1000;
    });
    await fc.assert(property, FUZZ_OPTIONS);
  });

  it.each([
    ["one line in small chunks", "a", 16],
    ["short lines in one chunk", "abc\n", 2 ** 30],
    ["empty lines", "\n", 2 ** 30],
  ])("is linear for %s", (_, unit, chunkSize) =>
    assertLinearTime({
      buildInput: (size) => Buffer.from(`${unit.repeat(size)}\n`),
      run: (bytes) => splitInChunks(bytes, [chunkSize]),
    }),
  );
});

describe("the scan for large integers", async () => {
  const FRAGMENTS = ['"', "\\", '\\"', "9007199254740993", "0", "-", ".", "e", ":", ",", "[", "]", "{", "}", " ", "\n"];
  const string = fc.string({ unit: fc.constantFrom(...FRAGMENTS, "\0int64:", "s"), maxLength: 4 });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.bigInt(-(2n ** 70n), 2n ** 70n).map((integer) => JSON.rawJSON(String(integer))),
      fc.double({ min: -1e15, max: 1e15, noNaN: true }),
      string,
      fc.array(tie("value"), { maxLength: 4 }),
      fc.dictionary(string, tie("value"), { maxKeys: 4 }),
    ),
  }));

  it("round-trips every document, including strings that resemble its tag", async () => {
    const property = fc.property(value, (document) => {
      const text = JSON.stringify(document);
      expect(stringifyJson(parseJson(text))).toBe(text);
    });
    await fc.assert(property, { ...FUZZ_OPTIONS, numRuns: 1000 });
  });

  it("accepts exactly what JSON.parse accepts", async () => {
    const hasSameResult = (text: string) =>
      (tryCall(() => parseJson(text)) === "threw") === (tryCall(() => JSON.parse(text)) === "threw");
    const text = fc.string({ unit: fc.constantFrom(...FRAGMENTS), maxLength: 6 });
    const examples = [["[1,{9007199254740993 :1},9007199254740993]"], ["[09007199254740993]"]];
    await fc.assert(fc.property(text, hasSameResult), { ...FUZZ_OPTIONS, numRuns: 1000, examples });
  });

  it("measures the depth, and at least the number of values", async () => {
    const getChildren = (node) => (typeof node === "object" ? Object.values(node) : undefined);
    const computeDepth = (node) => (getChildren(node) ? 1 + Math.max(0, ...getChildren(node).map(computeDepth)) : 0);
    const countValues = (node) => 1 + sum((getChildren(node) ?? []).map(countValues));
    const property = fc.property(value, (document) => {
      const text = JSON.stringify(document);
      const { valueCount, maxDepth } = measureJson(text);
      const expectedCount = countValues(JSON.parse(text));
      return (
        maxDepth === computeDepth(JSON.parse(text)) && valueCount >= expectedCount && valueCount <= 2 * expectedCount
      );
    });
    await fc.assert(property, FUZZ_OPTIONS);
  });

  const units = await fc.sample(fc.string({ unit: fc.constantFrom(...FRAGMENTS), minLength: 1, maxLength: 3 }), {
    seed: 14,
    numRuns: 12,
  });
  it.each([...FRAGMENTS, ...units])("is linear for repeats of %j, in an unterminated string or outside", (unit) => {
    for (const prefix of ["[9007199254740993,", '[9007199254740993,"']) {
      assertLinearTime({
        size: 100_000,
        buildInput: (size) => prefix + unit.repeat(size / unit.length),
        run: (text) => [measureJson(text), tryCall(() => parseJson(text)), stringifyJson(["\0int64:1", text])],
      });
    }
  });
});
