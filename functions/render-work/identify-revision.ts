import { compact, uniq } from "es-toolkit";
import type { Binding } from "../../shared/api/binding.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import type { RolloutStatus } from "../../shared/api/workload-rollout.ts";
import { ensureDigestKey } from "../../shared/domain/propagation/digest-key.ts";
import { computeUserDigest } from "../../shared/domain/propagation/template-revision.ts";
import { computeRevisionDigest, type RevisionContent } from "../../shared/domain/rollouts/content.ts";
import { createBindInputs } from "../../shared/repositories/bind-inputs.ts";
import { readCachedRevision } from "../../shared/repositories/revisions.ts";
import { computeWithCalls } from "../../shared/repositories/webhook-calls.ts";
import type { Context } from "../../shared/runtime/function.ts";

/** A Secret that is only a dependency has no key yet. */
export async function saveDigestKey({ kube, interpreter }: Context, template: KubeObject): Promise<KubeObject> {
  const keyed = ensureDigestKey(template, createBindInputs(interpreter).newDigestKey);
  return keyed === template ? template : kube.update(await kube.resolve(template), keyed);
}

/**
 * The digest under which `status` knows `live`, or else a new one. A digest depends on the kind's replica rule and on a
 * Secret's key, and a change of those must not start a revision.
 */
export async function readRevisionDigest(
  { kube, interpreter }: Context,
  binding: Binding,
  status: RolloutStatus | undefined,
  live: RevisionContent,
  template: KubeObject,
): Promise<string> {
  const computeCurrentDigest = (content: RevisionContent): Promise<string> =>
    computeWithCalls(() => computeRevisionDigest(interpreter, content, template));
  const digest = await computeCurrentDigest(live);
  for (const knownDigest of uniq(compact([status?.revision.digest, status?.stableDigest]))) {
    if (knownDigest === digest) break;
    const content = await readCachedRevision(kube, binding, knownDigest);
    if (content && (await computeCurrentDigest(content)) === digest) return knownDigest;
  }
  return digest;
}

/** The template is read before the rollout. In a slow invocation, its older content would look like a new edit. */
export async function isTemplateCurrent({ kube }: Context, template: KubeObject): Promise<boolean> {
  const current = await kube.get(await kube.resolve(template), template.metadata, { cache: "ordered" });
  return current !== undefined && computeUserDigest(current) === computeUserDigest(template);
}
