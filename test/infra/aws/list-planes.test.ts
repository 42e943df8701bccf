import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SSMClient } from "@aws-sdk/client-ssm";
import { expect, test, vi } from "vitest";
import { formatSecretVersion } from "../../../infra/aws/plane-secrets.ts";
import { listPlanes } from "../../../infra/deploy/planes/list.ts";
import { openStage } from "../../../infra/deploy/planes/stage.ts";
import { SERVED_SECRET_VERSION } from "../../../shared/api/heartbeat.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { ApiError } from "../../../shared/kube/transport/errors.ts";

const ARN = "arn:east";

/** The server's name identifies the component to the mocked `KubeClient.get`. */
const buildKubeconfig = (component: string) => ({
  clusters: [{ name: "", cluster: { server: `https://${component}.invalid` } }],
  users: [{ name: "", user: { token: component } }],
  contexts: [{ name: "", context: { cluster: "", user: "" } }],
});

const buildAwsError = (name: string) => Object.assign(new Error(name), { name });

/** A plane whose relay is healthy. The errors affect only the functions' version and credentials. */
function mockPlane({ versionError, serverError }: { versionError?: Error; serverError?: Error }): void {
  vi.spyOn(SSMClient.prototype, "send").mockImplementation(async () => ({}));
  vi.spyOn(SecretsManagerClient.prototype, "send").mockImplementation(async ({ input }) => {
    if (!input.SecretId) return { SecretList: [{ Name: "flotilla/prod/planes/east" }] };
    if (input.VersionId && versionError) throw versionError;
    const value = input.VersionId
      ? { kubeconfig: buildKubeconfig("functions") }
      : { kubeconfig: buildKubeconfig("relay"), functionsVersionId: "v2" };
    return { ARN, VersionId: "v1", SecretString: JSON.stringify(value) };
  });
  vi.spyOn(KubeClient.prototype, "get").mockImplementation(async function (this: KubeClient) {
    if (serverError && this.connection.server.includes("functions")) throw serverError;
    return {
      metadata: { annotations: { [SERVED_SECRET_VERSION]: formatSecretVersion(ARN, "v1") } },
      spec: { holderIdentity: "relay", leaseDurationSeconds: 30, renewTime: new Date().toISOString() },
    };
  });
}

test.each([
  ["valid", {}, "Served"],
  ["missing after an interrupted add", { versionError: buildAwsError("ResourceNotFoundException") }, "NotServed"],
  ["revoked", { serverError: new ApiError("GET", 401) }, "NotServed"],
  ["not readable by the caller", { versionError: buildAwsError("AccessDeniedException") }, "Served"],
])("a plane with a current heartbeat, whose functions' credentials are %s", async (_name, errors, status) => {
  mockPlane(errors);
  const [plane] = await listPlanes(openStage({ stage: "prod", region: "us-east-1" }));
  expect(plane).toMatchObject({ name: "east", status });
  if (status === "NotServed") expect(plane.message).toContain("flotilla planes add east");
});
