import { styleText } from "node:util";
import { describeRef } from "../../../shared/api/meta.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import type { HistoryEntry } from "../../../shared/views/rollout/history.ts";
import type { ClusterReport, StageReport } from "../../../shared/views/rollout/progress.ts";
import type { RolloutReport } from "../../../shared/views/rollout/report.ts";
import { joinParagraphs } from "../output/format.ts";
import { type Cell, createErrorCell, createSuccessCell, createWarningCell, formatTable } from "../output/table.ts";
import { formatAge } from "../output/values.ts";

function formatTimeLeft(time: string, now: number): string {
  const seconds = Math.max(0, Math.ceil((Date.parse(time) - now) / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${hours ? `${hours}h` : ""}${seconds >= 60 ? `${minutes}m` : ""}${seconds % 60}s`;
}

function createStateCell({ state }: StageReport): Cell {
  if (state === "Pending") return state;
  if (state === "Passed") return createSuccessCell(state);
  return state === "Paused" || state === "RolledBack" ? createErrorCell(state) : createWarningCell(state);
}

function createHealthCell({ health }: ClusterReport): Cell {
  if (!health) return "-";
  return (health === "Healthy" ? createSuccessCell : health === "Unhealthy" ? createErrorCell : createWarningCell)(
    health,
  );
}

export function renderStageTable(stages: readonly StageReport[], now: number): string[] {
  const rows = stages.flatMap((stage) =>
    stage.clusters.map((cluster, index) => [
      ...(index === 0 ? [stage.name, createStateCell(stage)] : ["", ""]),
      cluster.name,
      String(cluster.revision ?? "-"),
      createHealthCell(cluster),
      cluster.waitsFor ?? "-",
      cluster.until ? formatTimeLeft(cluster.until, now) : "-",
    ]),
  );
  return formatTable(["STAGE", "STATE", "CLUSTER", "REVISION", "HEALTH", "WAITS FOR", "TIME LEFT"], rows);
}

export function renderRollout({ workload, message, isCurrent, stages }: RolloutReport, now: number): string {
  return joinParagraphs(
    [
      sanitizeText(`${describeRef(workload)}: ${message}`),
      ...(isCurrent === false ? ["A later edit or command has not been processed yet"] : []),
    ],
    renderStageTable(stages, now),
  );
}

const DIFF_STYLES: Record<string, "green" | "red"> = { "+": "green", "-": "red" };

export function renderHistory(entries: readonly HistoryEntry[], now: number): string {
  const blocks = entries.map(({ number, result = "In progress", failure, isStable, startedAt, differences = [] }) => {
    const details = [failure ? `${result} (${failure.reason})` : result, isStable && "stable"].filter(Boolean);
    const heading = `Revision ${number}: ${details.join(", ")}, started ${formatAge(startedAt, now)} ago`;
    return [
      styleText("bold", heading),
      ...differences.map((line) => styleText(DIFF_STYLES[line.charAt(0)] ?? [], sanitizeText(line))),
    ];
  });
  return joinParagraphs(...blocks);
}
