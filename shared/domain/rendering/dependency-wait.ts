/** A new or changed pod template is dispatched to a member only after the current revisions of its dependencies. */

import { intersectionBy } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { type Cluster, isUnavailable } from "../../api/cluster.ts";
import { getCondition, removeCondition, setCondition } from "../../api/conditions.ts";
import { isTerminating, type KubeObject } from "../../api/meta.ts";
import { getBindingId } from "../../api/names.ts";
import type { Work } from "../../api/work.ts";
import { computeDigest, isSameJson } from "../../json/digest.ts";
import { filterKeys, getPathValue } from "../../json/tree.ts";
import { formatTruncatedList } from "../../text/format-list.ts";
import { workRun } from "../bindings/job-progress.ts";
import { getRunMode, isHook } from "../bindings/job-traits.ts";
import { hasOtherOwner } from "../bindings/ownership.ts";
import { isSuspended } from "../bindings/suspension.ts";
import { getManifests, isApplied } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { type Dependency, getDependencyKey } from "../interpreters/parts/dependency.ts";
import { POD_DEPENDENCY_KINDS } from "../interpreters/parts/pod-dependencies.ts";
import { OverrideError, type OverridePolicies } from "../overrides/index.ts";
import { hasSamePodTemplate } from "./pod-template.ts";
import { renderWork } from "./render.ts";

/** On a binding, and only ever `True`: the pod template of some target waits for a dependency. */
export const AWAITING_DEPENDENCY_CONDITION = "AwaitingDependency";
const AWAITED_LABEL_PREFIX = "flotilla.dev/awaits-";
const MAX_MESSAGE_LENGTH = 1024;
/** karmada-agent reports no generation, so this is the timeout for it to report a rejection after a Work's edit. */
const AGENT_REPORT_TIMEOUT_MS = 3000;
/** An edit or creation that is undone before it reaches the dependency's Work causes no event on that Work. */
const UNRENDERED_RECHECK_MS = 30_000;

export interface DependencyBlocker {
  reason: string;
  /** Epoch ms. Set only if the blocker can end without an event. */
  recheckAt?: number;
}

export interface DependencyWait extends DependencyBlocker {
  cluster: string;
  /** The dependency, formatted by `describeRef`. */
  dependency: string;
  bindingName: string;
}

export interface DependencyState {
  interpreter: Interpreter;
  template: KubeObject;
  binding: Binding | undefined;
  cluster: Cluster;
  /** The dependency's Work for `cluster`. */
  work: Work | undefined;
  overrides: OverridePolicies;
  /** Set if only an earlier revision on the member blocks. The kubelet itself waits for a missing dependency. */
  canBeMissing?: boolean;
  /**
   * Set if the dependency's rollout withholds the template from `cluster`. It is then about to send it (`Imminent`), or
   * sends nothing (`Unassigned`), or assigns an earlier revision, which `work` has (`Rendered`) or lacks (`Unrendered`).
   */
  stagedState?: "Imminent" | "Unassigned" | "Rendered" | "Unrendered";
}

function isHookRun(binding: Binding, template: KubeObject): boolean {
  return getRunMode(binding) !== undefined && isHook(template);
}

/** Whether a first Work carries a new pod template, and is not the result of scaling or a failover. */
function isNewPodTemplate(binding: Binding): boolean {
  if (binding.spec.gracefulEvictionTasks?.length) return false;
  return !getCondition(binding, "FullyApplied") || listAwaitedLabels(binding).length > 0;
}

/** A hook's dependencies are often re-created for each run, so it also waits for one that the member lacks. */
export function canDependenciesBeMissing(binding: Binding, template: KubeObject, existing: Work | undefined): boolean {
  return !existing && !isHookRun(binding, template);
}

/** The dependencies that must be applied on the member before `rendered` replaces `existing`. */
export function listRequiredDependencies(
  interpreter: Interpreter,
  binding: Binding,
  template: KubeObject,
  rendered: Work,
  existing: Work | undefined,
): Dependency[] {
  const [[manifest], [previous] = []] = [getManifests(rendered), existing && getManifests(existing)];
  if (!binding.spec.propagateDeps || !manifest) return [];
  const shouldCheck = previous
    ? !hasSamePodTemplate(interpreter, manifest, previous)
    : !workRun.read(rendered)?.finished && (isHookRun(binding, template) || isNewPodTemplate(binding));
  if (!shouldCheck) return [];
  // A name that an override adds is not propagated, and one that it removes is not used.
  const shared = intersectionBy(
    interpreter.getDependencies(template),
    interpreter.getDependencies(manifest),
    getDependencyKey,
  );
  // Only the Works of these kinds enqueue the bindings that wait for them.
  return shared.filter(
    ({ kind, namespace, name }) =>
      name && namespace === template.metadata.namespace && POD_DEPENDENCY_KINDS.includes(kind),
  );
}

/** The content that pods can depend on. Omits labels and Karmada's annotations, which change with the binding. */
function getManifestContents(work: Work): unknown[] {
  return getManifests(work).map(({ metadata, ...content }) => [
    filterKeys(metadata.annotations, (key) => !key.includes(".karmada.io")),
    content,
  ]);
}

