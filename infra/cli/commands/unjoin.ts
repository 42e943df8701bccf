import type { Command } from "commander";
import { isUnavailable } from "../../../shared/api/cluster.ts";
import { parseDuration } from "../../../shared/text/duration.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { openMember, readMemberId } from "../../membership/member-access.ts";
import { revokeAccess } from "../../membership/member-rbac.ts";
import { readCluster } from "../../membership/registry.ts";
import { isClusterDeleted, unjoinCluster, waitUntilDeleted } from "../../membership/unjoin.ts";
import { addConnectionFlags, type ConnectionFlags, connectPlane } from "../flags/connection.ts";
import { printNote } from "../output/terminal.ts";

interface Options extends ConnectionFlags {
  purge?: boolean;
  force?: boolean;
  wait?: string | true;
  clusterKubeconfig?: string;
  clusterContext?: string;
}

const DEFAULT_WAIT_DURATION = "1m";

async function runUnjoin(name: string, options: Options): Promise<void> {
  const { purge = false, force, wait, clusterKubeconfig, clusterContext } = options;
  const timeoutMs = parseDuration(typeof wait === "string" ? wait : DEFAULT_WAIT_DURATION);
  if (timeoutMs === undefined) throw new InputError("--wait: expected a duration such as 30s or 1m30s");
  const member = clusterKubeconfig
    ? await openMember({ kubeconfig: clusterKubeconfig, context: clusterContext })
    : undefined;
  const { kube } = await connectPlane(options);
  const expectedMemberId = member && (await readCluster(kube, name)).spec.id;
  if (member && expectedMemberId && expectedMemberId !== (await readMemberId(member.kube))) {
    throw new InputError(`the kubeconfig ${clusterKubeconfig} does not belong to the member ${name}`);
  }

  const cluster = await unjoinCluster(kube, name, { purge });
  if (purge && isUnavailable(cluster)) printNote(`${name} is down, so its workloads may be left on it`);
  // The service account is required until the last workload has been orphaned or deleted.
  if (wait || force || member) await waitUntilDeleted(kube, cluster, { timeoutMs, force });
  if (member) await revokeAccess(member.kube, name);
  const state = (await isClusterDeleted(kube, cluster)) ? "unjoined" : "is being unjoined";
  const purgeResult = force || isUnavailable(cluster) ? "may still be running" : "are deleted with it";
  console.log(sanitizeText(`Cluster ${name} ${state}; its workloads ${purge ? purgeResult : "keep running"}`));
  kube.connection.close();
  member?.kube.connection.close();
}

export function defineCommand(command: Command): void {
  addConnectionFlags(command)
    .argument("<name>", "the cluster to remove")
    .option("--purge", "delete its workloads and propagated namespaces, rather than leave them running")
    .option("--force", "also wait, and leave the remaining member objects unchanged")
    .option("--wait [duration]", `wait until the Cluster is deleted (${DEFAULT_WAIT_DURATION} at most, unless given)`)
    .option("--cluster-kubeconfig <file>", "also wait, and then delete the service account on the member")
    .option("--cluster-context <name>", "the context to use in that kubeconfig")
    .action(runUnjoin);
}
