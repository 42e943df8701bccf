import { type Command, Option } from "commander";
import { kebabCase } from "es-toolkit";
import { type Settings, settingSchemas, settingsSchema } from "../../../shared/api/settings.ts";
import { InputError } from "../../../shared/text/input-error.ts";

/** Karmada's syntax: `--flag=value`, and a bare boolean for true. */
export function addSettingFlags(command: Command, schemas = settingSchemas): Command {
  for (const [key, schema] of Object.entries(schemas)) {
    const defaultValue = schema.def.defaultValue;
    const help = defaultValue === "" ? schema.description : `${schema.description} (default: ${defaultValue})`;
    const option = new Option(`--${kebabCase(key)} ${typeof defaultValue === "boolean" ? "[bool]" : "<value>"}`, help);
    // Commander would parse `--no-execute-taint-eviction-purge-mode` as the negation of another flag.
    option.negate = false;
    command.addOption(option);
  }
  return command;
}

/** The unparsed settings among `flags`. */
export function pickSettingFlags(flags: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(flags).filter(([key]) => Object.hasOwn(settingSchemas, key)));
}

export function parseSettingFlags(flags: object): Settings {
  const { data, error } = settingsSchema.safeParse(pickSettingFlags(flags));
  if (error) throw new InputError(`--${kebabCase(String(error.issues[0]?.path[0]))}: ${error.issues[0]?.message}`);
  return data;
}
