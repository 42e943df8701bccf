import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import path from "node:path";
import { setImmediate as nextImmediate } from "node:timers/promises";
import { afterAll, describe, expect, test, vi } from "vitest";
import { createConfigFileSource } from "../../../infra/control-planes/config-file.ts";
import { FailFastConnection } from "../../../infra/control-planes/fail-fast-connection.ts";
import type { PlaneEntry } from "../../../infra/control-planes/plane-source.ts";
import { bindAddressSchema } from "../../../infra/entrypoints/process/endpoints.ts";
import { ServedPlanes } from "../../../infra/entrypoints/process/served-planes.ts";
import { createTemporaryDirectory } from "../../../infra/sandbox/processes/child-processes.ts";
import { formatKubeconfig } from "../../../infra/sandbox/servers.ts";
import { runInScope } from "../../../shared/kube/limits/request-scope.ts";
import { computeWithCalls, createCallSession } from "../../../shared/repositories/webhook-calls.ts";
import { startInterpreterWebhook } from "../../support/interpreter-webhook.ts";
import { buildCluster } from "../../support/objects.ts";

describe("the config file", () => {
  const directory = createTemporaryDirectory("flotilla-config-");
  afterAll(() => directory.remove());
  const file = path.join(directory.path, "config.yaml");
  const writeKubeconfig = (name: string, token = name) =>
    writeFileSync(
      path.join(directory.path, name),
      formatKubeconfig({ name, server: "https://plane.invalid", ca: "", token }),
    );
  const readConfig = async (text: string, defaults = {}) => {
    writeFileSync(file, text);
    return Object.fromEntries(await createConfigFileSource(file, defaults)()) as Record<string, PlaneEntry>;
  };
  for (const name of ["a", "b", "host"]) writeKubeconfig(name);

  test("a plane's settings override the file's, which override the flags", async () => {
    const { a, b } = await readConfig(
      `settings: { schedulerName: file, resyncPeriod: 2m }
controlPlanes:
  - { name: a, kubeconfig: a, hostKubeconfig: host, settings: { schedulerName: own } }
  - { name: b, kubeconfig: b, hostKubeconfig: ./host }`,
      { resyncPeriod: "1m", resourceEvictionRate: "9" },
    );
    expect(a.settings).toMatchObject({ schedulerName: "own", resyncPeriod: 120_000, resourceEvictionRate: 9 });
    expect(b.settings.schedulerName).toBe("file");
    expect([a.host === b.host, a.kube === b.kube]).toEqual([true, false]);
  });

  test("the revision changes only if the credentials do", async () => {
    const readRevision = async () => (await readConfig("controlPlanes: [{ name: a, kubeconfig: a }]")).a.revision;
    const first = await readRevision();
    expect(await readRevision()).toBe(first);
    writeKubeconfig("a", "rotated");
    expect(await readRevision()).not.toBe(first);
  });

  test("an invalid entry affects only its own plane", async () => {
    const planes = await readConfig(`controlPlanes:
  - { name: a, kubeconfig: a }
  - { name: b, kubeconfig: missing }
  - { name: c, kubeconfig: a, settings: { resyncPeriod: soon } }`);
    expect(planes).toMatchObject({
      a: { name: "a" },
      b: { message: expect.stringContaining("cannot read the kubeconfig") },
      c: { message: expect.stringContaining("settings of c: resyncPeriod: expected a duration") },
    });
  });

  test.each([
    ["", "expected one document"],
    ["controlPlanes:", "controlPlanes"],
    ["controlPlanes: [{ name: a/b, kubeconfig: a }]", "controlPlanes[0].name"],
    ["controlPlanes: [{ name: a, kubeconfig: a, setings: {} }]", "setings"],
    ["controlPlanes: [{ name: a, kubeconfig: a }, { name: a, kubeconfig: b }]", "two control planes are named a"],
  ])("%j is rejected", (text, message) => expect(readConfig(text)).rejects.toThrow(message));
});

