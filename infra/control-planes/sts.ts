import { AssumeRoleCommand, type AssumeRoleRequest, STSClient } from "@aws-sdk/client-sts";
import { SignatureV4 } from "@smithy/signature-v4";

export interface RoleSession {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken: string;
  expiration: Date;
}

/** GetCallerIdentity requires no permission, so the session gets none. */
const SESSION_POLICY = JSON.stringify({
  Version: "2012-10-17",
  Statement: [{ Effect: "Deny", Action: "*", Resource: "*" }],
});

/** Calls are rare, so no socket is kept between them. */
const createClient = (): STSClient =>
  new STSClient({
    maxAttempts: 2,
    requestHandler: { connectionTimeout: 2000, requestTimeout: 4000, throwOnRequestTimeout: true },
  });

/** Undefined if STS denies the request. */
export async function requestRoleSession(request: AssumeRoleRequest): Promise<RoleSession | undefined> {
  const client = createClient();
  try {
    const { Credentials } = await client.send(new AssumeRoleCommand({ ...request, Policy: SESSION_POLICY }));
    const { AccessKeyId, SecretAccessKey, SessionToken, Expiration } = Credentials ?? {};
    if (!AccessKeyId || !SecretAccessKey || !SessionToken || !Expiration) throw new Error("no credentials returned");
    return {
      accessKeyId: AccessKeyId,
      secretAccessKey: SecretAccessKey,
      sessionToken: SessionToken,
      expiration: Expiration,
    };
  } catch (error) {
    if ((error as Error).name === "AccessDenied") return undefined;
    throw error;
  } finally {
    client.destroy();
  }
}

/** A presigned GetCallerIdentity request, in the form that EKS accepts as a bearer token. It sends no request. */
export async function createEksToken(session: RoleSession, clusterName: string): Promise<string> {
  const { config } = createClient();
  const region = await config.region();
  const { hostname } = config.endpointProvider({ Region: region, UseFIPS: false, UseDualStack: false }).url;
  const signer = new SignatureV4({ service: "sts", region, credentials: session, sha256: config.sha256 });
  const request = {
    method: "GET",
    protocol: "https:",
    hostname,
    path: "/",
    query: { Action: "GetCallerIdentity", Version: "2011-06-15" },
    headers: { host: hostname, "x-k8s-aws-id": clusterName },
  };
  // EKS accepts the token for 15 minutes, whatever `expiresIn` is.
  const { query } = await signer.presign(request, { expiresIn: 60 });
  const url = `https://${hostname}/?${new URLSearchParams(query as Record<string, string>)}`;
  return `k8s-aws-v1.${Buffer.from(url).toString("base64url")}`;
}
