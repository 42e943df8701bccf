import { type FunctionGroup, groups } from "../../../../functions/groups.ts";
import { RELAY_SOURCE } from "../../../../shared/api/messages/change.ts";
import { OUTCOME_SOURCE } from "../../../../shared/outcomes/contract.ts";
import {
  getBusName,
  getChangesParameterName,
  getRelayBundleKey,
  getResourceName,
  getSecretPrefix,
  METRIC_NAMESPACE,
} from "../../../aws/names.ts";
import { SESSION_NAMES } from "../../../control-planes/eks-target.ts";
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

const CONSUMER_ACTIONS = [
  "sqs:ReceiveMessage",
  "sqs:DeleteMessage",
  "sqs:GetQueueAttributes",
  "sqs:ChangeMessageVisibility",
];

/** Required by Lambda to attach a function to a VPC. These actions have no resource-level permissions. */
const NETWORK_ACTIONS = [
  "ec2:CreateNetworkInterface",
  "ec2:DescribeNetworkInterfaces",
  "ec2:DescribeSubnets",
  "ec2:DeleteNetworkInterface",
  "ec2:AssignPrivateIpAddresses",
  "ec2:UnassignPrivateIpAddresses",
];

const buildBusArn = (stage: string): object => buildLocalArn("events", `event-bus/${getBusName(stage)}`);

const buildPublishStatement = (stage: string, source: string): object =>
  buildAllowStatement(["events:PutEvents"], buildBusArn(stage), { StringEquals: { "events:source": source } });

const buildSecretsArn = (stage: string): object => buildLocalArn("secretsmanager", `secret:${getSecretPrefix(stage)}*`);

/** For EKS. The external ID is the ARN of a plane's secret, which that plane's role requires in its trust policy. */
const buildAssumeRoleStatement = (stage: string): object =>
  buildAllowStatement(
    ["sts:AssumeRole"],
    { "Fn::Sub": `arn:\${AWS::Partition}:iam::*:role/*` },
    {
      StringLike: { "sts:ExternalId": buildSecretsArn(stage) },
    },
  );

export function buildRole(trustStatements: object[], statements: object[]): Resource {
  return {
    Type: "AWS::IAM::Role",
    Properties: {
      AssumeRolePolicyDocument: buildPolicyDocument(trustStatements.map((trust) => ({ Effect: "Allow", ...trust }))),
      Policies: [{ PolicyName: "flotilla", PolicyDocument: buildPolicyDocument(statements) }],
    },
  };
}

export function buildGroupRole({ name, canPublish }: FunctionGroup, { stage, subnetIds }: StackOptions): Resources {
  const logGroup = buildLocalArn("logs", `log-group:/aws/lambda/${getResourceName(stage, name)}:*`);
  const targetQueueIds = [
    ...groups.map((group) => buildLogicalId(group.name, "Queue")),
    buildLogicalId(name, "Failed"),
  ];
  const statements = [
    buildAllowStatement(["logs:CreateLogStream", "logs:PutLogEvents"], logGroup),
    buildAllowStatement(CONSUMER_ACTIONS, buildArnReference(buildLogicalId(name, "Queue"))),
    buildAllowStatement(["sqs:SendMessage"], targetQueueIds.map(buildArnReference)),
    buildAllowStatement(["secretsmanager:GetSecretValue"], buildSecretsArn(stage)),
    buildAssumeRoleStatement(stage),
  ];
  if (canPublish) statements.push(buildPublishStatement(stage, OUTCOME_SOURCE));
  if (subnetIds.length) {
    // The condition key is present only on calls made by the function's own code.
    const functionCodeCondition = { Null: { "lambda:SourceFunctionArn": "false" } };
    statements.push(buildAllowStatement(NETWORK_ACTIONS, "*"), {
      ...buildAllowStatement(NETWORK_ACTIONS, "*", functionCodeCondition),
      Effect: "Deny",
    });
  }
  const lambdaTrust = { Principal: { Service: "lambda.amazonaws.com" }, Action: "sts:AssumeRole" };
  return { [buildLogicalId(name, "Role")]: buildRole([lambdaTrust], statements) };
}

/** The relay's role, and a bus policy that denies `RELAY_SOURCE` to all other principals, including administrators. */
export function buildRelayRole({ stage, relay, relayPrincipalArn }: StackOptions): Resources {
  // Not only the current bundle: during a deployment or a rollback, a task may start with the previous one.
  const bundlesArn = {
    "Fn::Sub": `arn:\${AWS::Partition}:s3:::\${ServerlessDeploymentBucket}/${getRelayBundleKey(stage, "*")}`,
  };
  const containerTrust = {
    Principal: { Service: ["pods.eks.amazonaws.com", "ecs-tasks.amazonaws.com"] },
    Action: ["sts:AssumeRole", "sts:TagSession"],
    Condition: { StringEquals: { "aws:SourceAccount": { Ref: "AWS::AccountId" } } },
  };
  const principalTrusts = relayPrincipalArn
    ? [{ Principal: { AWS: relayPrincipalArn }, Action: "sts:AssumeRole" }]
    : [];
  return {
    RelayRole: buildRole(
      [containerTrust, ...principalTrusts],
      [
        buildPublishStatement(stage, RELAY_SOURCE),
        // Functions cannot access a removed control plane, so the relay publishes the removal event.
        buildPublishStatement(stage, OUTCOME_SOURCE),
        buildAllowStatement(["events:DescribeEventBus"], buildBusArn(stage)),
        // The functions' credentials, which can write, are another version of the same secret.
        buildAllowStatement(["secretsmanager:GetSecretValue"], buildSecretsArn(stage), {
          StringEqualsIfExists: { "secretsmanager:VersionStage": "AWSCURRENT" },
          Null: { "secretsmanager:VersionId": "true" },
        }),
        // ListSecrets has no resource-level permissions. It returns names, never values.
        buildAllowStatement(["secretsmanager:ListSecrets"], "*"),
        buildAllowStatement(["ssm:GetParameter"], buildLocalArn("ssm", `parameter${getChangesParameterName(stage)}`)),
        buildAssumeRoleStatement(stage),
        // The session name is part of the Kubernetes user name, and only this one is read-only.
        {
          ...buildAllowStatement(["sts:AssumeRole"], "*", {
            StringNotEquals: { "sts:RoleSessionName": SESSION_NAMES.relay },
          }),
          Effect: "Deny",
        },
        buildAllowStatement(["cloudwatch:PutMetricData"], "*", {
          StringEquals: { "cloudwatch:namespace": METRIC_NAMESPACE },
        }),
        ...(relay === "fargate" ? [buildAllowStatement(["s3:GetObject"], bundlesArn)] : []),
      ],
    ),
    BusPolicy: {
      Type: "AWS::Events::EventBusPolicy",
      DependsOn: ["Bus"],
      Properties: {
        EventBusName: getBusName(stage),
        StatementId: "OnlyTheRelayPublishesAsTheRelay",
        Statement: {
          Effect: "Deny",
          Principal: "*",
          Action: "events:PutEvents",
          Resource: buildBusArn(stage),
          Condition: {
            "ForAnyValue:StringEquals": { "events:source": RELAY_SOURCE },
            ArnNotEquals: { "aws:PrincipalArn": buildArnReference("RelayRole") },
          },
        },
      },
    },
  };
}
