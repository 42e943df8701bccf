/** The binding conditions that record a workload's readiness. They change with `aggregatedStatus`, in the same write. */

import type { Binding, MemberObjectStatus } from "../../api/binding.ts";
import { type Condition, getCondition, removeCondition, setCondition } from "../../api/conditions.ts";
import { TEMPLATE_UID } from "../../api/manifest-keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Settings } from "../../api/settings.ts";
import { getPathValue } from "../../json/tree.ts";
import { formatNames } from "../../text/format-list.ts";
import { isIdleTarget, jobProgress } from "../bindings/job-progress.ts";
import { getDesiredClusters, getManifests } from "../bindings/works.ts";
import { getHealthBlocker, type Workload } from "../eviction/replacement.ts";
import { parseConditions } from "../interpreters/parts/conditions.ts";
import { getTemplateGeneration } from "../interpreters/parts/generation.ts";
import { getReflectedGeneration } from "../interpreters/parts/reflected-object.ts";
import { removeDisablingConditions } from "../propagation/webhooks.ts";

/** Always `True`. It names the latest generation of the template that was healthy on every target. */
export const BECAME_READY_CONDITION = "BecameReady";
/** Absent while no target is unhealthy, `Unknown` until the timeout, and then `False`. */
export const HEALTHY_CONDITION = "Healthy";

const PROGRESS_COUNT_FIELDS = [
  "generation",
  "updatedReplicas",
  "availableReplicas",
  "updatedNumberScheduled",
  "numberAvailable",
];

export interface HealthInput {
  workload: Workload;
  /** Undefined for a kind whose template is not read. */
  template: KubeObject | undefined;
  settings: Pick<Settings, "workloadUnhealthyThreshold">;
  now: number;
  /** Set while a staged rollout may still fail, although every target may be healthy. */
  isRolloutPending?: boolean;
}

type BindingStatus = NonNullable<Binding["status"]>;

/** Karmada's CRD has no field for `generation`, so the message contains it. It is 0 for a kind without generations. */
function formatRolloutMessage({ spec }: Binding, generation: number): string {
  return `${generation ? `Generation ${generation} of the` : "The"} template ${spec.resource.uid} became healthy on every target`;
}

export function getReadyGeneration({ message = "" }: Condition): number | undefined {
  return Number(/^Generation (\d+) /.exec(message)?.[1]) || undefined;
}

/** The template generation that every target has applied and reports healthy, if there is one. */
function computeReadyGeneration({ workload, template, isRolloutPending }: HealthInput): number | undefined {
  if (isRolloutPending) return undefined;
  const { binding, activeWorks } = workload;
  const { metadata, spec, status } = binding;
  const isScheduled = getCondition(binding, "Scheduled")?.status === "True";
  if (!isScheduled || status?.schedulerObservedGeneration !== metadata.generation) return undefined;
  if (jobProgress.read(binding)?.outcome === "Failed") return undefined;
  const targets = spec.clusters?.filter(({ name }) => activeWorks.has(name) || !isIdleTarget(binding, name)) ?? [];
  if (targets.length === 0) {
    return template && getPathValue(template, ["spec", "replicas"]) === 0 ? template.metadata.generation : undefined;
  }
  // The parallelism of a Job's run can be less than its assigned replicas.
  const requiredTargets = jobProgress.read(binding) ? targets.map(({ name }) => ({ name })) : targets;
  if (getHealthBlocker(workload, requiredTargets)) return undefined;
  const manifests = targets.flatMap(({ name }) => activeWorks.get(name) ?? []).flatMap(getManifests);
  if (manifests.some(({ metadata }) => metadata.annotations?.[TEMPLATE_UID] !== spec.resource.uid)) return undefined;
  const generations = new Set(manifests.map((manifest) => getTemplateGeneration(manifest) ?? 0));
  if (template) generations.add(removeDisablingConditions(template).metadata.generation ?? 0);
  return generations.size === 1 ? [...generations][0] : undefined;
}

function updateBecameReadyCondition(conditions: Condition[], input: HealthInput): Condition[] {
  const generation = computeReadyGeneration(input);
  if (generation === undefined) return conditions;
  const message = formatRolloutMessage(input.workload.binding, generation);
  if (getCondition({ status: { conditions } }, BECAME_READY_CONDITION)?.message === message) return conditions;
  const condition = { type: BECAME_READY_CONDITION, status: "True", reason: "Ready", message } as const;
  return setCondition(removeCondition(conditions, BECAME_READY_CONDITION), condition, input.now);
}

function getCount(status: MemberObjectStatus["status"], field: string): number {
  return typeof status?.[field] === "number" ? status[field] : 0;
}

function hasExceededDeadline({ status }: MemberObjectStatus): boolean {
  const isObserved = getCount(status, "observedGeneration") >= getCount(status, "generation");
  return isObserved && parseConditions(status).some(({ reason }) => reason === "ProgressDeadlineExceeded");
}

