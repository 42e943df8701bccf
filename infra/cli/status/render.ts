import { styleText } from "node:util";
import { clamp } from "es-toolkit";
import { describeRef } from "../../../shared/api/meta.ts";
import { formatShortName } from "../../../shared/views/names.ts";
import type { WorkloadRow } from "../../../shared/views/status/binding-summary.ts";
import { type ClusterRow, RESOURCES } from "../../../shared/views/status/clusters.ts";
import type { StatusIssueRow, StatusReport } from "../../../shared/views/status/report.ts";
import { joinParagraphs } from "../output/format.ts";
import { type Cell, createErrorCell, createSuccessCell, createWarningCell, formatTable } from "../output/table.ts";
import { describeReplicas, formatAge } from "../output/values.ts";

const BAR_WIDTH = 8;
/** Row limits without `-o wide`, so that a large fleet fits on one or two screens. */
const MAX_WORKLOAD_ROWS = 20;
const MAX_ROWS_PER_ISSUE_TYPE = 10;

const WARNING_ISSUE_TYPES: readonly StatusIssueRow["concern"][] = [
  "AwaitingApproval",
  "RollingOut",
  "Unjoining",
  "Evicting",
  "Moving",
  "Suspended",
  "Waiting",
  "Pending",
  "Retained",
];

function createUsageCell(usageRatio: number | undefined): Cell {
  if (usageRatio === undefined) return "-";
  const filledWidth = clamp(Math.round(usageRatio * BAR_WIDTH), 0, BAR_WIDTH);
  const text = `${"█".repeat(filledWidth).padEnd(BAR_WIDTH, "░")} ${String(Math.round(usageRatio * 100)).padStart(3)}%`;
  return usageRatio >= 0.9 ? createErrorCell(text) : usageRatio >= 0.75 ? createWarningCell(text) : text;
}

function renderIssueTable(attention: readonly StatusIssueRow[], isWide: boolean, now: number): string[] {
  if (attention.length === 0) return [styleText("green", "Nothing needs attention.")];
  const rows = [...Map.groupBy(attention, ({ concern }) => concern).values()].flatMap((group) => {
    const visibleRows = isWide ? group : group.slice(0, MAX_ROWS_PER_ISSUE_TYPE);
    const lines = visibleRows.map(({ concern, object, since, message }) => [
      (WARNING_ISSUE_TYPES.includes(concern) ? createWarningCell : createErrorCell)(concern),
      object ? describeRef(object) : "-",
      formatAge(since, now),
      message,
    ]);
    return group.length > visibleRows.length
      ? [...lines, ["", `and ${group.length - visibleRows.length} more (-o wide)`]]
      : lines;
  });
  return formatTable(["ATTENTION", "OBJECT", "FOR", "WHY"], rows);
}

function renderClusterTable(clusters: readonly ClusterRow[], isWide: boolean): string[] {
  const rows = clusters.map((row) => [
    row.name,
    (row.ready === "True" ? createSuccessCell : createErrorCell)(row.ready),
    ...(isWide ? [row.syncMode, row.region, row.version].map((text) => text || "-") : []),
    ...RESOURCES.map((resource) => createUsageCell(row.used[resource])),
    String(row.workloads),
    String(row.replicas),
    createWarningCell(
      row.taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`).join(", "),
    ),
  ]);
  const wideHeaders = isWide ? ["MODE", "REGION", "VERSION"] : [];
  return formatTable(
    ["CLUSTER", "READY", ...wideHeaders, "CPU", "MEMORY", "PODS", "WORKLOADS", "REPLICAS", "TAINTS"],
    rows,
  );
}

function renderWorkloadTable(workloads: readonly WorkloadRow[], isWide: boolean): string[] {
  const visibleRows = isWide ? workloads : workloads.slice(0, MAX_WORKLOAD_ROWS);
  const rows = visibleRows.map((row) => {
    const clusterCount = Object.keys(row.clusters).length;
    const health = (clusterCount > 0 && row.healthy === clusterCount ? createSuccessCell : createWarningCell)(
      `${row.healthy}/${clusterCount}`,
    );
    return [row.namespace ?? "-", formatShortName(row), health, describeReplicas(row.clusters, isWide)];
  });
  const overflowLines =
    workloads.length > visibleRows.length ? [`and ${workloads.length - visibleRows.length} more (-o wide)`] : [];
  return [...formatTable(["NAMESPACE", "WORKLOAD", "HEALTHY", "CLUSTERS"], rows), ...overflowLines];
}

export function renderStatus(
  reports: readonly StatusReport[],
  { isWide, hasHeadings }: { isWide: boolean; hasHeadings: boolean },
): string {
  const blocks = reports.flatMap(({ name, attention, clusters, workloads }) => [
    hasHeadings ? [styleText("bold", `== ${name} ==`)] : [],
    renderIssueTable(attention, isWide, Date.now()),
    clusters.length === 0 && attention.every(({ concern }) => concern === "NotServed")
      ? ["No cluster has joined. `flotilla join` adds one."]
      : renderClusterTable(clusters, isWide),
    renderWorkloadTable(workloads, isWide),
  ]);
  return joinParagraphs(...blocks);
}
