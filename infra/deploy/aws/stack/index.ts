import { groups as catalogGroups, type FunctionGroup } from "../../../../functions/groups.ts";
import { getQueueUrlVariable } from "../../../aws/group-messages.ts";
import { getBusName, getResourceName, getSecretPrefix } from "../../../aws/names.ts";
import {
  buildAlarmTopic,
  buildCrashAlarm,
  buildGroupAlarms,
  buildPlaneFailureAlarm,
  buildRelayAlarms,
} from "./alarms.ts";
import { buildArnReference, buildLogicalId, type Resources } from "./cloudformation.ts";
import { buildPersistentOutputs, type StackOptions } from "./options.ts";
import { buildQueueResources } from "./queues.ts";
import { buildRelayServices, type RelayCode } from "./relay-service.ts";
import { computeRelaySize } from "./relay-size.ts";
import { buildGroupRole, buildRelayRole } from "./roles.ts";

/** The `functions` and `resources` sections of serverless.yml. */
export interface Stack {
  functions: Record<string, object>;
  resources: { Resources: Resources; Outputs: object };
}

/** It reserves no concurrency, which an account with a limit of 10 would reject. */
function buildLambda({ name, summary, timeoutSeconds }: FunctionGroup, options: StackOptions): object {
  const { stage, subnetIds, securityGroupIds } = options;
  const queueUrls = catalogGroups.map((group) => [
    getQueueUrlVariable(group.name),
    { Ref: buildLogicalId(group.name, "Queue") },
  ]);
  return {
    name: getResourceName(stage, name),
    description: summary,
    handler: "index.handler",
    // For any other form of reference osls adds a needless DependsOn, which cfn-lint warns of.
    role: { "Fn::Sub": `\${${buildLogicalId(name, "Role")}.Arn}` },
    timeout: timeoutSeconds,
    // A timer that re-enqueues itself is an invocation chain, which Lambda would otherwise stop after 16 invocations.
    recursiveLoop: "Allow",
    environment: {
      FLOTILLA_GROUP: name,
      FLOTILLA_STAGE: stage,
      ...Object.fromEntries(queueUrls),
      FLOTILLA_FAILED_QUEUE_URL: { Ref: buildLogicalId(name, "Failed") },
      FLOTILLA_ALLOWED_MEMBER_CIDRS: options.allowedMemberCidrs.join(","),
      FLOTILLA_ALLOWED_INTERPRETER_CIDRS: options.allowedInterpreterCidrs.join(","),
      POWERTOOLS_LOG_LEVEL: options.logLevel.toUpperCase(),
    },
    ...(subnetIds.length > 0 && { vpc: { subnetIds, securityGroupIds } }),
    events: [
      {
        // No batching window: with one, messages on a low-traffic queue may be delayed by 20 s.
        sqs: {
          arn: buildArnReference(buildLogicalId(name, "Queue")),
          batchSize: 10,
          functionResponseType: "ReportBatchItemFailures",
          maximumConcurrency: options.maxConcurrency,
        },
      },
    ],
  };
}

export function describeStack(options: StackOptions, relayCode: RelayCode, definedGroups = catalogGroups): Stack {
  const { stage, relay, planeCapacity, timeoutSeconds } = options;
  const groups = definedGroups.map((group) => (group.name === "collection" ? { ...group, timeoutSeconds } : group));
  const Resources: Resources = Object.assign(
    // Users' rules are attached to the bus, so its logical ID and its name must never change.
    { Bus: { Type: "AWS::Events::EventBus", Properties: { Name: getBusName(stage) } } },
    buildRelayRole(options),
    buildAlarmTopic(options),
    buildRelayAlarms(groups, options),
    buildCrashAlarm(groups, options),
    buildPlaneFailureAlarm(options),
    ...groups.flatMap((group) =>
      [buildQueueResources, buildGroupRole, buildGroupAlarms].map((buildResources) => buildResources(group, options)),
    ),
  );
  if (relay === "fargate") {
    const ruleIds = Object.keys(Resources).filter((id) => Resources[id]?.Type === "AWS::Events::Rule");
    Object.assign(Resources, buildRelayServices(relayCode, ruleIds, options));
  }
  const Outputs = {
    EventBusName: { Value: getBusName(stage) },
    RelayRoleArn: { Value: buildArnReference("RelayRole") },
    AlarmTopicArn: { Value: { Ref: "AlarmTopic" } },
    SecretPrefix: { Value: getSecretPrefix(stage) },
    // The next deployment's defaults.
    Relay: { Value: relay },
    PlaneCapacity: { Value: String(planeCapacity) },
    ...buildPersistentOutputs(options),
    RelayShardCount: { Value: String(computeRelaySize(planeCapacity).shardCount) },
  };
  return {
    functions: Object.fromEntries(groups.map((group) => [group.name, buildLambda(group, options)])),
    resources: { Resources, Outputs },
  };
}
