import { range } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { ALL_CIDRS, getWebhookAddressError } from "../../../infra/control-planes/address-ranges.ts";
import { WebhookClient } from "../../../infra/control-planes/webhook-client.ts";
import { createWebhookSources } from "../../../shared/domain/interpreter-webhooks/webhook.ts";
import { catchRuleError } from "../../../shared/domain/interpreters/operations.ts";
import { MAX_CALLS_PER_WEBHOOK } from "../../../shared/kube/limits/limits.ts";
import { runInScope } from "../../../shared/kube/limits/request-scope.ts";
import { createCallSession, mapWithCalls } from "../../../shared/repositories/webhook-calls.ts";
import {
  buildWebhookConfiguration,
  LOOPBACK_POLICY,
  startInterpreterWebhook,
} from "../../support/interpreter-webhook.ts";
import { sendRepeated } from "../../support/mock-server.ts";
import { buildNamespacedObject } from "../../support/objects.ts";

const UNLISTED = "the operator has not listed its range in --allowed-interpreter-cidrs";

/** Returns a function that runs one task, which judges the Widgets `names` and returns each result or error detail. */
function createHealthTask(fields: object, guard: object = LOOPBACK_POLICY, service?: object) {
  const client = new WebhookClient({ get: async () => service }, guard);
  const [source] = createWebhookSources(buildWebhookConfiguration("Widget", ["*"], fields), client.getOutcome);
  const interpretHealth = (name: string) => {
    const object = buildNamespacedObject("example.com/v1", "Widget", name);
    const result = catchRuleError(() => source.runRule("InterpretHealth", { object }));
    return result.detail ?? result;
  };
  return (names = ["a"], maxWaitMs?: number) =>
    runInScope({ calls: createCallSession(maxWaitMs) }, () => mapWithCalls(names, interpretHealth));
}

// A pure function: nothing here opens a socket.
it.each([
  ["10.1.2.3", ["10.1.0.0/16"], false, undefined],
  ["8.8.8.8", ["8.8.8.0/24"], false, undefined],
  ["8.8.8.8", ["10.0.0.0/8"], true, UNLISTED],
  ["10.2.0.1", ["10.1.0.0/16"], true, UNLISTED],
  ["::ffff:10.0.0.1", ["::/0"], true, UNLISTED],
  ["127.0.0.1", ["10.0.0.0/8"], true, UNLISTED],
  ["127.0.0.1", ["127.0.0.1/32"], true, undefined],
  ["127.0.0.1", ALL_CIDRS, false, "loopback addresses are not allowed"],
  ["169.254.1.1", ALL_CIDRS, true, "link-local addresses are not allowed"],
  ["fd00:ec2::1", ALL_CIDRS, true, "cloud metadata addresses are not allowed"],
])("getWebhookAddressError(%s) with %j and allowLoopback=%s", (address, interpreterCidrs, allowLoopback, expected) => {
  const policy = { allowLoopback, interpreterCidrs, allowedCidrs: ALL_CIDRS };
  expect(getWebhookAddressError(address, policy)).toBe(expected);
});