function hasCurrentRevision(
  { interpreter, template, binding, cluster, overrides }: DependencyState,
  work: Work,
): boolean {
  const bindingId = binding && !isTerminating(binding) && !hasOtherOwner(binding, template) && getBindingId(binding);
  if (!binding || !bindingId || bindingId !== getBindingId(work) || isTerminating(work)) return false;
  try {
    const desired = renderWork({
      interpreter,
      binding,
      template,
      cluster,
      overrides,
      replicas: undefined,
      existing: work,
      // Labels are not compared.
      newWorkId: "",
    });
    return isSameJson(getManifestContents(desired), getManifestContents(work));
  } catch (error) {
    if (error instanceof OverrideError) return false;
    throw error;
  }
}

/** When `spec` was last written, in epoch ms. */
function getSpecWriteTime({ metadata: { managedFields = [] } }: Work): number {
  const entries = managedFields.filter((entry) => getPathValue(entry, ["fieldsV1", "f:spec"]));
  return Math.max(0, ...entries.map((entry) => Date.parse(String(getPathValue(entry, ["time"]))) || 0));
}

/** Why the member does not have the revision of the dependency that is due there. Undefined if it does. */
export function getDependencyBlocker(state: DependencyState, now: number): DependencyBlocker | undefined {
  const { interpreter, cluster, work, canBeMissing, stagedState } = state;
  if (canBeMissing && !work) return undefined;
  if (stagedState === "Unassigned") return undefined;
  if (stagedState === "Imminent") return { reason: "its rollout has not reached this cluster" };
  if (!work || !(stagedState ? stagedState === "Rendered" : hasCurrentRevision(state, work))) {
    return { reason: "its present revision is not rendered", recheckAt: now + UNRENDERED_RECHECK_MS };
  }
  if (canBeMissing && work.metadata.generation === 1) return undefined;
  const appliedCondition = getCondition(work, "Applied");
  const isGenerationConfirmed = appliedCondition?.observedGeneration !== undefined || work.metadata.generation === 1;
  if (isApplied(interpreter, work) && isGenerationConfirmed) return undefined;
  if (isSuspended(work)) return { reason: "its dispatching is suspended" };
  if (appliedCondition?.status === "False") return { reason: appliedCondition.message ?? "the member rejects it" };
  if (isUnavailable(cluster))
    return {
      reason: "the cluster is down",
      recheckAt: isGenerationConfirmed ? undefined : now + UNRENDERED_RECHECK_MS,
    };
  const reason = "it is not applied yet";
  if (!isApplied(interpreter, work)) return { reason };
  const writtenAt = getSpecWriteTime(work);
  // The absolute value bounds the wait if the server's clock is ahead.
  const isRecent = Math.abs(now - writtenAt) < AGENT_REPORT_TIMEOUT_MS;
  return isRecent ? { reason, recheckAt: writtenAt + AGENT_REPORT_TIMEOUT_MS } : undefined;
}

/** The label by which an event about the Work of the binding `bindingName` finds the bindings that wait for it. */
export function getAwaitedLabel(bindingName: string): string {
  return AWAITED_LABEL_PREFIX + computeDigest(bindingName);
}

export function listAwaitedLabels({ metadata }: Binding): string[] {
  return Object.keys(metadata.labels ?? {}).filter((key) => key.startsWith(AWAITED_LABEL_PREFIX));
}

/** The same instance if unchanged. To save writes, the labels are removed together once `waits` is empty. */
export function applyAwaitedLabels(binding: Binding, waits: readonly DependencyWait[]): Binding {
  const current = binding.metadata.labels ?? {};
  const labels = waits.length
    ? { ...current, ...Object.fromEntries(waits.map(({ bindingName }) => [getAwaitedLabel(bindingName), "true"])) }
    : filterKeys(current, (key) => !key.startsWith(AWAITED_LABEL_PREFIX));
  const isUnchanged = Object.keys(labels).length === Object.keys(current).length;
  return isUnchanged ? binding : { ...binding, metadata: { ...binding.metadata, labels } };
}

/** The status that reports `waits`, or that clears the report. Undefined if nothing changes. */
export function computeWaitStatus(binding: Binding, waits: readonly DependencyWait[], now: number): Binding["status"] {
  const type = AWAITING_DEPENDENCY_CONDITION;
  const descriptions = waits.map(({ dependency, cluster, reason }) => `${dependency} on ${cluster} (${reason})`);
  const message = waits.length
    ? `The pod template waits for ${formatTruncatedList(descriptions, 3)}`.slice(0, MAX_MESSAGE_LENGTH)
    : "";
  if (message === (getCondition(binding, type)?.message ?? "")) return undefined;
  const { conditions: current } = binding.status ?? {};
  const conditions = message
    ? setCondition(current, { type, status: "True", reason: "DependencyNotApplied", message }, now)
    : removeCondition(current, type);
  return { ...binding.status, conditions };
}
