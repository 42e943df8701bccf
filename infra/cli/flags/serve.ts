import { type Command, Option } from "commander";
import * as z from "zod";
import { catalog } from "../../../functions/catalog.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/keys.ts";
import { periodMsSchema } from "../../../shared/api/settings.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { type AddressPolicy, ALL_CIDRS, cidrListSchema } from "../../control-planes/address-ranges.ts";
import { type Component, externalIdSchema, roleArnSchema } from "../../control-planes/eks-target.ts";
import { EksTokens } from "../../control-planes/eks-tokens.ts";
import { connectKubeconfig, type KubeconfigOptions } from "../../control-planes/kubeconfig.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { type BindAddress, bindAddressSchema } from "../../entrypoints/process/endpoints.ts";
import { addKubeconfigFlags } from "./connection.ts";
import { addSettingFlags } from "./settings.ts";

export type ServeCommand = "run" | "relay";

/** The flags of both `run` and `relay`. Durations are in milliseconds. */
export interface ServeFlags extends KubeconfigOptions {
  hostKubeconfig?: string;
  config?: string;
  externalId?: string;
  roleArn?: string;
  reloadPeriod: number;
  allowLoopbackMembers?: boolean;
  allowedMemberCidrs?: string[];
  /** Only `run` has it, since the relay calls no webhook. */
  allowedInterpreterCidrs?: string[];
  only?: string;
  logLevel: string;
  metricsBindAddress?: BindAddress | false;
  healthProbeBindAddress?: BindAddress | false;
  leaderElect?: boolean;
  leaderElectKubeconfig?: string;
  leaderElectResourceNamespace: string;
  leaderElectResourceName?: string;
  leaderElectLeaseDuration: number;
  leaderElectRenewDeadline: number;
  leaderElectRetryPeriod: number;
}

export function createParsedOption(syntax: string, help: string, schema: z.ZodType): Option {
  const option = new Option(syntax, help);
  return option.argParser((text) => parseInput(schema, text, option.long ?? syntax));
}

const createDurationOption = (flag: string, help: string, defaultValue: string): Option =>
  createParsedOption(`${flag} <duration>`, help, periodMsSchema).default(
    periodMsSchema.parse(defaultValue),
    defaultValue,
  );

export function addServeFlags(command: Command): Command {
  addKubeconfigFlags(command);
  const options = [
    new Option("--host-kubeconfig <file>", "the cluster that hosts the control plane (default: the same server)"),
    new Option("--config <file>", "a list of many control planes").conflicts([
      "kubeconfig",
      "context",
      "hostKubeconfig",
      "externalId",
      "roleArn",
    ]),
    createParsedOption(
      "--external-id <id>",
      "the sts:ExternalId with which IAM roles for EKS are assumed",
      externalIdSchema,
    ),
    createParsedOption(
      "--role-arn <arn>",
      "reach a control plane on EKS with this IAM role, not with exec",
      roleArnSchema,
    ),
    createDurationOption("--reload-period", "how often the list of control planes is read again", "5s"),
    createParsedOption(
      "--allow-loopback-members [bool]",
      "let members and interpreter webhooks be on loopback (default: only with one control plane)",
      z.stringbool(),
    ),
    createParsedOption(
      "--allowed-member-cidrs <cidrs>",
      "private ranges that members and proxies may be in, comma-separated (default: all with one control plane, else none)",
      cidrListSchema,
    ),
    new Option("--only <functions>", `some of: ${catalog.map(({ name }) => name).join(", ")}`),
    new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"),
    createParsedOption("--metrics-bind-address <host:port>", "serve /metrics here", bindAddressSchema),
    createParsedOption("--health-probe-bind-address <host:port>", "serve /healthz and /readyz here", bindAddressSchema),
    createParsedOption("--leader-elect [bool]", "work only while holding a Lease", z.stringbool()),
    new Option("--leader-elect-kubeconfig <file>", "the cluster that holds the Lease (default: as --kubeconfig)"),
    new Option("--leader-elect-resource-namespace <name>", "the Lease's namespace").default(SYSTEM_NAMESPACE),
    new Option("--leader-elect-resource-name <name>", "the Lease's name (default: from the command and --only)"),
    createDurationOption(
      "--leader-elect-lease-duration",
      "how long standby replicas wait for the Lease's renewal",
      "15s",
    ),
    createDurationOption("--leader-elect-renew-deadline", "how long a leader works without renewing", "10s"),
    createDurationOption("--leader-elect-retry-period", "time between attempts", "2s"),
  ];
  for (const option of options) command.addOption(option);
  return addSettingFlags(command);
}

export const getComponent = (command: ServeCommand): Component => (command === "relay" ? "relay" : "functions");

/** Connects to the single control plane that `flags` select. */
export async function connectServedPlane(
  flags: ServeFlags,
  command: ServeCommand,
): Promise<{ kube: KubeClient; eksTokens?: EksTokens }> {
  const { externalId, roleArn } = flags;
  if (roleArn && !externalId) throw new InputError("--role-arn requires --external-id");
  const eksTokens = externalId ? new EksTokens(externalId, getComponent(command)) : undefined;
  const { kube } = await connectKubeconfig(flags, roleArn && eksTokens ? { roleArn, eksTokens } : undefined);
  return { kube, eksTokens };
}

export function getAddressPolicy(flags: ServeFlags, { isSinglePlane }: { isSinglePlane: boolean }): AddressPolicy {
  return {
    allowLoopback: flags.allowLoopbackMembers ?? isSinglePlane,
    allowedCidrs: flags.allowedMemberCidrs ?? (isSinglePlane ? ALL_CIDRS : []),
    interpreterCidrs: flags.allowedInterpreterCidrs,
    isSinglePlane,
  };
}

export function selectFunctions(only: string | undefined): readonly FunctionDefinition[] {
  if (only === undefined) return catalog;
  return [...new Set(only.split(",").map((name) => name.trim()))].map((name) => {
    const fn = catalog.find((candidate) => candidate.name === name);
    if (!fn) throw new InputError(`--only: there is no function "${name}"; --help lists them`);
    return fn;
  });
}
