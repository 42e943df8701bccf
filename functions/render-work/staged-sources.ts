import { compact, uniq } from "es-toolkit";
import type { RolloutStatus } from "../../shared/api/workload-rollout.ts";
import { getDesiredClusters } from "../../shared/domain/bindings/works.ts";
import type { Workload } from "../../shared/domain/eviction/replacement.ts";
import { type RevisionContent, restoreTemplate } from "../../shared/domain/rollouts/content.ts";
import { getWorkDigest } from "../../shared/domain/rollouts/observe.ts";
import { getClusterDigest } from "../../shared/domain/rollouts/revisions.ts";
import { readCachedRevision } from "../../shared/repositories/revisions.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { formatNames } from "../../shared/text/format-list.ts";
import type { GetRenderSource } from "./desired-works.ts";

/** The content that `status` gives each cluster. `live` is that of the current revision. A missing one is reported. */
export async function readStagedSources(
  context: Context,
  { binding, activeWorks }: Workload,
  status: RolloutStatus,
  live: RevisionContent,
): Promise<GetRenderSource> {
  const { kube, interpreter } = context;
  const targetNames = [...getDesiredClusters(binding)];
  const contents = new Map<string, RevisionContent>();
  for (const digest of uniq(compact(targetNames.map((name) => getClusterDigest(status, name))))) {
    const content = digest === status.revision.digest ? live : await readCachedRevision(kube, binding, digest);
    if (content) {
      contents.set(digest, content);
      continue;
    }
    const names = formatNames(targetNames.filter((name) => getClusterDigest(status, name) === digest));
    const message = `the WorkloadRevision with digest ${digest} does not exist, so it cannot be sent to ${names}`;
    await context.recordWarning(live.template, "RevisionMissing", message);
  }
  return (name) => {
    const [digest, existing] = [getClusterDigest(status, name), activeWorks.get(name)];
    const content = digest && contents.get(digest);
    if (!content) return undefined;
    if (content === live) return { ...live, digest };
    const current = existing && getWorkDigest(existing) === digest ? existing : undefined;
    const template = restoreTemplate(interpreter, content.template, live.template, current);
    return { ...content, digest, template, isRestored: true };
  };
}
