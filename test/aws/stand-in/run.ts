import { parseArgs } from "node:util";
import { connectKubeconfig } from "../../../infra/control-planes/kubeconfig.ts";
import { clusterRoles } from "../../../shared/api/rbac.ts";
import { startEmulator } from "../support/emulator.ts";
import { readPackagedStack } from "../support/packaged-stack.ts";

const ALL_RESOURCES = { apiGroups: ["*"], resources: ["*"] };
/** `run` propagates every kind that its kubeconfig allows. On AWS, the operator lists the kinds in these roles. */
const TEMPLATE_ROLE_RULES = {
  "flotilla-read-templates": [{ ...ALL_RESOURCES, verbs: ["get", "list", "watch"] }],
  "flotilla-claim-templates": [
    { ...ALL_RESOURCES, verbs: ["update"] },
    { apiGroups: ["batch"], resources: ["jobs"], verbs: ["delete"] },
  ],
};

async function grantAllTemplateKinds(kubeconfig: string): Promise<void> {
  const { kube } = await connectKubeconfig({ kubeconfig });
  const { apiVersion, kind } = clusterRoles;
  for (const [name, rules] of Object.entries(TEMPLATE_ROLE_RULES)) {
    if (await kube.get(clusterRoles, { name })) continue;
    await kube.create(clusterRoles, { apiVersion, kind, metadata: { name }, rules });
  }
}

/**
 * Serves the control plane of a `flotilla run` command line through the stack that is packaged in `stackDirectory`.
 * moto and the relay are owned processes, so they end with this one, even after a SIGKILL.
 */
export async function runOnEmulator(stackDirectory: string): Promise<void> {
  // `planes add` has the same flags for the kubeconfig and the settings, and rejects any other.
  const args = process.argv.slice(3);
  const { values } = parseArgs({ args, options: { kubeconfig: { type: "string" } }, strict: false });
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(0));

  const [emulator] = await Promise.all([
    startEmulator(await readPackagedStack(stackDirectory), { onLog: console.error }),
    grantAllTemplateKinds(values.kubeconfig as string),
  ]);
  const relay = emulator.startRelay(["--reload-period=2s"]);
  relay.child.stderr.pipe(process.stderr);
  console.error(await emulator.runOperatorCommand(["planes", "add", "default", ...args]));
  console.error(`the relay exited: ${await relay.ended}`);
  process.exit(1);
}
