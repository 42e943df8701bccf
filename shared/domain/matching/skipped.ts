import { CLUSTER_NAMESPACE, EXECUTION_PREFIX, SYSTEM_NAMESPACE } from "../../api/keys.ts";
import { type GroupVersionKind, getGroup, type KubeObject } from "../../api/meta.ts";
import { parseSkippedApis } from "../../api/skipped-apis.ts";

/** The settings that these rules read. */
interface SkipSettings {
  skippedPropagatingNamespaces: readonly RegExp[];
  skippedPropagatingApis: string;
}

const CLAIMED_BY_LABEL = "resourcetemplate.karmada.io/claimed-by";
const KARMADA_GROUPS = ["cluster", "policy", "work", "config", "networking", "autoscaling", "remedy", "apps"];
const ALWAYS_SKIPPED_APIS = new Set([
  ...KARMADA_GROUPS.map((group) => `${group}.karmada.io`),
  ...["RolloutPolicy", "WorkloadRollout", "WorkloadRevision"].flatMap((kind) => [
    `flotilla.dev/v1alpha1/${kind}`,
    `flotilla.dev/v1alpha1/Cluster${kind}`,
  ]),
  "events.k8s.io",
  "v1/Event",
  "coordination.k8s.io/v1",
]);

export function isSkippedApi({ apiVersion, kind }: GroupVersionKind, settings: SkipSettings): boolean {
  const group = getGroup(apiVersion);
  if ([group, apiVersion, `${apiVersion}/${kind}`].some((item) => ALWAYS_SKIPPED_APIS.has(item))) return true;
  const prefix = `${apiVersion}/`;
  return parseSkippedApis(settings.skippedPropagatingApis).some(
    (item) =>
      item === group ||
      item === apiVersion ||
      (item.startsWith(prefix) && item.slice(prefix.length).split(",").includes(kind)),
  );
}

export function isSkippedNamespace(name: string | undefined, settings: SkipSettings): boolean {
  if (!name) return false;
  if (name === SYSTEM_NAMESPACE || name === CLUSTER_NAMESPACE || name.startsWith(EXECUTION_PREFIX)) return true;
  return settings.skippedPropagatingNamespaces.some((pattern) => pattern.test(name));
}

/** Whether no policy may claim this object. */
export function isSkipped(object: KubeObject, settings: SkipSettings): boolean {
  const { namespace, name, labels } = object.metadata;
  return (
    isSkippedNamespace(namespace, settings) ||
    isSkippedApi(object, settings) ||
    Boolean(labels?.[CLAIMED_BY_LABEL]) ||
    (object.kind === "ConfigMap" && namespace === "kube-system" && name === "extension-apiserver-authentication")
  );
}
