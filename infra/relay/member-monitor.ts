import pLimit from "p-limit";
import { probeHealth, UNREACHABLE_OUTCOME } from "../../functions/probe-cluster/health.ts";
import type { Lease } from "../../shared/api/builtin.ts";
import { type Cluster, clusters, isPull, isUnavailable } from "../../shared/api/cluster.ts";
import { isTerminating, type KubeObject, type ObjectRef } from "../../shared/api/meta.ts";
import { PROBES_PER_COLLECTION } from "../../shared/api/settings.ts";
import { getLeaseRenewalMs } from "../../shared/domain/clusters/pull-readiness.ts";
import type { ProbeOutcome } from "../../shared/domain/clusters/readiness.ts";
import { isPullSuspect, isPushSuspect, summarizeCluster } from "../../shared/domain/clusters/suspicion.ts";
import { readDiscoveryTag } from "../../shared/kube/discovery/discover-apis.ts";
import { isValidObject } from "../../shared/kube/validation.ts";
import type { Logger, Plane } from "../../shared/repositories/context.ts";
import type { WatchedField } from "../../shared/runtime/watch.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import {
  clusterLeaseWatch,
  clusterWatch,
  endpointField,
  statusDueField,
} from "../../shared/runtime/watches/clusters.ts";
import { CapacityDemand } from "./capacity-demand.ts";
import { ignoreErrors } from "./digests.ts";
import type { ObservedChange } from "./tracker.ts";

interface Member {
  ref: ObjectRef;
  /** Undefined if it is malformed or exceeds the plane's memory. The member is then always suspect. */
  cluster?: Cluster;
  heapBytes: number;
  leaseRenewedAtMs?: number;
  /** The relay's probes that have failed while the member counted as available, since the last that succeeded. */
  unconfirmedFailureCount: number;
  probeState: "idle" | "running" | "overdue";
  probeCount: number;
  lastOutcome?: ProbeOutcome;
  /** Empty if the member sends none, and undefined before the first read. */
  discoveryTag?: string;
}

const MAX_STALL_TIMEOUT_MS = 1000;
/** `setInterval` treats a longer interval as 1 ms. */
const MAX_CYCLE_MS = 2 ** 31 - 1;
/** With more, only the function can reach the member, so the relay would not see a recovery either. */
const MAX_UNCONFIRMED_FAILURES = 3;
const PROBES_PER_DISCOVERY_CHECK = 10;
const MAX_DISCOVERY_TIMEOUT_MS = 10_000;
const MAX_CONCURRENT_PROBES = 200;
/** A larger fleet's collections are spread over `PROBES_PER_COLLECTION` cycles. */
const MIN_COLLECTIONS_PER_CYCLE = 25;
/** Estimated heap of a Cluster's summary for each character of its JSON. */
const HEAP_BYTES_PER_CHARACTER = 2;

/**
 * Probes one control plane's Push members and follows the Leases of its Pull members. It publishes a `tick` when
 * `probe-cluster` has something to decide or to collect, and repeats it until the stored conditions agree.
 */
export class MemberMonitor {
  /**
   * A probe with no response after `#stallTimeoutMs` is published at once. A cycle is shorter than the probe period by
   * that time, so that the function's own probe starts within one period of any failure.
   */
  readonly cycleMs: number;
  readonly #stallTimeoutMs: number;
  readonly #plane: Plane;
  readonly #log: Logger;
  readonly #publish: (ticks: ObservedChange[]) => Promise<void>;
  readonly #members = new Map<string, Member>();
  readonly #pendingCollections = new Set<Member>();
  readonly #capacityDemand: CapacityDemand;
  readonly #limitProbes = pLimit(MAX_CONCURRENT_PROBES);
  #isPublishing = false;
  #isStopped = false;

