import { compact } from "es-toolkit";
import { getRequestScope, runInScope } from "../kube/limits/request-scope.ts";
import { type Call, CallSession, MAX_RERUN_COUNT, PendingCallError } from "../kube/session/call-session.ts";

/** Its calls run in the current scope, whose memory account outlives each run of the task's step. */
export function createCallSession(maxWaitMs?: number): CallSession {
  const scope = getRequestScope();
  return new CallSession(
    (call, signal) => runInScope({ ...scope, signal: AbortSignal.any(compact([scope.signal, signal])) }, call.send),
    maxWaitMs,
  );
}

/**
 * Runs `compute` again until its calls are complete, which saves rerunning the whole step. Use it where the arguments
 * of a call may differ in each run of the step, as a changing status does. `compute` must write nothing.
 */
export async function computeWithCalls<Result>(compute: () => Result | Promise<Result>): Promise<Result> {
  for (let rerunCount = 0; ; rerunCount++) {
    try {
      return await compute();
    } catch (error) {
      const { calls } = getRequestScope();
      if (!(error instanceof PendingCallError) || !calls || rerunCount === MAX_RERUN_COUNT) throw error;
      await calls.completeCalls(error.calls);
    }
  }
}

/** `items.map(compute)`. It throws the pending calls of all items together, so that one rerun serves them all. */
export function mapBatchingCalls<Item, Result>(items: readonly Item[], compute: (item: Item) => Result): Result[] {
  const [results, pendingCalls]: [Result[], Call[]] = [[], []];
  for (const item of items) {
    try {
      results.push(compute(item));
    } catch (error) {
      if (!(error instanceof PendingCallError)) throw error;
      pendingCalls.push(...error.calls);
    }
  }
  if (pendingCalls.length > 0) throw new PendingCallError(pendingCalls);
  return results;
}

/** `items.map(compute)`, with the calls of all items in flight together. */
export function mapWithCalls<Item, Result>(items: readonly Item[], compute: (item: Item) => Result): Promise<Result[]> {
  return computeWithCalls(() => mapBatchingCalls(items, compute));
}
