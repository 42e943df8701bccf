import { compact, sumBy, uniqBy } from "es-toolkit";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { formatShortList, formatShortName } from "../../../shared/views/names.ts";
import type { Plan, SingleFailure } from "../../../shared/views/plan/compute-plan.ts";
import { countStartedReplicas, hasChanges, type PlanEntry } from "../../../shared/views/plan/entry.ts";
import type { PlannedRollout, PlannedStage } from "../../../shared/views/plan/rollouts.ts";
import { formatReason } from "../../../shared/views/reasons.ts";
import { joinParagraphs } from "../output/format.ts";
import { type Cell, createErrorCell, createSuccessCell, createWarningCell, formatTable } from "../output/table.ts";
import { describeReplicas, formatCount } from "../output/values.ts";

function createResultCell(entry: PlanEntry): Cell {
  if (entry.reason) return (entry.placed ? createWarningCell : createErrorCell)(formatReason(entry.reason));
  if (!hasChanges(entry)) return "unchanged";
  return createSuccessCell(Object.keys(entry.before).length > 0 ? "changes" : "placed");
}

function renderWorkloadTable(entries: readonly PlanEntry[], isWide: boolean): string[] {
  const visibleEntries = entries.filter((entry) => isWide || entry.reason || hasChanges(entry));
  // Unplaced workloads come last, because the end of a long table remains visible.
  const rows = [
    ...visibleEntries.filter(({ placed }) => placed),
    ...visibleEntries.filter(({ placed }) => !placed),
  ].map((entry) => [
    entry.namespace || "-",
    formatShortName(entry),
    describeReplicas(entry.before, isWide),
    describeReplicas(entry.after, isWide),
    createResultCell(entry),
  ]);
  return formatTable(["NAMESPACE", "WORKLOAD", "BEFORE", "AFTER", "RESULT"], rows);
}

/** A volume is listed once, however many workloads mount it. */
function renderDataTable(entries: readonly PlanEntry[]): string[] {
  const dataObjects = entries.flatMap(({ namespace, leftBehind = [] }) =>
    leftBehind.map((data) => ({ namespace, ...data })),
  );
  if (dataObjects.length === 0) return [];
  const rows = uniqBy(dataObjects, ({ cluster, namespace, kind, name }) =>
    [cluster, namespace, kind, name].join("/"),
  ).map((data) => [
    data.cluster,
    data.namespace || "-",
    formatShortName(data),
    data.action === "delete"
      ? createErrorCell(`deleted (${data.reason})`)
      : createWarningCell(`retained (${data.reason})`),
  ]);
  return [
    "Data left behind, which no move carries to another cluster:",
    ...formatTable(["CLUSTER", "NAMESPACE", "OBJECT", "RESULT"], rows),
  ];
}

function formatSummary(entries: readonly PlanEntry[]): string {
  const placedEntries = entries.filter((entry) => entry.placed);
  const changedCount = placedEntries.filter(hasChanges).length;
  const counts = `${changedCount} to change, ${placedEntries.length - changedCount} unchanged, ${entries.length - placedEntries.length} with nowhere to go`;
  return `${formatCount(entries.length, "workload")}: ${counts}. ${formatCount(sumBy(placedEntries, countStartedReplicas), "replica")} would start.`;
}

function describeGates({ requireApproval, maxConcurrency, clusters, soakDuration }: PlannedStage): string {
  const gates = [
    requireApproval && "after approval",
    maxConcurrency < clusters.length && `${maxConcurrency} at a time`,
    soakDuration && `soaks for ${soakDuration}`,
  ];
  return compact(gates).join(", ");
}

function renderRolloutTable(rollouts: readonly PlannedRollout[], isWide: boolean): string[] {
  if (rollouts.length === 0) return [];
  const rows = rollouts.flatMap(({ workload, policy, policyError, stages }): Cell[][] => {
    const identity = [workload.namespace ?? "-", formatShortName(workload), policy.name];
    if (policyError) return [[...identity, createErrorCell(`blocked by an invalid policy: ${policyError}`)]];
    return stages.map((stage, index) => [
      ...(index === 0 ? identity : ["", "", ""]),
      stage.name,
      formatShortList(stage.clusters, isWide ? stage.clusters.length : 4),
      describeGates(stage),
    ]);
  });
  return [
    `${formatCount(rollouts.length, "edit")} would be staged:`,
    ...formatTable(["NAMESPACE", "WORKLOAD", "POLICY", "STAGE", "CLUSTERS", "GATES"], rows),
  ];
}

export function renderPlan({ workloads: entries, rollouts, failedClusters }: Plan, isWide: boolean): string {
  const heading =
    failedClusters.length > 0
      ? [`If ${formatShortList(failedClusters, 10)} ${failedClusters.length === 1 ? "fails" : "fail"}:`]
      : [];
  return joinParagraphs(
    heading.map(sanitizeText),
    renderWorkloadTable(entries, isWide),
    renderDataTable(entries),
    [formatSummary(entries)],
    renderRolloutTable(rollouts, isWide),
  );
}

export function renderEachCluster(
  baseline: readonly PlanEntry[],
  failures: readonly SingleFailure[],
  isWide: boolean,
): string {
  const rows = failures.map(({ cluster, moved, replicasStarted, unplaced }) => {
    const names = unplaced.map((entry) => [entry.namespace, formatShortName(entry)].filter(Boolean).join("/"));
    const unplacedCell =
      names.length > 0 ? createErrorCell(formatShortList(names, isWide ? names.length : 3)) : createSuccessCell("none");
    return [cluster, String(moved), String(replicasStarted), unplacedCell];
  });
  const fatalCount = failures.filter(({ unplaced }) => unplaced.length > 0).length;
  const unplacedEntries = baseline.filter(({ placed }) => !placed);
  return joinParagraphs(
    formatTable(["IF THIS FAILS", "WORKLOADS MOVED", "REPLICAS STARTED", "NOWHERE TO GO"], rows),
    renderDataTable(failures.flatMap(({ leavingData }) => leavingData)),
    unplacedEntries.length > 0 ? ["With no failure at all:", ...renderWorkloadTable(unplacedEntries, isWide)] : [],
    [`${fatalCount} of ${formatCount(failures.length, "single failure")} would leave a workload with nowhere to go.`],
  );
}

export type EntryOutput = Omit<PlanEntry, "reason"> & { reason: string };
export type FailureOutput = Omit<SingleFailure, "unplaced" | "leavingData"> &
  Record<"unplaced" | "leavingData", EntryOutput[]>;

function buildEntryOutput({ reason, leftBehind, ...entry }: PlanEntry): EntryOutput {
  return { ...entry, reason: reason ? formatReason(reason) : "", leftBehind };
}

/** What `plan -o json` prints. */
export function buildPlanOutput({ workloads, rollouts, failures }: Plan): {
  workloads: EntryOutput[];
  rollouts?: PlannedRollout[];
  failures?: FailureOutput[];
} {
  return {
    workloads: workloads.map(buildEntryOutput),
    rollouts: rollouts.length > 0 ? rollouts : undefined,
    failures: failures?.map((failure) => ({
      ...failure,
      unplaced: failure.unplaced.map(buildEntryOutput),
      leavingData: failure.leavingData.map(buildEntryOutput),
    })),
  };
}
