import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SSMClient } from "@aws-sdk/client-ssm";
import { range } from "es-toolkit";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { PlaneChanges } from "../../../infra/aws/plane-changes.ts";
import { formatSecretVersion, PlaneSecrets } from "../../../infra/aws/plane-secrets.ts";
import { createSecretsSource } from "../../../infra/aws/secrets-source.ts";
import { createPlaneCache } from "../../../infra/entrypoints/lambda/plane-cache.ts";

const PREFIX = "flotilla/prod/planes/";
// Nothing here connects to a plane.
const guard = { allowLoopback: false };

let currentSecrets: Map<string, { ARN: string; VersionId: string; SecretString: string }>;
/** What ListSecrets returns. It lags until `updateList` is called. */
let listedSecrets: object[];
let parameterValue: string | undefined;
let readNames: string[];
let listCallCount: number;
let readError: Error | undefined;

const buildAwsError = (name: string) => Object.assign(new Error(name), { name });

/** Returns the version that events carry. */
function saveSecret(name: string, VersionId: string, { ARN = `arn:${name}`, settings = {} } = {}): string {
  const kubeconfig = {
    clusters: [{ name: "", cluster: { server: `https://${name}.invalid` } }],
    users: [{ name: "", user: { token: VersionId } }],
    contexts: [{ name: "", context: { cluster: "", user: "" } }],
  };
  currentSecrets.set(name, { ARN, VersionId, SecretString: JSON.stringify({ kubeconfig, settings }) });
  return formatSecretVersion(ARN, VersionId);
}

function updateList(): void {
  listedSecrets = [...currentSecrets].map(([name, { VersionId }]) => ({
    Name: PREFIX + name,
    SecretVersionsToStages: { [VersionId]: ["AWSCURRENT"] },
  }));
}

const advanceSeconds = (secondCount: number) => vi.setSystemTime(Date.now() + secondCount * 1000);

function recordUnauthorized({ kube }): void {
  advanceSeconds(1);
  kube.connection.unauthorizedAt = Date.now();
}

beforeEach(() => {
  [currentSecrets, listedSecrets, readNames, listCallCount] = [new Map(), [], [], 0];
  [parameterValue, readError] = [undefined, undefined];
  vi.useFakeTimers({ toFake: ["Date"] });
  vi.spyOn(SecretsManagerClient.prototype, "send").mockImplementation(async ({ input }) => {
    if (!input.SecretId) {
      listCallCount++;
      const [startIndex, endIndex] = [0, input.MaxResults].map((offset) => Number(input.NextToken ?? 0) + offset);
      const NextToken = endIndex < listedSecrets.length ? String(endIndex) : undefined;
      return { SecretList: listedSecrets.slice(startIndex, endIndex), NextToken };
    }
    const name = input.SecretId.slice(PREFIX.length);
    readNames.push(name);
    if (readError) throw readError;
    return currentSecrets.get(name) ?? Promise.reject(buildAwsError("ResourceNotFoundException"));
  });
  vi.spyOn(SSMClient.prototype, "send").mockImplementation(async ({ input }) => {
    parameterValue = input.Value ?? parameterValue;
    return parameterValue
      ? { Parameter: { Value: parameterValue } }
      : Promise.reject(buildAwsError("ParameterNotFound"));
  });
});

