import { range } from "es-toolkit";
import type { FunctionGroup } from "../../../../functions/groups.ts";
import { getBusName, getDeadLetterQueueName, getResourceName, METRIC_NAMESPACE } from "../../../aws/names.ts";
import { buildRelayMetric } from "../../../aws/relay-metrics.ts";
import { buildLogicalId, type Resource, type Resources } from "./cloudformation.ts";
import type { StackOptions } from "./options.ts";
import { getRuleName } from "./queues.ts";
import { getRelayServiceId } from "./relay-service.ts";
import { computeRelaySize } from "./relay-size.ts";

interface Metric {
  Namespace: string;
  MetricName: string;
  Dimensions: { Name: string; Value: string }[];
}

interface Alarm {
  description: string;
  /** Several metrics are summed. */
  metrics: Metric[];
  statistic: "Maximum" | "Sum";
  comparison?: "GreaterThanThreshold" | "LessThanThreshold";
  threshold: number;
  periodMinutes?: number;
  evaluationPeriods: number;
  missingData: "breaching" | "notBreaching" | "missing";
}

const MEMORY_ALARM_FRACTION = 0.8;

function buildMetricProperties({ metrics, statistic, periodMinutes = 1 }: Alarm): object {
  const Period = 60 * periodMinutes;
  if (metrics.length === 1) return { ...metrics[0], Statistic: statistic, Period };
  const queries = metrics.map((metric, index) => ({
    Id: `metric${index}`,
    MetricStat: { Metric: metric, Stat: statistic, Period },
    ReturnData: false,
  }));
  return { Metrics: [...queries, { Id: "total", Expression: "SUM(METRICS())" }] };
}

function buildAlarm(alarm: Alarm): Resource {
  return {
    Type: "AWS::CloudWatch::Alarm",
    Properties: {
      AlarmDescription: alarm.description,
      ...buildMetricProperties(alarm),
      EvaluationPeriods: alarm.evaluationPeriods,
      ComparisonOperator: alarm.comparison ?? "GreaterThanThreshold",
      Threshold: alarm.threshold,
      TreatMissingData: alarm.missingData,
      AlarmActions: [{ Ref: "AlarmTopic" }],
    },
  };
}

const buildQueueMetric = (MetricName: string, queueName: string): Metric => ({
  Namespace: "AWS/SQS",
  MetricName,
  Dimensions: [{ Name: "QueueName", Value: queueName }],
});

export function buildAlarmTopic({ alarmEmail }: StackOptions): Resources {
  const Properties = alarmEmail ? { Subscription: [{ Protocol: "email", Endpoint: alarmEmail }] } : {};
  return { AlarmTopic: { Type: "AWS::SNS::Topic", Properties } };
}

/** An unused queue has no metrics, so missing data is normal for these alarms. */
export function buildGroupAlarms({ name }: FunctionGroup, options: StackOptions): Resources {
  const queueName = getResourceName(options.stage, name);
  return {
    [buildLogicalId(name, "FailedAlarm")]: buildAlarm({
      description: `${name} has dead letters: see flotilla dead-letters list`,
      metrics: [buildQueueMetric("ApproximateNumberOfMessagesVisible", getDeadLetterQueueName(options.stage, name))],
      statistic: "Maximum",
      threshold: 0,
      evaluationPeriods: 1,
      missingData: "notBreaching",
    }),
    [buildLogicalId(name, "AgeAlarm")]: buildAlarm({
      description: `the oldest message of ${name} is over alarmQueueAgeSeconds old`,
      metrics: [buildQueueMetric("ApproximateAgeOfOldestMessage", queueName)],
      statistic: "Maximum",
      threshold: options.alarmQueueAgeSeconds,
      evaluationPeriods: 5,
      missingData: "notBreaching",
    }),
    // Replaces Lambda's recursive loop detection, which timers require to be disabled and which does not cover
    // EventBridge.
    [buildLogicalId(name, "RunawayAlarm")]: buildAlarm({
      description: `${name} has exceeded alarmMessagesPerMinute for ten minutes, perhaps because of a loop`,
      metrics: [buildQueueMetric("NumberOfMessagesSent", queueName)],
      statistic: "Sum",
      threshold: options.alarmMessagesPerMinute,
      evaluationPeriods: 10,
      missingData: "notBreaching",
    }),
  };
}

