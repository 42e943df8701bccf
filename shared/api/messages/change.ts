import * as z from "zod";
import type { KubeObject } from "../meta.ts";

export const RELAY_SOURCE = "flotilla.relay";
export const CHANGE_DETAIL_TYPE = "Object Changed";
/** Its detail has several changes of one control plane. */
export const BATCH_DETAIL_TYPE = "Objects Changed";
export const CONTRACT_VERSION = 1;

export const refSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
});

export const inlineObjectSchema = z.custom<KubeObject>(
  (value) => typeof (value as KubeObject)?.metadata?.name === "string",
);

/** By kind, the resourceVersion of the last change that the relay had observed. An older cache must be refreshed. */
export const minResourceVersionsSchema = z.record(z.string(), z.string().regex(/^\d+$/));
export type MinResourceVersions = z.infer<typeof minResourceVersionsSchema>;
/**
 * A reserved key of `MinResourceVersions`: the time of the relay's last relist, in epoch ms. It invalidates older
 * caches.
 */
export const RELISTED_AT = "relistedAt";

/** `resync` comes from the relay's initial and periodic lists, and `tick` from its monitor of the members. */
export const changeTypeSchema = z.enum(["added", "modified", "deleted", "resync", "tick"]);
export type ChangeType = z.infer<typeof changeTypeSchema>;

/**
 * The event that the relay publishes. It only identifies an object, and may be delayed, duplicated, reordered or lost.
 */
export const changeSchema = z.object({
  version: z.literal(CONTRACT_VERSION),
  controlPlane: z.string(),
  /** The version of the plane's secret that the relay uses. Absent if the plane does not come from a secret. */
  secretVersion: z.string().optional(),
  /** The name of the watch that observed the change. */
  watch: z.string(),
  type: changeTypeSchema,
  /** For `modified`, the watched fields that changed. Otherwise, the watched fields that have a value. */
  parts: z.array(z.string()),
  ref: refSchema,
  /** The name of the member cluster, for a member object. */
  cluster: z.string().optional(),
  /** The logical owner of `ref`: a Work's binding, a member object's Work, or a binding's template. */
  owner: refSchema.optional(),
  /** For `deleted`, the UID of `owner`, if the watch provides one. */
  ownerUid: z.string().optional(),
  observedAt: z.number(),
  marks: minResourceVersionsSchema,
  object: inlineObjectSchema.optional(),
  /** For a `resync` or a `tick` of several objects, all of them. `ref` is then that of the first, and `parts` is their union. */
  page: z.array(z.object({ ref: refSchema, owner: refSchema.optional(), parts: z.array(z.string()) })).optional(),
});

/** Fields that are valid only in the relay's own process. Parsing a message removes them. */
export interface ProcessFields {
  /** When the relay received the last change that another client made to the object, by `performance.now()`. */
  changedAt?: number;
  /** For a deferred task, the interpreter webhook that it waits for. */
  webhookName?: string;
}
export type ChangeMessage = z.infer<typeof changeSchema>;
export type Change = ChangeMessage & ProcessFields;

/** The fields of EventBridge's envelope that rules match on. */
export interface BusEvent<Detail = unknown> {
  source: string;
  "detail-type": string;
  detail: Detail;
}

/** Resolves once the bus has accepted `events`, which applies backpressure to the publisher. */
export type Publish = (events: readonly BusEvent[]) => Promise<void>;