describe("the relay's source", () => {
  const recordChange = (name: string) =>
    new PlaneChanges(new SSMClient(), "prod").recordChange(name, crypto.randomUUID());

  function createSource(isSelected?: (name: string) => boolean) {
    const source = createSecretsSource({ stage: "prod", guard, log: { warn: vi.fn() }, isSelected });
    return async (reloadCount = 1) => {
      for (const _ of range(reloadCount - 1)) await source();
      return source();
    };
  }

  test("follows a recorded addition, change and removal at the next reload, and a lagging list undoes none", async () => {
    const reloadPlanes = createSource();
    await reloadPlanes();
    for (const versionId of ["1", "2"]) {
      const version = saveSecret("a", versionId);
      await recordChange("a");
      expect((await reloadPlanes()).get("a").secretVersion).toBe(version);
      expect((await reloadPlanes(30)).get("a").secretVersion).toBe(version);
    }
    updateList();
    currentSecrets.delete("a");
    await recordChange("a");
    expect([(await reloadPlanes()).size, (await reloadPlanes(30)).size]).toEqual([0, 0]);
  });

  test("finds unrecorded changes by a list, also while the parameter cannot be read", async () => {
    vi.mocked(SSMClient.prototype.send).mockRejectedValue(buildAwsError("AccessDeniedException"));
    const reloadPlanes = createSource();
    saveSecret("a", "1");
    updateList();
    expect([...(await reloadPlanes()).keys()]).toEqual(["a"]);
    currentSecrets.delete("a");
    saveSecret("b", "1");
    updateList();
    expect([...(await reloadPlanes(12)).keys()]).toEqual(["b"]);
  });

  test("reads a secret again after a 401, with a backoff while it is unchanged", async () => {
    const reloadPlanes = createSource();
    saveSecret("a", "1");
    updateList();
    recordUnauthorized((await reloadPlanes()).get("a"));
    const version = saveSecret("a", "2");
    const entry = (await reloadPlanes()).get("a");
    expect(entry.secretVersion).toBe(version);
    readNames = [];
    for (const _ of range(500)) {
      recordUnauthorized(entry);
      await reloadPlanes();
    }
    expect(readNames).toHaveLength(10);
  });

  test("retries a failed read, but reads an invalid secret only once", async () => {
    const reloadPlanes = createSource();
    saveSecret("a", "1", { settings: { shedulerName: "x" } });
    updateList();
    readError = buildAwsError("ThrottlingException");
    expect((await reloadPlanes()).get("a")).toBe(readError);
    readError = undefined;
    expect((await reloadPlanes(50)).get("a").message).toContain("shedulerName");
    expect(readNames).toEqual(["a", "a"]);
  });

  test("among 10,000 planes, a shard reads only its own secrets, and lists 100 pages in 120 reloads", async () => {
    listedSecrets = range(10_000).map((index) => ({ Name: `${PREFIX}plane${index}` }));
    saveSecret("plane7", "1");
    await recordChange("plane8");
    expect((await createSource((name) => name === "plane7")(120)).size).toBe(1);
    expect([readNames, listCallCount]).toEqual([["plane7"], 100]);
  });

  test("the parameter stays within 4 KB", async () => {
    for (const index of range(50)) await recordChange(String(index).padStart(63, "a"));
    expect(parameterValue.length).toBeLessThanOrEqual(4096);
    expect(parameterValue).toContain("a49 ");
  });
});

describe("a Lambda's plane cache", () => {
  function createLoader() {
    const loadPlane = createPlaneCache(new PlaneSecrets(new SecretsManagerClient(), "prod", guard, "functions"), guard);
    return (secretVersion?: string, observedAt = Date.now()) => loadPlane("a", { secretVersion, observedAt });
  }

  test("reads once for any number of recent events with one version, and once more for a new version", async () => {
    const loadPlane = createLoader();
    const version = saveSecret("a", "1");
    const [plane] = await Promise.all([loadPlane(version), loadPlane(version)]);
    advanceSeconds(86_400);
    expect(await loadPlane(version)).toBe(plane);
    expect(readNames).toHaveLength(1);
    const newVersion = saveSecret("a", "2");
    for (const taskVersion of [newVersion, version, version, newVersion])
      expect((await loadPlane(taskVersion)).secretVersion).toBe(newVersion);
    expect(readNames).toHaveLength(3);
  });

  test.each([
    ["an old timer", true],
    ["an event without a version", false],
  ])("serves %s, but not a minute after the plane's removal", async (_name, hasVersion) => {
    const loadPlane = createLoader();
    const version = saveSecret("a", "1");
    const startedAt = Date.now();
    const loadForTask = () => (hasVersion ? loadPlane(version, startedAt) : loadPlane());
    const plane = await loadForTask();
    advanceSeconds(61);
    expect(await loadForTask()).toBe(plane);
    currentSecrets.delete("a");
    advanceSeconds(61);
    expect(await loadForTask()).toBeUndefined();
  });

  test("reads the secret again after a 401", async () => {
    const loadPlane = createLoader();
    const version = saveSecret("a", "1");
    recordUnauthorized(await loadPlane(version));
    const newVersion = saveSecret("a", "2");
    expect((await loadPlane(version)).secretVersion).toBe(newVersion);
  });

  test("drops the task of an earlier plane that had the same name", async () => {
    const loadPlane = createLoader();
    const earlierVersion = saveSecret("a", "1");
    const version = saveSecret("a", "1", { ARN: "arn:another" });
    expect(await loadPlane(earlierVersion)).toBeUndefined();
    expect((await loadPlane(version)).secretVersion).toBe(version);
  });
});
