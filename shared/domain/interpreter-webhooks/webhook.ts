/** The webhooks of a ResourceInterpreterWebhookConfiguration, as sources of rules. */

import { type InterpreterWebhook, interpreterWebhookSchema } from "../../api/interpreters.ts";
import type { GroupVersionKind } from "../../api/meta.ts";
import { formatFieldPath } from "../../api/resource-type.ts";
import { computeDigest } from "../../json/digest.ts";
import { type InterpreterConfiguration, matchesKind, matchesValue } from "../interpreters/configurations.ts";
import {
  type Operation,
  type OperationArguments,
  type OperationResults,
  RuleError,
  type RuleSource,
} from "../interpreters/operations.ts";

const CONTEXT_VERSION = "v1alpha1";
const DEFAULT_TIMEOUT_SECONDS = 10;

/** A valid webhook. */
export interface Webhook {
  /** `<configuration>/<name>`. */
  name: string;
  /** Changes with each edit of the configuration's webhooks. */
  revision: string;
  clientConfig: InterpreterWebhook["clientConfig"];
  timeoutMs: number;
}

export type WebhookOutcome<Name extends Operation = Operation> =
  { result: OperationResults[Name] } | { errorMessage: string };

/** Synchronous. It may throw an error for the task runner, if the outcome is not known yet. */
export type WebhookLookup = <Name extends Operation>(
  webhook: Webhook,
  operation: Name,
  args: OperationArguments[Name],
) => WebhookOutcome<Name>;

function matchesRules({ rules = [] }: InterpreterWebhook, gvk: GroupVersionKind, operation: Operation): boolean {
  return rules.some((rule) => matchesKind(rule, gvk) && matchesValue(rule.operations ?? [], operation));
}

/** Only their `rules` are validated: see `getWebhookError`. */
export function getWebhooks({ webhooks = [] }: InterpreterConfiguration): InterpreterWebhook[] {
  return webhooks as InterpreterWebhook[];
}

/** Why no call of `webhook` can be made. The message never quotes the URL, which may contain a password. */
export function getWebhookError(webhook: InterpreterWebhook): string | undefined {
  const [issue] = interpreterWebhookSchema.safeParse(webhook).error?.issues ?? [];
  if (issue) return `${formatFieldPath(issue.path)}: ${issue.message}`;
  if (!webhook.interpreterContextVersions.includes(CONTEXT_VERSION))
    return `interpreterContextVersions must include ${CONTEXT_VERSION}`;
  const { url, service } = webhook.clientConfig;
  if ((url === undefined) === (service === undefined)) return "clientConfig must have exactly one of url and service";
  if (url === undefined)
    return /^(\/[^?#\s]*)?$/.test(service?.path ?? "")
      ? undefined
      : "clientConfig.service.path must be an absolute path";
  const { protocol, username, password, search, hash } = URL.parse(url) ?? {};
  if (protocol !== "https:") return "clientConfig.url must be an https:// URL";
  return username || password || search || hash ? "clientConfig.url must have no user, query or fragment" : undefined;
}

/** An invalid webhook still answers for its kinds, with an error, so that no other rule replaces it. */
export function createWebhookSources(configuration: InterpreterConfiguration, getOutcome: WebhookLookup): RuleSource[] {
  const { metadata } = configuration;
  return getWebhooks(configuration).map((definition): RuleSource => {
    const { name, clientConfig, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = definition;
    const origin = { type: "webhook", name: `${metadata.name}/${name}` } as const;
    const revision = computeDigest([origin.name, metadata.uid, metadata.generation, definition]);
    const webhook = { name: origin.name, revision, clientConfig, timeoutMs: 1000 * timeoutSeconds };
    const validationError = getWebhookError(definition);
    return {
      origin,
      hasRule: (gvk, operation) => matchesRules(definition, gvk, operation),
      runRule(operation, args) {
        if (validationError) throw new RuleError(origin, operation, "Invalid", validationError);
        const outcome = getOutcome(webhook, operation, args);
        // No event reports that a webhook's server was repaired, so even an invalid response must be retried.
        if ("errorMessage" in outcome) throw new RuleError(origin, operation, "Unavailable", outcome.errorMessage);
        return outcome.result;
      },
    };
  });
}
