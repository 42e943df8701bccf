import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import type { Harness } from "../support/harness.ts";
import { isLeftToResync } from "./exceptions.ts";
import { applyMutation, type Mutation } from "./mutations.ts";

/** A write that a timer makes within this time is not missed. Eviction timeouts are longer. */
const TIMER_WINDOW_MS = 120_000;

/** The objects that a resync of `functions` changes after a restart, as `function: server Kind name`. */
export async function listResyncWrites(source: Harness, functions: readonly FunctionDefinition[]): Promise<string[]> {
  const harness = source.clone({ functions });
  const writes: string[] = [];
  for (const server of [harness.plane, ...harness.members.values()]) {
    const { onWrite } = server;
    server.onWrite = (object, isDeleted) => {
      // Another function may have started a read since this write was requested.
      const { functionName } = harness.writes.at(-1);
      // An Event only reports, and a repeated failure updates it.
      if (object.kind !== "Event")
        writes.push(`${functionName}: ${server.name} ${object.kind} ${object.metadata.name}`);
      onWrite(object, isDeleted);
    };
  }
  harness.relay.resync();
  await harness.runUntilIdle();
  return writes;
}

/** Lets `functions` react to `mutation` on triggers and timers alone. Returns what a resync then writes. */
export async function listMissedWrites(
  scenario: Harness,
  mutation: Mutation,
  functions: readonly FunctionDefinition[],
): Promise<string[]> {
  const harness = scenario.clone({ functions });
  const checkedFunctions = functions.filter(({ name }) => !isLeftToResync(name, mutation));
  applyMutation(harness, mutation);
  await harness.runUntilIdle();
  if ((await listResyncWrites(harness, checkedFunctions)).length === 0) return [];
  await harness.runFor(TIMER_WINDOW_MS);
  return listResyncWrites(harness, checkedFunctions);
}
