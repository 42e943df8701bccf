import { setTimeout as sleep } from "node:timers/promises";
import { CloudFormationClient, DescribeStacksCommand, GetTemplateCommand } from "@aws-sdk/client-cloudformation";
import { CreateServiceLinkedRoleCommand, IAMClient } from "@aws-sdk/client-iam";
import { GetAccountSettingsCommand, LambdaClient } from "@aws-sdk/client-lambda";
import { paginateListSecrets, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { getBusName, getSecretPrefix } from "../../aws/names.ts";
import type { Resources } from "./stack/cloudformation.ts";
import { type AccountState, NEW_ACCOUNT } from "./stack/options.ts";

export interface DeployContext {
  stage: string;
  /** The region and the credentials that osls has resolved, for an SDK client. */
  clientConfig: object;
  logProgress(message: string): void;
}

const STACK_POLL_PERIOD_MS = 5000;

/** It waits for an update that an interrupted deployment has left running, since that may still be rolled back. */
async function readDeployedStack(
  context: DeployContext,
): Promise<{ outputs: AccountState["outputs"]; resources: Resources }> {
  const client = new CloudFormationClient(context.clientConfig);
  const StackName = getBusName(context.stage);
  for (;;) {
    const { Stacks: [stack] = [] } = await client
      .send(new DescribeStacksCommand({ StackName }))
      .catch((error: Error) => {
        if (!error.message.includes("does not exist")) throw error;
        return { Stacks: [] };
      });
    // The change set that would create such a stack was never executed.
    if (!stack || stack.StackStatus === "REVIEW_IN_PROGRESS") return { outputs: {}, resources: {} };
    if (!stack.StackStatus?.endsWith("_IN_PROGRESS")) {
      const { TemplateBody = "{}" } = await client.send(new GetTemplateCommand({ StackName }));
      const outputs = Object.fromEntries((stack.Outputs ?? []).map((output) => [output.OutputKey, output.OutputValue]));
      return { outputs, resources: JSON.parse(TemplateBody).Resources };
    }
    context.logProgress(`Waiting for the stack ${StackName}, which is in state ${stack.StackStatus}`);
    await sleep(STACK_POLL_PERIOD_MS);
  }
}

async function countPlanes({ stage, clientConfig }: DeployContext): Promise<number> {
  const pages = paginateListSecrets(
    { client: new SecretsManagerClient(clientConfig), pageSize: 100 },
    { Filters: [{ Key: "name", Values: [getSecretPrefix(stage)] }] },
  );
  return (await Array.fromAsync(pages)).flatMap(({ SecretList = [] }) => SecretList).length;
}

async function readConcurrencyLimit({ clientConfig }: DeployContext): Promise<number> {
  const { AccountLimit } = await new LambdaClient(clientConfig).send(new GetAccountSettingsCommand());
  return AccountLimit?.UnreservedConcurrentExecutions ?? NEW_ACCOUNT.concurrencyLimit;
}

/** A deployment role that was written for release 0.1.0 may lack the permission, and the value is only a default. */
function readIfAllowed(
  request: Promise<number>,
  defaultValue: number,
  { logProgress }: DeployContext,
): Promise<number> {
  return request.catch((error: Error) => {
    if (error.name !== "AccessDeniedException") throw error;
    logProgress(`Assuming the value ${defaultValue}: ${error.message}`);
    return defaultValue;
  });
}

export async function readAccount(context: DeployContext): Promise<AccountState & { resources: Resources }> {
  const [stack, planeCount, concurrencyLimit] = await Promise.all([
    readDeployedStack(context),
    readIfAllowed(countPlanes(context), NEW_ACCOUNT.planeCount, context),
    readIfAllowed(readConcurrencyLimit(context), NEW_ACCOUNT.concurrencyLimit, context),
  ]);
  return { ...stack, planeCount, concurrencyLimit };
}

/**
 * ECS creates this role asynchronously with an account's first cluster, which may be too late for the service in the
 * same stack. As a resource of the stack, it would fail in every account that has it.
 */
export async function createEcsServiceRole({ clientConfig }: DeployContext): Promise<void> {
  const command = new CreateServiceLinkedRoleCommand({ AWSServiceName: "ecs.amazonaws.com" });
  await new IAMClient(clientConfig).send(command).catch((error: Error) => {
    // The first means that it exists. After the second it may exist, and CloudFormation reports if it does not.
    if (!["InvalidInputException", "AccessDenied"].includes(error.name)) throw error;
  });
}
