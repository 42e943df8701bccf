import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { buildRequestBody, parseResponseBody } from "../../shared/domain/interpreter-webhooks/messages.ts";
import type { Webhook, WebhookLookup, WebhookOutcome } from "../../shared/domain/interpreter-webhooks/webhook.ts";
import { type Operation, type OperationArguments, RuleError } from "../../shared/domain/interpreters/operations.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import {
  MAX_CALLS_PER_PLANE,
  MAX_CALLS_PER_WEBHOOK,
  MAX_RESPONSE_BYTES,
  MAX_WEBHOOK_CACHE_BYTES,
  MAX_WEBHOOK_RESPONSE_BYTES,
} from "../../shared/kube/limits/limits.ts";
import { getRequestScope } from "../../shared/kube/limits/request-scope.ts";
import { estimateHeapBytes, parseResponse } from "../../shared/kube/limits/response-json.ts";
import { PendingCallError } from "../../shared/kube/session/call-session.ts";
import { ApiError, getErrorMessage, UnreachableError } from "../../shared/kube/transport/errors.ts";
import { sanitizeText } from "../../shared/text/sanitize.ts";
import type { GuardOptions } from "./endpoint-guard.ts";
import { WebhookEndpoints } from "./webhook-endpoints.ts";

const RESULT_MAX_AGE_MS = 60_000;
const CIRCUIT_OPEN_MS = 5000;
const MAX_MESSAGE_LENGTH = 500;
const MAX_WEBHOOKS = 1000;
/** The estimated heap of a cache entry, without its result. */
const ENTRY_BYTES = 256;

interface WebhookState {
  limitConcurrency: LimitFunction;
  responseCount: number;
  /** Until `closesAt`, by `Date.now()`, each call fails with `errorMessage` and sends no request. */
  openCircuit?: { errorMessage: string; closesAt: number };
}

/** Calls one control plane's interpreter webhooks, and caches their valid results. */
export class WebhookClient {
  readonly #endpoints: WebhookEndpoints;
  readonly #limitConcurrency = pLimit(MAX_CALLS_PER_PLANE);
  readonly #results = new LRUCache<string, WebhookOutcome>({
    maxSize: MAX_WEBHOOK_CACHE_BYTES,
    ttl: RESULT_MAX_AGE_MS,
  });
  readonly #states = new LRUCache<string, WebhookState>({
    maxSize: MAX_WEBHOOKS,
    sizeCalculation: () => 1,
    memoMethod: () => ({ limitConcurrency: pLimit(MAX_CALLS_PER_WEBHOOK), responseCount: 0 }),
  });

  constructor(kube: KubeClient, guard: GuardOptions) {
    this.#endpoints = new WebhookEndpoints(kube, guard);
  }

  /** Throws `PendingCallError` if neither the task nor the cache has the outcome. */
  readonly getOutcome = ((webhook, operation, args) => {
    const key = computeDigest([webhook.revision, operation, args]);
    const outcome = getRequestScope().calls?.findResult(key) ?? this.#results.get(key);
    if (outcome) return outcome;
    const send = (): Promise<WebhookOutcome> => this.#callWebhook(key, webhook, operation, args);
    throw new PendingCallError([{ key, webhookName: webhook.name, send }]);
  }) as WebhookLookup;

  close(): void {
    this.#endpoints.close();
  }

  async #callWebhook(
    key: string,
    webhook: Webhook,
    operation: Operation,
    args: OperationArguments[Operation],
  ): Promise<WebhookOutcome> {
    const { account, signal } = getRequestScope();
    const state = this.#states.memo(webhook.revision);
    const uid = randomUUID();
    try {
      const text = await state.limitConcurrency(() =>
        this.#limitConcurrency(() => this.#sendRequest(webhook, state, buildRequestBody(uid, operation, args))),
      );
      account?.reserveForWrite(estimateHeapBytes(text, "POST", MAX_WEBHOOK_RESPONSE_BYTES));
      const outcome = { result: parseResponseBody(uid, operation, args, parseResponse(text, "POST")) };
      // A patched object retains the unchanged parts of the request's.
      const resultBytes = estimateHeapBytes(JSON.stringify(outcome), "POST", MAX_RESPONSE_BYTES);
      account?.reserve(resultBytes);
      this.#results.set(key, outcome, { size: ENTRY_BYTES + resultBytes });
      return outcome;
    } catch (error) {
      signal?.throwIfAborted();
      const message = error instanceof RuleError ? error.detail : getErrorMessage(error);
      return { errorMessage: sanitizeText(message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed()) };
    }
  }

  async #sendRequest(webhook: Webhook, state: WebhookState, body: object): Promise<string> {
    const { openCircuit, responseCount } = state;
    if (openCircuit && Date.now() < openCircuit.closesAt) throw new Error(openCircuit.errorMessage);
    const { connection, path } = await this.#endpoints.resolveEndpoint(webhook);
    const { timeoutMs } = webhook;
    const signal = AbortSignal.timeout(timeoutMs);
    // The idle timeout is longer, so that a timeout always has the same message.
    const limits = { signal, timeoutMs: 2 * timeoutMs, maxBytes: MAX_WEBHOOK_RESPONSE_BYTES };
    try {
      const text = await connection.readText({ method: "POST", path, body, ...limits });
      state.responseCount++;
      return text;
    } catch (error) {
      // The body of an error may quote the object.
      if (error instanceof ApiError) throw new Error(`the response has the HTTP status ${error.status}`);
      if (!(error instanceof UnreachableError) || getRequestScope().signal?.aborted) throw error;
      const errorMessage = signal.aborted ? `no response within timeoutSeconds=${timeoutMs / 1000}` : error.message;
      // If another call got a response meanwhile, this call's arguments may be the cause.
      if (state.responseCount === responseCount)
        state.openCircuit = { errorMessage, closesAt: Date.now() + CIRCUIT_OPEN_MS };
      throw new Error(errorMessage);
    }
  }
}
