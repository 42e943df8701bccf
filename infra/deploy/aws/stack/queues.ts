import type { FunctionGroup } from "../../../../functions/groups.ts";
import { getBusName, getDeadLetterQueueName, getResourceName } from "../../../aws/names.ts";
import {
  buildAllowStatement,
  buildArnReference,
  buildLocalArn,
  buildLogicalId,
  buildPolicyDocument,
  type Resource,
  type Resources,
} from "./cloudformation.ts";
import type { StackOptions } from "./options.ts";

const DAY_SECONDS = 86_400;
const MAX_PATTERN_LENGTH = 2048;
/**
 * SQS's maximum, since a throttled batch counts as received. The handler itself dead-letters a record that it fails to
 * process, so this limit applies only to one that crashes its Lambda.
 */
const MAX_RECEIVE_COUNT = 1000;
/** A throttled or crashed batch is hidden for the whole visibility timeout, so it is barely above the Lambda's. */
const VISIBILITY_MARGIN_SECONDS = 5;

export const getRuleName = (stage: string, groupName: string, patternIndex: number): string =>
  `${getResourceName(stage, groupName)}-${patternIndex}`;

function buildQueue(name: string, properties: object): Resource {
  return { Type: "AWS::SQS::Queue", Properties: { QueueName: name, SqsManagedSseEnabled: true, ...properties } };
}

/** The group's rules, and the policy that admits them to its queue and its dead-letter queue. */
function buildRuleResources({ name, patterns }: FunctionGroup, stage: string): Resources {
  if (patterns.length === 0) return {};
  const [queueId, failedId] = [buildLogicalId(name, "Queue"), buildLogicalId(name, "Failed")];
  const resources: Resources = {};
  const ruleArns = patterns.map((_, index) =>
    buildLocalArn("events", `rule/${getBusName(stage)}/${getRuleName(stage, name, index)}`),
  );
  const buildPolicyId = (id: string): string => `${id}Policy`;
  for (const id of [queueId, failedId]) {
    const statement = buildAllowStatement(["sqs:SendMessage"], buildArnReference(id), {
      ArnEquals: { "aws:SourceArn": ruleArns },
    });
    resources[buildPolicyId(id)] = {
      Type: "AWS::SQS::QueuePolicy",
      Properties: {
        Queues: [{ Ref: id }],
        PolicyDocument: buildPolicyDocument([{ Principal: { Service: "events.amazonaws.com" }, ...statement }]),
      },
    };
  }
  for (const [index, pattern] of patterns.entries()) {
    if (JSON.stringify(pattern).length > MAX_PATTERN_LENGTH) {
      throw new Error(`an event pattern of ${name} exceeds EventBridge's limit of ${MAX_PATTERN_LENGTH} characters`);
    }
    resources[`${buildLogicalId(name, "Rule")}${index}`] = {
      Type: "AWS::Events::Rule",
      // EventBridge does not retry a delivery that a queue's policy denies.
      DependsOn: ["Bus", buildPolicyId(queueId), buildPolicyId(failedId)],
      Properties: {
        Name: getRuleName(stage, name, index),
        EventBusName: getBusName(stage),
        EventPattern: pattern,
        State: "ENABLED",
        Targets: [
          { Id: "queue", Arn: buildArnReference(queueId), DeadLetterConfig: { Arn: buildArnReference(failedId) } },
        ],
      },
    };
  }
  return resources;
}

/** The route from the bus to a group: its rules, its queue and its dead-letter queue. */
export function buildQueueResources(group: FunctionGroup, { stage }: StackOptions): Resources {
  const { name, timeoutSeconds } = group;
  const failedId = buildLogicalId(name, "Failed");
  return {
    [failedId]: buildQueue(getDeadLetterQueueName(stage, name), { MessageRetentionPeriod: 14 * DAY_SECONDS }),
    [buildLogicalId(name, "Queue")]: buildQueue(getResourceName(stage, name), {
      VisibilityTimeout: timeoutSeconds + VISIBILITY_MARGIN_SECONDS,
      MessageRetentionPeriod: 4 * DAY_SECONDS,
      RedrivePolicy: { deadLetterTargetArn: buildArnReference(failedId), maxReceiveCount: MAX_RECEIVE_COUNT },
    }),
    ...buildRuleResources(group, stage),
  };
}
