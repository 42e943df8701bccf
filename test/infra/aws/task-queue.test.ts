import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { parseRecordBody } from "../../../infra/aws/parse-record.ts";
import { createSqsHandler } from "../../../infra/entrypoints/lambda/sqs-handler.ts";
import { sendDeadLetters, TaskQueue } from "../../../infra/entrypoints/lambda/task-queue.ts";

const NOW = 1_800_000_000_000;
const buildTask = (changes = {}, group = "delivery") => ({
  group,
  fn: { name: "check-nodes" },
  task: {
    version: 1,
    controlPlane: "east",
    step: "check",
    ref: { apiVersion: "v1", kind: "Node", name: "a" },
    observedAt: NOW,
    ...changes,
  },
});

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"], now: NOW }));
afterEach(() => void vi.useRealTimers());

function createQueue(...responses: object[]) {
  const [calls, queueUrls, log] = [[], [], { error: vi.fn() }];
  const send = async ({ input }) => queueUrls.push(input.QueueUrl) && (responses[calls.push(input.Entries) - 1] ?? {});
  const queue = new TaskQueue({ client: { send }, group: "delivery", getQueueUrl: (group) => group, log } as never);
  return { queue, calls, queueUrls, log };
}

test.each([
  ["no deadline", undefined, 0],
  ["a past deadline", NOW - 5000, 0],
  ["a fraction of a second", NOW + 1200, 2],
  ["a day", NOW + 86_400_000, 900],
])("the delay for %s is rounded up, and capped at SQS's limit", async (_, notBefore, DelaySeconds) => {
  const { queue, calls } = createQueue();
  await queue.send([buildTask({ notBefore })]);
  expect(calls).toMatchObject([[{ DelaySeconds, MessageGroupId: "east" }]]);
  expect(JSON.parse(calls[0][0].MessageBody).notBefore).toBe(notBefore);
});

test("tasks are sent in batches of ten, and only the failed entry is resent", async () => {
  const { queue, calls } = createQueue({ Failed: [{ Id: "3", Code: "InternalError", SenderFault: false }] });
  await queue.send(Array.from({ length: 25 }, (_, index) => buildTask({ controlPlane: `${index}` })));
  expect(calls.map(({ length }) => length)).toEqual([10, 10, 5, 1]);
  expect(calls[3][0].MessageBody).toBe(calls[0][3].MessageBody);
});

test("one plane's tasks with the same delay share messages, but a retry does not", async () => {
  const { queue, calls } = createQueue();
  const otherTasks = [{ notBefore: NOW + 5000 }, { controlPlane: "west" }, { failureCount: 1 }, { failureCount: 1 }];
  await queue.send([
    ...Array.from({ length: 30 }, () => buildTask()),
    ...otherTasks.map((changes) => buildTask(changes)),
  ]);
  const options = { group: "delivery", functions: [{ name: "check-nodes", steps: {} }] } as never;
  expect(calls[0].map(({ MessageBody }) => parseRecordBody(MessageBody, options).length)).toEqual([25, 5, 1, 1, 1, 1]);
});

test("each task goes to its group's queue, and names its function", async () => {
  const { queue, calls, queueUrls } = createQueue();
  await queue.send([buildTask({ changedAt: 5 }, "slow"), buildTask()]);
  expect(queueUrls).toEqual(["slow", "delivery"]);
  expect(JSON.parse(calls[0][0].MessageBody)).toEqual({ function: "check-nodes", ...buildTask().task });
});

test("an entry that is refused for its content is sent without its object, and then dropped alone", async () => {
  const refusal = { Failed: [{ Id: "0", Code: "InvalidMessageContents", SenderFault: true }] };
  const { queue, calls, log } = createQueue(refusal, refusal);
  await queue.send([buildTask({ object: { metadata: { name: "a" } } }), buildTask({ controlPlane: "west" })]);
  const hasObject = ({ MessageBody }) => "object" in JSON.parse(MessageBody);
  expect(calls.map((entries) => entries.map(hasObject))).toEqual([[true, false], [false]]);
  expect(log.error.mock.calls).toMatchObject([[expect.any(String), { code: "InvalidMessageContents" }]]);
});

test("an entry that is denied fails the send", async () => {
  const { queue } = createQueue({ Failed: [{ Id: "0", Code: "AccessDenied", SenderFault: true }] });
  await expect(queue.send([buildTask()])).rejects.toThrow("AccessDenied");
});

test("characters that SQS rejects are escaped", async () => {
  const { queue, calls } = createQueue();
  await queue.send([buildTask({ cursor: "\uffff" })]);
  expect(calls[0][0].MessageBody).toContain('"cursor":"\\uffff"');
});

test("the visibility timeout of a failed record doubles, up to five minutes", async () => {
  const { queue, calls } = createQueue();
  await queue.shortenVisibilityTimeout(
    ["1", "2", "5", "10"].map((count) => ({ attributes: { ApproximateReceiveCount: count } })) as never,
  );
  expect(calls[0].map(({ VisibilityTimeout }) => VisibilityTimeout)).toEqual([2, 4, 32, 300]);
});

test("a record is dead-lettered only if it fails from its tenth receive, and is kept if that cannot be sent", async () => {
  const deadLetters = [];
  const send = async ({ input }) =>
    input.MessageBody === "unsendable" ? Promise.reject(new Error("denied")) : deadLetters.push(input);
  const log = { warn: vi.fn(), error: vi.fn() };
  const queue = new TaskQueue({ client: { send }, deadLetterQueueUrl: "failed", log } as never);
  const handler = createSqsHandler({
    group: "delivery",
    host: { log },
    outerMiddlewares: [sendDeadLetters(queue, log)],
  } as never);
  const emptyBatch = JSON.stringify({ "detail-type": "Objects Changed", detail: { changes: [] } });
  const Records = [
    ["ninth", "invalid", 9],
    ["tenth", "invalid", 10],
    ["unsendable", "unsendable", 10],
    ["throttled", emptyBatch, 500],
  ].map(([messageId, body, count]) => ({ messageId, body, attributes: { ApproximateReceiveCount: String(count) } }));
  const { batchItemFailures } = await handler(
    { Records } as never,
    { getRemainingTimeInMillis: () => 30_000 } as never,
  );
  expect(batchItemFailures).toEqual([{ itemIdentifier: "ninth" }, { itemIdentifier: "unsendable" }]);
  expect(deadLetters).toEqual([{ QueueUrl: "failed", MessageBody: "invalid" }]);
});
