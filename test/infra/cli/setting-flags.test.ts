import { Command } from "commander";
import { kebabCase } from "es-toolkit";
import { expect, test } from "vitest";
import { addSettingFlags, pickSettingFlags } from "../../../infra/cli/flags/settings.ts";
import { settingSchemas } from "../../../shared/api/settings.ts";

test.each(Object.keys(settingSchemas))("the flag of %s sets that setting, and no other", (key) => {
  const command = addSettingFlags(new Command()).parse([`--${kebabCase(key)}=value`], { from: "user" });
  expect(pickSettingFlags(command.opts())).toEqual({ [key]: "value" });
});
