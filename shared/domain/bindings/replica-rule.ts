/** How a binding's replicas follow a rule that is not built in. */

import * as z from "zod";
import type { Binding } from "../../api/binding.ts";
import { DIVIDE_REPLICAS, RULES_REVISION } from "../../api/keys.ts";
import { defineAnnotationRecord } from "../../api/records.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { getStrategy } from "./strategy.ts";

const replicaRuleSchema = z.object({
  /**
   * - `Divisible`: `spec.replicas` is the template's count, and each manifest gets its assigned replicas.
   * - `Indivisible`: as `Divisible`, but no rule sets a manifest's count.
   * - `Unset`: the rule applies, but the template has no count.
   * - `Whole`: the rule does not apply, since the binding predates it or its policy opts out.
   * - `None`: the kind has no single count.
   */
  mode: z.enum(["Divisible", "Indivisible", "Unset", "Whole", "None"]),
  /** The `type` of the rule's origin. */
  origin: z.enum(["customization", "webhook", "bundled", "built-in", "inferred"]).optional(),
});
export type ReplicaRule = z.infer<typeof replicaRuleSchema>;

/** On a binding with a placement. A built-in kind has it only under a custom rule. */
export const replicaRuleRecord = defineAnnotationRecord("flotilla.dev/replica-rule", replicaRuleSchema);

export function hasDividedPlacement({ spec }: Binding): boolean {
  return getStrategy(spec.placement) !== "Duplicated";
}

export function hasOptedIn({ metadata }: Binding): boolean {
  return metadata.annotations?.[DIVIDE_REPLICAS] === "true";
}

export function hasOptedOut({ metadata, spec }: Binding): boolean {
  return metadata.annotations?.[DIVIDE_REPLICAS] === "false" && !isBuiltIn(spec.resource);
}

/** Whether `spec.replicas` is a count that some rule has read, by Flotilla or by Karmada. */
export function hasReplicaCount(binding: Binding): boolean {
  const mode = replicaRuleRecord.read(binding)?.mode;
  return Boolean(binding.spec.replicas) || mode === "Divisible" || mode === "Indivisible";
}

/** Whether an absent `spec.replicas` is a count of 0, and not a workload without a count. */
export function isScaledToZero(interpreter: Interpreter, binding: Binding): boolean {
  const { placement, replicas, resource } = binding.spec;
  if (!placement || replicas) return false;
  const rule = replicaRuleRecord.read(binding);
  return rule ? rule.mode === "Divisible" : isBuiltIn(resource) && interpreter.hasReplicasRule(resource);
}

/** Whether the binding was interpreted with custom rules, and `interpreter` has other ones for its kind. */
export function hasOtherRules(interpreter: Interpreter, { metadata, spec }: Binding): boolean {
  const revision = metadata.annotations?.[RULES_REVISION];
  return revision !== undefined && revision !== interpreter.getRevision(spec.resource);
}

/** Why the binding's Works must not be rendered: without the rule that counted it, each target would get all replicas. */
export function getMissingRuleReason(interpreter: Interpreter, binding: Binding): string | undefined {
  const { resource } = binding.spec;
  const remedy = `restore the rule, or annotate the policy with ${DIVIDE_REPLICAS}=false`;
  if (!interpreter.hasReplicasRule(resource)) {
    return hasReplicaCount(binding)
      ? `the binding has replicas, but no rule reads the replicas of ${resource.kind}; ${remedy}`
      : undefined;
  }
  const isDivided = replicaRuleRecord.read(binding)?.mode === "Divisible" && hasDividedPlacement(binding);
  return isDivided && !interpreter.getRuleOrigin(resource, "ReviseReplica")
    ? `the binding is divided, but no rule sets the replicas of ${resource.kind}; ${remedy}`
    : undefined;
}

/** Why the targets of a Divided placement each get all of the template's replicas, unless the policy asks for that. */
export function getDivisionWarning(binding: Binding): { reason: string; message: string } | undefined {
  const mode = replicaRuleRecord.read(binding)?.mode;
  if (!mode || !hasDividedPlacement(binding) || hasOptedOut(binding)) return undefined;
  const { resource, replicas = 0 } = binding.spec;
  const buildWarning = (cause: string) => ({
    reason: "ReplicasNotDivided",
    message: `Each target gets the whole ${resource.kind}: ${cause}`,
  });
  if (mode === "Whole") {
    return buildWarning(
      `it was propagated before its replicas had a rule. To divide them, annotate its policy with ${DIVIDE_REPLICAS}=true`,
    );
  }
  if (mode === "Unset") return buildWarning("its template sets no replica count");
  return mode === "Indivisible" && replicas > 1
    ? buildWarning("a rule reads its replicas, but no ReviseReplica rule sets them")
    : undefined;
}
