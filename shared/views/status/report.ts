import { sortBy } from "es-toolkit";
import { type Binding, bindingTypes } from "../../api/binding.ts";
import { kubeEvents, leases } from "../../api/builtin.ts";
import { clusters } from "../../api/cluster.ts";
import { getCondition } from "../../api/conditions.ts";
import { type EtcdPlacement, etcdPlacements } from "../../api/etcd-placement.ts";
import { PURGE_ON_UNJOIN, SELECTOR_ERROR } from "../../api/keys.ts";
import { getRef, type KubeObject, type ObjectRef } from "../../api/meta.ts";
import type { Settings } from "../../api/settings.ts";
import { getPolicyError, POLICY_TYPES } from "../../domain/admission/policies.ts";
import { findAccessDenial } from "../../domain/clusters/access-denial.ts";
import { getTokenExpiryWarning } from "../../domain/clusters/token-expiry.ts";
import {
  computeEvictionThrottle,
  type EvictionThrottle,
  evictionLease,
  evictionThrottleRecord,
} from "../../domain/eviction/throttle.ts";
import { interpreterConfigurationTypes, isCustomization } from "../../domain/interpreters/configurations.ts";
import { describeOrigin } from "../../domain/interpreters/operations.ts";
import { getScript, SCRIPT_OPERATIONS } from "../../lua/script-source.ts";
import { describeThrottle } from "../../outcomes/fleet.ts";
import { getBlockedTasks } from "../../runtime/blocked-tasks.ts";
import type { Inventory } from "../inventory.ts";
import { listConfigurationErrors } from "../rules/configuration-errors.ts";
import { type BindingSummary, getBindingSummary, type WorkloadRow } from "./binding-summary.ts";
import { buildClusterRows, type ClusterRow } from "./clusters.ts";
import { STATUS_ISSUE_TYPES, type StatusIssue } from "./issues.ts";

export interface StatusIssueRow extends StatusIssue {
  object?: ObjectRef;
}

/** One entry of `status -o json`. */
export interface StatusReport {
  name: string;
  attention: StatusIssueRow[];
  brake?: EvictionThrottle;
  clusters: ClusterRow[];
  workloads: WorkloadRow[];
}

export function buildUnreachableReport(name: string, message: string): StatusReport {
  return { name, attention: [{ concern: "Unreachable", message }], clusters: [], workloads: [] };
}

function listEtcdIssues(placement: EtcdPlacement): StatusIssue[] {
  const [available, degraded] = [getCondition(placement, "Available"), getCondition(placement, "Degraded")];
  const mostSevere =
    available && available.status !== "True" ? available : degraded?.status === "True" ? degraded : undefined;
  const unmet = ["Guarded", "StatefulSetPlaced"]
    .flatMap((type) => getCondition(placement, type) ?? [])
    .filter(({ status, reason }) => status === "False" && reason !== "SingleMember");
  const messages = [...(mostSevere ? [mostSevere] : []), ...unmet, ...(placement.status?.risks ?? [])].map(
    ({ reason, message }) => `${reason}: ${message}`,
  );
  return messages.length > 0
    ? [{ concern: "Etcd", message: messages.join("; "), since: mostSevere?.lastTransitionTime }]
    : [];
}

/** Prefers the recorded state and rate, since the control plane may run with other `settings`. */
function getEffectiveThrottle(inventory: Inventory, settings: Settings): EvictionThrottle & { since?: string } {
  const lease = inventory.getCollection(leases).find(evictionLease.name, evictionLease.namespace);
  const computed = computeEvictionThrottle(inventory.getCollection(clusters).items, settings);
  const record = lease && evictionThrottleRecord.read(lease);
  return record ? { ...computed, state: record.state, rate: record.rate, since: record.since } : computed;
}

/** The scripts and webhooks that cannot run, and the scripts that another customization's precede. */
function* listConfigurationIssues(inventory: Inventory): Generator<StatusIssueRow> {
  for (const configuration of interpreterConfigurationTypes.flatMap((type) => inventory.getCollection(type).items)) {
    const object = getRef(configuration);
    for (const message of listConfigurationErrors(configuration)) yield { concern: "Invalid", object, message };
    if (!isCustomization(configuration)) continue;
    for (const operation of SCRIPT_OPERATIONS) {
      // All dependency scripts run.
      if (operation === "InterpretDependency" || !getScript(configuration, operation)) continue;
      const origin = inventory.rules.interpreter.getRuleOrigin(configuration.spec.target, operation);
      if (origin && origin.name !== object.name)
        yield { concern: "Ineffective", object, message: `${operation}: ${describeOrigin(origin)} comes first` };
    }
  }
}

