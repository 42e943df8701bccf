import { copyFile, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { unzipSync } from "fflate";
import { BUNDLE_FILE } from "../../../infra/deploy/aws/bundle.ts";
import { runCommand } from "./tools.ts";

const TEMPLATE_FILE = "template.json";
const RELAY_FILE = "relay.mjs";

export interface PackagedStack {
  templateFile: string;
  // biome-ignore lint/suspicious/noExplicitAny: a template is free-form JSON
  template: { Resources: Record<string, { Type: string; Properties: any }> };
  /** The bundle, extracted from the zip. */
  bundleFile: string;
  /** The command line's bundle, which the relay's container downloads. */
  relayFile: string;
}

/** Runs `npm run package`, and copies what it built into `outputDirectory`. */
export async function packageStack(outputDirectory: string, args: string[] = []): Promise<PackagedStack> {
  await runCommand("npm", ["run", "package", "--", ...args]);
  return copyPackagedStack(outputDirectory);
}

/** Copies what the latest `npm run package` or `npm run deploy` built into `outputDirectory`. */
export async function copyPackagedStack(outputDirectory: string): Promise<PackagedStack> {
  await copyFile(".serverless/cloudformation-template-update-stack.json", path.join(outputDirectory, TEMPLATE_FILE));
  await copyFile(path.join(".serverless", RELAY_FILE), path.join(outputDirectory, RELAY_FILE));
  for (const [name, content] of Object.entries(unzipSync(await readFile(".serverless/functions.zip"))))
    await writeFile(path.join(outputDirectory, name), content);
  return readPackagedStack(outputDirectory);
}

/** Reads what `packageStack` wrote to `directory`. */
export async function readPackagedStack(directory: string): Promise<PackagedStack> {
  const templateFile = path.join(directory, TEMPLATE_FILE);
  const template = JSON.parse(await readFile(templateFile, "utf8"));
  return {
    templateFile,
    template,
    bundleFile: path.join(directory, BUNDLE_FILE),
    relayFile: path.join(directory, RELAY_FILE),
  };
}

export function listResources({ template }: PackagedStack, type: string) {
  return Object.values(template.Resources).flatMap(({ Type, Properties }) => (Type === type ? [Properties] : []));
}
