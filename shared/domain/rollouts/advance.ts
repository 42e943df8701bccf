import { compact, difference, partition, union } from "es-toolkit";
import type { RolloutStrategy } from "../../api/rollout-policies.ts";
import type { RolloutCommands, RolloutStatus, RolloutWait } from "../../api/workload-rollout.ts";
import { completeRevision, formatPreciseTime, recordFailure, removeHealthTimes } from "./revisions.ts";
import { buildStages, getProgressDeadlineMs, type Stage } from "./stages.ts";
import {
  buildStartedProgress,
  buildTargets,
  getTargetHealth,
  isInactiveAt,
  type Target,
  type TargetState,
  trackHealth,
} from "./targets.ts";

export interface RolloutDecision {
  status: RolloutStatus;
  /** When the decision may change with no other change. */
  requeueAt?: number;
}

export interface StageInput {
  strategy: RolloutStrategy;
  commands: RolloutCommands;
  targets: readonly TargetState[];
  /** If set, the deadline still applies, but no cluster starts and no stage passes. */
  policyError?: string;
  now: number;
}

const PHASES_BY_WAIT: Partial<Record<RolloutWait["reason"], RolloutStatus["phase"]>> = {
  Approval: "AwaitingApproval",
  Soak: "Soaking",
  InvalidPolicy: "Paused",
};

const getNames = (targets: readonly Target[]): string[] => targets.map(({ progress }) => progress.name);
const getStageNames = (stages: readonly Stage<Target>[]): string[] => stages.map(({ name }) => name);

function getSoakWait({ targets, soakMs }: Stage<Target>, now: number): RolloutWait | undefined {
  const until = Math.max(...compact(targets.map(({ progress }) => progress.healthySince)).map(Date.parse)) + soakMs;
  return soakMs > 0 && until > now
    ? {
        reason: "Soak",
        clusters: getNames(targets.filter(({ progress }) => progress.healthySince)),
        until: formatPreciseTime(until),
      }
    : undefined;
}

/** One pass over the stages of a revision that is under way. It updates its own copy of the targets. */
class StagePass {
  readonly #status: RolloutStatus;
  readonly #input: StageInput;
  readonly #stages: Stage<Target>[];
  /** The targets of the stages up to the current one. */
  readonly #reachedTargets: Target[] = [];
  readonly #newlyPassedStages: string[] = [];
  #startedStages: string[];
  #passedStages: string[];

  constructor(status: RolloutStatus, input: StageInput) {
    this.#status = status;
    this.#input = input;
    this.#stages = buildStages(input.strategy, buildTargets(status, input.targets, input.now));
    this.#startedStages = status.startedStages ?? [];
    this.#passedStages = status.passedStages ?? [];
  }

