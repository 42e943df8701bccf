import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import { clusters } from "../../shared/api/cluster.ts";
import { type Condition, getCondition } from "../../shared/api/conditions.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isTerminating } from "../../shared/api/meta.ts";
import { hasOpenMigration } from "../../shared/domain/bindings/migration-state.ts";
import { getEvictionBlock } from "../../shared/domain/eviction/blocked.ts";
import { buildWorkload, type Workload } from "../../shared/domain/eviction/replacement.ts";
import { createSimulationContext } from "../../shared/domain/eviction/simulation.ts";
import { RuleError } from "../../shared/domain/interpreters/operations.ts";
import { findRuleFailure, setRuleCondition } from "../../shared/domain/members/conditions.ts";
import { evaluateBinding } from "../../shared/domain/migration/evaluate.ts";
import { RENDERED_CONDITION } from "../../shared/domain/rendering/render-condition.ts";
import { setRolloutCondition } from "../../shared/domain/rollouts/condition.ts";
import { isRolloutPending } from "../../shared/domain/rollouts/template-status.ts";
import { addDeferredStatus } from "../../shared/domain/scheduling/reconcile/deferred-status.ts";
import {
  computeHealthDeadline,
  HEALTHY_CONDITION,
  updateHealthConditions,
} from "../../shared/domain/status/health-conditions.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { addKindRules } from "../../shared/repositories/interpreter.ts";
import { readRolloutStatus } from "../../shared/repositories/rollouts.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import { createWorkFanOut, getClusterWorksRef, UNORDERED } from "../../shared/runtime/fan-out/works.ts";
import {
  type Context,
  defineFunction,
  defineTrigger,
  type RequeueResult,
  type Step,
} from "../../shared/runtime/function.ts";
import { bindingWatch, deletionMarksField } from "../../shared/runtime/watches/bindings.ts";
import { clusterWatch, noExecuteField, readyField, unavailableField } from "../../shared/runtime/watches/clusters.ts";
import { statusField, terminatingField } from "../../shared/runtime/watches/common-fields.ts";
import { RULE_WATCHES } from "../../shared/runtime/watches/interpreters.ts";
import { rolloutWatch } from "../../shared/runtime/watches/rollouts.ts";
import { inactiveField, suspendedField, workWatch } from "../../shared/runtime/watches/works.ts";
import { computeBindingStatus } from "./binding-status.ts";
import { readPendingClusters } from "./pending-clusters.ts";
import { computeTemplateStatus, readTemplate, saveTemplateStatus } from "./template.ts";
import { jobProgressField, reportedField } from "./watched-fields.ts";

const PENDING_CLUSTER_RECHECK_MS = 30_000;

/** A health timer re-arms itself, so only a new timeout needs one. A resync or a retry replaces one that was lost. */
function isHealthTimerRequired(task: Task, binding: Binding, next: Condition | undefined): boolean {
  const isRepair = task.isRetry || task.hints?.includes("resync");
  return isRepair || getCondition(binding, HEALTHY_CONDITION)?.reason !== next?.reason;
}

/** No status is written until a Work reports, unless the binding is scheduled to no cluster and so gets no Work. */
function hasDeliveryStatus({ binding, works }: Workload): boolean {
  const isEmpty = works.length === 0 && !binding.spec.clusters?.length && binding.status?.lastScheduledTime;
  return Boolean(isEmpty || works.some((work) => work.status) || getCondition(binding, "FullyApplied"));
}

