import * as z from "zod";

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** A tree of field paths in the `FieldsV1` format. */
export interface FieldSet {
  [key: string]: FieldSet | undefined;
}

export interface ManagedFieldsEntry {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: FieldSet;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

/** Any API object, as plain JSON. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
  [field: string]: unknown;
}

export interface GroupVersionKind {
  apiVersion: string;
  kind: string;
}

/** The core group is the empty string. */
export function getGroup(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export interface ObjectName {
  name: string;
  namespace?: string;
}

export type ObjectRef = GroupVersionKind & ObjectName;

export function getRef({ apiVersion, kind, metadata }: KubeObject): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace, name: metadata.name };
}

export function describeRef({ kind, namespace, name }: Omit<ObjectRef, "apiVersion">): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

export function isTerminating({ metadata }: { metadata: ObjectMeta }): boolean {
  return metadata.deletionTimestamp !== undefined;
}

/** Truncates to whole seconds, the precision that the API server stores. */
export function formatTimestamp(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z");
}

/** The fields that every object has. The API server validates `metadata`, so only its `name` is checked here. */
export const objectFields = {
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.custom<ObjectMeta>(
    (value) => typeof (value as ObjectMeta | undefined)?.name === "string",
    "needs a name",
  ),
};

export const timeSchema = z.iso.datetime({ offset: true });
export const stringsSchema = z.array(z.string());
export const stringMapSchema = z.record(z.string(), z.string());
export const quantitySchema = z.union([z.number(), z.string()]);
export const resourceListSchema = z.record(z.string(), quantitySchema);
export type ResourceList = z.infer<typeof resourceListSchema>;

export const requirementSchema = z.looseObject({
  key: z.string(),
  operator: z.string(),
  values: stringsSchema.optional(),
});
export type Requirement = z.infer<typeof requirementSchema>;

export const labelSelectorSchema = z.looseObject({
  matchLabels: stringMapSchema.optional(),
  matchExpressions: z.array(requirementSchema).optional(),
});
export type LabelSelector = z.infer<typeof labelSelectorSchema>;

export const taintSchema = z.looseObject({
  key: z.string(),
  value: z.string().optional(),
  effect: z.string(),
  timeAdded: timeSchema.nullish(),
});
export type Taint = z.infer<typeof taintSchema>;

export const tolerationSchema = z.looseObject({
  key: z.string().optional(),
  operator: z.string().optional(),
  value: z.string().optional(),
  effect: z.string().optional(),
  tolerationSeconds: z.int().optional(),
});
export type Toleration = z.infer<typeof tolerationSchema>;

export function getGroupKind({ apiVersion, kind }: GroupVersionKind): string {
  return `${getGroup(apiVersion)}/${kind}`;
}

/** Keeps of `managedFields` only the names of the managers that use server-side apply. */
export function trimManagedFields<T extends KubeObject>(object: T): T {
  const appliers = object.metadata.managedFields?.flatMap(({ manager, operation }) =>
    operation === "Apply" ? { manager, operation } : [],
  );
  return { ...object, metadata: { ...object.metadata, managedFields: appliers?.length ? appliers : undefined } };
}

/** Unique among the objects of one kind. */
export const getObjectKey = ({ namespace, name }: ObjectName): string => `${namespace ?? ""}/${name}`;

export const getKindKey = ({ apiVersion, kind }: GroupVersionKind): string => `${apiVersion} ${kind}`;
