import type { Binding } from "../../api/binding.ts";
import { RULES_REVISION, UNINTERPRETED } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import { setAnnotation } from "../../api/records.ts";
import { catchRuleError, RuleError, type RuleOrigin } from "../../domain/interpreters/operations.ts";
import { type BindTarget, resolveBindingUpdate } from "../../domain/propagation/bind-target.ts";
import type { PolicyMatch } from "../../domain/propagation/binding-update.ts";
import { getRecordedRevision, matchesContent } from "../../domain/propagation/template-revision.ts";
import { createBindInputs } from "../../repositories/bind-inputs.ts";
import { type CommandRules, isUnknownOrigin, isUnknownResult } from "../rules/command-rules.ts";

export interface BindingPrediction {
  binding: Binding | undefined;
  /** The replica rule that the command cannot run, if the stored binding does not have its result either. */
  unknownOrigin?: RuleOrigin;
  /** Whether a rule that the command cannot run was skipped, or replaced by its stored result. */
  isAssumed?: boolean;
}

/** Whether `stored` has the replicas that the kind's rule returns for `template`. */
function hasCurrentResult(rules: CommandRules, template: KubeObject, stored: Binding): boolean {
  const revision = getRecordedRevision(stored);
  const isSameTemplate = revision
    ? matchesContent(template, revision.content)
    : stored.spec.resource.resourceVersion === template.metadata.resourceVersion;
  // The revision of rules that are not readable cannot be computed.
  const isSameRule =
    rules.hasUnreadRules(template) ||
    !revision ||
    stored.metadata.annotations?.[RULES_REVISION] === rules.interpreter.getRevision(template);
  return isSameTemplate && isSameRule;
}

/** Marks `binding` as uninterpreted if its `ReviseReplica` script fails, since none of its Works would be written. */
function checkRevisionScript({ interpreter }: CommandRules, template: KubeObject, binding: Binding): Binding {
  const { replicas } = binding.spec;
  const hasScript = interpreter.getRuleOrigin(template, "ReviseReplica")?.type === "customization";
  if (!replicas || !hasScript || binding.metadata.annotations?.[UNINTERPRETED]) return binding;
  const result = catchRuleError(() => interpreter.reviseReplicas(template, replicas));
  return result instanceof RuleError ? setAnnotation(binding, UNINTERPRETED, result.message) : binding;
}

/** The binding that `bind-resource` would write. */
export function predictBinding(
  rules: CommandRules,
  policyMatch: PolicyMatch,
  template: KubeObject,
  target: BindTarget,
): BindingPrediction {
  let replicaOrigin: RuleOrigin | undefined;
  const interpreter = rules.planningInterpreter.withCustomRules({
    onRuleError(error) {
      if (isUnknownResult(error)) replicaOrigin = error.origin;
    },
  });
  const update = resolveBindingUpdate(createBindInputs(interpreter), policyMatch, template, target);
  const [updated, stored] = [update.buildBinding(update.template), target.binding];
  const binding = updated && checkRevisionScript(rules, template, updated);
  const skipsDependencies = isUnknownOrigin(rules.interpreter.getRuleOrigin(template, "InterpretDependency"));
  if (!binding || !(replicaOrigin || skipsDependencies)) return { binding };
  if (replicaOrigin && !(stored && hasCurrentResult(rules, template, stored)))
    return { binding: stored, unknownOrigin: replicaOrigin };
  // Only the stored binding shows whether such a rule fails.
  const [predictedReason, storedReason] = [binding, stored].map((each) => each?.metadata.annotations?.[UNINTERPRETED]);
  const reason = replicaOrigin ? storedReason : (predictedReason ?? storedReason);
  return { binding: setAnnotation(binding, UNINTERPRETED, reason), isAssumed: true };
}