  constructor(plane: Plane, log: Logger, publish: (ticks: ObservedChange[]) => Promise<void>) {
    const periodMs = plane.settings.clusterStatusUpdateFrequency;
    this.#stallTimeoutMs = Math.min(periodMs / 10, MAX_STALL_TIMEOUT_MS);
    this.cycleMs = Math.min(periodMs - this.#stallTimeoutMs, MAX_CYCLE_MS);
    this.#plane = plane;
    this.#log = log;
    this.#publish = publish;
    this.#capacityDemand = new CapacityDemand(plane.settings);
  }

  recordChanges(watchName: string, changes: readonly ObservedChange[]): void {
    if (this.#isStopped) return;
    for (const change of changes) {
      if (watchName === bindingWatch.name) this.#capacityDemand.recordBinding(change);
      else if (watchName === clusterLeaseWatch.name) this.#recordLease(change);
      else if (watchName === clusterWatch.name) this.#recordCluster(change);
    }
  }

  /** Call it every `cycleMs`, also while an earlier call is pending. It never rejects. */
  async runCycle(): Promise<void> {
    const members = [...this.#members.values()];
    const probes = members
      .filter(({ cluster }) => cluster && !isPull(cluster))
      .map((member) => this.#runProbes(member));
    await Promise.all([...probes, this.#publishDueTicks(members)]);
  }

  stop(): void {
    this.#isStopped = true;
    for (const member of this.#members.values()) this.#removeMember(member);
  }

  #recordCluster({ type, ref, object }: ObservedChange): void {
    const previous = this.#members.get(ref.name);
    if (type === "deleted" && previous) this.#removeMember(previous);
    if (!object) return;
    const member = previous ?? { ref, heapBytes: 0, unconfirmedFailureCount: 0, probeState: "idle", probeCount: 0 };
    const wasAvailable = !isUnavailable(member.cluster);
    this.#members.set(ref.name, member);
    this.#storeSummary(member, object);
    // Its workloads may soon be scheduled by the other members' capacity.
    if (wasAvailable && isUnavailable(member.cluster)) this.#capacityDemand.requestCollection();
  }

  #storeSummary(member: Member, object: KubeObject): void {
    const memory = this.#plane.budget?.watchMemory;
    memory?.release(member.heapBytes);
    member.heapBytes = 0;
    member.cluster = ignoreErrors(() => {
      const summary = summarizeCluster(object as Cluster);
      if (!isValidObject(clusters, summary)) return undefined;
      const heapBytes = HEAP_BYTES_PER_CHARACTER * JSON.stringify(summary).length;
      memory?.reserve(heapBytes);
      member.heapBytes = heapBytes;
      return summary;
    });
  }

  #removeMember(member: Member): void {
    this.#members.delete(member.ref.name);
    this.#pendingCollections.delete(member);
    this.#plane.budget?.watchMemory.release(member.heapBytes);
    member.cluster = undefined;
  }

  #recordLease({ ref, object }: ObservedChange): void {
    const member = this.#members.get(ref.name);
    if (member) member.leaseRenewedAtMs = ignoreErrors(() => getLeaseRenewalMs(object as Lease | undefined));
  }

  /** The ticks that need no probe. While the bus applies backpressure, later cycles add none. */
  async #publishDueTicks(members: readonly Member[]): Promise<void> {
    if (this.#isPublishing) return;
    const { settings } = this.#plane;
    const suspects = members.filter(
      ({ cluster, leaseRenewedAtMs }) =>
        !cluster || (isPull(cluster) && isPullSuspect(cluster, leaseRenewedAtMs, settings, Date.now())),
    );
    // An unavailable member has no status to collect, but the function may reach it although the relay does not.
    const collections = this.#takeCollections(members).map((member) =>
      buildTick(member, member.cluster && isUnavailable(member.cluster) ? endpointField : statusDueField),
    );
    this.#isPublishing = true;
    await this.#publish([...suspects.map((member) => buildTick(member, endpointField)), ...collections]);
    this.#isPublishing = false;
  }

  #takeCollections(members: readonly Member[]): Member[] {
    const pending = this.#pendingCollections;
    if (this.#capacityDemand.takeCollection(this.cycleMs))
      for (const member of members) if (!member.cluster || !isPull(member.cluster)) pending.add(member);
    const maxCount = Math.max(MIN_COLLECTIONS_PER_CYCLE, Math.ceil(members.length / PROBES_PER_COLLECTION));
    const due = pending.values().take(maxCount).toArray();
    for (const member of due) pending.delete(member);
    return due;
  }

  /** One probe at a time. If a cycle has passed meanwhile, the next starts at once. */
  async #runProbes(member: Member): Promise<void> {
    if (member.probeState !== "idle") {
      member.probeState = "overdue";
      return;
    }
    do {
      member.probeState = "running";
      await this.#limitProbes(() => this.#probeMember(member));
    } while (member.probeState !== "running");
    member.probeState = "idle";
  }

  async #probeMember(member: Member): Promise<void> {
    const { cluster } = member;
    if (!cluster || isPull(cluster)) return;
    let published: Promise<void> | undefined;
    const reportOutcome = (outcome: ProbeOutcome | undefined): void => {
      if (this.#isSuspect(member, outcome)) published ??= this.#publish([buildTick(member, endpointField)]);
    };
    const probeIndex = member.probeCount++;
    const isSteady = member.lastOutcome?.status === "True" && !isUnavailable(cluster) && !isTerminating(cluster);
    const checksPermissions = !isSteady || probeIndex % PROBES_PER_COLLECTION === 0;
    const onRequest = (response: Promise<unknown>): void => {
      const stallTimer = setTimeout(reportOutcome, this.#stallTimeoutMs, UNREACHABLE_OUTCOME).unref();
      void response.then(() => clearTimeout(stallTimer));
    };
    const options = { checksPermissions, onRequest };
    const outcome = await probeHealth(cluster, this.#plane, this.#log, options).catch(() => undefined);
    member.lastOutcome = outcome;
    if (outcome?.status === "True") member.unconfirmedFailureCount = 0;
    else if (!isUnavailable(member.cluster)) member.unconfirmedFailureCount++;
    reportOutcome(outcome);
    const checksDiscovery = member.discoveryTag === undefined || probeIndex % PROBES_PER_DISCOVERY_CHECK === 0;
    if (outcome?.status === "True" && checksDiscovery) await this.#checkDiscovery(member, cluster);
    await published;
  }

  /** `outcome` is undefined if the member's credentials could not be read. */
  #isSuspect({ cluster, unconfirmedFailureCount }: Member, outcome: ProbeOutcome | undefined): boolean {
    if (!cluster) return false;
    if (!outcome || unconfirmedFailureCount > MAX_UNCONFIRMED_FAILURES) return true;
    return isPushSuspect(cluster, outcome, this.#plane.settings, Date.now());
  }

  /** Queues a collection after the relay's first contact with an available member, and whenever its APIs change. */
  async #checkDiscovery(member: Member, cluster: Cluster): Promise<void> {
    const { settings } = this.#plane;
    const minPeriodMs = PROBES_PER_COLLECTION * settings.clusterStatusUpdateFrequency;
    if (settings.clusterStatusCollectionPeriod <= minPeriodMs || isUnavailable(cluster)) return;
    const previousTag = member.discoveryTag;
    // It must end before the next probe is due.
    const signal = AbortSignal.timeout(Math.ceil(Math.min(this.cycleMs / 2, MAX_DISCOVERY_TIMEOUT_MS)));
    member.discoveryTag = await this.#plane
      .connectMember(cluster)
      .then((kube) => readDiscoveryTag(kube, previousTag, signal))
      .catch(() => previousTag ?? "");
    if (member.cluster && member.discoveryTag !== previousTag) this.#pendingCollections.add(member);
  }
}

function buildTick({ ref }: Member, field: Pick<WatchedField, "name">): ObservedChange {
  return { type: "tick", ref, parts: [field.name] };
}
