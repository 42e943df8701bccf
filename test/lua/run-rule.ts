import type { Operation } from "../../shared/domain/interpreters/operations.ts";
import { createScriptSource, SCRIPT_SIGNATURES } from "../../shared/lua/script-source.ts";
import { buildCustomization, buildPool } from "../support/pools.ts";

/** `body` is that of the operation's function, whose parameters are `object` and `second`. */
export function createSource(operation: Operation, body: string) {
  const { field, functionName } = SCRIPT_SIGNATURES[operation];
  const script = `local kube = require("kube") function ${functionName}(object, second) ${body} end`;
  return createScriptSource(buildCustomization({ [field]: script }));
}

export function runRule(operation: Operation, body: string, args = {}) {
  return createSource(operation, body).runRule(operation, { object: buildPool(), ...args });
}

export function evaluateExpression(expression: string, spec = {}): unknown {
  return runRule("InterpretStatus", `return { value = ${expression} }`, { object: buildPool(spec) }).value;
}
