/** Reports a task that keeps failing as a `Blocked` Event, and deletes that Event once the task succeeds. */

import { uniq } from "es-toolkit";
import { LRUCache } from "lru-cache";
import { bindingTypes } from "../api/binding.ts";
import { kubeEvents } from "../api/builtin.ts";
import { getTaskKey, type Task } from "../api/messages/task.ts";
import { formatTimestamp, getGroup, getRef, type KubeObject, type ObjectRef } from "../api/meta.ts";
import { parseExecutionNamespace } from "../api/names.ts";
import { MalformedError } from "../api/resource-type.ts";
import { works } from "../api/work.ts";
import { getTemplateRef } from "../domain/bindings/ownership.ts";
import { getManifests } from "../domain/bindings/works.ts";
import { computeDigest } from "../json/digest.ts";
import type { KubeClient } from "../kube/client.ts";
import { getRequestScope, runInScope } from "../kube/limits/request-scope.ts";
import { DeferredCallError } from "../kube/session/call-session.ts";
import { ApiError, getErrorMessage, hasStatus, UnreachableError } from "../kube/transport/errors.ts";
import { isValidObject } from "../kube/validation.ts";
import { BLOCKED_LABEL } from "./blocked-tasks.ts";
import type { TaskEnvironment } from "./context.ts";
import { SoftTimeoutError } from "./deadline.ts";
import type { FunctionDefinition } from "./function.ts";

const REPORT_AFTER_MS = 3000;
/** By then a conflict has passed, and an unreachable cluster is not Ready, which ends its tasks and is reported once. */
const REPORT_TRANSIENT_AFTER_MS = 60_000;
const REPORT_TIMEOUT_MS = 10_000;
const REFRESH_PERIOD_MS = 30_000;
const MAX_MESSAGE_LENGTH = 1024;
const DEFAULT_NAMESPACE = "default";

interface FailureState {
  firstFailedAt: number;
  reportedAt?: number;
}

/** A cache that only saves requests. The Event is the durable record. */
const failureCaches = new WeakMap<KubeClient, LRUCache<string, FailureState>>();

const getEventName = (fn: FunctionDefinition, task: Task): string =>
  `flotilla.${computeDigest([fn.name, getTaskKey(task)])}`;

/** A namespace that is being deleted accepts no Event. */
const getEventNamespaces = ({ ref }: Task): string[] => uniq([ref.namespace || DEFAULT_NAMESPACE, DEFAULT_NAMESPACE]);

/** The object's UID, which `kubectl describe` needs, and its template: itself, or that of a binding or Work. */
async function readInvolvedObject(kube: KubeClient, ref: ObjectRef): Promise<{ uid?: string; template?: ObjectRef }> {
  const object = await kube
    .resolve(ref)
    .then((type) => kube.get(type, ref))
    .catch(() => undefined);
  if (!object) return {};
  const { uid } = object.metadata;
  const isOfType = ({ apiVersion, kind }: { apiVersion: string; kind: string }): boolean =>
    ref.apiVersion === apiVersion && ref.kind === kind;
  const bindingType = bindingTypes.find(isOfType);
  if (bindingType && isValidObject(bindingType, object)) return { uid, template: getTemplateRef(object) };
  const [manifest] = isOfType(works) && isValidObject(works, object) ? getManifests(object) : [];
  if (manifest) return { uid, template: getRef(manifest) };
  return { uid, template: getGroup(ref.apiVersion).endsWith(".karmada.io") ? undefined : ref };
}

/** Includes the server's message only if `template` is known and is not a Secret, since it may quote that object. */
export function describeFailure(error: unknown, template: { kind: string } | undefined): string {
  const canQuote = error instanceof ApiError && template !== undefined && template.kind !== "Secret";
  const detail = canQuote && (error.invalidFields ?? error.withheldExplanation);
  const message = getErrorMessage(error);
  return (detail ? `${message}: ${detail}` : message).slice(0, MAX_MESSAGE_LENGTH);
}

async function saveEvent(kube: KubeClient, event: KubeObject): Promise<void> {
  const stored = await kube.get(kubeEvents, event.metadata);
  const { message, lastTimestamp } = event;
  await (stored ? kube.patch(kubeEvents, stored, { message, lastTimestamp }) : kube.create(kubeEvents, event));
}

