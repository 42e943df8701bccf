import type { Binding } from "../../shared/api/binding.ts";
import { CUSTOM_HEALTH, RULES_REVISION, UNINTERPRETED } from "../../shared/api/keys.ts";
import type { Work } from "../../shared/api/work.ts";
import { hasOpenMigration } from "../../shared/domain/bindings/migration-state.ts";
import { getPodLabels } from "../../shared/domain/bindings/references.ts";
import { replicaRuleRecord } from "../../shared/domain/bindings/replica-rule.ts";
import { getFormerDependencyState, getLeavingState, isWorkFinished } from "../../shared/domain/bindings/work-state.ts";
import { getManifests } from "../../shared/domain/bindings/works.ts";
// biome-ignore lint/style/noRestrictedImports: the relay evaluates watched fields, and must run no tenant's rules
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { defineField } from "../../shared/runtime/watch.ts";

/** Everything that decides whether an old member object may be deleted. */
export const migrationField = defineField("move", (binding: Binding) => {
  if (!hasOpenMigration(binding)) return undefined;
  const { generation, annotations } = binding.metadata;
  return [
    generation,
    binding.status,
    [RULES_REVISION, UNINTERPRETED, CUSTOM_HEALTH, replicaRuleRecord.key].map((key) => annotations?.[key]),
  ];
});

export const pendingField = defineField("pending", (work: Work) => getLeavingState(work) === "Pending" || undefined);

/** Changes when the Work may have stopped using another object. */
export const usageField = defineField("usage", (work: Work) => [
  getFormerDependencyState(builtInInterpreter, work),
  isWorkFinished(builtInInterpreter, work),
  getManifests(work).map((manifest) => getPodLabels(builtInInterpreter, manifest)),
]);
