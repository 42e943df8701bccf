import { SQSClient } from "@aws-sdk/client-sqs";
import type { Command } from "commander";
import * as z from "zod";
import { groups } from "../../../functions/groups.ts";
import { sqsOptions } from "../../aws/client-options.ts";
import { type DeadLetter, processDeadLetters } from "../../aws/dead-letters.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { addStackFlags, type StackFlags } from "../flags/aws.ts";
import { selectFunctions } from "../flags/serve.ts";
import {
  addOutputFlag,
  isMachineReadable,
  joinParagraphs,
  type OutputFormat,
  serializeOutput,
} from "../output/format.ts";
import { formatTable } from "../output/table.ts";

interface Flags extends StackFlags {
  only?: string;
  controlPlane?: string;
  limit: number;
  output?: OutputFormat;
}

const ACTION_DESCRIPTIONS = {
  list: "Show dead letters, leaving them where they are",
  redrive: "Send dead letters to their functions again",
};

const parseLimit = (text: string): number => parseInput(z.coerce.number().int().min(1).max(100_000), text, "--limit");

async function collectDeadLetters(action: keyof typeof ACTION_DESCRIPTIONS, flags: Flags): Promise<DeadLetter[]> {
  const sqs = new SQSClient({ ...sqsOptions, region: flags.region });
  const functionNames = flags.only === undefined ? undefined : selectFunctions(flags.only).map(({ name }) => name);
  const reads = groups.map(({ name: group }) => processDeadLetters(sqs, action, { ...flags, group, functionNames }));
  return (await Promise.all(reads)).flat().sort((a, b) => a.sentAt.localeCompare(b.sentAt));
}

function buildRow({
  sentAt,
  function: fn,
  kind,
  error,
  controlPlane = "",
  object = "(unreadable)",
}: DeadLetter): string[] {
  return [sentAt, fn, error ? `${kind}: ${error}` : kind, controlPlane, object];
}

function renderDeadLetters(
  letters: DeadLetter[],
  action: keyof typeof ACTION_DESCRIPTIONS,
  format: OutputFormat | undefined,
): string {
  if (isMachineReadable(format)) return serializeOutput(letters, format);
  const summary = `Dead letters ${action === "list" ? "found" : "sent again"}: ${letters.length}`;
  return joinParagraphs(formatTable(["SENT", "FUNCTION", "KIND", "CONTROL PLANE", "OBJECT"], letters.map(buildRow)), [
    summary,
  ]);
}

export function defineCommand(command: Command): void {
  for (const action of ["list", "redrive"] as const) {
    const subcommand = command
      .command(action, { isDefault: action === "list" })
      .description(ACTION_DESCRIPTIONS[action]);
    addOutputFlag(addStackFlags(subcommand), ["json", "yaml"])
      .option("--only <functions>", "only these functions, comma-separated")
      .option("--control-plane <name>", "only this control plane")
      .option("--limit <number>", "the most to read from each queue", parseLimit, 1000)
      .action(async (flags: Flags) => {
        process.stdout.write(renderDeadLetters(await collectDeadLetters(action, flags), action, flags.output));
      });
  }
}
