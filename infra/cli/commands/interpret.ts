import { type Command, InvalidArgumentError, Option } from "commander";
import type { CustomResourceDefinition } from "../../../shared/api/builtin.ts";
import type { InterpreterCustomization } from "../../../shared/api/interpreters.ts";
import { getKindKey } from "../../../shared/api/meta.ts";
import { describeOrigin, type Operation } from "../../../shared/domain/interpreters/operations.ts";
import { checkScripts, getScript, SCRIPT_OPERATIONS } from "../../../shared/lua/script-source.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { formatYaml } from "../../../shared/yaml/write.ts";
import { readDocuments } from "../../input/documents.ts";
import { appendFlagValue } from "../flags/repeatable.ts";
import { runBatch } from "../interpret/batch.ts";
import { editCustomization } from "../interpret/edit.ts";
import {
  parseCustomizations,
  parseDefinitions,
  parseOperation,
  readSingleObject,
  readStatusItems,
} from "../interpret/inputs.ts";
import { createInterpreter, type OperationRequest, runOperation } from "../interpret/run-operation.ts";
import { createErrorCell, createSuccessCell, formatColumns } from "../output/table.ts";
import { printNote } from "../output/terminal.ts";

interface Flags {
  filename?: string[];
  operation?: string;
  check?: boolean;
  edit?: boolean;
  showDoc?: boolean;
  batch?: boolean;
  desiredFile?: string;
  observedFile?: string;
  statusFile?: string;
  desiredReplica?: number;
}

/** karmadactl's name for each result. */
const RESULT_NAMES: Record<Exclude<Operation, "InterpretReplica">, string> = {
  InterpretComponent: "components",
  ReviseReplica: "revised",
  Retain: "retained",
  InterpretStatus: "status",
  AggregateStatus: "aggregatedStatus",
  InterpretHealth: "healthy",
  InterpretDependency: "dependencies",
};

function parseReplicaCount(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) >= 2 ** 31) throw new InvalidArgumentError("Expected 0 to 2147483647.");
  return Number(text);
}

function printChecks(customizations: readonly InterpreterCustomization[]): void {
  for (const customization of customizations) {
    const ruleErrors = checkScripts(customization);
    const rows = SCRIPT_OPERATIONS.map((operation) => {
      const ruleError = ruleErrors.find((candidate) => candidate.operation === operation);
      if (ruleError) return [`    ${operation}:`, createErrorCell(`ERROR: ${ruleError.detail}`)];
      return [`    ${operation}:`, getScript(customization, operation) ? createSuccessCell("PASS") : "UNSET"];
    });
    const heading = [`SOURCE: ${customization.metadata.name}`, `TARGET: ${getKindKey(customization.spec.target)}`];
    process.stdout.write(
      `${["-".repeat(35), ...heading.map(sanitizeText), "RULES:", ...formatColumns(rows)].join("\n")}\n`,
    );
    if (ruleErrors.length > 0) process.exitCode = 1;
  }
}

async function readRequest(operation: Operation, flags: Flags): Promise<OperationRequest> {
  const { desiredFile, observedFile, statusFile, desiredReplica } = flags;
  const objectFile = desiredFile ?? observedFile;
  if (!objectFile || (operation === "Retain") !== Boolean(desiredFile && observedFile)) {
    const expectedFlags = operation === "Retain" ? "both --desired-file and" : "exactly one of --desired-file and";
    throw new InputError(`${operation} requires ${expectedFlags} --observed-file`);
  }
  const statusItems = statusFile ? await readStatusItems(statusFile) : [];
  return {
    operation,
    object: await readSingleObject(objectFile),
    observed: desiredFile && observedFile ? await readSingleObject(observedFile) : undefined,
    replicas: desiredReplica ?? 0,
    statusItems: statusItems.length > 0 ? statusItems : undefined,
  };
}

function listNamedResults({ operation, object }: OperationRequest, result: unknown): [name: string, value: unknown][] {
  if (operation === "InterpretReplica") {
    const { replicas, requirements = null } = result as { replicas: number; requirements?: object };
    return Object.entries({ replica: replicas, requires: requirements });
  }
  return [
    [RESULT_NAMES[operation], operation === "AggregateStatus" ? { ...object, status: result ?? undefined } : result],
  ];
}

