import { compact, minBy } from "es-toolkit";
import { type Binding, getBindingType } from "../../shared/api/binding.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import { RuleError } from "../../shared/domain/interpreters/operations.ts";
import type { OverridePolicies } from "../../shared/domain/overrides/index.ts";
import {
  applyAwaitedLabels,
  computeWaitStatus,
  type DependencyWait,
} from "../../shared/domain/rendering/dependency-wait.ts";
import { computeRenderStatus } from "../../shared/domain/rendering/render-condition.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { collectThrottled } from "../../shared/kube/limits/cpu-throttle.ts";
import { readOverrides } from "../../shared/repositories/overrides.ts";
import { computeWithCalls } from "../../shared/repositories/webhook-calls.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { advanceRollout, type Staging } from "./advance-rollout.ts";
import { readDependencyWaits } from "./await-dependencies.ts";
import { type GetRenderSource, type RenderResult, renderTargets } from "./desired-works.ts";
import { saveWork } from "./save-work.ts";
import { WorkMemory } from "./work-memory.ts";

/** Records on the binding why Works are not rendered, and what they wait for. It writes only what has changed. */
export async function saveRenderStatus(
  { kube, now }: Context,
  stored: Binding,
  errorMessage: string,
  waits: readonly DependencyWait[],
): Promise<void> {
  const type = getBindingType(stored.metadata.namespace);
  const labelled = applyAwaitedLabels(stored, waits);
  const binding = labelled === stored ? stored : await kube.update(type, labelled);
  const renderStatus = computeRenderStatus(binding, errorMessage, now()) ?? binding.status;
  const status = computeWaitStatus({ ...binding, status: renderStatus }, waits, now()) ?? renderStatus;
  if (status !== binding.status) await kube.updateStatus(type, binding, status);
}

async function readRenderResult(
  context: Context,
  workload: Workload,
  template: KubeObject,
  getStagedSource: GetRenderSource | undefined,
): Promise<RenderResult & { waits: DependencyWait[] }> {
  const selectSource = (overrides: OverridePolicies): GetRenderSource =>
    getStagedSource ?? (() => ({ template, overrides }));
  let memory: WorkMemory | undefined;
  async function renderWorks(overrides: OverridePolicies, waitingClusters?: Set<string>): Promise<RenderResult> {
    const results = await computeWithCalls(() => {
      memory?.releaseWorks();
      memory = new WorkMemory();
      return collectThrottled(context.kube, renderTargets(workload, selectSource(overrides), memory, waitingClusters));
    });
    return {
      changed: results.flatMap(({ changed }) => changed),
      errorMessages: results.flatMap(({ errorMessages }) => errorMessages),
    };
  }
  let overrides = await readOverrides(context, { consistentRead: false });
  let renderResult = await renderWorks(overrides);
  if (!getStagedSource && renderResult.changed.some(({ metadata }) => metadata.resourceVersion)) {
    const cached = overrides;
    overrides = await readOverrides(context, { consistentRead: "recent" });
    if (overrides.clusterWide !== cached.clusterWide || overrides.namespaced !== cached.namespaced)
      renderResult = await renderWorks(overrides);
  }
  const waits = await readDependencyWaits(context, workload, selectSource(overrides), renderResult.changed, overrides);
  if (waits.length > 0) renderResult = await renderWorks(overrides, new Set(waits.map(({ cluster }) => cluster)));
  return { ...renderResult, waits };
}

/** Renders and writes the binding's Works. Returns when its rollout or its dependencies are next due. */
export async function saveChangedWorks(
  context: Context,
  workload: Workload,
  template: KubeObject,
): Promise<number | undefined> {
  let staging: Staging = { binding: workload.binding };
  const stageAndRender = async (): ReturnType<typeof readRenderResult> => {
    staging = await advanceRollout(context, workload, template);
    return readRenderResult(context, { ...workload, binding: staging.binding }, template, staging.getSource);
  };
  const { waits, ...renderResult } = await stageAndRender().catch((error) => {
    if (!(error instanceof RuleError)) throw error;
    // No Work is written, since resizing only some targets would change the total.
    return { changed: [], errorMessages: [error.message], waits: [] };
  });
  const { binding, requeueAt } = staging;
  const errorMessage = renderResult.errorMessages.slice(0, 5).join("; ");
  if (errorMessage) {
    await Promise.all(
      [binding, template].map((object) => context.recordWarning(object, "SyncWorkFailed", errorMessage)),
    );
  }
  await runConcurrently(renderResult.changed, (work) => saveWork(context, binding, work));
  await saveRenderStatus(context, binding, errorMessage, waits);
  return minBy(compact([requeueAt, ...waits.map(({ recheckAt }) => recheckAt)]), (time) => time);
}
