import { resolve } from "node:path";
import type { BuildOptions, Plugin } from "esbuild";
import { LUA_WASM_FILE } from "./lua-files.ts";

export const baseOptions = {
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node26",
  logLevel: "warning",
} satisfies BuildOptions;

/** For the bundles that include their dependencies: the CLI and the Lambdas. */
export const standaloneOptions = {
  ...baseOptions,
  minifyWhitespace: true,
  minifySyntax: true,
  define: { "import.meta.luaWasmPath": JSON.stringify(`./${LUA_WASM_FILE}`) },
  alias: {
    http: "./infra/deploy/build/node-http.cjs",
    "node:http": "./infra/deploy/build/node-http.cjs",
    undici: "./infra/deploy/build/undici-substitute.ts",
  },
  // Bundled CommonJS packages still require Node's own modules.
  banner: {
    js: 'import{createRequire as bundleRequire}from"node:module";const require=bundleRequire(import.meta.url);',
  },
} satisfies BuildOptions;

/** client-node does not declare its generated models free of side effects. We use none of them. */
export const dropUnusedModels: Plugin = {
  name: "drop-unused-models",
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
      const file = resolve(resolveDir, path);
      return /client-node.dist.gen./.test(file) ? { path: file, sideEffects: false } : undefined;
    });
  },
};
