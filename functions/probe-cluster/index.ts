import pLimit, { type LimitFunction } from "p-limit";
import { leases } from "../../shared/api/builtin.ts";
import { type Cluster, clusters, isPull, isReady, isUnavailable, PROBE_CONDITION } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { CLUSTER_NAMESPACE } from "../../shared/api/keys.ts";
import { changeTypeSchema } from "../../shared/api/messages/change.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { getRef, type ObjectName } from "../../shared/api/meta.ts";
import { getWorkCluster } from "../../shared/api/names.ts";
import { PROBES_PER_COLLECTION } from "../../shared/api/settings.ts";
import { type Work, works } from "../../shared/api/work.ts";
import { COMPLETE_APIS_CONDITION } from "../../shared/domain/clusters/api-enablements.ts";
import { computePullReadiness, getLeaseRenewalMs } from "../../shared/domain/clusters/pull-readiness.ts";
import { computePushReadiness } from "../../shared/domain/clusters/readiness.ts";
import { getTokenExpiryWarning } from "../../shared/domain/clusters/token-expiry.ts";
// biome-ignore lint/style/noRestrictedImports: the relay evaluates watched fields, and must run no tenant's rules
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { listEstablishedKinds } from "../../shared/domain/status/definitions.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import {
  type Context,
  defineFunction,
  defineTrigger,
  type RequeueResult,
  type Step,
} from "../../shared/runtime/function.ts";
import { defineField } from "../../shared/runtime/watch.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import {
  clusterLeaseWatch,
  clusterWatch,
  endpointField,
  statusDueField,
} from "../../shared/runtime/watches/clusters.ts";
import { workWatch } from "../../shared/runtime/watches/works.ts";
import { isApiMissing } from "../../shared/views/status/missing-apis.ts";
import { applyCollectedStatus, collectClusterStatus } from "./collect-status.ts";
import { probeHealth } from "./health.ts";
import { REVOKED_OUTCOME } from "./permissions.ts";

/** Allows for a queue's latency, and for the skew between the relay's clock and the function's. */
const MIN_TICK_LIFETIME_MS = 60_000;
const FIRST_COLLECTION_TIMEOUT_MS = 10_000;
const COLLECTION_TIMEOUT_MS = 240_000;
/** For each control plane. A collection reads three responses at once, which must stay below `MAX_BUFFERED_RESPONSES`. */
const MAX_CONCURRENT_COLLECTIONS = 32;

const collectionLimiters = new WeakMap<object, LimitFunction>();

/** The collected `allocatableModelings` count nodes by these grades. */
const resourceModelsField = defineField("resourceModels", ({ spec }: Cluster) => spec.resourceModels);

/** Whether `task` comes only from ticks, which the relay has had `periodMs` to repeat. Dropping it drains a backlog. */
function isExpiredTick({ hints = [], observedAt }: Task, periodMs: number, now: number): boolean {
  const changeTypes = changeTypeSchema.options.filter((type) => hints.includes(type));
  return isSameJson(changeTypes, ["tick"]) && now - observedAt > Math.max(periodMs, MIN_TICK_LIFETIME_MS);
}

/** Never `task.object`, which lacks the `managedFields` that give the time of a Pull cluster's last report. */
function readCluster(name: ObjectName, { kube }: Context): Promise<Cluster | undefined> {
  return kube.get(clusters, name);
}

/**
 * Reads the Cluster again after a slow member request, so that a concurrent write does not force a retry.
 * Undefined if the result is stale: the UID, the endpoint or the models have changed, or a later probe had another
 * outcome.
 */
async function rereadCluster(cluster: Cluster, context: Context): Promise<Cluster | undefined> {
  const getProbeInputs = (candidate: Cluster): unknown => [
    candidate.metadata.uid,
    endpointField.read(candidate),
    resourceModelsField.read(candidate),
    getCondition(candidate, PROBE_CONDITION),
  ];
  const current = await readCluster(cluster.metadata, context);
  return current && isSameJson(getProbeInputs(current), getProbeInputs(cluster)) ? current : undefined;
}

async function saveStatus(before: Cluster, after: Cluster, context: Context): Promise<void> {
  if (isSameJson(before.status, after.status)) return;
  await context.kube.update(clusters, after, "status");
  const { status, message } = getCondition(after, "Ready") ?? {};
  if (status !== getCondition(before, "Ready")?.status)
    context.log.info("readiness changed", { ready: status, why: message });
}

/** The relay publishes ticks as a deadline nears, so it needs a timer only if it comes before the next one. */
function computeDeadlineRequeue(deadline: number | undefined, context: Context): RequeueResult | undefined {
  const nextTickAt = context.now() + context.settings.clusterStatusUpdateFrequency;
  return deadline !== undefined && deadline < nextTickAt ? { at: deadline } : undefined;
}

async function checkLease(cluster: Cluster, context: Context): Promise<RequeueResult | undefined> {
  const lease = await context.kube.get(leases, { namespace: CLUSTER_NAMESPACE, name: cluster.metadata.name });
  const { conditions, transitionAtMs } = computePullReadiness(
    cluster,
    getLeaseRenewalMs(lease),
    context.settings,
    context.now(),
  );
  if (conditions.length) await saveStatus(cluster, { ...cluster, status: { ...cluster.status, conditions } }, context);
  return computeDeadlineRequeue(transitionAtMs, context);
}

