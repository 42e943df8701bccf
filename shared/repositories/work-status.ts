import { isPull, isUnavailable } from "../api/cluster.ts";
import type { Work } from "../api/work.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import { RuleError } from "../domain/interpreters/operations.ts";
import { computeWorkConditions } from "../domain/members/conditions.ts";
import { canUpdate, type StampedManifest } from "../domain/members/ownership.ts";
import { isSynced } from "../domain/members/sync.ts";
import { computeWorkStatus, type ObservedMemberObject } from "../domain/members/work-status.ts";
import type { KubeClient } from "../kube/client.ts";
import { UnservedError } from "../kube/transport/errors.ts";
import type { RepositoryContext } from "./context.ts";
import { computeMemberDifferences, readMemberObject, readWorkCluster } from "./member-objects.ts";
import { readStampedManifests } from "./plane-id.ts";
import { computeWithCalls } from "./webhook-calls.ts";

async function compareWithMember(
  interpreter: Interpreter,
  member: KubeClient,
  work: Work,
  manifest: StampedManifest,
): Promise<ObservedMemberObject> {
  const live = await readMemberObject(member, manifest, { cache: "ordered" }).catch((error) =>
    error instanceof UnservedError ? undefined : Promise.reject(error),
  );
  if (!live || !canUpdate(manifest, live)) return { manifest, live: undefined, isSynced: false };
  // An object that is read in another API version has not received this manifest.
  if (live.apiVersion !== manifest.apiVersion) return { manifest, live, isSynced: false };
  const differences = await computeWithCalls(() =>
    computeMemberDifferences(interpreter, member, work, manifest, live),
  ).catch((error) => (error instanceof RuleError ? undefined : Promise.reject(error)));
  return { manifest, live, isSynced: differences !== undefined && isSynced(work, manifest, live, differences) };
}

/** The status that `work` should have now. Only an available Push member is read. */
export async function readWorkStatus(context: RepositoryContext, work: Work): Promise<Work["status"]> {
  const cluster = await readWorkCluster(context, work);
  if (!cluster || isPull(cluster)) return work.status;
  if (isUnavailable(cluster)) {
    const conditions = computeWorkConditions(work, undefined, context.now());
    return conditions ? { ...work.status, conditions } : work.status;
  }
  const member = await context.connectMember(cluster);
  const manifests = await readStampedManifests(context.kube, work);
  const observations = manifests.map((manifest) => compareWithMember(context.interpreter, member, work, manifest));
  const memberObjects = await Promise.all(observations);
  return computeWithCalls(() => computeWorkStatus(context.interpreter, work, memberObjects, context.now()));
}
