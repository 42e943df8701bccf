import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SSMClient } from "@aws-sdk/client-ssm";
import { clamp } from "es-toolkit";
import { computeDigest } from "../../shared/json/digest.ts";
import { mapConcurrently } from "../../shared/kube/concurrency.ts";
import { getErrorMessage } from "../../shared/kube/transport/errors.ts";
import type { Logger } from "../../shared/repositories/context.ts";
import { InputError } from "../../shared/text/input-error.ts";
import type { GuardOptions } from "../control-planes/endpoint-guard.ts";
import type { PlaneEntry, PlaneSource } from "../control-planes/plane-source.ts";
import { isUnauthorizedSince } from "../control-planes/tenant-kubeconfig.ts";
import { clientOptions } from "./client-options.ts";
import { listPlaneSecrets, SECRETS_PER_PAGE } from "./list-secrets.ts";
import { getChangedPlaneName, PlaneChanges } from "./plane-changes.ts";
import { PlaneSecrets } from "./plane-secrets.ts";

export interface SecretsSourceOptions {
  stage: string;
  region?: string;
  guard: GuardOptions;
  log: Pick<Logger, "warn">;
  /** The secret of a plane that it rejects is never read. By default every plane is selected. */
  isSelected?(name: string): boolean;
}

/** Each page of ListSecrets is billed, so there are this many reloads between two lists, for each page. */
const RELOADS_PER_PAGE = 12;
/** The longest interval between two lists, and between two reads of a failing plane's secret, in reloads. */
const MAX_INTERVAL_RELOADS = 120;
const READ_CONCURRENCY = 8;

interface SecretState {
  /** Undefined if the secret does not exist. */
  entry: PlaneEntry | Error | undefined;
  /** In epoch ms. */
  readAt: number;
  /** The number of consecutive reads that repeated an earlier one, for the backoff. */
  retryCount: number;
  nextRetryReload: number;
}

/** A failed read may succeed later, and credentials that got a 401 may have been rotated. */
function shouldRetry({ entry, readAt }: SecretState): boolean {
  if (entry instanceof Error) return !(entry instanceof InputError);
  return entry !== undefined && isUnauthorizedSince(entry, readAt);
}

/** The keys that only one of the maps has, or whose values differ. */
const findChangedKeys = (first: Map<string, string>, second: Map<string, string>): string[] =>
  [...first.keys(), ...second.keys()].filter((key) => first.get(key) !== second.get(key));

/**
 * The relay's control planes. A list, a recorded change and a 401 each only select a secret to read. That read alone
 * adds, changes or removes a plane, so a lagging list undoes nothing.
 */
class SecretsSource {
  readonly #options: SecretsSourceOptions;
  readonly #client: SecretsManagerClient;
  readonly #secrets: PlaneSecrets;
  readonly #changes: PlaneChanges;
  readonly #states = new Map<string, SecretState>();
  #listedVersions = new Map<string, string>();
  #knownChanges = new Set<string>();
  #reloadCount = 0;
  #nextListReload = 0;
  #lastWarnings = new Map<string, string>();

  constructor(options: SecretsSourceOptions) {
    const { stage, region, guard } = options;
    this.#options = options;
    this.#client = new SecretsManagerClient({ ...clientOptions, region });
    this.#secrets = new PlaneSecrets(this.#client, stage, guard, "relay");
    this.#changes = new PlaneChanges(new SSMClient({ ...clientOptions, region, maxAttempts: 1 }), stage);
  }

  async reload(): Promise<Map<string, PlaneEntry | Error>> {
    this.#reloadCount++;
    const listedNames = this.#reloadCount >= this.#nextListReload ? await this.#listChangedSecrets() : [];
    const recordedNames = await this.#listRecordedChanges();
    const retryNames = [...this.#states]
      .filter(([, state]) => this.#reloadCount >= state.nextRetryReload && shouldRetry(state))
      .map(([name]) => name);
    const { isSelected = () => true } = this.#options;
    const names = [...new Set([...listedNames, ...recordedNames, ...retryNames])].filter((name) => isSelected(name));
    await mapConcurrently(names, READ_CONCURRENCY, (name) => this.#readSecret(name));
    return new Map(this.#states.entries().flatMap(([name, { entry }]) => (entry ? [[name, entry] as const] : [])));
  }

  /** Only the first list rejects. Later, recorded changes and retries continue while lists fail. */
  async #listChangedSecrets(): Promise<string[]> {
    const isFirstList = this.#nextListReload === 0;
    const secrets = await listPlaneSecrets(this.#client, this.#options.stage).catch((error) =>
      isFirstList ? Promise.reject(error) : this.#warnOnce("cannot list the control planes' secrets", error),
    );
    const pageCount = Math.ceil((secrets?.size ?? 0) / SECRETS_PER_PAGE);
    this.#nextListReload =
      this.#reloadCount + clamp(pageCount * RELOADS_PER_PAGE, RELOADS_PER_PAGE, MAX_INTERVAL_RELOADS);
    if (!secrets) return [];
    const versions = new Map<string, string>();
    for (const [name, { ARN, SecretVersionsToStages, LastChangedDate }] of secrets)
      versions.set(name, computeDigest([ARN, SecretVersionsToStages, LastChangedDate]));
    const changedNames = findChangedKeys(versions, this.#listedVersions);
    this.#listedVersions = versions;
    // A secret can be created and deleted, or deleted and restored, between two lists.
    const mismatchedNames = [...this.#states]
      .filter(([name, { entry }]) => versions.has(name) !== (entry !== undefined))
      .map(([name]) => name);
    return [...changedNames, ...mismatchedNames];
  }

  async #listRecordedChanges(): Promise<string[]> {
    const changes = await this.#changes
      .listChanges()
      .catch((error) => this.#warnOnce("cannot read the changed planes, so only a list finds them", error));
    if (!changes) return [];
    const newChanges = changes.filter((change) => !this.#knownChanges.has(change));
    this.#knownChanges = new Set(changes);
    return newChanges.map(getChangedPlaneName);
  }

  async #readSecret(name: string): Promise<void> {
    const previous = this.#states.get(name);
    const readAt = Date.now();
    const entry = await this.#secrets
      .readSecret(name)
      .then((secret) => secret && this.#secrets.createEntry(secret))
      .catch((error: Error) => error);
    if (!entry && !this.#listedVersions.has(name)) return void this.#states.delete(name);
    const getRevision = (value: SecretState["entry"]) => (value instanceof Error ? undefined : value?.revision);
    const isRepeated =
      previous &&
      shouldRetry(previous) &&
      (entry instanceof Error || getRevision(entry) === getRevision(previous.entry));
    const retryCount = isRepeated ? previous.retryCount + 1 : 0;
    const nextRetryReload = this.#reloadCount + Math.min(2 ** retryCount, MAX_INTERVAL_RELOADS);
    this.#states.set(name, { entry, readAt, retryCount, nextRetryReload });
  }

  #warnOnce(message: string, error: unknown): undefined {
    const errorMessage = getErrorMessage(error);
    if (errorMessage !== this.#lastWarnings.get(message)) this.#options.log.warn(message, { error: errorMessage });
    this.#lastWarnings.set(message, errorMessage);
  }
}

export function createSecretsSource(options: SecretsSourceOptions): PlaneSource {
  const source = new SecretsSource(options);
  return () => source.reload();
}
