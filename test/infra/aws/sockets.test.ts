import type { Socket } from "node:net";
import { EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import { range } from "es-toolkit";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { clientOptions } from "../../../infra/aws/client-options.ts";
import { createAgent } from "../../../infra/control-planes/agent.ts";
import { Connection } from "../../../shared/kube/transport/connection.ts";
import { startMockServer } from "../../support/mock-server.ts";

afterEach(() => void vi.useRealTimers());

function createAwsRequester(endpoint: string) {
  const credentials = { accessKeyId: "test", secretAccessKey: "test" };
  const client = new EventBridgeClient({
    ...clientOptions,
    endpoint,
    region: "us-east-1",
    credentials,
    maxAttempts: 1,
  });
  onTestFinished(() => client.destroy());
  return () => client.send(new PutEventsCommand({ Entries: [] }));
}

function createKubeRequester(server: string) {
  const connection = new Connection({ server, credentials: () => ({}), agent: createAgent({ server }) });
  onTestFinished(() => connection.close());
  return () => connection.readText({ method: "GET", path: "/" });
}

it.each([
  ["an AWS client", createAwsRequester],
  ["a Kubernetes client", createKubeRequester],
])("%s reuses its socket, but not after a freeze in which the connection was dropped", async (_, createRequester) => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const sockets = new Set<Socket>();
  let droppedSockets: Socket[] = [];
  const server = await startMockServer(({ socket }, response) => {
    sockets.add(socket);
    if (!droppedSockets.includes(socket)) response.end("{}");
  });
  onTestFinished(server.close);
  const sendRequest = createRequester(server.url);
  await sendRequest();
  vi.setSystemTime(Date.now() + 1000);
  await sendRequest();
  expect(sockets.size).toBe(1);
  // As in a frozen instance, the clock advances and no timer runs.
  droppedSockets = [...sockets];
  vi.setSystemTime(Date.now() + 400_000);
  await sendRequest();
  expect(sockets.size).toBe(2);
});

it("an AWS client has more than 50 calls in flight", async () => {
  const responses = [];
  const server = await startMockServer((_, response) => {
    if (responses.push(response) === 60) for (const pending of responses) pending.end("{}");
  });
  onTestFinished(server.close);
  const sendRequest = createAwsRequester(server.url);
  expect(await Promise.all(range(60).map(() => sendRequest()))).toHaveLength(60);
});
