import * as z from "zod";
import type { Binding } from "../../api/binding.ts";
import { TEMPLATE_REVISION } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import { computeDigest, computeKeyedDigest } from "../../json/digest.ts";
import { CLAIM_KEYS } from "./claim-metadata.ts";
import { getDigestKey, isSecret } from "./digest-key.ts";
import { removeDisablingConditions } from "./webhooks.ts";

const SKIP_NAMESPACE_LABEL = "namespace.karmada.io/skip-auto-propagation";
/** The `content` of a Secret that has no digest key. It matches any content, and `metadata` holds the resourceVersion. */
const UNTRACKED = "untracked";
/** The `metadata` of a record whose unkeyed digests were removed. */
const MIGRATED = "migrated";
const UNKEYED_DIGEST = /^[\da-f]{16}$/;

const revisionSchema = z.object({
  /** `spec.resource.resourceVersion` when this was recorded. Karmada's detector updates only that field. */
  resourceVersion: z.string().optional(),
  /** A digest of the user-owned content. */
  content: z.string(),
  /** A digest of all labels and annotations and the generation, which are the manifest's remaining inputs. */
  metadata: z.string(),
  /** Until the first edit: the version of the policy that the binding was created from. */
  policy: z.string().optional(),
});
export type Revision = z.infer<typeof revisionSchema>;

const revisionRecord = defineAnnotationRecord(TEMPLATE_REVISION, revisionSchema);

/** The body of `template` without its status, plus the labels and annotations that satisfy `isKeyIncluded`. */
export function getTemplateContent(template: KubeObject, isKeyIncluded: (key: string) => boolean): unknown {
  const { metadata, status, apiVersion, kind, ...body } = removeDisablingConditions(template);
  const filterEntries = (map: Record<string, string> = {}): object =>
    Object.fromEntries(Object.entries(map).filter(([key]) => isKeyIncluded(key)));
  return [filterEntries(metadata.labels), filterEntries(metadata.annotations), body];
}

export function isUserKey(key: string): boolean {
  return key === SKIP_NAMESPACE_LABEL || !(key.includes(".karmada.io") || CLAIM_KEYS.has(key));
}

/** Undefined for a Secret without a digest key, such as one that is only a dependency. */
function computeTemplateDigest(template: KubeObject, value: unknown): string | undefined {
  if (!isSecret(template)) return computeDigest(value);
  const key = getDigestKey(template);
  return key && computeKeyedDigest(key, value);
}

export function computeUserDigest(template: KubeObject): string {
  return computeTemplateDigest(template, getTemplateContent(template, isUserKey)) ?? UNTRACKED;
}

/** Whether the template's user-owned content is still the one that `content` was recorded for. */
export function matchesContent(template: KubeObject, content: string): boolean {
  if (UNKEYED_DIGEST.test(content)) return content === computeDigest(getTemplateContent(template, isUserKey));
  return content === UNTRACKED || content === computeUserDigest(template);
}

export function computeRevision(template: KubeObject): Revision {
  const { resourceVersion, labels = {}, annotations = {}, generation } = removeDisablingConditions(template).metadata;
  const metadata = computeTemplateDigest(template, [labels, annotations, generation]) ?? `version:${resourceVersion}`;
  return { resourceVersion, content: computeUserDigest(template), metadata };
}

/** Removes the unkeyed digests that version 0.1.0 recorded for a Secret, and keeps only whether they still matched. */
export function removeUnkeyedDigests(binding: Binding, template: KubeObject): Binding {
  const revision = isSecret(template) ? revisionRecord.read(binding) : undefined;
  if (!revision || !UNKEYED_DIGEST.test(revision.content)) return binding;
  const content = matchesContent(template, revision.content) ? UNTRACKED : "outdated";
  return revisionRecord.write(binding, { ...revision, content, metadata: MIGRATED });
}

/** Whether `revision` is a migrated record of a Secret that had not been edited. */
export function isMigratedUnchanged(revision: Revision): boolean {
  return revision.metadata === MIGRATED && revision.content === UNTRACKED;
}

/** The binding's recorded revision. Undefined if a writer that records none has since updated `spec.resource`. */
export function getRecordedRevision(binding: Binding): Revision | undefined {
  const revision = revisionRecord.read(binding);
  return revision?.resourceVersion === binding.spec.resource.resourceVersion ? revision : undefined;
}

export function setRevision(binding: Binding, revision: Revision): Binding {
  const resource = { ...binding.spec.resource, resourceVersion: revision.resourceVersion };
  return revisionRecord.write({ ...binding, spec: { ...binding.spec, resource } }, revision);
}

/** Whether Works may be rendered from `template`: false while it has an edit that `binding` has not recorded. */
export function hasObservedRevision(binding: Binding, template: KubeObject): boolean {
  const revision = getRecordedRevision(binding);
  return !revision || matchesContent(template, revision.content);
}

/** Changes when the binding records a user's edit. */
export function getRevisionId(binding: Binding): string {
  return getRecordedRevision(binding)?.content ?? binding.spec.resource.resourceVersion ?? "";
}