async function probeMember(
  task: Task,
  initialCluster: Cluster,
  context: Context<"survey">,
): Promise<RequeueResult | undefined> {
  const outcome = await probeHealth(initialCluster, context, context.log);
  const cluster = outcome.status === "True" ? initialCluster : await rereadCluster(initialCluster, context);
  if (!cluster) return;
  const { conditions, transitionAtMs } = computePushReadiness(cluster, outcome, context.settings, context.now());
  let probed: Cluster = { ...cluster, status: { ...cluster.status, conditions } };
  if (!isUnavailable(probed)) {
    if (!getCondition(cluster, COMPLETE_APIS_CONDITION)) {
      // In the same write as Ready, so that the scheduler never reads a Ready cluster with no APIs.
      probed = applyCollectedStatus(
        probed,
        await collectClusterStatus(cluster, context, FIRST_COLLECTION_TIMEOUT_MS),
        context.now(),
      );
    } else if (!isReady(cluster)) {
      context.enqueue("survey", task.ref);
    }
  }
  await saveStatus(cluster, probed, context);
  return computeDeadlineRequeue(transitionAtMs, context);
}

const updateReadiness: Step<"survey"> = async (task, context) => {
  if (isExpiredTick(task, context.settings.clusterStatusUpdateFrequency, context.now())) return;
  const cluster = await readCluster(task.ref, context);
  if (!cluster) return;
  return isPull(cluster) ? checkLease(cluster, context) : probeMember(task, cluster, context);
};

function applyRevocation(cluster: Cluster, context: Context): Cluster {
  const { conditions } = computePushReadiness(cluster, REVOKED_OUTCOME, context.settings, context.now());
  return { ...cluster, status: { ...cluster.status, conditions } };
}

const updateClusterStatus: Step = async (task, context) => {
  const { clusterStatusCollectionPeriod: periodMs, clusterStatusUpdateFrequency: probePeriodMs } = context.settings;
  if (isExpiredTick(task, periodMs, context.now())) return;
  const cluster = await readCluster(task.ref, context);
  if (!cluster || isPull(cluster) || isUnavailable(cluster)) return;
  const expiryWarning = getTokenExpiryWarning(cluster, context.now());
  if (expiryWarning) await context.recordWarning(cluster, "TokenExpiring", expiryWarning);
  const limitConcurrency = collectionLimiters.getOrInsertComputed(context.kube, () =>
    pLimit(MAX_CONCURRENT_COLLECTIONS),
  );
  const collectedStatus = await limitConcurrency(collectClusterStatus, cluster, context, COLLECTION_TIMEOUT_MS);
  const current = await rereadCluster(cluster, context);
  if (current) {
    const updated = collectedStatus.isRevoked
      ? applyRevocation(current, context)
      : applyCollectedStatus(current, collectedStatus, context.now());
    await saveStatus(current, updated, context);
  }
  // One retry, so that a brief failure does not leave the status stale for a whole period.
  const retryDelayMs = PROBES_PER_COLLECTION * probePeriodMs;
  const isIncomplete = !current || collectedStatus.hasTransientFailure;
  const needsRetry = isIncomplete && task.notBefore === undefined && retryDelayMs < periodMs;
  return needsRetry ? { at: context.now() + retryDelayMs } : undefined;
};

/** The scheduler sends no instance of a new CRD until the Cluster lists its kind, which must not wait for the period. */
const discoverKinds: Step<"survey"> = async (_task, context) => {
  const work = await context.readObject(works);
  if (!work) return;
  const cluster = (await context.readCollection(clusters)).find(getWorkCluster(work));
  if (cluster && listEstablishedKinds(context.interpreter, work).some((kind) => isApiMissing(cluster, kind)))
    context.enqueue("survey", getRef(cluster));
};

const establishedKindsField = defineField("establishedKinds", (work: Work) => {
  const kinds = listEstablishedKinds(builtInInterpreter, work);
  return kinds.length ? kinds : undefined;
});

export const probeCluster = defineFunction({
  name: "probe-cluster",
  summary: "Keeps each cluster's readiness, version, APIs and capacity up to date",
  replaces: "karmada-controller-manager",
  triggers: [
    defineTrigger(clusterWatch, {
      types: ["tick", "added", "modified", "resync"],
      fields: [endpointField],
      step: "probe",
    }),
    defineTrigger(clusterWatch, { types: ["tick"], fields: [statusDueField], step: "survey" }),
    defineTrigger(clusterWatch, { types: ["modified"], fields: [endpointField, resourceModelsField], step: "survey" }),
    defineTrigger(workWatch, { types: ["modified"], fields: [establishedKindsField], step: "discover" }),
  ],
  // The relay derives its ticks from these.
  cacheWatches: [clusterLeaseWatch, bindingWatch],
  steps: { probe: updateReadiness, survey: updateClusterStatus, discover: discoverKinds },
  stepGroups: { probe: "probes", survey: "collection" },
  // A slow list of pods must not delay even that member's own probes.
  getPartition: ({ step, ref }) => `${step}/${ref.name}`,
});
