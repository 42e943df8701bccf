import { expect, it } from "vitest";
import { WebhookClient } from "../../../infra/control-planes/webhook-client.ts";
import { createWebhookSources } from "../../../shared/domain/interpreter-webhooks/webhook.ts";
import { runInScope } from "../../../shared/kube/limits/request-scope.ts";
import { computeWithCalls, createCallSession } from "../../../shared/repositories/webhook-calls.ts";
import {
  buildWebhookConfiguration,
  LOOPBACK_POLICY,
  startInterpreterWebhook,
} from "../../support/interpreter-webhook.ts";
import { buildConfigMap } from "../../support/objects.ts";

it("ends a call at `timeoutSeconds`, although the response has begun", async () => {
  using server = await startInterpreterWebhook((_request, response) => void response.write("{"));
  const { clientConfig } = server;
  const configuration = buildWebhookConfiguration("ConfigMap", ["*"], { clientConfig, timeoutSeconds: 1 });
  const [source] = createWebhookSources(configuration, new WebhookClient({}, LOOPBACK_POLICY).getOutcome);
  const result = runInScope({ calls: createCallSession() }, () =>
    computeWithCalls(() => source.runRule("InterpretHealth", { object: buildConfigMap("a") })),
  );
  await expect(result).rejects.toMatchObject({ reason: "Unavailable", detail: "no response within timeoutSeconds=1" });
});
