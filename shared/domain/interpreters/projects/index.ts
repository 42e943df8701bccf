import { type GroupVersionKind, getGroup } from "../../../api/meta.ts";
import type { KindRules } from "../parts/kind-rules.ts";
import { ARGO_KINDS } from "./argo.ts";
import { FLINK_KINDS } from "./flink.ts";
import { FLUX_KINDS } from "./flux.ts";
import { KRUISE_KINDS } from "./kruise.ts";
import { KUBEFLOW_KINDS } from "./kubeflow.ts";
import { KYVERNO_KINDS } from "./kyverno.ts";
import { RAY_KINDS } from "./ray.ts";
import { SPARK_KINDS } from "./spark.ts";
import { VOLCANO_KINDS } from "./volcano.ts";

/** The rules of other projects' kinds. Each applies to every version of its group and kind. */
export const BUNDLED_KINDS: readonly KindRules[] = [
  ARGO_KINDS,
  FLINK_KINDS,
  FLUX_KINDS,
  KRUISE_KINDS,
  KUBEFLOW_KINDS,
  KYVERNO_KINDS,
  RAY_KINDS,
  SPARK_KINDS,
  VOLCANO_KINDS,
].flat();

export function findBundledRules({ apiVersion, kind }: GroupVersionKind): KindRules | undefined {
  return BUNDLED_KINDS.find((rules) => rules.kind === kind && rules.group === getGroup(apiVersion));
}
