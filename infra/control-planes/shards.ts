import { range } from "es-toolkit";
import { computeDigest } from "../../shared/json/digest.ts";

/** One of the processes that divide the control planes between them. */
export interface Shard {
  shardIndex: number;
  shardCount: number;
}

/**
 * The index of the shard that serves a plane, by rendezvous hashing: a higher `shardCount` moves planes only to the
 * added shards. Two releases overlap during a deployment, so the hash must never change.
 */
export function computeShardIndex(planeName: string, shardCount: number): number {
  const weights = range(shardCount).map((shardIndex) => Number(`0x${computeDigest([planeName, shardIndex])}`));
  return weights.indexOf(Math.max(...weights));
}

export const isInShard = (planeName: string, { shardIndex, shardCount }: Shard): boolean =>
  computeShardIndex(planeName, shardCount) === shardIndex;
