import type { Cluster } from "../api/cluster.ts";
import type { KubeObject } from "../api/meta.ts";
import type { ResourceType } from "../api/resource-type.ts";
import type { Settings } from "../api/settings.ts";
import type { WebhookLookup } from "../domain/interpreter-webhooks/webhook.ts";
import type { Interpreter } from "../domain/interpreters/interpreter.ts";
import type { KubeClient } from "../kube/client.ts";
import type { PlaneBudget } from "../kube/limits/plane-budget.ts";

export type LogFields = Record<string, unknown>;
export type Logger = Record<"debug" | "info" | "warn" | "error", (message: string, fields?: LogFields) => void>;
/** One control plane, as the relay and the functions reach it. */
export interface Plane {
  name: string;
  /** The version of the Secrets Manager secret that configures it, if one does. */
  secretVersion?: string;
  settings: Settings;
  /** The rules that Flotilla ships. In a task's context it also has the plane's own: see `readTaskRules`. */
  interpreter: Interpreter;
  kube: KubeClient;
  /** The cluster that hosts the control plane. Planes on one host share one client. */
  host: KubeClient;
  /** A client for a Push member, from the Cluster's endpoint and Secret. */
  connectMember(cluster: Cluster): Promise<KubeClient>;
  /** The outcomes of the plane's interpreter webhooks. */
  getWebhookOutcome: WebhookLookup;
  /** The plane's resource limits in a process that may serve other planes. */
  budget?: PlaneBudget;
}

/** The valid objects of one kind. The same instance is returned for as long as none of them changes. */
export interface Collection<T> {
  /** Sorted by namespace and name. Never modify them. */
  items: readonly T[];
  /** The objects that fail schema validation. */
  malformed: readonly { object: KubeObject; validationError: string }[];
  find(name: string, namespace?: string): T | undefined;
}

export interface CollectionOptions {
  /**
   * Reads from the server regardless of `task.marks`, as a deletion requires. For an overwrite, "recent" also accepts a
   * list that satisfies that `CachePolicy`.
   */
  consistentRead?: boolean | "recent";
  /** Makes no request if `task.marks` shows that the plane has no object of the kind, even with a cold cache. */
  skipIfKnownEmpty?: boolean;
  /** A `KubeClient` selects a member. */
  server?: "plane" | "host" | KubeClient;
  namespace?: string;
}

/** The part of a task's context that repositories use. */
export interface RepositoryContext extends Plane {
  log: Logger;
  now(): number;
  /**
   * A whole small collection (clusters, policies, nodes), no older than `task.marks`. Empty if the kind is not served.
   */
  readCollection<T extends KubeObject>(type: ResourceType<T>, options?: CollectionOptions): Promise<Collection<T>>;
  /** Records a Kubernetes Warning Event on an object. Repeats make no new Event, and failures are only logged. */
  recordWarning(object: KubeObject, reason: string, message: string): Promise<void>;
}
