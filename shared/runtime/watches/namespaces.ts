import { namespaces } from "../../api/builtin.ts";
import { isTerminating } from "../../api/meta.ts";
import { parseExecutionNamespace } from "../../api/names.ts";
import { isExemptNamespace } from "../../domain/clusters/namespace-sync.ts";
import { defineWatch } from "../watch.ts";

/** The namespaces that are synced to members, and any that is terminating. `manage-cluster` owns execution namespaces. */
export const namespaceWatch = defineWatch({
  name: "namespace",
  server: "plane",
  types: [namespaces],
  cache: {},
  isIgnored: (namespace, settings) =>
    isTerminating(namespace)
      ? parseExecutionNamespace(namespace.metadata.name) !== undefined
      : isExemptNamespace(namespace.metadata.name, settings),
});