function* listInventoryIssues(inventory: Inventory, summaries: readonly BindingSummary[]): Generator<StatusIssueRow> {
  const buildInvalidIssue = (object: KubeObject, message: string): StatusIssueRow => ({
    concern: "Invalid",
    object: getRef(object),
    message,
  });
  for (const placement of inventory.getCollection(etcdPlacements).items) {
    for (const issue of listEtcdIssues(placement)) yield { ...issue, object: getRef(placement) };
  }
  for (const cluster of inventory.getCollection(clusters).items) {
    const {
      status,
      message = "it has not been probed yet",
      lastTransitionTime: since,
    } = getCondition(cluster, "Ready") ?? {};
    const object = getRef(cluster);
    const denial = findAccessDenial(cluster);
    if (denial) yield { concern: "NoAccess", object, message: denial.message ?? "", since: denial.lastTransitionTime };
    else if (status !== "True") yield { concern: "NotReady", object, message, since };
    const { name, deletionTimestamp } = cluster.metadata;
    if (deletionTimestamp) {
      const hint = `it is being removed; flotilla unjoin ${name} --wait${cluster.metadata.annotations?.[PURGE_ON_UNJOIN] === "true" ? " --purge" : ""} says what blocks that`;
      yield { concern: "Unjoining", object, message: hint, since: deletionTimestamp };
    }
    const expiryWarning = getTokenExpiryWarning(cluster, Date.now());
    if (expiryWarning) yield { concern: "Token", object, message: expiryWarning };
  }
  for (const task of getBlockedTasks(inventory.getCollection(kubeEvents).items, Date.now())) {
    yield { concern: "Blocked", ...task };
  }
  for (const { issues } of summaries) yield* issues;
  for (const policy of POLICY_TYPES.flatMap((type) => inventory.getCollection(type).items)) {
    const validationError = getPolicyError(policy);
    const selectorError = policy.metadata.annotations?.[SELECTOR_ERROR];
    if (validationError) yield buildInvalidIssue(policy, validationError);
    else if (selectorError) yield { concern: "Ineffective", object: getRef(policy), message: selectorError };
  }
  yield* listConfigurationIssues(inventory);
  for (const type of [clusters, etcdPlacements, ...bindingTypes, ...POLICY_TYPES, ...interpreterConfigurationTypes]) {
    for (const { object, validationError } of inventory.getCollection<KubeObject>(type).malformed)
      yield buildInvalidIssue(object, validationError);
  }
}

/**
 * `planeIssues` are those that the caller found while reading `inventory`. The report describes each key of
 * `namedBlockers` by its value.
 */
export function buildStatusReport(
  name: string,
  inventory: Inventory,
  settings: Settings,
  planeIssues: readonly StatusIssueRow[] = [],
  namedBlockers: ReadonlyMap<KubeObject, Binding> = new Map(),
): StatusReport {
  const now = Date.now();
  const summaries = bindingTypes
    .flatMap((type) => inventory.getCollection(type).items)
    .map((binding) => getBindingSummary(namedBlockers.get(binding) ?? binding, now));
  const { since, ...throttle } = getEffectiveThrottle(inventory, settings);
  const issues = [...planeIssues, ...listInventoryIssues(inventory, summaries)];
  if (throttle.state !== "Off") issues.push({ concern: "Brake", message: describeThrottle(throttle), since });
  const workloads = summaries.flatMap(({ workload }) => workload ?? []);
  return {
    name,
    attention: sortBy(issues, [({ concern: issueType }) => STATUS_ISSUE_TYPES.indexOf(issueType)]),
    brake: throttle,
    clusters: buildClusterRows(
      inventory.getCollection(clusters).items,
      workloads.map((row) => row.clusters),
    ),
    workloads: sortBy(workloads, [({ namespace = "" }) => namespace, "kind", "name"]),
  };
}
