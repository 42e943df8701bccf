import type { IncomingMessage } from "node:http";
import { Connection, type ConnectionOptions, type Request } from "../../shared/kube/transport/connection.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";

/** Calls `onUnauthorized` after a 401, so that its owner can discard cached credentials. */
export class ReauthenticatingConnection extends Connection {
  /** The time of the last 401, in epoch ms. */
  unauthorizedAt = 0;
  readonly #onUnauthorized: (() => void) | undefined;

  constructor(options: ConnectionOptions, onUnauthorized?: () => void) {
    super(options);
    this.#onUnauthorized = onUnauthorized;
  }

  override openStream(request: Request): Promise<IncomingMessage> {
    return super.openStream(request).catch((error) => {
      if (hasStatus(error, 401)) {
        this.unauthorizedAt = Date.now();
        this.#onUnauthorized?.();
      }
      throw error;
    });
  }
}
