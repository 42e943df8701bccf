import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import type { Logger } from "../../../shared/repositories/context.ts";

export interface HealthReportOptions {
  /** For each plane, whether it is served. */
  getPlaneStates(): ReadonlyMap<string, boolean>;
  reportHealth(unservedPlaneCount: number): Promise<void>;
  log: Logger;
  signal: AbortSignal;
}

/** The period of the alarms that evaluate the reports. */
const PERIOD_MS = 60_000;

/** Reports at once, and then every `PERIOD_MS` until `signal` aborts. */
export function startHealthReports(options: HealthReportOptions): void {
  const { getPlaneStates, reportHealth, log, signal } = options;
  let lastErrorMessage: string | undefined;

  async function sendReport(): Promise<void> {
    const unservedPlaneCount = [...getPlaneStates().values()].filter((isServed) => !isServed).length;
    const errorMessage = await reportHealth(unservedPlaneCount).then(() => undefined, getErrorMessage);
    if (errorMessage && errorMessage !== lastErrorMessage) log.warn("cannot report health", { error: errorMessage });
    lastErrorMessage = errorMessage;
  }

  const timer = setInterval(sendReport, PERIOD_MS).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
  void sendReport();
}
