import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { buildEksTarget, buildSessionSubject } from "../../../infra/control-planes/eks-target.ts";
import { EksTokens } from "../../../infra/control-planes/eks-tokens.ts";
import { MemberClients } from "../../../infra/control-planes/member-clients.ts";
import { AccessRefusedError } from "../../../shared/domain/clusters/access-error.ts";
import { type MockSts, startMockSts } from "../../support/mock-sts.ts";
import { buildCluster } from "../../support/objects.ts";

const EXTERNAL_ID = "arn:aws:secretsmanager:us-east-1:123456789012:secret:flotilla/prod/planes/a-AbCdEf";
const roleArn = "arn:aws:iam::111122223333:role/teams/east";
const target = { roleArn, clusterName: "east" };
const USER_NAME = "arn:aws:sts::111122223333:assumed-role/east/flotilla";

describe("an EKS target", () => {
  const buildContext = (argumentText?: string) => ({
    cluster: { server: "https://east.invalid" },
    user: argumentText ? { exec: { args: argumentText.split(" ") } } : {},
  });

  test.each([
    "--region eu-west-1 eks get-token --cluster-name east --output json",
    "eks get-token --cluster-name=east --role arn:aws:iam::111122223333:role/admin",
    "token -i east",
  ])("is read from the arguments %s", (argumentText) => {
    expect(buildEksTarget(buildContext(argumentText), roleArn)).toEqual(target);
  });

  test.each([undefined, "get-token", "eks get-token --cluster-name", "--cluster-name a\r\nb"])(
    "is rejected for the arguments %j",
    (argumentText) => expect(() => buildEksTarget(buildContext(argumentText), roleArn)).toThrow("update-kubeconfig"),
  );

  test("has a user name without the role's path", () => {
    expect(buildSessionSubject(roleArn, "functions").name).toBe(USER_NAME);
  });
});

describe("EKS tokens", () => {
  let sts: MockSts;
  const advanceMinutes = (minuteCount: number) => vi.setSystemTime(Date.now() + minuteCount * 60_000);

  beforeEach(async () => {
    sts = await startMockSts();
    sts.trustPolicies.set(roleArn, (externalId) => externalId === EXTERNAL_ID);
    vi.stubEnv("AWS_ENDPOINT_URL_STS", sts.url).useFakeTimers({ toFake: ["Date"] });
  });
  afterEach(() => sts.close());

  test("are valid for one cluster, and are renewed before they or their session expire", async () => {
    const tokens = new EksTokens(EXTERNAL_ID, "functions");
    expect(sts.verifyToken(await tokens.readToken(target), "west")).toBeUndefined();
    for (let minuteCount = 0; minuteCount < 90; minuteCount++) {
      const token = await tokens.readToken(target);
      advanceMinutes(1);
      expect(sts.verifyToken(token, "east")).toBe(USER_NAME);
    }
    expect(sts.sessions.size).toBe(3);
  });

  test.each([
    ["another plane's external ID", (externalId) => externalId === `${EXTERNAL_ID}x`, "must exist, and trust"],
    ["every external ID", () => true, "accepts other external IDs"],
    [
      "every secret of the plane's name",
      (externalId) => externalId.includes("/planes/a-"),
      "accepts other external IDs",
    ],
  ])("are refused for a role that accepts %s, and the refusal is cached", async (_name, trustPolicy, message) => {
    sts.trustPolicies.set(roleArn, trustPolicy);
    const tokens = new EksTokens(EXTERNAL_ID, "functions");
    await expect(tokens.readToken(target)).rejects.toThrow(message);
    const requestCount = sts.requests.length;
    await expect(tokens.readToken(target)).rejects.toThrow(AccessRefusedError);
    expect(sts.requests).toHaveLength(requestCount);
  });

  test("outlast an STS outage until the session ends, and then fail without eviction or STS's message", async () => {
    const tokens = new EksTokens(EXTERNAL_ID, "functions");
    await tokens.readToken(target);
    sts.state.isAvailable = false;
    advanceMinutes(50);
    expect(sts.verifyToken(await tokens.readToken(target), "east")).toBe(USER_NAME);
    advanceMinutes(10);
    const error = await tokens.readToken(target).catch((reason) => reason);
    expect(error).toBeInstanceOf(AccessRefusedError);
    expect(error.message).toMatch(/the request to STS failed \(RegionDisabledException\)$/);
  });

  test("get a new session after a 401, at most once a minute", async () => {
    const tokens = new EksTokens(EXTERNAL_ID, "relay");
    await tokens.readToken(target);
    tokens.invalidate(target);
    await tokens.readToken(target);
    expect(sts.sessions.size).toBe(1);
    advanceMinutes(2);
    tokens.invalidate(target);
    expect(sts.verifyToken(await tokens.readToken(target), "east")).toBe(`${USER_NAME}-relay`);
    expect(sts.sessions.size).toBe(2);
  });

  const connectMember = (secretValues: object, tokens?: EksTokens) => {
    const data = Object.fromEntries(Object.entries(secretValues).map(([key, value]) => [key, btoa(value)]));
    const spec = { apiEndpoint: "https://east.invalid", secretRef: { namespace: "karmada-cluster", name: "east" } };
    const clients = new MemberClients({ get: async () => ({ data }) }, { allowLoopback: false }, tokens);
    return clients.resolveClient(buildCluster("east", { spec }));
  };

  test("use the plane's external ID, whatever a member's Secret says", async () => {
    const secretValues = { ...target, externalId: EXTERNAL_ID };
    await expect(connectMember(secretValues, new EksTokens("another-plane-id", "functions"))).rejects.toThrow(
      "must exist",
    );
    expect(sts.requests.map(({ ExternalId }) => ExternalId)).toEqual(["another-plane-id"]);
  });

  test.each([
    [target, "--external-id"],
    [{ clusterName: "east" }, 'has no "token"'],
    [{ roleArn }, 'no valid "clusterName"'],
    [{ ...target, roleArn: "arn:aws:iam::111122223333:root" }, 'no valid "roleArn"'],
  ])("are not requested for the Secret %j on a plane with no external ID", async (secretValues, message) => {
    await expect(connectMember(secretValues)).rejects.toThrow(message);
    expect(sts.requests).toEqual([]);
  });
});
