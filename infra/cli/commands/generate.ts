import type { Command } from "commander";
import { uniq } from "es-toolkit";
import { isValidName } from "../../../shared/api/names.ts";
import { getClusterNameError } from "../../../shared/domain/clusters/name.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import {
  generateReleasePolicies,
  NAMESPACE_NAME,
  NAMESPACE_RULE,
} from "../../../shared/views/generate/release-policies.ts";
import { Inventory } from "../../../shared/views/inventory.ts";
import { appendFlagValue } from "../flags/repeatable.ts";
import { assignNamespaces, type ScopeFlags } from "../generate/scopes.ts";
import { addOutputFlag, serializeOutput } from "../output/format.ts";
import { terminalReporter } from "../output/terminal.ts";
import { readManifests } from "../sources/manifests.ts";

interface Flags extends ScopeFlags {
  filename: string[];
  cluster: string[];
  output?: "json" | "yaml";
}

function validateArguments(name: string, { cluster, namespace }: Flags): void {
  if (!isValidName(name)) {
    throw new InputError(`NAME "${name}": expected at most 253 lower-case letters, digits, hyphens and dots`);
  }
  if (namespace !== undefined && !NAMESPACE_NAME.test(namespace)) {
    throw new InputError(`--namespace "${namespace}": ${NAMESPACE_RULE}`);
  }
  for (const clusterName of cluster) {
    const validationError = getClusterNameError(clusterName);
    const hint = clusterName.includes(",") ? "; repeat --cluster for each cluster" : "";
    if (validationError) throw new InputError(`--cluster "${clusterName}": ${validationError}${hint}`);
  }
}

async function generatePolicies(name: string, flags: Flags): Promise<void> {
  validateArguments(name, flags);
  const { interpreter } = new Inventory().rules;
  const manifests = await readManifests(interpreter, flags.filename);
  assignNamespaces(
    manifests.map(({ value }) => value),
    flags,
  );
  const policies = generateReleasePolicies(name, manifests, uniq(flags.cluster), terminalReporter);
  if (policies.length === 0) throw new InputError(`no object in ${flags.filename.join(", ")} needs a policy`);
  process.stdout.write(
    flags.output === "json"
      ? serializeOutput({ apiVersion: "v1", kind: "List", items: policies }, "json")
      : policies.map((policy) => serializeOutput(policy, "yaml")).join("---\n"),
  );
}

export function defineCommand(command: Command): void {
  const policyCommand = command
    .command("policy")
    .description("Print the policies that select every object in the files. No server is contacted")
    .argument("<name>", "the name of the policies")
    .requiredOption(
      "-f, --filename <path>",
      "a file, a directory, or - for standard input (repeatable)",
      appendFlagValue,
    )
    .requiredOption("--cluster <name>", "a target cluster (repeatable)", appendFlagValue)
    .option("-n, --namespace <name>", "the namespace of the objects that have none (default: default)")
    .option("--namespaced <kind>", "a namespaced kind whose CRD is not in the files (repeatable)", appendFlagValue)
    .option(
      "--cluster-scoped <kind>",
      "a cluster-scoped kind whose CRD is not in the files (repeatable)",
      appendFlagValue,
    );
  addOutputFlag(policyCommand, ["yaml", "json"]).action(generatePolicies);
}
