import type { Binding } from "../api/binding.ts";
import type { KubeObject } from "../api/meta.ts";
import { type RolloutPolicy, rolloutPolicyTypes } from "../api/rollout-policies.ts";
import { getRolloutType, STAGED, type WorkloadRollout } from "../api/workload-rollout.ts";
import { findRolloutPolicy } from "../domain/rollouts/policy.ts";
import { listReferencedDigests } from "../domain/rollouts/revisions.ts";
import type { KubeClient } from "../kube/client.ts";
import type { CollectionReader } from "./policies.ts";
import { deleteRevisions, listRevisions } from "./revisions.ts";

export async function readRolloutPolicy(
  context: CollectionReader,
  template: KubeObject,
): Promise<RolloutPolicy | undefined> {
  const collections = await Promise.all(
    rolloutPolicyTypes.map((type) => context.readCollection(type, { skipIfKnownEmpty: true })),
  );
  // A namespaced policy ranks above every cluster-wide one.
  return collections.map((collection) => findRolloutPolicy(template, collection)).find(Boolean);
}

export const isStaged = ({ metadata }: Binding): boolean => metadata.annotations?.[STAGED] !== undefined;

export function readRollout(kube: KubeClient, { metadata }: Binding): Promise<WorkloadRollout | undefined> {
  return kube.get(getRolloutType(metadata.namespace), metadata, { cache: "ordered" });
}

/** The revisions go first, since only the rollout names them. */
export async function deleteRollout(kube: KubeClient, rollout: WorkloadRollout): Promise<void> {
  if (rollout.status)
    await deleteRevisions(kube, await listRevisions(kube, rollout, listReferencedDigests(rollout.status)));
  await kube.delete(getRolloutType(rollout.metadata.namespace), rollout, { unchanged: true });
}

/** It makes no request for an unstaged workload. */
export async function readRolloutStatus(kube: KubeClient, binding: Binding): Promise<WorkloadRollout["status"]> {
  return isStaged(binding) ? (await readRollout(kube, binding))?.status : undefined;
}
