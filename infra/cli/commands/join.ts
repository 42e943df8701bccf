import type { Command } from "commander";
import { getClusterNameError } from "../../../shared/domain/clusters/name.ts";
import { getTokenExpiryWarning, TOKEN_EXPIRES } from "../../../shared/domain/clusters/token-expiry.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { roleArnSchema } from "../../control-planes/eks-target.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { joinCluster, readStoredRole } from "../../membership/join.ts";
import { openMember } from "../../membership/member-access.ts";
import { addConnectionFlags, type ConnectionFlags, connectPlane } from "../flags/connection.ts";
import { printNote } from "../output/terminal.ts";

interface Options extends ConnectionFlags {
  clusterKubeconfig: string;
  clusterContext?: string;
  roleArn?: string | false;
  provider?: string;
  region?: string;
  zones?: string[];
}

async function runJoin(name: string, options: Options): Promise<void> {
  const validationError = getClusterNameError(name);
  if (validationError) throw new InputError(`${JSON.stringify(name)}: ${validationError}`);
  const member = await openMember(
    { kubeconfig: options.clusterKubeconfig, context: options.clusterContext },
    options.roleArn || undefined,
  );
  const { kube } = await connectPlane(options);
  if (options.roleArn === undefined) member.eks = await readStoredRole(kube, name);
  const { provider, region, zones } = options;
  const { cluster, outcome } = await joinCluster(kube, name, member, { provider, region, zones });
  console.log(`Cluster ${name} ${outcome}`);
  const expiresAt = cluster.metadata.annotations?.[TOKEN_EXPIRES];
  if (expiresAt) printNote(getTokenExpiryWarning(cluster, Date.now()) ?? `its token is valid until ${expiresAt}`);
  if (member.eks) {
    const { roleArn, clusterName } = member.eks;
    printNote(
      `it becomes Ready once ${roleArn} has an access entry on ${clusterName}, and a trust policy that requires the control plane's external ID`,
    );
  }
  for (const { connection } of [kube, member.kube]) connection.close();
}

export function defineCommand(command: Command): void {
  addConnectionFlags(command)
    .argument("<name>", "the name that policies will know the member by")
    .requiredOption("--cluster-kubeconfig <file>", "an administrator's kubeconfig for the member")
    .option("--cluster-context <name>", "the context to use in that kubeconfig")
    .option("--role-arn <arn>", "reach a member on EKS with this IAM role, and store no token", (text) =>
      parseInput(roleArnSchema, text, "--role-arn"),
    )
    .option("--no-role-arn", "use a token instead of the stored role")
    .option("--cluster-provider, --provider <name>", "the member's cloud provider")
    .option("--cluster-region, --region <name>", "the member's region")
    .option("--cluster-zones, --zones <a,b>", "the member's zones", (text, previous: string[] = []) => [
      ...previous,
      ...text.split(",").filter(Boolean),
    ])
    .action(runJoin);
}
