import { flattenObject, mapValues } from "es-toolkit";
import { set } from "es-toolkit/compat";
import type { Measurements } from "../measure.ts";
import type { BilledResources } from "./billed-resources.ts";
import { computeDayUsage, computeIdleDayUsage, computeMonthlyCosts, type OperationUsage, PLANE_MODEL } from "./cost.ts";
import type { Usage } from "./usage.ts";

interface Results {
  usage: OperationUsage;
  latencies: Record<"warm" | "burst", { p50Ms: number; p99Ms: number }>;
  coldLatencyMs: number;
  resources: BilledResources;
}

const PLANE_COUNTS = [1, 100, 1000, 10_000];

/** The runner takes the median of each number over its runs, which requires flat keys. */
export const buildMeasurements = (results: Results): Measurements => flattenObject(results);

const formatCount = (value: number): string =>
  value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 });
const formatFixed = (value: number, digits = 2): string =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const formatSeconds = (durationMs: number): string => `${formatFixed(durationMs / 1000)} s`;

const formatTable = (header: string[], rows: string[][]): string =>
  [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

function formatLatencyTable({ latencies, coldLatencyMs }: Results, { warm, pace, burst }): string {
  const formatCells = ({ p50Ms, p99Ms }) => [p50Ms, p99Ms].map(formatSeconds);
  return formatTable(
    ["Template to member", "P50", "P99"],
    [
      [`Warm, ${warm} workloads ${pace} ms apart`, ...formatCells(latencies.warm)],
      [`Warm, ${burst} at once`, ...formatCells(latencies.burst)],
      ["One workload, with no warm instance", formatSeconds(coldLatencyMs), ""],
    ],
  );
}

function formatUsageTable({ usage }: Results): string {
  const rows: [string, Usage][] = [
    ["A new Deployment, to its status", usage.create],
    ["The same, with no warm instance", usage.coldCreate],
    ["Scaling it", usage.scale],
    ["Deleting it", usage.deletion],
    [`A failover, for each of ${PLANE_MODEL.workloadCount} workloads`, usage.failover],
    [`A resync of ${PLANE_MODEL.workloadCount} workloads`, usage.resync],
    ["A status collection of three members", usage.collection],
    ["An idle day, with its resyncs and collections", computeIdleDayUsage(usage)],
  ];
  const columns = {
    Events: "events",
    Invocations: "invocations",
    "Queue requests": "queueRequests",
    "Long timers": "longTimers",
    "API requests": "kubeRequests",
    "Lambda time, ms": "durationMs",
  };
  return formatTable(
    ["Operation", ...Object.keys(columns)],
    rows.map(([label, row]) => [label, ...Object.values(columns).map((field) => formatCount(row[field]))]),
  );
}

function formatCostTable({ usage, resources }: Results): string {
  const costs = PLANE_COUNTS.map((planeCount) => computeMonthlyCosts(usage, resources, planeCount));
  const [, hundredPlanes, thousandPlanes] = costs;
  const furtherPlaneCount = PLANE_COUNTS[2] - PLANE_COUNTS[1];
  const formatRow = (label: string, getCost: (cost: (typeof costs)[number]) => number): string[] => [
    label,
    ...costs.map((cost) => formatFixed(getCost(cost))),
    formatFixed((getCost(thousandPlanes) - getCost(hundredPlanes)) / furtherPlaneCount, 3),
  ];
  return formatTable(
    ["USD a month, by control planes", ...PLANE_COUNTS.map(formatCount), "A further one"],
    [
      ...Object.keys(thousandPlanes.items).map((item) => formatRow(item, ({ items }) => items[item])),
      formatRow("Total", ({ total }) => total).map((cell) => `**${cell}**`),
      formatRow("Optional: a NAT gateway*", ({ natGateway }) => natGateway),
    ],
  );
}

function formatInputTable({ usage, resources }: Results): string {
  const planeCount = PLANE_COUNTS[2];
  const day = computeDayUsage(usage, planeCount);
  const { events, invocations, queueRequests, secretReads } = mapValues(day, formatCount);
  const formatMegabytes = (bytes: number): string => `${formatCount(bytes / 1e6)} MB`;
  return formatTable(
    ["Quantity", "Measured"],
    [
      ["A plane's day: events; invocations; queue requests", `${events}; ${invocations}; ${queueRequests}`],
      ["Its Lambda time; API requests", `${formatCount(day.durationMs / 1000)} s; ${formatCount(day.kubeRequests)}`],
      ["Its secret reads; logs", `${secretReads}; ${formatMegabytes(day.logBytes)}`],
      ["Its traffic to; from API servers", [day.bytesOut, day.bytesIn].map(formatMegabytes).join("; ")],
      [
        `${formatCount(planeCount)} planes: mean events a second; concurrent invocations`,
        [day.events, day.durationMs / 1000].map((value) => formatCount((planeCount * value) / 86_400)).join("; "),
      ],
      ["CloudFormation resources", formatCount(resources.resourceCount)],
      [
        "Event source mappings; metrics that alarms read; custom metrics",
        [resources.mappingCount, resources.alarmMetricCount, resources.customMetricCount].join("; "),
      ],
    ],
  );
}

/** The Markdown tables of docs/performance.md and docs/cost.md. */
export function formatReport(measurements: Measurements, parameters): string {
  const results = {} as Results;
  for (const [path, value] of Object.entries(measurements)) set(results, path, value);
  return [
    "docs/performance.md:",
    formatLatencyTable(results, parameters),
    formatUsageTable(results),
    "docs/cost.md:",
    formatCostTable(results),
    formatInputTable(results),
  ].join("\n\n");
}
