import { LRUCache } from "lru-cache";
import type { FunctionTask } from "../../aws/parse-record.ts";

const TTL_MS = 20_000;

const getPartitionKey = ({ fn, task }: FunctionTask): string =>
  `${task.controlPlane}\n${fn.getPartition?.(task) ?? ""}`;

/**
 * The members and control planes that were slow on this instance just now. Their tasks go straight to the group `slow`.
 * A slow task without a partition was waiting for its control plane, so it stands for all of that plane's tasks.
 */
export class SlowPartitions {
  /** The times are `Date.now()`, which also advances while the instance is frozen. */
  readonly #expiryTimes = new LRUCache<string, number>({ max: 1000 });

  add(functionTask: FunctionTask): void {
    this.#expiryTimes.set(getPartitionKey(functionTask), Date.now() + TTL_MS);
  }

  has(functionTask: FunctionTask): boolean {
    const keys = [getPartitionKey(functionTask), `${functionTask.task.controlPlane}\n`];
    return keys.some((key) => (this.#expiryTimes.get(key) ?? 0) > Date.now());
  }
}
