import pRetry from "p-retry";
import type { KubeObject } from "../../../shared/api/meta.ts";
import type { ResourceType } from "../../../shared/api/resource-type.ts";
import { computeDigest } from "../../../shared/json/digest.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { buildCollectionPath } from "../../../shared/kube/paths.ts";
import { hasStatus } from "../../../shared/kube/transport/errors.ts";
import { OWNER_LABEL, SPEC_DIGEST } from "./crd.ts";
import { buildFieldValidations } from "./field-validations.ts";

export const ADMISSION_POLICY_NAME = "unknown-policy-fields.flotilla.dev";

export const admissionPolicies: ResourceType = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "ValidatingAdmissionPolicy",
  plural: "validatingadmissionpolicies",
  namespaced: false,
};

export const admissionPolicyBindings: ResourceType = {
  ...admissionPolicies,
  kind: "ValidatingAdmissionPolicyBinding",
  plural: "validatingadmissionpolicybindings",
};

/** The API server reloads its admission policies once a second. */
const ENFORCEMENT_TIMEOUT_MS = 10_000;

function buildObject({ apiVersion, kind }: ResourceType, spec: object): KubeObject {
  const metadata = {
    name: ADMISSION_POLICY_NAME,
    labels: { [OWNER_LABEL]: "flotilla" },
    annotations: { [SPEC_DIGEST]: computeDigest(spec) },
  };
  return { apiVersion, kind, metadata, spec };
}

/**
 * A CRD can only preserve or prune an unknown field, and pruning widens a policy. Admission rejects it for all clients.
 */
export function buildAdmissionPolicy(types: readonly ResourceType[]): KubeObject {
  const resourceRules = types.map(({ apiVersion, plural }) => {
    const [group, version] = apiVersion.split("/");
    return { apiGroups: [group], apiVersions: [version], resources: [plural], operations: ["CREATE", "UPDATE"] };
  });
  return buildObject(admissionPolicies, {
    // A very large valid policy can exceed the CEL cost limit. The functions validate whatever is admitted.
    failurePolicy: "Ignore",
    matchConstraints: { resourceRules },
    // A stored policy with an unknown field must accept metadata updates, or its finalizer could not be removed.
    matchConditions: [
      {
        name: "content-changed",
        expression: "oldObject == null || object.metadata.generation != oldObject.metadata.generation",
      },
    ],
    validations: buildFieldValidations(types),
  });
}

export function buildAdmissionPolicyBinding(): KubeObject {
  return buildObject(admissionPolicyBindings, { policyName: ADMISSION_POLICY_NAME, validationActions: ["Deny"] });
}

/** Whether the server rejects a dry run of `type` with an unknown field before `ENFORCEMENT_TIMEOUT_MS` has passed. */
export async function waitForEnforcement(kube: KubeClient, type: ResourceType, namespace: string): Promise<boolean> {
  // This spec has the required fields of every policy kind, and so an unknown field for each.
  const spec = {
    resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap" }],
    taints: [{ key: "probe", effect: "NoSchedule" }],
    stages: [{ name: "probe" }],
  };
  const body = { apiVersion: type.apiVersion, kind: type.kind, metadata: { generateName: "probe-" }, spec };
  const probeAdmission = async (): Promise<boolean> => {
    try {
      await kube.request({ method: "POST", path: `${buildCollectionPath(type, namespace)}?dryRun=All`, body });
    } catch (error) {
      if (hasStatus(error, 422) && error.explanation.includes(ADMISSION_POLICY_NAME)) return true;
      throw error;
    }
    throw new Error(`the server admitted a ${type.kind} with an unknown field`);
  };
  return pRetry(probeAdmission, {
    retries: Number.POSITIVE_INFINITY,
    factor: 1,
    minTimeout: 100,
    maxRetryTime: ENFORCEMENT_TIMEOUT_MS,
    shouldRetry: ({ error }) => !hasStatus(error, 401, 403),
  }).catch(() => false);
}
