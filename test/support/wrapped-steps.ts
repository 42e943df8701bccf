import { mapValues } from "es-toolkit";
import type { Task } from "../../shared/api/messages/task.ts";
import type { FunctionDefinition } from "../../shared/runtime/function.ts";

/** `definition`, with each run of a step passed through `wrapStep`. */
export function createWrappedFunction(
  definition: FunctionDefinition,
  wrapStep: <T>(runStep: () => Promise<T>, task: Task) => Promise<T>,
): FunctionDefinition {
  const steps = mapValues(definition.steps, (step) => {
    const runStep: typeof step = (task, context) => wrapStep(() => step(task, context), task);
    // A step's properties are its payload format.
    return Object.assign(runStep, step);
  });
  return { ...definition, steps };
}
