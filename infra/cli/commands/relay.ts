import { CloudWatchClient } from "@aws-sdk/client-cloudwatch";
import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { type Command, Option } from "commander";
import * as z from "zod";
import { InputError } from "../../../shared/text/input-error.ts";
import { ChangeBatcher } from "../../aws/change-batcher.ts";
import { clientOptions } from "../../aws/client-options.ts";
import { getBusName } from "../../aws/names.ts";
import { assertBusExists, createPublisher } from "../../aws/publisher.ts";
import { sendRelayMetrics } from "../../aws/relay-metrics.ts";
import { createSecretsSource } from "../../aws/secrets-source.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { isInShard, type Shard } from "../../control-planes/shards.ts";
import { addStackFlags, type StackFlags } from "../flags/aws.ts";
import { addServeFlags, getAddressPolicy, type ServeFlags } from "../flags/serve.ts";
import { servePlanes } from "../serve/serve.ts";

interface RelayFlags extends ServeFlags, StackFlags, Shard {
  maxEventsPerSecond: number;
}

/** About 30 s of retries. The relay then logs the failure and restarts its list-watch loop. */
const PUBLISH_ATTEMPTS = 10;

const parseRate = (text: string): number => parseInput(z.coerce.number().min(1), text, "--max-events-per-second");

function createShardOption(flag: string, help: string, minValue: number): Option {
  return new Option(`${flag} <number>`, help)
    .argParser((text) => parseInput(z.coerce.number().int().min(minValue).max(1000), text, flag))
    .default(minValue)
    .conflicts(["kubeconfig", "context"]);
}

export function defineCommand(command: Command): void {
  addStackFlags(command)
    .option("--max-events-per-second <number>", "for each control plane", parseRate, 500)
    .addOption(createShardOption("--shard-count", "how many relays divide the control planes between them", 1))
    .addOption(createShardOption("--shard-index", "this relay's shard, from 0", 0));
  addServeFlags(command)
    .addHelpText("after", "\nControl planes come from Secrets Manager, unless --config or --kubeconfig names them.")
    .action(async (flags: RelayFlags) => {
      const { shardIndex, shardCount } = flags;
      if (shardIndex >= shardCount)
        throw new InputError(`--shard-index (${shardIndex}) must be less than --shard-count (${shardCount})`);
      const isPlaneSelected = (name: string): boolean => isInShard(name, flags);
      const awsOptions = { ...clientOptions, region: flags.region };
      const client = new EventBridgeClient(awsOptions);
      const busName = getBusName(flags.stage);
      const addressPolicy = getAddressPolicy(flags, { isSinglePlane: false });
      const cloudWatch = new CloudWatchClient(awsOptions);
      await servePlanes(flags, {
        name: "relay",
        // Only replicas of the same shard can replace each other.
        leaseNameSuffix: shardIndex > 0 ? `-shard-${shardIndex}` : "",
        createDefaultSource: (log) =>
          createSecretsSource({ ...flags, guard: addressPolicy, log, isSelected: isPlaneSelected }),
        isPlaneSelected,
        reportHealth: (unservedPlaneCount) => sendRelayMetrics(cloudWatch, flags, unservedPlaneCount),
        open: async ({ log }) => {
          await assertBusExists(client, busName);
          const eventsPerSecond = flags.maxEventsPerSecond;
          const batcher = new ChangeBatcher(
            createPublisher({ client, bus: busName, log, maxAttempts: PUBLISH_ATTEMPTS, eventsPerSecond }),
          );
          return { publish: batcher.publish, close: () => batcher.close().finally(() => client.destroy()) };
        },
      });
    });
}
