import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { type Secret, secrets } from "../../shared/api/builtin.ts";
import type { KubeObject, ObjectName } from "../../shared/api/meta.ts";
import { serviceAccounts } from "../../shared/api/rbac.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { buildObjectPath } from "../../shared/kube/paths.ts";
import { requestDocument } from "../../shared/kube/validation.ts";
import { createIfAbsent, deleteIfPresent } from "./objects.ts";

export interface IssuedToken {
  token: string;
  /** Absent if it never expires. */
  expiresAt?: string;
}

const TOKEN_CONTROLLER_TIMEOUT_MS = 3000;
const TOKEN_POLL_INTERVAL_MS = 100;
const TEN_YEARS_SECONDS = 10 * 365 * 24 * 3600;

/** Returns a non-expiring token, or undefined if no token controller populates the Secret with `secretMetadata`. */
export async function issuePermanentToken(
  kube: KubeClient,
  account: ObjectName,
  secretMetadata: KubeObject["metadata"] = account,
): Promise<IssuedToken | undefined> {
  const annotations = { "kubernetes.io/service-account.name": account.name };
  await createIfAbsent(
    kube,
    secrets,
    { ...secretMetadata, annotations },
    { type: "kubernetes.io/service-account-token" },
  );
  for (let elapsedMs = 0; elapsedMs < TOKEN_CONTROLLER_TIMEOUT_MS; elapsedMs += TOKEN_POLL_INTERVAL_MS) {
    const encodedToken = (await kube.get(secrets, secretMetadata))?.data?.token;
    if (encodedToken) return { token: Buffer.from(encodedToken, "base64").toString() };
    await sleep(TOKEN_POLL_INTERVAL_MS);
  }
  await deleteIfPresent(kube, secrets, secretMetadata);
  return undefined;
}

const tokenRequestSchema = z.object({ status: z.object({ token: z.string(), expirationTimestamp: z.string() }) });

/** The server may grant a shorter lifetime than `expirationSeconds`. Deleting `boundSecret` revokes the token. */
export async function requestToken(kube: KubeClient, account: ObjectName, boundSecret?: Secret): Promise<IssuedToken> {
  const boundObjectRef = boundSecret && {
    apiVersion: secrets.apiVersion,
    kind: secrets.kind,
    name: boundSecret.metadata.name,
    uid: boundSecret.metadata.uid,
  };
  const { status } = await requestDocument(kube.connection, tokenRequestSchema, {
    method: "POST",
    path: `${buildObjectPath(serviceAccounts, account)}/token`,
    body: {
      apiVersion: "authentication.k8s.io/v1",
      kind: "TokenRequest",
      spec: { expirationSeconds: TEN_YEARS_SECONDS, boundObjectRef },
    },
  });
  return { token: status.token, expiresAt: status.expirationTimestamp };
}

/** A token that never expires if the server runs a token controller, and otherwise the longest that it grants. */
export async function issueToken(kube: KubeClient, account: ObjectName): Promise<IssuedToken> {
  return (await issuePermanentToken(kube, account)) ?? requestToken(kube, account);
}
