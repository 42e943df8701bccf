import * as z from "zod";
import type { KubeObject } from "../api/meta.ts";
import { omitSchema, type ResourceType } from "../api/resource-type.ts";
import { isRecord } from "../json/tree.ts";
import { type Interner, internResponse } from "./limits/interner.ts";
import {
  formatBytes,
  LimitError,
  MAX_LIST_PAGES,
  MAX_RESPONSE_BYTES,
  ResponseTooLargeError,
  SlowResponseError,
} from "./limits/limits.ts";
import { getRequestScope } from "./limits/request-scope.ts";
import { buildCollectionPath, buildQueryString } from "./paths.ts";
import { type Connection, describeRequest, type Request } from "./transport/connection.ts";
import { UnreachableError } from "./transport/errors.ts";
import { exchangeJson, readWithPermit } from "./transport/exchange.ts";
import { isKubeObject, isValidObject, validateResponseObject } from "./validation.ts";

export interface ListOptions<MetadataOnly extends boolean = boolean> {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** Maximum item count of a page. Pages of large objects get fewer. */
  limit?: number;
  continue?: string;
  /** Lets the server respond from its watch cache, at this resourceVersion or later. Paged only if `limit` is set. */
  notOlderThan?: string;
  metadataOnly?: MetadataOnly;
  /** Omits malformed items instead of failing the list. Never use it if an item's absence permits a deletion. */
  skipMalformed?: boolean;
  acceptsGzip?: boolean;
  signal?: AbortSignal;
}

export interface Page<T> {
  items: T[];
  resourceVersion: string;
  continue?: string;
  /** Estimated heap of `items`. */
  heapBytes: number;
  /** The `limit` that should keep the next page within `MAX_RESPONSE_BYTES`. */
  nextLimit: number;
  /** A larger page timed out, so no later one should exceed `nextLimit`. */
  isSlow?: boolean;
}

/** Metadata alone satisfies no resource's schema. */
export type ListItem<T, MetadataOnly extends boolean> = MetadataOnly extends true ? KubeObject : T;

export type PageLimits = Pick<Request, "maxBytes" | "onLarge">;

export interface ListLimits {
  /** Throws `ResponseTooLargeError` as soon as the items are known to exceed this size. */
  maxBytes?: number;
  interner?: Interner;
}

const PAGE_SIZE = 500;
/** Divides `limit` when a page that was too large or too slow is requested again. */
const PAGE_SHRINK_FACTOR = 10;
/** A `notOlderThan` that any state satisfies. With "0" the server would ignore `limit`. */
export const ANY_VERSION = "1";
export const METADATA_LIST_MEDIA_TYPE =
  "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

const listSchema = z.object({
  items: z.custom<unknown[]>(Array.isArray).nullish(),
  metadata: z.object({ resourceVersion: z.string().optional(), continue: z.string().optional() }),
});

function validateItems<T extends KubeObject, MetadataOnly extends boolean>(
  type: ResourceType<T>,
  items: unknown[],
  { metadataOnly, skipMalformed }: ListOptions<MetadataOnly>,
  request: Request,
): ListItem<T, MetadataOnly>[] {
  const itemType = (metadataOnly ? omitSchema(type) : type) as ResourceType<ListItem<T, MetadataOnly>>;
  // Lists of built-in kinds omit `apiVersion` and `kind` from their items.
  for (const item of items) if (isRecord(item)) [item.apiVersion, item.kind] = [type.apiVersion, type.kind];
  return skipMalformed
    ? items.filter(isKubeObject).filter((item) => isValidObject(itemType, item))
    : items.map((item) => validateResponseObject(itemType, item, request));
}

