import * as z from "zod";
import { CLUSTER_NAMESPACE } from "../../shared/api/keys.ts";
import { PERMISSIONS_REVOKED } from "../../shared/domain/clusters/access-denial.ts";
import type { ProbeOutcome } from "../../shared/domain/clusters/readiness.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { METADATA_LIST_MEDIA_TYPE } from "../../shared/kube/list.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { requestDocument } from "../../shared/kube/validation.ts";

export const REVOKED_OUTCOME: ProbeOutcome = {
  status: "False",
  reason: PERMISSIONS_REVOKED,
  message:
    "cluster has revoked the token's permissions (403); restore its role and role binding, or run flotilla join again",
};

/** Every authenticated user may `create` reviews, and read a few public resources. */
const WRITE_VERBS = ["*", "update", "patch", "delete"];

const reviewSchema = z.object({
  status: z.object({ resourceRules: z.array(z.object({ verbs: z.array(z.string()) })).nullish() }),
});

/** False for any other failure, which is no evidence of a revocation. */
const isForbidden = (error: unknown): boolean => hasStatus(error, 403);

/**
 * Whether the token may neither list nodes nor write anything. `/readyz` needs no permission, so it cannot tell.
 * A token that is restricted to workloads fails only the first test, and one that a webhook authorizes only the second.
 */
export async function hasRevokedPermissions(member: KubeClient, signal: AbortSignal): Promise<boolean> {
  const areNodesForbidden = await member.connection
    .readText({ method: "GET", path: "/api/v1/nodes?limit=1", accept: METADATA_LIST_MEDIA_TYPE, signal })
    .then(() => false, isForbidden);
  if (!areNodesForbidden) return false;
  const apiVersion = "authorization.k8s.io/v1";
  const body = { apiVersion, kind: "SelfSubjectRulesReview", spec: { namespace: CLUSTER_NAMESPACE } };
  const request = { method: "POST", path: `/apis/${apiVersion}/selfsubjectrulesreviews`, body, signal } as const;
  return requestDocument(member.connection, reviewSchema, request)
    .then(({ status }) => status.resourceRules ?? [])
    .then((rules) => !rules.some(({ verbs }) => verbs.some((verb) => WRITE_VERBS.includes(verb))), isForbidden);
}
