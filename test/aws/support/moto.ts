import path from "node:path";
import { CloudFormationClient, CreateStackCommand } from "@aws-sdk/client-cloudformation";
import { pickBy } from "es-toolkit";
import getPort from "get-port";
import { spawnOwnedProcess } from "../../../infra/sandbox/processes/child-processes.ts";
import { pollUntil } from "../../support/polling.ts";
import type { PackagedStack } from "./packaged-stack.ts";
import { findPython } from "./tools.ts";

const LAUNCH_SCRIPT = path.join(import.meta.dirname, "launch_moto.py");
const OPERATOR_CREDENTIALS = { accessKeyId: "testing", secretAccessKey: "testing" };

/** `hopMs` delays every queue message. It models the time from an event's publication to its function's invocation. */
export async function startMoto({ hopMs = 0 } = {}) {
  const port = await getPort({ host: "127.0.0.1" });
  const endpoint = `http://127.0.0.1:${port}`;
  const moto = spawnOwnedProcess(await findPython(), [LAUNCH_SCRIPT, "--host", "127.0.0.1", "--port", String(port)], {
    env: { ...process.env, VALIDATE_LAMBDA_S3: "false", HOP_MS: String(hopMs) },
    stdio: "ignore",
  });
  await pollUntil(() => fetch(`${endpoint}/moto-api/`), { timeoutMs: 120_000 });
  return { endpoint, stop: () => moto.stop() };
}

/** Creates the packaged stack without its event source mappings: moto would run those in Docker. */
export async function createStack(endpoint: string, { template }: PackagedStack): Promise<void> {
  const Resources = pickBy(template.Resources, ({ Type }) => Type !== "AWS::Lambda::EventSourceMapping");
  await new CloudFormationClient({
    endpoint,
    region: "us-east-1",
    credentials: OPERATOR_CREDENTIALS,
    maxAttempts: 1,
  }).send(
    new CreateStackCommand({
      StackName: "flotilla-prod",
      TemplateBody: JSON.stringify({ ...template, Resources }),
      Capabilities: ["CAPABILITY_IAM"],
    }),
  );
}
