import { type Command, Option } from "commander";
import { computePlan, type Scenario } from "../../../shared/views/plan/compute-plan.ts";
import { appendFlagValue } from "../flags/repeatable.ts";
import { addOutputFlag, isMachineReadable, type OutputFormat, serializeOutput } from "../output/format.ts";
import { addInputFlags, type InputFlags } from "../plan/input-flags.ts";
import { loadInputs } from "../plan/inputs.ts";
import { buildPlanOutput, renderEachCluster, renderPlan } from "../plan/render.ts";

interface Flags extends InputFlags, Scenario {
  output?: OutputFormat;
}

async function runPlan(flags: Flags): Promise<void> {
  const { output } = flags;
  const result = await computePlan(await loadInputs(flags), flags, Date.now());
  const { workloads, failures } = result;

  const isWide = output === "wide";
  if (isMachineReadable(output)) process.stdout.write(serializeOutput(buildPlanOutput(result), output));
  else process.stdout.write(failures ? renderEachCluster(workloads, failures, isWide) : renderPlan(result, isWide));
  process.exitCode = result.isAllPlaced ? 0 : 1;
}

export function defineCommand(command: Command): void {
  command
    .option("--fail-cluster <name>", "as if this cluster failed (repeatable)", appendFlagValue)
    .option("--fail-region <name>", "as if every cluster in this region failed (repeatable)", appendFlagValue)
    .addOption(
      new Option("--each-cluster", "try each cluster's failure in turn").conflicts(["failCluster", "failRegion"]),
    )
    .option("-n, --namespace <name>", "only this namespace, which is also that of manifests that name none")
    .addOption(new Option("-A, --all-namespaces", "every namespace (the default)").conflicts("namespace"))
    .addHelpText("after", "\nExits with 0 if everything is placed, 1 if not, and 2 for bad input.");
  addInputFlags(addOutputFlag(command)).action(runPlan);
}
