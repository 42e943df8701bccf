/** Resolves a control plane's interpreter: its customizations and webhooks for each task, and a CRD for each kind. */

import type { Task } from "../api/messages/task.ts";
import { type GroupVersionKind, getKindKey } from "../api/meta.ts";
import { createWebhookSources, type WebhookLookup } from "../domain/interpreter-webhooks/webhook.ts";
import {
  computeConfigurationDigest,
  type InterpreterConfiguration,
  interpreterConfigurationTypes,
  isCustomization,
} from "../domain/interpreters/configurations.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import type { RuleSource } from "../domain/interpreters/operations.ts";
import type { KubeClient } from "../kube/client.ts";
import { createScriptSource } from "../lua/script-source.ts";
import { getCollectionCache } from "./collection-cache.ts";
import type { Plane } from "./context.ts";
import { readScalePaths } from "./scale-paths.ts";

/** The collection cache keeps an object's instance while its version is unchanged. A source has its script's backoff. */
const scriptSources = new WeakMap<InterpreterConfiguration, RuleSource>();

/** By lookup too, since a reloaded plane keeps its cached objects, but may allow other addresses. */
const webhookSources = new WeakMap<WebhookLookup, WeakMap<InterpreterConfiguration, RuleSource[]>>();

/** `base` with the scripts and webhooks of `configurations`. */
export function buildInterpreter(
  base: Interpreter,
  configurations: readonly InterpreterConfiguration[],
  getWebhookOutcome: WebhookLookup,
): Interpreter {
  if (configurations.length === 0) return base;
  return base.withCustomRules({
    customizations: configurations
      .filter(isCustomization)
      .map((customization) =>
        scriptSources.getOrInsertComputed(customization, () => createScriptSource(customization)),
      ),
    webhooks: configurations
      .filter(({ webhooks }) => webhooks)
      .flatMap((configuration) =>
        webhookSources
          .getOrInsertComputed(getWebhookOutcome, () => new WeakMap())
          .getOrInsertComputed(configuration, () => createWebhookSources(configuration, getWebhookOutcome)),
      ),
    getConfigurationDigest: (gvk) => computeConfigurationDigest(configurations, gvk),
  });
}

/** No older than `task.marks` or, with `consistentRead`, this call. */
export async function readInterpreterConfigurations(
  kube: KubeClient,
  task: Task,
  consistentRead = false,
): Promise<InterpreterConfiguration[]> {
  // A retry has no `marks`. It accepts a recent list from after its event, or each attempt would list again.
  const markedTask = task.marks ? task : { ...task, marks: {} };
  const collections = interpreterConfigurationTypes.map((type) => {
    const cache = getCollectionCache(kube, type, undefined);
    return !consistentRead && cache.isKnownEmpty(task) ? { items: [] } : cache.read(markedTask, consistentRead);
  });
  return (await Promise.all(collections)).flatMap(({ items }) => items);
}

/** `context` with an interpreter that knows the scale subresource of `gvk`. Only a kind without rules causes a read. */
export async function addKindRules<Context extends Plane>(
  context: Context,
  task: Task,
  gvk: GroupVersionKind,
): Promise<Context> {
  const { interpreter, kube } = context;
  const paths = interpreter.canInferRules(gvk) ? await readScalePaths(kube, task, gvk) : undefined;
  if (!paths) return context;
  const getScalePaths = (other: GroupVersionKind) => (getKindKey(other) === getKindKey(gvk) ? paths : undefined);
  return { ...context, interpreter: interpreter.withCustomRules({ getScalePaths }) };
}

/** Whether the scripts and webhooks that `interpreter` has for `gvk` are those on the server. */
export async function isInterpreterCurrent(
  { interpreter, kube }: Plane,
  task: Task,
  gvk: GroupVersionKind,
): Promise<boolean> {
  const digest = computeConfigurationDigest(await readInterpreterConfigurations(kube, task, true), gvk);
  const current = interpreter.withCustomRules({ getConfigurationDigest: () => digest });
  return current.getRevision(gvk) === interpreter.getRevision(gvk);
}
