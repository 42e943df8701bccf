import { createKarmada } from "../peer/karmada.ts";
import { type SandboxFleet, spawnFlotilla } from "../support/index.ts";
import type { Subject } from "./measure.ts";
import { waitForReadyMembers } from "./workloads.ts";

export type RunningSubject = Awaited<ReturnType<typeof startSubject>>;

/** Starts all of Flotilla or of Karmada with no eviction rate limit. `flags` must be valid for both. */
export async function startSubject(name: Exclude<Subject, "minimum">, fleet: SandboxFleet, flags: string[] = []) {
  // Called for both subjects, so that they run on the same CRDs.
  const karmada = await createKarmada(fleet);
  const webhooks = name === "karmada" ? [await karmada.startWebhook()] : [];
  const startControllers = () =>
    name === "karmada"
      ? [karmada.startScheduler(), karmada.startControllerManager(flags)]
      : [spawnFlotilla(["run", `--kubeconfig=${fleet.plane.kubeconfig}`, "--resource-eviction-rate=100000", ...flags])];
  let controllers = startControllers();
  await waitForReadyMembers(fleet.plane.kube);
  return {
    get processes() {
      return [...webhooks, ...controllers];
    },
    /** Resolves when the new processes are spawned. Karmada's webhook keeps running. */
    async restart(): Promise<void> {
      await Promise.all(controllers.map((controller) => controller.stop("SIGTERM")));
      controllers = startControllers();
    },
  };
}

export const stopSubject = ({ processes }) =>
  Promise.all(processes.map((ownedProcess) => ownedProcess.stop("SIGKILL")));
