// Writes a package whose `bin.flotilla` serves `flotilla run` through the packaged AWS stack, on moto.
import { mkdir, writeFile } from "node:fs/promises";
import path from "node:path";
import { Command } from "commander";
import { packageStack } from "../support/packaged-stack.ts";
import { findPython, runCommand } from "../support/tools.ts";

const [outputDirectory] = new Command("npm run emulate --")
  .description("Prepares a package whose `flotilla run` uses the relay, the Lambda handlers and queues on moto.")
  .argument("<output-directory>")
  .parse().args;

await mkdir(outputDirectory, { recursive: true });
await runCommand(process.execPath, ["infra/deploy/build/ensure-built.mjs"]);
await Promise.all([packageStack(outputDirectory), findPython()]);
const manifest = { name: "flotilla-stand-in", private: true, type: "module", bin: { flotilla: "flotilla.js" } };
await writeFile(path.join(outputDirectory, "package.json"), JSON.stringify(manifest, undefined, 2));

const formatSpecifier = (file: string): string => JSON.stringify(import.meta.resolve(file));
const script = `#!/usr/bin/env node
if (process.argv[2] === "run") await (await import(${formatSpecifier("./run.ts")})).runOnEmulator(import.meta.dirname);
else await import(${formatSpecifier("../../../dist/flotilla.js")});
`;
await writeFile(path.join(outputDirectory, manifest.bin.flotilla), script, { mode: 0o755 });
