import { renderTargets } from "../../../functions/render-work/desired-works.ts";
import { isUnavailable } from "../../../shared/api/cluster.ts";
import { getWorkCluster } from "../../../shared/api/names.ts";
import { defaultSettings as settings } from "../../../shared/api/settings.ts";
import type { Work } from "../../../shared/api/work.ts";
import { jobProgress } from "../../../shared/domain/bindings/job-progress.ts";
import { isWorkFinished } from "../../../shared/domain/bindings/work-state.ts";
import { getManifests } from "../../../shared/domain/bindings/works.ts";
import { buildWorkload } from "../../../shared/domain/eviction/replacement.ts";
import { createSimulationContext } from "../../../shared/domain/eviction/simulation.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { restoreFinishedTargets } from "../../../shared/domain/jobs/finished-targets.ts";
import { reconcileProgress } from "../../../shared/domain/jobs/reconcile-progress.ts";
import { applyProgress } from "../../../shared/domain/jobs/template-status.ts";
import { evaluateBinding } from "../../../shared/domain/migration/evaluate.ts";
import { buildDesiredBinding } from "../../../shared/domain/propagation/binding.ts";
import { visit } from "../../../shared/domain/scheduling/library/index.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import { createBindInputs } from "../../../shared/repositories/bind-inputs.ts";
import { buildCluster, buildPolicy } from "../../support/objects.ts";

export const CLUSTER_NAMES = ["a", "b", "c"];
const apiEnablements = [{ groupVersion: "batch/v1", resources: [{ name: "jobs", kind: "Job" }] }];

export const buildJobCluster = (name: string, status = {}) =>
  buildCluster(name, { status: { apiEnablements, ...status } });

function buildJob(spec: object, annotations?: object) {
  const template = { spec: { containers: [{ name: "task", image: "busybox:1" }] } };
  const metadata = { namespace: "default", name: "batch", uid: "job", annotations };
  return { apiVersion: "batch/v1", kind: "Job", metadata, spec: { ...spec, template }, status: {} };
}

function buildJobPolicy(placement: object) {
  const resourceSelectors = [{ apiVersion: "batch/v1", kind: "Job" }];
  return buildPolicy("batch", { metadata: { uid: "policy" }, spec: { resourceSelectors, placement } });
}

/**
 * Simulates one Job with the domain functions. Each method is one step of a function or member, so tests control the
 * order.
 */
export class JobSimulation {
  template;
  binding;
  clusters = CLUSTER_NAMES.map((name) => buildJobCluster(name));
  readonly works = new Map<string, Work>();
  readonly memberJobs = new Map();
  succeededPodCount = 0;
  createdJobCount = 0;
  now = Date.parse("2026-01-01T00:00:00Z");
  #placement: object;
  #nextUid = 0;

  constructor(spec: object, placement: object, annotations?: object) {
    this.template = buildJob(spec, annotations);
    this.#placement = placement;
    this.update({});
  }

  get progress() {
    return jobProgress.read(this.binding);
  }

