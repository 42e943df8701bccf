import { mkdir, writeFile } from "node:fs/promises";
import path from "node:path";
import { type BuildOptions, build } from "esbuild";
import { zipSync } from "fflate";
import { baseOptions, dropUnusedModels, standaloneOptions } from "../build/bundle-options.ts";
import { readLuaFiles } from "../build/lua-files.ts";

export const BUNDLE_FILE = "index.mjs";

async function buildInMemory(options: BuildOptions): Promise<Buffer> {
  // The SDK's ES modules allow unused commands to be tree-shaken.
  const { outputFiles } = await build({ ...options, mainFields: ["module", "main"], write: false });
  return Buffer.concat(outputFiles.map(({ contents }) => contents));
}

/** Builds the bundle that every Lambda runs. It includes the AWS SDK, at the tested version. */
export function bundleFunctions(): Promise<Uint8Array> {
  return buildInMemory({
    ...standaloneOptions,
    entryPoints: ["infra/entrypoints/lambda/entry.ts"],
    // Stack traces still name each function.
    minifyIdentifiers: true,
    keepNames: true,
    // Lambda's credentials are in the environment, so the SDK never loads these providers.
    external: ["sso", "ini", "process", "web-identity"].map((name) => `@aws-sdk/credential-provider-${name}`),
  });
}

/** Builds the command line as the single file that the relay's container downloads. */
export function bundleRelay(): Promise<Uint8Array> {
  return buildInMemory({ ...standaloneOptions, entryPoints: ["infra/cli/main.ts"], plugins: [dropUnusedModels] });
}

/** Builds the script in the relay's task definition, which downloads and runs `bundleRelay`'s file. */
export async function bundleRelayBootstrap(): Promise<string> {
  const script = await buildInMemory({
    ...baseOptions,
    entryPoints: ["infra/entrypoints/relay-bootstrap.ts"],
    minify: true,
    conditions: ["module"],
    // osls would resolve a template literal's placeholders as its own variables.
    supported: { "template-literal": false },
  });
  return script.toString();
}

export async function writeArtifact(file: string): Promise<string> {
  await mkdir(path.dirname(file), { recursive: true });
  // A fixed mtime and mode make the zip reproducible, so an unchanged stack is not redeployed.
  const options = { mtime: new Date(2020, 0, 1), os: 3, attrs: 0o100644 * 0x10000 };
  await writeFile(file, zipSync({ [BUNDLE_FILE]: await bundleFunctions(), ...readLuaFiles() }, options));
  return file;
}
