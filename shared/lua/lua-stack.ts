import type { WasmInstance } from "./wasm-instance.ts";

/** By the code that `lua_type` returns. */
const TYPE_NAMES = ["nil", "boolean", "userdata", "number", "string", "table", "function"];
const BUFFER_BYTES = 4096;

/** The stack of a Lua state, with the operations that copy text into and out of the instance's memory. */
export class LuaStack {
  readonly api: WasmInstance["api"];
  /** The `lua_State` pointer, which is the first argument of each function of `api`. */
  readonly state: number;
  readonly #instance: WasmInstance;
  readonly #bufferAddress: number;

  constructor(instance: WasmInstance) {
    this.#instance = instance;
    this.api = instance.api;
    this.state = this.api.luaL_newstate();
    this.#bufferAddress = this.api.malloc(BUFFER_BYTES);
  }

  getTypeName(index: number): string {
    return TYPE_NAMES[Math.max(0, this.api.lua_type(this.state, index))] ?? "userdata";
  }

  popValues(count: number): void {
    this.api.lua_settop(this.state, -count - 1);
  }

  pushString(text: string): void {
    const address = 3 * text.length <= BUFFER_BYTES ? this.#bufferAddress : this.api.malloc(Buffer.byteLength(text));
    this.api.lua_pushlstring(this.state, address, this.#instance.memory.write(text, address));
    if (address !== this.#bufferAddress) this.api.free(address);
  }

  /** The value at `index` must be a string. Bytes that are not UTF-8 become U+FFFD. */
  getString(index: number, maxBytes = Number.POSITIVE_INFINITY): string {
    const address = this.api.lua_tolstring(this.state, index, 0);
    const byteLength = Math.min(maxBytes, this.api.lua_objlen(this.state, index));
    return this.#instance.memory.toString("utf8", address, address + byteLength);
  }

  /** Pushes the compiled function and returns true, or pushes the syntax error and returns false. */
  compileSource(source: string, chunkName: string): boolean {
    // The leading space keeps Lua from reading the source as bytecode, which it does not verify.
    this.pushString(` ${source}`);
    this.pushString(`=${chunkName}`);
    const { api, state } = this;
    const [sourceAddress, nameAddress] = [api.lua_tolstring(state, -2, 0), api.lua_tolstring(state, -1, 0)];
    return api.luaL_loadbuffer(state, sourceAddress, api.lua_objlen(state, -2), nameAddress) === 0;
  }
}
