import { expect, it } from "vitest";
import { awsSettingsSchema } from "../../../shared/api/settings.ts";
import {
  computeCollectionTime,
  recordAllocationChange,
  recordCollection,
} from "../../../shared/domain/clusters/collection-schedule.ts";

const awsSettings = awsSettingsSchema.parse({});

it.each([
  ["no demand", {}, 3600],
  ["a change soon after the last collection", { allocationChange: { firstAt: 1000, lastAt: 1000 } }, 50],
  ["a stream of changes", { allocationChange: { firstAt: 600_000, lastAt: 619_000 } }, 620],
  ["a binding that has just begun to await capacity", { awaitingSince: 600_000 }, 50],
  ["a binding that has awaited capacity for ten minutes", { awaitingSince: -600_000 }, 150],
  ["a binding that has awaited capacity for a day", { awaitingSince: -86_400_000 }, 300],
])("with %s, the next collection is due at the expected second", (_name, demand, expectedSeconds) => {
  expect(computeCollectionTime({ collectedAt: 0, ...demand }, awsSettings)).toBe(expectedSeconds * 1000);
});

it.each([
  [1000, 50_000],
  [10_000, 3_600_000],
])("a collection %i ms after a change is followed by one %i ms later", (now, expectedDelayMs) => {
  const demand = recordCollection(recordAllocationChange({ collectedAt: 0 }, 0), awsSettings, now);
  expect(computeCollectionTime(demand, awsSettings)).toBe(now + expectedDelayMs);
});
