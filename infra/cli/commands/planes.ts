import { SQSClient } from "@aws-sdk/client-sqs";
import { type Command, Option } from "commander";
import { catalog } from "../../../functions/catalog.ts";
import { groups } from "../../../functions/groups.ts";
import { awsSettingSchemas } from "../../../shared/api/settings.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { parseDuration } from "../../../shared/text/duration.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { sqsOptions } from "../../aws/client-options.ts";
import { getResourceName, getSecretPrefix } from "../../aws/names.ts";
import { RECOVERY_WINDOW_DAYS } from "../../aws/plane-store.ts";
import { readQueueUrl } from "../../aws/queues.ts";
import { roleArnSchema } from "../../control-planes/eks-target.ts";
import { parseInput, planeNameSchema } from "../../control-planes/plane-source.ts";
import { addPlane } from "../../deploy/planes/add.ts";
import { openAdminAccess } from "../../deploy/planes/credentials.ts";
import { listPlanes, type PlaneSummary } from "../../deploy/planes/list.ts";
import { removePlane } from "../../deploy/planes/remove.ts";
import { openStage } from "../../deploy/planes/stage.ts";
import { assertKarmadaInactive } from "../../entrypoints/process/karmada-leases.ts";
import { addStackFlags, type StackFlags } from "../flags/aws.ts";
import { addSettingFlags, parseSettingFlags, pickSettingFlags } from "../flags/settings.ts";
import {
  addOutputFlag,
  isMachineReadable,
  joinParagraphs,
  type OutputFormat,
  serializeOutput,
} from "../output/format.ts";
import { type Cell, createErrorCell, createSuccessCell, createWarningCell, formatTable } from "../output/table.ts";
import { printNote } from "../output/terminal.ts";

interface AddFlags extends StackFlags {
  kubeconfig: string;
  context?: string;
  hostKubeconfig?: string | false;
  hostContext?: string;
  roleArn?: string | false;
  resetSettings?: boolean;
  rotate?: boolean;
  replace?: boolean;
  timeout: number;
}

const parseName = (text: string): string => parseInput(planeNameSchema, text, "the control plane's name");

function createTimeoutOption(help: string, defaultValue: string): Option {
  const parseTimeout = (text: string): number => {
    const timeoutMs = parseDuration(text);
    if (timeoutMs === undefined || timeoutMs < 0)
      throw new InputError("--timeout: expected a duration such as 30s or 1m30s");
    return timeoutMs;
  };
  return new Option("--timeout <duration>", help)
    .argParser(parseTimeout)
    .default(parseTimeout(defaultValue), defaultValue);
}

/** The stack of release 0.1.0 has no queue for a group, and its functions could not read the secret. */
async function assertStackDeployed({ stage, region }: StackFlags): Promise<void> {
  const sqs = new SQSClient({ ...sqsOptions, region });
  await Promise.all(groups.map(({ name }) => readQueueUrl(sqs, getResourceName(stage, name)))).catch((error) => {
    throw new Error(
      `cannot use the stage ${stage}, which npm run deploy creates or upgrades: ${getErrorMessage(error)}`,
    );
  });
}

async function runAdd(name: string, flags: AddFlags): Promise<void> {
  const { hostKubeconfig, hostContext, timeout: timeoutMs } = flags;
  if (hostContext && !hostKubeconfig) throw new InputError("--host-context requires --host-kubeconfig");
  const settings = parseSettingFlags(flags);
  const plane = await openAdminAccess(flags);
  const host = hostKubeconfig ? await openAdminAccess({ kubeconfig: hostKubeconfig, context: hostContext }) : undefined;
  await assertStackDeployed(flags);
  await assertKarmadaInactive({ kube: plane.kube, settings }, catalog);
  const { outcome, externalId } = await addPlane(openStage(flags), {
    ...flags,
    name,
    plane,
    host: hostKubeconfig === false ? false : host,
    settings: pickSettingFlags(flags),
    timeoutMs,
    printNote,
  });
  console.log(sanitizeText(`Control plane ${name} ${outcome}${timeoutMs > 0 ? ", and served" : ""}`));
  console.log(sanitizeText(`External ID for IAM roles: ${externalId}`));
  for (const access of [plane, host]) access?.kube.connection.close();
}

