import { setImmediate } from "node:timers/promises";
import { range } from "es-toolkit";
import { expect, it, onTestFinished, vi } from "vitest";
import { catchRuleError } from "../../shared/domain/interpreters/operations.ts";
import { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { runInScope } from "../../shared/kube/limits/request-scope.ts";
import { runScript } from "../../shared/lua/sandbox.ts";
import { buildPool } from "../support/pools.ts";
import { createSource, runRule } from "./run-rule.ts";

const HOARDING_CODE = "local text = 'x' for i = 1, 27 do text = text .. text end";

function createBudget(): PlaneBudget {
  const budget = new PlaneBudget();
  onTestFinished(() => budget.close());
  return budget;
}

/** Returns a function that advances `performance.now()`. The timeout of a script keeps its real clock. */
function mockClock(): (durationMs: number) => void {
  const clock = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  return (durationMs) => void clock.mockReturnValue(performance.now() + durationMs);
}

const runHealthRule = (source, spec = {}, budget?: PlaneBudget) =>
  runInScope({ budget }, () => catchRuleError(() => source.runRule("InterpretHealth", { object: buildPool(spec) })));

it.each([
  ["a loop while the script loads", "while true do end"],
  ["a loop that catches errors", "function Run() repeat pcall(function() repeat until false end) until false end"],
  ["a loop in host functions", "function Run() while true do os.date() end end"],
  ["a backtracking pattern", "function Run() return ('a'):rep(80):find(('a*'):rep(20) .. 'b') end"],
  ["an unterminated string before a label", `::a:: ${"[=[".repeat(400_000)}`],
])("stops %s, and runs the next script", (_, source) => {
  expect(() => runScript({ source, functionName: "Run", args: [], timeoutMs: 50 })).toThrow("its timeout of 50 ms");
  expect(runRule("InterpretHealth", "return true")).toBe(true);
});

it("runs a script again if it timed out while its thread had no CPU", () => {
  const blockThread = () => Number(Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0) === "ok");
  using dateNow = vi.spyOn(Date, "now").mockImplementationOnce(blockThread);
  expect(runRule("InterpretHealth", "return os.time() > 0")).toBe(true);
  expect(dateNow).toHaveBeenCalledTimes(2);
});

it("stops a script at its memory limit, even under pcall, and reuses that memory", () => {
  const call = { source: `pcall(function() ${HOARDING_CODE} end)`, functionName: "print", timeoutMs: 30_000 };
  const initialBytes = process.memoryUsage.rss();
  for (const _ of range(10)) expect(() => runScript(call)).toThrow("its memory limit of 64 MiB");
  expect(process.memoryUsage.rss() - initialBytes).toBeLessThan(100 * 2 ** 20);
});

it("rejects a result whose shared tables expand to too many values", () => {
  const source = "function Run() local t = { 1 } for i = 1, 60 do t = { t, t } end return t end";
  const call = { source, functionName: "Run", args: [], emptyResults: [{}], timeoutMs: 30_000 };
  expect(() => runScript(call)).toThrow("more than 250000 values");
});

it("survives a pattern that overflows the native stack", () => {
  expect(() => runRule("InterpretHealth", "return ('a'):rep(3e5):find(('a?'):rep(3e5))")).toThrow(
    expect.objectContaining({ reason: "Failed", detail: expect.stringContaining("crashed the Lua engine") }),
  );
  expect(runRule("InterpretHealth", "return true")).toBe(true);
});

it("backs off for the object that it was stopped on, and for all objects after three stops in a row", () => {
  const advanceClock = mockClock();
  // `os.time` makes the calls countable.
  const source = createSource("InterpretHealth", `os.time() if object.spec.id then ${HOARDING_CODE} end return true`);
  using dateNow = vi.spyOn(Date, "now");
  const runAndCount = (spec) => {
    dateNow.mockClear();
    const result = runHealthRule(source, spec);
    return [result.reason ?? result, dateNow.mock.calls.length];
  };

  expect([{ id: 1 }, { id: 1 }, {}].map(runAndCount)).toEqual([
    ["Stopped", 1],
    ["Stopped", 0],
    [true, 1],
  ]);
  expect([{ id: 2 }, { id: 3 }, { id: 4 }].map(runAndCount)).toEqual(Array(3).fill(["Stopped", 1]));
  expect([{ id: 5 }, {}].map(runAndCount)).toEqual(Array(2).fill(["Stopped", 0]));
  advanceClock(10_000);
  expect([{}, { id: 1 }].map(runAndCount)).toEqual([
    [true, 1],
    ["Stopped", 0],
  ]);
  advanceClock(50_000);
  expect(runAndCount({ id: 1 })).toEqual(["Stopped", 1]);
});

it("shortens the timeout of a plane's other scripts for 30 s after a stop, and not another plane's", async () => {
  const advanceClock = mockClock();
  const [budget, otherBudget] = [createBudget(), createBudget()];
  expect(runHealthRule(createSource("InterpretHealth", HOARDING_CODE), {}, budget).reason).toBe("Stopped");
  await setImmediate();
  advanceClock(29_000);
  expect(runHealthRule(createSource("InterpretHealth", "while true do end"), {}, budget).detail).toContain("of 100 ms");
  await setImmediate();
  expect(otherBudget.scripts.getTimeoutMs()).toBe(1000);
  advanceClock(1000);
  expect(budget.scripts.getTimeoutMs()).toBe(1000);
});

it("refuses a plane's scripts after a second of CPU, until the event loop has run", async () => {
  const budget = createBudget();
  const runBusyScript = () =>
    runHealthRule(createSource("InterpretHealth", "for i = 1, 1e5 do end return true"), {}, budget);
  budget.scripts.recordCall(900, false);
  const failure = range(10_000)
    .values()
    .map(runBusyScript)
    .find((result) => result.reason === "Unavailable");
  expect(failure?.detail).toContain("with no pause");
  await setImmediate();
  expect(runBusyScript()).toBe(true);
});
