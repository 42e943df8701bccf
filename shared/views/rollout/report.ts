import { type Binding, getBindingType } from "../../api/binding.ts";
import { clusters } from "../../api/cluster.ts";
import { describeRef, type KubeObject, type ObjectRef } from "../../api/meta.ts";
import { clusterOverridePolicies, type OverridePolicy, overridePolicies } from "../../api/policies.ts";
import { isBuiltIn } from "../../domain/interpreters/built-in-kinds.ts";
import { getDigestKey, isSecret } from "../../domain/propagation/digest-key.ts";
import { hasObservedRevision } from "../../domain/propagation/template-revision.ts";
import { buildRevisionContent, computeRevisionDigest, computeSourceId } from "../../domain/rollouts/content.ts";
import type { KubeClient } from "../../kube/client.ts";
import { getErrorMessage, hasStatus } from "../../kube/transport/errors.ts";
import type { Reporter } from "../reporter.ts";
import { listServedObjects } from "../sources/listing.ts";
import { readBindingRules } from "../sources/rule-inputs.ts";
import { NoRolloutError, type StartedRollout } from "./find-rollout.ts";
import { buildRolloutProgress, type RolloutProgress } from "./progress.ts";

/** What `rollout status -o json` prints. */
export interface RolloutReport extends RolloutProgress {
  workload: ObjectRef;
  /** False while an edit or a command has not been processed. Absent if the user may not read the workload. */
  isCurrent?: boolean;
}

interface StagedWorkload {
  binding: Binding;
  template: KubeObject;
}

const silentReporter: Reporter = { note() {}, progress() {} };

export async function readStagedWorkload(
  kube: KubeClient,
  { metadata, status: { resource } }: StartedRollout,
): Promise<StagedWorkload> {
  const [binding, template] = await Promise.all([
    kube.get(getBindingType(metadata.namespace), metadata),
    kube.resolve(resource).then((type) => kube.get(type, resource)),
  ]);
  if (!binding || !template) throw new NoRolloutError(`${describeRef(resource)} has been deleted`);
  return { binding, template };
}

/** False for the binding of a template that has been deleted and created again. */
export function isOwnedBy({ metadata }: StartedRollout, binding: Binding): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === binding.metadata.uid) ?? false;
}

/** Whether the status of `rollout` describes the present template and overrides. `rollout` must have been read first. */
export async function hasProcessedEdits(
  kube: KubeClient,
  rollout: StartedRollout,
  { binding, template }: StagedWorkload,
): Promise<boolean> {
  const {
    metadata: { namespace },
    status,
  } = rollout;
  const isSameWorkload =
    isOwnedBy(rollout, binding) && (binding.spec.resource.uid ?? template.metadata.uid) === template.metadata.uid;
  if (!isSameWorkload) return false;
  const [clusterWide, namespaced] = (await Promise.all([
    listServedObjects(kube, clusterOverridePolicies, {}, silentReporter),
    namespace ? listServedObjects(kube, overridePolicies, { namespace }, silentReporter) : [],
  ])) as [OverridePolicy[], OverridePolicy[]];
  const content = buildRevisionContent(template, { clusterWide, namespaced });
  if (binding.spec.placement || !isBuiltIn(template))
    return hasObservedRevision(binding, template) && status.sourceId === computeSourceId(binding, content);
  // A dependency's binding may record no digest of the template, so the revision's digest is compared.
  if (isSecret(template) && !getDigestKey(template)) return false;
  const { interpreter } = await readBindingRules(kube, binding, silentReporter);
  return computeRevisionDigest(interpreter, content, template) === status.revision.digest;
}

/** Whether a command will replace the failure that the status still shows. */
function hasPendingCommand({ spec = {}, status: { revision } }: StartedRollout): boolean {
  const isPromoted = spec.promotedRevision === revision.number && spec.abortedRevision !== revision.number;
  return revision.result === "Failed" && (spec.retriedRevision === revision.number || isPromoted);
}

export async function readRolloutReport(kube: KubeClient, rollout: StartedRollout): Promise<RolloutReport> {
  const [workload, fleet] = await Promise.all([readStagedWorkload(kube, rollout), kube.listSalvaged(clusters)]);
  return {
    workload: rollout.status.resource,
    isCurrent: !hasPendingCommand(rollout) && (await hasProcessedEdits(kube, rollout, workload)),
    ...buildRolloutProgress(rollout.status, workload.binding, fleet),
  };
}

/** A user who may read only `rollout`, such as an approver, gets a report without stages. */
export function readAvailableReport(
  kube: KubeClient,
  rollout: StartedRollout,
  { note }: Reporter,
): Promise<RolloutReport> {
  return readRolloutReport(kube, rollout).catch((error) => {
    if (!hasStatus(error, 403)) throw error;
    note(`the clusters are not shown: ${getErrorMessage(error)}`);
    return { workload: rollout.status.resource, ...buildRolloutProgress(rollout.status, undefined, []) };
  });
}
