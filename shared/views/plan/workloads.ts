import { type Binding, bindingTypes } from "../../api/binding.ts";
import { describeRef, getGroup, getRef, type KubeObject, type ObjectRef } from "../../api/meta.ts";
import { MalformedError } from "../../api/resource-type.ts";
import { getTemplateRef } from "../../domain/bindings/ownership.ts";
import { describeOrigin, type RuleOrigin } from "../../domain/interpreters/operations.ts";
import { type BindingLookup, type BindTarget, resolveBindTarget } from "../../domain/propagation/bind-target.ts";
import type { PolicyMatch } from "../../domain/propagation/binding-update.ts";
import { getErrorMessage } from "../../kube/transport/errors.ts";
import { createCachedPolicySource } from "../../repositories/policies.ts";
import { resolvePolicyMatch } from "../../repositories/policy-match.ts";
import { createManifestError } from "../manifests/manifests.ts";
import { formatShortList } from "../names.ts";
import type { Reason } from "../reasons.ts";
import { UNREAD_ORIGIN } from "../rules/command-rules.ts";
import type { PlanInputs } from "./inputs.ts";
import { predictBinding } from "./predict-binding.ts";

export interface BoundTemplate {
  /** Its template. */
  ref: ObjectRef;
  policyMatch?: PolicyMatch;
  /** Its stored binding. */
  stored?: Binding;
  /** Its binding once `bind-resource` has processed its template and policy. */
  binding?: Binding;
  /** Why it has nothing to schedule. */
  unboundReason?: Reason;
  /** See `BindingPrediction.isAssumed`. */
  isAssumed?: boolean;
}

/** Why a template's binding does not have the placement of a policy. */
export function getPolicyReason(policyMatch: PolicyMatch): Reason {
  switch (policyMatch.type) {
    case "governed":
      return { code: "AwaitingEdit" };
    case "waiting":
      return { code: "AwaitingOverride", overrideName: policyMatch.override };
    case "frozen":
      return { code: "InvalidPolicy", policyName: policyMatch.policy.metadata.name };
    case "skipped":
      return { code: "Skipped" };
    case "unmatched":
      return { code: "NoPolicy", internalObject: policyMatch.internalObject };
    case "alias":
      return { code: "NoPolicy" };
  }
}

function getUnknownReason(origin: RuleOrigin): Reason {
  const message =
    origin === UNREAD_ORIGIN
      ? "you may not read the customizations, webhook configurations or CRD that define its replicas"
      : `${describeOrigin(origin)} reads its replicas, and commands call no webhook`;
  return { code: "UnknownReplicas", message };
}

/** The target once the garbage collector has deleted the binding of an earlier object of the template's name. */
function predictBindTarget(template: KubeObject, lookup: BindingLookup): BindTarget {
  const target = resolveBindTarget(template, lookup);
  return target.blocker?.code === "OtherOwner" ? { name: target.name } : target;
}

/** Runs bind-resource's own rules over the inventory. */
export function createBinder({
  inventory,
  sources,
  settings,
}: PlanInputs): (template: KubeObject) => Promise<BoundTemplate> {
  const context = { settings, ...inventory.reader };
  const policies = createCachedPolicySource(context);
  return async (template) => {
    const ref = getRef(template);
    const lookup = inventory.findBinding(ref);
    const target = predictBindTarget(template, lookup);
    const policyMatch = await resolvePolicyMatch(context, policies, template, target.binding);
    const { blocker } = target;
    if (blocker?.code === "NameConflict") return { ref, policyMatch, unboundReason: blocker };
    const stored = lookup.binding;
    try {
      const { unknownOrigin, isAssumed, ...prediction } = predictBinding(
        inventory.rules,
        policyMatch,
        template,
        target,
      );
      const binding = blocker ? stored : prediction.binding;
      if (unknownOrigin) return { ref, policyMatch, stored, binding, unboundReason: getUnknownReason(unknownOrigin) };
      return {
        ref,
        policyMatch,
        stored,
        binding,
        isAssumed,
        unboundReason: binding?.spec.placement ? undefined : getPolicyReason(policyMatch),
      };
    } catch (error) {
      const validationError = error instanceof MalformedError ? error.validationError : getErrorMessage(error);
      const source = sources.get(template);
      if (source) throw createManifestError(source, template, validationError);
      return {
        ref,
        policyMatch,
        stored,
        binding: stored,
        unboundReason: stored ? undefined : { code: "Malformed", validationError },
      };
    }
  };
}

/** Wraps a binding whose template is not in the inventory. */
export function buildTemplatelessEntry(binding: Binding): BoundTemplate {
  return { ref: getTemplateRef(binding), stored: binding, binding };
}

const getSortKey = ({ apiVersion, namespace = "", kind, name }: ObjectRef): string =>
  `${namespace}\n${kind}\n${name}\n${getGroup(apiVersion)}`;

/** The workloads that have a placement or are expected to get one. Dependencies have none, and are omitted. */
export async function listWorkloads(inputs: PlanInputs): Promise<BoundTemplate[]> {
  const { inventory, sources } = inputs;
  const bindTemplate = createBinder(inputs);
  const workloads = new Map<string, BoundTemplate>();
  const visitedBindings = new Set<Binding | undefined>();
  const unselected: string[] = [];
  for (const template of inventory.listTemplates()) {
    const workload = await bindTemplate(template);
    const { ref, policyMatch, stored, unboundReason } = workload;
    visitedBindings.add(stored);
    const isClaimed = policyMatch && "policy" in policyMatch;
    // A workload in a manifest is expected to run, so a policy with a mistyped selector must fail the plan.
    const origin = sources.has(template) && inventory.rules.interpreter.getRuleOrigin(template, "InterpretReplica");
    const isExpectedToRun = origin && origin !== UNREAD_ORIGIN && policyMatch?.type === "unmatched";
    if (!unboundReason || isClaimed || isExpectedToRun) workloads.set(getSortKey(ref), workload);
    else if (sources.has(template)) unselected.push(describeRef(ref));
  }
  for (const { items, malformed } of bindingTypes.map((type) => inventory.getCollection(type))) {
    for (const binding of items) {
      if (visitedBindings.has(binding) || !binding.spec.placement) continue;
      const workload = buildTemplatelessEntry(binding);
      workloads.set(getSortKey(workload.ref), workload);
    }
    for (const { object, validationError } of malformed) {
      workloads.set(getSortKey(getRef(object)), {
        ref: getRef(object),
        unboundReason: { code: "Malformed", validationError },
      });
    }
  }
  if (unselected.length > 0) inputs.reporter.note(`left out, as no policy places them: ${formatShortList(unselected)}`);
  const assumed = [...workloads.values()].flatMap(({ ref, isAssumed }) => (isAssumed ? describeRef(ref) : []));
  if (assumed.length > 0) {
    inputs.reporter.note(
      `a webhook or a rule that you may not read is not run, so stored replicas are kept and dependencies are unknown: ${formatShortList(assumed)}`,
    );
  }
  return [...workloads].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, workload]) => workload);
}
