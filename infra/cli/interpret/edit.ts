import { spawnSync } from "node:child_process";
import { mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { chunk } from "es-toolkit";
import type { InterpreterCustomization } from "../../../shared/api/interpreters.ts";
import type { Operation } from "../../../shared/domain/interpreters/operations.ts";
import { setPathValue } from "../../../shared/json/tree.ts";
import { checkScripts, getScript, SCRIPT_OPERATIONS, SCRIPT_SIGNATURES } from "../../../shared/lua/script-source.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { formatYaml } from "../../../shared/yaml/write.ts";
import { readDocuments, readText } from "../../input/documents.ts";
import { formatJson } from "../output/format.ts";
import { printNote } from "../output/terminal.ts";
import { parseCustomization, parseOperation } from "./inputs.ts";

const SIGNATURE_DOCS: Record<Operation, string> = {
  Retain: "(desired, observed) returns desired, with the values to keep from the member object",
  InterpretReplica: "(template) returns the replica count, then one replica's requirements or nil",
  InterpretComponent: "(template) returns a list of {name, replicas, replicaRequirements}, or nil",
  ReviseReplica: "(template, replicas) returns the template with that replica count",
  InterpretStatus: "(observed) returns a table of the status to report",
  AggregateStatus: "(template, items) returns the template with its status; items is nil if no cluster has reported",
  InterpretHealth: "(observed) returns a boolean",
  InterpretDependency: "(template) returns a list of {apiVersion, kind, namespace, name or labelSelector}",
};

function formatScripts(customization: InterpreterCustomization, showsDocs: boolean): string {
  return SCRIPT_OPERATIONS.map((operation) => {
    const docLine = `---@doc ${SCRIPT_SIGNATURES[operation].functionName}${SIGNATURE_DOCS[operation]}\n`;
    return `---@rule: ${operation}\n${showsDocs ? docLine : ""}${getScript(customization, operation)?.trim() ?? ""}\n`;
  }).join("\n");
}

/** An empty or missing section removes its script. */
function applyScripts(customization: InterpreterCustomization, text: string): InterpreterCustomization {
  const [preamble, ...sections] = text.replace(/^---@doc .*\r?\n/gm, "").split(/^---@rule: *(\w+)/m);
  if (preamble?.trim()) throw new InputError("expected a line such as `---@rule: Retain` before the first script");
  const scripts = Map.groupBy(chunk(sections, 2), ([name = ""]) => parseOperation(name));
  return SCRIPT_OPERATIONS.reduce((edited, operation) => {
    const script = (scripts.get(operation) ?? [])
      .map(([, section]) => section)
      .join("")
      .trim();
    if (script === (getScript(customization, operation)?.trim() ?? "")) return edited;
    const fieldPath = ["spec", "customizations", SCRIPT_SIGNATURES[operation].field];
    return setPathValue(edited, fieldPath, script ? { luaScript: `${script}\n` } : undefined);
  }, customization);
}

/** Opens the scripts of the customization in `file` as one Lua file, and saves them if each of them loads. */
export async function editCustomization(file: string, showsDocs: boolean): Promise<void> {
  const documents = file === "-" ? [] : await readDocuments([file]);
  if (documents.length !== 1 || !(await stat(file)).isFile()) {
    throw new InputError(`--edit requires a file with only one ResourceInterpreterCustomization, which ${file} is not`);
  }
  const customization = parseCustomization(documents[0]?.value, file);
  const directory = await mkdtemp(path.join(tmpdir(), "flotilla-interpret-"));
  const scriptsFile = path.join(directory, "scripts.lua");
  await writeFile(scriptsFile, formatScripts(customization, showsDocs));
  const editor = process.env.KUBE_EDITOR || process.env.EDITOR || "vi";
  // The variable may include flags, as in `code --wait`.
  const { status } = spawnSync(`${editor} "${scriptsFile}"`, { shell: true, stdio: "inherit" });
  try {
    if (status !== 0) throw new Error(`the editor ${editor} exited with code ${status}`);
    const edited = applyScripts(customization, await readText(scriptsFile));
    const [ruleError] = checkScripts(edited);
    if (ruleError) throw ruleError;
    if (edited === customization) printNote("no script has changed");
    else await writeFile(file, file.endsWith(".json") ? formatJson(edited, 2) : formatYaml(edited));
  } catch (error) {
    printNote(`${file} is unchanged, and the edited scripts are in ${scriptsFile}`);
    throw error;
  }
  await rm(directory, { recursive: true });
}
