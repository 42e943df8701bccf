import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it, onTestFinished, vi } from "vitest";
import { defaultSettings } from "../../shared/api/settings.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { startDeadline } from "../../shared/runtime/deadline.ts";
import { runTaskAttempt } from "../../shared/runtime/handler.ts";

const respondWith = (statusCode: number) => (_request, response) => response.writeHead(statusCode).end("{}");

async function startPlane(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const connection = new Connection({ server: `http://127.0.0.1:${server.address().port}`, credentials: () => ({}) });
  onTestFinished(() => void [connection.close(), server.close()]);
  return { settings: defaultSettings, kube: new KubeClient(connection) };
}

it.for([
  ["an unreadable secret", () => Promise.reject(new Error("invalid secret")), true],
  ["a rejected token", () => startPlane(respondWith(401)), true],
  ["a closed connection", () => startPlane((request) => request.destroy()), true],
  ["one forbidden request", () => startPlane(respondWith(403)), false],
  ["a cause outside the control plane", () => startPlane(respondWith(200)), false],
])("a task that fails with %s counts as a plane failure or not", async ([, loadPlane, isPlaneFailure]) => {
  const step = async (_task, { kube }) => {
    await kube.request({ method: "GET", path: "/version" });
    throw new Error("the member rejects it");
  };
  const task = { controlPlane: "a", step: "step", ref: { apiVersion: "v1", kind: "Pod", name: "a" }, observedAt: 0 };
  const host = { loadPlane, log: { warn() {} }, recordTask: vi.fn() };
  const deadline = startDeadline(30_000);
  await runTaskAttempt({ name: "test", triggers: [], steps: { step } }, task, host, deadline).finally(deadline.cancel);
  expect(host.recordTask.mock.calls).toMatchObject([[{ succeeded: false, isPlaneFailure }]]);
});
