/**
 * The start command of the relay's container: `node --eval BOOTSTRAP -- BUNDLE_URL ARGS...`. It downloads the bundle
 * from S3 with the task's role, verifies its digest, and runs it from memory, so the file system can be read-only.
 */
import { hash } from "node:crypto";
import { registerHooks } from "node:module";
import { Hash } from "@smithy/core/serde";
import { fromContainerMetadata } from "@smithy/credential-provider-imds";
import { SignatureV4 } from "@smithy/signature-v4";

const MODULE_URL = "file:///flotilla.mjs";
const DOWNLOAD_TIMEOUT_MS = 60_000;

async function downloadBundle(url: URL): Promise<Buffer> {
  const signer = new SignatureV4({
    service: "s3",
    region: String(process.env.AWS_REGION),
    credentials: fromContainerMetadata({ timeout: 5000, maxRetries: 3 }),
    sha256: Hash.bind(null, "sha256"),
  });
  const { protocol, hostname, host, pathname: path } = url;
  const { headers } = await signer.sign({ method: "GET", protocol, hostname, path, headers: { host } });
  const response = await fetch(url, { headers, redirect: "error", signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`GET ${url} failed with status ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

async function runBundle(): Promise<void> {
  const source = await downloadBundle(new URL(String(process.argv[1])));
  const [digest, expectedDigest] = [hash("sha256", source), process.env.FLOTILLA_BUNDLE_SHA256];
  if (digest !== expectedDigest) throw new Error(`the bundle's SHA-256 is ${digest}, expected ${expectedDigest}`);
  const hooks = registerHooks({
    resolve: (url, context, resolveNext) =>
      url === MODULE_URL ? { url, shortCircuit: true } : resolveNext(url, context),
    load: (url, context, loadNext) =>
      url === MODULE_URL ? { format: "module", source, shortCircuit: true } : loadNext(url, context),
  });
  await import(MODULE_URL).finally(() => hooks.deregister());
}

// For an uncaught error, Node.js would also log the source line, which is this whole minified script.
await runBundle().catch((error: Error) => {
  console.error("flotilla: cannot start the relay:", error.message, error.cause ?? "");
  process.exit(1);
});
