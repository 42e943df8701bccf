import type { KubeObject } from "../../../api/meta.ts";
import { getPathValue } from "../../../json/tree.ts";
import { findStoredCondition } from "../parts/conditions.ts";
import { findValues } from "../parts/field-patterns.ts";
import { checkReady } from "../parts/health.ts";
import type { HealthCause } from "../parts/kind-rules.ts";
import { buildCoreDependencies } from "../parts/pod-dependencies.ts";
import { defineKind } from "./define-kind.ts";

/** A suspended object's status is not updated, so it must not start a failover. */
function checkReconciled(live: KubeObject): HealthCause | undefined {
  const cause = checkReady(live);
  if (!cause || !getPathValue(live.spec, ["suspend"])) return cause;
  return { ...cause, message: `it is suspended, and ${cause.message}`, isUnknown: true };
}

const reconciled = { retainedFields: ["suspend"], getHealthCause: checkReconciled };

/** `secretRefs` are the fields of `spec` that have a Secret's `name`. */
const buildReferences = (...secretRefs: string[]) => ({
  Secret: secretRefs.map((field) => `${field}.name`),
  ServiceAccount: ["serviceAccountName"],
});

/** Each kind's CRD has a subset of these references. */
const source = {
  ...reconciled,
  group: "source.toolkit.fluxcd.io",
  references: buildReferences("secretRef", "certSecretRef", "proxySecretRef", "verify.secretRef"),
};

export const FLUX_KINDS = [
  ...["GitRepository", "OCIRepository", "Bucket", "HelmChart"].map((kind) => defineKind({ ...source, kind })),
  defineKind<{ type?: string }, object>({
    ...source,
    kind: "HelmRepository",
    // No controller reconciles an OCI repository, so it gets no conditions.
    getHealthCause: (live) =>
      live.spec?.type === "oci" && !findStoredCondition(live.status, "Ready") ? undefined : checkReconciled(live),
  }),
  defineKind({
    ...reconciled,
    group: "kustomize.toolkit.fluxcd.io",
    kind: "Kustomization",
    references: buildReferences("decryption.secretRef", "kubeConfig.secretRef"),
  }),
  defineKind({
    ...reconciled,
    group: "helm.toolkit.fluxcd.io",
    kind: "HelmRelease",
    references: buildReferences("chart.spec.verify.secretRef", "kubeConfig.secretRef"),
    getDependencies: ({ spec }) =>
      findValues(spec, ["valuesFrom.*"]).flatMap((reference) => {
        const kind = getPathValue(reference, ["kind"]);
        const isSupported = kind === "ConfigMap" || kind === "Secret";
        return isSupported ? buildCoreDependencies(kind, [getPathValue(reference, ["name"])]) : [];
      }),
  }),
];