/** A record that crashes its Lambda takes hours to reach the queue's `maxReceiveCount`. */
export function buildCrashAlarm(groups: readonly FunctionGroup[], { stage }: StackOptions): Resources {
  const CrashAlarm = buildAlarm({
    description: "a Lambda keeps crashing or timing out: see its log",
    metrics: groups.map(({ name }) => ({
      Namespace: "AWS/Lambda",
      MetricName: "Errors",
      Dimensions: [{ Name: "FunctionName", Value: getResourceName(stage, name) }],
    })),
    statistic: "Sum",
    threshold: 0,
    periodMinutes: 15,
    evaluationPeriods: 2,
    missingData: "notBreaching",
  });
  return { CrashAlarm };
}

/** The Lambdas have their own credentials and network path. A period spans a task's longest retry delay. */
export function buildPlaneFailureAlarm({ stage }: StackOptions): Resources {
  const Dimensions = [{ Name: "service", Value: getBusName(stage) }];
  const PlaneFailureAlarm = buildAlarm({
    description: "the Lambdas cannot use a control plane: search their logs for PlaneFailures",
    metrics: [{ Namespace: METRIC_NAMESPACE, MetricName: "PlaneFailures", Dimensions }],
    statistic: "Sum",
    threshold: 0,
    periodMinutes: 6,
    evaluationPeriods: 3,
    missingData: "notBreaching",
  });
  return { PlaneFailureAlarm };
}

/** A relay of release 0.1.0 sends no heartbeat, but an event for each probe, every 10 s by default. */
function buildProbeEventMetrics(groups: readonly FunctionGroup[], stage: string): Metric[] {
  return groups
    .filter(({ name }) => name === "probes")
    .flatMap(({ name, patterns }) =>
      patterns.map((_, index) => ({
        Namespace: "AWS/Events",
        MetricName: "MatchedEvents",
        Dimensions: [
          { Name: "EventBusName", Value: getBusName(stage) },
          { Name: "RuleName", Value: getRuleName(stage, name, index) },
        ],
      })),
    );
}

export function buildRelayAlarms(groups: readonly FunctionGroup[], options: StackOptions): Resources {
  const { stage, relay, planeCapacity } = options;
  const { shardCount, memoryMiB } = computeRelaySize(planeCapacity);
  const buildMetric = (...args: Parameters<typeof buildRelayMetric>): Metric => ({
    Namespace: METRIC_NAMESPACE,
    ...buildRelayMetric(...args),
  });
  const resources: Resources = {
    UnservedPlanesAlarm: buildAlarm({
      description: "a control plane is not served: see flotilla planes list",
      metrics: [buildMetric("UnservedPlanes", stage)],
      statistic: "Maximum",
      threshold: 0,
      evaluationPeriods: 5,
      // A silent relay raises its shard's alarm.
      missingData: "missing",
    }),
  };
  const eventMetrics = relay === "external" && shardCount === 1 ? buildProbeEventMetrics(groups, stage) : [];
  for (const shardIndex of range(shardCount)) {
    resources[`Relay${shardIndex}SilentAlarm`] = {
      ...buildAlarm({
        description: `shard ${shardIndex} of the relay sends no heartbeat: see its log`,
        metrics: [buildMetric("RelayHeartbeat", stage, shardIndex), ...eventMetrics],
        statistic: "Sum",
        comparison: "LessThanThreshold",
        threshold: 1,
        evaluationPeriods: 5,
        missingData: "breaching",
      }),
      // An alarm that is created before the first heartbeat fires at once.
      ...(relay === "fargate" && { DependsOn: [getRelayServiceId(shardIndex)] }),
    };
  }
  if (relay === "fargate") {
    resources.RelayMemoryAlarm = buildAlarm({
      description: "a shard of the relay is near its memory limit: deploy with a higher planeCapacity",
      metrics: [buildMetric("RelayMemory", stage)],
      statistic: "Maximum",
      threshold: Math.round(MEMORY_ALARM_FRACTION * memoryMiB * 2 ** 20),
      evaluationPeriods: 5,
      missingData: "missing",
    });
  }
  return resources;
}
