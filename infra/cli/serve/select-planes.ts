import { kebabCase } from "es-toolkit";
import type { Logger } from "../../../shared/repositories/context.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { createConfigFileSource } from "../../control-planes/config-file.ts";
import { connectKubeconfig } from "../../control-planes/kubeconfig.ts";
import type { PlaneEntry, PlaneSource } from "../../control-planes/plane-source.ts";
import { connectServedPlane, getComponent, type ServeCommand, type ServeFlags } from "../flags/serve.ts";
import { parseSettingFlags, pickSettingFlags } from "../flags/settings.ts";

/** The single plane that the flags select, or a source of multiple planes. */
export type PlaneSelection = { single: PlaneEntry; source?: undefined } | { source: PlaneSource; single?: undefined };

export interface PlaneSelectionOptions {
  name: ServeCommand;
  /** The planes to serve if no flag selects any. Defaults to the plane of the default kubeconfig. */
  createDefaultSource?(log: Logger): PlaneSource;
  /** Restricts the planes of `--config`, as for a shard. */
  isPlaneSelected?(name: string): boolean;
}

/** Reads the planes once, so that invalid configuration fails the command before startup. */
export async function selectPlanes(
  flags: ServeFlags,
  { name: command, createDefaultSource, isPlaneSelected = () => true }: PlaneSelectionOptions,
  log: Logger,
): Promise<PlaneSelection> {
  const settings = parseSettingFlags(flags);
  if (flags.config !== undefined) {
    const readConfig = createConfigFileSource(flags.config, pickSettingFlags(flags), undefined, getComponent(command));
    const source: PlaneSource = async () =>
      new Map([...(await readConfig())].filter(([name]) => isPlaneSelected(name)));
    for (const entry of (await source()).values()) if (entry instanceof Error) throw entry;
    return { source };
  }
  if (createDefaultSource && !flags.kubeconfig && !flags.context) {
    const [ignoredFlag] = Object.keys(pickSettingFlags(flags)).concat(
      (["hostKubeconfig", "externalId", "roleArn"] as const).filter((key) => flags[key]),
    );
    if (ignoredFlag)
      throw new InputError(
        `--${kebabCase(ignoredFlag)}: the functions do not receive the relay's flags; set it in the plane's secret`,
      );
    return { source: createDefaultSource(log) };
  }
  const { kube, eksTokens } = await connectServedPlane(flags, command);
  const host = flags.hostKubeconfig ? (await connectKubeconfig({ kubeconfig: flags.hostKubeconfig })).kube : kube;
  return { single: { name: "default", revision: "flags", settings, kube, host, eksTokens } };
}
