import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import type { DeletionMark } from "../../shared/api/records.ts";
import type { Work } from "../../shared/api/work.ts";
import { buildWorkload } from "../../shared/domain/eviction/replacement.ts";
import { createSimulationContext, type SimulationContext } from "../../shared/domain/eviction/simulation.ts";
import type { Interpreter } from "../../shared/domain/interpreters/interpreter.ts";
import type { DeletionDecision } from "../../shared/domain/migration/decision.ts";
import { evaluateBinding } from "../../shared/domain/migration/evaluate.ts";
import type { MemberInventory } from "../../shared/domain/migration/inventory.ts";
import { removeDeletionMark } from "../../shared/domain/migration/updates.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { getSalvageOrigin } from "../../shared/kube/salvage.ts";
import { createBatcher } from "../../shared/repositories/batcher.ts";
import { confirmDeletions } from "../../shared/repositories/confirm-deletion.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { readInventories } from "../../shared/repositories/member-inventory.ts";
import { findCluster } from "../../shared/repositories/member-objects.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import type { Context } from "../../shared/runtime/function.ts";

/** Maximum age of a deletion mark in ms. After it, the deletion is evaluated again before it is carried out. */
const MAX_MARK_AGE_MS = 5000;

export function isDeletionMarkCurrent({ at = "" }: DeletionMark, now: number): boolean {
  return now - Date.parse(at) < MAX_MARK_AGE_MS;
}

interface InventoryQuery {
  interpreter: Interpreter;
  work: Work;
  simulationContext: SimulationContext;
}

async function readInventoryBatch(
  kube: KubeClient,
  queries: readonly InventoryQuery[],
): Promise<Map<string, MemberInventory>[]> {
  const candidates = queries.map(({ work }) => work);
  const { interpreter, simulationContext } = queries.at(-1) as InventoryQuery;
  const inventories = await readInventories(interpreter, kube, candidates, simulationContext);
  return queries.map(() => inventories);
}

const readSharedInventory = createBatcher(readInventoryBatch, { lingerMs: 200 });

/**
 * Evaluates a Work without its deletion mark, as after an outage between the decision and the deletion. If it must
 * stay, the deletion mark is removed, so that `finish-eviction` evaluates the Work again.
 */
export async function isDeletionStillAllowed(
  task: Task,
  context: Context,
  binding: Binding,
  work: Work,
): Promise<boolean> {
  // The evaluation needs the whole binding, so a salvaged one with omitted fields cannot allow a deletion.
  if (getSalvageOrigin(binding)) return false;
  const { interpreter, kube } = await addKindRules(context, task, binding.spec.resource);
  const [ownedWorks, fleet] = await Promise.all([
    listBindingWorks(context, task, binding, { consistentRead: true }),
    context.readCollection(clusters, { consistentRead: true }),
  ]);
  const unmarked = removeDeletionMark(binding, work);
  const workload = buildWorkload(interpreter, unmarked, ownedWorks, (name) => findCluster(fleet, name));
  const simulationContext = createSimulationContext(fleet.items, context.settings, context.now());
  const evaluateWork = (inventories?: Map<string, MemberInventory>): DeletionDecision[] =>
    evaluateBinding(workload, simulationContext, inventories).filter(
      (decision) => decision.work?.metadata.uid === work.metadata.uid,
    );

  const bindingDecisions = evaluateWork();
  const isPending = bindingDecisions.some((decision) => decision.action === "keep" && decision.isPending);
  const [decision] = await confirmDeletions(
    context,
    workload,
    isPending
      ? evaluateWork(await readSharedInventory(kube, { interpreter, work, simulationContext }))
      : bindingDecisions,
  );
  if (decision?.action === "delete") return true;
  await kube.update(getBindingType(binding.metadata.namespace), unmarked);
  return false;
}
