import { Logger } from "@aws-lambda-powertools/logger";
import { injectLambdaContext } from "@aws-lambda-powertools/logger/middleware";
import { Metrics } from "@aws-lambda-powertools/metrics";
import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SQSClient } from "@aws-sdk/client-sqs";
import * as z from "zod";
import { groups } from "../../../functions/groups.ts";
import type { LogFields } from "../../../shared/repositories/context.ts";
import { escapeControlCharacters } from "../../../shared/text/sanitize.ts";
import { clientOptions, sqsOptions } from "../../aws/client-options.ts";
import { getQueueUrlVariable } from "../../aws/group-messages.ts";
import { getBusName, METRIC_NAMESPACE, stageSchema } from "../../aws/names.ts";
import { PlaneSecrets } from "../../aws/plane-secrets.ts";
import { createPublisher } from "../../aws/publisher.ts";
import { cidrListSchema } from "../../control-planes/address-ranges.ts";
import { parseInput } from "../../control-planes/plane-source.ts";
import { createPlaneCache } from "./plane-cache.ts";
import { createSqsHandler, type GroupHost } from "./sqs-handler.ts";
import { flushMetrics, TaskMetrics } from "./task-metrics.ts";
import { retryFailedRecords, sendDeadLetters, TaskQueue } from "./task-queue.ts";

const environmentSchema = z.object({
  FLOTILLA_GROUP: z.enum(groups.map(({ name }) => name)),
  FLOTILLA_STAGE: stageSchema,
  FLOTILLA_FAILED_QUEUE_URL: z.url(),
  /** For emulators only: on Lambda, the runtime API listens on loopback. */
  FLOTILLA_ALLOW_LOOPBACK: z.stringbool().default(false),
  FLOTILLA_ALLOWED_MEMBER_CIDRS: cidrListSchema.default([]),
  FLOTILLA_ALLOWED_INTERPRETER_CIDRS: cidrListSchema.default([]),
});

const env = parseInput(environmentSchema, process.env, "the environment");
const queueUrlsSchema = z.object(Object.fromEntries(groups.map(({ name }) => [getQueueUrlVariable(name), z.url()])));
const queueUrls = parseInput(queueUrlsSchema, process.env, "the environment");
const group = env.FLOTILLA_GROUP;

const logger = new Logger({
  serviceName: "flotilla",
  // A log viewer prints the decoded strings.
  jsonReplacerFn: (_key, value) => (typeof value === "string" ? escapeControlCharacters(value) : value),
});
const createLogMethod =
  (level: "debug" | "info" | "warn" | "error") =>
  (message: string, fields: LogFields = {}) =>
    logger[level](message, fields);

const guard = {
  allowLoopback: env.FLOTILLA_ALLOW_LOOPBACK,
  allowedCidrs: env.FLOTILLA_ALLOWED_MEMBER_CIDRS,
  interpreterCidrs: env.FLOTILLA_ALLOWED_INTERPRETER_CIDRS,
};
const log = {
  debug: createLogMethod("debug"),
  info: createLogMethod("info"),
  warn: createLogMethod("warn"),
  error: createLogMethod("error"),
};
const queue = new TaskQueue({
  client: new SQSClient(sqsOptions),
  group,
  getQueueUrl: (name) => queueUrls[getQueueUrlVariable(name)] as string,
  deadLetterQueueUrl: env.FLOTILLA_FAILED_QUEUE_URL,
  log,
});
const metrics = new TaskMetrics(
  new Metrics({ namespace: METRIC_NAMESPACE, serviceName: getBusName(env.FLOTILLA_STAGE) }),
);

const host: GroupHost = {
  loadPlane: createPlaneCache(
    new PlaneSecrets(new SecretsManagerClient(clientOptions), env.FLOTILLA_STAGE, guard, "functions"),
    guard,
  ),
  send: (tasks) => queue.send(tasks),
  publish: createPublisher({
    client: new EventBridgeClient(clientOptions),
    bus: getBusName(env.FLOTILLA_STAGE),
    log,
    maxAttempts: 4,
  }),
  log,
  recordTask: (sample) => metrics.add(sample),
};

export const handler = createSqsHandler({
  group,
  host,
  outerMiddlewares: [
    // An event may hold objects, so POWERTOOLS_LOGGER_LOG_EVENT must not log it.
    injectLambdaContext(logger, { logEvent: false }),
    flushMetrics(metrics),
    retryFailedRecords(queue, log),
    sendDeadLetters(queue, log),
  ],
});
