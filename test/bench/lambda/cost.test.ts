import { expect, test } from "vitest";
import { computeDayUsage, computeIdleDayUsage, computeMonthlyCosts, type OperationUsage } from "./cost.ts";
import { combineUsage } from "./usage.ts";

const buildUsage = (fields = {}) => ({ ...combineUsage(), ...fields });

/** The relay sends one byte a millisecond, which each measurement includes. */
const usage: OperationUsage = {
  idle: buildUsage({ elapsedMs: 60_000, bytesOut: 60_000 }),
  resync: buildUsage({ events: 20, elapsedMs: 1000, bytesOut: 1500 }),
  collection: buildUsage({ events: 1, elapsedMs: 1000, bytesOut: 1000 }),
  create: buildUsage({ events: 5, invocations: 3, longTimers: 1 }),
  coldCreate: buildUsage({ events: 5, invocations: 3, longTimers: 1, secretReads: 4 }),
  scale: buildUsage({ events: 4, invocations: 2 }),
  deletion: buildUsage(),
  failover: buildUsage(),
};

test("an idle day has two resyncs and 24 collections, and counts the relay's steady traffic once", () => {
  expect(computeIdleDayUsage(usage)).toMatchObject({ events: 2 * 20 + 24, bytesOut: 86_400_000 + 2 * 500 });
});

test.each([
  [1, 110],
  [100, 24],
  [10_000, 99],
])("with %i planes, %i of a plane's daily changes are cold", (planeCount, coldChangeCount) => {
  expect(computeDayUsage(usage, planeCount)).toMatchObject({
    events: 64 + 10 * 5 + 100 * 4,
    invocations: 10 * (3 + 1) + 100 * 2,
    secretReads: 4 * coldChangeCount,
  });
});

test("1,000 planes pay for two shards", () => {
  const resources = {
    resourceCount: 80,
    mappingCount: 5,
    alarmMetricCount: 20,
    customMetricCount: 6,
    memoryMb: 1024,
    logRetentionDays: 30,
    artifactBytes: 0,
  };
  expect(computeMonthlyCosts(usage, resources, 1000).items).toMatchObject({
    Secrets: 400,
    Events: expect.closeTo(514 * 30 * 1000 * 1e-6),
    "Idle pollers": expect.closeTo(5 * 0.2592),
    "Alarms*": expect.closeTo(2.1),
    "Public addresses*": 7.3,
  });
});
