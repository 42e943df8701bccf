import { countBy, range } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { computeShardIndex } from "../../../infra/control-planes/shards.ts";
import { startHealthReports } from "../../../infra/entrypoints/process/health-reports.ts";

const PLANE_NAMES = range(2000).map((index) => `team-${index}`);

test("the assignment is the same in every release", () => {
  expect(["east", "west", "payments"].map((name) => computeShardIndex(name, 20))).toEqual([8, 14, 14]);
});

test("shards are of similar size, and an added shard takes planes from the others without moving any between them", () => {
  const [before, after] = [3, 4].map((shardCount) => PLANE_NAMES.map((name) => computeShardIndex(name, shardCount)));
  expect(after.filter((shardIndex, index) => shardIndex !== before[index] && shardIndex !== 3)).toEqual([]);
  const sizes = Object.values(countBy(after, String));
  expect(sizes.map((size) => Math.abs(size - 500) < 60)).toEqual([true, true, true, true]);
});

test("a health report counts the unserved planes, every minute until the process stops", async () => {
  vi.useFakeTimers();
  const controller = new AbortController();
  const reportHealth = vi.fn(async (_unservedPlaneCount: number) => {});
  const getPlaneStates = vi
    .fn(() => new Map([["a", true]]))
    .mockReturnValueOnce(new Map(Object.entries({ a: true, b: false, c: false })));
  startHealthReports({ getPlaneStates, reportHealth, log: console, signal: controller.signal });
  await vi.advanceTimersByTimeAsync(120_000);
  controller.abort();
  await vi.advanceTimersByTimeAsync(120_000);
  expect(reportHealth.mock.calls).toEqual([[2], [0], [0]]);
});

test("a failing health report is retried every minute, and logged once", async () => {
  vi.useFakeTimers();
  const controller = new AbortController();
  const reportHealth = vi.fn(() => Promise.reject(new Error("denied")));
  const log = { warn: vi.fn() };
  startHealthReports({ getPlaneStates: () => new Map(), reportHealth, log, signal: controller.signal });
  await vi.advanceTimersByTimeAsync(120_000);
  controller.abort();
  expect([reportHealth.mock.calls.length, log.warn.mock.calls]).toEqual([
    3,
    [["cannot report health", { error: "denied" }]],
  ]);
});
