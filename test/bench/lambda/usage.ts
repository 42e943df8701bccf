import { mapValues, median, sum, sumBy } from "es-toolkit";
import type { Emulator } from "../../aws/support/emulator.ts";
import type { AwsCall } from "../../aws/support/iam-proxy.ts";
import type { Invocation } from "../../aws/support/lambdas.ts";
import { pollUntil } from "../../support/polling.ts";
import type { Traffic } from "./traffic.ts";

const ZERO_USAGE = {
  events: 0,
  /** A rule's delivery, a receive, a delete, a send and a change of visibility are one each. */
  queueRequests: 0,
  invocations: 0,
  /** Messages delayed by more than `MAX_AWAITED_DELAY_SECONDS`. Only their sending is in the other fields. */
  longTimers: 0,
  /** Includes the initialization of cold starts. */
  durationMs: 0,
  kubeRequests: 0,
  secretReads: 0,
  logBytes: 0,
  bytesOut: 0,
  bytesIn: 0,
  /** The time over which the relay's steady traffic is included. */
  elapsedMs: 0,
};
export type Usage = typeof ZERO_USAGE;

const BILLED_CHUNK_BYTES = 64 * 1024;
const MAX_AWAITED_DELAY_SECONDS = 10;
/** Exceeds the time for which the relay may hold a change, plus a hop. */
const QUIET_MS = 3500;

const countChunks = (text: string): number => Math.ceil(Buffer.byteLength(text) / BILLED_CHUNK_BYTES);

export const combineUsage = (...terms: [factor: number, Usage][]): Usage =>
  mapValues(ZERO_USAGE, (_, field) => sum(terms.map(([factor, usage]) => factor * usage[field])));

export const computeMedianUsage = (samples: Usage[]): Usage =>
  mapValues(ZERO_USAGE, (_, field) => median(samples.map((usage) => usage[field])));

const selectCalls = (calls: AwsCall[], pattern: RegExp) => calls.filter(({ operation }) => pattern.test(operation));

/** The entries of batch calls, or the request of a single call. */
const parseEntries = ({ body }: AwsCall) => JSON.parse(body).Entries ?? [JSON.parse(body)];

const isLongTimer = ({ DelaySeconds = 0 }): boolean => DelaySeconds > MAX_AWAITED_DELAY_SECONDS;

/** A long timer fires during a later measurement, so it is counted when it is sent. */
function omitLongTimers(invocations: Invocation[], calls: AwsCall[]): Invocation[] {
  const timers = selectCalls(calls, /^SendMessage/)
    .flatMap(parseEntries)
    .filter(isLongTimer);
  const timerBodies = new Set(timers.map(({ MessageBody }) => MessageBody));
  return invocations.filter(({ messages }) => !messages.every(({ Body }) => timerBodies.has(Body)));
}

function countQueueRequests({ messages }: Invocation): number {
  const bodies = messages.map(({ Body }) => Body);
  const ruleDeliveries = bodies.filter((body) => "detail-type" in JSON.parse(body));
  const deleteRequestCount = 1;
  return sumBy(ruleDeliveries, countChunks) + countChunks(bodies.join("")) + deleteRequestCount;
}

/** Measures what AWS would bill for operations on `emulator`. Empty receives are left to the cost model. */
export function createUsageMeter(
  { iamProxy: { calls }, lambdas }: Emulator,
  traffic: Traffic,
  getRelayLog: () => string,
) {
  function isQuiet(startedAt: number): boolean {
    const dueTimes = selectCalls(calls, /^(PutEvents|SendMessage|DeleteMessage|ChangeMessage)/)
      .filter(({ receivedAt }) => receivedAt >= startedAt)
      .flatMap((call) =>
        parseEntries(call)
          .filter((entry) => !isLongTimer(entry))
          .map(({ DelaySeconds = 0 }) => call.receivedAt + 1000 * DelaySeconds),
      );
    return lambdas.isIdle() && Date.now() > Math.max(startedAt, ...dueTimes) + QUIET_MS;
  }

  /** The usage from the start of `operation` until no message is due. */
  return async function measureUsage(operation: () => unknown): Promise<Usage> {
    const startedAt = Date.now();
    const [callIndex, invocationIndex, logIndex] = [calls, lambdas.invocations, lambdas.logs].map(
      ({ length }) => length,
    );
    const [initialTraffic, initialRelayLog] = [{ ...traffic }, getRelayLog()];
    await operation();
    await pollUntil(() => isQuiet(startedAt), { timeoutMs: 300_000, intervalMs: 250 });

    const newCalls = calls.slice(callIndex);
    const sends = selectCalls(newCalls, /^SendMessage/);
    const invocations = omitLongTimers(lambdas.invocations.slice(invocationIndex), calls);
    return {
      events: sumBy(selectCalls(newCalls, /^PutEvents/).flatMap(parseEntries), ({ Detail }) => countChunks(Detail)),
      queueRequests:
        sumBy(invocations, countQueueRequests) +
        sumBy(selectCalls(newCalls, /^(SendMessage|ChangeMessage)/), ({ body }) => countChunks(body)),
      invocations: invocations.length,
      longTimers: sends.flatMap(parseEntries).filter(isLongTimer).length,
      durationMs: sumBy(invocations, ({ durationMs, initDurationMs = 0 }) => Math.ceil(durationMs + initDurationMs)),
      kubeRequests: sumBy(invocations, ({ kubeRequestCount }) => kubeRequestCount),
      secretReads: selectCalls(newCalls, /^(GetSecretValue|DescribeSecret)/).length,
      logBytes: Buffer.byteLength(
        lambdas.logs.slice(logIndex).join("\n") + getRelayLog().slice(initialRelayLog.length),
      ),
      bytesOut: traffic.bytesOut - initialTraffic.bytesOut,
      bytesIn: traffic.bytesIn - initialTraffic.bytesIn,
      elapsedMs: Date.now() - startedAt,
    };
  };
}
