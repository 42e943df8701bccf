import { hash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { SQSClient } from "@aws-sdk/client-sqs";
import { once } from "es-toolkit";
import { sqsOptions } from "../../aws/client-options.ts";
import { getRelayBundleKey } from "../../aws/names.ts";
import { createEcsServiceRole, type DeployContext, readAccount } from "./account.ts";
import { bundleRelay, bundleRelayBootstrap, writeArtifact } from "./bundle.ts";
import { EXIT_CODE_DEPLOY_AGAIN } from "./osls.ts";
import type { Resources } from "./stack/cloudformation.ts";
import { describeStack, type Stack } from "./stack/index.ts";
import { NEW_ACCOUNT, resolveOptions } from "./stack/options.ts";
import { drainLegacyQueues, planUpgrade } from "./upgrade.ts";

/** The parts of osls that the plugin uses. osls has no type declarations. */
interface Serverless {
  processedInput: { commands: string[]; options: { package?: string } };
  service: {
    package: { artifact?: string };
    provider: { compiledCloudFormationTemplate: { Resources: Resources } };
  };
  configSchemaHandler: { schema: { definitions: { awsLambdaRuntime: { enum: string[] } } } };
  getProvider(name: "aws"): {
    getStage(): string;
    getAwsSdkV3Config(): Promise<object>;
    getServerlessDeploymentBucketName(): Promise<string>;
  };
}

interface VariableRequest {
  address: keyof Stack;
  resolveVariable(expression: string): Promise<object>;
}

const RELAY_FILE = ".serverless/relay.mjs";

/** Describes the stack, builds its bundles so that no deployment can ship a stale one, and upgrades release 0.1.0. */
export default class FlotillaPlugin {
  readonly configurationVariablesSources: object;
  readonly hooks: Record<string, () => Promise<void>>;

  constructor(serverless: Serverless, _flags: unknown, { log }: { log: { notice(message: string): void } }) {
    const { service, processedInput } = serverless;
    const provider = serverless.getProvider("aws");
    // osls 4.3 does not list this runtime, and has no public way to extend the enum.
    serverless.configSchemaHandler.schema.definitions.awsLambdaRuntime.enum.push("nodejs26.x");

    const loadContext = async (): Promise<DeployContext> => ({
      stage: provider.getStage(),
      clientConfig: await provider.getAwsSdkV3Config(),
      logProgress: (message) => log.notice(message),
    });
    const loadAccount = once(async () =>
      processedInput.commands.join(" ") === "deploy"
        ? readAccount(await loadContext())
        : { ...NEW_ACCOUNT, resources: {} },
    );
    const loadUpgradePlan = async () => planUpgrade((await loadAccount()).resources, provider.getStage());
    const hasRetainedResources = async () => Object.keys((await loadUpgradePlan()).retainedResources).length > 0;
    const loadRelayBundle = once(bundleRelay);
    const loadStack = once(async (parameters: object): Promise<Stack> => {
      const options = resolveOptions({ stage: provider.getStage(), ...parameters }, await loadAccount());
      const [bundle, bootstrap] = await Promise.all([loadRelayBundle(), bundleRelayBootstrap()]);
      return describeStack(options, { bootstrap, sha256: hash("sha256", bundle) });
    });

    this.configurationVariablesSources = {
      flotilla: {
        async resolve({ address, resolveVariable }: VariableRequest) {
          const stack = await loadStack(await resolveVariable("self:custom.flotilla")).catch((error: Error) => {
            // osls prints the stack trace, which is irrelevant to an invalid parameter or to missing credentials.
            throw Object.assign(error, { stack: error.message });
          });
          return { value: stack[address] };
        },
      },
    };

    this.hooks = {
      "before:package:createDeploymentArtifacts": async () => {
        service.package.artifact = await writeArtifact(".serverless/functions.zip");
        await writeFile(RELAY_FILE, await loadRelayBundle());
      },

      "before:package:finalize": async () => {
        const { Resources } = service.provider.compiledCloudFormationTemplate;
        Object.assign(Resources, (await loadUpgradePlan()).retainedResources);
      },

      "before:aws:deploy:deploy:createStack": async () => {
        const context = await loadContext();
        if (processedInput.options.package && (await hasRetainedResources())) {
          throw new Error("a package would delete the queues of release 0.1.0: deploy once without --package");
        }
        const { Resources } = service.provider.compiledCloudFormationTemplate;
        if (Resources.RelayCluster && !("RelayCluster" in (await loadAccount()).resources)) {
          await createEcsServiceRole(context);
        }
        const { queuesToDrain } = await loadUpgradePlan();
        if (queuesToDrain.length === 0) return;
        const sqs = new SQSClient({ ...sqsOptions, ...context.clientConfig });
        const confirmationMs = 1000 * Number(process.env.FLOTILLA_DRAIN_CONFIRMATION_SECONDS || 60);
        await drainLegacyQueues(queuesToDrain, { ...context, sqs, confirmationMs });
      },

      // Its key depends only on its content, so a deployment that does not change the relay does not restart it.
      "before:aws:deploy:deploy:uploadArtifacts": async () => {
        const { stage, clientConfig } = await loadContext();
        const Body = await readFile(RELAY_FILE);
        const Bucket = await provider.getServerlessDeploymentBucketName();
        const Key = getRelayBundleKey(stage, hash("sha256", Body));
        await new S3Client(clientConfig).send(new PutObjectCommand({ Bucket, Key, Body }));
      },

      "after:deploy:finalize": async () => {
        if (!service.provider.compiledCloudFormationTemplate.Resources.RelayCluster) {
          log.notice("The relay is external: run this release of it, or deploy with --param relay=fargate");
        }
        if (!(await hasRetainedResources())) return;
        log.notice("A second deployment moves the messages of release 0.1.0, and removes its queues");
        process.exitCode = EXIT_CODE_DEPLOY_AGAIN;
      },
    };
  }
}
