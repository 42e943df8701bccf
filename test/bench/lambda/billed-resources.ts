import { statSync } from "node:fs";
import { sumBy } from "es-toolkit";
import type { Emulator } from "../../aws/support/emulator.ts";
import { listResources, type PackagedStack } from "../../aws/support/packaged-stack.ts";

/** The resource types whose prices `computeMonthlyCosts` includes, and those that are free. */
const KNOWN_TYPE_PATTERN = new RegExp(
  `^AWS::(${[
    "(CloudWatch::Alarm|Events::\\w+|IAM::\\w+|Logs::LogGroup|S3::\\w+|SNS::Topic|SQS::\\w+)",
    "Lambda::(Function|EventSourceMapping)",
    "ECS::(Cluster|Service|TaskDefinition)",
    "EC2::(VPC|Subnet|InternetGateway|VPCGatewayAttachment|Route|RouteTable|SubnetRouteTableAssociation|SecurityGroup)",
  ].join("|")})$`,
);

/** One key for each name and set of dimension values in a line of the embedded metric format. */
function listEmbeddedMetricKeys(line: string): string[] {
  const entry = JSON.parse(line);
  return entry._aws.CloudWatchMetrics.flatMap(({ Metrics, Dimensions }) =>
    Dimensions.flatMap((names) => Metrics.map(({ Name }) => [Name, ...names.map((name) => entry[name])].join())),
  );
}

/** Counts what is billed regardless of load, for a stack with one relay shard. */
export function countBilledResources(stack: PackagedStack, { lambdas, iamProxy }: Emulator) {
  const types = Object.values(stack.template.Resources).map(({ Type }) => Type);
  const unknownType = types.find((type) => !KNOWN_TYPE_PATTERN.test(type));
  if (unknownType) throw new Error(`the cost model has no price for the resource type ${unknownType}`);
  const metricKeys = [
    ...lambdas.logs.filter((line) => line.includes('"_aws"')).flatMap(listEmbeddedMetricKeys),
    ...iamProxy.calls
      .filter(({ operation }) => operation === "PutMetricData")
      .flatMap(({ body }) => JSON.parse(body).MetricData)
      .map(({ MetricName, Dimensions }) => JSON.stringify([MetricName, Dimensions])),
  ];
  return {
    resourceCount: types.length,
    mappingCount: listResources(stack, "AWS::Lambda::EventSourceMapping").length,
    // An alarm is billed for each metric that it reads.
    alarmMetricCount: sumBy(
      listResources(stack, "AWS::CloudWatch::Alarm"),
      ({ Metrics }) => Metrics?.filter(({ MetricStat }) => MetricStat).length ?? 1,
    ),
    customMetricCount: new Set(metricKeys).size,
    memoryMb: Math.max(...listResources(stack, "AWS::Lambda::Function").map(({ MemorySize }) => MemorySize)),
    logRetentionDays: Math.max(...listResources(stack, "AWS::Logs::LogGroup").map((group) => group.RetentionInDays)),
    artifactBytes: sumBy([stack.templateFile, stack.bundleFile, stack.relayFile], (file) => statSync(file).size),
  };
}

export type BilledResources = ReturnType<typeof countBilledResources>;