  #getWorkload() {
    const findCluster = (name: string) => this.clusters.find(({ metadata }) => metadata.name === name);
    return buildWorkload(builtInInterpreter, this.binding, [...this.works.values()], findCluster);
  }

  #getSimulationContext() {
    return createSimulationContext(this.clusters, settings, this.now);
  }

  update({ placement = this.#placement, parallelism = this.template.spec.parallelism }) {
    this.#placement = placement;
    this.template = { ...this.template, spec: { ...this.template.spec, parallelism } };
    const bound = buildDesiredBinding(
      createBindInputs(builtInInterpreter),
      this.template,
      buildJobPolicy(placement),
      this.binding,
    );
    this.binding = { ...bound, metadata: { ...bound.metadata, generation: (bound.metadata.generation ?? 0) + 1 } };
  }

  setReady(name: string, isReady: boolean) {
    const status = isReady ? {} : { conditions: [{ type: "Ready", status: "False" }] };
    this.clusters = this.clusters.with(CLUSTER_NAMES.indexOf(name), buildJobCluster(name, status));
  }

  schedule() {
    this.binding = visit(this.binding, this.#getSimulationContext().fleet, settings, this.now)?.binding ?? this.binding;
  }

  render() {
    const workload = this.#getWorkload();
    const progress = reconcileProgress({ workload, template: this.template, now: this.now }, true);
    this.binding = jobProgress.write(
      progress.outcome ? restoreFinishedTargets(workload, progress) : this.binding,
      progress,
    );
    const renderings = [
      ...renderTargets(this.#getWorkload(), () => ({
        template: this.template,
        overrides: { clusterWide: [], namespaced: [] },
      })),
    ];
    for (const work of renderings.flatMap(({ changed }) => changed)) {
      const { uid = `work-${this.#nextUid++}`, generation = 0 } = work.metadata;
      const isEdited = !isSameJson(work.spec, this.works.get(getWorkCluster(work))?.spec);
      const metadata = { ...work.metadata, uid, generation: generation + Number(isEdited) };
      this.works.set(getWorkCluster(work), { ...work, metadata });
    }
  }

  /** Applies the cluster's Work, and reflects the status. Like an API server, it throws if `completions` changes. */
  sync(name: string) {
    const work = this.works.get(name);
    if (!work || isUnavailable(this.#getWorkload().findCluster(name))) return;
    const [manifest] = getManifests(work);
    let job = this.memberJobs.get(name);
    if (!job && isWorkFinished(builtInInterpreter, work)) return;
    if (job && job.spec.completions !== manifest.spec.completions) throw new Error(`completions changed on ${name}`);
    if (!job) this.createdJobCount++;
    job = {
      metadata: { uid: `job-${this.#nextUid++}` },
      status: {},
      ...job,
      ...{ apiVersion: "batch/v1", kind: "Job", spec: manifest.spec },
    };
    this.memberJobs.set(name, job);
    const conditions = [{ type: "Applied", status: "True", observedGeneration: work.metadata.generation }];
    const manifestStatuses = [{ identifier: {}, health: "Healthy", status: builtInInterpreter.reflectStatus(job) }];
    this.works.set(name, { ...work, status: { conditions, manifestStatuses } });
  }

  /** Completes the member's active pod, and then runs its Job controller. */
  runPod(name: string) {
    const job = this.memberJobs.get(name);
    if (!job || job.status.completionTime) return;
    const succeeded = (job.status.succeeded ?? 0) + (job.status.active ?? 0);
    this.succeededPodCount += job.status.active ?? 0;
    const isComplete = succeeded >= (job.spec.completions ?? 1);
    const type = isComplete ? "Complete" : job.spec.suspend && "Suspended";
    job.status = {
      succeeded,
      active: Number(!type && job.spec.parallelism > 0),
      conditions: type ? [{ type, status: "True" }] : [],
      uncountedTerminatedPods: {},
      completionTime: isComplete ? "2026-01-01T00:00:00Z" : undefined,
    };
  }

  evaluateDeletions() {
    return evaluateBinding(this.#getWorkload(), this.#getSimulationContext());
  }

  deleteOldWorks() {
    for (const { action, cluster: name } of this.evaluateDeletions()) {
      if (action !== "delete") continue;
      this.works.delete(name);
      this.memberJobs.delete(name);
    }
  }

  aggregate() {
    const memberStatuses = [...this.works].map(([clusterName, work]) => ({
      clusterName,
      status: work.status?.manifestStatuses[0].status,
    }));
    const status = builtInInterpreter.aggregateStatus(this.template, applyProgress(this.binding, memberStatuses), 0);
    if (status) this.template = { ...this.template, status };
  }

  /** Runs every step `roundCount` times. Pods succeed only on the clusters in `runningClusters`. */
  runRounds(roundCount: number, runningClusters = CLUSTER_NAMES) {
    for (let round = 0; round < roundCount; round++) {
      this.schedule();
      this.render();
      for (const name of runningClusters) this.runPod(name);
      for (const name of CLUSTER_NAMES) this.sync(name);
      this.deleteOldWorks();
      this.aggregate();
    }
  }
}
