/** Applies a kind's rules to the replica fields of a binding, without resizing a workload that predates them. */

import { omit } from "es-toolkit";
import type { Binding } from "../../api/binding.ts";
import { DIVIDE_REPLICAS, UNINTERPRETED } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import {
  getMissingRuleReason,
  hasDividedPlacement,
  hasOptedIn,
  hasOptedOut,
  hasReplicaCount,
  type ReplicaRule,
  replicaRuleRecord,
} from "../bindings/replica-rule.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, isCustomOrigin, RuleError, type RuleOrigin } from "../interpreters/operations.ts";
import type { Component, ReplicaInfo } from "../interpreters/parts/kind-rules.ts";

/** Karmada's CRD rejects a longer name. */
const MAX_COMPONENT_NAME_LENGTH = 32;

export interface ReplicaUpdate {
  /** A field that is absent here keeps its value. */
  fields: Partial<Binding["spec"]>;
  rule?: ReplicaRule;
  /** Why the binding's replicas and Works must stay as they are. */
  uninterpretedReason?: string;
}

function buildFields(replicaInfo: ReplicaInfo | undefined): ReplicaUpdate["fields"] {
  return { replicas: replicaInfo?.replicas, replicaRequirements: replicaInfo?.replicaRequirements };
}

function buildBlockedUpdate(binding: Binding, uninterpretedReason: string): ReplicaUpdate {
  return { fields: {}, rule: replicaRuleRecord.read(binding), uninterpretedReason };
}

/** An uninterpreted binding is scheduled, but gets no first Work. */
function mayHaveWorks({ metadata, spec, status }: Binding): boolean {
  const isRendered = Boolean(spec.clusters?.length) && !metadata.annotations?.[UNINTERPRETED];
  return isRendered || Boolean(status?.aggregatedStatus?.length);
}

/** Whether a user has added the rule since the binding was last interpreted. An upgrade or a takeover adds none. */
function isAddedByUser(binding: Binding, origin: RuleOrigin): boolean {
  const stored = replicaRuleRecord.read(binding);
  return isCustomOrigin(origin) && (stored ? stored.origin !== origin.type : isBuiltIn(binding.spec.resource));
}

function canApplyRule(interpreter: Interpreter, template: KubeObject, binding: Binding, origin: RuleOrigin): boolean {
  const mode = replicaRuleRecord.read(binding)?.mode;
  if (hasOptedIn(binding) || isAddedByUser(binding, origin)) return true;
  if (mode === "Whole") return false;
  if (mode === "Unset" || hasReplicaCount(binding) || !mayHaveWorks(binding)) return true;
  if (mode !== undefined || origin.type === "inferred") return false;
  // Karmada omits a count of 0. Adding `replicaRequirements` to it would remove the binding's targets.
  const { replicas, replicaRequirements } = interpreter.getReplicas(template) ?? {};
  return replicas === 0 && (!replicaRequirements || binding.spec.replicaRequirements !== undefined);
}

/** Why a divided binding must not take `replicas`, which the rule of `origin` has read from its template. */
function getResizeBlocker(binding: Binding, origin: RuleOrigin, replicas: number | undefined): string | undefined {
  if (!hasReplicaCount(binding) || !hasDividedPlacement(binding)) return undefined;
  if (replicas === undefined) return "the binding is divided, but its template no longer sets a replica count";
  const previousType = replicaRuleRecord.read(binding)?.origin;
  const isFallback = previousType && isCustomOrigin({ type: previousType }) && !isCustomOrigin(origin);
  if (!isFallback || replicas === (binding.spec.replicas ?? 0) || hasOptedIn(binding)) return undefined;
  return `the ${previousType} that counted the binding's replicas is removed, and the ${origin.type} rule counts ${replicas}; restore it, or annotate the policy with ${DIVIDE_REPLICAS}=true`;
}

/** The form that Karmada's CRD stores, which has no `namespace`. */
function buildStoredComponent({ name, replicas, replicaRequirements }: Component) {
  return {
    name: name.slice(0, MAX_COMPONENT_NAME_LENGTH),
    replicas,
    replicaRequirements: replicaRequirements && omit(replicaRequirements, ["namespace"]),
  };
}

/** Undefined unless components replace the count. They do if the binding has them, or if no count is declared. */
function computeComponentUpdate(
  interpreter: Interpreter,
  template: KubeObject,
  binding: Binding,
  replicaOrigin: RuleOrigin | undefined,
): ReplicaUpdate | undefined {
  const origin = interpreter.getRuleOrigin(template, "InterpretComponent");
  const hasComponents = Boolean(binding.spec.components?.length);
  const hasDeclaredCount = hasReplicaCount(binding) || (replicaOrigin && replicaOrigin.type !== "inferred");
  if (!origin || (hasDeclaredCount && !hasComponents)) return undefined;
  const rule = { mode: "None" } as const;
  if (!hasComponents && mayHaveWorks(binding) && !isAddedByUser(binding, origin)) return { fields: {}, rule };
  const components = interpreter.getComponents(template).map(buildStoredComponent);
  return { fields: { components: components.length ? components : undefined }, rule };
}

function interpretReplicas(interpreter: Interpreter, template: KubeObject, binding: Binding): ReplicaUpdate {
  const origin = interpreter.getRuleOrigin(template, "InterpretReplica");
  if (origin?.type === "built-in") return { fields: buildFields(interpreter.getReplicas(template)) };
  if (hasOptedOut(binding)) return { fields: buildFields(undefined), rule: { mode: "Whole", origin: origin?.type } };
  const componentUpdate = computeComponentUpdate(interpreter, template, binding, origin);
  if (componentUpdate) return componentUpdate;
  const missingRuleReason = getMissingRuleReason(interpreter, binding);
  if (missingRuleReason) return buildBlockedUpdate(binding, missingRuleReason);
  if (!origin) return { fields: {}, rule: isBuiltIn(template) ? undefined : { mode: "None" } };
  if (!canApplyRule(interpreter, template, binding, origin))
    return { fields: {}, rule: { mode: "Whole", origin: origin.type } };

  const replicaInfo = interpreter.getReplicas(template);
  const resizeBlocker = getResizeBlocker(binding, origin, replicaInfo?.replicas);
  if (resizeBlocker) return buildBlockedUpdate(binding, resizeBlocker);
  const countedMode = interpreter.getRuleOrigin(template, "ReviseReplica") ? "Divisible" : "Indivisible";
  return {
    fields: { ...buildFields(replicaInfo), components: undefined },
    rule: { mode: replicaInfo ? countedMode : "Unset", origin: origin.type },
  };
}

/** `binding` must have the fields of its policy, and otherwise be as stored. */
export function computeReplicaUpdate(interpreter: Interpreter, template: KubeObject, binding: Binding): ReplicaUpdate {
  const update = catchRuleError(() => {
    // If this rule fails, an edit would reach the members without the dependencies that it adds.
    if (binding.spec.propagateDeps && isCustomOrigin(interpreter.getRuleOrigin(template, "InterpretDependency")))
      interpreter.getDependencies(template);
    return interpretReplicas(interpreter, template, binding);
  });
  return update instanceof RuleError ? buildBlockedUpdate(binding, update.message) : update;
}
