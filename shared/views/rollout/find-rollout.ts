import { getRolloutType, WORKLOAD_LABEL, type WorkloadRollout } from "../../api/workload-rollout.ts";
import { isBuiltIn } from "../../domain/interpreters/built-in-kinds.ts";
import { computeDigest } from "../../json/digest.ts";
import type { KubeClient } from "../../kube/client.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import type { TemplateFilter } from "../plan/live-objects.ts";

export type StartedRollout = WorkloadRollout & {
  status: NonNullable<WorkloadRollout["status"]> & Required<Pick<NonNullable<WorkloadRollout["status"]>, "resource">>;
};

export class NoRolloutError extends Error {}

/** It reads only rollouts, so an approver needs no access to the workload. */
export async function findRollout(
  kube: KubeClient,
  target: TemplateFilter & { text: string },
  namespace: string,
): Promise<StartedRollout> {
  const labelSelector = `${WORKLOAD_LABEL}=${computeDigest(target.name)}`;
  for (const scope of [namespace, undefined]) {
    // A user with access to one namespace may not list the cluster-scoped kind.
    const rollouts: WorkloadRollout[] = await kube
      .list(getRolloutType(scope), { namespace: scope, labelSelector })
      .catch((error) => {
        if (!scope && hasStatus(error, 403, 404)) return [];
        if (!hasStatus(error, 404)) throw error;
        throw new Error("the control plane does not serve WorkloadRollouts; run `flotilla install`", { cause: error });
      });
    const matches = rollouts.filter(
      (rollout): rollout is StartedRollout =>
        rollout.status?.resource?.name === target.name && target.isKind(rollout.status.resource),
    );
    const rollout = matches.find(({ status }) => isBuiltIn(status.resource)) ?? matches[0];
    if (rollout) return rollout;
  }
  throw new NoRolloutError(
    `${target.text} has no rollout in the namespace ${namespace}; check its kind and name, and that a rollout policy selects it`,
  );
}
