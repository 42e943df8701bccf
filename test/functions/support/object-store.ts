import { isDeepStrictEqual } from "node:util";
import { isPlainObject } from "es-toolkit";
import { formatTimestamp, type KubeObject, type ObjectName } from "../../../shared/api/meta.ts";
import type { ResourceType } from "../../../shared/api/resource-type.ts";
import { ApiError } from "../../../shared/kube/transport/errors.ts";
import { hasStatusSubresource } from "./served-types.ts";

type Kind = { kind: string };

const getKey = ({ kind }: Kind, { namespace, name }: ObjectName) => `${kind} ${namespace ?? ""} ${name}`;
const getContent = ({ metadata, status, ...content }: KubeObject) => content;

export function buildApiError(status: number, reason: string, { kind }: Kind, name: string): ApiError {
  return new ApiError(`${kind} ${name}`, status, { reason, details: { name, kind: `${kind.toLowerCase()}s` } });
}

/** A JSON merge patch (RFC 7386). */
export function applyMergePatch(target, patch) {
  if (!isPlainObject(patch)) return patch;
  const result = isPlainObject(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = applyMergePatch(result[key], value);
  }
  return result;
}

/** The storage rules of an API server, without defaults, validation or controllers. Never modify a returned object. */
export class ObjectStore {
  readonly name: string;
  /** Add a type here to serve a custom resource. */
  readonly types: ResourceType[];
  objects = new Map<string, KubeObject>();
  resourceVersion = 0;
  onWrite: (object: KubeObject, isDeleted: boolean) => void = () => {};
  readonly #getTime: () => number;

  constructor(name: string, types: readonly ResourceType[], getTime: () => number) {
    [this.name, this.types, this.#getTime] = [name, [...types], getTime];
  }

  get<T extends KubeObject>(type: ResourceType<T> | Kind, name: ObjectName): T | undefined {
    return this.objects.get(getKey(type, name)) as T | undefined;
  }

  list<T extends KubeObject>({ kind }: ResourceType<T> | Kind): T[] {
    const keys = [...this.objects.keys()].filter((key) => key.startsWith(`${kind} `));
    return keys.sort().map((key) => this.objects.get(key) as T);
  }

  /** Unlike a POST, it keeps `status` and any server-set metadata that `object` has. */
  create<T extends KubeObject>(object: T): T {
    const { name } = object.metadata;
    if (this.get(object, object.metadata)) throw buildApiError(409, "AlreadyExists", object, name);
    const uid = `${this.name}-${this.resourceVersion + 1}`;
    const metadata = { uid, generation: 1, creationTimestamp: formatTimestamp(this.#getTime()), ...object.metadata };
    const defaults = object.kind === "Namespace" ? { spec: { finalizers: ["kubernetes"] } } : {};
    return this.#commit({ ...defaults, ...object, metadata });
  }

  /** Without `subresource`, it writes `status` too. It is conditional if `object` has a resourceVersion or a UID. */
  update<T extends KubeObject>(object: T, subresource?: "status" | "main"): T {
    const stored = this.#getMatching(object, object.metadata);
    if (subresource === "status") return this.#commit({ ...stored, status: object.status } as T);
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp, generation = 1 } = stored.metadata;
    const { managedFields = stored.metadata.managedFields } = object.metadata;
    const isContentEqual = isDeepStrictEqual(getContent(stored), JSON.parse(JSON.stringify(getContent(object))));
    const metadata = {
      ...object.metadata,
      ...{ uid, resourceVersion, creationTimestamp, deletionTimestamp },
      generation: isContentEqual ? generation : generation + 1,
      managedFields: isDeepStrictEqual(managedFields, [{}]) ? undefined : managedFields,
    };
    const keepsStatus = subresource === "main" && hasStatusSubresource(object as never);
    return this.#commit({ ...object, metadata, status: keepsStatus ? stored.status : object.status });
  }

  /** An unconditional merge patch, which may include `status`. */
  patch<T extends KubeObject>(type: ResourceType<T> | Kind, { namespace, name }: ObjectName, patch: object): T {
    return this.update(applyMergePatch(this.#getMatching(type, { namespace, name }), patch));
  }

  /** It is conditional if `metadata` has a resourceVersion or a UID. An object with finalizers stays, terminating. */
  delete(type: Kind, metadata: KubeObject["metadata"]): KubeObject {
    const stored = this.#getMatching(type, metadata);
    if (stored.metadata.deletionTimestamp) return stored;
    const deletionTimestamp = formatTimestamp(this.#getTime());
    const generation = (stored.metadata.generation ?? 1) + 1;
    return this.#commit({ ...stored, metadata: { ...stored.metadata, deletionTimestamp, generation } });
  }

  #getMatching(type: Kind, metadata: KubeObject["metadata"]): KubeObject {
    const stored = this.get(type, metadata);
    if (!stored) throw buildApiError(404, "NotFound", type, metadata.name);
    const isStale = ["uid", "resourceVersion"].some((key) => metadata[key] && metadata[key] !== stored.metadata[key]);
    if (isStale) throw buildApiError(409, "Conflict", type, metadata.name);
    return stored;
  }

  #commit<T extends KubeObject>(input: T): T {
    const key = getKey(input, input.metadata);
    // The relay's digests depend on the order of keys, which a server keeps stable.
    const sortKeys = (_key: string, value: unknown) =>
      isPlainObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
    const object = JSON.parse(JSON.stringify(input, sortKeys));
    for (const field of ["labels", "annotations", "finalizers"]) {
      if (Object.keys(object.metadata[field] ?? {}).length === 0) delete object.metadata[field];
    }
    if (isDeepStrictEqual(object, this.objects.get(key))) return object;
    object.metadata.resourceVersion = String(++this.resourceVersion);
    const hasFinalizers = object.metadata.finalizers || (object.kind === "Namespace" && object.spec.finalizers?.length);
    const isDeleted = Boolean(object.metadata.deletionTimestamp) && !hasFinalizers;
    if (isDeleted) this.objects.delete(key);
    else this.objects.set(key, object);
    this.onWrite(object, isDeleted);
    return object;
  }
}
