import type { KubeObject } from "../../../api/meta.ts";
import { setPathValue } from "../../../json/tree.ts";
import type { TypedObject } from "./kind-rules.ts";

/** In a custom kind's reflected status: the member object's `metadata.generation`. The prefix avoids the kind's own fields. */
export const MEMBER_GENERATION = "flotilla.dev/generation";

/** The member object's generation, if its reflected `status` has it. */
export function getReflectedGeneration(status: Record<string, unknown> | undefined): unknown {
  return status?.[MEMBER_GENERATION] ?? status?.generation;
}

/** The member object, as far as its manifest and reflected `status` show it. The health rules can read it. */
export function buildReflectedObject(
  manifest: KubeObject,
  status: Record<string, unknown> | undefined,
): TypedObject<unknown, object> {
  const { observedGeneration, desiredReplicas } = status ?? {};
  // karmada-agent omits either generation for some kinds, which must not read as a difference between them.
  const isComparable = observedGeneration !== undefined || status?.[MEMBER_GENERATION] !== undefined;
  const generation = isComparable ? Number(getReflectedGeneration(status) ?? observedGeneration) : undefined;
  const object = { ...manifest, metadata: { ...manifest.metadata, generation }, status };
  return desiredReplicas === undefined ? object : setPathValue(object, ["spec", "replicas"], desiredReplicas);
}
