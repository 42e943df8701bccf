import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { dump } from "js-yaml";
import type { ApiServer, Servers } from "../../infra/sandbox/servers.ts";
import { startMockServer } from "./mock-server.ts";
import type { MockSts } from "./mock-sts.ts";

const MAX_TOKEN_SECONDS = 24 * 3600;

/** In the form that `aws eks update-kubeconfig` writes. */
function formatEksKubeconfig(clusterName: string, server: string, ca: string): string {
  const name = `arn:aws:eks:us-east-1:111122223333:cluster/${clusterName}`;
  const args = ["--region", "us-east-1", "eks", "get-token", "--cluster-name", clusterName, "--output", "json"];
  return dump({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(ca) } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
    preferences: {},
    users: [{ name, user: { exec: { apiVersion: "client.authentication.k8s.io/v1beta1", command: "aws", args } } }],
  });
}

/**
 * A proxy that makes `apiServer` behave as the EKS cluster of its name: it verifies IAM tokens and impersonates their
 * sessions, and limits requested tokens to 24 hours. `kubeconfig` works only in `adminEnv`, whose PATH has an `aws`.
 */
export async function startMockEks(servers: Servers, apiServer: ApiServer, sts: MockSts) {
  const { name, ca } = apiServer;
  const agent = new https.Agent({ keepAlive: true, ca });
  const userNames = new Set<string>();
  const keyPair = { cert: Buffer.from(ca), key: readFileSync(servers.getFilePath(`${name}.certs/apiserver.key`)) };
  const proxy = await startMockServer(async (request, response) => {
    const { "content-length": _length, ...headers } = request.headers;
    const token = headers.authorization?.replace("Bearer ", "");
    if (token?.startsWith("k8s-aws-v1.")) {
      const userName = sts.verifyToken(token, name);
      if (!userName) return void response.writeHead(401).end();
      userNames.add(userName);
      Object.assign(headers, { authorization: `Bearer ${apiServer.token}`, "impersonate-user": userName });
    }
    const body = String(await buffer(request).catch(() => "")).replace(
      /"expirationSeconds":\d+/,
      `"expirationSeconds":${MAX_TOKEN_SECONDS}`,
    );
    headers["content-length"] = Buffer.byteLength(body);
    const upstream = https.request(
      apiServer.server + request.url,
      { method: request.method, headers, agent },
      (reply) => {
        response.writeHead(reply.statusCode, reply.headers).flushHeaders();
        reply.pipe(response);
      },
    );
    response.on("close", () => response.writableFinished || upstream.destroy());
    upstream.on("error", () => response.destroy()).end(body);
  }, keyPair);

  const binaryDirectory = servers.getFilePath(`${name}.bin`);
  mkdirSync(binaryDirectory);
  const credential = JSON.stringify({ kind: "ExecCredential", status: { token: apiServer.token } });
  writeFileSync(path.join(binaryDirectory, "aws"), `#!/bin/sh\necho '${credential}'\n`, { mode: 0o755 });
  const kubeconfig = servers.getFilePath(`${name}.eks.kubeconfig`);
  writeFileSync(kubeconfig, formatEksKubeconfig(name, proxy.url, ca));
  const close = (): void => {
    proxy.close();
    agent.destroy();
  };
  return { kubeconfig, adminEnv: { PATH: binaryDirectory + path.delimiter + process.env.PATH }, userNames, close };
}
