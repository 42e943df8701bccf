import type * as z from "zod";
import type { BusEvent, Change, ChangeType } from "../api/messages/change.ts";
import type { Task } from "../api/messages/task.ts";
import type { KubeObject, ObjectRef } from "../api/meta.ts";
import type { ResourceType } from "../api/resource-type.ts";
import type { KubeClient } from "../kube/client.ts";
import type { CachePolicy } from "../kube/session/read-session.ts";
import type { RepositoryContext } from "../repositories/context.ts";
import type { Watch, WatchedField } from "./watch.ts";

/** A step's name, with its payload if it takes one. */
export type StepCall = string | { step: string; payload: unknown };

/** A step's dependencies, for one task. `Next` is the union of the calls that it may enqueue. */
export interface Context<in Next extends StepCall = never> extends RepositoryContext {
  /** The validated object of `task.ref`: `task.object` if set, or else read with `client`. Undefined if not found. */
  readObject<T extends KubeObject>(
    type: ResourceType<T>,
    options?: { client?: KubeClient; cache?: CachePolicy },
  ): Promise<T | undefined>;
  /** Queues another step of this function. It is sent once the current step has succeeded. */
  enqueue: (
    next: Next,
    ref: ObjectRef,
    options?: Pick<Task, "object" | "notBefore" | "background" | "isSpeculative" | "changedAt">,
  ) => void;
  /** Queues the current step with the same `ref` and payload, at `cursor` or else at the first page. */
  enqueuePage(cursor?: string): void;
  /** Whether other functions have tasks to which a speculative one would yield. Always false on AWS. */
  hasOtherTasks(): boolean;
  /** Puts events on the bus, once the current step has succeeded. */
  publish(event: BusEvent): void;
}

/** Returned by a step that must run again at a time (epoch ms). It may run sooner, or twice. */
export interface RequeueResult {
  at: number;
}

/**
 * Reconciles from the current state. If it throws a 409, it runs again immediately without `task.object` and
 * `task.marks`. A `MalformedError` is reported on its object and not retried. Any other error is retried with backoff.
 */
export type Step<Next extends StepCall = never> = (
  task: Task,
  context: Context<Next>,
) => Promise<RequeueResult | undefined>;

interface PayloadFormat<Payload> {
  /** It must describe JSON. Tasks merge only if their payloads are equal. */
  payloadSchema: z.ZodType<Payload>;
  /** Converts a queued task that has no `payload`, from a release that encoded it in `ref` or `cursor`. */
  migrateTask?(task: Task): Task;
}

/** A step that takes a payload. */
export function defineStep<Payload, Next extends StepCall = never>({
  run,
  ...format
}: PayloadFormat<Payload> & {
  run: (task: Task, context: Context<Next>, payload: NoInfer<Payload>) => Promise<RequeueResult | undefined>;
}): NoInfer<Step<Next> & PayloadFormat<Payload>> {
  const step: Step<Next> = async (task, context) => run(task, context, format.payloadSchema.parse(task.payload));
  return Object.assign(step, format);
}

export interface Trigger<Name extends string = string, Payload = unknown> {
  watch: Watch;
  /** By default, all but `tick`. */
  types?: readonly ChangeType[];
  /** Matches if one of these has changed or, unless the type is `modified`, has a value. By default, any event. */
  fields?: readonly WatchedField[];
  /** Watched for this trigger but not in its rule: those that `getObjectRef` tests, or all if it has no `fields`. */
  extraFields?: readonly WatchedField[];
  step: Name;
  /** The task's `ref`; by default the changed object. Undefined drops the event. */
  getObjectRef?(change: Change): ObjectRef | undefined;
  getPayload?(change: Change): Payload;
  /** Tasks merge only if their values are equal. */
  getMergeKey?(change: Change): string | undefined;
  /** On the in-memory bus, yields to tasks that deliver workloads. Inherited by the tasks that it queues. */
  background?: boolean;
}

export interface FunctionDefinition {
  name: string;
  summary: string;
  triggers: readonly Trigger[];
  /** Watches that trigger nothing here, but whose `task.marks` validate this function's caches, or that time its ticks. */
  cacheWatches?: readonly Watch[];
  steps: Readonly<Record<string, Step<StepCall> & Partial<PayloadFormat<unknown>>>>;
  /** How long an event waits in the queue, so that a burst is handled once. */
  debounceMs?: number;
  /** On the in-memory bus, its background tasks yield to other functions' too, and so aggregate their results once. */
  isAggregator?: boolean;
  /** Tasks in different partitions never wait for each other, so that one slow member does not block the rest. */
  getPartition?(task: Task): string | undefined;
  /** On AWS, the steps that run only in a group of their own: see `functions/groups.ts`. */
  stepGroups?: Readonly<Record<string, "probes" | "collection">>;
  /** Whether it calls `context.publish`, and so may put events on the bus. */
  canPublish?: boolean;
  /** The Karmada component that does the same job. */
  replaces?: "karmada-scheduler" | "karmada-controller-manager";
}

/** `S` is `unknown` in the compiler's first pass over `steps` with an inline call, such as `createWorkFanOut(…)`. */
type StepPayload<S> = unknown extends S ? unknown : S extends PayloadFormat<infer Payload> ? Payload : undefined;

type DeclaredCall<Steps> = {
  [Name in keyof Steps & string]:
    | { step: Name; payload: StepPayload<Steps[Name]> }
    | (undefined extends StepPayload<Steps[Name]> ? Name : never);
}[keyof Steps & string];

type DeclaredTrigger<Steps> = { [Name in keyof Steps & string]: Trigger<Name, StepPayload<Steps[Name]>> }[keyof Steps &
  string];

/**
 * Compiles only if each trigger and each `enqueue` names a key of `steps`, with that step's payload.
 * Queued tasks store the keys, so write each one out: a shorthand property would change with its handler's name.
 */
export function defineFunction<Steps extends Record<string, unknown>>(
  definition: Omit<FunctionDefinition, "steps" | "triggers"> & {
    steps: Steps & NoInfer<Record<keyof Steps, Step<DeclaredCall<Steps>>>>;
    triggers: readonly NoInfer<DeclaredTrigger<Steps>>[];
  },
): FunctionDefinition {
  return definition as FunctionDefinition;
}

type FieldListKey = "fields" | "extraFields";

/** A trigger whose fields are checked against its watch's kind. */
export function defineTrigger<T extends KubeObject, const Name extends string, Payload = undefined>(
  watch: Watch<T>,
  trigger: Omit<Trigger<Name, Payload>, "watch" | FieldListKey> &
    Partial<Record<FieldListKey, readonly WatchedField<NoInfer<T>>[]>>,
): Trigger<NoInfer<Name>, NoInfer<Payload>> {
  return { watch, ...trigger };
}

/** The `ref` of a step that covers a whole collection. It is constant, so that the step's tasks merge. */
export function buildCollectionRef({ apiVersion, kind }: ResourceType, namespace?: string): ObjectRef {
  return { apiVersion, kind, namespace, name: "*" };
}