describe("WebhookClient", () => {
  it("posts the request once for equal arguments, within a task and across tasks", async () => {
    using server = await startInterpreterWebhook(({ name }) => ({ healthy: name === "a" }));
    const runTask = createHealthTask({ clientConfig: server.clientConfig });
    expect(await runTask(["a", "a"])).toEqual([true, true]);
    expect(await runTask(["a", "b"])).toEqual([true, false]);
    expect(server.requests).toMatchObject([
      { path: "/interpret", operation: "InterpretHealth", name: "a" },
      { name: "b" },
    ]);
  });

  it("sends nothing to an address that is not listed, whether it is a literal or resolved", async () => {
    using server = await startInterpreterWebhook(() => ({ healthy: true }));
    const { clientConfig } = server;
    const resolve = async () => [{ address: "127.0.0.1", family: 4 }];
    const namedConfig = { ...clientConfig, url: clientConfig.url.replace("127.0.0.1", "member.invalid") };
    const otherRange = { allowLoopback: true, interpreterCidrs: ["10.0.0.0/8"], resolve };
    const results = await Promise.all([
      createHealthTask({ clientConfig }, { allowLoopback: true, allowedCidrs: ALL_CIDRS })(),
      createHealthTask({ clientConfig }, otherRange)(),
      createHealthTask({ clientConfig: namedConfig }, otherRange)(),
    ]);
    expect(results.flat()).toEqual([
      "no address is allowed until the operator lists its range in --allowed-interpreter-cidrs",
      `clientConfig.url names 127.0.0.1, and ${UNLISTED}`,
      expect.stringContaining(`member.invalid resolves to 127.0.0.1, and ${UNLISTED}`),
    ]);
    expect(server.requests).toEqual([]);
    expect(await createHealthTask({ clientConfig: namedConfig }, { ...LOOPBACK_POLICY, resolve })()).toEqual([true]);
  });

  it.each([
    [{ spec: { clusterIP: "127.0.0.1" } }, []],
    [{ spec: { type: "ExternalName", externalName: "external.invalid" } }, ["external.invalid"]],
    [undefined, ["interpreter.default.svc"]],
  ])("reaches the Service %j, and verifies the Service's name", async (stored, expectedLookups) => {
    using server = await startInterpreterWebhook(() => ({ healthy: true }));
    const { url, caBundle } = server.clientConfig;
    const lookups: string[] = [];
    const resolve = async (hostname: string) => {
      lookups.push(hostname);
      return [{ address: "127.0.0.1", family: 4 }];
    };
    const runWithName = (name: string) => {
      const service = { namespace: "default", name, path: "/service", port: Number(new URL(url).port) };
      return createHealthTask({ clientConfig: { service, caBundle } }, { ...LOOPBACK_POLICY, resolve }, stored)();
    };
    expect(await runWithName("interpreter")).toEqual([true]);
    expect(lookups).toEqual(expectedLookups);
    expect(await runWithName("other")).toEqual([expect.stringContaining("does not match certificate")]);
    expect(server.requests).toMatchObject([{ path: "/service" }]);
  });

  it.each([
    ["a redirect", (response) => response.writeHead(307, { location: "/other" }).end(), "the HTTP status 307"],
    ["an error", (response) => response.writeHead(500).end("password"), /^the response has the HTTP status 500$/],
    ["text", (response) => response.end("password"), /the response is not JSON$/],
    ["an endless body", (response) => sendRepeated(response, " ".repeat(65_536)), "larger than 2 MiB"],
  ])("fails on %s, and calls again in the next task", async (_name, writeResponse, expectedMessage) => {
    using server = await startInterpreterWebhook((_request, response) =>
      server.requests.length > 1 ? { healthy: true } : void writeResponse(response),
    );
    const runTask = createHealthTask({ clientConfig: server.clientConfig });
    expect((await runTask())[0]).toMatch(expectedMessage);
    expect(server.requests).toHaveLength(1);
    expect(await runTask()).toEqual([true]);
  });

  it("rejects a certificate that `caBundle` has not issued", async () => {
    using server = await startInterpreterWebhook(() => ({ healthy: true }));
    const [detail] = await createHealthTask({ clientConfig: { url: server.clientConfig.url } })();
    expect(detail).toMatch("certificate");
    expect(server.requests).toEqual([]);
  });

  it("fails the waiting calls without a request once the server has dropped the first ones", async () => {
    using server = await startInterpreterWebhook((_request, response) => void response.destroy());
    const results = await createHealthTask({ clientConfig: server.clientConfig })(range(200).map(String));
    expect(results).toEqual(Array(200).fill(expect.stringContaining("cannot reach")));
    expect(server.requests).toHaveLength(MAX_CALLS_PER_WEBHOOK);
  });

  it("does not count a call that was cancelled at `maxWaitMs` as a failure", async () => {
    using server = await startInterpreterWebhook(({ name }) => name === "b" && { healthy: true });
    const runTask = createHealthTask({ clientConfig: server.clientConfig });
    await expect(runTask(["a"], 20)).rejects.toThrow("did not respond within maxWaitMs=20");
    expect(await runTask(["b"])).toEqual([true]);
  });
});
