import { clamp, mapValues, sum } from "es-toolkit";
import { MAX_PLANES } from "../../../infra/control-planes/plane-source.ts";
import { computeRelaySize } from "../../../infra/deploy/aws/stack/relay-size.ts";
import { awsSettingsSchema } from "../../../shared/api/settings.ts";
import type { BilledResources } from "./billed-resources.ts";
import { combineUsage, type Usage } from "./usage.ts";

/** us-east-1 list prices in USD, with no free tier. */
const PRICES = {
  event: 1e-6,
  queueRequest: 0.4e-6,
  /** Charged here on every request of a function, although a rule's messages have no group. */
  messageGroupRequest: 0.1e-6,
  invocation: 0.2e-6,
  gbSecond: 0.0000133334,
  secretMonth: 0.4,
  secretCall: 5e-6,
  metricMonth: 0.3,
  logGb: 0.5,
  // Each price below is assumed.
  metricCall: 1e-5,
  logGbMonth: 0.03,
  alarmMonth: 0.1,
  vcpuHour: 0.03238,
  fargateGbHour: 0.00356,
  addressMonth: 3.65,
  transferOutGb: 0.09,
  s3GbMonth: 0.023,
  natMonth: 33,
  natGb: 0.045,
};

export const PLANE_MODEL = { workloadCount: 100, createsPerDay: 10, editsPerDay: 100 };

const ASSUMPTIONS = {
  /** The benchmark's API servers are on loopback. Added for each request, as if none ran in parallel. */
  roundTripMs: 10,
  /** Lambda's START, END and REPORT lines, and CloudWatch's overhead for each line. */
  platformLogBytes: 450,
  /** With several planes instances stay warm, but each of a function's two is replaced every two hours. */
  coldChangesPerDay: 24,
  /** Each poll waits 20 s. */
  pollersPerMapping: 5,
  /** osls keeps this many deployments in S3. */
  storedDeploymentCount: 5,
};

const DAY_MS = 86_400_000;
const MONTH_DAYS = 30;
const MONTH_MINUTES = MONTH_DAYS * 1440;
const FARGATE_MONTH_HOURS = 730;
const GB = 2 ** 30;

export type OperationUsage = Record<
  "create" | "coldCreate" | "scale" | "deletion" | "failover" | "resync" | "collection" | "idle",
  Usage
>;

/** An operation's usage, without the relay's steady traffic during its measurement. */
function omitIdleTraffic(usage: Usage, idle: Usage): Usage {
  const { bytesOut, bytesIn } = combineUsage([1, usage], [-usage.elapsedMs / idle.elapsedMs, idle]);
  return { ...usage, bytesOut: Math.max(0, bytesOut), bytesIn: Math.max(0, bytesIn) };
}

/** A day without changes, at the default settings. */
export function computeIdleDayUsage({ idle, resync, collection }: OperationUsage): Usage {
  const { resyncPeriod, clusterStatusCollectionPeriod } = awsSettingsSchema.parse({});
  return combineUsage(
    [DAY_MS / idle.elapsedMs, idle],
    [DAY_MS / resyncPeriod, omitIdleTraffic(resync, idle)],
    [DAY_MS / clusterStatusCollectionPeriod, omitIdleTraffic(collection, idle)],
  );
}

/**
 * One plane's day, in a stack with `planeCount` planes. A single plane's changes all cause cold starts. An instance
 * caches `MAX_PLANES` planes, and a cache miss is priced as a cold start.
 */
export function computeDayUsage(usage: OperationUsage, planeCount: number): Usage {
  const { create, coldCreate, scale } = mapValues(usage, (operation) => omitIdleTraffic(operation, usage.idle));
  const { createsPerDay, editsPerDay } = PLANE_MODEL;
  const cacheMissRatio = planeCount === 1 ? 1 : 1 - MAX_PLANES / planeCount;
  const coldChangeCount = Math.max(ASSUMPTIONS.coldChangesPerDay, cacheMissRatio * (createsPerDay + editsPerDay));
  const coldStartUsage = mapValues(combineUsage([1, coldCreate], [-1, create]), (value) => Math.max(0, value));
  const day = combineUsage(
    [1, computeIdleDayUsage(usage)],
    [createsPerDay, create],
    [editsPerDay, scale],
    [coldChangeCount, coldStartUsage],
  );
  // A long timer is received and deleted by an invocation of its own.
  return {
    ...day,
    invocations: day.invocations + day.longTimers,
    queueRequests: day.queueRequests + 2 * day.longTimers,
  };
}

/** Each shard lists every secret, 100 to a page, and waits a minute for each page, up to ten. */
function countListCalls(planeCount: number, shardCount: number): number {
  const pageCount = Math.ceil(planeCount / 100);
  return (shardCount * pageCount * MONTH_MINUTES) / clamp(pageCount, 1, 10);
}

/** USD a month by billed item. `natGateway` is an option, and is not in `total`. */
export function computeMonthlyCosts(usage: OperationUsage, resources: BilledResources, planeCount: number) {
  const month = combineUsage([MONTH_DAYS * planeCount, computeDayUsage(usage, planeCount)]);
  const { shardCount, cpuUnits, memoryMiB } = computeRelaySize(planeCount);
  // Each further shard has a heartbeat metric and its alarm.
  const furtherShardCount = shardCount - 1;
  const seconds = (month.durationMs + ASSUMPTIONS.roundTripMs * month.kubeRequests) / 1000;
  const logGb = (month.logBytes + ASSUMPTIONS.platformLogBytes * month.invocations) / GB;
  const taskHourPrice = (cpuUnits / 1024) * PRICES.vcpuHour + (memoryMiB / 1024) * PRICES.fargateGbHour;
  const items = {
    Secrets: planeCount * PRICES.secretMonth,
    "Secret reads and lists": (month.secretReads + countListCalls(planeCount, shardCount)) * PRICES.secretCall,
    Events: month.events * PRICES.event,
    "Queue requests": month.queueRequests * (PRICES.queueRequest + PRICES.messageGroupRequest),
    "Idle pollers": resources.mappingCount * ASSUMPTIONS.pollersPerMapping * 3 * MONTH_MINUTES * PRICES.queueRequest,
    "Lambda invocations": month.invocations * PRICES.invocation,
    "Lambda duration": seconds * (resources.memoryMb / 1024) * PRICES.gbSecond,
    Logs: logGb * PRICES.logGb,
    "Log storage*": logGb * (resources.logRetentionDays / MONTH_DAYS) * PRICES.logGbMonth,
    "Custom metrics": (resources.customMetricCount + furtherShardCount) * PRICES.metricMonth,
    "Metric calls*": shardCount * MONTH_MINUTES * PRICES.metricCall,
    "Alarms*": (resources.alarmMetricCount + furtherShardCount) * PRICES.alarmMonth,
    "Fargate*": shardCount * FARGATE_MONTH_HOURS * taskHourPrice,
    "Public addresses*": shardCount * PRICES.addressMonth,
    "Data transfer*": (month.bytesOut / GB) * PRICES.transferOutGb,
    "S3*": ((ASSUMPTIONS.storedDeploymentCount * resources.artifactBytes) / GB) * PRICES.s3GbMonth,
  };
  const natGateway = PRICES.natMonth + ((month.bytesOut + month.bytesIn) / GB) * PRICES.natGb;
  return { items, total: sum(Object.values(items)), natGateway };
}
