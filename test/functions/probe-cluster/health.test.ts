import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { probeHealth } from "../../../functions/probe-cluster/health.ts";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { Connection } from "../../../shared/kube/transport/connection.ts";
import { UnreachableError } from "../../../shared/kube/transport/errors.ts";
import type { Context } from "../../../shared/runtime/function.ts";
import { buildCluster } from "../../support/objects.ts";

const runProbe = (connectMember: Context["connectMember"]) =>
  probeHealth(buildCluster("a"), { connectMember, settings: defaultSettings }, { debug() {} } as never);

// A real API server cannot be made to return these status codes.
it.each([
  [200, 500, "ClusterReady", /healthy/],
  [404, 200, "ClusterReady", /healthy/],
  [204, 200, "ClusterNotReady", /without ok/],
  [500, 200, "ClusterNotReachable", /answered 500/],
  [403, 200, "ClusterNotReachable", /403/],
  [302, 200, "ClusterNotReachable", /answered 302/],
])("/readyz %i and /healthz %i give %s", async (readyz, healthz, reason, message) => {
  const server = createServer(({ url }, response) =>
    response.writeHead(url === "/readyz" ? readyz : healthz, { location: "/healthz" }).end(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const connection = new Connection({ server: `http://127.0.0.1:${port}`, credentials: () => ({}) });
  onTestFinished(() => {
    connection.close();
    server.close();
  });

  const outcome = await runProbe(async () => new KubeClient(connection));
  expect(outcome).toMatchObject({ reason, message: expect.stringMatching(message) });
});

it("throws, and reports no outcome, when the member's Secret cannot be read from the control plane", async () => {
  await expect(runProbe(() => Promise.reject(new UnreachableError("no control plane")))).rejects.toThrow(
    "no control plane",
  );
});
