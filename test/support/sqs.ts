import type { GroupName } from "../../functions/groups.ts";
import { createSqsHandler } from "../../infra/entrypoints/lambda/sqs-handler.ts";

/** The Lambda handler of `group` for one function. It takes tasks, events or bodies, and returns the failed indexes. */
export function createFunctionHandler(fn, host, { group = "delivery" as GroupName, outerMiddlewares = [] } = {}) {
  const handler = createSqsHandler({
    group,
    functions: [fn],
    host: { send: async () => {}, ...host },
    outerMiddlewares,
  });
  return async (messages: readonly unknown[], { remainingMs = 60_000, receiveCount = 1 } = {}): Promise<number[]> => {
    const Records = messages.map((message, index) => ({
      messageId: String(index),
      body: typeof message === "string" ? message : JSON.stringify({ function: fn.name, ...Object(message) }),
      attributes: { ApproximateReceiveCount: String(receiveCount) },
    }));
    const { batchItemFailures } = await handler({ Records }, { getRemainingTimeInMillis: () => remainingMs });
    return batchItemFailures.map(({ itemIdentifier }) => Number(itemIdentifier));
  };
}
