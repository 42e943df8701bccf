import type { Binding } from "../../api/binding.ts";
import { getCondition, setCondition } from "../../api/conditions.ts";
import { MOVING_CONDITION } from "../../domain/bindings/migration-state.ts";
import { buildWorkload } from "../../domain/eviction/replacement.ts";
import type { SimulationContext } from "../../domain/eviction/simulation.ts";
import { type DeletionDecision, describeMigration } from "../../domain/migration/decision.ts";
import { evaluateBinding } from "../../domain/migration/evaluate.ts";
import type { KubeClient } from "../../kube/client.ts";
import { mapConcurrently } from "../../kube/concurrency.ts";
import { ANY_VERSION } from "../../kube/list.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import { readInventories } from "../../repositories/member-inventory.ts";
import { readRolloutStatus } from "../../repositories/rollouts.ts";
import { listWorksOfBindings } from "../../repositories/works.ts";
import type { Reporter } from "../reporter.ts";
import { type CommandRules, isUnknownResult } from "../rules/command-rules.ts";

const CONCURRENT_READS = 8;

/**
 * Evaluates the old member objects of these bindings as `finish-eviction` does. Empty if the user may not read Works, or
 * if the decisions need a rule that the command cannot run.
 */
export async function readDeletionDecisions(
  rules: CommandRules,
  kube: KubeClient,
  allBindings: readonly Binding[],
  context: SimulationContext,
  { note }: Reporter,
): Promise<Map<Binding, DeletionDecision[]>> {
  const bindings = allBindings.filter(({ spec }) => !rules.hasUnreadRules(spec.resource));
  let hasUnknownResult = false;
  const interpreter = rules.interpreter.withCustomRules({
    onRuleError(error) {
      hasUnknownResult ||= isUnknownResult(error);
    },
  });
  try {
    // A consistent list may decode every Work in etcd. The decisions are only displayed, so the watch cache suffices.
    const works = await listWorksOfBindings(kube, bindings, ANY_VERSION);
    const rollouts = await mapConcurrently(bindings, CONCURRENT_READS, (binding) => readRolloutStatus(kube, binding));
    const workloads = bindings.map((binding, index) => ({
      ...buildWorkload(interpreter, binding, works[index] ?? [], (name) => context.fleet.find(name)?.cluster),
      stableDigest: rollouts[index]?.stableDigest,
    }));
    const pending = workloads
      .flatMap((workload) => evaluateBinding(workload, context))
      .flatMap((decision) => (decision.action === "keep" && decision.isPending ? (decision.work ?? []) : []));
    const inventories = await readInventories(interpreter, kube, pending, context);
    const decisions = new Map(
      workloads.map((workload) => [workload.binding, evaluateBinding(workload, context, inventories)]),
    );
    if (hasUnknownResult || bindings.length < allBindings.length)
      note("a webhook or a rule that you may not read is not run, so old copies are described by their bindings alone");
    return hasUnknownResult ? new Map() : decisions;
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    note("you may not read Works, so old copies are described by their bindings alone");
    return new Map();
  }
}

/** Whether the `Moving` condition reports that other objects block the deletion, without naming them. */
export function isAwaitingOthers(binding: Binding): boolean {
  const reason = getCondition(binding, MOVING_CONDITION)?.reason;
  return reason === "AwaitingWorkload" || reason === "AwaitingApplication";
}

/** Sets a `Moving` condition that names the objects which block the deletion of the old member objects. */
export function addBlockerNames(
  binding: Binding,
  decisions: readonly DeletionDecision[] | undefined,
  now: number,
): Binding {
  const blocker = isAwaitingOthers(binding) && decisions && describeMigration(decisions);
  if (!blocker) return binding;
  const conditions = setCondition(
    binding.status?.conditions,
    { type: MOVING_CONDITION, status: "True", ...blocker },
    now,
  );
  return { ...binding, status: { ...binding.status, conditions } };
}
