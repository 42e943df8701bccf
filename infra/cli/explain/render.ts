import { omit, sortBy } from "es-toolkit";
import { describeRef } from "../../../shared/api/meta.ts";
import { describeOrigin } from "../../../shared/domain/interpreters/operations.ts";
import { MAX_REPLICAS } from "../../../shared/domain/scheduling/framework/limits.ts";
import type { AttemptReport, ClusterReport, FilterResult } from "../../../shared/domain/scheduling/library/index.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import type { Explanation } from "../../../shared/views/explain/explanation.ts";
import type { ExplainedOrigin } from "../../../shared/views/explain/kind-rules.ts";
import { formatReason } from "../../../shared/views/reasons.ts";
import { joinParagraphs } from "../output/format.ts";
import {
  type Cell,
  createErrorCell,
  createSuccessCell,
  createWarningCell,
  formatColumns,
  formatTable,
} from "../output/table.ts";
import { describeReplicas, formatCount } from "../output/values.ts";
import { renderStageTable } from "../rollout/render.ts";

const ACTION_LABELS = { delete: "being deleted", retain: "Retained", keep: "kept" };
const RUN_MODE_LABELS = { Hook: "hook: whole on each cluster", RunOnce: "run-once: whole on one cluster" };

function createResultCell(
  { terminating, verdicts, selected, share, problem: capacityError }: ClusterReport,
  hasFailed: boolean,
): Cell {
  if (terminating) return createErrorCell("passed over: it is being removed");
  const rejections = verdicts.filter(({ fits }) => !fits);
  if (rejections.length > 0) {
    return createErrorCell(
      `rejected by ${rejections.map(({ plugin, rejection }) => `${plugin}: ${rejection}`).join("; ")}`,
    );
  }
  if (share !== undefined) return createSuccessCell("chosen");
  if (capacityError) return createWarningCell(`fits, but its capacity cannot be read: ${capacityError}`);
  if (hasFailed) return "fits";
  return selected ? "fits, but gets no replicas" : "fits, but the spread constraints leave it out";
}

function renderAttempt({ affinityName, failure, clusters }: AttemptReport, isWide: boolean): string[] {
  const formatNumber = (value: number | undefined): string =>
    value === undefined || value === MAX_REPLICAS ? "-" : String(value);
  const rows = sortBy(clusters, [({ rank = Number.POSITIVE_INFINITY }) => rank]).map((cluster) => [
    cluster.name,
    ...[cluster.rank, ...(isWide ? [cluster.tier, cluster.score, cluster.capacity] : []), cluster.room].map(
      formatNumber,
    ),
    formatNumber(cluster.share || undefined),
    createResultCell(cluster, failure !== undefined),
  ]);
  const headers = ["CLUSTER", "RANK", ...(isWide ? ["TIER", "SCORE", "CAPACITY"] : []), "ROOM", "SHARE", "VERDICT"];
  const heading = affinityName ? [`Affinity term ${affinityName}: ${failure?.message ?? "used"}`] : [];
  return [...heading.map(sanitizeText), ...formatTable(headers, rows)];
}

/**
 * Whether the last attempt, which schedules from scratch, differs from the assignment that the workload converges to.
 */
function differsFromSchedule({ attempts, settled }: Explanation): boolean {
  const lastAttempt = attempts.at(-1);
  const assignments =
    lastAttempt?.clusters.flatMap(({ name, share }) => (share === undefined ? [] : [[name, share]])) ?? [];
  return lastAttempt !== undefined && !lastAttempt.failure && !isSameJson(Object.fromEntries(assignments), settled);
}

const INFERRED_SOURCES = { replicas: "the CRD's scale subresource", health: "the conditions in its status" };

function describeRule(subject: keyof Explanation["rules"], origin: ExplainedOrigin | undefined): string {
  if (!origin) return `${subject}: no rule`;
  if (origin.type === "unknown") return `${subject}: unknown, since you may not read the kind's rules`;
  return `${subject}: ${origin.type === "inferred" ? `inferred from ${INFERRED_SOURCES[subject]}` : describeOrigin(origin)}`;
}