  decide(): RolloutDecision {
    const { now, policyError } = this.#input;
    let emptyStages: Stage<Target>[] = [];
    for (const stage of this.#stages) {
      const isPassed = this.#passedStages.includes(stage.name);
      if (stage.targets.length === 0) {
        if (!isPassed) emptyStages.push(stage);
        continue;
      }
      const blocker = this.#getBlocker(isPassed || this.#isApproved(stage, emptyStages));
      this.#reachedTargets.push(...stage.targets);
      for (const target of stage.targets) target.progress = this.#trackHealth(target);
      const overdue = stage.targets.filter(({ progress }) => this.#isOverdue(progress.unhealthySince));
      if (overdue.length > 0) {
        const failure = { reason: "ProgressDeadlineExceeded" as const, stage: stage.name, clusters: getNames(overdue) };
        return { status: recordFailure(this.#buildStatus(), failure, now) };
      }
      if (!blocker) this.#startClusters(stage, emptyStages);
      const wait = isPassed ? undefined : (blocker ?? this.#getHealthWait(stage.targets) ?? getSoakWait(stage, now));
      if (wait) return this.#buildWait(wait, stage);
      if (!isPassed) this.#newlyPassedStages.push(stage.name);
      this.#passedStages = union(this.#passedStages, [stage.name]);
      emptyStages = [];
    }
    // A cluster of a passed stage may be catching up, or have become Unhealthy.
    const wait = policyError ? { reason: "InvalidPolicy" as const } : this.#getHealthWait(this.#reachedTargets);
    if (!wait) return { status: completeRevision(this.#buildStatus(), now) };
    return this.#buildWait(
      wait,
      this.#stages.findLast(({ targets }) => targets.length > 0),
    );
  }

  #trackHealth(target: Target): Target["progress"] {
    const { strategy, now } = this.#input;
    return trackHealth(target, this.#status.revision.digest, getProgressDeadlineMs(strategy), now);
  }

  readonly #hasPassed = ({ progress }: Target): boolean => Date.parse(progress.healthySince ?? "") <= this.#input.now;

  #hasProof(): boolean {
    return this.#reachedTargets.some(this.#hasPassed);
  }

  /** Undefined if every available target that runs pods is Healthy at the revision, and the revision has some proof. */
  #getHealthWait(targets: readonly Target[]): RolloutWait | undefined {
    const [inactive, active] = partition(
      targets.filter(({ isAvailable }) => isAvailable),
      (target) =>
        target.progress.digest === this.#status.revision.digest && isInactiveAt(target, target.progress.digest),
    );
    const pending = active.filter((target) => !this.#hasPassed(target));
    // The pending targets are held by maxConcurrency until an inactive one has pods.
    const isHeld = ({ work, progress }: Target): boolean =>
      Boolean(work?.isInactive) && progress.digest !== this.#status.revision.digest;
    if (inactive.length > 0 && pending.length > 0 && pending.every(isHeld) && !this.#hasProof())
      return { reason: "NoPods", clusters: getNames(inactive) };
    if (pending.length > 0) return { reason: "Health", clusters: getNames(pending) };
    if (targets.length === 0) return { reason: "NoClusters" };
    if (active.length > 0) return undefined;
    if (inactive.length < targets.length)
      return { reason: "Unavailable", clusters: getNames(difference(targets, inactive)) };
    // A stage of standby clusters relies on an earlier stage's proof.
    return this.#hasProof() ? undefined : { reason: "NoPods", clusters: getNames(inactive) };
  }

  #computeDeadline(since: string): number {
    return Date.parse(since) + getProgressDeadlineMs(this.#input.strategy);
  }

  #isOverdue(since: string | undefined): boolean {
    return since !== undefined && this.#computeDeadline(since) <= this.#input.now;
  }

  /** The approval of an empty stage falls to the next one that has clusters. */
  #isApproved(stage: Stage<Target>, emptyStages: readonly Stage<Target>[]): boolean {
    const { approvedRevisions } = this.#input.commands;
    const hasApproval = ({ name }: Stage<Target>): boolean =>
      approvedRevisions?.[name] === this.#status.revision.number;
    return hasApproval(stage) || [stage, ...emptyStages].every((other) => !other.requireApproval || hasApproval(other));
  }

  /** Why no cluster of the next stage may start. */
  #getBlocker(isApproved: boolean): RolloutWait | undefined {
    if (this.#input.policyError) return { reason: "InvalidPolicy" };
    if (!isApproved) return { reason: "Approval" };
    const unhealthy = this.#reachedTargets.filter(
      (target) => target.progress.unhealthySince && getTargetHealth(target, target.progress.digest) === "Unhealthy",
    );
    return unhealthy.length > 0 ? { reason: "EarlierStageUnhealthy", clusters: getNames(unhealthy) } : undefined;
  }

  /** The stable revision may never become Healthy on a gained cluster, so that wait has a deadline too. */
  #canStart({ isAvailable, progress: { digest, addedAt } }: Target): boolean {
    return isAvailable && digest !== this.#status.revision.digest && (!addedAt || this.#isOverdue(addedAt));
  }

  #startClusters(stage: Stage<Target>, emptyStages: readonly Stage<Target>[]): void {
    const { digest } = this.#status.revision;
    // The revision may be why a started stage has lost its clusters, so one cluster has to prove it first.
    const needsCanary =
      emptyStages.some(({ name }) => this.#startedStages.includes(name)) && !stage.targets.some(this.#hasPassed);
    if (!needsCanary) this.#passedStages = union(this.#passedStages, getStageNames(emptyStages));
    const maxConcurrency = needsCanary ? 1 : stage.maxConcurrency;
    let updatingCount = stage.targets.filter(
      (target) => (target.progress.unhealthySince ?? target.progress.healthySince) && !this.#hasPassed(target),
    ).length;
    // A scale-up starts pods on every inactive target at once, so an unproven revision reaches only maxConcurrency of them.
    const unprovenCount = this.#hasProof()
      ? 0
      : stage.targets.filter((target) => target.isAvailable && isInactiveAt(target, digest)).length;
    for (const target of stage.targets) {
      if (updatingCount >= maxConcurrency) break;
      if (!this.#canStart(target)) continue;
      if (target.work?.isInactive && updatingCount + unprovenCount >= maxConcurrency) continue;
      target.progress = this.#trackHealth({ ...target, progress: buildStartedProgress(target, digest) });
      if (!this.#hasPassed(target) && !isInactiveAt(target, digest)) updatingCount++;
    }
    if (stage.targets.some(({ progress }) => progress.digest === digest))
      this.#startedStages = union(this.#startedStages, [stage.name]);
  }

  #buildStatus(): RolloutStatus {
    const reachedTargets = new Set(this.#reachedTargets);
    const clusters = this.#stages
      .flatMap(({ targets }) => targets)
      .map((target) => (reachedTargets.has(target) ? target.progress : removeHealthTimes(target.progress)))
      .filter(({ digest, addedAt }) => digest ?? addedAt);
    const lastPassedStages =
      this.#newlyPassedStages.length > 0 ? this.#newlyPassedStages : this.#status.lastPassedStages;
    return {
      ...this.#status,
      startedStages: this.#startedStages,
      passedStages: this.#passedStages,
      lastPassedStages,
      clusters,
    };
  }

  #buildWait(wait: RolloutWait, stage: Stage<Target> | undefined): RolloutDecision {
    const timerStarts = compact(
      this.#reachedTargets.map(({ progress }) => progress.unhealthySince ?? progress.addedAt),
    );
    const requeueTimes = [
      ...timerStarts.map((since) => this.#computeDeadline(since)),
      ...this.#reachedTargets.map(({ progress }) => Date.parse(progress.healthySince ?? "")),
      Date.parse(wait.until ?? ""),
    ].filter((time) => time > this.#input.now);
    return {
      status: { ...this.#buildStatus(), phase: PHASES_BY_WAIT[wait.reason] ?? "Progressing", stage: stage?.name, wait },
      requeueAt: requeueTimes.length > 0 ? Math.min(...requeueTimes) : undefined,
    };
  }
}

/** Starts the clusters whose turn has come, passes stages, and completes or fails the revision. */
export function advanceStages(status: RolloutStatus, input: StageInput): RolloutDecision {
  return new StagePass(status, input).decide();
}