/** A paused Deployment has no progress deadline, so its outdated pods are no failure while they are available. */
function isPausedAndAvailable({ template }: HealthInput, { status }: MemberObjectStatus): boolean {
  const isPaused = template?.kind === "Deployment" && getPathValue(template, ["spec", "paused"]) === true;
  return isPaused && getCount(status, "unavailableReplicas") === 0;
}

function findPreviousStatus({ status }: Binding, { clusterName }: MemberObjectStatus): MemberObjectStatus | undefined {
  return status?.aggregatedStatus?.find((previous) => previous.clusterName === clusterName);
}

function hasProgressed(binding: Binding, current: MemberObjectStatus): boolean {
  const previous = findPreviousStatus(binding, current)?.status;
  return PROGRESS_COUNT_FIELDS.some((field) => getCount(current.status, field) > getCount(previous, field));
}

function hasSameGeneration(previous: MemberObjectStatus | undefined, current: MemberObjectStatus): boolean {
  return getReflectedGeneration(previous?.status) === getReflectedGeneration(current.status);
}

/** Whether the member object was healthy with the spec that it still has. */
function hasDegraded(binding: Binding, current: MemberObjectStatus): boolean {
  const previous = findPreviousStatus(binding, current);
  return previous?.health === "Healthy" && hasSameGeneration(previous, current);
}

/** When (epoch ms) an `Unknown` condition becomes `False`. Undefined for any other. */
export function computeHealthDeadline(
  condition: Condition | undefined,
  { template, settings }: Pick<HealthInput, "template" | "settings">,
): number | undefined {
  if (condition?.status !== "Unknown") return undefined;
  const deadlineSeconds =
    condition.reason === "Progressing" && getPathValue(template, ["spec", "progressDeadlineSeconds"]);
  const timeoutMs = typeof deadlineSeconds === "number" ? deadlineSeconds * 1000 : settings.workloadUnhealthyThreshold;
  return Date.parse(condition.lastTransitionTime ?? "") + timeoutMs;
}

function updateHealthyCondition(
  conditions: Condition[],
  statuses: MemberObjectStatus[],
  input: HealthInput,
): Condition[] {
  const { binding } = input.workload;
  const stored = getCondition(binding, HEALTHY_CONDITION);
  const otherConditions = removeCondition(conditions, HEALTHY_CONDITION);
  const setHealthCondition = (base: Condition[], status: Condition["status"], reason: string, message: string) =>
    setCondition(base, { type: HEALTHY_CONDITION, status, reason, message }, input.now);
  if (jobProgress.read(binding)?.outcome === "Failed") {
    return setHealthCondition(conditions, "False", "Failed", `The ${binding.spec.resource.kind} has failed`);
  }
  const targetNames = getDesiredClusters(binding);
  const targets = statuses.filter(({ clusterName }) => targetNames.has(clusterName));
  const unhealthyTargets = targets.filter(
    (target) => target.health === "Unhealthy" && !isPausedAndAvailable(input, target),
  );
  if (unhealthyTargets.length === 0) {
    // An unreachable cluster is no evidence of recovery.
    const isUnobserved = targets.length > 0 && targets.every(({ health }) => health === "Unknown");
    return isUnobserved && stored?.status === "False" ? conditions : otherConditions;
  }
  const message = `Unhealthy on ${formatNames(unhealthyTargets.map(({ clusterName }) => clusterName))}`;
  // The reason is part of the event's id, so it stays the same until the workload recovers.
  if (stored?.status === "False") return setHealthCondition(conditions, "False", stored.reason ?? "Degraded", message);
  if (unhealthyTargets.some(hasExceededDeadline))
    return setHealthCondition(conditions, "False", "ProgressDeadlineExceeded", message);

  const isDegraded = stored
    ? stored.reason === "Degraded" &&
      unhealthyTargets.every((current) => hasSameGeneration(findPreviousStatus(binding, current), current))
    : unhealthyTargets.every((current) => hasDegraded(binding, current));
  // Counts of a degraded workload rise whenever a crashing pod restarts, so only a rollout resets the timeout.
  const isReset = !isDegraded && unhealthyTargets.some((current) => hasProgressed(binding, current));
  if (!isReset && (computeHealthDeadline(stored, input) ?? Number.POSITIVE_INFINITY) <= input.now) {
    return setHealthCondition(conditions, "False", isDegraded ? "Degraded" : "ProgressDeadlineExceeded", message);
  }
  return setHealthCondition(
    isReset ? otherConditions : conditions,
    "Unknown",
    isDegraded ? "Degraded" : "Progressing",
    message,
  );
}

/** `status`, the binding's next status, with `BecameReady` and `Healthy` updated. */
export function updateHealthConditions(status: BindingStatus, input: HealthInput): BindingStatus {
  const conditions = updateHealthyCondition(status.conditions ?? [], status.aggregatedStatus ?? [], input);
  return { ...status, conditions: updateBecameReadyCondition(conditions, input) };
}
