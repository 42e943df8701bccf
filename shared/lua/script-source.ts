/** The rules of a ResourceInterpreterCustomization. */

import { omitBy } from "es-toolkit";
import type { InterpreterCustomization } from "../api/interpreters.ts";
import {
  type Operation,
  type OperationArguments,
  RuleError,
  type RuleSource,
} from "../domain/interpreters/operations.ts";
import { parseRuleResult } from "../domain/interpreters/results.ts";
import { getPathValue } from "../json/tree.ts";
import { sanitizeText } from "../text/sanitize.ts";
import { ScriptError } from "./script-error.ts";
import { ScriptLimiter } from "./script-limiter.ts";

const MAX_MESSAGE_LENGTH = 500;

interface ScriptSignature<Name extends Operation> {
  /** The key in `spec.customizations`. */
  field: string;
  functionName: string;
  /** The arguments after the object. */
  getMoreArguments?(args: OperationArguments[Name]): unknown[];
  editsArguments?: boolean;
  returnsList?: boolean;
  /** Builds what `parseRuleResult` takes from the first two return values. By default it is the first. */
  buildResult?(first: unknown, second: unknown): unknown;
}

export const SCRIPT_SIGNATURES: { [Name in Operation]: ScriptSignature<Name> } = {
  Retain: {
    field: "retention",
    functionName: "Retain",
    getMoreArguments: ({ observed }) => [observed],
    editsArguments: true,
  },
  InterpretReplica: {
    field: "replicaResource",
    functionName: "GetReplicas",
    buildResult: (replicas, replicaRequirements) => ({
      replicas: typeof replicas === "number" ? Math.trunc(replicas) + 0 : replicas,
      replicaRequirements,
    }),
  },
  InterpretComponent: {
    field: "componentResource",
    functionName: "GetComponents",
    returnsList: true,
    buildResult: (components) => components ?? [],
  },
  ReviseReplica: {
    field: "replicaRevision",
    functionName: "ReviseReplica",
    getMoreArguments: ({ replicas }) => [replicas],
    editsArguments: true,
  },
  InterpretStatus: { field: "statusReflection", functionName: "ReflectStatus" },
  AggregateStatus: {
    field: "statusAggregation",
    functionName: "AggregateStatus",
    // Karmada omits zero values, and scripts compare them with nil.
    getMoreArguments: ({ statusItems }) => [statusItems?.map((item) => omitBy(item, (value) => !value))],
  },
  InterpretHealth: { field: "healthInterpretation", functionName: "InterpretHealth" },
  InterpretDependency: { field: "dependencyInterpretation", functionName: "GetDependencies", returnsList: true },
};

export const SCRIPT_OPERATIONS = Object.keys(SCRIPT_SIGNATURES) as Operation[];

/** Undefined if the script is absent or empty. */
export function getScript({ spec }: InterpreterCustomization, operation: Operation): string | undefined {
  const script = getPathValue(spec, ["customizations", SCRIPT_SIGNATURES[operation].field, "luaScript"]);
  return typeof script === "string" && script !== "" ? script : undefined;
}

const getOrigin = ({ metadata }: InterpreterCustomization): RuleSource["origin"] => ({
  type: "customization",
  name: metadata.name,
});

function convertToRuleError(customization: InterpreterCustomization, operation: Operation, error: unknown): RuleError {
  if (!(error instanceof ScriptError)) throw error;
  const { apiVersion, kind } = customization.spec.target;
  const detail =
    error.reason === "Failed" && apiVersion === "v1" && kind === "Secret"
      ? "the script failed with a message that is not shown, since it may quote the Secret"
      : sanitizeText(error.message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed());
  return new RuleError(getOrigin(customization), operation, error.reason, detail);
}

/** It loads no engine until a rule runs. Keep it while the customization is unchanged, since it holds the backoff. */
export function createScriptSource(customization: InterpreterCustomization): RuleSource {
  const origin = getOrigin(customization);
  const { target } = customization.spec;
  const limiters = new Map<Operation, ScriptLimiter>();
  return {
    origin,
    hasRule: ({ apiVersion, kind }, operation) =>
      kind === target.kind && apiVersion === target.apiVersion && getScript(customization, operation) !== undefined,
    runRule(operation, args) {
      const { functionName, getMoreArguments, editsArguments, returnsList, buildResult } = SCRIPT_SIGNATURES[operation];
      try {
        const [first, second] = limiters
          .getOrInsertComputed(operation, () => new ScriptLimiter())
          .runScript({
            source: getScript(customization, operation) ?? "",
            functionName,
            args: [args.object, ...(getMoreArguments?.(args) ?? [])],
            editsArguments,
            emptyResults: operation === "InterpretReplica" ? [{}, {}] : [returnsList ? [] : {}],
          });
        return parseRuleResult(origin, operation, args, buildResult ? buildResult(first, second) : first);
      } catch (error) {
        throw convertToRuleError(customization, operation, error);
      }
    },
  };
}

/** An error for each script that does not compile, fails while it loads, or does not define its function. */
export function checkScripts(customization: InterpreterCustomization): RuleError[] {
  return SCRIPT_OPERATIONS.flatMap((operation) => {
    const source = getScript(customization, operation);
    try {
      if (source) new ScriptLimiter().runScript({ source, functionName: SCRIPT_SIGNATURES[operation].functionName });
      return [];
    } catch (error) {
      return [convertToRuleError(customization, operation, error)];
    }
  });
}
