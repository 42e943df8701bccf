/** Runs a function of an untrusted script, in a state that no other call has used, within a timeout. */

import { createContext, Script } from "node:vm";
import { getCpuMs } from "../kube/limits/turn-queue.ts";
import { getErrorMessage } from "../kube/transport/errors.ts";
import { rewriteGotos } from "./goto-rewriter.ts";
import { HOST_FUNCTIONS, type HostFunction } from "./host-functions.ts";
import { LuaStack } from "./lua-stack.ts";
import { PRELUDE } from "./prelude.ts";
import { ScriptError } from "./script-error.ts";
import { ValueConverter } from "./value-converter.ts";
import { type Snapshot, WasmInstance } from "./wasm-instance.ts";

const GLOBALS_INDEX = -10_002;
const GC_COLLECT = 2;
/** Of a Lua error. A truncated JavaScript string would retain the whole message. */
const MAX_MESSAGE_BYTES = 2048;
/** A call that had less than this share of its timeout as CPU time was starved or suspended, and is retried once. */
const MIN_CPU_SHARE = 0.05;

export interface ScriptCall {
  source: string;
  functionName: string;
  /** Without them, the script is only loaded, and must define the function. */
  args?: readonly unknown[];
  /** Whether the result is an edit of the arguments, which keeps their nulls and empty values. */
  editsArguments?: boolean;
  /** For each return value to read, the JSON that an empty table stands for. */
  emptyResults?: readonly object[];
  timeoutMs: number;
}

class Sandbox {
  readonly #instance = new WasmInstance();
  readonly #stack = new LuaStack(this.#instance);
  readonly #snapshot: Snapshot;
  #converter = new ValueConverter(this.#stack);

  constructor() {
    const { api, state } = this.#stack;
    for (const openLibrary of [api.luaopen_base, api.luaopen_table, api.luaopen_string, api.luaopen_math]) {
      // A library must be opened in a Lua call.
      api.lua_pushcclosure(state, this.#instance.addFunction(openLibrary), 0);
      this.#callFunction(0, 0, "Invalid");
    }
    this.#compileSource(PRELUDE, "prelude");
    api.lua_createtable(state, 0, 0);
    for (const [name, hostFunction] of Object.entries(HOST_FUNCTIONS)) {
      this.#stack.pushString(name);
      api.lua_pushcclosure(
        state,
        this.#instance.addFunction(() => this.#callHostFunction(name, hostFunction)),
        0,
      );
      api.lua_rawset(state, -3);
    }
    this.#callFunction(1, 0, "Invalid");
    api.lua_settop(state, 0);
    api.lua_gc(state, GC_COLLECT, 0);
    this.#snapshot = this.#instance.takeSnapshot();
  }

  /** Undoes a call, even one that was interrupted at an arbitrary instruction. */
  resetState(): void {
    this.#instance.restoreSnapshot(this.#snapshot);
    this.#converter = new ValueConverter(this.#stack);
  }

  runScript({ source, functionName, args, editsArguments, emptyResults = [] }: ScriptCall): unknown[] {
    const { api, state } = this.#stack;
    this.#compileSource(rewriteGotos(source), "script");
    this.#callFunction(0, 0, "Invalid");
    this.#stack.pushString(functionName);
    api.lua_rawget(state, GLOBALS_INDEX);
    if (this.#stack.getTypeName(-1) !== "function") {
      throw new ScriptError("Invalid", `the script does not define the global function ${functionName}`);
    }
    if (!args) return [];
    for (const argument of args) this.#converter.pushValue(argument);
    this.#callFunction(args.length, emptyResults.length, "Failed");
    this.#converter.resetSizeCounters();
    return emptyResults.map((emptyResult, index) =>
      this.#getValue(index - emptyResults.length, emptyResult, editsArguments ? args : []),
    );
  }

  #getValue(index: number, emptyValue: object, references?: readonly unknown[]): unknown {
    return (
      this.#converter.getValue(index, references) ??
      (this.#stack.getTypeName(index) === "table" ? emptyValue : undefined)
    );
  }

  #compileSource(source: string, chunkName: string): void {
    if (!this.#stack.compileSource(source, chunkName)) throw new ScriptError("Invalid", this.#stack.getString(-1));
  }

  #callFunction(argumentCount: number, resultCount: number, failureReason: ScriptError["reason"]): void {
    if (this.#stack.api.lua_pcall(this.#stack.state, argumentCount, resultCount, 0) === 0) return;
    const typeName = this.#stack.getTypeName(-1);
    const hasMessage = typeName === "string" || typeName === "number";
    throw new ScriptError(
      failureReason,
      hasMessage ? this.#stack.getString(-1, MAX_MESSAGE_BYTES) : `the script raised a ${typeName} value`,
    );
  }

  #callHostFunction(name: string, hostFunction: HostFunction): number {
    const { api, state } = this.#stack;
    this.#converter.resetSizeCounters();
    try {
      // A number is read directly, since it may be infinite.
      const args = Array.from({ length: api.lua_gettop(state) }, (_, index) =>
        this.#stack.getTypeName(index + 1) === "number"
          ? api.lua_tonumber(state, index + 1)
          : this.#getValue(index + 1, {}),
      );
      this.#converter.pushValue(hostFunction(...args));
      return 1;
    } catch (error) {
      if (error instanceof ScriptError && error.reason === "Stopped") throw error;
      api.lua_checkstack(state, 2);
      api.luaL_where(state, 1);
      this.#stack.pushString(`${this.#stack.getString(-1)}${name}: ${getErrorMessage(error)}`);
    }
    return api.lua_error(state);
  }
}

/**
 * One sandbox serves the process. Its memory cannot shrink, but a discarded one's would stay resident until a garbage
 * collection, so this bounds the total.
 */
let engine: { sandbox: Sandbox; watchdog: Script; context: { run?: () => unknown } } | undefined;

/** Only `vm` can interrupt WebAssembly: Lua's own hooks do not run inside a pattern match. */
function runWithTimeout(call: ScriptCall, { sandbox, watchdog, context }: NonNullable<typeof engine>): unknown[] {
  context.run = () => sandbox.runScript(call);
  try {
    return watchdog.runInContext(context, { timeout: call.timeoutMs, displayErrors: false });
  } finally {
    context.run = undefined;
    sandbox.resetState();
  }
}

/** Returns the function's results as JSON, or throws a `ScriptError`. The first call loads the engine. */
export function runScript(call: ScriptCall, isRetry = false): unknown[] {
  engine ??= { sandbox: new Sandbox(), watchdog: new Script("run()"), context: createContext({}) };
  const startCpuMs = getCpuMs();
  try {
    return runWithTimeout(call, engine);
  } catch (error) {
    if (error instanceof ScriptError) throw error;
    if ((error as NodeJS.ErrnoException).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") {
      throw new ScriptError("Failed", `the script crashed the Lua engine: ${getErrorMessage(error)}`);
    }
    if (!isRetry && getCpuMs() - startCpuMs < MIN_CPU_SHARE * call.timeoutMs) return runScript(call, true);
    throw new ScriptError("Stopped", `the script exceeded its timeout of ${call.timeoutMs} ms`);
  }
}
