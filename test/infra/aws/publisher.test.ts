import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { MAX_BATCH_BYTES, splitIntoBatches } from "../../../infra/aws/batches.ts";
import { createPublisher } from "../../../infra/aws/publisher.ts";

const buildEvent = (name: string, detail = {}) => ({
  source: "flotilla.relay",
  "detail-type": "Object Changed",
  detail: { controlPlane: "a", name, ...detail },
});
const buildEvents = (count: number, detail = {}) =>
  Array.from({ length: count }, (_, index) => buildEvent(String(index), detail));

/** A publisher whose bus rejects each entry with the result of `getErrorCode`, or accepts it if that is undefined. */
function createTestPublisher(
  getErrorCode = (_detail, _callNumber: number): string | undefined | Promise<never> => undefined,
  options = {},
) {
  const calls = [];
  const send = async ({ input }) => {
    const details = input.Entries.map(({ Detail }) => JSON.parse(Detail));
    const callNumber = calls.push(details);
    return {
      Entries: await Promise.all(
        details.map(async (detail) => ({ ErrorCode: await getErrorCode(detail, callNumber) })),
      ),
    };
  };
  const log = { error: vi.fn() };
  const publish = createPublisher({ client: { send }, bus: "bus", log, maxAttempts: 3, ...options } as never);
  return { publish, calls, log, listSentNames: () => calls.map((details) => details.map(({ name }) => name)) };
}

test("batches preserve order, respect both limits, and are as full as possible", async () => {
  const sum = (sizes: number[]) => sizes.reduce((a, b) => a + b, 0);
  const size = fc.oneof(fc.integer({ min: 1, max: 500 }), fc.integer({ min: 1, max: MAX_BATCH_BYTES }));
  await fc.assert(
    fc.property(fc.array(size, { maxLength: 60, size: "max" }), (sizes) => {
      const batches = splitIntoBatches(sizes, (bytes) => bytes);
      expect(batches.flat()).toEqual(sizes);
      for (const [index, batch] of batches.entries()) {
        expect(batch.length <= 10 && sum(batch) <= MAX_BATCH_BYTES).toBe(true);
        expect(batch.length === 10 || sum(batch) + (batches[index + 1]?.[0] ?? Infinity) > MAX_BATCH_BYTES).toBe(true);
      }
    }),
    { seed: 1 },
  );
});

test("size is counted in bytes, not characters", async () => {
  const { publish, calls } = createTestPublisher();
  await publish(buildEvents(10, { object: { text: "語".repeat(19_000) } }));
  expect(calls.map(({ length }) => length)).toEqual([4, 4, 2]);
});

test("a large object is omitted from its event", async () => {
  const { publish, calls } = createTestPublisher();
  await publish([
    buildEvent("small", { object: { text: "x" } }),
    buildEvent("large", { object: { text: "x".repeat(2e6) } }),
  ]);
  expect(calls[0].map(({ object }) => object)).toEqual([{ text: "x" }, undefined]);
});

test("an event that is too large without its object is dropped alone, and reported", async () => {
  const { publish, listSentNames, log } = createTestPublisher();
  await publish([buildEvent("a"), buildEvent("x".repeat(300_000)), buildEvent("b")]);
  expect(listSentNames()).toEqual([["a"], ["b"]]);
  expect(log.error.mock.calls).toMatchObject([[expect.any(String), { controlPlane: "a", code: "TooLarge" }]]);
});

test.each([
  ["alone", { object: { text: "refused" } }],
  ["in a batch", { changes: [{ object: { text: "refused" } }] }],
])("a change whose object is refused %s is published as a reference", async (_, detail) => {
  const isRefused = (sent) => JSON.stringify(sent).includes("refused");
  const { publish, listSentNames, log } = createTestPublisher((sent) =>
    isRefused(sent) ? "MalformedDetail" : undefined,
  );
  await publish([buildEvent("0"), buildEvent("1", detail)]);
  expect(listSentNames()).toEqual([["0", "1"], ["1"]]);
  expect(log.error).not.toHaveBeenCalled();
});

test.each(["MalformedDetail", "InvalidArgument"])(
  "an entry that gets %s is dropped alone, and reported",
  async (code) => {
    const { publish, listSentNames, log } = createTestPublisher(({ name }) => (name === "1" ? code : undefined));
    await publish(buildEvents(3, { ref: { apiVersion: "v1", kind: "Node", name: "n" } }));
    expect(listSentNames()).toEqual([["0", "1", "2"]]);
    expect(log.error.mock.calls).toMatchObject([
      [expect.any(String), { object: expect.stringContaining("Node"), code }],
    ]);
  },
);

test("a caller's retry sends no entry that was accepted", async () => {
  const { publish, listSentNames } = createTestPublisher(({ name }, callNumber) =>
    name === "1" && callNumber === 1 ? "AccessDeniedException" : undefined,
  );
  const events = buildEvents(12);
  await expect(publish(events)).rejects.toThrow("AccessDeniedException");
  await publish(events);
  expect(listSentNames().slice(2)).toEqual([["1"]]);
});

test("only the entries that failed are sent again", async () => {
  const errorCodes = { 1: "ThrottlingException", 3: "InternalFailure" };
  const { publish, listSentNames } = createTestPublisher(({ name }, callNumber) =>
    callNumber === 1 ? errorCodes[name] : undefined,
  );
  await publish(buildEvents(4));
  expect(listSentNames()).toEqual([
    ["0", "1", "2", "3"],
    ["1", "3"],
  ]);
});

test.each([
  ["AccessDeniedException", 1],
  ["ThrottlingException", 3],
])("an entry that keeps failing with %s is sent %i times, and reported", async (code, attemptCount) => {
  const { publish, calls } = createTestPublisher(({ name }) => (name === "0" ? code : undefined));
  await expect(publish(buildEvents(2))).rejects.toThrow(`rejected 1 of 2 entries: ${code}`);
  expect(calls).toHaveLength(attemptCount);
});

test("a plane whose calls hang uses four connections, and blocks no other plane", async () => {
  const { publish, calls } = createTestPublisher(({ controlPlane }) =>
    controlPlane === "a" ? new Promise(() => {}) : undefined,
  );
  void publish(buildEvents(1000));
  await publish([buildEvent("other", { controlPlane: "b" })]);
  expect(calls.map(([{ controlPlane }]) => controlPlane)).toEqual(["a", "a", "a", "a", "b"]);
});

test("a burst is limited to its plane's rate, and no event is lost", async () => {
  const { publish, calls } = createTestPublisher(undefined, { eventsPerSecond: 100 });
  const startTime = performance.now();
  await Promise.all([publish(buildEvents(150)), publish([buildEvent("other", { controlPlane: "b" })])]);
  expect(performance.now() - startTime).toBeGreaterThan(450);
  expect(calls.flat()).toHaveLength(151);
  expect(calls.findIndex(([{ name }]) => name === "other")).toBeLessThan(10);
});
