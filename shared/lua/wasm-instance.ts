/** An instance of Lua's WebAssembly build. Its imports are the few below, so it can reach no file, socket or clock. */

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { formatBytes, MAX_SCRIPT_MEMORY_BYTES } from "../kube/limits/limits.ts";
import { ScriptError } from "./script-error.ts";

const WASM_SPECIFIER = "wasmoon-lua5.1/dist/liblua5.1.wasm";

/** The top of the C stack, which is erased between calls. Only deeply nested C calls use more. */
const ERASED_STACK_BYTES = 64 * 1024;
/** The headroom of each growth of the memory. */
const GROWTH_BYTES = 4 * 1024 * 1024;

/** `(module (func (export "f") (import "e" "f") (param i32) (result i32)))`: a table accepts only exported functions. */
const REEXPORT_MODULE_HEX = "0061736d0100000001060160017f017f02070101650166000007050101660000";

/** The functions of Lua's C API that are in use. Pointers and booleans are numbers. */
type LuaApi = Record<
  | `lua_${"checkstack" | "createtable" | "error" | "gettop" | "settop" | "next" | "objlen" | "pcall" | "type" | "gc"}`
  | `lua_push${"boolean" | "cclosure" | "lstring" | "nil" | "number" | "value"}`
  | `lua_raw${"get" | "set" | "seti"}`
  | `lua_to${"boolean" | "lstring" | "number" | "pointer"}`
  | `luaopen_${"base" | "math" | "string" | "table"}`
  | `luaL_${"loadbuffer" | "newstate" | "where"}`
  | "malloc"
  | "free",
  (...args: number[]) => number
>;

type RuntimeApi = Record<
  | `emscripten_stack_${"init" | "get_base" | "get_end" | "get_current"}`
  | "_emscripten_stack_restore"
  | "__wasm_call_ctors"
  | "setThrew",
  (...args: number[]) => number
>;

interface WasmExports extends LuaApi, RuntimeApi {
  memory: { buffer: ArrayBuffer; grow(pageCount: number): number };
  __indirect_function_table: {
    get(index: number): (...args: number[]) => void;
    grow(count: number, value: unknown): number;
  };
}

/** TypeScript declares this global only in its library for browsers. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new <Exports>(module: object, imports: object) => { exports: Exports };
};

const PAGE_BYTES = 65_536;
/** Thrown to unwind the WebAssembly stack, which is how Lua raises an error. */
const LONG_JUMP = Symbol("longjmp");

let modules: { lua: object; reexport: object } | undefined;

function loadModules(): NonNullable<typeof modules> {
  // A bundle defines `luaWasmPath`, since the file is then beside it.
  const wasmFile = createRequire(import.meta.url).resolve(import.meta.luaWasmPath ?? WASM_SPECIFIER);
  return {
    lua: new WebAssembly.Module(readFileSync(wasmFile)),
    reexport: new WebAssembly.Module(Buffer.from(REEXPORT_MODULE_HEX, "hex")),
  };
}

declare global {
  interface ImportMeta {
    luaWasmPath?: string;
  }
}

/** The memory holds the static data, the C stack, which grows downward, and the heap, in this order. */
export interface Snapshot {
  staticData: Buffer;
  heap: Buffer;
}

export class WasmInstance {
  readonly api: LuaApi;
  /** A view of the memory. Growth replaces it. */
  memory: Buffer;
  readonly #exports: WasmExports;
  readonly #heapStart: number;
  /** The address of the variable in which `sbrk` keeps the end of the heap. That end never decreases. */
  readonly #heapEndAddress: number;

