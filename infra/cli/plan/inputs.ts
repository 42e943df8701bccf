import { clusters } from "../../../shared/api/cluster.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { getPlacementInputType, Inventory } from "../../../shared/views/inventory.ts";
import type { Manifest } from "../../../shared/views/manifests/manifests.ts";
import { type PlanInputs, readInputs } from "../../../shared/views/plan/inputs.ts";
import type { TemplateFilter } from "../../../shared/views/plan/live-objects.ts";
import { connectPlane } from "../flags/connection.ts";
import { parseSettingFlags, pickSettingFlags } from "../flags/settings.ts";
import { printNote, terminalReporter } from "../output/terminal.ts";
import { readManifests } from "../sources/manifests.ts";
import type { InputFlags } from "./input-flags.ts";

async function connectIfRequired(flags: InputFlags, manifests: readonly Manifest[]) {
  const isPlaneRequested = flags.live || flags.kubeconfig || flags.context || flags.config || manifests.length === 0;
  if (!isPlaneRequested && manifests.some(({ value }) => getPlacementInputType(value) === clusters)) return undefined;
  try {
    const connection = await connectPlane(flags, pickSettingFlags(flags));
    if (!isPlaneRequested)
      printNote(`the files hold no Cluster, so they are laid over ${connection.kube.connection.server}`);
    return connection;
  } catch (error) {
    throw isPlaneRequested
      ? error
      : new InputError(`the files hold no Cluster, and there is no control plane: ${getErrorMessage(error)}`);
  }
}

/**
 * Uses only the files if they contain a Cluster and no flag selects a control plane. Otherwise the files override the
 * live objects.
 */
export async function loadInputs(flags: InputFlags, templateFilter?: TemplateFilter): Promise<PlanInputs> {
  const flagSettings = parseSettingFlags(flags);
  const inventory = new Inventory();
  const manifests = await readManifests(inventory.rules.interpreter, flags.filename ?? []);
  const { kube, namespace: contextNamespace = "default", entry } = (await connectIfRequired(flags, manifests)) ?? {};
  return readInputs({
    inventory,
    kube,
    manifests,
    templateFilter,
    settings: entry?.settings ?? flagSettings,
    namespace: flags.namespace ?? contextNamespace,
    namespaceFilter: flags.namespace,
    reporter: terminalReporter,
  });
}
