import type { Binding } from "../../api/binding.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { PropagationPolicy } from "../../api/policies.ts";
import { getAdmission } from "../admission/propagation-policy.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { awaitedEdit, getClaim, isClaimedBy } from "./claim-metadata.ts";
import { computeReplicaUpdate } from "./replicas.ts";
import { getRecordedRevision, matchesContent } from "./template-revision.ts";

/** Timestamps have whole seconds, so the order of two writes shows only in their resourceVersions. */
function isOlderThanPolicy(template: KubeObject, policy: PropagationPolicy): boolean {
  const admission = getAdmission(policy);
  const lastEdit = admission && admission.generation === policy.metadata.generation ? admission : policy.metadata;
  return Number(template.metadata.resourceVersion) < Number(lastEdit.resourceVersion);
}

/** Whether a Lazy `policy` must not create or update the binding until the user next edits `template`. */
export function isAwaitingEdit(
  interpreter: Interpreter,
  template: KubeObject,
  policy: PropagationPolicy,
  binding: Binding | undefined,
): boolean {
  if (policy.spec.activationPreference !== "Lazy") return false;
  const record = awaitedEdit.read(template) ?? (binding && getRecordedRevision(binding));
  if (record) return matchesContent(template, record.content);
  if (binding) {
    // Karmada's bindings have no revision record, so only a different replica count indicates an edit.
    const desiredFields = computeReplicaUpdate(interpreter, template, binding).fields;
    return (
      !binding.spec.placement ||
      !("replicas" in desiredFields) ||
      (desiredFields.replicas ?? 0) === (binding.spec.replicas ?? 0)
    );
  }
  // A claim without `awaitedEdit` was activated: its binding is not created yet, or was deleted.
  if (isClaimedBy(template, policy.metadata)) return false;
  return getClaim(template) !== undefined || isOlderThanPolicy(template, policy);
}
