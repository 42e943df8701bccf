import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import split from "split2";

const RUNTIME_SCRIPT = `
  const { parentPort, workerData: { bundleUrl, exportName } } = require("node:worker_threads");
  const { subscribe } = require("node:diagnostics_channel");
  let kubeRequestCount = 0;
  // Every call to AWS has the root path.
  const countRequest = ({ request }) => { if (request.path !== "/") kubeRequestCount++; };
  for (const channel of ["http.client.request.start", "undici:request:create"]) subscribe(channel, countRequest);
  const loadStartedAt = performance.now();
  import(bundleUrl).then((module) => {
    parentPort.on("message", async ({ event, awsRequestId, deadline }) => {
      kubeRequestCount = 0;
      const startedAt = performance.now();
      const context = { awsRequestId, getRemainingTimeInMillis: () => deadline - Date.now() };
      const response = await module[exportName](event, context);
      parentPort.postMessage({ response, kubeRequestCount, durationMs: performance.now() - startedAt });
    });
    parentPort.postMessage(performance.now() - loadStartedAt);
  });
`;

interface EnvironmentOptions {
  bundleFile: string;
  exportName: string;
  timeoutMs: number;
  env: NodeJS.ProcessEnv;
  onLog(line: string): void;
}

export type ExecutionEnvironment = Awaited<ReturnType<typeof startExecutionEnvironment>>;

/** One instance of a Lambda: a worker thread that loads the bundle, with its own caches and connections. */
export async function startExecutionEnvironment({ bundleFile, exportName, timeoutMs, env, onLog }: EnvironmentOptions) {
  const workerData = { bundleUrl: pathToFileURL(bundleFile).href, exportName };
  const worker = new Worker(RUNTIME_SCRIPT, { eval: true, execArgv: [], stdout: true, stderr: true, env, workerData });
  for (const stream of [worker.stdout, worker.stderr]) stream.pipe(split()).on("data", onLog);
  worker.on("error", (error) => onLog(`the execution environment crashed: ${error.stack}`));
  const exitController = new AbortController();
  worker.on("exit", () => exitController.abort());
  const [initDurationMs] = await once(worker, "message");
  return {
    initDurationMs: initDurationMs as number,
    /** Rejects if the handler throws, exits or exceeds `timeoutMs`. */
    async invoke(event: object) {
      worker.postMessage({ event, awsRequestId: randomUUID(), deadline: Date.now() + timeoutMs });
      const signal = AbortSignal.any([exitController.signal, AbortSignal.timeout(timeoutMs)]);
      const [result] = await once(worker, "message", { signal });
      return result;
    },
    stop: () => worker.terminate(),
  };
}
