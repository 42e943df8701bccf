import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

export const LUA_WASM_FILE = "liblua5.1.wasm";

const NOTICE = `${LUA_WASM_FILE} is Lua 5.1, Copyright (C) 1994-2012 Lua.org, PUC-Rio, as compiled by wasmoon-lua5.1.
Both are under the following terms.

`;

/** The Lua engine and its licence, by file name. They belong beside a bundle, which reads the engine on first use. */
export function readLuaFiles(): Record<string, Buffer> {
  const packageDirectory = path.dirname(createRequire(import.meta.url).resolve("wasmoon-lua5.1/package.json"));
  const readPackageFile = (name: string): Buffer => readFileSync(path.join(packageDirectory, name));
  return {
    [LUA_WASM_FILE]: readPackageFile(`dist/${LUA_WASM_FILE}`),
    "liblua5.1.LICENSE": Buffer.concat([Buffer.from(NOTICE), readPackageFile("LICENSE")]),
  };
}
