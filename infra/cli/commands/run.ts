import type { Command } from "commander";
import { cidrListSchema } from "../../control-planes/address-ranges.ts";
import { MemoryBus } from "../../entrypoints/process/bus/memory-bus.ts";
import { createWebhookSink } from "../../entrypoints/process/webhook.ts";
import { addServeFlags, createParsedOption, type ServeFlags } from "../flags/serve.ts";
import { servePlanes } from "../serve/serve.ts";

export function defineCommand(command: Command): void {
  addServeFlags(command)
    .addOption(
      createParsedOption(
        "--allowed-interpreter-cidrs <cidrs>",
        "ranges in which interpreter webhooks are called, comma-separated (default: none)",
        cidrListSchema,
      ),
    )
    .option("--webhook <url>", "deliver outcome events to this URL, as CloudEvents")
    .action((flags: ServeFlags & { webhook?: string }) =>
      servePlanes(flags, {
        name: "run",
        open: (host) => {
          const webhook = flags.webhook === undefined ? undefined : createWebhookSink(flags.webhook, host.log);
          const bus = new MemoryBus({ ...host, forward: webhook?.publish });
          return { publish: bus.publish, close: () => bus.close().then(() => webhook?.close()) };
        },
      }),
    );
}
