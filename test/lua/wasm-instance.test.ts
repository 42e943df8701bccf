import { expect, it } from "vitest";
import { LuaStack } from "../../shared/lua/lua-stack.ts";
import { WasmInstance } from "../../shared/lua/wasm-instance.ts";

const GC_COLLECT = 2;

it("restores every byte of the memory, whether a call's strings were freed or not", () => {
  const instance = new WasmInstance();
  const stack = new LuaStack(instance);
  const snapshot = instance.takeSnapshot();
  instance.restoreSnapshot(snapshot);
  const expectedMemory = Buffer.from(instance.memory);

  for (const count of [1, 1000, 300_000]) stack.pushString("password".repeat(count));
  stack.popValues(1);
  stack.api.lua_gc(stack.state, GC_COLLECT, 0);
  expect(instance.memory.includes("password")).toBe(true);
  instance.restoreSnapshot(snapshot);

  expect(instance.memory.equals(expectedMemory)).toBe(true);
});
