import type { Task } from "../../api/messages/task.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import type { ListItem, ListOptions } from "../../kube/list.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import type { Context } from "../function.ts";

const PAGE_SIZE = 100;

/** One page of a fan-out. The next page is queued as a task of its own. An unserved kind is empty. */
export async function listFanOutPage<T extends KubeObject, MetadataOnly extends boolean = false>(
  task: Task,
  context: Context,
  type: ResourceType<T>,
  options: ListOptions<MetadataOnly> = {},
): Promise<ListItem<T, MetadataOnly>[]> {
  try {
    // The server's watch cache is enough: an object that is newer than `task.marks` has its own event still to come.
    const notOlderThan = task.marks?.[type.kind];
    const page = await context.kube.readPage(type, {
      limit: PAGE_SIZE,
      notOlderThan,
      ...options,
      continue: task.cursor,
    });
    if (page.continue) context.enqueuePage(page.continue);
    return page.items;
  } catch (error) {
    if (!hasStatus(error, 404, 410)) throw error;
    // `task.cursor` has expired by etcd compaction, so the list restarts.
    if (error.status === 410) context.enqueuePage();
    return [];
  }
}

/**
 * The metadata of the objects that `selection` matches, no older than `task.marks`; for small results. It is served
 * from the watch cache, because a consistent list would read the whole collection from etcd for each event.
 */
export function selectSmallResult(
  { marks }: Task,
  { kube }: Context,
  type: ResourceType,
  selection: Pick<ListOptions, "namespace" | "labelSelector" | "fieldSelector">,
): Promise<KubeObject[]> {
  return kube.list(type, { ...selection, metadataOnly: true, notOlderThan: marks?.[type.kind] ?? "0" });
}
