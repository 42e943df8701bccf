import { describe, expect, test } from "vitest";
import { PlaneSecrets } from "../../../infra/aws/plane-secrets.ts";
import { parseTenantAccess } from "../../../infra/control-planes/tenant-kubeconfig.ts";

// Nothing here connects: these tests only parse.
const guard = { allowLoopback: false };

const buildKubeconfig = (user: object = { token: "hunter2" }, cluster = {}) => ({
  clusters: [{ name: "c", cluster: { server: "https://plane.invalid", ...cluster } }],
  users: [{ name: "u", user }],
  contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
  "current-context": "x",
});

describe("a tenant's kubeconfig", () => {
  test("yields its server and inline credentials, with TLS verification", () => {
    expect(parseTenantAccess(buildKubeconfig(), "kubeconfig", guard)).toEqual({
      server: "https://plane.invalid/",
      credentials: { rejectUnauthorized: true, headers: { authorization: "Bearer hunter2" } },
    });
  });

  test.each([
    ["user.exec: is refused", buildKubeconfig({ exec: { command: "hunter2" } })],
    ["user.auth-provider: is refused", buildKubeconfig({ "auth-provider": { name: "oidc" } })],
    ["user.tokenFile: is refused", buildKubeconfig({ tokenFile: "hunter2" })],
    ["user.token-file: is refused", buildKubeconfig({ "token-file": "hunter2" })],
    ["user.client-certificate: is refused", buildKubeconfig({ "client-certificate": "a.crt" })],
    ["user.client-key: is refused", buildKubeconfig({ "client-key": "a.key" })],
    ["cluster.certificate-authority: is refused", buildKubeconfig(undefined, { "certificate-authority": "ca.crt" })],
    ["cluster.proxy-url: is refused", buildKubeconfig(undefined, { "proxy-url": "https://proxy.invalid" })],
    ['"password"', buildKubeconfig({ password: "hunter2" })],
    ["token: expected printable ASCII", buildKubeconfig({ token: "hunter2\r\nx: y" })],
    ["client-key-data: expected", buildKubeconfig({ "client-key-data": "hunter2" })],
    ["the user needs a token", buildKubeconfig({})],
    ["must be an https:// URL", buildKubeconfig(undefined, { server: "http://plane.invalid" })],
    ["loopback addresses are not allowed", buildKubeconfig(undefined, { server: "https://127.0.0.1:9" })],
    ['no current context named "y"', { ...buildKubeconfig(), "current-context": "y" }],
  ])("is rejected with: %s", (message, config) => {
    expect(() => parseTenantAccess(config, "kubeconfig", guard)).toThrow(message);
    expect(() => parseTenantAccess(config, "kubeconfig", guard)).not.toThrow("hunter2");
  });
});

describe("a plane's secret", () => {
  function createPlaneSecrets(values: Record<string, unknown>) {
    const send = async ({ input }) => {
      const value = values[input.SecretId.replace("flotilla/prod/planes/", "")];
      if (value instanceof Error) throw value;
      return { SecretString: JSON.stringify(value) };
    };
    const secrets = new PlaneSecrets({ send } as never, "prod", guard, "functions");
    return { read: (name: string) => secrets.readSecret(name).then((secret) => secret && secrets.createEntry(secret)) };
  }
  const buildAwsError = (name: string) => Object.assign(new Error(name), { name });

  test("planes with the same host credentials share one host client", async () => {
    const buildSecret = (host: string, token: string) => ({
      kubeconfig: buildKubeconfig({ token }),
      hostKubeconfig: buildKubeconfig({ token: host }),
    });
    const secrets = createPlaneSecrets({
      a: buildSecret("one", "a"),
      b: buildSecret("one", "b"),
      c: buildSecret("two", "c"),
    });
    const [a, b, c] = await Promise.all(["a", "b", "c"].map((name) => secrets.read(name)));
    expect([a.host === b.host, a.host === c.host, a.kube === b.kube]).toEqual([true, false, false]);
  });

  test("only a missing secret means that the plane was removed", async () => {
    const secrets = createPlaneSecrets({
      deleted: buildAwsError("ResourceNotFoundException"),
      throttled: buildAwsError("ThrottlingException"),
    });
    expect(await secrets.read("deleted")).toBeUndefined();
    await expect(secrets.read("throttled")).rejects.toThrow("ThrottlingException");
  });

  test("the error names a misspelt setting, and a plane name cannot select another secret", async () => {
    const secrets = createPlaneSecrets({ a: { kubeconfig: buildKubeconfig(), settings: { shedulerName: "x" } } });
    await expect(secrets.read("a")).rejects.toThrow(/planes\/a: settings: .*shedulerName/);
    await expect(secrets.read("../b")).rejects.toThrow("the control plane's name");
  });
});
