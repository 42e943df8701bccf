import type { MemberObjectStatus } from "../../../shared/api/binding.ts";
import type { CustomResourceDefinition } from "../../../shared/api/builtin.ts";
import type { InterpreterCustomization } from "../../../shared/api/interpreters.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Interpreter } from "../../../shared/domain/interpreters/interpreter.ts";
import type { Operation } from "../../../shared/domain/interpreters/operations.ts";
import { parseScalePaths } from "../../../shared/domain/interpreters/scale-paths.ts";
import { createScriptSource } from "../../../shared/lua/script-source.ts";
import { Inventory } from "../../../shared/views/inventory.ts";

export interface OperationRequest {
  operation: Operation;
  object: KubeObject;
  observed?: KubeObject;
  replicas?: number;
  statusItems?: MemberObjectStatus[];
}

export function createInterpreter(
  customizations: readonly InterpreterCustomization[],
  definitions: readonly CustomResourceDefinition[] = [],
): Interpreter {
  return new Inventory().rules.interpreter.withCustomRules({
    customizations: customizations.map(createScriptSource),
    getScalePaths: ({ apiVersion, kind }) =>
      definitions
        .filter(({ spec }) => spec.names.kind === kind)
        .map((definition) => parseScalePaths(definition).get(apiVersion))
        .find(Boolean),
  });
}

/** A sample object may omit `metadata`, which the rules read. */
const ensureMetadata = (object: KubeObject): KubeObject => ({ ...object, metadata: object.metadata ?? {} });

/** The result as `--batch` prints it. A rule's failure is thrown. */
export function runOperation(interpreter: Interpreter, request: OperationRequest): unknown {
  const { operation, observed, replicas, statusItems } = request;
  const object = ensureMetadata(request.object);
  switch (operation) {
    case "InterpretReplica": {
      const replicaInfo = interpreter.getReplicas(object);
      return { replicas: replicaInfo?.replicas ?? 0, requirements: replicaInfo?.replicaRequirements };
    }
    case "InterpretComponent":
      return interpreter.getComponents(object);
    case "ReviseReplica":
      if (replicas === undefined) throw new Error("replicas: is required for ReviseReplica");
      return interpreter.reviseReplicas(request.object, replicas);
    case "Retain":
      if (!observed) throw new Error("observed: is required for Retain");
      return interpreter.retainFields(request.object, observed);
    case "InterpretStatus":
      return interpreter.reflectStatus(object) ?? null;
    case "AggregateStatus": {
      const members = (statusItems ?? []).map(({ clusterName, status, applied }) => ({
        clusterName,
        status,
        appliedGeneration: applied ? object.metadata.generation : undefined,
      }));
      return interpreter.aggregateStatus(object, members, Date.now(), statusItems) ?? null;
    }
    case "InterpretHealth":
      return interpreter.interpretHealth(object) === "Healthy";
    case "InterpretDependency":
      return interpreter.getDependencies(object);
  }
}
