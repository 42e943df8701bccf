import { type EtcdPlacement, etcdPlacements } from "../../shared/api/etcd-placement.ts";
import { getRef } from "../../shared/api/meta.ts";
import { nodes, pods, statefulSets } from "../../shared/api/node.ts";
import { hasMembers } from "../../shared/domain/etcd/members.ts";
import { isAffectedByNode } from "../../shared/domain/etcd/node-change.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";
import { getHostNamespace } from "../../shared/runtime/watches/etcd-placements.ts";

async function listPlacements(context: Context): Promise<readonly EtcdPlacement[]> {
  const namespace = getHostNamespace(context.settings);
  return (await context.readCollection(etcdPlacements, { server: "host", namespace })).items;
}

/** Queues the placements that a node's change affects. */
export const routeNode: Step<"check"> = async ({ ref, hints }, context) => {
  const placements = await listPlacements(context);
  if (placements.length === 0) return undefined;
  const node = await context.readObject(nodes, { client: context.host });
  const change = { name: ref.name, node, hasLabelChange: !node || (hints?.includes("labels") ?? true) };
  for (const placement of placements) {
    if (isAffectedByNode(placement, context.settings.etcdNodeSelectorLabels, change))
      context.enqueue("check", getRef(placement));
  }
  return undefined;
};

/** Queues the placements that a StatefulSet, or a namespace's pods or budgets, may affect. */
export const routeWorkload: Step<"check"> = async ({ ref }, context) => {
  for (const placement of await listPlacements(context)) {
    const { metadata, spec = {} } = placement;
    if (metadata.namespace !== ref.namespace) continue;
    const isAffected =
      ref.kind === statefulSets.kind
        ? spec.statefulSet === ref.name || spec.podSelector !== undefined
        : hasMembers(spec) && (ref.kind === pods.kind || spec.guard !== undefined);
    if (isAffected) context.enqueue("check", getRef(placement));
  }
  return undefined;
};
