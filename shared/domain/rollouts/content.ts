import { omit, omitBy, pickBy } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { LOCAL_METADATA } from "../../api/manifest-keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { OverridePolicy } from "../../api/policies.ts";
import type { Work } from "../../api/work.ts";
import { computeDigest, computeKeyedDigest, isSameJson } from "../../json/digest.ts";
import { getManifests } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { getTemplateGeneration } from "../interpreters/parts/generation.ts";
import { type OverridePolicies, selectOverridePolicies } from "../overrides/index.ts";
import { getDigestKey, isSecret } from "../propagation/digest-key.ts";
import { getRevisionId, getTemplateContent, isUserKey } from "../propagation/template-revision.ts";
import { removeDisablingConditions } from "../propagation/webhooks.ts";

/** What Works are rendered from. */
export interface RevisionContent {
  template: KubeObject;
  overrides: OverridePolicies;
}

/** `kubectl apply` changes it with the replica count. */
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

const isStagedKey = (key: string): boolean => isUserKey(key) && !key.startsWith("flotilla.dev/");
const isDigestedKey = (key: string): boolean => isStagedKey(key) && key !== LAST_APPLIED;

const filterStagedKeys = (map: Record<string, string> = {}): Record<string, string> =>
  pickBy(map, (_value, key) => isStagedKey(key)) as Record<string, string>;
const omitStagedKeys = (map: Record<string, string> = {}): Record<string, string> =>
  omitBy(map, (_value, key) => isStagedKey(key)) as Record<string, string>;

function trimPolicy({ apiVersion, kind, metadata: { namespace, name }, spec }: OverridePolicy): OverridePolicy {
  return { apiVersion, kind, metadata: { namespace, name }, spec };
}

/** The part of `template` and of all `overrides` that a revision stores. */
export function buildRevisionContent(template: KubeObject, overrides: OverridePolicies): RevisionContent {
  const { status, metadata, ...body } = removeDisablingConditions(template);
  const { clusterWide, namespaced } = selectOverridePolicies(template, overrides);
  const storedMetadata = {
    ...(omit(metadata, LOCAL_METADATA as []) as KubeObject["metadata"]),
    generation: metadata.generation,
    labels: filterStagedKeys(metadata.labels),
    annotations: filterStagedKeys(metadata.annotations),
  };
  return {
    template: { ...body, metadata: storedMetadata },
    overrides: { clusterWide: clusterWide.map(trimPolicy), namespaced: namespaced.map(trimPolicy) },
  };
}

/** `object`'s own content, less its replica count. */
export function getStagedContent(interpreter: Interpreter, object: KubeObject): unknown {
  return [object.apiVersion, getTemplateContent(interpreter.reviseReplicas(object, 1), isDigestedKey)];
}

/** It is a valid label value. A Secret's is keyed, as on its binding: `liveTemplate` must have a digest key. */
export function computeRevisionDigest(
  interpreter: Interpreter,
  { template, overrides }: RevisionContent,
  liveTemplate: KubeObject,
): string {
  const value = [getStagedContent(interpreter, template), overrides];
  if (!isSecret(template)) return computeDigest(value);
  const key = getDigestKey(liveTemplate);
  if (!key) throw new Error(`the Secret ${template.metadata.name} has no digest key`);
  return computeKeyedDigest(key, value).replace(":", "-");
}

/** Tells a client whether a rollout's status covers an edit. Unlike a revision's digest, it needs no interpreter or key. */
export function computeSourceId(binding: Binding, { overrides }: RevisionContent): string {
  return computeDigest([getRevisionId(binding), overrides]);
}

/**
 * The template of a stored revision, with the identity, the replica count and Karmada's keys of `live`. `existing` is a
 * Work that already has this revision: it keeps the values that a revision's digest omits, so its member is not written.
 */
export function restoreTemplate(
  interpreter: Interpreter,
  stored: KubeObject,
  live: KubeObject,
  existing?: Work,
): KubeObject {
  const [manifest] = existing ? getManifests(existing) : [];
  const annotations = { ...stored.metadata.annotations, ...omitStagedKeys(live.metadata.annotations) };
  const lastApplied = manifest?.metadata.annotations?.[LAST_APPLIED];
  const storedGeneration = manifest ? getTemplateGeneration(manifest) : stored.metadata.generation;
  // Revisions that differ only in their overrides both have the template's generation.
  const isSameTemplate = isSameJson(getStagedContent(interpreter, stored), getStagedContent(interpreter, live));
  const metadata = {
    ...live.metadata,
    generation: isSameTemplate ? live.metadata.generation : storedGeneration,
    labels: { ...stored.metadata.labels, ...omitStagedKeys(live.metadata.labels) },
    annotations: lastApplied ? { ...annotations, [LAST_APPLIED]: lastApplied } : annotations,
  };
  const restored = { ...stored, kind: live.kind, metadata };
  const replicas = interpreter.getReplicas(live)?.replicas;
  return replicas === undefined ? restored : interpreter.reviseReplicas(restored, replicas);
}