/** The rules of a Healthy built-in kind are shown only with `isWide`. */
function describeRules({ rules, unhealthy }: Explanation, isWide: boolean): string[] {
  const isCustom = Object.values(rules).some((origin) => origin && origin.type !== "built-in");
  if (!isCustom && !isWide && !unhealthy.some(({ health }) => health === "Unhealthy")) return [];
  return [describeRule("replicas", rules.replicas), describeRule("health", rules.health)];
}

export function renderExplanation(explanation: Explanation, isWide: boolean): string {
  const { workload, replicas, strategy, policy, losers, requiredBy, current, settled, attempts, waitsFor } =
    explanation;
  const { runMode, rollout } = explanation;
  const buildLabeledRows = (label: string, values: readonly Cell[]): Cell[][] =>
    values.map((value, i) => [i ? "" : label, value]);
  const size = [
    replicas !== undefined && formatCount(replicas, "replica"),
    runMode ? RUN_MODE_LABELS[runMode] : strategy,
  ]
    .filter(Boolean)
    .join(", ");
  const summaryLines = formatColumns([
    ["Workload:", `${describeRef(workload)}${size && ` (${size})`}`],
    ["Policy:", policy ? describeRef(policy) : "none"],
    ...buildLabeledRows(
      "Lost:",
      losers.map(({ policy, why }) => `${describeRef(policy)}: ${why}`),
    ),
    ...buildLabeledRows("Rules:", describeRules(explanation, isWide)),
    ...buildLabeledRows("Not divided:", explanation.undividedReason ? [explanation.undividedReason] : []),
    ...buildLabeledRows("Required by:", requiredBy),
    ...buildLabeledRows(
      "Runs:",
      explanation.runs?.map(
        ({ cluster, state, succeeded, completions }) =>
          `${cluster}: ${state}${completions ? `, ${succeeded} of ${completions} succeeded` : ""}`,
      ) ?? [],
    ),
    ...buildLabeledRows("Now on:", Object.keys(current).length > 0 ? [describeReplicas(current, isWide)] : []),
    ...buildLabeledRows("Rollout:", rollout ? [`revision ${rollout.revision}, ${rollout.phase}`] : []),
    ...buildLabeledRows("Goes to:", isSameJson(current, settled) ? [] : [describeReplicas(settled, isWide)]),
    ...buildLabeledRows(
      "Health:",
      explanation.unhealthy.map(({ cluster, health, message }) => `${cluster}: ${health}: ${message}`),
    ),
    ...buildLabeledRows(
      "Old copies:",
      explanation.oldCopies.map(
        ({ cluster, action, reason, message }) => `${cluster}: ${ACTION_LABELS[action]} (${reason}): ${message}`,
      ),
    ),
    ...buildLabeledRows(
      "Waits for:",
      waitsFor.length > 0 ? waitsFor.map(formatReason).map(createWarningCell) : ["nothing"],
    ),
  ]);
  const caveat = "These are the shares of a new scheduling. It stays where it is until something calls for one.";
  return joinParagraphs(
    summaryLines,
    renderStageTable(rollout?.stages ?? [], Date.now()),
    ...attempts.map((attempt) => renderAttempt(attempt, isWide)),
    differsFromSchedule(explanation) ? [caveat] : [],
  );
}

type ClusterOutput = Omit<ClusterReport, "verdicts"> & { verdicts: Omit<FilterResult, "rejection">[] };

/** What `explain -o json` prints. */
export interface ExplanationOutput extends Omit<Explanation, "attempts" | "waitsFor"> {
  attempts: (Omit<AttemptReport, "clusters"> & { clusters: ClusterOutput[] })[];
  waitsFor: string[];
}

export function buildExplanationOutput(explanation: Explanation): ExplanationOutput {
  const attempts = explanation.attempts.map((attempt) => ({
    ...attempt,
    clusters: attempt.clusters.map((cluster) => ({
      ...cluster,
      verdicts: cluster.verdicts.map((result) => omit(result, ["rejection"])),
    })),
  }));
  return { ...explanation, attempts, waitsFor: explanation.waitsFor.map(formatReason) };
}
