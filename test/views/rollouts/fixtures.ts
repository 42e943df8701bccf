import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { ApiError } from "../../../shared/kube/transport/errors.ts";
import { completeRollout, createHarnessWithDeployment, WEB } from "../../functions/support/fixtures.ts";
import { runCommandInProcess } from "../../support/in-process-command.ts";
import { startMockServer } from "../../support/mock-server.ts";
import { buildNamespacedObject } from "../../support/objects.ts";

export const CANARY = { name: "canary", clusterAffinity: { clusterNames: ["a"] } };

export const buildImagePatch = (image: string) => ({
  spec: { template: { spec: { containers: [{ name: "web", image }] } } },
});

export function buildRolloutPolicy(changes = {}) {
  const resourceSelectors = [{ apiVersion: "apps/v1", kind: "Deployment" }];
  const spec = { resourceSelectors, stages: [CANARY, { name: "rest", requireApproval: true }], ...changes };
  return buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, "careful", { spec });
}

/** `web` is Healthy at the image v1 on `a` and `b`. */
export async function createStagedHarness(policy: object | null = buildRolloutPolicy()) {
  const harness = await createHarnessWithDeployment({ deploymentChanges: buildImagePatch("v1") });
  if (policy) harness.plane.create(policy);
  await reportHealthy(harness, "a", "b");
  return harness;
}

export async function reportHealthy(harness, ...names: string[]) {
  for (const name of names) completeRollout(harness, name);
  await harness.runFor(2000);
}

export async function setImage(harness, image: string) {
  harness.plane.patch(deployments, WEB, buildImagePatch(image));
  await harness.runFor(2000);
}

export async function createAwaitingHarness() {
  const harness = await createStagedHarness();
  await setImage(harness, "v2");
  await reportHealthy(harness, "a");
  return harness;
}

/** Runs a command against the harness's control plane. `getStatusCode` may return an error status for a request. */
export async function runCommand(
  { plane },
  args: string[],
  { input = "", getStatusCode = (_request) => undefined } = {},
) {
  const server = await startMockServer(async (request, response) => {
    const { method, url: path, headers } = request;
    try {
      const body = await text(request);
      const statusCode = getStatusCode({ method, path });
      if (statusCode) throw new ApiError(`${method} ${path}`, statusCode);
      const options = { body: body ? JSON.parse(body) : undefined, contentType: headers["content-type"] };
      response.end(await plane.kube.connection.readText({ method, path, accept: headers.accept, ...options }));
    } catch (error) {
      response.writeHead(error.status ?? 500).end("{}");
    }
  });
  onTestFinished(() => server.close());
  using directory = mkdtempDisposableSync(join(tmpdir(), "flotilla-"));
  const kubeconfig = join(directory.path, "kubeconfig");
  const config = {
    "current-context": "plane",
    contexts: [{ name: "plane", context: { cluster: "plane", user: "operator" } }],
    clusters: [{ name: "plane", cluster: { server: server.url } }],
    users: [{ name: "operator", user: {} }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  return await runCommandInProcess([...args, "--kubeconfig", kubeconfig], input);
}
