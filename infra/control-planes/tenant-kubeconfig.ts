import type { RequestOptions } from "node:https";
import * as z from "zod";
import { KubeClient } from "../../shared/kube/client.ts";
import type { Plane } from "../../shared/repositories/context.ts";
import { InputError } from "../../shared/text/input-error.ts";
import { createAgent } from "./agent.ts";
import { type EksTarget, eksTargetSchema } from "./eks-target.ts";
import type { EksTokens } from "./eks-tokens.ts";
import { createGuardedLookup, type GuardOptions, parseGuardedUrl } from "./endpoint-guard.ts";
import { FailFastConnection } from "./fail-fast-connection.ts";
import { parseInput } from "./plane-source.ts";

const buildRejectedFieldSchema = (reason: string) => z.null(`is refused: ${reason}`).optional();
const filePathSchema = buildRejectedFieldSchema("it names a local file; put its content inline");
const pemSchema = z
  .base64("expected base64")
  .transform((text) => Buffer.from(text, "base64").toString())
  .refine((text) => text.includes("-----BEGIN "), "expected PEM")
  .optional();

// Strict, so that the error also names an unknown field.
const clusterSchema = z.strictObject({
  "certificate-authority": filePathSchema,
  "proxy-url": buildRejectedFieldSchema("it would send requests to another host"),
  server: z.string(),
  "certificate-authority-data": pemSchema,
  "tls-server-name": z.string().optional(),
  "insecure-skip-tls-verify": z.boolean().optional(),
  "disable-compression": z.unknown().optional(),
  extensions: z.unknown().optional(),
});

const userSchema = z.strictObject({
  exec: buildRejectedFieldSchema(
    "it would run a command; use flotilla planes add, with --role-arn for EKS, or an inline token or client certificate",
  ),
  "auth-provider": buildRejectedFieldSchema(
    "it may run a command or read a file; use an inline token or client certificate",
  ),
  tokenFile: filePathSchema,
  "token-file": filePathSchema,
  "client-certificate": filePathSchema,
  "client-key": filePathSchema,
  token: z
    .string()
    .regex(/^[!-~]+$/, "expected printable ASCII")
    .optional(),
  "client-certificate-data": pemSchema,
  "client-key-data": pemSchema,
  eks: eksTargetSchema.optional(),
  extensions: z.unknown().optional(),
});

const kubeconfigSchema = z.object({
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema })),
  users: z.array(z.object({ name: z.string(), user: userSchema })),
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: z.string() }) })),
  "current-context": z.string().optional(),
});

/** The only values that are used from a tenant's kubeconfig. */
export interface TenantAccess {
  server: string;
  credentials: RequestOptions;
  eks?: EksTarget;
}

/** Extracts the current context's server and inline credentials. Errors never quote a credential. */
export function parseTenantAccess(kubeconfig: unknown, source: string, guard: GuardOptions): TenantAccess {
  const config = parseInput(kubeconfigSchema, kubeconfig, source);
  const findEntry = <T extends { name: string }>(entries: T[], entryType: string, entryName = ""): T => {
    const entry = entries.find(({ name }) => name === entryName);
    if (!entry) throw new InputError(`${source} has no ${entryType} named ${JSON.stringify(entryName)}`);
    return entry;
  };
  const { context } = findEntry(config.contexts, "current context", config["current-context"]);
  const { cluster } = findEntry(config.clusters, "cluster", context.cluster);
  const { user } = findEntry(config.users, "user", context.user);
  const { token, eks, "client-certificate-data": cert, "client-key-data": key } = user;
  if (!token && !eks && !(cert && key)) {
    throw new InputError(`${source}: the user needs a token, eks, or client-certificate-data and client-key-data`);
  }
  return {
    server: parseGuardedUrl(`${source}: server`, cluster.server, guard).href,
    eks,
    credentials: {
      ca: cluster["certificate-authority-data"],
      servername: cluster["tls-server-name"],
      rejectUnauthorized: !cluster["insecure-skip-tls-verify"],
      cert,
      key,
      headers: token ? { authorization: `Bearer ${token}` } : {},
    },
  };
}

/** `eksTokens` is required if `access` has `eks`. */
export function createTenantClient(access: TenantAccess, guard: GuardOptions, eksTokens?: EksTokens): KubeClient {
  const { server, credentials, eks } = access;
  const agent = createAgent({ server, tlsServerName: credentials.servername, lookup: createGuardedLookup(guard) });
  const readCredentials =
    eks && eksTokens
      ? async () => ({ ...credentials, headers: { authorization: `Bearer ${await eksTokens.readToken(eks)}` } })
      : () => credentials;
  return new KubeClient(
    new FailFastConnection({ server, credentials: readCredentials, agent }, () => eks && eksTokens?.invalidate(eks)),
  );
}

/** Whether the plane or its host has answered a tenant client with a 401 since `time`, in epoch ms. */
export function isUnauthorizedSince({ kube, host }: Pick<Plane, "kube" | "host">, time: number): boolean {
  return [kube, host].some(
    ({ connection }) => connection instanceof FailFastConnection && connection.unauthorizedAt > time,
  );
}
