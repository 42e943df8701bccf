import { DeleteMessageBatchCommand, type Message, ReceiveMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import { mapValues, Semaphore } from "es-toolkit";
import { sqsOptions } from "../../../infra/aws/client-options.ts";
import { type ExecutionEnvironment, startExecutionEnvironment } from "./execution-environment.ts";
import { buildQueueUrl, resolveName, resolveValue } from "./intrinsics.ts";
import { listResources, type PackagedStack } from "./packaged-stack.ts";

export interface Invocation {
  functionName: string;
  messages: Message[];
  durationMs: number;
  /** Set for a cold start. */
  initDurationMs?: number;
  kubeRequestCount: number;
}

export interface LambdaOptions {
  /** Lowers each mapping's maximum concurrency. Cold starts share this machine's cores. */
  maxInstances?: number;
  /** Receives the functions' log lines, instead of `logs`. */
  onLog?(line: string): void;
  /** Additional environment variables of every function. */
  env?: NodeJS.ProcessEnv;
}

/** `stop` waits for a long poll: moto would hide the messages that it returns to an aborted one. */
const LONG_POLL_SECONDS = 2;

const buildSqsRecord = ({ MessageId, ReceiptHandle, Body, Attributes }: Message, eventSourceARN: string) => ({
  messageId: MessageId,
  receiptHandle: ReceiptHandle,
  body: Body,
  attributes: Attributes,
  eventSource: "aws:sqs",
  eventSourceARN,
});

/** The environment in which a process calls `endpoint` as the role with the logical ID `role`. */
export const buildAwsEnvironment = (endpoint: string, role: string) => ({
  AWS_ENDPOINT_URL: endpoint,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_REGION: "us-east-1",
  AWS_ACCESS_KEY_ID: role,
  AWS_SECRET_ACCESS_KEY: "testing",
});

/**
 * Emulates the template's event source mappings. Each polls its queue, and runs the packaged bundle with its function's
 * environment, role and timeout.
 */
export function startLambdas(
  endpoint: string,
  stack: PackagedStack,
  { maxInstances = 2, onLog, env }: LambdaOptions = {},
) {
  const logs: string[] = [];
  const invocations: Invocation[] = [];
  const warmPools: ExecutionEnvironment[][] = [];
  const runningBatches = new Set<Promise<void>>();
  let isStopped = false;

  async function pollEventSource({ EventSourceArn, FunctionName, BatchSize, ScalingConfig }): Promise<void> {
    const functionName = resolveName(stack, FunctionName);
    const lambda = listResources(stack, "AWS::Lambda::Function").find((fn) => fn.FunctionName === functionName);
    const QueueUrl = buildQueueUrl(resolveName(stack, EventSourceArn));
    const role = resolveName(stack, lambda.Role);
    const credentials = { accessKeyId: role, secretAccessKey: "testing" };
    const sqs = new SQSClient({ ...sqsOptions, endpoint, region: "us-east-1", credentials });
    const environmentOptions = {
      bundleFile: stack.bundleFile,
      exportName: lambda.Handler.split(".")[1],
      timeoutMs: lambda.Timeout * 1000,
      env: {
        ...buildAwsEnvironment(endpoint, role),
        ...mapValues(lambda.Environment.Variables, (value) => resolveValue(stack, value)),
        AWS_LAMBDA_FUNCTION_NAME: functionName,
        AWS_LAMBDA_INITIALIZATION_TYPE: "on-demand",
        FLOTILLA_ALLOW_LOOPBACK: "true",
        ...env,
      },
      onLog: onLog ?? ((line: string) => void logs.push(line)),
    };
    const warmPool: ExecutionEnvironment[] = [];
    warmPools.push(warmPool);

    /** After a crash or a timeout, the batch stays hidden until its visibility timeout expires. */
    async function processBatch(messages: Message[]): Promise<void> {
      const warmEnvironment = warmPool.pop();
      const environment = warmEnvironment ?? (await startExecutionEnvironment(environmentOptions));
      const Records = messages.map((message) => buildSqsRecord(message, resolveValue(stack, EventSourceArn)));
      const { response, ...usage } = await environment.invoke({ Records }).catch(async (error) => {
        await environment.stop();
        throw error;
      });
      warmPool.push(environment);
      const initDurationMs = warmEnvironment ? undefined : environment.initDurationMs;
      invocations.push({ functionName, messages, initDurationMs, ...usage });
      const failedIds = response.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
      const Entries = messages
        .filter(({ MessageId }) => !failedIds.includes(MessageId))
        .map(({ MessageId, ReceiptHandle }) => ({ Id: MessageId, ReceiptHandle }));
      if (Entries.length) await sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
    }

    const concurrency = new Semaphore(Math.min(maxInstances, ScalingConfig?.MaximumConcurrency ?? maxInstances));
    const receiveCommand = new ReceiveMessageCommand({
      QueueUrl,
      MaxNumberOfMessages: BatchSize,
      WaitTimeSeconds: LONG_POLL_SECONDS,
      MessageSystemAttributeNames: ["All"],
    });
    while (!isStopped) {
      await concurrency.acquire();
      const { Messages = [] } = await sqs.send(receiveCommand);
      const batch = (Messages.length ? processBatch(Messages) : Promise.resolve())
        .catch((error) => environmentOptions.onLog(`an invocation of ${functionName} failed: ${error}`))
        .finally(() => {
          runningBatches.delete(batch);
          concurrency.release();
        });
      runningBatches.add(batch);
    }
  }

  const pollers = listResources(stack, "AWS::Lambda::EventSourceMapping").map(pollEventSource);

  /** Discards the warm instances, so that each function's next invocation is a cold start. */
  async function stopWarmInstances(): Promise<void> {
    await Promise.all(warmPools.flatMap((warmPool) => warmPool.splice(0)).map((environment) => environment.stop()));
  }

  async function stop(): Promise<void> {
    isStopped = true;
    await Promise.all(pollers);
    await Promise.all(runningBatches);
    await stopWarmInstances();
  }

  return { logs, invocations, isIdle: () => runningBatches.size === 0, stopWarmInstances, stop };
}