describe("served planes", () => {
  function createServedPlanes(admitPlane) {
    const relay = { add: vi.fn(), remove: vi.fn() };
    const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
    const planes = new ServedPlanes({ relay, log, admitPlane, addressPolicy: { allowLoopback: false } });
    const update = (revisions: Record<string, string | Error>) => {
      const buildEntry = (name, revision) =>
        revision instanceof Error ? revision : { name, revision, settings: { revision } };
      planes.update(
        new Map(Object.entries(revisions).map(([name, revision]) => [name, buildEntry(name, revision) as never])),
      );
      return nextImmediate();
    };
    return { planes, relay, log, update };
  }

  test("an invalid edit keeps the running plane, and is logged once", async () => {
    const { planes, relay, log, update } = createServedPlanes(async ({ settings }) => {
      if (settings.revision === "rejected") throw new Error("401");
    });
    for (const a of ["1", "1", new Error("typo"), new Error("typo"), "rejected", "rejected"]) await update({ a });
    expect(planes.get("a").settings).toEqual({ revision: "1" });
    expect([relay.add, relay.remove, log.error].map(({ mock }) => mock.calls.length)).toEqual([1, 0, 2]);
    expect(planes.states.get("a")).toBe(false);
    await update({ a: "1" });
    expect(planes.states.get("a")).toBe(true);
  });

  const getServerId = ({ settings }) => settings.revision;
  const listServed = (planes: ServedPlanes) => [...planes.states].flatMap(([name, isServed]) => (isServed ? name : []));

  test("of two names for one API server the first is served, even if it is admitted last", async () => {
    const firstAdmitted = Promise.withResolvers<void>();
    const { planes, log, update } = createServedPlanes(async (plane) => {
      if (plane.name === "first") await firstAdmitted.promise;
      return getServerId(plane);
    });
    await update({ first: "x", second: "x" });
    firstAdmitted.resolve();
    await nextImmediate();
    await update({ first: "x", second: "x" });
    expect([listServed(planes), planes.get("second")]).toEqual([["first"], undefined]);
    expect(log.error).toHaveBeenCalledExactlyOnceWith(expect.anything(), {
      controlPlane: "second",
      problem: "its API server is already listed as the control plane first",
    });
    await update({ second: "x" });
    expect(listServed(planes)).toEqual(["second"]);
  });

  test("an edit cannot take a served plane's API server, but two planes can swap theirs", async () => {
    const { planes, update } = createServedPlanes(async (plane) => getServerId(plane));
    await update({ a: "x", b: "y" });
    await update({ a: "y", b: "y" });
    expect(listServed(planes)).toEqual(["b"]);
    for (let reload = 0; reload < 2; reload++) await update({ a: "y", b: "x" });
    expect(["a", "b"].map((name) => getServerId(planes.get(name)))).toEqual(["y", "x"]);
  });

  test("a plane's private ranges add to the operator's flag, for that plane alone", async () => {
    const log = { info() {} };
    const addressPolicy = { allowLoopback: false, allowedCidrs: ["10.1.0.0/16"] };
    const planes = new ServedPlanes({ relay: { add() {} }, log, admitPlane: async () => undefined, addressPolicy });
    const kube = { get: async () => ({ data: { token: btoa("token") } }) };
    await planes.start({ name: "a", revision: "1", kube, allowedMemberCidrs: ["10.2.0.0/16"] });
    await planes.start({ name: "b", revision: "1", kube });
    const secretRef = { namespace: "karmada-cluster", name: "a" };
    // Creating a client opens no socket.
    const createClient = (plane: string, host: string) =>
      planes.get(plane).connectMember(buildCluster("a", { spec: { apiEndpoint: `https://${host}`, secretRef } }));
    await Promise.all([createClient("a", "10.1.0.1"), createClient("a", "10.2.0.1"), createClient("b", "10.1.0.1")]);
    await expect(createClient("b", "10.2.0.1")).rejects.toThrow("private addresses are not allowed");
  });

  test("a plane's ranges for interpreter webhooks apply to that plane alone", async () => {
    using server = await startInterpreterWebhook(() => ({ healthy: true }));
    const options = { relay: { add() {} }, log: { info() {} }, admitPlane: async () => undefined };
    const planes = new ServedPlanes({ ...options, addressPolicy: { allowLoopback: true } });
    await planes.start({ name: "a", revision: "1", allowedInterpreterCidrs: ["127.0.0.1/32"] });
    await planes.start({ name: "b", revision: "1" });
    const webhook = { name: "hook", revision: "1", clientConfig: server.clientConfig, timeoutMs: 30_000 };
    const callWebhook = (name: string) =>
      runInScope({ calls: createCallSession() }, () =>
        computeWithCalls(() =>
          planes.get(name).getWebhookOutcome(webhook, "InterpretHealth", { object: buildCluster("a") }),
        ),
      );
    expect(await callWebhook("a")).toEqual({ result: true });
    expect(await callWebhook("b")).toEqual({ errorMessage: expect.stringContaining("--allowed-interpreter-cidrs") });
  });

  test("a slow plane delays no other, and does not start once it has been removed", async () => {
    let resolveAdmission: () => void;
    const { planes, relay, update } = createServedPlanes(
      ({ name }) => name === "slow" && new Promise<void>((resolve) => (resolveAdmission = resolve)),
    );
    await update({ slow: "1", quick: "1" });
    expect(planes.get("quick")).toBeDefined();
    await update({ quick: "1" });
    resolveAdmission();
    await nextImmediate();
    expect(relay.add.mock.calls.map(([{ name }]) => name)).toEqual(["quick"]);
  });
});

test("after a timeout, further requests to the server fail immediately", async () => {
  let connectionCount = 0;
  const server = createServer((socket) => void socket.resume().on("error", () => {}));
  server.on("connection", () => connectionCount++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const connection = new FailFastConnection({ server: url, credentials: () => ({}), timeoutMs: 600 });
  for (let attempt = 0; attempt < 3; attempt++)
    await expect(connection.readText({ method: "GET", path: "/" })).rejects.toThrow("timed out");
  expect(connectionCount).toBe(1);
  server.close();
});

test.each([
  [":8080", { port: 8080 }],
  ["localhost:80", { host: "localhost", port: 80 }],
  ["[::1]:80", { host: "::1", port: 80 }],
  ["0", false],
  ["8080", undefined],
  [":70000", undefined],
])("the bind address %s is read as %o", (text, address) => {
  expect(bindAddressSchema.safeParse(text).data).toEqual(address);
});
