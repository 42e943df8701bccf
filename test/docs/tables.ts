// Builds the sections of the reference that are generated from the code.
import type { Command, Option } from "commander";
import { compact, differenceWith, kebabCase, partition, upperFirst } from "es-toolkit";
import { catalog } from "../../functions/catalog.ts";
import { buildProgram } from "../../infra/cli/program.ts";
import { installedKinds } from "../../infra/deploy/install/kinds.ts";
import { createMetrics } from "../../infra/entrypoints/process/metrics.ts";
import { settingSchemas } from "../../shared/api/settings.ts";
import { BUILT_IN_KINDS } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { BUNDLED_KINDS } from "../../shared/domain/interpreters/projects/index.ts";
import { commonSchema } from "../../shared/outcomes/contract.ts";
import { getVersionedName, isBadState, type OutcomeType, outcomeSchemas } from "../../shared/outcomes/index.ts";

const formatCode = (value: unknown): string => (value === undefined || value === "" ? "" : `\`${value}\``);
const formatCodeList = (values: readonly string[]): string => values.map(formatCode).join(", ");
const formatText = (text = ""): string => upperFirst(text).replaceAll(/[*<$~]/g, "\\$&");
const formatBoolean = (value: unknown): string => (value ? "Yes" : "");

function formatTable(headings: string[], rows: string[][]): string {
  return [headings, headings.map(() => "---"), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");
}

const getCommandPath = (command: Command): string =>
  command.parent ? `${getCommandPath(command.parent)} ${command.name()}` : command.name();

export const getLeafCommands = (command: Command): Command[] =>
  command.commands.length > 0 ? command.commands.flatMap(getLeafCommands) : [command];

const formatCommandLink = (command: Command): string =>
  `[\`${getCommandPath(command)}\`](#${kebabCase(getCommandPath(command))})`;

const isSetting = ({ long, description }: Option): boolean =>
  Object.entries(settingSchemas).some(
    ([key, schema]) => long === `--${kebabCase(key)}` && description.startsWith(String(schema.description)),
  );
const isSameOption = (first: Option, second: Option): boolean =>
  first.flags === second.flags && first.description === second.description;

const formatFlags = (options: Option[]): string => formatCodeList(options.map(({ long }) => String(long)));

function formatSettingLink(settings: Option[]): string {
  if (settings.length === Object.keys(settingSchemas).length) return "It takes every [setting](settings.md).";
  return settings.length > 0 ? `It takes these [settings](settings.md): ${formatFlags(settings)}.` : "";
}

function formatBaseLink(command: Command, base: Command): string {
  const absentOptions = differenceWith(base.options, command.options, isSameOption);
  const exception = absentOptions.length > 0 ? `, except ${formatFlags(absentOptions)}` : "";
  return `It also takes the flags of ${formatCommandLink(base)}${exception}.`;
}

/** Settings, and the flags that `command` has in common with `base`, are links and not rows. */
function formatCommand(command: Command, base?: Command): string {
  const visibleOptions = command.options.filter(({ hidden }) => !hidden);
  const [settings, options] = partition(differenceWith(visibleOptions, base?.options ?? [], isSameOption), isSetting);
  const help = command.createHelp();
  const rows = [
    ...command.registeredArguments.map((argument) => [
      formatCode(`<${argument.name()}>`),
      formatText(argument.description),
    ]),
    ...options.map((option) => [formatCode(option.flags), formatText(help.optionDescription(option))]),
  ];
  return compact([
    `## ${getCommandPath(command)}`,
    `${command.description()}.`,
    formatTable(["Argument or flag", "Meaning"], rows),
    formatSettingLink(settings),
    base && formatBaseLink(command, base),
  ]).join("\n\n");
}

async function buildCommandReference(): Promise<string> {
  const commands = getLeafCommands(await buildProgram(() => true));
  const getCommand = (name: string) => commands.find((command) => command.name() === name);
  const getBase = (command: Command): Command | undefined => {
    if (command.name() === "relay") return getCommand("run");
    const hasConnectionFlags = command.options.some(({ long }) => long === "--plane");
    return hasConnectionFlags && command.name() !== "install" ? getCommand("install") : undefined;
  };
  return [
    formatTable(
      ["Command", "Does"],
      commands.map((command) => [formatCommandLink(command), command.description()]),
    ),
    ...commands.map((command) => formatCommand(command, getBase(command))),
  ].join("\n\n");
}

const buildSettingTable = (): string =>
  formatTable(
    ["Flag", "Key", "Default", "Meaning"],
    Object.entries(settingSchemas).map(([key, { def, description }]) => [
      formatCode(`--${kebabCase(key)}`),
      formatCode(key),
      formatCode(def.defaultValue),
      formatText(description),
    ]),
  );

const buildFunctionTable = (): string =>
  formatTable(["Function", "Does"], catalog.map(({ name, summary }) => [formatCode(name), formatText(summary)]).sort());

const buildEventTypeTable = (): string =>
  formatTable(
    ["Type", "Meaning", "Bad state", "Further fields"],
    (Object.keys(outcomeSchemas) as OutcomeType[]).map((type) => [
      `[${type}](../schemas/${getVersionedName(type)}.json)`,
      formatText(outcomeSchemas[type].description),
      formatBoolean(isBadState(type)),
      formatCodeList(Object.keys(outcomeSchemas[type].shape).filter((key) => !Object.hasOwn(commonSchema.shape, key))),
    ]),
  );

const buildKindTable = (): string =>
  formatTable(
    ["Kind", "API group", "Has replicas", "Has dependencies", "Health rule", "Merged status", "Field rules"],
    BUILT_IN_KINDS.map((rules) => [
      rules.kind,
      formatCode(rules.group),
      formatBoolean(rules.getReplicas),
      formatBoolean(rules.podSpecPath ?? rules.getDependencies),
      formatBoolean(rules.getHealthCause),
      formatBoolean(rules.aggregateStatus),
      formatBoolean(rules.pruneManifest ?? rules.retainFields),
    ]),
  );

const buildBundledKindTable = (): string =>
  formatTable(
    ["Kind", "API group", "Replicas", "Has dependencies", "Health rule", "Summed counts", "Retained fields"],
    BUNDLED_KINDS.map((rules) => [
      rules.kind,
      formatCode(rules.group),
      rules.reviseReplicas ? "Divided" : rules.getReplicas ? "Counted" : "",
      formatBoolean(rules.getDependencies),
      formatBoolean(rules.getHealthCause),
      formatBoolean(rules.summedFields?.length),
      formatBoolean(rules.retainFields),
    ]),
  );

const buildInstalledKindTable = (): string =>
  formatTable(
    ["Kind", "API version", "Short name", "Namespaced"],
    installedKinds.map(({ type, shortName }) => [
      type.kind,
      formatCode(type.apiVersion),
      formatCode(shortName),
      formatBoolean(type.namespaced),
    ]),
  );

function buildMetricTable(): string {
  // prom-client's types omit `labelNames`.
  const metrics = createMetrics().registry.getMetricsAsArray() as unknown as {
    name: string;
    type: string;
    help: string;
    labelNames: string[];
  }[];
  return formatTable(
    ["Metric", "Type", "Labels", "Meaning"],
    metrics
      .filter(({ name }) => name.startsWith("flotilla_"))
      .map(({ name, type, labelNames, help }) => [formatCode(name), type, formatCodeList(labelNames), help]),
  );
}

/** Each page has its sections between `<!-- generated: NAME -->` and `<!-- end -->`. */
export const GENERATED_SECTIONS: Record<string, Record<string, () => string | Promise<string>>> = {
  "docs/reference/commands.md": { commands: buildCommandReference },
  "docs/reference/settings.md": { settings: buildSettingTable },
  "docs/reference/functions.md": { functions: buildFunctionTable },
  "docs/reference/events.md": { "event-types": buildEventTypeTable },
  "docs/reference/kinds.md": {
    kinds: buildKindTable,
    "bundled-kinds": buildBundledKindTable,
    "installed-kinds": buildInstalledKindTable,
  },
  "docs/reference/metrics.md": { metrics: buildMetricTable },
};
