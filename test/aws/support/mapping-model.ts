import { sumBy } from "es-toolkit";

/** The settings of one queue and its event source mapping. */
export interface MappingSettings {
  maxConcurrency: number;
  visibilityTimeoutSeconds: number;
  maxReceiveCount: number;
}

export interface MappingScenario {
  accountConcurrency: number;
  /** From the start, the account's other Lambdas use all of its concurrency for this long. */
  exhaustionSeconds: number;
  /** The backlog of each queue. */
  batchCount: number;
  invocationSeconds: number;
}

/**
 * Models SQS event source mappings that share an account's concurrency, in steps of one second. It takes the worst
 * documented case: a throttled batch counts as received, and stays hidden for the whole visibility timeout.
 */
export function simulateMappings(mappings: MappingSettings[], scenario: MappingScenario) {
  const result = { processedCount: 0, throttledCount: 0, deadLetterCount: 0, maxHiddenSeconds: 0 };
  const queues = mappings.map((settings) => ({
    ...settings,
    batches: Array.from({ length: scenario.batchCount }, () => ({ visibleAt: 0, receiveCount: 0 })),
    invocationEndTimes: [] as number[],
  }));
  for (let now = 0; queues.some(({ batches }) => batches.length > 0); now++) {
    for (const queue of queues) queue.invocationEndTimes = queue.invocationEndTimes.filter((endTime) => endTime > now);
    let freeConcurrency =
      now < scenario.exhaustionSeconds
        ? 0
        : scenario.accountConcurrency - sumBy(queues, ({ invocationEndTimes }) => invocationEndTimes.length);
    for (const { batches, invocationEndTimes, maxConcurrency, maxReceiveCount, visibilityTimeoutSeconds } of queues) {
      const visibleBatches = batches.filter(({ visibleAt }) => visibleAt <= now);
      for (const batch of visibleBatches.slice(0, maxConcurrency - invocationEndTimes.length)) {
        const isDeadLetter = ++batch.receiveCount > maxReceiveCount;
        if (!isDeadLetter && freeConcurrency === 0) {
          batch.visibleAt = now + visibilityTimeoutSeconds;
          result.throttledCount++;
          result.maxHiddenSeconds = Math.max(result.maxHiddenSeconds, visibilityTimeoutSeconds);
          continue;
        }
        batches.splice(batches.indexOf(batch), 1);
        if (isDeadLetter) {
          result.deadLetterCount++;
          continue;
        }
        freeConcurrency--;
        invocationEndTimes.push(now + scenario.invocationSeconds);
        result.processedCount++;
      }
    }
  }
  return result;
}