async function writeEvent(
  kube: KubeClient,
  fn: FunctionDefinition,
  task: Task,
  error: unknown,
  firstFailedAt: number,
): Promise<void> {
  const { ref } = task;
  const { uid, template } = await readInvolvedObject(kube, ref);
  const cluster = parseExecutionNamespace(ref.namespace);
  const message = `${fn.name} keeps failing${cluster ? ` on ${cluster}` : ""}: ${describeFailure(error, template)}`;
  for (const namespace of getEventNamespaces(task)) {
    try {
      return await saveEvent(kube, {
        apiVersion: "v1",
        kind: "Event",
        metadata: { namespace, name: getEventName(fn, task), labels: { [BLOCKED_LABEL]: "true" } },
        involvedObject: { ...ref, uid, namespace: namespace === ref.namespace ? namespace : undefined },
        related: template ?? ref,
        type: "Warning",
        reason: "Blocked",
        message,
        source: { component: fn.name },
        firstTimestamp: formatTimestamp(firstFailedAt),
        lastTimestamp: formatTimestamp(Date.now()),
      });
    } catch (rejection) {
      if (namespace === DEFAULT_NAMESPACE || !hasStatus(rejection, 403, 404)) throw rejection;
    }
  }
}

async function reportFailure(
  fn: FunctionDefinition,
  task: Task,
  { plane, log }: TaskEnvironment,
  error: unknown,
): Promise<void> {
  const [now, name] = [Date.now(), getEventName(fn, task)];
  const cache = failureCaches.getOrInsertComputed(
    plane.kube,
    () => new LRUCache({ maxSize: 10_000, sizeCalculation: () => 1 }),
  );
  // On Lambda, another instance may have made the earlier attempts.
  const failure = cache.get(name) ?? { firstFailedAt: task.isRetry ? task.observedAt : now };
  cache.set(name, failure);
  const isTransient = error instanceof UnreachableError || hasStatus(error, 409);
  const thresholdMs = isTransient ? REPORT_TRANSIENT_AFTER_MS : REPORT_AFTER_MS;
  if (now - failure.firstFailedAt < thresholdMs || now - (failure.reportedAt ?? 0) < REFRESH_PERIOD_MS) return;
  failure.reportedAt = now;
  // Not in the task's scope, whose deadline or memory limit may be the cause of the failure.
  const scope = { budget: plane.budget, signal: AbortSignal.timeout(REPORT_TIMEOUT_MS) };
  await runInScope(scope, () => writeEvent(plane.kube, fn, task, error, failure.firstFailedAt)).catch((rejection) =>
    log.warn("could not record an Event", { reason: "Blocked", error: getErrorMessage(rejection) }),
  );
}

async function clearFailure(fn: FunctionDefinition, task: Task, { plane, log }: TaskEnvironment): Promise<void> {
  const cache = failureCaches.get(plane.kube);
  if (!cache?.size && !task.isRetry) return;
  const name = getEventName(fn, task);
  const wasReported = task.isRetry || cache?.get(name)?.reportedAt !== undefined;
  cache?.delete(name);
  for (const namespace of wasReported ? getEventNamespaces(task) : []) {
    await plane.kube
      .delete(kubeEvents, { apiVersion: "v1", kind: "Event", metadata: { namespace, name } })
      .catch((error) => log.warn("could not delete an Event", { reason: "Blocked", error: getErrorMessage(error) }));
  }
}

/** Runs one attempt of a task. It makes no request for a task that has not failed. */
export async function trackFailures<T>(
  fn: FunctionDefinition,
  task: Task,
  environment: TaskEnvironment,
  attempt: () => Promise<T>,
): Promise<T> {
  try {
    const result = await attempt();
    await clearFailure(fn, task, environment);
    return result;
  } catch (error) {
    const reason = getRequestScope().signal?.reason ?? error;
    // A malformed object has its own Event, and its task is not retried.
    if (error instanceof MalformedError) await clearFailure(fn, task, environment);
    else if (!(reason instanceof SoftTimeoutError || reason instanceof DeferredCallError))
      await reportFailure(fn, task, environment, reason);
    throw error;
  }
}
