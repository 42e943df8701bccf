import * as fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import type { Harness } from "../support/harness.ts";
import { listMissedWrites, listResyncWrites } from "./missed-writes.ts";
import { listMutations, type Mutation } from "./mutations.ts";
import { buildScenarios, functions } from "./scenarios.ts";

/** With `FUZZ_RUNS` above the number of mutations, each mutation runs once. */
const RUN_COUNT = Number(process.env.FUZZ_RUNS ?? 30);

let scenarios: Record<string, Harness>;
let mutations: Mutation[];

beforeAll(async () => {
  scenarios = await buildScenarios();
  mutations = listMutations(scenarios);
}, 60_000);

it("finds nothing to write in a resync of an unchanged scenario", async () => {
  for (const [name, scenario] of Object.entries(scenarios)) {
    expect(scenario.failures, name).toEqual([]);
    expect(await listResyncWrites(scenario, functions), name).toEqual([]);
  }
});

it("leaves nothing for a resync to write once the triggers of a mutation have run", async () => {
  const property = fc.asyncProperty(fc.noBias(fc.constantFrom(...mutations)), async (mutation) => {
    expect(await listMissedWrites(scenarios[mutation.scenario], mutation, functions)).toEqual([]);
  });
  const examples = RUN_COUNT >= mutations.length ? mutations.map((mutation): [Mutation] => [mutation]) : [];
  await fc.assert(property, { seed: 16, numRuns: Math.min(RUN_COUNT, mutations.length), examples, endOnFailure: true });
});

it.each([
  ["render-work", "location", "delivered Cluster spec.region", "render-work"],
  ["render-work", "generation", "rollout WorkloadRollout spec", "render-work"],
  ["schedule-binding", "toSchedule", "unschedulable Deployment spec.replicas", "schedule-binding"],
  // In a resync, either bind-resource or bind-dependencies records the edit.
  ["bind-resource", "content", "dependency ConfigMap data.key", "plane ResourceBinding web-configmap"],
])(
  "finds a missed write if the triggers of %s lack the field %s",
  async (functionName, fieldName, target, expectedWrite) => {
    const mutation = mutations.find(
      ({ scenario, ref, path }) => `${scenario} ${ref.kind} ${path.join(".")}` === target,
    );
    const removeField = (trigger) => ({ ...trigger, fields: trigger.fields?.filter(({ name }) => name !== fieldName) });
    // The resync triggers are unchanged, as they are the reference.
    const splitTrigger = (trigger) =>
      trigger.types?.includes("resync")
        ? [removeField(trigger), { ...trigger, types: ["resync"] }]
        : removeField(trigger);
    const faultyFunctions = functions.map((fn) =>
      fn.name === functionName ? { ...fn, triggers: fn.triggers.flatMap(splitTrigger) } : fn,
    );
    const scenario = scenarios[mutation.scenario];
    expect(await listMissedWrites(scenario, mutation, functions)).toEqual([]);
    expect(await listMissedWrites(scenario, mutation, faultyFunctions)).toContainEqual(
      expect.stringContaining(expectedWrite),
    );
  },
);
