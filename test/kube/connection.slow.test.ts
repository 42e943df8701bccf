import type { RequestListener } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { range, sum } from "es-toolkit";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { secrets } from "../../shared/api/builtin.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { KubeClient } from "../../shared/kube/client.ts";
import { discoverApis } from "../../shared/kube/discovery/discover-apis.ts";
import { MAX_IDLE_SOCKETS, MAX_LARGE_TASKS } from "../../shared/kube/limits/limits.ts";
import { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import { runWithAccount } from "../../shared/kube/limits/request-scope.ts";
import { Connection } from "../../shared/kube/transport/connection.ts";
import { UnreachableError } from "../../shared/kube/transport/errors.ts";
import { readBody } from "../../shared/kube/transport/read-body.ts";
import { sendRepeated, startMockServer } from "../support/mock-server.ts";
import { createFunctionHandler } from "../support/sqs.ts";

const { sleep } = vi.hoisted(() => ({ sleep: vi.fn(async () => true) }));
vi.mock("node:timers/promises", async (importOriginal) => ({ ...(await importOriginal()), setTimeout: sleep }));

const MIB = 2 ** 20;
const GET = { method: "GET", path: "/" } as const;

async function connectMockServer(listener: RequestListener, timeoutMs?: number) {
  const server = await startMockServer(listener);
  const connection = new Connection({ server: server.url, credentials: () => ({}), timeoutMs });
  onTestFinished(() => {
    connection.close();
    server.close();
  });
  return { server, connection, kube: new KubeClient(connection) };
}

function createBudget(): PlaneBudget {
  const budget = new PlaneBudget();
  onTestFinished(() => budget.close());
  return budget;
}

const getQuery = ({ url = "" }) => new URL(url, "http://127.0.0.1").searchParams;

describe("a reset connection", () => {
  it("is not resent once the response has begun", async () => {
    const sockets = [];
    const { server, connection } = await connectMockServer(({ socket }, response) =>
      sockets.push(socket) === 1 ? response.end() : response.write("{"),
    );
    await connection.readText(GET);
    const response = await connection.openStream(GET);
    const send = vi.spyOn(response.req.agent, "addRequest");
    expect(sockets[1]).toBe(sockets[0]);
    server.resetConnections();
    await expect(text(response)).rejects.toThrow();
    await expect(connection.readText(GET)).rejects.toThrow(/ECONNREFUSED/);
    expect(send).toHaveBeenCalledTimes(1);
  });

  it("is resent if a reused socket fails before the response", async () => {
    let requestCount = 0;
    const { connection } = await connectMockServer(({ socket }, response) =>
      ++requestCount === 2 ? socket.resetAndDestroy() : response.end("ok"),
    );
    expect([await connection.readText(GET), await connection.readText(GET), requestCount]).toEqual(["ok", "ok", 3]);
  });
});

describe("a hostile response", () => {
  it.each<[string, RequestListener, RegExp]>([
    ["an endless body", (_, response) => sendRepeated(response, Buffer.alloc(MIB)), /larger than 8 MiB/],
    ["an endless error", (_, response) => sendRepeated(response.writeHead(500), Buffer.alloc(MIB)), /GET \/: 500/],
    ["millions of values", (_, response) => response.end(`[${"{},".repeat(2 * MIB)}{}]`), /JSON values/],
    ["deep nesting", (_, response) => response.end("[".repeat(20_000) + "]".repeat(20_000)), /10000 levels/],
    [
      "a gzip bomb",
      (_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(Buffer.alloc(16 * MIB))),
      /is not JSON$/,
    ],
    ["interim responses", (_, response) => response.writeProcessing(), /interim response 102/],
    [
      "a protocol upgrade",
      ({ socket }) => socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"),
      /cannot reach/,
    ],
  ])("is rejected: %s", async (_, listener, message) => {
    const { kube } = await connectMockServer(listener);
    await expect(kube.request(GET)).rejects.toThrow(message);
  });

  it.each([
    ["body", "HTTP/1.1 200 OK\r\n\r\n"],
    ["header", "HTTP/1.1 200 OK\r\nName: "],
  ])("times out although its %s keeps arriving", async (_, prefix) => {
    const { connection } = await connectMockServer(({ socket }) => {
      socket.write(prefix);
      const timer = setInterval(() => socket.write("a"), 20);
      socket.on("close", () => clearInterval(timer));
    }, 400);
    await expect(connection.readText(GET)).rejects.toThrow(UnreachableError);
  });

  it("is charged for each chunk, however small", async () => {
    const chunks = Readable.from(range(1000).map(() => Buffer.from("a")));
    await expect(readBody(chunks, "GET /", { maxBytes: 65_536 })).rejects.toThrow(/larger than 64 KiB/);
  });

  it("is rejected as a discovery document without a zod issue for each item", async () => {
    const { kube } = await connectMockServer((_, response) => response.end(`{"items":[${"{},".repeat(100_000)}{}]}`));
    await expect(discoverApis(kube)).rejects.toThrow(/^the answer is malformed$/);
  });
});

describe("Retry-After", () => {
  it.each([
    [429, "8", [8000]],
    [429, "32", [32_000]],
    [429, "3600", [32_000]],
    [503, "8", [8000]],
    [503, "3600", []],
    [429, "-1", []],
    [429, "soon", []],
  ])("status %i with %s waits %j ms", async (status, seconds, expectedDelays) => {
    sleep.mockClear();
    let requestCount = 0;
    const { connection } = await connectMockServer((_, response) =>
      requestCount++ ? response.end("ok") : response.writeHead(status, { "retry-after": seconds }).end(),
    );
    expect(await connection.readText(GET).catch((error) => error.status)).toBe(expectedDelays.length ? "ok" : status);
    expect(sleep.mock.calls.map(([delayMs]) => delayMs)).toEqual(expectedDelays);
  });

  it("delays the error after the last 429 too", async () => {
    sleep.mockClear();
    const listener = vi.fn((_, response) => response.writeHead(429, { "retry-after": "8" }).end());
    await expect((await connectMockServer(listener)).connection.readText(GET)).rejects.toMatchObject({ status: 429 });
    expect(sleep).toHaveBeenCalledTimes(listener.mock.calls.length);
  });
});

describe("a list", () => {
  const data = "x".repeat(MIB);

  it.each([{}, { notOlderThan: "0" }])("of large objects is read in smaller pages, with %j", async (options) => {
    const { kube } = await connectMockServer((request, response) => {
      const query = getQuery(request);
      const start = Number(query.get("continue"));
      const limit = query.get("resourceVersion") === "0" ? 30 : Number(query.get("limit") ?? 30);
      const end = Math.min(30, start + limit);
      const items = range(start, end).map((index) => ({ metadata: { name: String(index) }, data: { data } }));
      response.end(JSON.stringify({ items, metadata: { resourceVersion: "1", continue: end < 30 ? `${end}` : "" } }));
    });
    expect((await kube.list(secrets, options)).map(({ metadata }) => Number(metadata.name))).toEqual(range(30));
  });

  it("is read in smaller pages over a slow link", async () => {
    const limits: number[] = [];
    const { kube } = await connectMockServer((request, response) => {
      limits.push(Number(getQuery(request).get("limit")));
      const metadata = { resourceVersion: "1", continue: limits.length < 4 ? `${limits.length}` : "" };
      if (limits.at(-1) < 500) return response.end(JSON.stringify({ items: [{ metadata: { name: "a" } }], metadata }));
      const timer = setInterval(() => response.write(" "), 20);
      response.on("close", () => clearInterval(timer));
    }, 400);
    expect([(await kube.list(secrets)).length, limits]).toEqual([3, [500, 50, 50, 50]]);
  });

  it.each([
    ["ignores the limit", () => ({ items: range(9).map(() => ({ data })) }), /larger than 8 MiB/],
    ["repeats its token", () => ({ items: [], metadata: { continue: "a" } }), /repeats its continue token/],
    ["has endless empty pages", (index) => ({ items: [], metadata: { continue: `${index}` } }), /10000 pages/],
    [
      "has endless full pages",
      (index) => ({ items: [{ metadata: { name: "a" }, data: { data } }], metadata: { continue: `${index}` } }),
      /of memory/,
    ],
  ])("fails if the server %s", async (_, buildPage, message) => {
    let pageCount = 0;
    const kube = new KubeClient({ readText: async () => JSON.stringify(buildPage(pageCount++)) });
    const { kube: httpClient } = await connectMockServer((_, response) => response.end(JSON.stringify(buildPage(0))));
    const client = buildPage(0).metadata ? kube : httpClient;
    const [budget] = [createBudget(), createBudget()];
    await expect(runWithAccount({ budget }, () => client.list(secrets))).rejects.toThrow(message);
    expect(() => budget.taskMemory.reserve(96 * MIB)).not.toThrow();
  });
});

describe("a plane's budget", () => {
  it("limits the tasks that retain large objects, and delays no task with a small one", async () => {
    const { kube } = await connectMockServer(({ url }, response) =>
      response.end(
        JSON.stringify({
          apiVersion: "v1",
          kind: "Secret",
          metadata: { name: "a" },
          data: { key: "x".repeat(url.endsWith("large") ? MIB : 1) },
        }),
      ),
    );
    const budget = createBudget();
    const canFinish = Promise.withResolvers<void>();
    let holderCount = 0;
    const tasks = range(20).map(() =>
      runWithAccount({ budget }, async () => {
        await kube.get(secrets, { name: "large" });
        holderCount++;
        await canFinish.promise;
      }),
    );
    await vi.waitFor(() => expect(holderCount).toBe(MAX_LARGE_TASKS), { timeout: 20_000 });
    await runWithAccount({ budget }, () => kube.get(secrets, { name: "small" }));
    expect(holderCount).toBe(MAX_LARGE_TASKS);
    canFinish.resolve();
    await Promise.all(tasks);
    expect(budget.largeTaskPermits.available).toBe(MAX_LARGE_TASKS);
  });

  it("completes many responses near the limit, buffering few at once", async () => {
    const { connection } = await connectMockServer((_, response) => sendRepeated(response, Buffer.alloc(MIB, "x"), 7));
    const budget = createBudget();
    const update = vi.spyOn(budget.responseBuffer, "update");
    const release = vi.spyOn(budget.responseBuffer, "release");
    const readLength = async () => (await connection.readText(GET)).length;
    const lengths = await Promise.all(range(16).map(() => runWithAccount({ budget }, readLength)));
    expect(lengths).toEqual(Array(16).fill(7 * MIB));
    const calls = [update, release]
      .flatMap(({ mock }) => mock.calls.map((call, index) => ({ call, order: mock.invocationCallOrder[index] })))
      .sort((a, b) => a.order - b.order);
    const bytesByReader = new Map();
    const totals = calls.map(({ call: [reader, bytes = 0] }) => sum([...bytesByReader.set(reader, bytes).values()]));
    expect(Math.max(...totals)).toBeLessThan(48 * MIB);
  });

  it("closes the oldest idle sockets, in a process that serves other planes", async () => {
    const sockets = [];
    const { server } = await connectMockServer(({ socket }, response) => sockets.push(socket) && response.end());
    const [budget] = [createBudget(), createBudget()];
    for (const _ of range(MAX_IDLE_SOCKETS + 5)) {
      const connection = new Connection({ server: server.url, credentials: () => ({}) });
      await runWithAccount({ budget }, () => connection.readText(GET));
    }
    await vi.waitFor(() => expect(sockets.slice(0, 5).filter(({ destroyed }) => destroyed)).toHaveLength(5));
    expect(sockets.at(-1).destroyed).toBe(false);
  });

  it("schedules another plane's turn before a busy plane's backlog", async () => {
    const [busy, other] = [createBudget(), createBudget()];
    const order: string[] = [];
    const run = async (budget: PlaneBudget, name: string) => {
      await budget.takeTurn();
      order.push(name);
    };
    await Promise.all([...range(50).map(() => run(busy, "busy")), run(other, "other")]);
    expect(order.indexOf("other")).toBeLessThan(3);
  });
});

it("a task's deadline cancels its open request and prevents the next", async () => {
  const methods: string[] = [];
  const closed = Promise.withResolvers<void>();
  const { kube } = await connectMockServer(({ method }, response) => {
    methods.push(method);
    response.on("close", closed.resolve);
  });
  const secondRequestError = Promise.withResolvers<Error>();
  const step = async (_, context) => {
    await context.kube.request(GET).catch(() => {});
    await context.kube.request({ method: "DELETE", path: "/" }).catch(secondRequestError.resolve);
  };
  const log = { warn: vi.fn() };
  const send = vi.fn();
  const handler = createFunctionHandler(
    { name: "f", triggers: [], steps: { step } },
    { loadPlane: async () => ({ kube, settings: defaultSettings }), log, send },
  );
  const ref = { apiVersion: "v1", kind: "Thing", name: "a" };
  await handler([{ version: 1, controlPlane: "p", step: "step", ref, observedAt: Date.now() }], { remainingMs: 5000 });
  expect(send.mock.calls).toMatchObject([[[{ task: { isRetry: true } }]]]);
  await closed.promise;
  expect((await secondRequestError.promise).message).toMatch(/cancelled at its deadline/);
  expect(methods).toEqual(["GET"]);
});

describe("a compressed response", () => {
  const sendGzip =
    (body: Buffer): RequestListener =>
    ({ headers }, response) =>
      headers["accept-encoding"] === "gzip"
        ? response.writeHead(200, { "content-encoding": "gzip" }).end(body)
        : response.end("plain");
  const request = { ...GET, acceptsGzip: true, maxBytes: MIB };

  it("is requested and decoded only on request", async () => {
    const { connection } = await connectMockServer(sendGzip(gzipSync("x".repeat(MIB / 2))));
    expect(await connection.readText(GET)).toBe("plain");
    const responseText = await runWithAccount({ budget: createBudget() }, () => connection.readText(request));
    expect(responseText).toHaveLength(MIB / 2);
  });

  it.each([
    ["exceeds the limit once decompressed", gzipSync(Buffer.alloc(20 * MIB)), /larger than 1 MiB/],
    ["exceeds the limit and decodes to nothing", Buffer.concat(Array(60_000).fill(gzipSync(""))), /larger than 1 MiB/],
    ["is truncated", gzipSync("x".repeat(1000)).subarray(0, 15), /cannot reach .*unexpected end/],
    ["is not gzip", Buffer.from("plain text"), /cannot reach .*incorrect header/],
  ])("fails if it %s", async (_name, body, expectedMessage) => {
    const { connection } = await connectMockServer(sendGzip(body));
    await expect(connection.readText(request)).rejects.toThrow(expectedMessage);
  });

  it("fails if the server stalls within it", async () => {
    const stall: RequestListener = (_request, response) =>
      response.writeHead(200, { "content-encoding": "gzip" }).write(gzipSync("x").subarray(0, 12));
    const { connection } = await connectMockServer(stall, 50);
    await expect(connection.readText(request)).rejects.toThrow(/timed out/);
  });
});
