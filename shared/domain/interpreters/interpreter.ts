import { sortBy, uniqBy } from "es-toolkit";
import type { MemberObjectStatus } from "../../api/binding.ts";
import { type GroupVersionKind, getGroup, type KubeObject } from "../../api/meta.ts";
import type { Health } from "../../api/work.ts";
import { computeDigest } from "../../json/digest.ts";
import { filterKeys, getPathValue, isRecord, type Path, setPathValue } from "../../json/tree.ts";
import { isBuiltIn } from "./built-in-kinds.ts";
import { aggregateCustomStatus, reflectCustomStatus, type StatusRules } from "./custom-status.ts";
import { checkInferredReadiness, getInferredHealthCause } from "./inferred-health.ts";
import {
  catchRuleError,
  type Operation,
  type OperationArguments,
  type OperationResults,
  RuleError,
  type RuleOrigin,
  type RuleSource,
} from "./operations.ts";
import { CLUSTER_NOT_READY, invalidateConditions, parseConditions } from "./parts/conditions.ts";
import { type Dependency, getDependencyKey } from "./parts/dependency.ts";
import type {
  Component,
  HealthCause,
  KindRules,
  MemberStatus,
  PodCounts,
  ReplicaInfo,
  ScalePaths,
} from "./parts/kind-rules.ts";
import { listPodDependencies } from "./parts/pod-dependencies.ts";
import { computePodRequirements } from "./parts/pod-requirements.ts";
import type { WorkloadPodSpec } from "./parts/pod-spec.ts";
import { aggregateProgress } from "./template-status.ts";

const getStatus = ({ status }: KubeObject) => (isRecord(status) ? status : undefined);

