import { catalog } from "../../../functions/catalog.ts";
import { assembleWatches } from "../../../infra/relay/assemble-watches.ts";
import { CHANGE_DETAIL_TYPE, changeSchema, RELAY_SOURCE } from "../../../shared/api/messages/change.ts";
import { taskSchema } from "../../../shared/api/messages/task.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { getTriggerTypes } from "../../../shared/runtime/routing.ts";
import { listSchemaPaths } from "../key-paths.ts";

/** One entry for each watch and part that a trigger matches, with the change types. `*` is any part. */
function listRuleEntries({ name: functionName, triggers }: FunctionDefinition): string[] {
  return [
    `${functionName}: ${RELAY_SOURCE}, ${CHANGE_DETAIL_TYPE}`,
    ...triggers.flatMap((trigger) =>
      (trigger.fields ?? [{ name: "*" }]).map(
        ({ name }) => `${functionName}: ${trigger.watch.name}.${name} ${getTriggerTypes(trigger).toSorted()}`,
      ),
    ),
  ];
}

/** The names that queued messages and deployed EventBridge rules contain. */
export function collectRouting() {
  return {
    functions: catalog.map((fn) => fn.name),
    steps: catalog.flatMap((fn) => Object.keys(fn.steps).map((step) => `${fn.name}: ${step}`)),
    watches: assembleWatches(catalog).flatMap((watch) => [
      watch.name,
      ...watch.fields.map(({ name }) => `${watch.name}.${name}`),
    ]),
    rulePatterns: catalog.flatMap(listRuleEntries),
    messageKeys: [...listSchemaPaths(taskSchema, "task"), ...listSchemaPaths(changeSchema, "change")],
  };
}
