import { leases } from "../../../shared/api/builtin.ts";
import { DEFAULT_SCHEDULER, SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import type { Plane } from "../../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";

/** Throws if a Karmada component that one of `functions` replaces holds an unexpired leader Lease. */
export async function assertKarmadaInactive(
  plane: Pick<Plane, "kube" | "settings">,
  functions: readonly FunctionDefinition[],
): Promise<void> {
  const components = new Set(functions.flatMap(({ replaces }) => replaces ?? []));
  // With another `schedulerName`, the two schedulers handle different bindings.
  if (plane.settings.schedulerName !== DEFAULT_SCHEDULER) components.delete("karmada-scheduler");
  for (const component of components) {
    const lease = await plane.kube.get(leases, { namespace: SYSTEM_NAMESPACE, name: component });
    const { holderIdentity, renewTime, leaseDurationSeconds = 15 } = lease?.spec ?? {};
    if (!holderIdentity || !(Date.parse(renewTime ?? "") + leaseDurationSeconds * 1000 > Date.now())) continue;
    const functionNames = functions.filter(({ replaces }) => replaces === component).map(({ name }) => name);
    throw new Error(
      `${component} holds the Lease ${SYSTEM_NAMESPACE}/${component} and would conflict with ${functionNames.join(", ")}. ` +
        `Stop it and wait ${leaseDurationSeconds} s, or choose other functions with --only`,
    );
  }
}
