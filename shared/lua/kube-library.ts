/** The module that a script gets from `require("kube")`. */

import { sortBy, uniqBy } from "es-toolkit";
import { formatQuantity, getQuantityStyle, parseQuantity } from "../api/quantity.ts";
import { getDependencyKey } from "../domain/interpreters/parts/dependency.ts";
import { listPodDependencies } from "../domain/interpreters/parts/pod-dependencies.ts";
import { computePodRequirements } from "../domain/interpreters/parts/pod-requirements.ts";
import type { WorkloadPodSpec } from "../domain/interpreters/parts/pod-spec.ts";
import { isRecord } from "../json/tree.ts";

function getPodSpec(podTemplate: unknown): WorkloadPodSpec {
  const podSpec = isRecord(podTemplate) && (podTemplate.spec ?? {});
  if (!isRecord(podSpec)) throw new Error("the argument must be a pod template: a table with the pod's spec in `spec`");
  return podSpec;
}

function getQuantityText(quantity: unknown = "0"): string {
  if (typeof quantity === "object") throw new Error("a quantity must be a string or a number, not a table");
  return String(quantity);
}

export const kubeLibrary = {
  accuratePodRequirements: (podTemplate: unknown) => computePodRequirements(getPodSpec(podTemplate)),

  getPodDependencies(podTemplate: unknown, namespace: unknown = "default") {
    if (typeof namespace === "object") throw new Error("the namespace must be a string, not a table");
    const dependencies = uniqBy(listPodDependencies(getPodSpec(podTemplate)), getDependencyKey);
    return sortBy(dependencies, [getDependencyKey]).map((dependency) => ({
      ...dependency,
      namespace: String(namespace),
    }));
  },

  getResourceQuantity(quantity: unknown): number {
    const nanos = parseQuantity(getQuantityText(quantity));
    if (nanos < 0n) throw new Error("the quantity is negative");
    // A division would round twice.
    return Number(`${nanos}e-9`);
  },

  /** The sum has the style of the first quantity that is not 0. */
  resourceAdd(...quantities: unknown[]): string {
    const texts = quantities.map((quantity) => getQuantityText(quantity));
    const totalNanos = texts.reduce((sum, text) => sum + parseQuantity(text), 0n);
    return formatQuantity(totalNanos, getQuantityStyle(texts.find((text) => parseQuantity(text) !== 0n) ?? ""));
  },
};
