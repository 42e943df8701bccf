import { describe, expect, it } from "vitest";
import { getCondition } from "../../shared/api/conditions.ts";
import { TEMPLATE_GENERATION, TEMPLATE_UID } from "../../shared/api/manifest-keys.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { jobProgress } from "../../shared/domain/bindings/job-progress.ts";
import { buildWorkload } from "../../shared/domain/eviction/replacement.ts";
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { getReadyGeneration, updateHealthConditions } from "../../shared/domain/status/health-conditions.ts";
import { buildBinding, buildCluster, buildDeployment, buildWork } from "../support/objects.ts";

const START_MS = Date.parse("2030-01-01T00:00:00Z");

const buildScheduledBinding = (...names: string[]) =>
  buildBinding("web", {
    metadata: { generation: 1 },
    spec: { resource: { uid: "u1" }, clusters: names.map((name) => ({ name, replicas: 2 })) },
    status: { schedulerObservedGeneration: 1, conditions: [{ type: "Scheduled", status: "True" }] },
  });

function buildReportedWork(name, { generation = 1, health = "Healthy", isApplied = true }) {
  const annotations = { [TEMPLATE_UID]: "u1", [TEMPLATE_GENERATION]: String(generation) };
  const conditions = [{ type: "Applied", status: "True", observedGeneration: isApplied ? 2 : 1 }];
  const status = { conditions, manifestStatuses: [{ health }] };
  return buildWork(name, buildDeployment("web", { metadata: { annotations } }), {
    metadata: { generation: 2 },
    status,
  });
}

function updateStatus(current, { works = [], aggregatedStatus = undefined, template = undefined, minute = 0 }) {
  const input = {
    workload: buildWorkload(builtInInterpreter, current, works, buildCluster),
    template,
    settings: defaultSettings,
  };
  const status = updateHealthConditions(
    { ...current.status, aggregatedStatus },
    { ...input, now: START_MS + minute * 60_000 },
  );
  return { ...current, status };
}