/** Reads one page. If it is too large or too slow, it is requested again with a smaller `limit`. */
export async function readPage<T extends KubeObject, MetadataOnly extends boolean>(
  connection: Connection,
  type: ResourceType<T>,
  options: ListOptions<MetadataOnly> & PageLimits,
): Promise<Page<ListItem<T, MetadataOnly>>> {
  // Before Kubernetes 1.31, a request with `limit` bypasses the watch cache.
  const { namespace, notOlderThan, metadataOnly, skipMalformed, signal, onLarge, maxBytes, acceptsGzip, ...selection } =
    options;
  const { limit = notOlderThan ? undefined : PAGE_SIZE, ...query } = selection;
  const isCached = notOlderThan && !query.continue;
  const versionQuery = isCached ? { resourceVersion: notOlderThan, resourceVersionMatch: "NotOlderThan" } : {};
  const path = buildCollectionPath(type, namespace) + buildQueryString({ ...query, ...versionQuery, limit });
  const accept = metadataOnly ? METADATA_LIST_MEDIA_TYPE : undefined;
  try {
    const request = { method: "GET", path, accept, acceptsGzip, signal, onLarge, maxBytes } as const;
    const { value: list, heapBytes } = await exchangeJson(connection, request);
    if (!z.validate(listSchema, list)) throw new Error(`${describeRequest(request)}: the response is not a list`);
    const items = validateItems(type, list.items ?? [], options, request);
    const { resourceVersion = "", continue: continueToken } = list.metadata;
    const nextLimit = Math.max(1, Math.floor(((list.items?.length || PAGE_SIZE) * MAX_RESPONSE_BYTES) / heapBytes / 2));
    return { items, resourceVersion, continue: continueToken || undefined, heapBytes, nextLimit };
  } catch (error) {
    const isSlow = error instanceof UnreachableError && error.cause instanceof SlowResponseError;
    if (!(isSlow || error instanceof ResponseTooLargeError) || limit === 1 || maxBytes !== undefined) throw error;
    const smallerLimit = Math.ceil((limit ?? PAGE_SIZE) / PAGE_SHRINK_FACTOR);
    const page = await readPage(connection, type, {
      ...options,
      limit: smallerLimit,
      notOlderThan: notOlderThan === "0" ? ANY_VERSION : notOlderThan,
    });
    return {
      ...page,
      isSlow: isSlow || page.isSlow,
      nextLimit: Math.min(page.nextLimit, isSlow ? smallerLimit : Infinity),
    };
  }
}

async function* paginate<T, Options extends ListOptions>(
  { plural }: ResourceType,
  options: Options,
  readNextPage: (options: Options) => Promise<Page<T>>,
): AsyncGenerator<Page<T>> {
  let pageOptions = options;
  let maxLimit = options.limit ?? PAGE_SIZE;
  for (let pageCount = 0; pageCount < MAX_LIST_PAGES; pageCount++) {
    const page = await readNextPage(pageOptions);
    yield page;
    if (!page.continue) return;
    if (page.continue === pageOptions.continue)
      throw new LimitError(`the list of ${plural} repeats its continue token`);
    if (page.isSlow) maxLimit = page.nextLimit;
    pageOptions = { ...options, continue: page.continue, limit: Math.min(page.nextLimit, maxLimit) };
  }
  throw new LimitError(`the list of ${plural} has more than ${MAX_LIST_PAGES} pages`);
}

/** Each page counts against the plane's budget only until the next is requested. */
export async function* readPages<T extends KubeObject, MetadataOnly extends boolean>(
  connection: Connection,
  type: ResourceType<T>,
  options: ListOptions<MetadataOnly>,
): AsyncGenerator<Page<ListItem<T, MetadataOnly>>> {
  for await (const page of paginate(type, options, (pageOptions) => readPage(connection, type, pageOptions))) {
    yield page;
    getRequestScope().account?.release(page.heapBytes);
  }
}

export async function listObjects<T extends KubeObject, MetadataOnly extends boolean>(
  connection: Connection,
  type: ResourceType<T>,
  { maxBytes = Number.POSITIVE_INFINITY, interner, ...options }: ListOptions<MetadataOnly> & ListLimits,
): Promise<ListItem<T, MetadataOnly>[]> {
  const pageBytes = maxBytes < MAX_RESPONSE_BYTES ? maxBytes : undefined;
  const readNextPage = (pageOptions: ListOptions<MetadataOnly>) =>
    readWithPermit((onLarge) => readPage(connection, type, { ...pageOptions, onLarge, maxBytes: pageBytes }));
  const pages: ListItem<T, MetadataOnly>[][] = [];
  let totalBytes = 0;
  for await (const page of paginate(type, options, readNextPage)) {
    pages.push(internResponse(page.items, page.heapBytes, interner));
    totalBytes += page.heapBytes;
    if (page.continue && totalBytes > maxBytes) {
      throw new ResponseTooLargeError(`the list of ${type.plural} is larger than ${formatBytes(maxBytes)}`);
    }
  }
  return pages.flat();
}
