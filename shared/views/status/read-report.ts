import { type Binding, bindingTypes } from "../../api/binding.ts";
import { leases } from "../../api/builtin.ts";
import { clusters } from "../../api/cluster.ts";
import { getHeartbeatIssue, heartbeatLease } from "../../api/heartbeat.ts";
import { createSimulationContext } from "../../domain/eviction/simulation.ts";
import { getErrorMessage, hasStatus } from "../../kube/transport/errors.ts";
import { origins } from "../../outcomes/origins.ts";
import { blockedTaskWatch, isOtherNamespaceEvent } from "../../runtime/blocked-tasks.ts";
import type { Watch } from "../../runtime/watch.ts";
import { interpreterWatch } from "../../runtime/watches/interpreters.ts";
import { overridePolicyWatch, propagationPolicyWatch, taintPolicyWatch } from "../../runtime/watches/policies.ts";
import { rolloutPolicyWatch } from "../../runtime/watches/rollouts.ts";
import { formatNames } from "../../text/format-list.ts";
import { Inventory } from "../inventory.ts";
import type { Reporter } from "../reporter.ts";
import { addBlockerNames, isAwaitingOthers, readDeletionDecisions } from "../sources/deletion-decisions.ts";
import { listServedObjects } from "../sources/listing.ts";
import { readDefinitions } from "../sources/rule-inputs.ts";
import { getWatchSource, type WatchedPlane } from "../sources/watched-plane.ts";
import { readMissingCrds } from "./missing-crds.ts";
import { buildStatusReport, type StatusIssueRow, type StatusReport } from "./report.ts";
import { readUnselected } from "./unselected.ts";

/** The watch of the eviction Lease, widened to the heartbeat in the same namespace. */
function includeHeartbeat(watch: Watch): Watch {
  if (!watch.types.includes(leases)) return watch;
  return {
    ...watch,
    isIgnored: (lease, settings) =>
      lease.metadata.name !== heartbeatLease.name && Boolean(watch.isIgnored?.(lease, settings)),
  };
}

const watches: Watch[] = [
  ...origins.filter(({ step }) => step !== "rollout").map(({ watch }) => includeHeartbeat(watch)),
  propagationPolicyWatch,
  overridePolicyWatch,
  taintPolicyWatch,
  rolloutPolicyWatch,
  interpreterWatch,
  blockedTaskWatch,
];
export const statusWatches = watches.flatMap((watch) => watch.types.map((type) => ({ watch, type })));

/** Maps each binding for which `isAwaitingOthers` is true to a version whose `Moving` condition names the blockers. */
export async function readNamedBlockers(
  { kube, settings }: WatchedPlane,
  inventory: Inventory,
  reporter: Reporter,
): Promise<Map<Binding, Binding>> {
  const bindings = bindingTypes.flatMap((type) => inventory.getCollection(type).items).filter(isAwaitingOthers);
  if (bindings.length === 0) return new Map();
  const context = createSimulationContext(inventory.getCollection(clusters).items, settings, Date.now());
  await readDefinitions(
    kube,
    inventory,
    bindings.map(({ spec }) => spec.resource),
  );
  const decisionsByBinding = await readDeletionDecisions(inventory.rules, kube, bindings, context, reporter);
  return new Map(
    [...decisionsByBinding].map(([binding, decisions]) => [binding, addBlockerNames(binding, decisions, context.now)]),
  );
}

/** The missing CRDs and unselected objects of releases. A read error does not fail the report. */
export async function readReleaseIssues(
  plane: WatchedPlane,
  inventory: Inventory,
  namespace: string | undefined,
  reporter: Reporter,
): Promise<StatusIssueRow[]> {
  const unselected = await readUnselected(plane, inventory, namespace, reporter).catch((error) => {
    reporter.note(`${plane.name}: cannot check for unselected objects: ${getErrorMessage(error)}`);
    return [];
  });
  return [...(await readMissingCrds(plane.kube, inventory)), ...unselected];
}

export function getHeartbeatIssues(inventory: Inventory): StatusIssueRow[] {
  const issue = getHeartbeatIssue(
    inventory.getCollection(leases).find(heartbeatLease.name, heartbeatLease.namespace),
    Date.now(),
  );
  return issue ? [{ concern: "NotServed", ...issue }] : [];
}

export async function readReport(
  plane: WatchedPlane,
  namespace: string | undefined,
  reporter: Reporter,
): Promise<StatusReport> {
  await plane.kube.resolve(clusters);
  const forbidden = new Set<string>();
  const inventory = new Inventory();
  const lists = statusWatches.map(async ({ watch, type }) => {
    const { kube, ...options } = getWatchSource(plane, watch, namespace);
    try {
      return await listServedObjects(kube, type, options, reporter);
    } catch (error) {
      // A user with access to only one namespace still gets its workloads.
      if (!hasStatus(error, 403)) throw error;
      // Bindings describe every rollout, so the report is complete without the rollout policies.
      if (watch.isOptional) return [];
      forbidden.add(type.plural);
      inventory.setUnread(type, true);
      reporter.note(`${plane.name}: ${getErrorMessage(error)}`);
      return [];
    }
  });
  for (const object of (await Promise.all(lists)).flat())
    if (!isOtherNamespaceEvent(object, namespace)) inventory.put(object);
  if (
    statusWatches.every(({ watch, type }) => watch.server === "host" || watch.isOptional || forbidden.has(type.plural))
  ) {
    throw new Error(`${plane.kube.connection.server} forbids every list that status needs (403)`);
  }
  const [namedBlockers, releaseIssues] = await Promise.all([
    readNamedBlockers(plane, inventory, reporter),
    readReleaseIssues(plane, inventory, namespace, reporter),
  ]);
  const issues = [...(forbidden.has(leases.plural) ? [] : getHeartbeatIssues(inventory)), ...releaseIssues];
  if (forbidden.size > 0) {
    issues.push({
      concern: "Forbidden",
      message: `this report is incomplete: you may not list ${formatNames([...forbidden])}`,
    });
  }
  return buildStatusReport(plane.name, inventory, plane.settings, issues, namedBlockers);
}
