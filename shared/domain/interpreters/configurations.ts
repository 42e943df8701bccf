import * as z from "zod";
import {
  type InterpreterCustomization,
  interpreterCustomizations,
  interpreterWebhookConfigurations,
} from "../../api/interpreters.ts";
import { type GroupVersionKind, getGroup, objectFields, stringsSchema } from "../../api/meta.ts";
import type { ResourceType } from "../../api/resource-type.ts";
import { computeDigest } from "../../json/digest.ts";

const ruleSchema = z.looseObject({ apiGroups: stringsSchema, apiVersions: stringsSchema, kinds: stringsSchema });

const configurationSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({ target: z.looseObject({ apiVersion: z.string(), kind: z.string() }) }).optional(),
  webhooks: z.array(z.looseObject({ rules: z.array(ruleSchema).optional() })).optional(),
});
/** A ResourceInterpreterCustomization or a ResourceInterpreterWebhookConfiguration. */
export type InterpreterConfiguration = z.infer<typeof configurationSchema>;

/** Only the targets are validated, so that an object with an invalid script or address still applies to its kinds. */
export const interpreterConfigurationTypes: ResourceType<InterpreterConfiguration>[] = [
  interpreterCustomizations,
  interpreterWebhookConfigurations,
].map((type) => ({ ...type, schema: configurationSchema }));

export const matchesValue = (values: readonly string[], value: string): boolean =>
  values.includes(value) || values.includes("*");

/** `rule` is an item of a webhook's `rules`. */
export function matchesKind(rule: z.infer<typeof ruleSchema>, { apiVersion, kind }: GroupVersionKind): boolean {
  return (
    matchesValue(rule.kinds, kind) &&
    matchesValue(rule.apiGroups, getGroup(apiVersion)) &&
    matchesValue(rule.apiVersions, apiVersion.slice(apiVersion.indexOf("/") + 1))
  );
}

function targetsKind({ spec, webhooks = [] }: InterpreterConfiguration, gvk: GroupVersionKind): boolean {
  if (spec) return spec.target.apiVersion === gvk.apiVersion && spec.target.kind === gvk.kind;
  return webhooks.some(({ rules = [] }) => rules.some((rule) => matchesKind(rule, gvk)));
}

/** Its `spec.customizations` is not validated. */
export function isCustomization(
  configuration: InterpreterConfiguration,
): configuration is InterpreterConfiguration & InterpreterCustomization {
  return configuration.spec !== undefined;
}

const contentDigests = new WeakMap<InterpreterConfiguration, string>();

const computeContentDigest = ({ metadata, spec, webhooks }: InterpreterConfiguration): string =>
  computeDigest([metadata.name, spec, webhooks]);

/** Changes with each configuration that targets `gvk`. Undefined if none does. */
export function computeConfigurationDigest(
  configurations: readonly InterpreterConfiguration[],
  gvk: GroupVersionKind,
): string | undefined {
  const digests = configurations
    .filter((configuration) => targetsKind(configuration, gvk))
    .map((configuration) => contentDigests.getOrInsertComputed(configuration, computeContentDigest));
  return digests.join() || undefined;
}
