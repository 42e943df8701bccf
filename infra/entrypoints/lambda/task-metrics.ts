import { type Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import type { MiddlewareObj } from "@middy/core";
import type { TaskSample } from "../../../shared/runtime/handler.ts";

/** An invocation's tasks, as one embedded-metrics line for each control plane. */
export class TaskMetrics {
  readonly #metrics: Metrics;
  readonly #samples = new Map<string, TaskSample[]>();

  constructor(metrics: Metrics) {
    this.#metrics = metrics;
  }

  add(sample: TaskSample): void {
    this.#samples.getOrInsert(sample.controlPlane, []).push(sample);
  }

  flush(): void {
    const metrics = this.#metrics;
    for (const [controlPlane, samples] of this.#samples) {
      // Searchable in the logs. As a dimension, every plane would be billed as new metrics.
      metrics.addMetadata("controlPlane", controlPlane);
      metrics.addMetric("Tasks", MetricUnit.Count, samples.length);
      metrics.addMetric("FailedTasks", MetricUnit.Count, samples.filter(({ succeeded }) => !succeeded).length);
      const planeFailureCount = samples.filter(({ isPlaneFailure }) => isPlaneFailure).length;
      if (planeFailureCount > 0) metrics.addMetric("PlaneFailures", MetricUnit.Count, planeFailureCount);
      for (const { durationMs } of samples)
        metrics.addMetric("TaskDuration", MetricUnit.Milliseconds, Math.round(durationMs));
      metrics.publishStoredMetrics();
    }
    this.#samples.clear();
  }
}

/** Powertools' `logMetrics` writes one line for an invocation, which could not name each control plane. */
export function flushMetrics(metrics: TaskMetrics): MiddlewareObj {
  const flush = (): void => metrics.flush();
  return { after: flush, onError: flush };
}
