import type { KubeObject } from "../../api/meta.ts";
import {
  clusterOverridePolicies,
  clusterPropagationPolicies,
  clusterTaintPolicies,
  overridePolicies,
  type PropagationPolicy,
  propagationPolicies,
} from "../../api/policies.ts";
import { isSkippedApi } from "../../domain/matching/skipped.ts";
import { POLICY_ANNOTATIONS } from "../../domain/propagation/binding.ts";
import { getPolicyId } from "../../domain/propagation/claim-metadata.ts";
import { defineField, defineWatch, type WatchRequest } from "../watch.ts";
import { terminatingField } from "./common-fields.ts";
import { listWebhookWatchRequests } from "./webhook-requests.ts";

/** Changes whenever the policy's bindings may have to change. */
export const policySpecField = defineField("spec", ({ metadata }: PropagationPolicy) => [
  metadata.uid,
  metadata.generation,
  POLICY_ANNOTATIONS.map((key) => metadata.annotations?.[key]),
]);

/** The policy ID that claims store. Admitting a policy does not change it. */
export const policyIdField = defineField("id", getPolicyId);

export const overrideGenerationField = defineField("generation", ({ metadata }: KubeObject) => [
  metadata.uid,
  metadata.generation,
]);

export const propagationPolicyWatch = defineWatch({
  name: "propagation-policy",
  server: "plane",
  types: [propagationPolicies, clusterPropagationPolicies],
  // Admission's own write changes no decision, so it does not invalidate caches.
  invalidatesCaches: [policySpecField, terminatingField, policyIdField],
  cache: {},
  listWatchRequests: ({ spec }: PropagationPolicy, settings) => {
    const selectors = spec.resourceSelectors.filter((selector) => !isSkippedApi(selector, settings));
    const templateRequests = selectors.map(
      ({ apiVersion, kind }): WatchRequest => ({ watch: "template", apiVersion, kind }),
    );
    return [...templateRequests, ...listWebhookWatchRequests(selectors)];
  },
});

export const overridePolicyWatch = defineWatch({
  name: "override-policy",
  server: "plane",
  types: [overridePolicies, clusterOverridePolicies],
  invalidatesCaches: true,
});

export const taintPolicyWatch = defineWatch({
  name: "taint-policy",
  server: "plane",
  types: [clusterTaintPolicies],
  invalidatesCaches: true,
});