async function aggregateReports(
  task: Task,
  context: Context<"health">,
  { isHealthTimer }: { isHealthTimer: boolean },
): Promise<RequeueResult | undefined> {
  const { kube, settings } = context;
  const type = getBindingType(task.ref.namespace);
  // Never `task.object`: it is often stale after the debounce, and a conflict costs more than a read.
  const stored = await kube.get(type, task.ref, { cache: "ordered" });
  if (!stored || isTerminating(stored)) return;
  if (isHealthTimer && getCondition(stored, HEALTHY_CONDITION)?.status !== "Unknown") return;
  const { interpreter } = await addKindRules(context, task, stored.spec.resource);
  // The binding and the template are read before the Works that their statuses are derived from.
  const template = await readTemplate(context, stored);
  const [works, fleet] = await Promise.all([listBindingWorks(context, task, stored), context.readCollection(clusters)]);
  // It is written before the Works that follow from it, so it is read after them.
  const rolloutStatus = await readRolloutStatus(kube, stored);
  const now = context.now();
  const simulationContext = createSimulationContext(fleet.items, settings, now);
  const binding = addDeferredStatus(stored, simulationContext.fleet, settings, now);
  const { blocker: evictionBlock, recheckAt } = getEvictionBlock(binding, fleet, settings, now);
  const requeue = recheckAt ? { at: recheckAt } : undefined;

  const stableDigest = rolloutStatus?.stableDigest;
  const workload = { ...buildWorkload(interpreter, binding, works, (name) => fleet.find(name)), stableDigest };
  const decisions = evaluateBinding(workload, simulationContext);
  const isPending = isRolloutPending(workload, template, rolloutStatus);
  const healthInput = { workload, template, settings, now, isRolloutPending: isPending };
  const status = updateHealthConditions(computeBindingStatus(workload, evictionBlock, decisions, now), healthInput);
  const health = getCondition({ status }, HEALTHY_CONDITION);
  const notBefore = computeHealthDeadline(health, healthInput);
  if (notBefore && (isHealthTimer || isHealthTimerRequired(task, binding, health)))
    context.enqueue("health", task.ref, { notBefore });
  const hasMigration = evictionBlock || decisions.length > 0 || hasOpenMigration({ ...binding, status });
  const isReported = hasMigration || rolloutStatus || hasDeliveryStatus(workload);
  // A template that has no status looks ready to kstatus, so one that cannot be delivered gets a status.
  const hasFailed = ["Scheduled", RENDERED_CONDITION].some((type) => getCondition(binding, type)?.status === "False");
  if (!isReported && !hasFailed) return requeue;

  const pendingClusters = template ? await readPendingClusters(context, binding, fleet.items) : [];
  const templateStatus = await computeTemplateStatus(healthInput, status, decisions, pendingClusters);
  const ruleFailure = templateStatus instanceof RuleError ? templateStatus.message : findRuleFailure(works);
  const bindingStatus = {
    ...status,
    conditions: setRolloutCondition(setRuleCondition(status.conditions, ruleFailure, now), rolloutStatus, now),
  };
  if (isReported && !isSameJson(bindingStatus, stored.status)) await kube.updateStatus(type, binding, bindingStatus);
  if (
    template &&
    templateStatus &&
    !(templateStatus instanceof RuleError) &&
    !isSameJson(templateStatus, template.status)
  )
    await saveTemplateStatus(context, template, templateStatus);
  // If the scheduler then does not choose a pending cluster, no event follows.
  return pendingClusters.length
    ? { at: Math.min(now + PENDING_CLUSTER_RECHECK_MS, recheckAt ?? Number.POSITIVE_INFINITY) }
    : requeue;
}

const aggregateOnChange: Step<"health"> = (task, context) => aggregateReports(task, context, { isHealthTimer: false });
const aggregateOnTimer: Step<"health"> = (task, context) => aggregateReports(task, context, { isHealthTimer: true });

const background = true;

export const aggregateStatus = defineFunction({
  name: "aggregate-status",
  summary: "Aggregates the Works' status on the binding and the template, and reports migration progress",
  replaces: "karmada-controller-manager",
  debounceMs: 250,
  isAggregator: true,
  triggers: [
    defineTrigger(workWatch, {
      types: ["modified"],
      fields: [statusField, terminatingField, suspendedField, inactiveField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background,
    }),
    defineTrigger(workWatch, { types: ["deleted"], step: "binding", getObjectRef: ({ owner }) => owner, background }),
    defineTrigger(bindingWatch, {
      types: ["modified"],
      fields: [reportedField, deletionMarksField, jobProgressField],
      step: "binding",
      background,
    }),
    defineTrigger(rolloutWatch, {
      types: ["modified", "deleted"],
      fields: [statusField],
      step: "binding",
      getObjectRef: ({ owner }) => owner,
      background,
    }),
    defineTrigger(bindingWatch, { types: ["resync"], step: "binding", background }),
    defineTrigger(clusterWatch, {
      types: ["modified"],
      fields: [unavailableField, readyField, noExecuteField],
      step: "sweep",
      getObjectRef: getClusterWorksRef,
      background,
    }),
  ],
  cacheWatches: RULE_WATCHES,
  steps: {
    binding: aggregateOnChange,
    health: aggregateOnTimer,
    sweep: createWorkFanOut("binding", "binding", UNORDERED),
  },
});
