import { json } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { defaultSettings } from "../../shared/api/settings.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { startMockServer } from "../support/mock-server.ts";
import { createFunctionHandler } from "../support/sqs.ts";

const throwStatus = (status: number) => () => Promise.reject(new ApiError("PUT /thing", status));
const exceedDeadline = (_, { kube }) => kube.request({ method: "GET", path: "/no-response" });

it.each([
  ["is forbidden", throwStatus(403), 0, []],
  ["is forbidden", throwStatus(403), 10_000, [/403/]],
  ["has conflicts", throwStatus(409), 10_000, []],
  ["has conflicts", throwStatus(409), 70_000, [/409/]],
  ["exceeds its deadline", exceedDeadline, 70_000, [/cancelled at its deadline/]],
])("a redelivered task that %s gets the expected Blocked Events (case %#)", async (_, step, ageMs, expected) => {
  const messages: string[] = [];
  const server = await startMockServer(async (request, response) => {
    if (request.url === "/no-response") return;
    if (request.method === "POST") messages.push((await json(request)).message);
    const notFound = { kind: "Status", reason: "NotFound", details: { name: request.url.split("/").at(-1) } };
    response.writeHead(request.method === "POST" ? 201 : 404).end(JSON.stringify(notFound));
  });
  onTestFinished(server.close);
  const kube = new KubeClient(new Connection({ server: server.url, credentials: () => ({}) }));
  const handler = createFunctionHandler(
    { name: "f", triggers: [], steps: { step } },
    { loadPlane: async () => ({ kube, settings: defaultSettings }), log: { warn: vi.fn(), debug: vi.fn() } },
  );
  const ref = { apiVersion: "v1", kind: "Thing", name: "a" };
  const task = { version: 1, controlPlane: "p", step: "step", ref, observedAt: Date.now() - ageMs };
  await handler([task], { receiveCount: 2, remainingMs: step === exceedDeadline ? 3100 : 60_000 });
  await vi.waitFor(() => expect(messages).toEqual(expected.map((pattern) => expect.stringMatching(pattern))), 10_000);
});