function printResults(
  customizations: readonly InterpreterCustomization[],
  definitions: readonly CustomResourceDefinition[],
  request: OperationRequest,
): void {
  const { operation, object } = request;
  const targets = customizations.map(({ spec }) => getKindKey(spec.target));
  if (targets.length > 0 && !targets.includes(getKindKey(object))) {
    throw new InputError(`the object is a ${getKindKey(object)}, and the customizations target ${targets.join(", ")}`);
  }
  const interpreter = createInterpreter(customizations, definitions);
  const origin = interpreter.getRuleOrigin(object, operation);
  if (origin?.type !== "customization") {
    printNote(
      `no script defines ${operation}, so this is ${origin ? `the result of ${describeOrigin(origin)}` : "the default"}`,
    );
  }
  const results = listNamedResults(request, runOperation(interpreter, request));
  // The key order of a Lua table is arbitrary.
  const sortKeys = origin?.type === "customization";
  for (const [index, [name, value]] of results.entries()) {
    process.stdout.write(`---\n# [${index + 1}/${results.length}] ${name}:\n${formatYaml(value, { sortKeys })}`);
  }
}

async function runInterpret(flags: Flags): Promise<void> {
  const { filename: files = [], operation, check, edit, batch } = flags;
  if (batch) return runBatch();
  if (!operation && !check && !edit) throw new InputError("expected one of --operation, --check, --edit and --batch");
  if ([...files, flags.desiredFile, flags.observedFile, flags.statusFile].filter((file) => file === "-").length > 1) {
    throw new InputError("only one file can be - (standard input)");
  }
  if (edit) {
    if (!files[0] || files.length > 1) throw new InputError("--edit requires exactly one -f");
    return editCustomization(files[0], flags.showDoc ?? false);
  }
  if (check && files.length === 0) throw new InputError("--check requires -f");
  const documents = await readDocuments(files);
  const customizations = parseCustomizations(documents);
  const definitions = operation ? parseDefinitions(documents) : [];
  if (files.length > 0 && customizations.length + definitions.length === 0) {
    const expectedKinds = `ResourceInterpreterCustomization${operation ? " or CustomResourceDefinition" : ""}`;
    throw new InputError(`no ${expectedKinds} is in ${files.join(", ")}`);
  }
  if (operation) printResults(customizations, definitions, await readRequest(parseOperation(operation), flags));
  else printChecks(customizations);
}

export function defineCommand(command: Command): void {
  const operationFlags = ["operation", "desiredFile", "observedFile", "statusFile", "desiredReplica"];
  command
    .option("-f, --filename <path>", "customizations and CRDs: a file, a directory, or - (repeatable)", appendFlagValue)
    .option("--operation <name>", `run this operation, in any case: ${SCRIPT_OPERATIONS.join(", ")}`)
    .option("--desired-file <file>", "the template")
    .option("--observed-file <file>", "the member object; Retain takes both, and any other operation either")
    .option("--desired-replica <n>", "the replicas for ReviseReplica (default: 0)", parseReplicaCount)
    .option("--status-file <file>", "the clusters' statuses for AggregateStatus, as in a binding's aggregatedStatus")
    .addOption(new Option("--check", "load each script, and print PASS, UNSET or ERROR").conflicts(operationFlags))
    .addOption(
      new Option("--edit", "edit the scripts in $KUBE_EDITOR or $EDITOR").conflicts(["check", ...operationFlags]),
    )
    .option("--show-doc", "with --edit, describe each function")
    .addOption(
      new Option("--batch", "answer each line of JSON on standard input").conflicts([
        "filename",
        "check",
        "edit",
        ...operationFlags,
      ]),
    )
    .option("-R, --recursive", "has no effect, since a directory is always read recursively")
    .addHelpText("after", "\nExits with 1 if a script fails, and 2 for bad input. No server is contacted.")
    .action(runInterpret);
}