function omitUndefined(fields: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

/** The fields of `KindRules` of which any one defines the operation. */
const RULE_FIELDS: Record<Operation, readonly (keyof KindRules)[]> = {
  InterpretReplica: ["getReplicas"],
  InterpretComponent: ["getComponents"],
  ReviseReplica: ["replicasPath", "reviseReplicas"],
  Retain: ["retainFields"],
  InterpretStatus: ["reflectStatus"],
  AggregateStatus: ["aggregateStatus", "summedFields"],
  InterpretHealth: ["getHealthCause"],
  InterpretDependency: ["podSpecPath", "getDependencies"],
};

/** What one control plane adds to the rules that Flotilla ships. */
export interface CustomRules {
  customizations?: readonly RuleSource[];
  webhooks?: readonly RuleSource[];
  getScalePaths?(gvk: GroupVersionKind): ScalePaths | undefined;
  /** Changes with each customization or webhook that targets `gvk`. Undefined if none does. */
  getConfigurationDigest?(gvk: GroupVersionKind): string | undefined;
  /** Called before a source's `RuleError` is thrown. `object` is the rule's argument. */
  onRuleError?(error: RuleError, object: KubeObject): void;
}

/** Keyed by kind and then by API group, so that a lookup builds no key. */
type RulesIndex = Map<string, Map<string, KindRules>>;

/**
 * One control plane's rules for reading and editing objects of any kind. It is immutable and its methods are pure. For
 * each operation, the first rule that exists answers, even with a `RuleError`: a customization, a webhook, a bundled or
 * built-in rule, an inferred one. Each method has a default for a kind with no rule.
 */
export class Interpreter {
  #rules: RulesIndex = new Map();
  #customRules: CustomRules = {};
  /** In order of precedence. */
  #sources: readonly RuleSource[] = [];

  constructor(kinds: readonly KindRules[]) {
    for (const rules of kinds) this.#rules.getOrInsertComputed(rules.kind, () => new Map()).set(rules.group, rules);
  }

  /** A new interpreter, in which each field of `customRules` replaces this one's. */
  withCustomRules(customRules: CustomRules): Interpreter {
    const interpreter = new Interpreter([]);
    interpreter.#rules = this.#rules;
    interpreter.#customRules = { ...this.#customRules, ...customRules };
    const { customizations = [], webhooks = [] } = interpreter.#customRules;
    interpreter.#sources = [customizations, webhooks].flatMap((sources) =>
      sortBy(sources, [({ origin }) => origin.name]),
    );
    return interpreter;
  }

  /** The rule that answers `operation`, or undefined if the default applies. Of united dependency scripts, the first. */
  getRuleOrigin(gvk: GroupVersionKind, operation: Operation): RuleOrigin | undefined {
    const source = this.#findSource(gvk, operation);
    if (source) return source.origin;
    const rules = this.#getRules(gvk);
    if (rules && RULE_FIELDS[operation].some((field) => rules[field])) {
      return { type: isBuiltIn(gvk) ? "built-in" : "bundled" };
    }
    return this.#hasInferredRule(gvk, operation) ? { type: "inferred" } : undefined;
  }

  /** Whether any kind has a script or a webhook. */
  hasCustomRules(): boolean {
    return this.#sources.length > 0;
  }

  /** Whether Flotilla ships no rules for the kind, so that its scale subresource matters. */
  canInferRules(gvk: GroupVersionKind): boolean {
    return !this.#getRules(gvk) && !isBuiltIn(gvk);
  }

  /** A digest of what the control plane adds to the kind's rules. Undefined if it adds nothing. */
  getRevision(gvk: GroupVersionKind): string | undefined {
    const digest = this.#customRules.getConfigurationDigest?.(gvk);
    const scalePaths = this.#customRules.getScalePaths && this.canInferRules(gvk) ? this.getScalePaths(gvk) : undefined;
    return digest || scalePaths ? computeDigest([digest, scalePaths]) : undefined;
  }

  /** The paths of the kind's scale subresource, if its CRD has one. */
  getScalePaths(gvk: GroupVersionKind): ScalePaths | undefined {
    return this.#customRules.getScalePaths?.(gvk);
  }

  hasReplicasRule(gvk: GroupVersionKind): boolean {
    return this.getRuleOrigin(gvk, "InterpretReplica") !== undefined;
  }

  /** The replica count and requirements of `template`, or undefined if it has no replicas. */
  getReplicas(template: KubeObject): ReplicaInfo | undefined {
    const source = this.#findSource(template, "InterpretReplica");
    if (source) return this.#runRule(source, "InterpretReplica", { object: template });
    const rules = this.#getRules(template);
    if (!rules?.getReplicas) {
      const path =
        this.#hasInferredRule(template, "InterpretReplica") && this.getScalePaths(template)?.specReplicasPath;
      const replicas = path ? getPathValue(template, path) : undefined;
      // An absent count is the operator's default, which is unknown. It is not 0.
      return Number.isInteger(replicas) && Number(replicas) >= 0 ? { replicas: Number(replicas) } : undefined;
    }
    const replicas = rules.getReplicas(template);
    const replicaRequirements = rules.getRequirements
      ? rules.getRequirements(template)
      : computePodRequirements(this.#getPodSpec(template));
    return replicaRequirements ? { replicas, replicaRequirements } : { replicas };
  }

  getComponents(template: KubeObject): Component[] {
    const source = this.#findSource(template, "InterpretComponent");
    if (source) return this.#runRule(source, "InterpretComponent", { object: template });
    return this.#getRules(template)?.getComponents?.(template) ?? [];
  }

  /** The path of the field that is set to one cluster's assigned replicas, if it is declared. */
  getReplicasPath(gvk: GroupVersionKind): Path | undefined {
    const rules = this.#getRules(gvk);
    return rules ? rules.replicasPath : this.getScalePaths(gvk)?.specReplicasPath;
  }

  /** The template with its replica count set to `replicas`. At a `replicasPath`, an omitted count stays omitted. */
  reviseReplicas(template: KubeObject, replicas: number): KubeObject {
    const source = this.#findSource(template, "ReviseReplica");
    if (source) return this.#runRule(source, "ReviseReplica", { object: template, replicas });
    const rules = this.#getRules(template);
    if (rules?.reviseReplicas) return rules.reviseReplicas(template, replicas);
    const path = this.getReplicasPath(template);
    return path && getPathValue(template, path) !== undefined ? setPathValue(template, path, replicas) : template;
  }

  getPodSpecPath(gvk: GroupVersionKind): Path | undefined {
    return this.#getRules(gvk)?.podSpecPath;
  }

  hasPodSpec(gvk: GroupVersionKind): boolean {
    return this.getPodSpecPath(gvk) !== undefined;
  }

  /** A custom resource may run pods through its operator. */
  canRunPods(gvk: GroupVersionKind): boolean {
    return this.hasPodSpec(gvk) || !isBuiltIn(gvk);
  }

  /** Whether image, command and argument overriders apply to the containers of the kind's pod spec. */
  canOverrideContainers(gvk: GroupVersionKind): boolean {
    return !this.#getRules(gvk)?.skipsContainerOverriders;
  }

  /** The dependencies of all `templates`, deduplicated and sorted. */
  getDependencies(...templates: KubeObject[]): Dependency[] {
    const dependencies = templates.flatMap((template) =>
      this.#listDependencies(template).map(({ apiVersion, kind, namespace, ...selector }) => ({
        apiVersion,
        kind,
        namespace: namespace || template.metadata.namespace,
        ...selector,
      })),
    );
    return sortBy(uniqBy(dependencies, getDependencyKey), [getDependencyKey]);
  }

  /** Removes the fields that the control plane's API server populated. `template` is the object before overrides. */
  pruneManifest(manifest: KubeObject, template: KubeObject): KubeObject {
    return this.#getRules(manifest)?.pruneManifest?.(manifest, template) ?? manifest;
  }

  /** `desired`, with the values from `live` of the fields that the member owns. */
  retainFields(desired: KubeObject, live: KubeObject): KubeObject {
    const source = this.#findSource(desired, "Retain");
    if (source) return this.#runRule(source, "Retain", { object: desired, observed: live });
    return this.#getRules(desired)?.retainFields?.(desired, live) ?? desired;
  }

  /** Describes each field that `retainFields` keeps although `manifest` omits it, and a user may expect removed. */
  describeRetainedFields(manifest: KubeObject, live: KubeObject): string[] {
    if (this.#findSource(manifest, "Retain")) return [];
    return this.#getRules(manifest)?.describeRetainedFields?.(manifest, live) ?? [];
  }

  /** Whether a rule that was written for the kind decides its health. An inferred one does not count. */
  hasHealthRule(gvk: GroupVersionKind): boolean {
    const origin = this.getRuleOrigin(gvk, "InterpretHealth");
    return origin !== undefined && origin.type !== "inferred";
  }

  /** A built-in kind with no rule is Healthy. Throws the `RuleError` of a custom rule. */
  interpretHealth(live: KubeObject): Health {
    const source = this.#findSource(live, "InterpretHealth");
    if (source) return this.#runRule(source, "InterpretHealth", { object: live }) ? "Healthy" : "Unhealthy";
    const cause = this.#getHealthCause(live);
    if (!cause) return "Healthy";
    return cause.isUnknown ? "Unknown" : "Unhealthy";
  }

  /**
   * Why `live`, which was built from a reflected status, is not Healthy. It runs no custom rule, since those return no
   * cause. For a kind that has one, only a conventional condition can be the cause.
   */
  getReflectedHealthCause(live: KubeObject): HealthCause | undefined {
    const hasCustomRule = this.#findSource(live, "InterpretHealth") ?? this.#findSource(live, "InterpretStatus");
    return hasCustomRule ? checkInferredReadiness(live.status) : this.#getHealthCause(live);
  }

  /** As `interpretHealth`, but Unknown if the rule fails. */
  getHealth(live: KubeObject): Health {
    const health = catchRuleError(() => this.interpretHealth(live));
    return health instanceof RuleError ? "Unknown" : health;
  }

  /** Whether `object` can replace another, if it is Healthy. `status` is its live or reflected status. */
  isServing(object: KubeObject, status: unknown): boolean {
    const counts = this.countPods(object, status);
    if (counts) return counts.available > 0;
    if (getPathValue(object, this.getReplicasPath(object) ?? ["spec", "replicas"]) === 0) return false;
    if (isBuiltIn(object) || this.#findSource(object, "InterpretStatus")) return true;
    const rules = this.#getRules(object);
    if (rules?.getProgress) return rules.getProgress(isRecord(status) ? status : {}) > 0;
    const countPath = rules ? undefined : this.getScalePaths(object)?.statusReplicasPath;
    if (countPath && getPathValue({ status }, countPath) === 0) return false;
    // karmada-agent reports a kind that it has no rule for as Healthy, whatever its conditions.
    return this.#findSource(object, "InterpretHealth") !== undefined || !checkInferredReadiness(status);
  }

  /** The pod counts in a live or reflected status. Undefined for a kind that has none. */
  countPods(gvk: GroupVersionKind, status: unknown): PodCounts | undefined {
    const rules = this.#getRules(gvk);
    const counts = rules?.countPods?.(isRecord(status) ? status : {});
    // A custom rule may reflect none of the counts that a bundled rule reads.
    const isOmitted = counts?.available === 0 && this.#findSource(gvk, "InterpretStatus") && !isBuiltIn(gvk);
    return isOmitted ? undefined : counts;
  }

  /** Whether a live or reflected status shows a Job or Pod that has terminated. */
  isFinished(gvk: GroupVersionKind, status: unknown): boolean {
    return isRecord(status) && (this.#getRules(gvk)?.isFinished?.(status) ?? false);
  }

  /** The fields of a member object's status that its Work reports. */
  reflectStatus(live: KubeObject): Record<string, unknown> | undefined {
    const source = this.#findSource(live, "InterpretStatus");
    if (source) return this.#runRule(source, "InterpretStatus", { object: live });
    const rules = this.#getRules(live);
    if (!rules?.reflectStatus && !isBuiltIn(live)) return reflectCustomStatus(live);
    const status = (rules?.reflectStatus ?? getStatus)(live);
    if (!status || !rules?.conditions) return status && omitUndefined(status);
    const conditions = parseConditions(live.status);
    return omitUndefined({ ...status, conditions: conditions.length ? conditions : undefined });
  }

  /** A reflected status that reports nothing as ready, for a member object that is unreachable. */
  removeReadiness<Status extends object | undefined>(gvk: GroupVersionKind, status: Status): Status {
    const { readinessFields = [], conditions } = this.#getRules(gvk) ?? {};
    if (!isRecord(status)) return status;
    const invalidated =
      conditions && status.conditions
        ? { conditions: invalidateConditions(conditions, status, CLUSTER_NOT_READY) }
        : {};
    return { ...filterKeys(status, (field) => !readinessFields.includes(field)), ...invalidated } as Status;
  }

  /**
   * The template's whole next status, as the API server would store it, or undefined if it must not be written. A custom
   * rule gets `statusItems`, which is the binding's `aggregatedStatus`, and any other rule gets `members`.
   */
  aggregateStatus(
    template: KubeObject,
    members: readonly MemberStatus<object>[],
    now: number,
    statusItems?: readonly MemberObjectStatus[],
  ): Record<string, unknown> | undefined {
    const source = this.#findSource(template, "AggregateStatus");
    if (source) return this.#runRule(source, "AggregateStatus", { object: template, statusItems });
    const rules = this.#getRules(template);
    if (!rules?.aggregateStatus) {
      if (isBuiltIn(template)) return undefined;
      return aggregateCustomStatus(template, members, now, rules ?? this.#inferStatusRules(template));
    }
    const fields = rules.aggregateStatus(template, members, now);
    if (!fields) return undefined;
    const progress = aggregateProgress(rules, template, members, fields, now);
    return omitUndefined({ ...getStatus(template), ...fields, ...progress });
  }

  #findSource(gvk: GroupVersionKind, operation: Operation): RuleSource | undefined {
    return this.#sources.find((source) => source.hasRule(gvk, operation));
  }

  #runRule<Name extends Operation>(
    source: RuleSource,
    operation: Name,
    args: OperationArguments[Name],
  ): OperationResults[Name] {
    try {
      return source.runRule(operation, args);
    } catch (error) {
      if (error instanceof RuleError) this.#customRules.onRuleError?.(error, args.object);
      throw error;
    }
  }

  #hasInferredRule(gvk: GroupVersionKind, operation: Operation): boolean {
    if (isBuiltIn(gvk)) return false;
    // A bundled kind's scale subresource may cover only one of its components.
    if (this.#getRules(gvk)) return operation === "InterpretHealth";
    if (operation === "InterpretReplica" || operation === "ReviseReplica") return this.getScalePaths(gvk) !== undefined;
    return operation === "InterpretHealth" || operation === "AggregateStatus";
  }

  #inferStatusRules(gvk: GroupVersionKind): StatusRules {
    const { specReplicasPath, statusReplicasPath } = this.getScalePaths(gvk) ?? {};
    return {
      replicasPath: specReplicasPath,
      summedFields: statusReplicasPath && [statusReplicasPath.slice(1).join(".")],
    };
  }

  #getHealthCause(live: KubeObject): HealthCause | undefined {
    const rules = this.#getRules(live);
    try {
      if (rules?.getHealthCause) return rules.getHealthCause(live);
      return isBuiltIn(live) ? undefined : getInferredHealthCause(live, this.getScalePaths(live) !== undefined);
    } catch {
      return { reason: "UnreadableStatus", message: "its status is malformed", isUnknown: true };
    }
  }

  #listDependencies(template: KubeObject): Dependency[] {
    const source = this.#findSource(template, "InterpretDependency");
    if (!source) {
      return this.#getRules(template)?.getDependencies?.(template) ?? listPodDependencies(this.#getPodSpec(template));
    }
    const sources = source.origin.type === "customization" ? (this.#customRules.customizations ?? []) : [source];
    return sources
      .filter((candidate) => candidate.hasRule(template, "InterpretDependency"))
      .flatMap((candidate) => this.#runRule(candidate, "InterpretDependency", { object: template }));
  }

  #getRules({ apiVersion, kind }: GroupVersionKind): KindRules | undefined {
    return this.#rules.get(kind)?.get(getGroup(apiVersion));
  }

  #getPodSpec(template: KubeObject): WorkloadPodSpec {
    const path = this.getPodSpecPath(template);
    return (path && (getPathValue(template, path) as WorkloadPodSpec | undefined)) ?? {};
  }
}
