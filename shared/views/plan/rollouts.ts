import { attempt } from "es-toolkit";
import type { Cluster } from "../../api/cluster.ts";
import { describeRef, getRef, type KubeObject, type ObjectRef } from "../../api/meta.ts";
import type { RolloutStrategy } from "../../api/rollout-policies.ts";
import { getRolloutPolicyError } from "../../domain/admission/rollout-policy.ts";
import { getDesiredClusters } from "../../domain/bindings/works.ts";
import type { SimulationContext } from "../../domain/eviction/simulation.ts";
import type { Interpreter } from "../../domain/interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../../domain/interpreters/operations.ts";
import { getTemplateContent, isUserKey } from "../../domain/propagation/template-revision.ts";
import { buildRevisionContent, getStagedContent, LAST_APPLIED } from "../../domain/rollouts/content.ts";
import { getStrategy } from "../../domain/rollouts/policy.ts";
import { buildStages } from "../../domain/rollouts/stages.ts";
import { parseJson } from "../../json/codec.ts";
import { isSameJson } from "../../json/digest.ts";
import { readOverrides } from "../../repositories/overrides.ts";
import { readRolloutPolicy } from "../../repositories/rollouts.ts";
import type { PlanEntry } from "./entry.ts";
import type { PlanInputs } from "./inputs.ts";

export interface PlannedStage {
  name: string;
  clusters: string[];
  /** Includes the approval of a preceding stage that has no clusters. */
  requireApproval: boolean;
  maxConcurrency: number;
  soakDuration?: string;
}

/** The stages that one template's edit would pass through. */
export interface PlannedRollout {
  workload: ObjectRef;
  policy: ObjectRef;
  /** If set, the edit reaches no cluster, and `stages` is empty. */
  policyError?: string;
  stages: PlannedStage[];
}

/** Whether `actual` has every field of `expected`. It may have more, such as the server's defaults. */
function hasFields(actual: unknown, expected: unknown): boolean {
  if (expected === undefined || expected === null) return true;
  if (typeof expected !== "object") return actual === expected;
  if (Array.isArray(expected) && expected.length !== ((actual as unknown[] | undefined)?.length ?? 0)) return false;
  return Object.entries(expected).every(([key, value]) => hasFields((actual as Record<string, unknown>)?.[key], value));
}

/** Without a replica rule that the command can run, the replica count is compared too. */
function getComparedContent(interpreter: Interpreter, object: KubeObject): unknown {
  const content = catchRuleError(() => getStagedContent(interpreter, object));
  return content instanceof RuleError
    ? getTemplateContent(object, (key) => isUserKey(key) && key !== LAST_APPLIED)
    : content;
}

/** As in `kubectl apply`, a field is removed only if the last applied manifest has it. */
function hasContentChange(interpreter: Interpreter, template: KubeObject, live: KubeObject): boolean {
  if (template === live) return false;
  const content = getComparedContent(interpreter, template);
  const lastApplied = live.metadata.annotations?.[LAST_APPLIED];
  const [, appliedContent] = attempt(() => lastApplied && getComparedContent(interpreter, parseJson(lastApplied)));
  return !hasFields(getComparedContent(interpreter, live), content) || !hasFields(content, appliedContent);
}

function buildPlannedStages(strategy: RolloutStrategy, targets: readonly { cluster: Cluster }[]): PlannedStage[] {
  const plannedStages: PlannedStage[] = [];
  let requireApproval = false;
  for (const [index, stage] of buildStages(strategy, targets).entries()) {
    requireApproval ||= stage.requireApproval ?? false;
    if (stage.targets.length === 0) continue;
    plannedStages.push({
      name: stage.name,
      clusters: stage.targets.map(({ cluster }) => cluster.metadata.name),
      requireApproval,
      maxConcurrency: stage.maxConcurrency,
      soakDuration: stage.soakMs > 0 ? strategy.stages[index]?.soakDuration : undefined,
    });
    requireApproval = false;
  }
  return plannedStages;
}

const getEntryKey = ({ kind, namespace = "", name }: Omit<ObjectRef, "apiVersion">): string =>
  `${kind}/${namespace}/${name}`;

/** The templates that are new, or whose content or overrides the manifests change, and that a rollout policy selects. */
export async function listPlannedRollouts(
  { inventory, liveInventory, settings, reporter }: PlanInputs,
  entries: readonly PlanEntry[],
  { clusters, fleet }: SimulationContext,
): Promise<PlannedRollout[]> {
  const [overrides, liveOverrides] = [await readOverrides(inventory.reader), await readOverrides(liveInventory.reader)];
  const entriesByKey = new Map(entries.map((entry) => [getEntryKey(entry), entry]));
  const rollouts: PlannedRollout[] = [];
  const allTargets = clusters.map((cluster) => ({ cluster }));
  const notes = new Set<string>();
  for (const template of inventory.listTemplates()) {
    const policy = await readRolloutPolicy({ settings, ...inventory.reader }, template);
    if (!policy) continue;
    const workload = getRef(template);
    const live = liveInventory.find(workload);
    const isUnchanged =
      live &&
      !hasContentChange(inventory.rules.planningInterpreter, template, live) &&
      isSameJson(
        buildRevisionContent(template, overrides).overrides,
        buildRevisionContent(live, liveOverrides).overrides,
      );
    if (isUnchanged) continue;
    // A dependency has no plan entry.
    const [entry, { binding }] = [entriesByKey.get(getEntryKey(workload)), inventory.findBinding(workload)];
    const names = entry ? Object.keys(entry.after) : binding ? [...getDesiredClusters(binding)] : [];
    const targets = names.flatMap((name) => fleet.find(name) ?? []);
    if (targets.length === 0) continue;
    const strategy = getStrategy(policy);
    // A misspelt cluster name would otherwise remove a canary stage with no output.
    for (const stage of strategy ? buildStages(strategy, allTargets) : []) {
      if (stage.targets.length === 0 && strategy?.stages.some(({ name }) => name === stage.name))
        notes.add(`${describeRef(getRef(policy))}: the stage ${stage.name} matches no cluster, so it is skipped`);
    }
    rollouts.push({
      workload,
      policy: getRef(policy),
      policyError: getRolloutPolicyError(policy),
      stages: strategy ? buildPlannedStages(strategy, targets) : [],
    });
  }
  for (const note of notes) reporter.note(note);
  return rollouts;
}
