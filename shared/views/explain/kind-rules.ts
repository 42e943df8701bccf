import type { Binding } from "../../api/binding.ts";
import { clusters, isReady } from "../../api/cluster.ts";
import { DIVIDE_REPLICAS } from "../../api/keys.ts";
import type { GroupVersionKind } from "../../api/meta.ts";
import { getWorkCluster } from "../../api/names.ts";
import type { Health } from "../../api/work.ts";
import {
  getDivisionWarning,
  hasDividedPlacement,
  hasOptedOut,
  replicaRuleRecord,
} from "../../domain/bindings/replica-rule.ts";
import type { Operation, RuleOrigin } from "../../domain/interpreters/operations.ts";
import { getWorkHealthCause } from "../../domain/status/health-cause.ts";
import { ANY_VERSION } from "../../kube/list.ts";
import { hasStatus } from "../../kube/transport/errors.ts";
import { listWorksOfBindings } from "../../repositories/works.ts";
import type { PlanInputs } from "../plan/inputs.ts";
import { type CommandRules, UNREAD_ORIGIN } from "../rules/command-rules.ts";

/** `unknown` if the user may not read the rule. */
export type ExplainedOrigin = RuleOrigin | { type: "unknown" };

/** A member object that is not Healthy. */
export interface HealthReport {
  cluster: string;
  health: Health;
  reason: string;
  message: string;
}

export function getExplainedOrigin(
  { interpreter }: CommandRules,
  gvk: GroupVersionKind,
  operation: Operation,
): ExplainedOrigin | undefined {
  const origin = interpreter.getRuleOrigin(gvk, operation);
  return origin === UNREAD_ORIGIN ? { type: "unknown" } : origin;
}

/** Why each target gets all replicas, although the placement divides them. */
export function getUndividedReason(binding: Binding): string | undefined {
  if (!hasDividedPlacement(binding)) return undefined;
  const prefix = `Each target gets the whole ${binding.spec.resource.kind}`;
  if (hasOptedOut(binding)) return `${prefix}: its policy has the annotation ${DIVIDE_REPLICAS}=false`;
  if (replicaRuleRecord.read(binding)?.mode !== "None") return getDivisionWarning(binding)?.message;
  const cause = binding.spec.components?.length
    ? "it has a replica count for each of its components"
    : "no rule reads a single replica count from it";
  return `${prefix}: ${cause}`;
}

/** Reads the Works only if `binding` reports an applied member object that is not Healthy. */
export async function readHealthReports(
  { kube, inventory, liveRules, reporter }: PlanInputs,
  binding: Binding | undefined,
): Promise<HealthReport[]> {
  const statuses = binding?.status?.aggregatedStatus?.filter(({ applied, health }) => applied && health !== "Healthy");
  if (!kube || !binding || !statuses?.length) return [];
  const [works = []] = await listWorksOfBindings(kube, [binding], ANY_VERSION).catch((error) => {
    if (!hasStatus(error, 403)) throw error;
    reporter.note("you may not read Works, so the cause of a copy's health is not shown");
    return [];
  });
  const worksByCluster = new Map(works.map((work) => [getWorkCluster(work), work]));
  return statuses.flatMap(({ clusterName: cluster, health = "Unknown" }) => {
    const work = worksByCluster.get(cluster);
    const cause = isReady(inventory.getCollection(clusters).find(cluster))
      ? work && getWorkHealthCause(liveRules.interpreter, work)
      : { reason: "ClusterNotReady", message: "the cluster is not Ready" };
    return cause ? { cluster, health, ...cause } : [];
  });
}
