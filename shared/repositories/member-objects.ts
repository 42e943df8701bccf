import { type Cluster, clusters } from "../api/cluster.ts";
import type { Task } from "../api/messages/task.ts";
import type { KubeObject } from "../api/meta.ts";
import { getWorkCluster } from "../api/names.ts";
import type { Work } from "../api/work.ts";
import { isBuiltIn } from "../domain/interpreters/built-in-kinds.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import { computeDifferences } from "../domain/members/member-object.ts";
import type { Difference } from "../domain/members/merge.ts";
import { canUpdate, type StampedManifest } from "../domain/members/ownership.ts";
import { getRetainedReplicaPaths, hasAutoscalerLabel, hasRetainReplicasLabel } from "../domain/members/replicas.ts";
import type { GetOptions, KubeClient } from "../kube/client.ts";
import { findDefinition, readInServedVersion } from "../kube/discovery/served-versions.ts";
import { salvageObject } from "../kube/salvage.ts";
import { hasStatus, UnservedError } from "../kube/transport/errors.ts";
import type { Collection, RepositoryContext } from "./context.ts";
import { readStampedManifests } from "./plane-id.ts";
import { readReplicasPath } from "./replicas-path.ts";

/**
 * For deletion rules, to which a malformed Cluster must not look deleted. Such a Cluster is returned with no status,
 * so it counts as unavailable, and never as a healthy replacement.
 */
export function findCluster(fleet: Collection<Cluster>, name: string): Cluster | undefined {
  const malformed = fleet.malformed.find(({ object }) => object.metadata.name === name);
  return malformed ? { ...salvageObject(clusters, malformed.object), status: undefined } : fleet.find(name);
}

export async function readWorkCluster(context: RepositoryContext, work: Work): Promise<Cluster | undefined> {
  return (await context.readCollection(clusters)).find(getWorkCluster(work));
}

/**
 * A manifest's object on a member, in any served version. A member without the kind has none. Throws `UnservedError`
 * while the kind's CRD exists and serves no version, since the object may then exist too.
 */
export async function readMemberObject(
  member: KubeClient,
  manifest: KubeObject,
  options?: GetOptions,
): Promise<KubeObject | undefined> {
  const found = await readInServedVersion(member, manifest, manifest.metadata, options);
  if (found || isBuiltIn(manifest)) return found?.object;
  const definition = await findDefinition(member, manifest).catch((error) =>
    // With narrow credentials, discovery is the only evidence.
    hasStatus(error, 403) ? undefined : Promise.reject(error),
  );
  if (definition) throw new UnservedError(`the member's CRD ${definition.metadata.name} serves no version`);
  return undefined;
}

/** What applying `manifest` would change, except for a replica count that the Work leaves to the member. */
export async function computeMemberDifferences(
  interpreter: Interpreter,
  member: KubeClient,
  work: Work,
  manifest: KubeObject,
  live: KubeObject,
): Promise<Difference[]> {
  const isAutoscaled = hasAutoscalerLabel(work);
  const retainedPaths =
    isAutoscaled || hasRetainReplicasLabel(manifest)
      ? getRetainedReplicaPaths(manifest, live, await readReplicasPath(interpreter, member, live), isAutoscaled)
      : [];
  return computeDifferences(interpreter, manifest, live, retainedPaths);
}

/** For each of a Work's manifests, its member object. Undefined for one that is absent or has another owner. */
export async function readOwnObjects(
  { kube }: RepositoryContext,
  member: KubeClient,
  work: Work,
): Promise<(KubeObject | undefined)[]> {
  const readOwnObject = async (manifest: StampedManifest): Promise<KubeObject | undefined> => {
    const live = await readMemberObject(member, manifest);
    return live && canUpdate(manifest, live) ? live : undefined;
  };
  return Promise.all((await readStampedManifests(kube, work)).map(readOwnObject));
}

/** One partition for each execution namespace, and so for each member. */
export function getWorkPartition({ ref }: Task): string | undefined {
  return ref.namespace;
}
