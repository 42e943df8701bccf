/** Converts between JSON and Lua, which has no null, no 64-bit integer, and one type for both lists and maps. */

import { roundLongInteger } from "../json/codec.ts";
import { getChild, isRecord, setProperty } from "../json/tree.ts";
import { formatBytes } from "../kube/limits/limits.ts";
import type { LuaStack } from "./lua-stack.ts";
import { ScriptError } from "./script-error.ts";

const MAX_DEPTH = 200;
const MAX_VALUE_COUNT = 250_000;
/** The API server's limit on a request. */
const MAX_STRING_BYTES = 3 * 1024 * 1024;
const REGISTRY_INDEX = -10_000;
/** A table, a key and a value. */
const SLOTS_PER_LEVEL = 3;

type JsonContainer = Record<string, unknown> | unknown[];
/** The keys from a result's root to a value. */
type Path = (string | number)[];

function createResultError(path: Path, message: string): ScriptError {
  const pathText = path.slice(0, 20).map((key) => (typeof key === "number" ? `[${key + 1}]` : `.${key}`));
  return new ScriptError("Failed", `table${pathText.join("")} ${message}`);
}

/** Adds to `emptyValues` each `{}` and `[]` in `value`, keyed by its path without list indexes. */
function collectEmptyValues(value: unknown, pathKey: string, emptyValues: Map<string, JsonContainer>): void {
  if (typeof value !== "object" || value === null) return;
  const entries = Object.entries(value).filter(([, child]) => child !== undefined);
  if (entries.length === 0) emptyValues.getOrInsert(pathKey, value as JsonContainer);
  for (const [key, child] of entries) {
    if (typeof child === "object")
      collectEmptyValues(child, pathKey + (Array.isArray(value) ? "[]" : `\0${key}`), emptyValues);
  }
}

const getPathKey = (path: Path): string => path.map((key) => (typeof key === "number" ? "[]" : `\0${key}`)).join("");

/** Returns `container` with the nulls of `source`, from which its table was created. A resized list gets none. */
function restoreNulls(container: JsonContainer | undefined, source: JsonContainer): JsonContainer | undefined {
  if (!Object.values(source).includes(null)) return container;
  if (Array.isArray(source)) {
    const items = container ?? [];
    if (!Array.isArray(items) || items.length !== source.filter((item) => item !== null).length) return container;
    const iterator = items.values();
    return source.map((item) => (item === null ? null : iterator.next().value));
  }
  if (Array.isArray(container)) return container;
  return { ...Object.fromEntries(Object.entries(source).filter(([, child]) => child === null)), ...container };
}

/** The conversions of one call. It remembers what the arguments lost in Lua, to restore that in the result. */
export class ValueConverter {
  readonly #stack: LuaStack;
  /** By table address, the JSON of each table that is empty, or that had a null or an integer above 2^53. */
  readonly #lossySources = new Map<number, JsonContainer>();
  /** The integers above 2^53, by the double that represents each. */
  readonly #longIntegers = new Map<number, string>();
  #references: readonly unknown[] = [];
  #emptyValues: Map<string, JsonContainer> | undefined;
  #valueCount = 0;
  #stringBytes = 0;

  constructor(stack: LuaStack) {
    this.#stack = stack;
  }

  /** Returns whether Lua represents `value` exactly. A table counts as exact, since it has its own record. */
  pushValue(value: unknown, depth = 0): boolean {
    const { api, state } = this.#stack;
    if (typeof value === "string") {
      const roundedInteger = roundLongInteger(value);
      if (roundedInteger === undefined) this.#stack.pushString(value);
      else {
        api.lua_pushnumber(state, roundedInteger);
        this.#longIntegers.set(roundedInteger, value);
      }
      return roundedInteger === undefined;
    }
    if (typeof value === "number") api.lua_pushnumber(state, value);
    else if (typeof value === "boolean") api.lua_pushboolean(state, Number(value));
    else if (value === undefined || value === null) api.lua_pushnil(state);
    else this.#pushTable(value as JsonContainer, depth + 1);
    return value !== null;
  }

