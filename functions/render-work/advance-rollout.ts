import type { Binding } from "../../shared/api/binding.ts";
import { describeRef, getRef, type KubeObject } from "../../shared/api/meta.ts";
import type { RolloutPolicy } from "../../shared/api/rollout-policies.ts";
import type { RolloutStatus } from "../../shared/api/workload-rollout.ts";
import { getRolloutPolicyError } from "../../shared/domain/admission/rollout-policy.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import { findDeliveredContent, isDelivered, listTargetWorks } from "../../shared/domain/rollouts/adoption.ts";
import {
  buildRevisionContent,
  computeRevisionDigest,
  computeSourceId,
  type RevisionContent,
} from "../../shared/domain/rollouts/content.ts";
import { getWorkDigest, observeTargets } from "../../shared/domain/rollouts/observe.ts";
import { getStrategy } from "../../shared/domain/rollouts/policy.ts";
import { buildRecoveredStatus } from "../../shared/domain/rollouts/recovery.ts";
import { completeRevision, startRevision } from "../../shared/domain/rollouts/revisions.ts";
import type { TargetState } from "../../shared/domain/rollouts/targets.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { readOverrides } from "../../shared/repositories/overrides.ts";
import { getRevisionSizeError } from "../../shared/repositories/revisions.ts";
import { deleteRollout, isStaged, readRolloutPolicy } from "../../shared/repositories/rollouts.ts";
import { computeWithCalls } from "../../shared/repositories/webhook-calls.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { readConfirmedDecision } from "./confirm-decision.ts";
import { readDependentHealth } from "./dependent-health.ts";
import type { GetRenderSource } from "./desired-works.ts";
import { isTemplateCurrent, readRevisionDigest, saveDigestKey } from "./identify-revision.ts";
import { ensureOwnRollout, saveRolloutStatus, saveStagedMarker } from "./rollout-storage.ts";
import { readStagedSources } from "./staged-sources.ts";

export interface Staging {
  /** The stored binding. */
  binding: Binding;
  /** Undefined if every cluster is sent the template. */
  getSource?: GetRenderSource;
  requeueAt?: number;
}

/** A revision that cannot be stored could not be rolled back to, so it is held as an invalid policy's is. */
function describePolicyError(policy: RolloutPolicy | undefined, live: RevisionContent): string | undefined {
  const error = policy && (getRolloutPolicyError(policy) ?? getRevisionSizeError(live));
  return error && `${describeRef(getRef(policy))}: ${error}`;
}

/** The status in which the Works' content is stable, for a template that was edited as its first policy was added. */
function adoptDeliveredContent(
  workload: Workload,
  template: KubeObject,
  live: RevisionContent,
  now: number,
): { status: RolloutStatus; content: RevisionContent } | undefined {
  const content = findDeliveredContent(workload, template, live.overrides);
  if (!content) return undefined;
  const digest = computeRevisionDigest(workload.interpreter, content, template);
  return { status: completeRevision(startRevision(undefined, digest, now), now), content };
}

/** Stores the rollout's next status, before any Work that follows from it. An unstaged workload causes no request. */
export async function advanceRollout(
  context: Context,
  workload: Workload,
  storedTemplate: KubeObject,
): Promise<Staging> {
  const hasStagedWorks = listTargetWorks(workload).some(([, work]) => getWorkDigest(work));
  const wasStaged = hasStagedWorks || isStaged(workload.binding);
  const policy = await readRolloutPolicy(context, storedTemplate).catch((error) => {
    // A role from before an upgrade forbids the policies. That blocks only the workloads that are already staged.
    if (!hasStatus(error, 403) || wasStaged) throw error;
    return undefined;
  });
  if (!policy && !wasStaged) return { binding: workload.binding };
  const rollout = await ensureOwnRollout(context, workload);
  if (!policy && (rollout?.status ? rollout.status.phase === "Complete" : !hasStagedWorks)) {
    // The Works lose their label first, since a labelled Work without a rollout means that its state was lost.
    if (hasStagedWorks) return { binding: workload.binding };
    if (rollout) await deleteRollout(context.kube, rollout);
    return { binding: await saveStagedMarker(context, workload.binding, undefined) };
  }
  const binding = await saveStagedMarker(context, workload.binding, "true");
  const template = await saveDigestKey(context, storedTemplate);
  const live = buildRevisionContent(template, await readOverrides(context, { consistentRead: "recent" }));
  const stored = rollout?.status;
  const digest = await readRevisionDigest(context, binding, stored, live, template);
  const isEdited = stored?.revision.digest !== digest;
  if (stored && isEdited && !(await isTemplateCurrent(context, template)))
    return { binding, getSource: () => undefined, requeueAt: context.now() };

  const now = context.now();
  const readTargets = (state: Workload): Promise<TargetState[]> =>
    readDependentHealth(context, binding, stored, observeTargets(state, context.settings.clusterMonitorGracePeriod));
  const targets = await readTargets(workload);
  const isAlreadyDelivered = isEdited && (await computeWithCalls(() => isDelivered(workload, template, live)));
  const previous = stored ?? buildRecoveredStatus(targets, digest, isAlreadyDelivered, now);
  const adopted =
    previous || isAlreadyDelivered
      ? undefined
      : await computeWithCalls(() => adoptDeliveredContent(workload, template, live, now));
  const contents = new Map([[digest, live]]);
  if (adopted) contents.set(adopted.status.revision.digest, adopted.content);
  const { status: decided, requeueAt } = await readConfirmedDecision(context, workload, readTargets, {
    status: previous ?? adopted?.status,
    commands: rollout?.spec ?? {},
    strategy: policy && getStrategy(policy),
    policyError: describePolicyError(policy, live),
    digest,
    isAlreadyDelivered,
    targets,
    now,
  });
  const status = { ...decided, resource: { ...getRef(template) }, sourceId: computeSourceId(binding, live) };
  if (!isSameJson(status, stored)) await saveRolloutStatus(context, binding, rollout, status, contents);
  const getSource = await readStagedSources(context, { ...workload, binding }, status, { ...live, template });
  return { binding, getSource, requeueAt };
}
