import { Readable } from "node:stream";
import { isPlainObject, mapValues } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { FIELD_MANAGER } from "../../../shared/api/keys.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { matchesSelector, parseSelector } from "../../../shared/domain/etcd/selector.ts";
import { computeDigest } from "../../../shared/json/digest.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import type { Request } from "../../../shared/kube/transport/connection.ts";
import { ApiError, UnreachableError } from "../../../shared/kube/transport/errors.ts";
import { applyMergePatch, buildApiError, ObjectStore } from "./object-store.ts";
import { buildDiscovery } from "./served-types.ts";

const RESOURCE_PATH =
  /^\/(?:api|apis(?=\/[^/]+\/v))\/((?:[^/]+\/)??v\d[^/]*)(?:\/namespaces\/([^/]+)(?!\/(?:status|finalize)$))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;

export function matchesLabelSelector({ metadata }: KubeObject, selector?: string | null): boolean {
  return !selector || matchesSelector(parseSelector(selector), metadata.labels);
}

function matchesFieldSelector(object: KubeObject, selector: string | null): boolean {
  return (selector?.split(/(?<!\\),/) ?? []).every((term) => {
    const [, path, negation, value] = /^(.+?)(!?)=(.*)$/.exec(term);
    return (get(object, path, "") === value.replace(/\\(.)/g, "$1")) !== Boolean(negation);
  });
}

/** `managedFields` for one manager. Lists are atomic. */
function buildManagedFields({ apiVersion, kind, metadata, status, ...content }: KubeObject, operation: string) {
  const buildFieldSet = (value: unknown) =>
    Object.fromEntries(
      Object.entries(isPlainObject(value) ? value : {}).map(([key, child]) => [`f:${key}`, buildFieldSet(child)]),
    );
  const fieldsV1 = buildFieldSet({
    ...content,
    metadata: { labels: metadata.labels, annotations: metadata.annotations },
  });
  return [{ manager: FIELD_MANAGER, operation, apiVersion, fieldsType: "FieldsV1", fieldsV1 }];
}

/** Server-side apply with one manager: the fields that it owned are replaced by `desired`. */
function applyObject(stored: KubeObject, desired: KubeObject): KubeObject {
  const buildRemoval = (fields: object) =>
    Object.fromEntries(
      Object.entries(mapValues(fields, (child) => (Object.keys(child).length ? buildRemoval(child) : null))).map(
        ([key, removal]) => [key.slice(2), removal],
      ),
    );
  const owned = stored.metadata.managedFields?.find(({ manager }) => manager === FIELD_MANAGER)?.fieldsV1 ?? {};
  const metadata = { ...desired.metadata, managedFields: buildManagedFields(desired, "Apply") };
  return applyMergePatch(applyMergePatch(stored, buildRemoval(owned)), { ...desired, metadata });
}

/** An `ObjectStore` behind a real `KubeClient`. The store's own methods are synchronous, and are not logged. */
export class MemoryServer extends ObjectStore {
  /** Called before each request of `kube`. It may throw an `ApiError`, wait, or write to cause a conflict. */
  beforeRequest: (request: Request) => unknown = () => {};
  onRequest: (request: Request) => void = () => {};
  isReachable = true;
  readonly kube = new KubeClient({
    server: `memory://${this.name}`,
    readText: (request: Request) => this.#send(request),
    openStream: (request: Request) => this.#openStream(request),
  } as never);

  async #openStream(request: Request): Promise<Readable> {
    const text = await this.#send(request);
    const etag = request.path === "/apis" ? computeDigest(text) : undefined;
    if (etag && etag === request.ifNoneMatch) throw new ApiError("GET /apis", 304);
    return Object.assign(Readable.from([Buffer.from(text)]), { statusCode: 200, headers: { etag } });
  }

  async #send(request: Request): Promise<string> {
    this.onRequest(request);
    await this.beforeRequest(request);
    if (!this.isReachable) throw new UnreachableError(`${this.name} is unreachable`);
    return JSON.stringify(this.#handle(request));
  }

  #handle({ method, path, body: input, contentType, accept }: Request): unknown {
    const { pathname, searchParams } = new URL(path, "memory://server");
    if (pathname === "/readyz") return "ok";
    if (pathname === "/version") return { gitVersion: "v1.35.0" };
    const [, apiVersion, namespace, plural, encodedName, subresource] = RESOURCE_PATH.exec(pathname) ?? [];
    const type = this.types.find((candidate) => candidate.apiVersion === apiVersion && candidate.plural === plural);
    if (!type) {
      const discovery = buildDiscovery(this.types, pathname);
      if (!discovery) throw new ApiError(`${method} ${pathname}`, 404);
      return discovery;
    }
    const body = input && JSON.parse(JSON.stringify(input));
    if (!encodedName) {
      if (method === "POST") return this.#post({ apiVersion, kind: type.kind, ...body });
      const objects = this.list(type).filter((object) => !namespace || object.metadata.namespace === namespace);
      return this.#buildPage(objects, searchParams, Boolean(accept?.includes("PartialObjectMetadata")));
    }
    const name = decodeURIComponent(encodedName);
    const stored = this.get(type, { namespace, name });
    if (!stored) throw buildApiError(404, "NotFound", type, name);
    if (method === "GET") return stored;
    if (method === "DELETE" || subresource === "eviction") {
      return this.delete(type, { namespace, name, ...(body?.deleteOptions ?? body)?.preconditions });
    }
    const patch = contentType?.includes("apply-patch") ? applyObject : applyMergePatch;
    return this.update(method === "PATCH" ? patch(stored, body) : body, subresource === "status" ? "status" : "main");
  }

  #post(object: KubeObject): KubeObject {
    const { namespace } = object.metadata;
    const namespaceType = { kind: "Namespace" };
    if (namespace && !this.get(namespaceType, { name: namespace })) {
      throw buildApiError(404, "NotFound", namespaceType, namespace);
    }
    const { uid, generation, creationTimestamp, ...metadata } = object.metadata;
    // Only the code for member objects reads `managedFields`.
    const managedFields = this.name === "plane" ? undefined : buildManagedFields(object, "Update");
    return this.create({ ...object, metadata: { ...metadata, managedFields }, status: undefined });
  }

  #buildPage(objects: KubeObject[], query: URLSearchParams, isMetadataOnly: boolean): object {
    const getCursor = ({ metadata }: KubeObject) => `${metadata.namespace ?? ""} ${metadata.name}`;
    const matches = objects
      .filter((object) => getCursor(object) > (query.get("continue") ?? ""))
      .filter((object) => matchesLabelSelector(object, query.get("labelSelector")))
      .filter((object) => matchesFieldSelector(object, query.get("fieldSelector")));
    const items = matches.slice(0, Number(query.get("limit") ?? matches.length));
    const cursor = items.length < matches.length ? getCursor(items.at(-1)) : undefined;
    return {
      items: isMetadataOnly ? items.map(({ metadata }) => ({ metadata })) : items,
      metadata: { resourceVersion: String(this.resourceVersion), continue: cursor },
    };
  }
}
