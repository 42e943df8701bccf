const MIN_INTERVAL_MS = 2000;
const MAX_INTERVAL_MS = 30_000;
/** The interval is at least this multiple of the last poll's duration, which bounds the load on the server. */
const DURATION_FACTOR = 4;

/**
 * Calls `poll` now, and then at intervals that double up to `MAX_INTERVAL_MS`. Returns a function that resets the
 * interval to `MIN_INTERVAL_MS`.
 */
export function startBackoffPolling(poll: () => Promise<void>): () => void {
  let intervalMs = MIN_INTERVAL_MS;
  let [startedAt, finishedAt] = [0, 0];
  /** Undefined during a poll. */
  let timer: NodeJS.Timeout | undefined;
  const schedulePoll = (): void => {
    clearTimeout(timer);
    const dueAt = finishedAt + Math.max(intervalMs, DURATION_FACTOR * (finishedAt - startedAt));
    timer = setTimeout(runPoll, Math.max(0, dueAt - Date.now())).unref();
  };
  const runPoll = async (): Promise<void> => {
    timer = undefined;
    intervalMs = Math.min(2 * intervalMs, MAX_INTERVAL_MS);
    startedAt = Date.now();
    await poll();
    finishedAt = Date.now();
    schedulePoll();
  };
  void runPoll();
  return () => {
    intervalMs = MIN_INTERVAL_MS;
    if (timer) schedulePoll();
  };
}
