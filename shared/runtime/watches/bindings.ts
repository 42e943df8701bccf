import { type Binding, bindingTypes } from "../../api/binding.ts";
import { getCondition } from "../../api/conditions.ts";
import {
  APPLIED_PLACEMENT,
  CLUSTER_POLICY_ID_LABEL,
  DEPENDENCIES,
  POLICY_ID_LABEL,
  RULES_REVISION,
} from "../../api/keys.ts";
import type { GroupVersionKind } from "../../api/meta.ts";
import { deletionMarks, pastEvictions } from "../../api/records.ts";
import { hasOpenMigration, MOVING_CONDITION, RETAINED_CONDITION } from "../../domain/bindings/migration-state.ts";
import { isPlacedByCapacity } from "../../domain/bindings/strategy.ts";
import { getDesiredClusters } from "../../domain/bindings/works.ts";
import { isDefaultDependency } from "../../domain/interpreters/default-dependencies.ts";
import type { Dependency } from "../../domain/interpreters/parts/dependency.ts";
import { isAwaitingCapacity } from "../../domain/scheduling/reconcile/index.ts";
import { defineField, defineWatch, type WatchRequest } from "../watch.ts";
import { listWebhookWatchRequests } from "./webhook-requests.ts";

export const hasTargets = ({ spec }: Binding): boolean => Boolean(spec.clusters?.length || spec.requiredBy?.length);

/** Watched instead of `spec.requiredBy`, so that a parent on the same clusters as the others triggers nothing. */
export function summarizeRequiredBy(binding: Binding): string[] | undefined {
  return binding.spec.requiredBy?.length ? [...getDesiredClusters(binding)].sort() : undefined;
}

function listTemplateWatchRequests(binding: Binding): WatchRequest[] {
  const dependencies: Dependency[] = JSON.parse(binding.metadata.annotations?.[DEPENDENCIES] ?? "[]") ?? [];
  const buildRequests = (watch: WatchRequest["watch"], kinds: GroupVersionKind[]): WatchRequest[] =>
    kinds.map(({ apiVersion, kind }) => ({ watch, apiVersion, kind }));
  return [
    ...buildRequests("template", [binding.spec.resource, ...dependencies]),
    ...buildRequests(
      "dependency",
      dependencies.filter((dependency) => !isDefaultDependency(dependency)),
    ),
  ];
}

export const claimField = defineField("claim", ({ metadata: { labels } }: Binding) =>
  [POLICY_ID_LABEL, CLUSTER_POLICY_ID_LABEL, "binding.karmada.io/managed-by"].map((key) => labels?.[key]),
);

export const targetsField = defineField("targets", (binding: Binding) =>
  hasTargets(binding)
    ? [binding.spec.clusters, summarizeRequiredBy(binding), binding.metadata.annotations?.[APPLIED_PLACEMENT]]
    : undefined,
);

/** Changes when a script, a webhook or the scale subresource of the binding's kind does. */
export const rulesField = defineField("rules", ({ metadata }: Binding) => metadata.annotations?.[RULES_REVISION]);

/** A retained workload follows a scale to zero. */
export const retainedField = defineField("retained", (binding: Binding) => {
  const condition = getCondition(binding, RETAINED_CONDITION);
  return condition && [condition, !binding.spec.replicas];
});

export const deletionMarksField = defineField(
  "released",
  (binding: Binding) => binding.metadata.annotations?.[deletionMarks.key],
);

/** No trigger names it. It is watched so that a change invalidates cached bindings. */
const evictionsField = defineField("evictions", (binding: Binding) =>
  hasOpenMigration(binding) || binding.metadata.annotations?.[pastEvictions.key]
    ? [
        binding.spec.gracefulEvictionTasks,
        binding.metadata.annotations?.[pastEvictions.key],
        getCondition(binding, MOVING_CONDITION)?.reason,
      ]
    : undefined,
);

/** No trigger names it. The relay collects members' capacity more often while a binding has a value for it. */
export const capacityDemandField = defineField("capacityDemand", (binding: Binding) => {
  if (isAwaitingCapacity(binding)) return "Awaiting";
  return isPlacedByCapacity(binding) ? "Dependent" : undefined;
});

/** The labels whose keys link a binding to others, and by which functions look bindings up. */
const LINK_LABEL = /^(flotilla\.dev\/|resourcebinding\.karmada\.io\/depended-by-)/;

/** Undefined for a label that the cache does not index. */
export function getLabelIndexKey(namespace: string | undefined, labelKey: string): string | undefined {
  return namespace && LINK_LABEL.test(labelKey) ? `${namespace} ${labelKey}` : undefined;
}

export const bindingWatch = defineWatch({
  name: "binding",
  server: "plane",
  types: bindingTypes,
  inline: true,
  invalidatesCaches: true,
  cache: {
    isChained: true,
    getIndexKeys: ({ metadata: { namespace, labels = {} } }) =>
      Object.keys(labels).flatMap((key) => getLabelIndexKey(namespace, key) ?? []),
  },
  getOwner: ({ spec: { resource } }) => {
    const { apiVersion, kind, namespace, name } = resource;
    return { apiVersion, kind, namespace: namespace || undefined, name };
  },
  getOwnerUid: ({ spec }) => (spec.placement ? spec.resource.uid : undefined),
  listWatchRequests: (binding: Binding) => [
    ...listTemplateWatchRequests(binding),
    ...listWebhookWatchRequests([binding.spec.resource]),
  ],
  ownFields: [evictionsField, capacityDemandField],
});
