/** Collects the failures of custom rules during one task, and reports them as Events. */

import { LRUCache } from "lru-cache";
import { interpreterCustomizations, interpreterWebhookConfigurations } from "../api/interpreters.ts";
import { TEMPLATE_UID } from "../api/manifest-keys.ts";
import { describeRef, getRef, type KubeObject } from "../api/meta.ts";
import type { InterpreterConfiguration } from "../domain/interpreters/configurations.ts";
import type { RuleError } from "../domain/interpreters/operations.ts";
import { RULE_FAILED } from "../domain/members/conditions.ts";
import type { KubeClient } from "../kube/client.ts";
import type { RepositoryContext } from "./context.ts";

/** A task that fails for more objects, such as a cluster's scan, leaves the others to their own tasks. */
const MAX_FAILURE_COUNT = 10;
const REPORT_PERIOD_MS = 10 * 60_000;

/** A cache that only saves requests. */
const reportedEvents = new WeakMap<KubeClient, LRUCache<string, true>>();

/** A manifest or a member object has the name of its template, and the template's UID in an annotation. */
function buildTemplateStub({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { namespace, name, uid, annotations } = metadata;
  return { apiVersion, kind, metadata: { namespace, name, uid: annotations?.[TEMPLATE_UID] ?? uid } };
}

export class RuleFailures {
  /** Whether a rule has failed that may succeed with no change of any object. */
  needsRetry = false;
  readonly #failures = new Map<string, { error: RuleError; template: KubeObject }>();
  readonly #configurations: readonly InterpreterConfiguration[];

  constructor(configurations: readonly InterpreterConfiguration[]) {
    this.#configurations = configurations;
  }

  recordError(error: RuleError, object: KubeObject): void {
    this.needsRetry ||= error.reason === "Stopped" || error.reason === "Unavailable";
    if (this.#failures.size < MAX_FAILURE_COUNT)
      this.#failures.set(`${describeRef(getRef(object))} ${error.operation}`, {
        error,
        template: buildTemplateStub(object),
      });
  }

  /** Records a Warning on each template and, if the failure is not specific to it, on the rule's own object. */
  async recordEvents({ kube, recordWarning }: RepositoryContext): Promise<void> {
    for (const { error, template } of this.#failures.values()) {
      const reported = reportedEvents.getOrInsertComputed(
        kube,
        () => new LRUCache({ max: 1000, ttl: REPORT_PERIOD_MS }),
      );
      const configuration = error.reason === "Failed" ? undefined : this.#findConfiguration(error);
      for (const object of configuration ? [template, configuration] : [template]) {
        const key = `${object.metadata.uid} ${error.message}`;
        if (reported.has(key)) continue;
        reported.set(key, true);
        await recordWarning(object, RULE_FAILED, error.message);
      }
    }
  }

  #findConfiguration({ origin }: RuleError): KubeObject | undefined {
    const type = origin.type === "webhook" ? interpreterWebhookConfigurations : interpreterCustomizations;
    const [name] = origin.name?.split("/") ?? [];
    return this.#configurations.find(({ kind, metadata }) => kind === type.kind && metadata.name === name);
  }
}