  constructor() {
    modules ??= loadModules();
    const allowedImports: Record<string, (...args: number[]) => unknown> = {
      invoke_vii: (index, first, second) => this.#callProtected(index, first, second),
      _emscripten_throw_longjmp: () => {
        throw LONG_JUMP;
      },
      emscripten_resize_heap: (requiredBytes) => this.#growMemory(requiredBytes >>> 0),
      // Only the C library's initialization calls it. An error code leaves the environment empty.
      environ_sizes_get: () => 1,
    };
    const refuseImport = (name: string) => () => {
      throw new ScriptError("Failed", `the Lua engine called ${name}, which is not available`);
    };
    const imports = new Proxy({}, { get: (_, name: string) => allowedImports[name] ?? refuseImport(name) });
    const { exports } = new WebAssembly.Instance<WasmExports>(modules.lua, {
      env: imports,
      wasi_snapshot_preview1: imports,
    });
    this.api = exports;
    this.#exports = exports;
    this.memory = Buffer.from(exports.memory.buffer);
    exports.emscripten_stack_init();
    exports.__wasm_call_ctors();
    this.#heapStart = exports.emscripten_stack_get_base();
    this.#heapEndAddress = this.#findHeapEndAddress();
  }

  /** Returns the pointer by which C code can call `callback`. */
  addFunction(callback: (state: number) => number): number {
    modules ??= loadModules();
    const { f } = new WebAssembly.Instance<{ f: unknown }>(modules.reexport, { e: { f: callback } }).exports;
    return this.#exports.__indirect_function_table.grow(1, f);
  }

  takeSnapshot(): Snapshot {
    const heapEnd = this.memory.readUInt32LE(this.#heapEndAddress);
    return { staticData: this.#copyStaticData(), heap: Buffer.from(this.memory.subarray(this.#heapStart, heapEnd)) };
  }

  /** It also erases the heap that was allocated since, so that not even a defect of Lua exposes an earlier call's data. */
  restoreSnapshot({ staticData, heap }: Snapshot): void {
    // A timeout may have interrupted `#growMemory`.
    this.memory = Buffer.from(this.#exports.memory.buffer);
    const heapEnd = Math.min(this.memory.readUInt32LE(this.#heapEndAddress), this.memory.length);
    this.memory.fill(0, this.#heapStart - ERASED_STACK_BYTES, heapEnd);
    this.memory.set(staticData);
    this.memory.set(heap, this.#heapStart);
    this.#exports._emscripten_stack_restore(this.#heapStart);
  }

  #copyStaticData(): Buffer {
    return Buffer.from(this.memory.subarray(0, this.#exports.emscripten_stack_get_end()));
  }

  /** The build does not export `sbrk`. Of the pointers that an allocation stores in the static data, this is the highest. */
  #findHeapEndAddress(): number {
    const previousData = this.#copyStaticData();
    this.api.free(this.api.malloc(PAGE_BYTES));
    let [heapEndAddress, heapEnd] = [0, 0];
    for (let address = 0; address + 4 <= previousData.length; address += 4) {
      const value = this.memory.readUInt32LE(address);
      if (value > heapEnd && value <= this.memory.length && value !== previousData.readUInt32LE(address)) {
        [heapEndAddress, heapEnd] = [address, value];
      }
    }
    return heapEndAddress;
  }

  #callProtected(index: number, first: number, second: number): void {
    const stackPointer = this.#exports.emscripten_stack_get_current();
    try {
      this.#exports.__indirect_function_table.get(index)(first, second);
    } catch (error) {
      if (error !== LONG_JUMP) throw error;
      this.#exports._emscripten_stack_restore(stackPointer);
      this.#exports.setThrew(1, 0);
    }
  }

  /** Above the limit it throws, rather than let the allocation fail, since `pcall` could catch that. */
  #growMemory(requiredBytes: number): boolean {
    const maxBytes = this.#heapStart + MAX_SCRIPT_MEMORY_BYTES;
    if (requiredBytes > maxBytes) {
      throw new ScriptError(
        "Stopped",
        `the script exceeded its memory limit of ${formatBytes(MAX_SCRIPT_MEMORY_BYTES)}`,
      );
    }
    const nextBytes = Math.min(maxBytes, requiredBytes + GROWTH_BYTES);
    this.#exports.memory.grow(Math.ceil((nextBytes - this.memory.length) / PAGE_BYTES));
    this.memory = Buffer.from(this.#exports.memory.buffer);
    return true;
  }
}
