import { executeFlotilla, spawnFlotilla } from "../../support/command.ts";
import { startIamProxy } from "./iam-proxy.ts";
import { resolveName } from "./intrinsics.ts";
import { buildAwsEnvironment, type LambdaOptions, startLambdas } from "./lambdas.ts";
import { createStack, startMoto } from "./moto.ts";
import { listResources, type PackagedStack } from "./packaged-stack.ts";

export type Emulator = Awaited<ReturnType<typeof startEmulator>>;

interface EmulatorOptions extends LambdaOptions {
  /** The modelled time from an event's publication to its function's invocation. */
  hopMs?: number;
}

/** Runs the command of the first shard's task definition under its role, without the container's fixed probe port. */
function startRelay(endpoint: string, stack: PackagedStack, extraArgs: string[]) {
  const [{ ContainerDefinitions, TaskRoleArn }] = listResources(stack, "AWS::ECS::TaskDefinition");
  const [_bundleUrl, ...command] = ContainerDefinitions[0].Command;
  const args = command.filter((arg) => !arg.startsWith("--health-probe-bind-address"));
  return spawnFlotilla([...args, "--allow-loopback-members", ...extraArgs], {
    command: stack.relayFile,
    env: buildAwsEnvironment(endpoint, resolveName(stack, TaskRoleArn)),
  });
}

/** Creates the packaged stack on moto, and runs its Lambdas under their roles. */
export async function startEmulator(stack: PackagedStack, { hopMs, ...lambdaOptions }: EmulatorOptions = {}) {
  const moto = await startMoto({ hopMs });
  await createStack(moto.endpoint, stack);
  const iamProxy = await startIamProxy(moto.endpoint, stack);
  const lambdas = startLambdas(iamProxy.endpoint, stack, lambdaOptions);

  /** Runs a command as the account's administrator, and resolves with its output. */
  async function runOperatorCommand(args: string[]): Promise<string> {
    const { code, stdout, stderr } = await executeFlotilla(args, {
      env: buildAwsEnvironment(moto.endpoint, "testing"),
    });
    if (code !== 0) throw new Error(`flotilla ${args.join(" ")} exited with code ${code}: ${stderr}`);
    return stdout;
  }

  return {
    moto,
    iamProxy,
    lambdas,
    startRelay: (extraArgs: string[] = []) => startRelay(iamProxy.endpoint, stack, extraArgs),
    runOperatorCommand,
    /** Adds or updates a plane, and waits until it is served. That requires a running relay. */
    addPlane: (name: string, kubeconfigFile: string, flags: string[] = []) =>
      runOperatorCommand(["planes", "add", name, `--kubeconfig=${kubeconfigFile}`, ...flags]),
    async stop() {
      await lambdas.stop();
      iamProxy.stop();
      await moto.stop();
    },
  };
}
