import { mkdtempDisposableSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { once } from "es-toolkit";
import { createCertificateChain } from "./certificates.ts";
import { startMockServer } from "./mock-server.ts";

export const LOOPBACK_POLICY = { allowLoopback: true, interpreterCidrs: ["127.0.0.1/32"] };

const getCertificates = once(() => {
  using directory = mkdtempDisposableSync(path.join(tmpdir(), "flotilla-webhook-"));
  return createCertificateChain(directory.path);
});

export const buildPatchFields = (operations: unknown) => ({
  patchType: "JSONPatch",
  patch: Buffer.from(JSON.stringify(operations)).toString("base64"),
});

export const buildWebhookResponse = (uid: string, fields: object) => ({
  apiVersion: "config.karmada.io/v1alpha1",
  kind: "ResourceInterpreterContext",
  response: { uid, successful: true, ...fields },
});

/** The configuration `rules`, whose one webhook has `operations` for all kinds named `kind`. */
export function buildWebhookConfiguration(kind: string, operations: string[], fields = {}) {
  const webhook = {
    name: "hook.example.com",
    rules: [{ operations, apiGroups: ["*"], apiVersions: ["*"], kinds: [kind] }],
    clientConfig: { url: "https://interpreter.invalid" },
    interpreterContextVersions: ["v1alpha1"],
    ...fields,
  };
  return {
    apiVersion: "config.karmada.io/v1alpha1",
    kind: "ResourceInterpreterWebhookConfiguration",
    metadata: { name: "rules" },
    webhooks: [webhook],
  };
}

/** An HTTPS server on loopback. `respond` returns the fields of `response`, or undefined if it writes its own. */
export async function startInterpreterWebhook(respond: (request, response: ServerResponse) => unknown) {
  const { root, intermediate, server: keyPair } = getCertificates();
  const requests = [];
  const server = await startMockServer(
    async (incoming, response) => {
      const { request } = await json(incoming);
      requests.push({ ...request, path: incoming.url });
      const fields = await respond(request, response);
      if (fields) response.end(JSON.stringify(buildWebhookResponse(request.uid, fields)));
    },
    { key: keyPair.key, cert: Buffer.concat([keyPair.cert, intermediate.cert]) },
  );
  const clientConfig = { url: `${server.url}/interpret`, caBundle: root.cert.toString("base64") };
  return { requests, clientConfig, [Symbol.dispose]: () => server.close() };
}
