import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Lease, leases } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import {
  HEARTBEAT_DURATION_SECONDS,
  heartbeatLease,
  SERVED_NAME,
  SERVED_SECRET_VERSION,
  SERVING_ERROR,
} from "../../../shared/api/heartbeat.ts";
import { FIELD_MANAGER } from "../../../shared/api/keys.ts";
import { computeBackoffMs } from "../../../shared/kube/backoff.ts";
import { buildObjectPath, buildQueryString } from "../../../shared/kube/paths.ts";
import { getErrorMessage, hasStatus } from "../../../shared/kube/transport/errors.ts";
import type { Logger, Plane } from "../../../shared/repositories/context.ts";
import { formatMicroTime } from "./leader-election.ts";

export interface HeartbeatOptions {
  /** Why the relay cannot serve the plane, beyond what one list of its Clusters shows. */
  getRelayError(): string | undefined;
  log: Logger;
  periodMs?: number;
}

const RENEWALS_PER_DURATION = 3;
const FIRST_RETRY_MS = 500;
/** For a plane from Secrets Manager, since AWS bills the bytes of each request. */
const AWS_DURATION_SECONDS = 90;

/** Tenants read it, so it names no host. */
const HOLDER_IDENTITY = `flotilla_${randomUUID()}`;

/** Checks periodically that one plane can be served, and records the result on that plane's heartbeat Lease. */
export class Heartbeat {
  readonly #plane: Pick<Plane, "name" | "secretVersion" | "kube">;
  readonly #options: HeartbeatOptions;
  readonly #durationSeconds: number;
  readonly #controller = new AbortController();
  readonly #loop: Promise<void>;
  #isServing = false;
  #lease: Lease | undefined;
  #lastWarning: string | undefined;

  constructor(plane: Pick<Plane, "name" | "secretVersion" | "kube">, options: HeartbeatOptions) {
    this.#plane = plane;
    this.#options = options;
    this.#durationSeconds = plane.secretVersion ? AWS_DURATION_SECONDS : HEARTBEAT_DURATION_SECONDS;
    this.#loop = this.#runLoop();
  }

  /** The result of the latest check. A Lease that cannot be written does not change it. */
  get isServing(): boolean {
    return this.#isServing;
  }

  stop(): void {
    this.#controller.abort();
  }

  /** Stops, and clears the Lease's holder unless another process has renewed it since. */
  async release(): Promise<void> {
    this.stop();
    await this.#loop;
    if (!this.#lease) return;
    const spec = { holderIdentity: "", renewTime: formatMicroTime() };
    // On failure the Lease expires instead.
    await this.#plane.kube.patch(leases, this.#lease, { spec }).catch(() => {});
  }

  async #runLoop(): Promise<void> {
    const { signal } = this.#controller;
    const { periodMs = (this.#durationSeconds * 1000) / RENEWALS_PER_DURATION } = this.#options;
    let failureCount = 0;
    while (!signal.aborted) {
      const servingError = await this.#readServingError();
      if (signal.aborted) return;
      this.#isServing = servingError === undefined;
      const writeError = await this.#renewLease(servingError).then(() => undefined, getErrorMessage);
      if (servingError) this.#warnOnce("cannot serve a control plane", servingError);
      else this.#warnOnce("cannot write the heartbeat Lease, so status reports NotServed", writeError);
      failureCount = servingError ? failureCount + 1 : 0;
      const delayMs = servingError ? computeBackoffMs(failureCount, FIRST_RETRY_MS, periodMs) : periodMs;
      await sleep(delayMs, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  /** An open watch continues after its permission is revoked, so this sends a separate request. */
  #readServingError(): Promise<string | undefined> {
    return this.#plane.kube.readPage(clusters, { limit: 1, metadataOnly: true }).then(
      () => this.#options.getRelayError(),
      (error) => (hasStatus(error, 404) ? "it serves no Clusters; run flotilla install" : getErrorMessage(error)),
    );
  }

  /** Unconditional: any process that serves the plane may renew it. */
  async #renewLease(servingError: string | undefined): Promise<void> {
    const { kube, name, secretVersion = "" } = this.#plane;
    const spec = {
      holderIdentity: HOLDER_IDENTITY,
      leaseDurationSeconds: this.#durationSeconds,
      renewTime: formatMicroTime(),
    };
    const annotations = {
      [SERVING_ERROR]: servingError ?? "",
      [SERVED_NAME]: name,
      [SERVED_SECRET_VERSION]: secretVersion,
    };
    const metadata = { ...heartbeatLease, annotations };
    const lease = { apiVersion: leases.apiVersion, kind: leases.kind, metadata, spec };
    const path =
      buildObjectPath(leases, heartbeatLease) + buildQueryString({ fieldManager: FIELD_MANAGER, force: "true" });
    // An apply also creates the Lease, under a permission that RBAC can limit to its name.
    this.#lease = await kube.write(leases, {
      method: "PATCH",
      path,
      contentType: "application/apply-patch+yaml",
      body: lease,
    });
  }

  #warnOnce(message: string, error: string | undefined): void {
    if (error && error !== this.#lastWarning)
      this.#options.log.warn(message, { controlPlane: this.#plane.name, error });
    this.#lastWarning = error;
  }
}
