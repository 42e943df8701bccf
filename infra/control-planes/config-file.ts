import path from "node:path";
import { memoize, pick } from "es-toolkit";
import * as z from "zod";
import { settingsSchema } from "../../shared/api/settings.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import { formatNames } from "../../shared/text/format-list.ts";
import { InputError } from "../../shared/text/input-error.ts";
import { readDocuments } from "../input/documents.ts";
import { cidrListSchema } from "./address-ranges.ts";
import { type Component, externalIdSchema, roleArnSchema } from "./eks-target.ts";
import { EksTokens } from "./eks-tokens.ts";
import { createClient, type RoleAccess } from "./kubeconfig.ts";
import { readKubeconfig, selectContext } from "./kubeconfig-files.ts";
import {
  MAX_PLANES,
  type PlaneEntry,
  type PlaneSource,
  parseInput,
  planeNameSchema,
  SharedClients,
} from "./plane-source.ts";

const rawSettingsSchema = z.record(z.string(), z.unknown()).nullish();

const planeSchema = z.strictObject({
  name: planeNameSchema,
  kubeconfig: z.string().min(1),
  context: z.string().optional(),
  hostKubeconfig: z.string().min(1).optional(),
  hostContext: z.string().optional(),
  allowedMemberCidrs: cidrListSchema.optional(),
  allowedInterpreterCidrs: cidrListSchema.optional(),
  externalId: externalIdSchema.optional(),
  roleArn: roleArnSchema.optional(),
  settings: rawSettingsSchema,
});

export const configSchema = z.strictObject({
  settings: rawSettingsSchema,
  controlPlanes: z.array(planeSchema).max(MAX_PLANES),
});

const findDuplicate = (values: string[]): string | undefined =>
  values.find((value, index) => values.indexOf(value) !== index);

async function readConfig(file: string): Promise<z.infer<typeof configSchema>> {
  const documents = await readDocuments([file]);
  if (documents.length !== 1) throw new InputError(`${file}: expected one document with a list of controlPlanes`);
  const config = parseInput(configSchema, documents[0]?.value, file);
  parseInput(settingsSchema, config.settings ?? {}, `${file}: settings`);
  const duplicateName = findDuplicate(config.controlPlanes.map(({ name }) => name));
  if (duplicateName) throw new InputError(`${file}: two control planes are named ${duplicateName}`);
  const duplicateId = findDuplicate(config.controlPlanes.flatMap(({ externalId }) => externalId ?? []));
  if (duplicateId) throw new InputError(`${file}: two control planes have the externalId ${duplicateId}`);
  const incompletePlane = config.controlPlanes.find(({ roleArn, externalId }) => roleArn && !externalId);
  if (incompletePlane) throw new InputError(`${file}: the roleArn of ${incompletePlane.name} requires an externalId`);
  return config;
}

/**
 * A source of the planes in `file`, or only of `planeName`. Each call rereads the file and its kubeconfigs, which are
 * trusted. A plane's settings override the file's, which override `defaults`.
 */
export function createConfigFileSource(
  file: string,
  defaults: Record<string, unknown>,
  planeName?: string,
  component: Component = "functions",
): PlaneSource {
  const clients = new SharedClients();

  return async () => {
    const config = await readConfig(file);
    // Multiple planes may share one kubeconfig file.
    const readKubeconfigOnce = memoize(readKubeconfig);

    async function openContext(
      kubeconfig: string,
      contextName: string | undefined,
      role?: RoleAccess & { externalId: string },
    ) {
      const context = selectContext(
        await readKubeconfigOnce(path.resolve(path.dirname(file), kubeconfig)),
        contextName,
      );
      const key = computeDigest([context.cluster, context.user, role?.roleArn, role?.externalId]);
      return { key, client: clients.get(key, () => createClient(context, role)), namespace: context.namespace };
    }

    async function readEntry(plane: z.output<typeof planeSchema>): Promise<PlaneEntry> {
      const { name, kubeconfig, context, hostKubeconfig, hostContext, externalId, roleArn } = plane;
      const allowedRanges = pick(plane, ["allowedMemberCidrs", "allowedInterpreterCidrs"]);
      const settings = { ...defaults, ...config.settings, ...plane.settings };
      const eksTokens = externalId ? new EksTokens(externalId, component) : undefined;
      const role = roleArn && externalId && eksTokens ? { roleArn, externalId, eksTokens } : undefined;
      const planeAccess = await openContext(kubeconfig, context, role);
      const hostAccess =
        hostKubeconfig || hostContext ? await openContext(hostKubeconfig ?? kubeconfig, hostContext) : planeAccess;
      return {
        name,
        revision: computeDigest([planeAccess.key, hostAccess.key, settings, allowedRanges, externalId]),
        settings: parseInput(settingsSchema, settings, `${file}: settings of ${name}`),
        kube: planeAccess.client,
        host: hostAccess.client,
        namespace: planeAccess.namespace,
        ...allowedRanges,
        eksTokens,
      };
    }

    const selectedPlanes = config.controlPlanes.filter(({ name }) => planeName === undefined || name === planeName);
    if (planeName !== undefined && selectedPlanes.length === 0) {
      const names = formatNames(config.controlPlanes.map(({ name }) => name)) || "none";
      throw new InputError(`--plane: ${file} has no control plane named ${planeName}; it lists ${names}`);
    }
    const entries = new Map<string, PlaneEntry | Error>();
    for (const plane of selectedPlanes) entries.set(plane.name, await readEntry(plane).catch((error: Error) => error));
    return entries;
  };
}
