/** A control plane's rules as a command can run them: it calls no webhook, and its user may not be able to read them all. */

import { once } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { RULES_REVISION } from "../../api/keys.ts";
import { type GroupVersionKind, getKindKey } from "../../api/meta.ts";
import { createWebhookSources, type WebhookLookup } from "../../domain/interpreter-webhooks/webhook.ts";
// biome-ignore lint/style/noRestrictedImports: a command's interpreter is resolved here
import { builtInInterpreter } from "../../domain/interpreters/built-in-interpreter.ts";
import { isBuiltIn } from "../../domain/interpreters/built-in-kinds.ts";
import type { InterpreterConfiguration } from "../../domain/interpreters/configurations.ts";
import type { Interpreter } from "../../domain/interpreters/interpreter.ts";
import {
  isCustomOrigin,
  type Operation,
  RuleError,
  type RuleOrigin,
  type RuleSource,
} from "../../domain/interpreters/operations.ts";
import type { ScalePaths } from "../../domain/interpreters/parts/kind-rules.ts";
import { buildInterpreter } from "../../repositories/interpreter.ts";

/** It stands for the rules that the user may not read. Like a webhook's, they exist but cannot be run. */
export const UNREAD_ORIGIN: RuleSource["origin"] = { type: "webhook", name: "(not readable)" };
const SCALE_OPERATIONS: readonly Operation[] = ["InterpretReplica", "ReviseReplica"];
const CONFIGURED_OPERATIONS: readonly Operation[] = [...SCALE_OPERATIONS, "InterpretHealth", "InterpretDependency"];

export interface RuleInputs {
  configurations: readonly InterpreterConfiguration[];
  /** Whether the control plane may have further ones. */
  hasUnreadConfigurations: boolean;
  /** By `getKindKey`. */
  scalePaths: ReadonlyMap<string, ScalePaths>;
  /** The kinds whose CRD the user may not read, by `getKindKey`. */
  unreadDefinitions: ReadonlySet<string>;
  /** Each records a digest of the rules that the functions have for its kind. */
  listBindings(): readonly Binding[];
}

export interface CommandRules {
  /** A rule that the command cannot run throws a `RuleError` for which `isUnknownResult` is true. */
  interpreter: Interpreter;
  /** As `interpreter`, but without the dependency rules that the command cannot run. It must decide no deletion. */
  planningInterpreter: Interpreter;
  /** Whether the functions may have rules for the kind that the user may not read. */
  hasUnreadRules(gvk: GroupVersionKind): boolean;
}

/** Whether a command cannot run the rule. */
export const isUnknownOrigin = (origin: RuleOrigin | undefined): boolean => origin?.type === "webhook";

/** Whether the rule was not run, and so has not failed. */
export const isUnknownResult = ({ origin, reason }: RuleError): boolean =>
  reason === "Unavailable" && isUnknownOrigin(origin);

const refuseCall: WebhookLookup = () => ({ errorMessage: "commands call no webhook" });

function createUnreadSource(known: Interpreter, inputs: RuleInputs, hasUnreadRules: CommandRules["hasUnreadRules"]) {
  const operations = inputs.hasUnreadConfigurations ? CONFIGURED_OPERATIONS : SCALE_OPERATIONS;
  return {
    origin: UNREAD_ORIGIN,
    hasRule: (gvk, operation) =>
      operations.includes(operation) && hasUnreadRules(gvk) && !isCustomOrigin(known.getRuleOrigin(gvk, operation)),
    runRule(operation) {
      throw new RuleError(UNREAD_ORIGIN, operation, "Unavailable", "you may not read the rules of the kind");
    },
  } satisfies RuleSource;
}

export function buildCommandRules(inputs: RuleInputs): CommandRules {
  const { configurations, hasUnreadConfigurations, scalePaths, unreadDefinitions } = inputs;
  const known = buildInterpreter(builtInInterpreter, configurations, refuseCall).withCustomRules({
    getScalePaths: (gvk) => scalePaths.get(getKindKey(gvk)),
  });
  const groupBindings = once(() => Map.groupBy(inputs.listBindings(), ({ spec }) => getKindKey(spec.resource)));
  const resultsByKind = new Map<string, boolean>();
  const hasUnreadRules = (gvk: GroupVersionKind): boolean =>
    resultsByKind.getOrInsertComputed(getKindKey(gvk), (key) => {
      if (!hasUnreadConfigurations && (scalePaths.has(key) || !unreadDefinitions.has(key))) return false;
      const revision = known.getRevision(gvk);
      const bindings = groupBindings().get(key);
      return bindings?.some(({ metadata }) => metadata.annotations?.[RULES_REVISION] !== revision) ?? !isBuiltIn(gvk);
    });
  const unknownSources: RuleSource[] = [
    ...configurations.flatMap((configuration) => createWebhookSources(configuration, refuseCall)),
    ...(hasUnreadConfigurations || unreadDefinitions.size > 0
      ? [createUnreadSource(known, inputs, hasUnreadRules)]
      : []),
  ];
  const omitDependencyRule = (source: RuleSource): RuleSource => ({
    ...source,
    hasRule: (gvk, operation) => operation !== "InterpretDependency" && source.hasRule(gvk, operation),
  });
  return {
    interpreter: known.withCustomRules({ webhooks: unknownSources }),
    planningInterpreter: known.withCustomRules({ webhooks: unknownSources.map(omitDependencyRule) }),
    hasUnreadRules,
  };
}
