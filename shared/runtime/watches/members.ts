import { MANAGED_LABEL, WORK_NAME, WORK_NAMESPACE } from "../../api/keys.ts";
import type { Change } from "../../api/messages/change.ts";
import type { KubeObject, ObjectRef } from "../../api/meta.ts";
import { parseExecutionNamespace } from "../../api/names.ts";
import { works } from "../../api/work.ts";
import { defineField, defineWatch } from "../watch.ts";
import { clusterWatch } from "./clusters.ts";
import { workWatch } from "./works.ts";

export const memberContentField = defineField("content", ({ metadata, status, ...content }: KubeObject) => [
  metadata.labels,
  metadata.annotations,
  content,
]);

/** The objects that Flotilla manages on Push members, of the kinds that their Works contain. */
export const memberWatch = defineWatch({
  name: "member",
  server: "member",
  types: [],
  sourceWatches: [workWatch, clusterWatch],
  labelSelector: `${MANAGED_LABEL}=true`,
  cache: {},
  unlistedFields: [memberContentField],
  getOwner: ({ metadata: { annotations } }: KubeObject) => {
    const [namespace, name] = [annotations?.[WORK_NAMESPACE], annotations?.[WORK_NAME]];
    return namespace && name ? { apiVersion: works.apiVersion, kind: works.kind, namespace, name } : undefined;
  },
});

/** The Work that a member object names, if it is that member's. Undefined for another control plane's object. */
export function getMemberObjectWorkRef({ owner, cluster }: Change): ObjectRef | undefined {
  return parseExecutionNamespace(owner?.namespace) === cluster ? owner : undefined;
}
