import { createHmac, hash, randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { startMockServer } from "./mock-server.ts";

export type MockSts = Awaited<ReturnType<typeof startMockSts>>;

const SESSION_LIFETIME_MS = 3_600_000;
const TOKEN_LIFETIME_MS = 15 * 60_000;

/** Signature Version 4 of a presigned GET of `url`, computed without the SDK. */
function computeSignature(url: URL, clusterName: string, secretAccessKey: string): string {
  const { "X-Amz-Signature": _signature, ...query } = Object.fromEntries(url.searchParams);
  const canonicalQuery = Object.keys(query)
    .sort()
    .map((key) => `${key}=${encodeURIComponent(query[key])}`);
  const headers = `host:${url.host}\nx-k8s-aws-id:${clusterName}\n`;
  const request = ["GET", "/", canonicalQuery.join("&"), headers, "host;x-k8s-aws-id", hash("sha256", "")];
  const scope = query["X-Amz-Credential"].split("/").slice(1);
  const stringToSign = ["AWS4-HMAC-SHA256", query["X-Amz-Date"], scope.join("/"), hash("sha256", request.join("\n"))];
  return [...scope, stringToSign.join("\n")]
    .reduce((key, data) => createHmac("sha256", key).update(data).digest(), Buffer.from(`AWS4${secretAccessKey}`))
    .toString("hex");
}

/** Serves AssumeRole on loopback, and verifies the EKS tokens that its sessions sign. */
export async function startMockSts() {
  /** By role ARN, whether the role's trust policy accepts an external ID. */
  const trustPolicies = new Map<string, (externalId: string) => boolean>();
  const requests: Record<string, string>[] = [];
  const sessions = new Map<
    string,
    { userName: string; secretAccessKey: string; sessionToken: string; expiresAt: number }
  >();
  const state = { isAvailable: true };

  const server = await startMockServer(async (request, response) => {
    const parameters = Object.fromEntries(new URLSearchParams(await text(request)));
    requests.push(parameters);
    const { RoleArn, RoleSessionName, ExternalId } = parameters;
    const sendError = (status: number, code: string) =>
      response
        .writeHead(status)
        .end(`<ErrorResponse><Error><Code>${code}</Code><Message>operator</Message></Error></ErrorResponse>`);
    if (!state.isAvailable) return sendError(400, "RegionDisabledException");
    if (!trustPolicies.get(RoleArn)?.(ExternalId)) return sendError(403, "AccessDenied");
    const accessKeyId = `ASIA${sessions.size}`;
    const session = {
      userName: `arn:aws:sts::${RoleArn.split(":")[4]}:assumed-role/${RoleArn.split("/").at(-1)}/${RoleSessionName}`,
      secretAccessKey: randomUUID(),
      sessionToken: `${randomUUID()}+/=`,
      expiresAt: Date.now() + SESSION_LIFETIME_MS,
    };
    sessions.set(accessKeyId, session);
    response.end(
      `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>${accessKeyId}</AccessKeyId>` +
        `<SecretAccessKey>${session.secretAccessKey}</SecretAccessKey><SessionToken>${session.sessionToken}</SessionToken>` +
        `<Expiration>${new Date(session.expiresAt).toISOString()}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    );
  });

  /** The user name of the session that signed `token` for `clusterName`. Undefined if the token is invalid. */
  function verifyToken(token: string, clusterName: string): string | undefined {
    const url = new URL(Buffer.from(token.replace(/^k8s-aws-v1\./, ""), "base64url").toString());
    const query = Object.fromEntries(url.searchParams);
    const session = sessions.get(query["X-Amz-Credential"].split("/")[0]);
    const signedAt = Temporal.Instant.from(query["X-Amz-Date"]).epochMilliseconds;
    const isValid =
      session?.sessionToken === query["X-Amz-Security-Token"] &&
      url.origin === "https://sts.us-east-1.amazonaws.com" &&
      query.Action === "GetCallerIdentity" &&
      Date.now() < Math.min(session.expiresAt, signedAt + TOKEN_LIFETIME_MS) &&
      query["X-Amz-Signature"] === computeSignature(url, clusterName, session.secretAccessKey);
    return isValid ? session.userName : undefined;
  }

  return { ...server, trustPolicies, requests, sessions, state, verifyToken };
}
