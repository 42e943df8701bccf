import { paginateListSecrets, type SecretListEntry, type SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { getSecretPrefix } from "./names.ts";

export const SECRETS_PER_PAGE = 100;

/** The secrets of `stage`, by plane name. The result can be five minutes old. It rejects unless it is complete. */
export async function listPlaneSecrets(
  client: SecretsManagerClient,
  stage: string,
  { includesRemoved = false } = {},
): Promise<Map<string, SecretListEntry>> {
  const prefix = getSecretPrefix(stage);
  const request = { Filters: [{ Key: "name" as const, Values: [prefix] }], IncludePlannedDeletion: includesRemoved };
  const secrets = new Map<string, SecretListEntry>();
  for await (const { SecretList = [] } of paginateListSecrets({ client, pageSize: SECRETS_PER_PAGE }, request)) {
    for (const secret of SecretList)
      if (secret.Name?.startsWith(prefix)) secrets.set(secret.Name.slice(prefix.length), secret);
  }
  return secrets;
}
