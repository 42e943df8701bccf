import type { Binding } from "../../shared/api/binding.ts";
import { UNINTERPRETED } from "../../shared/api/keys.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { hasOtherRules } from "../../shared/domain/bindings/replica-rule.ts";
import { isBuiltIn } from "../../shared/domain/interpreters/built-in-kinds.ts";
import { catchRuleError, type RuleError } from "../../shared/domain/interpreters/operations.ts";
import { applyProgress } from "../../shared/domain/jobs/template-status.ts";
import type { DeletionDecision } from "../../shared/domain/migration/decision.ts";
import { retainObservedGeneration } from "../../shared/domain/rollouts/template-status.ts";
import type { HealthInput } from "../../shared/domain/status/health-conditions.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { computeWithCalls } from "../../shared/repositories/webhook-calls.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { describeFailure } from "../../shared/runtime/task-failures.ts";
import { listMemberReports } from "./member-reports.ts";

/** Without a status subresource, a write of the status would raise the generation, and so start another delivery. */
async function readCustomTemplate({ kube }: Context, { metadata, spec }: Binding): Promise<KubeObject | undefined> {
  if (metadata.annotations?.[UNINTERPRETED]) return undefined;
  const type = await resolveServedType(kube, spec.resource);
  if (!type || !(await kube.hasStatusSubresource(type))) return undefined;
  return kube
    .get(type, spec.resource, { cache: "ordered" })
    .catch((error) => (hasStatus(error, 403, 404) ? undefined : Promise.reject(error)));
}

/** The binding's template, unless it is of a custom kind whose status cannot be written. */
export async function readTemplate(context: Context, binding: Binding): Promise<KubeObject | undefined> {
  const { kube } = context;
  const { resource } = binding.spec;
  const template = isBuiltIn(resource)
    ? await kube.get(await kube.resolve(resource), resource, { cache: "ordered" })
    : await readCustomTemplate(context, binding);
  return template?.metadata.uid === resource.uid ? template : undefined;
}

/** The template's next status, from the binding's next status. Undefined leaves it unchanged. */
export async function computeTemplateStatus(
  { workload, template, now, isRolloutPending }: HealthInput,
  { aggregatedStatus }: NonNullable<Binding["status"]>,
  decisions: readonly DeletionDecision[],
  pendingClusters: readonly string[],
): Promise<object | RuleError | undefined> {
  const { interpreter, binding } = workload;
  // If the binding has other rules, a later task has them too, or else the binding is about to change.
  if (!template || hasOtherRules(interpreter, binding)) return undefined;
  const reports = applyProgress(binding, listMemberReports(workload, decisions, pendingClusters));
  // A stale report advances no `observedGeneration`, at any depth, and no condition that stands for one.
  const members = isRolloutPending ? reports.map((report) => ({ ...report, isStale: true })) : reports;
  return computeWithCalls(() =>
    catchRuleError(() => {
      const status = interpreter.aggregateStatus(template, members, now, aggregatedStatus);
      return isRolloutPending ? retainObservedGeneration(status, template) : status;
    }),
  );
}

/** A custom kind's status is optional, so a role or schema that rejects it gives an Event instead of retries. */
export async function saveTemplateStatus(context: Context, template: KubeObject, status: object): Promise<void> {
  const { kube } = context;
  try {
    await kube.update(await kube.resolve(template), { ...template, status }, "status");
  } catch (error) {
    if (hasStatus(error, 404)) return;
    if (isBuiltIn(template) || !hasStatus(error, 403, 422)) throw error;
    await context.recordWarning(template, "StatusUpdateFailed", describeFailure(error, template));
  }
}
