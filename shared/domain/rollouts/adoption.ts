import type { KubeObject } from "../../api/meta.ts";
import type { Work } from "../../api/work.ts";
import { isSameJson } from "../../json/digest.ts";
import { getDesiredClusters, getManifests } from "../bindings/works.ts";
import type { Workload } from "../eviction/replacement.ts";
import { APPLIED_CLUSTER_OVERRIDES, APPLIED_OVERRIDES } from "../overrides/applied.ts";
import { OverrideError, type OverridePolicies } from "../overrides/index.ts";
import { renderWork } from "../rendering/render.ts";
import { buildRevisionContent, getStagedContent, type RevisionContent, restoreTemplate } from "./content.ts";

export function listTargetWorks({ binding, activeWorks }: Workload): [string, Work][] {
  const targetNames = getDesiredClusters(binding);
  return [...activeWorks].filter(([name]) => targetNames.has(name));
}

/** Whether the workload has Works, and `content` would change none of them except in its replica count. */
export function isDelivered(workload: Workload, liveTemplate: KubeObject, content: RevisionContent): boolean {
  const { interpreter, binding, findCluster } = workload;
  const template = restoreTemplate(interpreter, content.template, liveTemplate);
  const getContent = (work: Work): unknown =>
    getManifests(work).map((manifest) => getStagedContent(interpreter, manifest));
  const isUnchanged = ([name, existing]: [string, Work]): boolean => {
    const cluster = findCluster(name);
    if (!cluster) return true;
    const input = { interpreter, binding, template, cluster, existing, replicas: undefined, newWorkId: "" };
    return isSameJson(getContent(renderWork({ ...input, overrides: content.overrides })), getContent(existing));
  };
  const targetWorks = listTargetWorks(workload);
  try {
    return targetWorks.length > 0 && targetWorks.every(isUnchanged);
  } catch (error) {
    if (error instanceof OverrideError) return false;
    throw error;
  }
}

/**
 * The revision that the Works hold, for a template that was edited as its first policy was added. It is recovered from a
 * manifest that no override has changed.
 */
export function findDeliveredContent(
  workload: Workload,
  liveTemplate: KubeObject,
  overrides: OverridePolicies,
): RevisionContent | undefined {
  const [, work] =
    listTargetWorks(workload).find(
      ([, { metadata }]) =>
        !metadata.annotations?.[APPLIED_OVERRIDES] && !metadata.annotations?.[APPLIED_CLUSTER_OVERRIDES],
    ) ?? [];
  const [manifest] = work ? getManifests(work) : [];
  const content = manifest && buildRevisionContent(manifest, overrides);
  return content && isDelivered(workload, liveTemplate, content) ? content : undefined;
}
