import { type Command, InvalidArgumentError } from "commander";
import { describeRef } from "../../../shared/api/meta.ts";
import { getRolloutType } from "../../../shared/api/workload-rollout.ts";
import { buildCommandPatch, type RolloutVerb } from "../../../shared/domain/rollouts/commands.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { retryOnConflict } from "../../../shared/kube/retry.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { parseExplainTarget } from "../../../shared/views/explain/target.ts";
import { findRollout, type StartedRollout } from "../../../shared/views/rollout/find-rollout.ts";
import { followRollout } from "../../../shared/views/rollout/follow-rollout.ts";
import { readHistory } from "../../../shared/views/rollout/history.ts";
import { type RolloutReport, readAvailableReport, readStagedWorkload } from "../../../shared/views/rollout/report.ts";
import { addConnectionFlags, type ConnectionFlags, connectPlane } from "../flags/connection.ts";
import { addOutputFlag, isMachineReadable, type OutputFormat, serializeOutput } from "../output/format.ts";
import { printNote, redrawScreen, terminalReporter } from "../output/terminal.ts";
import { renderHistory, renderRollout } from "../rollout/render.ts";
import { undoRollout } from "../rollout/undo.ts";

interface Flags extends ConnectionFlags {
  namespace?: string;
  output?: OutputFormat;
  watch?: boolean;
  revision?: number;
  toRevision?: number;
}

type Action = (kube: KubeClient, readRollout: () => Promise<StartedRollout>, flags: Flags) => Promise<void>;

const VERBS: Record<RolloutVerb, [description: string, pastTense: string]> = {
  approve: ["Let the waiting stage begin", "approved"],
  abort: ["Fail the current revision now", "aborted"],
  retry: ["Start a failed revision again", "retried"],
  promote: ["Send the current revision to every cluster now", "promoted"],
};

function parseRevisionNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("expected a revision number");
  return Number(text);
}

const showStatus: Action = async (kube, readRollout, { output, watch }) => {
  const reports = watch
    ? followRollout(kube, readRollout, terminalReporter)
    : [await readAvailableReport(kube, await readRollout(), terminalReporter)];
  let previous: RolloutReport | undefined;
  for await (const report of reports) {
    const hasChanged = !isSameJson(report, previous);
    previous = report;
    if (isMachineReadable(output)) {
      if (hasChanged)
        process.stdout.write(`${watch && output === "yaml" ? "---\n" : ""}${serializeOutput(report, output)}`);
    } else if (!watch) process.stdout.write(renderRollout(report, Date.now()));
    // On a terminal the remaining times count down.
    else if (hasChanged || process.stdout.isTTY) redrawScreen(renderRollout(report, Date.now()));
  }
  if (previous?.hasFailed && previous.isCurrent !== false) process.exitCode = 1;
};

const showHistory: Action = async (kube, readRollout, { output }) => {
  const rollout = await readRollout();
  const entries = await readHistory(kube, (await readStagedWorkload(kube, rollout)).binding, rollout.status);
  process.stdout.write(
    isMachineReadable(output) ? serializeOutput(entries, output) : renderHistory(entries, Date.now()),
  );
};

function createCommandAction(verb: RolloutVerb): Action {
  return async (kube, readRollout, flags) => {
    // A conflict must not move the command to a later revision, or an approval to a later stage.
    let expectedNumber = flags.revision;
    let expectedStage: string | undefined;
    const sendCommand = async (): Promise<void> => {
      const rollout = await readRollout();
      const { resource, revision, stage } = rollout.status;
      expectedNumber ??= revision.number;
      const subject = `revision ${expectedNumber} of ${describeRef(resource)}`;
      if (expectedNumber !== revision.number)
        throw new Error(`${subject} is not the current one, which is ${revision.number}`);
      const command = buildCommandPatch(verb, rollout.status, rollout.spec);
      if ("rejection" in command) throw new Error(`${subject} ${command.rejection}`);
      expectedStage ??= stage;
      if (verb === "approve" && stage !== expectedStage)
        throw new Error(`${subject} no longer waits at the stage ${expectedStage}, but at ${stage}`);
      await kube.patch(getRolloutType(rollout.metadata.namespace), rollout, { spec: command.patch });
      const message = `${VERBS[verb][1]} ${subject}${verb === "approve" ? ` for the stage ${stage}` : ""}`;
      process.stdout.write(`${sanitizeText(message)}\n`);
      if (verb === "abort" && revision.result === "Failed")
        printNote("it had already failed, so no cluster changes; `flotilla rollout undo` restores an earlier revision");
    };
    await retryOnConflict(sendCommand, { minTimeout: 20, retries: 6 });
  };
}

export function defineCommand(command: Command): void {
  const defineSubcommand = (name: string, description: string, action: Action): Command =>
    addConnectionFlags(command.command(name).description(description))
      .argument("<workload...>", "KIND/NAME, such as deployment/web")
      .option("-n, --namespace <name>", "its namespace (default: the context's)")
      .action(async (args: string[], flags: Flags) => {
        const target = parseExplainTarget(args);
        const { kube, namespace } = await connectPlane(flags);
        await action(kube, () => findRollout(kube, target, flags.namespace || namespace), flags);
      });
  addOutputFlag(defineSubcommand("status", "Show each stage and cluster", showStatus), ["json", "yaml"]).option(
    "-w, --watch",
    "follow it; exit with 0 once it is complete, and with 1 if it fails",
  );
  for (const verb of Object.keys(VERBS) as RolloutVerb[]) {
    defineSubcommand(verb, VERBS[verb][0], createCommandAction(verb)).option(
      "--revision <n>",
      "only if this is the current revision",
      parseRevisionNumber,
    );
  }
  addOutputFlag(defineSubcommand("history", "List the revisions and their differences", showHistory), ["json", "yaml"]);
  defineSubcommand("undo", "Put an earlier revision back into the template", async (kube, readRollout, flags) =>
    undoRollout(kube, await readRollout(), flags.toRevision),
  ).option("--to-revision <n>", "the revision (default: the last other one that completed)", parseRevisionNumber);
}
