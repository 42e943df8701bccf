import { range } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { type Change, changeSchema } from "../../shared/api/messages/change.ts";
import { combineChanges } from "../../shared/api/messages/change-pages.ts";
import { MAX_REFERENCE_LENGTH } from "../../shared/kube/limits/limits.ts";
import { buildTasks, isTriggeredBy } from "../../shared/runtime/routing.ts";

function buildChange(name: string, fields: Partial<Change> = {}): Change {
  const ref = { apiVersion: "work.karmada.io/v1alpha2", kind: "ResourceBinding", namespace: "default", name };
  const owner = { apiVersion: "apps/v1", kind: "Deployment", namespace: "default", name };
  const common = { version: 1, controlPlane: "p", watch: "binding", observedAt: 1, marks: {} } as const;
  return { ...common, type: "resync", parts: [], ref, owner, ...fields };
}

it("a page causes the same tasks as its changes, and matches each trigger that one of them matches", async () => {
  const fields = fc.record({
    type: fc.constantFrom("resync", "resync", "modified"),
    parts: fc.subarray(["claim", "targets", "released", "retained"]),
  });
  const listTasks = (changes: Change[]) =>
    changes.flatMap((change) => catalog.flatMap((fn) => buildTasks(fn, change))).map((task) => JSON.stringify(task));
  const property = fc.asyncProperty(fc.array(fields, { maxLength: 30, size: "max" }), async (items) => {
    const changes = items.map((item, index) => buildChange(`web-${index}`, item));
    const events = combineChanges(changes).map((event) => changeSchema.parse(JSON.parse(JSON.stringify(event))));
    expect(listTasks(events).sort()).toEqual(listTasks(changes).sort());
    const listTriggers = (candidates: Change[]) =>
      catalog.flatMap((fn) => fn.triggers).map((trigger) => candidates.some((item) => isTriggeredBy(trigger, item)));
    expect(listTriggers(events)).toEqual(listTriggers(changes));
  });
  await fc.assert(property, { seed: 18, numRuns: 10 });
});

it.each([
  ["short names", "a", 4],
  ["the longest names", "€".repeat(MAX_REFERENCE_LENGTH), 34],
])("100 resyncs with %s need few events, each billed once", (_name, name, expectedCount) => {
  const events = combineChanges(range(100).map(() => buildChange(name)));
  expect(events).toHaveLength(expectedCount);
  for (const event of events) expect(Buffer.byteLength(JSON.stringify(event))).toBeLessThan(60_000);
});