describe("BecameReady", () => {
  it.each([
    ["every target is healthy", [{ generation: 3 }, { generation: 3 }], 3, 3],
    ["the template is not read", [{ generation: 3 }, { generation: 3 }], undefined, 3],
    ["a target has an older generation", [{ generation: 3 }, { generation: 2 }], undefined, undefined],
    ["the template is newer", [{ generation: 3 }, { generation: 3 }], 4, undefined],
    ["a target is unhealthy", [{}, { health: "Unhealthy" }], 1, undefined],
    ["a target's health is that of an older manifest", [{}, { isApplied: false }], 1, undefined],
    ["a target has no Work", [{}], 1, undefined],
  ])("when %s", (_case, members, generation, expected) => {
    const works = members.map((member, index) => buildReportedWork("ab"[index], member));
    const template = generation && buildDeployment("web", { metadata: { generation } });
    const condition = getCondition(updateStatus(buildScheduledBinding("a", "b"), { works, template }), "BecameReady");
    expect(condition && getReadyGeneration(condition)).toBe(expected);
  });

  it("is set for a webhook configuration, whose manifest has no generation", () => {
    const metadata = { name: "web", generation: 2 };
    const template = { apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration", metadata };
    const status = updateStatus(buildScheduledBinding("a"), {
      works: [buildReportedWork("a", { generation: 0 })],
      template,
    });
    expect(getCondition(status, "BecameReady")?.status).toBe("True");
  });

  it("changes neither during the next rollout nor at a recovery, so it causes no write and no event", () => {
    const ready = updateStatus(buildScheduledBinding("a"), { works: [buildReportedWork("a", {})] });
    for (const member of [{ generation: 2, isApplied: false }, { health: "Unhealthy" }, {}]) {
      expect(updateStatus(ready, { works: [buildReportedWork("a", member)], minute: 1 })).toEqual(ready);
    }
  });
});

describe("Healthy", () => {
  const exceeded = { conditions: [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }] };
  const buildReport = (minute, health, availableReplicas, fields = {}) => ({
    minute,
    aggregatedStatus: [
      { clusterName: "a", health, status: { generation: 1, observedGeneration: 1, availableReplicas, ...fields } },
    ],
  });
  const buildHealthy = (minute) => buildReport(minute, "Healthy", 9);
  const buildUnhealthy = (minute, available = 0, fields = {}) => buildReport(minute, "Unhealthy", available, fields);
  const template = buildDeployment("web", { spec: { progressDeadlineSeconds: 600 } });
  const buildPaused = (minute, unavailableReplicas) => ({
    ...buildUnhealthy(minute, 2, { unavailableReplicas }),
    template: buildDeployment("web", { spec: { paused: true } }),
  });

  it.each([
    ["a start-up", [buildUnhealthy(0), buildUnhealthy(4)], "Unknown Progressing"],
    ["a start-up that ends", [buildUnhealthy(0), buildHealthy(4)], undefined],
    [
      "a slow rollout",
      [buildUnhealthy(0), buildUnhealthy(4, 1), buildUnhealthy(8, 2), buildUnhealthy(12, 2)],
      "Unknown Progressing",
    ],
    [
      "a stalled rollout",
      [buildUnhealthy(0), buildUnhealthy(4, 1), buildUnhealthy(9, 1)],
      "False ProgressDeadlineExceeded",
    ],
    [
      "a rollout within its own deadline",
      [buildUnhealthy(0), { ...buildUnhealthy(9), template }],
      "Unknown Progressing",
    ],
    [
      "a rollout past its own deadline",
      [buildUnhealthy(0), { ...buildUnhealthy(10), template }],
      "False ProgressDeadlineExceeded",
    ],
    ["a paused rollout", [buildUnhealthy(0, 2), buildPaused(1, 0), buildPaused(20, 0)], undefined],
    ["a paused rollout with a failing pod", [buildPaused(0, 1), buildPaused(20, 1)], "False ProgressDeadlineExceeded"],
    ["a member's deadline", [buildUnhealthy(0, 0, exceeded)], "False ProgressDeadlineExceeded"],
    ["an older generation's deadline", [buildUnhealthy(0, 0, { ...exceeded, generation: 2 })], "Unknown Progressing"],
    [
      "an update of a healthy workload",
      [buildHealthy(0), buildUnhealthy(1, 9, { generation: 2 })],
      "Unknown Progressing",
    ],
    [
      "a crash loop",
      [buildHealthy(0), buildUnhealthy(1), buildUnhealthy(3, 1), { ...buildUnhealthy(6, 2), template }],
      "False Degraded",
    ],
    [
      "a fix that is rolling out",
      [buildHealthy(0), buildUnhealthy(1), buildUnhealthy(6), buildUnhealthy(7, 1, { generation: 2 })],
      "False Degraded",
    ],
    [
      "an unreachable cluster",
      [buildHealthy(0), buildUnhealthy(1), buildUnhealthy(6), buildReport(7, "Unknown", 0)],
      "False Degraded",
    ],
    ["a recovery", [buildHealthy(0), buildUnhealthy(1), buildUnhealthy(6), buildHealthy(7)], undefined],
  ])("for %s", (_case, reports, expected) => {
    const condition = getCondition(reports.reduce(updateStatus, buildScheduledBinding("a")), "Healthy");
    expect(condition && `${condition.status} ${condition.reason}`).toBe(expected);
  });

  it("ignores a cluster that is no target", () => {
    expect(
      getCondition(updateStatus(buildScheduledBinding("b"), buildUnhealthy(0, 0, exceeded)), "Healthy"),
    ).toBeUndefined();
  });

  it("is False for a Job that has failed", () => {
    const failed = jobProgress.write(buildScheduledBinding("a"), { runs: [], outcome: "Failed" });
    const { status } = updateStatus(failed, { works: [buildReportedWork("a", {})] });
    expect(status.conditions.slice(1)).toMatchObject([{ type: "Healthy", status: "False", reason: "Failed" }]);
  });
});
