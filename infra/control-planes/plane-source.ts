import { LRUCache } from "lru-cache";
import * as z from "zod";
import { formatFieldPath } from "../../shared/api/resource-type.ts";
import type { Settings } from "../../shared/api/settings.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { InputError } from "../../shared/text/input-error.ts";
import type { EksTokens } from "./eks-tokens.ts";

export const MAX_PLANES = 1000;

/** The name is used in a secret name, a message group ID and a metric label. */
export const planeNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,62}$/, "expected 1 to 63 letters, digits, dots, dashes or underscores");

/** One control plane's configuration, from flags, the config file or a secret. */
export interface PlaneEntry {
  name: string;
  /** Changes when the credentials or the settings do. */
  revision: string;
  secretVersion?: string;
  settings: Settings;
  kube: KubeClient;
  host: KubeClient;
  /** The default namespace of its kubeconfig context. */
  namespace?: string;
  /** Private ranges that the config file allows for this plane. A tenant's secret never sets them. */
  allowedMemberCidrs?: readonly string[];
  /** As `allowedMemberCidrs`, for its interpreter webhooks. */
  allowedInterpreterCidrs?: readonly string[];
  /** Absent if the plane has no external ID, and so may use no IAM role. */
  eksTokens?: EksTokens;
}

/** Returns every plane to serve, by name. The value is an `Error` if the plane's entry is currently unusable. */
export type PlaneSource = () => Promise<Map<string, PlaneEntry | Error>>;

/** Planes with the same host credentials share one client, and therefore one node watch. */
export class SharedClients {
  readonly #clients = new LRUCache<string, KubeClient, () => KubeClient>({
    max: 4 * MAX_PLANES,
    memoMethod: (_key, _stale, { context: createClient }) => createClient(),
  });

  get(credentialsDigest: string, createClient: () => KubeClient): KubeClient {
    return this.#clients.memo(credentialsDigest, { context: createClient });
  }
}

/** Parses `value`, or throws a one-line `InputError` that names `source` and the first invalid field. */
export function parseInput<T>(schema: z.ZodType<T>, value: unknown, source: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path = [], message } = result.error.issues[0] ?? {};
  throw new InputError([source, formatFieldPath(path), message].filter(Boolean).join(": "));
}
