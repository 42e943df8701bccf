import * as fc from "fast-check";
import { expect, it } from "vitest";
import { runRule } from "./run-rule.ts";

const runBody = (body: string) => runRule("InterpretStatus", `local log = "" ${body}\nreturn { log = log }`).log;

it.each([
  ["continue", "for i = 1, 4 do if i == 2 then goto next end local n = i log = log .. n ::next:: end", "134"],
  [
    "break beside continue",
    "for i = 1, 9 do if i == 2 then goto next elseif i == 4 then break end log = log .. i ::next:: end",
    "13",
  ],
  [
    "out of two loops",
    "for i = 1, 3 do for j = 1, 3 do if j == 2 then goto done end log = log .. j end end ::done:: log = log .. '.'",
    "1.",
  ],
  ["backward", "do ::again::; log = log .. 'x' if #log < 3 then goto again end end", "xxx"],
  [
    "continue in repeat",
    "local i = 0 repeat i = i + 1 local isLast = i == 3 if i == 2 then goto next end log = log .. i ::next:: until isLast",
    "13",
  ],
  [
    "a closure for each iteration",
    "local fs = {} for i = 1, 2 do local n = i fs[i] = function() return n end goto next ::next:: end log = fs[1]() .. fs[2]()",
    "12",
  ],
  [
    "keywords in strings and comments",
    'goto a log = \'end\' --[=[ ]] end ]=]\n::a:: -- goto b\nlog = log .. [[::b::]] .. "\\"goto c"',
    '::b::"goto c',
  ],
])("jumps: %s", (_, body, expected) => expect(runBody(body)).toBe(expected));

it.each([
  ["do ::a:: end\ngoto a", "script:2: no visible label 'a' for goto"],
  ["::a:: local f = function() goto a end", "no visible label 'a'"],
  ["repeat goto a until true ::a::", "goto out of a repeat loop"],
  ["goto b ::a:: log = 'a' ::b:: if log == '' then goto a end", "a forward jump passes a backward jump's label"],
  ["goto\na\n::a::\nerror('here')", "script:4: here"],
])("reports the line and the cause for %j", (body, message) => expect(() => runBody(body)).toThrow(message));

type Statement = { type: "log" | "goto" | "break" | "label"; name: string } | { type: "if" | "for"; body: Statement[] };

/** Each block may define the labels `a` and `b` with its depth appended, and jump to those of the blocks around it. */
function buildBlockArbitrary(depth: number, visibleLabels: string[], isInLoop: boolean): fc.Arbitrary<Statement[]> {
  return fc.subarray([`a${depth}`, `b${depth}`]).chain((ownLabels) => {
    const labels = [...visibleLabels, ...ownLabels];
    const leaves = [
      ...[..."123"].map((name) => ({ type: "log", name })),
      ...labels.map((name) => ({ type: "goto", name })),
      ...(isInLoop ? [{ type: "break", name: "" }] : []),
    ];
    const blocks = (depth < 2 ? ["if", "for"] : []).map((type) =>
      buildBlockArbitrary(depth + 1, labels, isInLoop || type === "for").map((body) => ({ type, body })),
    );
    return fc.array(fc.oneof(fc.constantFrom(...leaves), ...blocks), { minLength: 2, maxLength: 4 }).chain((list) => {
      const statements = [...list, ...ownLabels.map((name) => ({ type: "label", name }))];
      return fc.shuffledSubarray(statements, { minLength: statements.length });
    });
  });
}

function formatBlock(block: Statement[]): string {
  const formatStatement = ({ type, name, body }) =>
    ({
      log: `log = log .. ${name}`,
      goto: `if takeFlag() then goto ${name} end`,
      break: "if takeFlag() then break end",
      label: `::${name}::`,
      if: `if takeFlag() then log = log .. "-" else ${body && formatBlock(body)} end`,
      for: `for i = 1, 2 do ${body && formatBlock(body)} end`,
    })[type];
  return block.map(formatStatement).join(" ");
}

/** The reference semantics. Returns the label or "break" by which control leaves the block. */
function executeBlock(block: Statement[], flags: boolean[], log: string[]): string | undefined {
  for (let index = 0; index < block.length; index++) {
    const { type, name, body } = block[index];
    let jump: string | undefined;
    if (type === "log") log.push(name);
    else if (type === "for") jump = executeBlock(body, flags, log) ?? executeBlock(body, flags, log);
    else if (type === "if") jump = flags.pop() ? void log.push("-") : executeBlock(body, flags, log);
    else if (type !== "label" && flags.pop()) jump = name || "break";
    if (!jump || (type === "for" && jump === "break")) continue;
    index = block.findIndex((statement) => statement.type === "label" && statement.name === jump);
    if (index < 0) return jump;
  }
  return undefined;
}

it("runs a random program as its jumps prescribe, or rejects it as unsupported", async () => {
  const runCount = Number(process.env.FUZZ_RUNS ?? 100);
  let acceptedCount = 0;
  const flagLists = fc.array(fc.boolean(), { minLength: 20, maxLength: 20 });
  const property = fc.property(buildBlockArbitrary(0, [], false), flagLists, (block, flags) => {
    const expectedLog: string[] = [];
    executeBlock(block, [...flags], expectedLog);
    const prologue = `local flags = { ${flags} } local function takeFlag() return table.remove(flags) end`;
    let log: unknown;
    try {
      log = runBody(`${prologue} do ${formatBlock(block)} end`);
    } catch (error) {
      return void expect(error.message).toContain("a forward jump passes a backward jump's label");
    }
    expect(log).toBe(expectedLog.join(""));
    acceptedCount++;
  });
  await fc.assert(property, { seed: 19, numRuns: runCount });
  expect(acceptedCount).toBeGreaterThan(0.8 * runCount);
});
