import { range } from "es-toolkit";
import { getBusName, getRelayBundleKey } from "../../../aws/names.ts";
import { buildAllowStatement, buildArnReference, type Resource, type Resources } from "./cloudformation.ts";
import type { StackOptions } from "./options.ts";
import { buildRelayNetwork } from "./relay-network.ts";
import { computeRelaySize } from "./relay-size.ts";
import { buildRole } from "./roles.ts";

export interface RelayCode {
  /** The script that downloads and runs the bundle. */
  bootstrap: string;
  /** The bundle's digest, in hexadecimal. */
  sha256: string;
}

const PROBE_ADDRESS = "127.0.0.1:8081";
const HEAP_FRACTION = 0.75;
const PRIVATE_IMAGE_PATTERN = /^(?<account>\d{12})\.dkr\.ecr\.(?<region>[\w-]+)\.[^/]+\/(?<repository>[^:@]+)/;

export const getRelayServiceId = (shardIndex: number): string => `Relay${shardIndex}Service`;

/** The role with which ECS itself pulls the image and writes the log. */
function buildExecutionRole({ relayImage }: StackOptions): Resource {
  const statements = [
    buildAllowStatement(["logs:CreateLogStream", "logs:PutLogEvents"], buildArnReference("RelayLogGroup")),
  ];
  const privateImage = PRIVATE_IMAGE_PATTERN.exec(relayImage)?.groups;
  if (privateImage) {
    const { account, region, repository } = privateImage;
    statements.push(
      buildAllowStatement(["ecr:GetAuthorizationToken"], "*"),
      buildAllowStatement(["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"], {
        "Fn::Sub": `arn:\${AWS::Partition}:ecr:${region}:${account}:repository/${repository}`,
      }),
    );
  }
  const trust = {
    Principal: { Service: "ecs-tasks.amazonaws.com" },
    Action: "sts:AssumeRole",
    Condition: { StringEquals: { "aws:SourceAccount": { Ref: "AWS::AccountId" } } },
  };
  return buildRole([trust], statements);
}

function buildTaskDefinition(shardIndex: number, code: RelayCode, options: StackOptions): Resource {
  const { stage, logLevel, allowedMemberCidrs } = options;
  const { shardCount, cpuUnits, memoryMiB } = computeRelaySize(options.planeCapacity);
  const bundleUrl = `https://\${ServerlessDeploymentBucket.RegionalDomainName}/${getRelayBundleKey(stage, code.sha256)}`;
  const heapFlag = `--max-old-space-size=${HEAP_FRACTION * memoryMiB}`;
  const probeScript = `fetch("http://${PROBE_ADDRESS}/readyz").then(({ ok }) => process.exit(ok ? 0 : 1))`;
  const container = {
    Name: "relay",
    Image: options.relayImage,
    EntryPoint: ["node", heapFlag, "--input-type=module", "--eval", code.bootstrap, "--"],
    Command: [
      { "Fn::Sub": bundleUrl },
      "relay",
      `--stage=${stage}`,
      `--shard-index=${shardIndex}`,
      `--shard-count=${shardCount}`,
      `--log-level=${logLevel}`,
      `--health-probe-bind-address=${PROBE_ADDRESS}`,
      ...(allowedMemberCidrs.length > 0 ? [`--allowed-member-cidrs=${allowedMemberCidrs.join(",")}`] : []),
    ],
    Environment: [
      { Name: "AWS_REGION", Value: { Ref: "AWS::Region" } },
      { Name: "FLOTILLA_BUNDLE_SHA256", Value: code.sha256 },
    ],
    User: "1000:1000",
    ReadonlyRootFilesystem: true,
    LinuxParameters: { InitProcessEnabled: true, Capabilities: { Drop: ["ALL"] } },
    HealthCheck: {
      Command: ["CMD", "node", "--eval", probeScript],
      Interval: 30,
      Timeout: 20,
      Retries: 4,
      StartPeriod: 180,
    },
    LogConfiguration: {
      LogDriver: "awslogs",
      Options: {
        "awslogs-group": { Ref: "RelayLogGroup" },
        "awslogs-region": { Ref: "AWS::Region" },
        "awslogs-stream-prefix": `shard-${shardIndex}`,
        // The relay writes its log synchronously, so an outage of CloudWatch Logs would otherwise block it.
        mode: "non-blocking",
      },
    },
  };
  return {
    Type: "AWS::ECS::TaskDefinition",
    Properties: {
      Family: `flotilla-${stage}-relay-${shardIndex}`,
      RequiresCompatibilities: ["FARGATE"],
      RuntimePlatform: { CpuArchitecture: "ARM64", OperatingSystemFamily: "LINUX" },
      NetworkMode: "awsvpc",
      Cpu: String(cpuUnits),
      Memory: String(memoryMiB),
      TaskRoleArn: buildArnReference("RelayRole"),
      ExecutionRoleArn: buildArnReference("RelayExecutionRole"),
      ContainerDefinitions: [container],
    },
  };
}

/** One ECS service for each shard. They start after `dependencyIds`, so that the first events match a rule. */
export function buildRelayServices(code: RelayCode, dependencyIds: string[], options: StackOptions): Resources {
  const network = buildRelayNetwork(options);
  const resources: Resources = {
    ...network.resources,
    RelayCluster: { Type: "AWS::ECS::Cluster", Properties: { ClusterName: getBusName(options.stage) } },
    RelayLogGroup: {
      Type: "AWS::Logs::LogGroup",
      Properties: { LogGroupName: `/flotilla/${options.stage}/relay`, RetentionInDays: 30 },
    },
    RelayExecutionRole: buildExecutionRole(options),
  };
  for (const shardIndex of range(computeRelaySize(options.planeCapacity).shardCount)) {
    const taskId = `Relay${shardIndex}Task`;
    resources[taskId] = buildTaskDefinition(shardIndex, code, options);
    resources[getRelayServiceId(shardIndex)] = {
      Type: "AWS::ECS::Service",
      DependsOn: [...dependencyIds, ...network.dependencyIds],
      Properties: {
        Cluster: { Ref: "RelayCluster" },
        TaskDefinition: { Ref: taskId },
        LaunchType: "FARGATE",
        DesiredCount: 1,
        // The old task stops only once the new one is healthy. Their duplicate events are harmless.
        DeploymentConfiguration: {
          MinimumHealthyPercent: 100,
          MaximumPercent: 200,
          DeploymentCircuitBreaker: { Enable: true, Rollback: true },
        },
        NetworkConfiguration: { AwsvpcConfiguration: network.awsvpcConfiguration },
      },
    };
  }
  return resources;
}
