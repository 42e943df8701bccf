import { existsSync, writeFileSync } from "node:fs";
import path from "node:path";
import { styleText } from "node:util";
import which from "which";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { resolvePackageFile } from "../../input/package-files.ts";
import { type Binaries, findBinaries } from "../binaries/index.ts";
import { launchFleet, type SandboxFleet } from "../fleet.ts";
import { readLogTail, spawnLoggedProcess } from "../processes/service.ts";
import { formatKubeconfig } from "../servers.ts";
import { runTour } from "./chapters.ts";
import { TourRunner } from "./runner.ts";

export interface SandboxOptions {
  exit?: boolean;
  webhook?: string;
}

/** With the defaults, failure detection takes most of a minute, which is too slow for the tour. */
const SHORT_THRESHOLD_FLAGS = [
  "--cluster-status-update-frequency=1s",
  "--cluster-failure-threshold=2s",
  "--cluster-success-threshold=2s",
];

/** Starts the fleet and runs the tour. Unless `exit` is set, it never resolves. The caller stops the processes. */
export async function runSandbox({ exit, webhook }: SandboxOptions, onTourComplete: () => void): Promise<void> {
  const binaries = await findBinaries();
  console.log("Starting a control plane and three members: real kube-apiserver and etcd, on loopback.");
  console.log("The members run no pods, so the readiness of their Deployments is simulated.");
  const fleet = await launchFleet(binaries, { members: 3 });

  const command = resolvePackageFile("dist/flotilla.js");
  const logFile = fleet.servers.getFilePath("flotilla.log");
  const flags = [
    `--kubeconfig=${fleet.plane.kubeconfig}`,
    ...SHORT_THRESHOLD_FLAGS,
    ...(webhook ? [`--webhook=${webhook}`] : []),
  ];
  const flotillaProcess = spawnLoggedProcess(process.execPath, [command, "run", ...flags], logFile);
  const unexpectedExit = flotillaProcess.ended.then((exitStatus) => {
    throw new Error(`flotilla run exited (${exitStatus})`);
  });
  try {
    await Promise.race([runTour(new TourRunner(fleet)), unexpectedExit]);
    console.log(`\n${styleText("green", "The tour is complete.")}`);
    onTourComplete();
    // A graceful shutdown flushes the last events to the webhook.
    if (exit) return void (await flotillaProcess.stop("SIGTERM"));
    printUsageHints(fleet, findKubectl(binaries), command, logFile);
    await unexpectedExit;
  } catch (error) {
    // `logFile` is deleted with the sandbox, so the error includes its tail.
    throw new Error(`${getErrorMessage(error)}. End of the log: ${readLogTail(logFile)}`);
  }
}

/** Every `BinarySource` installs kubectl in the API server's directory. */
function findKubectl({ apiServer }: Binaries): string {
  const siblingPath = path.join(path.dirname(apiServer), "kubectl");
  return !which.sync("kubectl", { nothrow: true }) && existsSync(siblingPath) ? siblingPath : "kubectl";
}

function quoteShellArgument(argument: string): string {
  return /^[\w./+@-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
}

function printUsageHints(fleet: SandboxFleet, kubectlPath: string, command: string, logFile: string): void {
  const kubeconfig = fleet.servers.getFilePath("kubeconfig");
  writeFileSync(kubeconfig, formatKubeconfig(fleet.plane, ...fleet.members), { mode: 0o600 });
  const [kubectl, flotilla] = [kubectlPath, command].map(quoteShellArgument);
  console.log(`
The fleet is still up. In another terminal:

   export KUBECONFIG=${quoteShellArgument(kubeconfig)}
   ${kubectl} get clusters,resourcebindings,works -A
   ${kubectl} scale deployment web --replicas=12
   ${kubectl} --context member1 get deployments
   ${flotilla} status
   ${flotilla} explain deployment/web

Flotilla's log is ${logFile}. Ctrl-C stops everything and deletes the fleet.`);
}
