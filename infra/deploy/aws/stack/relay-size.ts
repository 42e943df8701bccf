const PLANES_PER_SHARD = 500;

/**
 * Fargate task sizes, by the planes of one shard. A plane is given 5 MiB, where an empty one measures 3.3 MiB. The
 * remainder is for the process itself and for the variance of the hash.
 */
const TASK_SIZES = [
  { maxPlaneCount: 50, cpuUnits: 256, memoryMiB: 512 },
  { maxPlaneCount: 125, cpuUnits: 256, memoryMiB: 1024 },
  { maxPlaneCount: 275, cpuUnits: 512, memoryMiB: 2048 },
];
const LARGEST_TASK_SIZE = { cpuUnits: 1024, memoryMiB: 4096 };

export interface RelaySize {
  shardCount: number;
  /** For each shard; 1,024 units are one vCPU. */
  cpuUnits: number;
  memoryMiB: number;
}

export function computeRelaySize(planeCount: number): RelaySize {
  const shardCount = Math.max(1, Math.ceil(planeCount / PLANES_PER_SHARD));
  const { cpuUnits, memoryMiB } =
    TASK_SIZES.find(({ maxPlaneCount }) => planeCount / shardCount <= maxPlaneCount) ?? LARGEST_TASK_SIZE;
  return { shardCount, cpuUnits, memoryMiB };
}
