import type { Binding } from "../../api/binding.ts";
import { clusters } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { getRolloutType } from "../../api/workload-rollout.ts";
import { hasOpenMigration, RETAINED_CONDITION } from "../../domain/bindings/migration-state.ts";
import { createSimulationContext } from "../../domain/eviction/simulation.ts";
import type { DeletionDecision } from "../../domain/migration/decision.ts";
import { getErrorMessage, hasStatus, UnservedError } from "../../kube/transport/errors.ts";
import { isStaged } from "../../repositories/rollouts.ts";
import { InputError } from "../../text/input-error.ts";
import { buildSimulationContext, prepareClusters } from "../plan/fleet.ts";
import type { PlanInputs } from "../plan/inputs.ts";
import { formatReason, type Reason } from "../reasons.ts";
import { buildRolloutProgress, type RolloutProgress } from "../rollout/progress.ts";
import { listBlockedTasks } from "../sources/blocked-tasks.ts";
import { readDeletionDecisions } from "../sources/deletion-decisions.ts";
import { buildExplanation, type Explanation } from "./explanation.ts";
import { readHealthReports } from "./kind-rules.ts";
import { type ExplainTarget, findExplainTarget } from "./target.ts";

/** The deletion decisions for the live objects, ignoring the manifests. */
async function readCurrentDeletionDecisions(
  { liveRules, kube, settings, reporter }: PlanInputs,
  binding: Binding | undefined,
  now: number,
): Promise<DeletionDecision[]> {
  if (!kube || !binding || !(hasOpenMigration(binding) || getCondition(binding, RETAINED_CONDITION))) return [];
  const context = createSimulationContext(await kube.listSalvaged(clusters), settings, now);
  return (await readDeletionDecisions(liveRules, kube, [binding], context, reporter)).get(binding) ?? [];
}

async function readBlockers(
  { name, isKind }: ExplainTarget,
  { kube, namespace, reporter }: PlanInputs,
): Promise<Reason[]> {
  return (kube ? await listBlockedTasks(kube, reporter) : [])
    .filter(({ object }) => object.name === name && isKind(object) && (object.namespace ?? namespace) === namespace)
    .map(({ message }) => ({ code: "Blocked", message }));
}

async function readRolloutProgress(
  { kube, inventory, reporter }: PlanInputs,
  binding: Binding | undefined,
): Promise<RolloutProgress | undefined> {
  if (!kube || !binding || !isStaged(binding)) return undefined;
  const type = getRolloutType(binding.metadata.namespace);
  const rollout = await kube.get(type, binding.metadata).catch((error) => {
    if (!hasStatus(error, 403, 404) && !(error instanceof UnservedError)) throw error;
    reporter.note(`the stage of each cluster is not shown: ${getErrorMessage(error)}`);
  });
  return rollout?.status && buildRolloutProgress(rollout.status, binding, inventory.getCollection(clusters).items);
}

/** Explains `target`, which must be the `templateFilter` with which `inputs` was read. */
export async function readExplanation(target: ExplainTarget, inputs: PlanInputs): Promise<Explanation> {
  const blockers = await readBlockers(target, inputs);
  const workload = await findExplainTarget(target, inputs).catch((error) => {
    // A deleted template's objects may still be on members.
    throw error instanceof InputError && blockers.length
      ? new InputError([error.message, ...blockers.map(formatReason)].join("; "))
      : error;
  });
  const now = Date.now();
  const context = buildSimulationContext(inputs, prepareClusters(inputs, [workload], now), now);
  const explanation = buildExplanation(
    workload,
    inputs.inventory,
    context,
    await readCurrentDeletionDecisions(inputs, workload.stored, now),
    await readHealthReports(inputs, workload.stored),
  );
  explanation.waitsFor.unshift(...blockers);
  return { ...explanation, rollout: await readRolloutProgress(inputs, workload.stored) };
}
