import * as fc from "fast-check";
import { expect, it } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { getBatchDelayMs, getTriggerGroup, groups } from "../../functions/groups.ts";
import { convertLegacyMessage } from "../../infra/aws/group-messages.ts";
import { parseRecordBody } from "../../infra/aws/parse-record.ts";
import { assembleWatches } from "../../infra/relay/assemble-watches.ts";
import {
  BATCH_DETAIL_TYPE,
  CHANGE_DETAIL_TYPE,
  changeTypeSchema,
  RELAY_SOURCE,
} from "../../shared/api/messages/change.ts";
import { buildEventPatterns, getTriggerTypes, isTriggeredBy } from "../../shared/runtime/routing.ts";
import { matchesPattern } from "../support/event-pattern.ts";

const listOptions = (patterns) => patterns.flatMap(({ detail }) => detail?.$or ?? detail ?? []);

const listMatchingGroups = (detailType: string, detail: object) =>
  groups.flatMap(({ name, patterns }) =>
    patterns
      .filter((pattern) => matchesPattern(pattern, { source: RELAY_SOURCE, "detail-type": detailType, detail }))
      .map(() => name),
  );

it("an event that matches a trigger reaches exactly the groups of its triggers, each by one rule", async () => {
  const changes = fc.constantFrom(...assembleWatches(catalog)).chain(({ name, fields }) =>
    fc.record({
      watch: fc.constant(name),
      type: fc.constantFrom(...changeTypeSchema.options),
      parts: fc.subarray(["statusDue", ...fields.map((field) => field.name)]).map((parts) => parts.slice(-3)),
    }),
  );
  await fc.assert(
    fc.property(changes, (change) => {
      const expected = catalog.flatMap((fn) =>
        fn.triggers
          .filter((trigger) => isTriggeredBy(trigger, change))
          .map((trigger) => getTriggerGroup(fn, trigger, change.type)),
      );
      fc.pre(expected.length > 0);
      expect(listMatchingGroups(CHANGE_DETAIL_TYPE, change).sort()).toEqual([...new Set(expected)].sort());
    }),
    { seed: 1, numRuns: 1000 },
  );
});

it("each field of each trigger is matched by its group, and a batch by `background`", () => {
  for (const fn of catalog)
    for (const trigger of fn.triggers)
      for (const type of getTriggerTypes(trigger))
        for (const parts of trigger.fields?.map(({ name }) => [name]) ?? [[]]) {
          const change = { watch: trigger.watch.name, type, parts };
          const group = getTriggerGroup(fn, trigger, type);
          expect(listMatchingGroups(CHANGE_DETAIL_TYPE, change)).toContain(group);
          if (getBatchDelayMs(change) !== undefined) expect(group).toBe("background");
          if (fn.canPublish) expect(groups.find(({ name }) => name === group).canPublish).toBe(true);
        }
  expect(listMatchingGroups(BATCH_DETAIL_TYPE, {})).toEqual(["background"]);
});

it.each(groups)("$name has each pair of a watch and a type in one option only", ({ patterns }) => {
  const pairs = listOptions(patterns).flatMap(({ watch, type }) => type.map((name) => `${watch} ${name}`));
  expect(pairs).toEqual([...new Set(pairs)]);
});

it("options that exceed EventBridge's 2,048 characters are divided among patterns", () => {
  const routes = Array.from({ length: 200 }, (_, index) => ({
    trigger: { watch: { name: `watch-${index}` } },
    type: "added",
    isSelected: true,
  }));
  const patterns = buildEventPatterns(routes as never);
  expect(listOptions(patterns)).toHaveLength(200);
  expect(Math.max(...patterns.map((pattern) => JSON.stringify(pattern).length))).toBeLessThanOrEqual(2048);
});

const ref = { apiVersion: "cluster.karmada.io/v1alpha1", kind: "Cluster", name: "a" };
const commonFields = { version: 1, controlPlane: "p", ref, observedAt: 5 };
const event = { detail: { ...commonFields, watch: "cluster", type: "added", parts: ["endpoint"], marks: {} } };

it.each([
  ["manage-cluster", event, "delivery", { step: "manage" }],
  ["probe-cluster", event, "probes", { step: "probe" }],
  ["probe-cluster", { ...commonFields, step: "survey" }, "collection", { step: "survey" }],
  ["fail-back", { ...commonFields, step: "binding", background: true, notBefore: 9 }, "background", { notBefore: 9 }],
])("a message from the former queue of %s keeps its task (case %#)", (name, message, group, task) => {
  const converted = convertLegacyMessage(name, JSON.stringify(message));
  expect(converted).toMatchObject([{ group, controlPlane: "p" }]);
  const parsed = parseRecordBody(converted[0].body, { group, functions: catalog } as never);
  expect(parsed).toMatchObject([{ fn: { name }, task: { ...commonFields, ...task } }]);
});
