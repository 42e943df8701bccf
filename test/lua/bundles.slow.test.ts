import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";
import { expect, it, onTestFinished } from "vitest";
import { standaloneOptions } from "../../infra/deploy/build/bundle-options.ts";
import { readLuaFiles } from "../../infra/deploy/build/lua-files.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";

const ENTRY_POINT = `
  import { runScript } from "./shared/lua/sandbox.ts";
  const call = { source: "function Run(n) return n * 2 end", functionName: "Run", emptyResults: [{}], timeoutMs: 30000 };
  console.log(process.argv[2] ? String(runScript({ ...call, args: [Number(process.argv[2])] })) : "loaded");
`;

it("reads the engine from beside a single-file bundle such as Lambda's, and only for a script", async () => {
  const directory = createTemporaryDirectory("flotilla-lua-");
  onTestFinished(() => directory.remove());
  const outfile = path.join(directory.path, "index.mjs");
  await build({ ...standaloneOptions, stdin: { contents: ENTRY_POINT, resolveDir: "." }, outfile });
  const runBundle = (...args: string[]) =>
    execFileSync(process.execPath, [outfile, ...args], { encoding: "utf8", stdio: "pipe" });

  expect(runBundle()).toBe("loaded\n");
  expect(() => runBundle("21")).toThrow("liblua5.1.wasm");
  for (const [name, content] of Object.entries(readLuaFiles())) writeFileSync(path.join(directory.path, name), content);
  expect(runBundle("21")).toBe("42\n");
});
