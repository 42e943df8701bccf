import { difference } from "es-toolkit";
import { describeRef, type KubeObject } from "../../../shared/api/meta.ts";
import type { RevisionRecord, RolloutStatus } from "../../../shared/api/workload-rollout.ts";
import { restoreTemplate } from "../../../shared/domain/rollouts/content.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { retryOnConflict } from "../../../shared/kube/retry.ts";
import { readRevision } from "../../../shared/repositories/revisions.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import type { StartedRollout } from "../../../shared/views/rollout/find-rollout.ts";
import { hasProcessedEdits, readStagedWorkload } from "../../../shared/views/rollout/report.ts";
import { readBindingRules } from "../../../shared/views/sources/rule-inputs.ts";
import { printNote, terminalReporter } from "../output/terminal.ts";

/** By default, the latest revision that completed and differs from the current one. */
function selectRevision({ revision, history = [] }: RolloutStatus, number: number | undefined): RevisionRecord {
  const selected = history.find((record) =>
    number === undefined ? record.result === "Complete" && record.digest !== revision.digest : record.number === number,
  );
  if (selected) return selected;
  const numbers = history.map((record) => record.number).toReversed();
  const hint = numbers.length
    ? `--to-revision accepts ${numbers.join(", ")}`
    : `the history has only revision ${revision.number}`;
  if (number === undefined) throw new Error(`no earlier revision has completed with other content; ${hint}`);
  const cause = number === revision.number ? "is the current one" : "is not in the history";
  throw new InputError(`revision ${number} ${cause}; ${hint}`);
}

function listMetadataKeys({ metadata: { labels, annotations } }: KubeObject): string[] {
  return Object.keys({ ...labels, ...annotations });
}

/** Writes an earlier revision into the template, which keeps its replica count. */
export async function undoRollout(
  kube: KubeClient,
  rollout: StartedRollout,
  toRevision: number | undefined,
): Promise<void> {
  const { resource, revision } = rollout.status;
  const { number, digest } = selectRevision(rollout.status, toRevision);
  const workload = await readStagedWorkload(kube, rollout);
  const { binding } = workload;
  // The default is relative to the current revision, which an unprocessed edit is about to replace.
  if (toRevision === undefined && !(await hasProcessedEdits(kube, rollout, workload)))
    throw new Error(`${describeRef(resource)} has an edit that is not a revision yet; try again, or set --to-revision`);
  const [content, current, { interpreter }] = await Promise.all([
    readRevision(kube, binding, digest),
    readRevision(kube, binding, revision.digest),
    readBindingRules(kube, binding, terminalReporter),
  ]);
  if (!content) throw new Error(`the content of revision ${number} has been deleted`);
  const updateTemplate = async (): Promise<string[]> => {
    const { template } = await readStagedWorkload(kube, rollout);
    const restored = restoreTemplate(interpreter, content.template, template);
    await kube.update(await kube.resolve(restored), { ...restored, status: template.status });
    return difference(listMetadataKeys(template), listMetadataKeys(restored));
  };
  const removedKeys = await retryOnConflict(updateTemplate, { minTimeout: 20, retries: 6 });
  process.stdout.write(`${sanitizeText(describeRef(resource))} has the template of revision ${number}\n`);
  if (removedKeys.length > 0)
    printNote(`removed the labels and annotations that revision ${number} lacks: ${removedKeys.join(", ")}`);
  if (current && !isSameJson(current.overrides, content.overrides))
    printNote(`override policies have changed since revision ${number}, and they stay as they are`);
}
