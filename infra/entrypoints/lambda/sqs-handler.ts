import middy, { type MiddlewareObj } from "@middy/core";
import sqsPartialBatchFailure from "@middy/sqs-partial-batch-failure";
import type { SQSEvent, SQSRecord } from "aws-lambda";
import { catalog } from "../../../functions/catalog.ts";
import type { GroupName } from "../../../functions/groups.ts";
import type { Publish } from "../../../shared/api/messages/change.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import type { Logger } from "../../../shared/repositories/context.ts";
import type { FunctionDefinition } from "../../../shared/runtime/function.ts";
import type { TaskHost } from "../../../shared/runtime/handler.ts";
import type { QueuedTask } from "../../aws/group-messages.ts";
import { parseRecordBody } from "../../aws/parse-record.ts";
import { assembleWatches } from "../../relay/assemble-watches.ts";
import { PlaneRun, type RunEntry } from "./plane-run.ts";
import { SlowPartitions } from "./slow-partitions.ts";

export interface GroupHost extends TaskHost {
  /** Puts each task on its group's queue, delayed until its `notBefore` or as long as the queue allows. */
  send(tasks: QueuedTask[]): Promise<void>;
  publish: Publish;
}

export interface GroupHandlerOptions {
  group: GroupName;
  host: GroupHost;
  /** By default the catalog. */
  functions?: readonly FunctionDefinition[];
  /** They run first, and see the final response. */
  outerMiddlewares?: MiddlewareObj<SQSEvent>[];
}

/** Time before Lambda's timeout in which the output of the finished tasks is sent. */
const DEADLINE_MARGIN_MS = 3000;

/** `sqsPartialBatchFailure` turns an exception into a failure of every record, so Lambda does not log it. */
function logBatchError(log: Logger): MiddlewareObj {
  return { onError: ({ error }) => void log.error("a batch failed", { error: getErrorMessage(error) }) };
}

/**
 * The Lambda handler of a group. A task that fails is queued again on its own, so a record fails only if it is invalid,
 * one of its tasks cannot be retried, or its control plane's output was not sent.
 */
export function createSqsHandler({ group, host, functions = catalog, outerMiddlewares = [] }: GroupHandlerOptions) {
  const { log } = host;
  const chainedWatches = assembleWatches(functions).filter(({ cache }) => cache?.isChained);
  const slowPartitions = new SlowPartitions();

  function logInvalidMessage(error: unknown): void {
    // A syntax error quotes the body.
    log.error("cannot read a message", { problem: error instanceof SyntaxError ? "not JSON" : getErrorMessage(error) });
  }

  /** Undefined for an invalid record. */
  function parseRecord({ body, attributes }: SQSRecord, recordIndex: number): RunEntry[] | undefined {
    const isRedelivered = Number(attributes?.ApproximateReceiveCount) > 1;
    try {
      return parseRecordBody(body, { group, functions, onInvalidItem: logInvalidMessage }).map(({ fn, task }) => ({
        fn,
        task: { ...task, isRetry: isRedelivered || task.isRetry, isReplay: undefined },
        recordIndexes: [recordIndex],
        isReplay: isRedelivered || Boolean(task.isReplay),
      }));
    } catch (error) {
      return void logInvalidMessage(error);
    }
  }

  /** Returns the indexes of the failed records. Each plane sends its own output, so none waits for another. */
  async function runPlane(controlPlane: string, entries: RunEntry[], timeoutMs: number): Promise<number[]> {
    const recordIndexes = entries.flatMap((entry) => entry.recordIndexes);
    if (timeoutMs <= 0) return recordIndexes;
    try {
      const planeRun = new PlaneRun({ group, functions, chainedWatches, host, slowPartitions, timeoutMs });
      const { queuedTasks, events, failedRecordIndexes } = await planeRun.run(entries);
      await Promise.all([queuedTasks.length && host.send(queuedTasks), events.length && host.publish(events)]);
      return failedRecordIndexes;
    } catch (error) {
      log.warn("could not send a batch's output", { controlPlane, error: getErrorMessage(error) });
      return recordIndexes;
    }
  }

  return (
    // middy's own early timeout would fail the whole batch, the finished tasks included.
    middy<SQSEvent>({ timeoutEarlyInMillis: 0 })
      .use(outerMiddlewares)
      // Its default logger would print whole records.
      .use(sqsPartialBatchFailure({ logger: () => {} }))
      .use(logBatchError(log))
      .handler(async ({ Records }, context) => {
        const entriesByRecord = Records.map(parseRecord);
        const entries = entriesByRecord.flatMap((recordEntries) => recordEntries ?? []);
        const timeoutMs = context.getRemainingTimeInMillis() - DEADLINE_MARGIN_MS;
        const planeRuns = [...Map.groupBy(entries, ({ task }) => task.controlPlane)].map(([name, planeEntries]) =>
          runPlane(name, planeEntries, timeoutMs),
        );
        const failedIndexes = new Set((await Promise.all(planeRuns)).flat());
        return entriesByRecord.map((recordEntries, index) => ({
          status: recordEntries && !failedIndexes.has(index) ? "fulfilled" : "rejected",
        }));
      })
  );
}
