import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { computeDigest } from "../../../shared/json/digest.ts";
import type { Logger } from "../../../shared/repositories/context.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { connectKubeconfig } from "../../control-planes/kubeconfig.ts";
import { LeaderElection } from "../../entrypoints/process/leader-election.ts";
import { connectServedPlane, type ServeCommand, type ServeFlags, selectFunctions } from "./serve.ts";

/** Processes with different `--only` values cannot replace each other, so they use different Leases. */
function getLeaseName(command: string, only: string | undefined): string {
  const names = selectFunctions(only).map(({ name }) => name);
  return only === undefined ? `flotilla-${command}` : `flotilla-${command}-${computeDigest(names.sort()).slice(0, 8)}`;
}

export async function createElection(
  flags: ServeFlags,
  command: ServeCommand,
  log: Logger,
  leaseNameSuffix = "",
): Promise<LeaderElection | undefined> {
  if (!flags.leaderElect) return undefined;
  const {
    leaderElectLeaseDuration: leaseDurationMs,
    leaderElectRenewDeadline: renewDeadlineMs,
    leaderElectRetryPeriod: retryPeriodMs,
    leaderElectKubeconfig: kubeconfig,
  } = flags;
  if (!(retryPeriodMs < renewDeadlineMs && renewDeadlineMs < leaseDurationMs)) {
    throw new InputError(
      `--leader-elect-renew-deadline (${renewDeadlineMs} ms) must be between the retry period (${retryPeriodMs} ms) and the lease duration (${leaseDurationMs} ms)`,
    );
  }
  return new LeaderElection({
    kube: (await (kubeconfig ? connectKubeconfig({ kubeconfig }) : connectServedPlane(flags, command))).kube,
    lease: {
      namespace: flags.leaderElectResourceNamespace,
      name: flags.leaderElectResourceName ?? getLeaseName(command + leaseNameSuffix, flags.only),
    },
    identity: `${hostname()}_${randomUUID()}`,
    leaseDurationMs,
    renewDeadlineMs,
    retryPeriodMs,
    log,
  });
}
