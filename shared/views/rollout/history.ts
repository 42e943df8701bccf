import { randomUUID } from "node:crypto";
import { structuredPatch } from "diff";
import { mapValues } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import type { RevisionRecord, RolloutStatus } from "../../api/workload-rollout.ts";
import { isSecret } from "../../domain/propagation/digest-key.ts";
import { LAST_APPLIED, type RevisionContent } from "../../domain/rollouts/content.ts";
import { computeKeyedDigest } from "../../json/digest.ts";
import { filterKeys } from "../../json/tree.ts";
import type { KubeClient } from "../../kube/client.ts";
import { readRevision } from "../../repositories/revisions.ts";
import { formatYaml } from "../../yaml/write.ts";

export type HistoryEntry = RevisionRecord & {
  isStable: boolean;
  /** The lines of a unified diff from the previous revision. Absent for the oldest one. */
  differences?: string[];
};

const CONTEXT_LINE_COUNT = 2;
/** Bounds the diff's quadratic worst case. */
const MAX_EDIT_LENGTH = 2000;

/** A Secret's values, annotations and overrides are replaced by digests under `key`, which show only whether they differ. */
function formatContent({ template, overrides }: RevisionContent, key: string): string {
  const { labels, annotations } = template.metadata;
  const metadata = { labels, annotations: filterKeys(annotations, (name) => name !== LAST_APPLIED) };
  const policies = [...overrides.clusterWide, ...overrides.namespaced];
  if (!isSecret(template)) return formatYaml({ template: { ...template, metadata }, overrides: policies });
  const redactValue = (value: unknown): string => `(hidden ${computeKeyedDigest(key, value).slice(-6)})`;
  // Deployment tools copy a whole manifest into an annotation.
  const redactedMetadata = { labels, annotations: mapValues(metadata.annotations ?? {}, redactValue) };
  return formatYaml({
    template: {
      ...template,
      metadata: redactedMetadata,
      data: mapValues((template.data ?? {}) as object, redactValue),
    },
    overrides: policies.map((policy) => ({ ...policy, spec: redactValue(policy.spec) })),
  });
}

function listDifferences(previous: string, next: string): string[] {
  const options = { context: CONTEXT_LINE_COUNT, maxEditLength: MAX_EDIT_LENGTH };
  const patch = structuredPatch("", "", previous, next, undefined, undefined, options);
  if (!patch) return [` (more than ${MAX_EDIT_LENGTH} lines differ)`];
  return patch.hunks.flatMap(({ lines }, index) => (index > 0 ? [" ...", ...lines] : lines));
}

/** The stored revisions, the oldest first. */
export async function readHistory(kube: KubeClient, binding: Binding, status: RolloutStatus): Promise<HistoryEntry[]> {
  const records = [status.revision, ...(status.history ?? [])].reverse();
  const key = randomUUID();
  const contents = await Promise.all(records.map(({ digest }) => readRevision(kube, binding, digest)));
  const texts = contents.map((content) => content && formatContent(content, key));
  const stable = records.findLast(({ result }) => result === "Complete");
  return records.map((record, index) => {
    const [previous, text] = [texts[index - 1], texts[index]];
    return {
      ...record,
      isStable: record === stable,
      differences: previous && text ? listDifferences(previous, text) : undefined,
    };
  });
}
