import type { Binding } from "../../api/binding.ts";
import { getCondition } from "../../api/conditions.ts";

/** On the binding of a staged workload. Its reason is the rollout's phase. */
export const ROLLED_OUT_CONDITION = "RolledOut";

/** Whether some cluster may run a revision that has not completed. */
export function isRollingOut(binding: Binding): boolean {
  const condition = getCondition(binding, ROLLED_OUT_CONDITION);
  return condition?.status === "False" && condition.reason !== "RolledBack";
}
