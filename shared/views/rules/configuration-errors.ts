import type { KubeObject } from "../../api/meta.ts";
import { getWebhookError, getWebhooks } from "../../domain/interpreter-webhooks/webhook.ts";
import { type InterpreterConfiguration, isCustomization } from "../../domain/interpreters/configurations.ts";
import { checkScripts } from "../../lua/script-source.ts";

/** So that `status --watch` compiles only the scripts that have changed. */
const cachedErrors = new WeakMap<KubeObject, string[]>();

/** A message for each script or webhook of `configuration` that can run for no object. */
export function listConfigurationErrors(configuration: InterpreterConfiguration): string[] {
  return cachedErrors.getOrInsertComputed(configuration, () => {
    if (isCustomization(configuration))
      return checkScripts(configuration).map(({ operation, detail }) => `${operation}: ${detail}`);
    return getWebhooks(configuration).flatMap((webhook) => {
      const validationError = getWebhookError(webhook);
      return validationError ? `webhook ${webhook.name}: ${validationError}` : [];
    });
  });
}
