import { clamp, upperFirst } from "es-toolkit";
import * as z from "zod";
import { groups } from "../../../../functions/groups.ts";
import { stageSchema } from "../../../aws/names.ts";
import { cidrListSchema } from "../../../control-planes/address-ranges.ts";

/** Each shard's task definition holds the bootstrap script, and a template is limited to 1 MB. */
const MAX_PLANE_CAPACITY = 15_000;
const MAX_DEFAULT_CONCURRENCY = 40;

/**
 * An omitted one keeps its deployed value. Resetting it would disconnect planes or unsubscribe the alarms, in a
 * deployment that succeeds.
 */
const PERSISTENT_PARAMETERS = [
  "alarmEmail",
  "allowedMemberCidrs",
  "allowedInterpreterCidrs",
  "subnetIds",
  "securityGroupIds",
  "relayPrincipalArn",
] as const;
/** Clears a persistent parameter, since osls rejects an empty `--param`. */
const CLEARING_VALUE = "none";

const buildIntegerSchema = (min: number, max: number) => z.coerce.number().int().min(min).max(max);
/** The empty default of a parameter whose value `resolveOptions` derives. */
const unsetSchema = z.literal("").transform(() => undefined);
const idListSchema = z.string().transform((text) => text.split(",").filter(Boolean));

/** The stage, and `custom.flotilla` in serverless.yml, which defines the defaults. */
export const stackOptionsSchema = z
  .strictObject({
    stage: stageSchema,
    maxConcurrency: z.union([unsetSchema, buildIntegerSchema(2, 1000)], "expected 2 to 1000"),
    timeoutSeconds: buildIntegerSchema(30, 900),
    logLevel: z.enum(["debug", "info", "warn", "error"]),
    alarmEmail: z.union([z.literal(""), z.email()]),
    alarmQueueAgeSeconds: buildIntegerSchema(60, 86_400),
    alarmMessagesPerMinute: buildIntegerSchema(1, 1e9),
    allowedMemberCidrs: cidrListSchema,
    allowedInterpreterCidrs: cidrListSchema,
    subnetIds: idListSchema,
    securityGroupIds: idListSchema,
    relayPrincipalArn: z.string().regex(/^(arn:.+)?$/, "expected an ARN"),
    relay: z.union([unsetSchema, z.enum(["fargate", "external"])], "expected fargate or external"),
    relayImage: z.string().regex(/^\w[\w./:@-]*$/, "expected an image reference"),
    planeCapacity: z.union(
      [unsetSchema, buildIntegerSchema(1, MAX_PLANE_CAPACITY)],
      `expected 1 to ${MAX_PLANE_CAPACITY}`,
    ),
  })
  .refine(
    ({ subnetIds, securityGroupIds }) => (subnetIds.length === 0) === (securityGroupIds.length === 0),
    "set subnetIds and securityGroupIds together",
  );

/** What a deployment reads from the account. */
export interface AccountState {
  /** Lambda's unreserved concurrency. */
  concurrencyLimit: number;
  /** The number of the stage's secrets. */
  planeCount: number;
  /** The outputs of the deployed stack, if there is one. */
  outputs: Record<string, string | undefined>;
}

/** What `npm run package` assumes. */
export const NEW_ACCOUNT: AccountState = { concurrencyLimit: 10, planeCount: 0, outputs: {} };

export type StackOptions = ReturnType<typeof resolveOptions>;

/** The stack outputs from which the next deployment reads `PERSISTENT_PARAMETERS`. */
export function buildPersistentOutputs(options: StackOptions): object {
  const outputs = PERSISTENT_PARAMETERS.map((name) => [upperFirst(name), { Value: String(options[name]) }] as const);
  return Object.fromEntries(outputs.filter(([, { Value }]) => Value));
}

function mergePersistentParameters(input: Record<string, unknown>, outputs: AccountState["outputs"]): object {
  const entries = PERSISTENT_PARAMETERS.map((name) => [
    name,
    input[name] === CLEARING_VALUE ? "" : input[name] || (outputs[upperFirst(name)] ?? ""),
  ]);
  return { ...input, ...Object.fromEntries(entries) };
}

/** Validates the parameters, and derives the unset ones from `account`. */
export function resolveOptions(
  input: Record<string, unknown>,
  { concurrencyLimit, planeCount, outputs }: AccountState,
) {
  const { data: options, error } = stackOptionsSchema.safeParse(mergePersistentParameters(input, outputs));
  if (!options) throw new Error(`invalid deployment parameters: ${z.prettifyError(error)}`);
  // A stack of release 0.1.0 has a relay role, but no `Relay` output: its owner hosts the relay.
  const isLegacyStack = outputs.RelayRoleArn !== undefined && outputs.Relay === undefined;
  if (isLegacyStack && options.subnetIds.length > 0 && !input.allowedMemberCidrs) {
    throw new Error(
      "an upgrade with subnetIds requires allowedMemberCidrs, because the Lambdas now reject other private addresses; " +
        `pass ${CLEARING_VALUE} if every API server is public`,
    );
  }
  const isDeployedExternal = outputs.RelayRoleArn !== undefined && outputs.Relay !== "fargate";
  const relay = options.relay ?? (isDeployedExternal ? "external" : "fargate");
  // Only its owner can add shards to an external relay.
  const requiredCapacity = relay === "fargate" ? Math.min(planeCount, MAX_PLANE_CAPACITY) : 0;
  return {
    ...options,
    relay,
    planeCapacity: options.planeCapacity ?? Math.max(Number(outputs.PlaneCapacity ?? 1), requiredCapacity),
    maxConcurrency:
      options.maxConcurrency ?? clamp(Math.floor(concurrencyLimit / groups.length), 2, MAX_DEFAULT_CONCURRENCY),
  };
}
