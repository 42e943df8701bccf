import type { IncomingMessage } from "node:http";
import type { Request } from "../../shared/kube/transport/connection.ts";
import { UnreachableError } from "../../shared/kube/transport/errors.ts";
import { ReauthenticatingConnection } from "./reauthenticating-connection.ts";

/** The cooldown lasts this many times the duration of the failed request. */
const COOLDOWN_FACTOR = 3;
/** A faster failure, such as a refused connection, delays no other task and starts no cooldown. */
const SLOW_FAILURE_THRESHOLD_MS = 500;

/**
 * A circuit breaker: after a slow `UnreachableError`, requests fail immediately during a cooldown, so an unresponsive
 * plane cannot exhaust the Lambda concurrency.
 */
export class FailFastConnection extends ReauthenticatingConnection {
  #cooldown?: { until: number; error: UnreachableError };

  override async openStream(request: Request): Promise<IncomingMessage> {
    const startedAt = Date.now();
    if (this.#cooldown && startedAt < this.#cooldown.until) throw this.#cooldown.error;
    try {
      return await super.openStream(request);
    } catch (error) {
      const elapsedMs = Date.now() - startedAt;
      if (error instanceof UnreachableError && !request.signal?.aborted && elapsedMs >= SLOW_FAILURE_THRESHOLD_MS) {
        this.#cooldown = { until: Date.now() + COOLDOWN_FACTOR * elapsedMs, error };
      }
      throw error;
    }
  }
}
