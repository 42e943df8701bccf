import { type CloudWatchClient, type MetricDatum, PutMetricDataCommand } from "@aws-sdk/client-cloudwatch";
import { getBusName, METRIC_NAMESPACE } from "./names.ts";

export type RelayMetricName = "RelayHeartbeat" | "UnservedPlanes" | "RelayMemory";

/** Each set of dimensions is billed as a metric, so only the heartbeat has one for each shard. */
export function buildRelayMetric(MetricName: RelayMetricName, stage: string, shardIndex?: number) {
  const shardDimensions = shardIndex === undefined ? [] : [{ Name: "shard", Value: String(shardIndex) }];
  return { MetricName, Dimensions: [{ Name: "service", Value: getBusName(stage) }, ...shardDimensions] };
}

/** Sends one sample of each metric that the relay's alarms evaluate. */
export async function sendRelayMetrics(
  client: CloudWatchClient,
  { stage, shardIndex }: { stage: string; shardIndex: number },
  unservedPlaneCount: number,
): Promise<void> {
  const MetricData: MetricDatum[] = [
    { ...buildRelayMetric("RelayHeartbeat", stage, shardIndex), Value: 1, Unit: "Count" },
    { ...buildRelayMetric("UnservedPlanes", stage), Value: unservedPlaneCount, Unit: "Count" },
    { ...buildRelayMetric("RelayMemory", stage), Value: process.memoryUsage.rss(), Unit: "Bytes" },
  ];
  await client.send(new PutMetricDataCommand({ Namespace: METRIC_NAMESPACE, MetricData }));
}