  /** The size limits apply to the sum of all values that `getValue` converts until the next reset. */
  resetSizeCounters(): void {
    [this.#valueCount, this.#stringBytes] = [0, 0];
  }

  /**
   * Converts the value at `index`. Nil and an empty table give undefined, and nested empty tables are dropped.
   * `references` are the arguments of which the value is an edit: their nulls and empty values are then kept.
   */
  getValue(index: number, references: readonly unknown[] = []): unknown {
    const { api, state } = this.#stack;
    [this.#references, this.#emptyValues] = [references, undefined];
    api.lua_checkstack(state, SLOTS_PER_LEVEL);
    api.lua_pushvalue(state, index);
    const value = this.#convertTopValue([]);
    this.#stack.popValues(1);
    return value;
  }

  #pushTable(source: JsonContainer, depth: number): void {
    if (depth > MAX_DEPTH) throw new ScriptError("Failed", `an argument nests more than ${MAX_DEPTH} levels`);
    const { api, state } = this.#stack;
    api.lua_checkstack(state, SLOTS_PER_LEVEL);
    let [entryCount, isExact] = [0, true];
    if (Array.isArray(source)) {
      api.lua_createtable(state, source.length, 0);
      for (const item of source) {
        isExact = this.pushValue(item, depth) && isExact;
        if (item === null || item === undefined) this.#stack.popValues(1);
        else api.lua_rawseti(state, -2, ++entryCount);
      }
    } else {
      // The order of `pairs` depends on the order of insertion.
      const keys = Object.keys(source)
        .filter((key) => source[key] !== undefined)
        .sort();
      entryCount = keys.length;
      api.lua_createtable(state, 0, entryCount);
      for (const key of keys) {
        this.#stack.pushString(key);
        isExact = this.pushValue(source[key], depth) && isExact;
        api.lua_rawset(state, -3);
      }
    }
    if (isExact && entryCount > 0) return;
    this.#lossySources.set(api.lua_topointer(state, -1), source);
    // The reference keeps the garbage collector from giving the address to another table.
    api.lua_pushvalue(state, -1);
    api.lua_rawseti(state, REGISTRY_INDEX, this.#lossySources.size);
  }

  /** `sourceValue` is what the enclosing table had at this key when it was created, if that is known. */
  #convertTopValue(path: Path, sourceValue?: unknown): unknown {
    const { api, state } = this.#stack;
    // A table that occurs twice is converted twice, so a small graph can be a huge tree.
    if (++this.#valueCount > MAX_VALUE_COUNT) throw createResultError([], `has more than ${MAX_VALUE_COUNT} values`);
    const typeName = this.#stack.getTypeName(-1);
    switch (typeName) {
      case "nil":
        return undefined;
      case "boolean":
        return api.lua_toboolean(state, -1) !== 0;
      case "string":
        return this.#convertString(-1);
      case "table":
        return this.#convertTopTable(path);
      case "number": {
        const number = api.lua_tonumber(state, -1);
        if (!Number.isFinite(number)) throw createResultError(path, `is ${number}, which JSON cannot represent`);
        if (typeof sourceValue === "string" && roundLongInteger(sourceValue) === number) return sourceValue;
        // Adding 0 turns -0 into 0.
        return this.#longIntegers.get(number) ?? number + 0;
      }
      default:
        throw createResultError(path, `is a ${typeName}, which JSON cannot represent`);
    }
  }

  #convertString(index: number): string {
    this.#stringBytes += this.#stack.api.lua_objlen(this.#stack.state, index);
    if (this.#stringBytes <= MAX_STRING_BYTES) return this.#stack.getString(index);
    throw createResultError([], `has more than ${formatBytes(MAX_STRING_BYTES)} of strings`);
  }

  #convertTopTable(path: Path): JsonContainer | undefined {
    if (path.length >= MAX_DEPTH)
      throw createResultError(path.slice(0, 5), `contains itself, or nests more than ${MAX_DEPTH} levels`);
    const { api, state } = this.#stack;
    const source = this.#lossySources.get(api.lua_topointer(state, -1));
    const container = this.#convertEntries(path, source);
    if (this.#references.length === 0) return container;
    return (source ? restoreNulls(container, source) : container) ?? this.#getEmptyValue(path, source);
  }

  /** Undefined if the table has no entry. */
  #convertEntries(path: Path, source: JsonContainer | undefined): JsonContainer | undefined {
    const { api, state } = this.#stack;
    api.lua_checkstack(state, SLOTS_PER_LEVEL);
    const length = api.lua_objlen(state, -1);
    const sourceEntries = Array.isArray(source) ? source.filter((item) => item !== null) : source;
    const [record, items] = [{}, [] as unknown[]];
    let entryCount = 0;
    api.lua_pushnil(state);
    for (; api.lua_next(state, -2); entryCount++) {
      const keyType = this.#stack.getTypeName(-2);
      const key = keyType === "string" ? this.#convertString(-2) : api.lua_tonumber(state, -2) - 1;
      const isValidKey = typeof key === "string" ? length === 0 : Number.isInteger(key) && key >= 0 && key < length;
      if (!isValidKey) throw createResultError(path, "must have only string keys, or the keys 1 to n");
      path.push(key);
      const value = this.#convertTopValue(path, getChild(sourceEntries, key));
      path.pop();
      if (typeof key === "number") items[key] = value;
      else if (value !== undefined) setProperty(record, key, value);
      this.#stack.popValues(1);
    }
    if (entryCount < length) throw createResultError(path, "must have only string keys, or the keys 1 to n");
    if (entryCount === 0) return undefined;
    return length > 0 ? items.filter((item) => item !== undefined) : record;
  }

  /** `{}` or `[]` if a reference has an empty value at `path`. A table that came from an argument keeps its type. */
  #getEmptyValue(path: Path, source: JsonContainer | undefined): JsonContainer | undefined {
    if (!this.#emptyValues) {
      this.#emptyValues = new Map();
      for (const reference of this.#references) collectEmptyValues(reference, "", this.#emptyValues);
    }
    const emptyValue = this.#emptyValues.get(getPathKey(path));
    return emptyValue && (isRecord(source ?? emptyValue) ? {} : []);
  }
}
