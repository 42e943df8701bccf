import type { Binding } from "../../shared/api/binding.ts";
import { RULES_REVISION, UNINTERPRETED } from "../../shared/api/keys.ts";
import { jobTraits } from "../../shared/domain/bindings/job-traits.ts";
import { isRollingOut } from "../../shared/domain/bindings/rollout-state.ts";
import { defineField } from "../../shared/runtime/watch.ts";

export const jobTraitsField = defineField(
  "jobTraits",
  (binding: Binding) => binding.metadata.annotations?.[jobTraits.key],
);

export const applicationHealthField = defineField(
  "applicationHealth",
  (binding: Binding) =>
    binding.spec.failover?.application && [
      binding.metadata.generation,
      [RULES_REVISION, UNINTERPRETED].map((key) => binding.metadata.annotations?.[key]),
      isRollingOut(binding),
      binding.status?.aggregatedStatus?.map(({ clusterName, health }) => [clusterName, health]),
    ],
);
