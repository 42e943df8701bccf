import { randomUUID } from "node:crypto";
import {
  CreateSecretCommand,
  DeleteSecretCommand,
  DescribeSecretCommand,
  PutSecretValueCommand,
  RestoreSecretCommand,
  type SecretListEntry,
  type SecretsManagerClient,
  TagResourceCommand,
} from "@aws-sdk/client-secrets-manager";
import pRetry from "p-retry";
import { isSameJson } from "../../shared/json/digest.ts";
import { getSecretPrefix } from "./names.ts";
import { formatSecretVersion, type PlaneCredentials, type PlaneSecretValue } from "./plane-secrets.ts";

export const RECOVERY_WINDOW_DAYS = 30;

/** A tag, unlike the value, can be listed, and read while the secret is in its recovery window. */
const SERVER_ID_TAG = "flotilla.dev/server-id";
/** Secrets Manager may delete a version that has no label. */
const FUNCTIONS_VERSION_STAGE = "FLOTILLA_FUNCTIONS";
const FORCED_DELETION_TIMEOUT_MS = 120_000;

/** What is known of a plane's secret without its value. */
export interface SecretMetadata {
  arn: string;
  isRemoved: boolean;
  /** The result of `readServerId`. Absent on a secret that `flotilla planes` has never written. */
  serverId?: string;
}

export interface PlaneRecord {
  serverId: string;
  settings: Record<string, unknown>;
  functions: PlaneCredentials;
  relay: PlaneCredentials;
}

export function parseSecretMetadata({ ARN = "", DeletedDate, Tags }: SecretListEntry): SecretMetadata {
  return { arn: ARN, isRemoved: Boolean(DeletedDate), serverId: Tags?.find(({ Key }) => Key === SERVER_ID_TAG)?.Value };
}

/** Undefined if there is no secret `secretName`, not even in its recovery window. */
export async function readSecretMetadata(
  client: SecretsManagerClient,
  secretName: string,
): Promise<SecretMetadata | undefined> {
  const description = await client
    .send(new DescribeSecretCommand({ SecretId: secretName }))
    .catch((error) => (error.name === "ResourceNotFoundException" ? undefined : Promise.reject(error)));
  return description && parseSecretMetadata(description);
}

/** Writes the secret of one control plane. */
export class PlaneStore {
  readonly secretName: string;
  readonly #client: SecretsManagerClient;

  constructor(client: SecretsManagerClient, stage: string, planeName: string) {
    this.#client = client;
    this.secretName = getSecretPrefix(stage) + planeName;
  }

  readMetadata(): Promise<SecretMetadata | undefined> {
    return readSecretMetadata(this.#client, this.secretName);
  }

  /** The current version gets the relay's credentials, and names another version that has the functions'. */
  async saveRecord(record: PlaneRecord, { isNew }: { isNew: boolean }): Promise<{ arn: string; version: string }> {
    const { serverId, settings, functions, relay } = record;
    const functionsVersionId = isSameJson(functions, relay) ? undefined : randomUUID();
    const SecretString = JSON.stringify({ ...relay, settings, functionsVersionId } satisfies PlaneSecretValue);
    const SecretId = this.secretName;
    // A secret's first version always becomes the current one, so it must be the relay's.
    const created = isNew ? await this.#createSecret(SecretString, serverId) : undefined;
    if (functionsVersionId) {
      const version = { ClientRequestToken: functionsVersionId, VersionStages: [FUNCTIONS_VERSION_STAGE] };
      await this.#client.send(
        new PutSecretValueCommand({ SecretId, SecretString: JSON.stringify(functions), ...version }),
      );
    }
    const { ARN: arn = "", VersionId = "" } =
      created ?? (await this.#client.send(new PutSecretValueCommand({ SecretId, SecretString })));
    return { arn, version: formatSecretVersion(arn, VersionId) };
  }

  async saveServerId(serverId: string): Promise<void> {
    const Tags = [{ Key: SERVER_ID_TAG, Value: serverId }];
    await this.#client.send(new TagResourceCommand({ SecretId: this.secretName, Tags }));
  }

  async removeSecret(): Promise<void> {
    await this.#client.send(
      new DeleteSecretCommand({ SecretId: this.secretName, RecoveryWindowInDays: RECOVERY_WINDOW_DAYS }),
    );
  }

  async restoreSecret(): Promise<void> {
    await this.#client.send(new RestoreSecretCommand({ SecretId: this.secretName }));
  }

  /** Ends the recovery window, so that the name can get a new secret with another ARN. */
  async purgeSecret(): Promise<void> {
    await this.#client.send(new DeleteSecretCommand({ SecretId: this.secretName, ForceDeleteWithoutRecovery: true }));
  }

  /** A purge is asynchronous, and the name is reserved until it ends. */
  #createSecret(SecretString: string, serverId: string) {
    const request = { Name: this.secretName, SecretString, Tags: [{ Key: SERVER_ID_TAG, Value: serverId }] };
    return pRetry(() => this.#client.send(new CreateSecretCommand(request)), {
      retries: Number.POSITIVE_INFINITY,
      maxTimeout: 5000,
      maxRetryTime: FORCED_DELETION_TIMEOUT_MS,
      shouldRetry: ({ error }) => error.name === "InvalidRequestException" && /delet/i.test(error.message),
    });
  }
}
