import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { baseOptions, dropUnusedModels, standaloneOptions } from "./bundle-options.ts";
import { readLuaFiles } from "./lua-files.ts";

const splitOptions = { splitting: true, chunkNames: "chunks/[name]-[hash]" };

rmSync("dist", { recursive: true, force: true });

// The library's dependencies are external, so that its zod schemas and its types use the same zod version.
await build({
  ...baseOptions,
  ...splitOptions,
  entryPoints: { scheduler: "shared/domain/scheduling/library/index.ts", events: "shared/outcomes/index.ts" },
  outdir: "dist/library",
  packages: "external",
});
execFileSync(
  process.execPath,
  ["node_modules/typescript/bin/tsc", "--project", "infra/deploy/build/tsconfig.library.json"],
  {
    stdio: "inherit",
  },
);

// The CLI bundles its dependencies, which reduces its startup time.
await build({
  ...standaloneOptions,
  ...splitOptions,
  entryPoints: { flotilla: "infra/cli/bin.mjs" },
  outdir: "dist",
  plugins: [dropUnusedModels],
});
chmodSync("dist/flotilla.js", 0o755);
for (const [name, content] of Object.entries(readLuaFiles())) writeFileSync(`dist/chunks/${name}`, content);
