import type { Binding } from "../../api/binding.ts";
import { getWorkCluster } from "../../api/names.ts";
import type { Work } from "../../api/work.ts";
import { hasLegacyMarker, isDispatchSuspended } from "../bindings/suspension.ts";
import { getManifests, getRenderedReplicas } from "../bindings/works.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";

/** For a Work whose source is unknown: its own content, with `replicas` and the binding's suspension. */
export function renderRetainedWork(
  interpreter: Interpreter,
  binding: Binding,
  existing: Work,
  replicas: number | undefined,
): Work {
  const isScaled = replicas !== undefined && replicas !== getRenderedReplicas(interpreter, existing);
  const manifests = getManifests(existing).map((manifest) =>
    isScaled ? interpreter.reviseReplicas(manifest, replicas) : manifest,
  );
  const suspendDispatching = isDispatchSuspended(binding, getWorkCluster(existing)) || hasLegacyMarker(existing);
  return {
    ...existing,
    spec: { ...existing.spec, suspendDispatching, workload: { ...existing.spec.workload, manifests } },
  };
}
