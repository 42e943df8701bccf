import type { WorkloadPodSpec } from "../parts/pod-spec.ts";

/** In Flink's and Spark's sizes, `512m` is 512 MiB. Any other value is taken as a Kubernetes quantity. */
function convertMemorySize(size: string): string {
  const [, amount, unit] = /^(\d+) ?([kmgt])b?$/i.exec(size) ?? [];
  return unit ? `${amount}${unit.toUpperCase()}i` : size;
}

/** The node constraints of `podSpec`, with one container that requests `cpu` and `memory`. */
export function buildJvmPodSpec(
  { nodeSelector, tolerations, affinity }: WorkloadPodSpec,
  cpu: number | string | undefined,
  memory: string | undefined,
): WorkloadPodSpec {
  const requests = { cpu: String(cpu ?? 0), memory: convertMemorySize(memory ?? "0") };
  return { nodeSelector, tolerations, affinity, containers: [{ resources: { requests } }] };
}
