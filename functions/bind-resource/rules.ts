import type { Binding } from "../../shared/api/binding.ts";
import { RULES_REVISION } from "../../shared/api/keys.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import { isCustomization } from "../../shared/domain/interpreters/configurations.ts";
import { RULE_FAILED } from "../../shared/domain/members/conditions.ts";
import { checkScripts } from "../../shared/lua/script-source.ts";
import { addKindRules, readInterpreterConfigurations } from "../../shared/repositories/interpreter.ts";
import type { Context, Step } from "../../shared/runtime/function.ts";

/** Whether `binding` was last interpreted with the rules that its kind has as of the task's event. */
export async function hasCurrentRules(context: Context, task: Task, { metadata, spec }: Binding): Promise<boolean> {
  const { interpreter } = await addKindRules(context, task, spec.resource);
  return metadata.annotations?.[RULES_REVISION] === interpreter.getRevision(spec.resource);
}

/** Reports the scripts of the customization `task.ref` that cannot run for any object, even if it has none yet. */
export const reportInvalidScripts: Step = async (task, context) => {
  const customization = (await readInterpreterConfigurations(context.kube, task))
    .filter(isCustomization)
    .find(({ metadata }) => metadata.name === task.ref.name);
  if (!customization) return undefined;
  for (const { reason, message } of checkScripts(customization))
    if (reason !== "Unavailable") await context.recordWarning(customization, RULE_FAILED, message);
  return undefined;
};