async function runRemove(name: string, flags: StackFlags & { timeout: number }): Promise<void> {
  const { isConfirmed, hasServerId } = await removePlane(openStage(flags), name, flags.timeout);
  console.log(`Control plane ${name} removed; its workloads keep running`);
  if (!isConfirmed) printNote("its heartbeat Lease could not confirm that the relay has stopped serving it");
  const undoCommand = hasServerId
    ? `flotilla planes add ${name}`
    : `aws secretsmanager restore-secret --secret-id ${getSecretPrefix(flags.stage)}${name}`;
  printNote(`within ${RECOVERY_WINDOW_DAYS} days, ${undoCommand} restores it with its settings`);
}

const STATUS_CELLS: Record<PlaneSummary["status"], (text: string) => Cell> = {
  Served: createSuccessCell,
  NotServed: createErrorCell,
  Unknown: createWarningCell,
  Removed: String,
};

async function runList(flags: StackFlags & { output?: OutputFormat }): Promise<void> {
  const planes = await listPlanes(openStage(flags));
  if (isMachineReadable(flags.output)) return void process.stdout.write(serializeOutput(planes, flags.output));
  if (planes.length === 0) return printNote(`the stage ${flags.stage} has no control planes`);
  const isWide = flags.output === "wide";
  const headers = ["NAME", "STATUS", "SERVER", "TOKEN EXPIRES", ...(isWide ? ["ROLE", "EXTERNAL ID"] : []), "MESSAGE"];
  const rows = planes.map(({ name, status, server, tokenExpiresAt, roleArn, externalId, message = "" }) => [
    name,
    STATUS_CELLS[status](status),
    ...[server, tokenExpiresAt?.slice(0, 10), ...(isWide ? [roleArn, externalId] : [])].map((text) => text ?? "-"),
    message,
  ]);
  process.stdout.write(joinParagraphs(formatTable(headers, rows)));
}

export function defineCommand(command: Command): void {
  const add = addStackFlags(command.command("add"))
    .description("Install Flotilla on a control plane, store its credentials, and wait until it is served")
    .argument("<name>", "the name that events, logs and alarms will know it by", parseName)
    .requiredOption("--kubeconfig <file>", "an administrator's kubeconfig for the control plane")
    .option("--context <name>", "the context to use in that kubeconfig")
    .option("--host-kubeconfig <file>", "an administrator's kubeconfig for the cluster that holds its EtcdPlacements")
    .option("--no-host-kubeconfig", "discard the stored credentials for that cluster")
    .option("--host-context <name>", "the context to use in that kubeconfig")
    .option("--role-arn <arn>", "reach a control plane on EKS with this IAM role, and store no token", (text) =>
      parseInput(roleArnSchema, text, "--role-arn"),
    )
    .option("--no-role-arn", "use tokens instead of the stored role")
    .option("--rotate", "issue new tokens, and revoke the earlier ones once it is served")
    .option("--replace", "permanently delete the secret of a removed control plane that had this name")
    .option("--reset-settings", "discard the stored settings")
    .addOption(createTimeoutOption("how long to wait until it is served; 0s does not wait", "2m"));
  addSettingFlags(add, awsSettingSchemas).action(runAdd);
  addOutputFlag(addStackFlags(command.command("list", { isDefault: true })))
    .description("Show the control planes, and whether each is served")
    .action(runList);
  addStackFlags(command.command("remove"))
    .description("Stop serving a control plane, leaving its workloads running")
    .argument("<name>", "the control plane to remove", parseName)
    .addOption(createTimeoutOption("how long to wait until the relay has stopped serving it", "30s"))
    .action(runRemove);
}
