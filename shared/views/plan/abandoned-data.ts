import { randomUUID } from "node:crypto";
import type { Binding } from "../../api/binding.ts";
import type { Cluster } from "../../api/cluster.ts";
import type { KubeObject, ObjectRef } from "../../api/meta.ts";
import { getExecutionNamespace } from "../../api/names.ts";
import { works } from "../../api/work.ts";
import { getDefaultRetention, isDeletingVolumeClaims, isReclaimable } from "../../domain/bindings/retention.ts";
import { buildWorkload } from "../../domain/eviction/replacement.ts";
import type { SimulationContext } from "../../domain/eviction/simulation.ts";
import type { Interpreter } from "../../domain/interpreters/interpreter.ts";
import { catchRuleError, RuleError } from "../../domain/interpreters/operations.ts";
import { evaluateDeletion } from "../../domain/migration/evaluate.ts";
import { buildEmptyBinding } from "../../domain/propagation/binding.ts";
import { getPathValue } from "../../json/tree.ts";
import type { Inventory } from "../inventory.ts";

/** An entry of `leftBehind` in `plan -o json`: data that a migration does not transfer to the new cluster. */
export interface AbandonedData {
  cluster: string;
  kind: string;
  name: string;
  /** `delete` only under `flotilla.dev/reclaim-policy: Delete`. */
  action: "retain" | "delete";
  reason: string;
}

const PVC = { apiVersion: "v1", kind: "PersistentVolumeClaim" };

/** The result of `evaluateDeletion` for an object's data, assuming a healthy replacement and a reachable cluster. */
function evaluateData(
  interpreter: Interpreter,
  binding: Binding,
  manifest: KubeObject,
  cluster: Cluster,
  context: SimulationContext,
): AbandonedData[] {
  const { kind, metadata } = manifest;
  const identity = { cluster: cluster.metadata.name, kind, name: metadata.name };
  if (isReclaimable(binding)) {
    return getDefaultRetention(manifest, false) ? [{ ...identity, action: "delete", reason: "ReclaimPolicy" }] : [];
  }
  const work = {
    apiVersion: works.apiVersion,
    kind: works.kind,
    metadata: { namespace: getExecutionNamespace(identity.cluster), name: metadata.name },
    spec: { workload: { manifests: [manifest] } },
  };
  const workload = buildWorkload(
    interpreter,
    { ...binding, spec: { ...binding.spec, suspension: undefined } },
    [work],
    () => cluster,
  );
  const replacement = { hasSuccessor: true, isAnyApplied: true };
  const { action, reason } = evaluateDeletion(
    { cluster: identity.cluster, work },
    { workload, replacement, simulationContext: context },
  );
  return action === "retain" ? [{ ...identity, action, reason }] : [];
}

function listStatefulSetVolumes(binding: Binding, template: KubeObject, cluster: string): AbandonedData[] {
  const pvcTemplates = template.kind === "StatefulSet" && getPathValue(template, ["spec", "volumeClaimTemplates"]);
  const action = isReclaimable(binding) && isDeletingVolumeClaims(template, "whenDeleted") ? "delete" : "retain";
  return (Array.isArray(pvcTemplates) ? pvcTemplates : []).map((pvc) => {
    const name = `${getPathValue(pvc, ["metadata", "name"])}-${template.metadata.name}-*`;
    return { cluster, kind: PVC.kind, name, action, reason: "VolumeClaimTemplate" };
  });
}

const buildStub = ({ apiVersion, kind, namespace, name }: ObjectRef): KubeObject => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
});

/** The data that a binding leaves on a cluster: its own, that of the volumes that it mounts, and a StatefulSet's. */
export function listAbandonedData(
  binding: Binding,
  cluster: Cluster,
  inventory: Inventory,
  context: SimulationContext,
): AbandonedData[] {
  const { namespace } = binding.metadata;
  const templateRef = { ...binding.spec.resource, namespace };
  const template = inventory.find(templateRef) ?? buildStub(templateRef);
  const interpreter = inventory.rules.planningInterpreter;
  const dependencies = catchRuleError(() => interpreter.getDependencies(template));
  const mountedData = (dependencies instanceof RuleError ? [] : dependencies).flatMap(({ kind, name }) => {
    if (kind !== PVC.kind || !name) return [];
    const ref = { ...PVC, namespace, name };
    const pvc = inventory.find(ref);
    const stored = inventory.findBinding(ref).binding;
    return evaluateData(
      interpreter,
      pvc || !stored ? buildEmptyBinding(pvc ?? buildStub(ref), randomUUID()) : stored,
      buildStub(ref),
      cluster,
      context,
    );
  });
  return [
    ...evaluateData(interpreter, binding, template, cluster, context),
    ...mountedData,
    ...listStatefulSetVolumes(binding, template, cluster.metadata.name),
  ];
}
