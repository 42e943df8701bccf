/** The eight operations of a resource interpreter, and the contract of the rules that a control plane's users supply. */

import type { MemberObjectStatus } from "../../api/binding.ts";
import type { GroupVersionKind, KubeObject } from "../../api/meta.ts";
import type { Dependency } from "./parts/dependency.ts";
import type { Component, ReplicaInfo } from "./parts/kind-rules.ts";

/** `object` is the member object for `InterpretStatus` and `InterpretHealth`, and otherwise a template or a manifest. */
export interface OperationArguments {
  InterpretReplica: { object: KubeObject };
  InterpretComponent: { object: KubeObject };
  ReviseReplica: { object: KubeObject; replicas: number };
  Retain: { object: KubeObject; observed: KubeObject };
  InterpretStatus: { object: KubeObject };
  /** `statusItems` is undefined if the binding has none, which a script can tell from an empty list. */
  AggregateStatus: { object: KubeObject; statusItems?: readonly MemberObjectStatus[] };
  InterpretHealth: { object: KubeObject };
  InterpretDependency: { object: KubeObject };
}

export interface OperationResults {
  InterpretReplica: ReplicaInfo;
  InterpretComponent: Component[];
  ReviseReplica: KubeObject;
  Retain: KubeObject;
  InterpretStatus: Record<string, unknown>;
  /** The template's whole next `status`. Undefined leaves it unchanged. */
  AggregateStatus: Record<string, unknown> | undefined;
  InterpretHealth: boolean;
  InterpretDependency: Dependency[];
}

export type Operation = keyof OperationArguments;

/** Where a rule is defined. The types are listed in order of precedence. */
export interface RuleOrigin {
  type: "customization" | "webhook" | "bundled" | "built-in" | "inferred";
  /** A customization's name, or a webhook's `<configuration>/<name>`. */
  name?: string;
}

/** The rules of one ResourceInterpreterCustomization, or of one webhook. */
export interface RuleSource {
  origin: Required<RuleOrigin>;
  /** Runs no rule, and never throws. */
  hasRule(gvk: GroupVersionKind, operation: Operation): boolean;
  /**
   * Returns a validated result, and leaves `args` unmodified. A failure of the rule is thrown as a `RuleError`. Any other
   * exception is for the task runner, so callers catch only `RuleError`.
   */
  runRule<Name extends Operation>(operation: Name, args: OperationArguments[Name]): OperationResults[Name];
}

/** Whether a control plane's user supplied the rule. */
export function isCustomOrigin(origin: RuleOrigin | undefined): boolean {
  return origin?.type === "customization" || origin?.type === "webhook";
}

export function describeOrigin({ type, name }: RuleOrigin): string {
  if (type === "customization") return `ResourceInterpreterCustomization ${name}`;
  return type === "webhook" ? `interpreter webhook ${name}` : `the ${type} rule`;
}

/**
 * - `Invalid`: the rule can run for no object, like a script that does not compile.
 * - `Stopped`: it exceeded its time or memory limit, or is in the backoff that follows.
 * - `Unavailable`: it could not be called, so a retry may succeed.
 * - `Failed`: it raised an error, or returned an invalid result, for these arguments.
 */
export type RuleErrorReason = "Invalid" | "Stopped" | "Unavailable" | "Failed";

export class RuleError extends Error {
  override readonly name = "RuleError";
  readonly origin: RuleOrigin;
  readonly operation: Operation;
  readonly reason: RuleErrorReason;
  /** The text from the rule or its engine. It is untrusted, and may quote the arguments. */
  readonly detail: string;

  constructor(origin: RuleOrigin, operation: Operation, reason: RuleErrorReason, detail: string) {
    super(`${operation} of ${describeOrigin(origin)} failed: ${detail}`);
    this.origin = origin;
    this.operation = operation;
    this.reason = reason;
    this.detail = detail;
  }
}

/** Returns the result of `run`, or the `RuleError` that it throws. Any other exception propagates. */
export function catchRuleError<Result>(run: () => Result): Result | RuleError {
  try {
    return run();
  } catch (error) {
    if (error instanceof RuleError) return error;
    throw error;
  }
}
