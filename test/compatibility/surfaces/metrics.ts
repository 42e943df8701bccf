import { Metrics } from "@aws-lambda-powertools/metrics";
import { noop } from "es-toolkit";
import { vi } from "vitest";
import { TaskMetrics } from "../../../infra/entrypoints/lambda/task-metrics.ts";
import { createMetrics } from "../../../infra/entrypoints/process/metrics.ts";

const sample = { controlPlane: "main", function: "bind-resource", succeeded: true, durationMs: 1 };

/** Each series with its labels, after one sample of each metric. */
async function listPrometheusSeries(): Promise<string[]> {
  const metrics = createMetrics();
  metrics.recordTask(sample);
  metrics.recordTask({ ...sample, succeeded: false });
  const event = { source: "", "detail-type": "", detail: { controlPlane: "main", watch: "binding" } };
  await metrics.countPublished(async () => {})([event]);
  const log = metrics.countLogEntries({ debug: noop, info: noop, warn: noop, error: noop });
  for (const level of ["warn", "error"] as const) log[level]("message", { controlPlane: "main" });
  const { body } = await metrics.scrape({
    isLeader: () => true,
    isSynced: () => true,
    getPlaneStates: () => new Map([["main", true]]),
  });
  return body.match(/^flotilla_\S+/gm) ?? [];
}

function listEmbeddedMetrics(): string[] {
  const metrics = new Metrics({ namespace: "Test", serviceName: "test" });
  const entries: string[] = [];
  vi.spyOn(metrics, "publishStoredMetrics").mockImplementation(() => {
    const { _aws, ...fields } = metrics.serializeMetrics();
    entries.push(...Object.keys(fields).map((name) => `field ${name}`));
    for (const { Metrics: definitions, Dimensions } of _aws.CloudWatchMetrics) {
      entries.push(...definitions.map(({ Name, Unit }) => `${Name} in ${Unit} by ${Dimensions}`));
    }
    return metrics;
  });
  const taskMetrics = new TaskMetrics(metrics);
  taskMetrics.add(sample);
  taskMetrics.flush();
  return entries;
}

export async function collectMetrics() {
  return { prometheusMetrics: await listPrometheusSeries(), embeddedMetrics: listEmbeddedMetrics() };
}
